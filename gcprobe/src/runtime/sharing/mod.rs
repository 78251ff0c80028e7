//! Shares what a runtime has counted as allocated among the classes and stacks that were seen to allocate.
//!
//! Some allocate so often that their hooks are armed for very little of the time, and slow them down meanwhile.
//! So the hooks tell only what is allocated and where, and the runtime's own count tells how much.
//!
//! Code is given no more than it could have allocated at the rate that it was seen at. The rest came in bursts between
//! the windows, and goes to the fastest code of late, or else to none.

mod seen;

use std::{mem, sync::Arc};

use self::seen::{Seen, Waiting, rate, sum};
use super::{Observation, Output};
use crate::event::Purpose;

/// Fewer hits than this say little about others, so more are awaited for a while.
const FEWEST_HITS: u64 = 100;
const LONGEST_WAIT_NS: u64 = 2_000_000_000;
/// A count that exceeds what the hits explain by less than this is no sign of others: it is read a moment later.
const SLACK: f64 = 1.25;
/// Once slower code has run for so long, the fastest is no longer expected back.
const MEMORY_NS: u64 = 10_000_000_000;
/// Hits that tell no rate stand for up to so many times their weight.
const MOST_LUCK: f64 = 4.0;
const UNSEEN: &str = "[between windows]";

#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Class {
    /// Of the runtime's record of it.
    At(u64),
    Named(&'static str),
}

/// What one hit saw.
pub struct Allocation {
    pub class: Class,
    pub bytes: u64,
    /// By which its stack was chosen.
    pub asked_bytes: u64,
    /// What it adds to the runtime's count.
    pub units: u64,
}

#[derive(Default)]
pub struct Sharing {
    /// The least that a unit of the count stands for.
    unit_bytes: u64,
    /// Whether the count leaves out the hits themselves, which the caller hands on.
    counts_gaps_only: bool,
    /// Counted, and not yet shared out.
    unexplained: f64,
    explained_ns: u64,
    /// Of the latest hit.
    window: Option<u32>,
    fresh: Seen,
    last: Arc<Seen>,
    fastest: Arc<Seen>,
    waiting: Waiting,
}

impl Sharing {
    pub fn new(unit_bytes: u64) -> Self {
        Self { unit_bytes, ..Self::default() }
    }

    /// For a count of the bytes that no hit saw.
    pub fn of_gaps() -> Self {
        Self { counts_gaps_only: true, ..Self::new(1) }
    }

    pub fn add(&mut self, seen: Observation, allocation: Allocation) {
        let follows_gap =
            self.window.replace(seen.hit.window).is_some_and(|window| window != seen.hit.window);
        self.fresh.add(seen, allocation, follows_gap);
    }

    /// The runtime's count has risen by so much.
    pub fn count(&mut self, units: u64) {
        self.unexplained += units as f64;
    }

    /// Forgets what has been counted so far.
    pub fn restart(&mut self, now_ns: u64) {
        (self.unexplained, self.explained_ns) = (0.0, now_ns);
    }

    /// What was seen stands for all that was allocated since the time before.
    pub fn tick(&mut self, now_ns: u64, output: &mut Output) {
        let is_whole = match self.counts_gaps_only {
            true => self.unexplained == 0.0,
            false => !self.fresh.has_gaps && self.unexplained < SLACK * self.fresh.units,
        };
        let can_wait = !is_whole && now_ns.saturating_sub(self.explained_ns) < LONGEST_WAIT_NS;
        if self.fresh.hits < if can_wait { FEWEST_HITS } else { 1 } {
            return;
        } else if !is_whole {
            self.share_out(None, now_ns, output);
        } else if !self.counts_gaps_only {
            self.fresh.hand_on(1.0, Purpose::Allocation, &mut self.waiting, now_ns, output);
        }
        self.end_stretch(now_ns);
    }

    /// What came after the last window is taken to have been like it.
    pub fn flush(&mut self, now_ns: u64, output: &mut Output) {
        self.tick(now_ns, output);
        self.share_out(Some(&self.last.clone()), now_ns, output);
        self.end_stretch(now_ns);
    }

    fn end_stretch(&mut self, now_ns: u64) {
        self.restart(now_ns);
        if now_ns.saturating_sub(self.fastest.time_ns) > MEMORY_NS {
            self.fastest = Arc::default();
        }
        if self.fresh.hits > 0 {
            self.fresh.close();
            self.last = mem::take(&mut self.fresh).into();
            if self.last.hits >= FEWEST_HITS
                && rate(&[&self.last]).map(|rate| 2.0 * rate) > rate(&[&self.fastest])
            {
                self.fastest = self.last.clone();
            }
        }
    }

    fn share_out(&mut self, also: Option<&Seen>, time_ns: u64, output: &mut Output) {
        let elapsed_ns = time_ns.saturating_sub(self.explained_ns) as f64;
        let (handed_on_units, purpose) = match self.counts_gaps_only {
            true => (self.fresh.unweighed_units, Purpose::MoreAllocation),
            false => (0.0, Purpose::Allocation),
        };
        let latest: Vec<&Seen> = also.into_iter().chain([&self.fresh]).collect();
        let mut left = self.unexplained;
        for (samples, handed_on_units) in [(&latest[..], handed_on_units), (&[&self.fastest], 0.0)] {
            let most = most_units(samples, elapsed_ns, self.fastest.hits > 0) - handed_on_units;
            let given = if left < SLACK * most { left } else { most };
            if given >= 1.0 {
                let times = given / sum(samples, |seen| seen.units);
                samples
                    .iter()
                    .for_each(|seen| seen.hand_on(times, purpose, &mut self.waiting, time_ns, output));
                left -= given;
            }
        }
        output.allocated_unseen(UNSEEN, (left as u64).saturating_mul(self.unit_bytes), time_ns);
    }
}

/// What their code could have allocated in that time.
fn most_units(samples: &[&Seen], elapsed_ns: f64, knows_faster: bool) -> f64 {
    let luck = 1.0 + sum(samples, |seen| seen.hits as f64).max(1.0).powf(-0.5);
    match rate(samples) {
        Some(rate) => (rate * elapsed_ns).max(sum(samples, |seen| seen.unweighed_units)),
        None => sum(samples, |seen| seen.units) * if knows_faster { luck } else { MOST_LUCK },
    }
}

#[cfg(test)]
mod tests {
    use foldhash::HashMap;
    use gcprobe_common::{Hit, StackRule};

    use super::*;
    use crate::event::Event;

    /// Each turn takes 100 ms: how many bytes are counted, and whose 200 hits of 1,000 bytes come how far apart.
    fn shares(turns: &[(u64, &'static str, u64)]) -> HashMap<String, u64> {
        let (mut sharing, mut output) = (Sharing::new(1), Output::default());
        for (&(counted, class, interval_ns), window) in turns.iter().zip(0..) {
            let start_ns = u64::from(window) * 100_000_000;
            for index in 0..200 {
                let hit = Hit {
                    time_ns: start_ns + index * interval_ns,
                    window,
                    scale: 10 * StackRule::PARTS,
                    cost_ns: 1000,
                    ..Hit::default()
                };
                let allocation =
                    Allocation { class: Class::Named(class), bytes: 1000, asked_bytes: 1000, units: 1000 };
                sharing.add(Observation { hit, ..Observation::default() }, allocation);
            }
            sharing.count(counted);
            sharing.tick(start_ns + 100_000_000, &mut output);
        }
        let mut shares = HashMap::default();
        for event in output.events {
            if let Event::Allocated { class, bytes, .. } = event {
                *shares.entry(class.to_string()).or_default() += bytes;
            }
        }
        shares.into_iter().map(|(class, bytes): (_, u64)| (class, (bytes + 500_000) / 1_000_000)).collect()
    }

    #[test]
    fn a_burst_between_windows_goes_to_the_code_that_is_fast_enough() {
        let shares = shares(&[
            (80_000_000, "fast", 3000),
            (1_000_000, "slow", 100_000),
            (51_000_000, "slow", 100_000),
        ]);
        assert_eq!((shares["fast"], shares["slow"], shares.len()), (130, 2, 2));
    }

    #[test]
    fn a_burst_of_code_that_was_never_seen_goes_to_none() {
        let shares = shares(&[(51_000_000, "slow", 100_000)]);
        assert_eq!((shares[UNSEEN], shares["slow"]), (50, 1));
    }
}
