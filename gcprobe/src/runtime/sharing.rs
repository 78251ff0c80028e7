//! Shares what a runtime has counted as allocated among the classes and stacks that were seen to allocate.
//!
//! Some allocate so often that their hooks are armed for very little of the time, and slow them down meanwhile.
//! So the hooks tell only what is allocated and where, and the runtime's own count tells how much.

use foldhash::HashMap;

use super::{CopiedStack, Lookup, Observation, Output};
use crate::event::{Event, Purpose};

/// Fewer hits than this say too little to stand for others.
const FEWEST_HITS: u64 = 100;
/// The count is read a moment after the hits, so it differs a little even if none was missed.
const SLACK: f64 = 1.25;
/// The hooks slow allocation by less than this, so any more was allocated by code that they did not see.
const MOST_SLOWDOWN: f64 = 50.0;
const UNSEEN: &str = "[between windows]";

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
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
struct Seen {
    hits: u64,
    units: u64,
    /// Of the latest hit.
    time_ns: u64,
    window: u32,
    /// Between hits of the same window.
    armed_ns: u64,
    /// By class and thread. Sums spare the thread that names classes a look for each object.
    bytes: HashMap<(Class, u32), u64>,
    /// With the bytes taken for each byte asked for.
    stacks: Vec<(CopiedStack, f64)>,
}

#[derive(Default)]
pub struct Sharing {
    /// The least that a unit of the count stands for.
    unit_bytes: u64,
    /// Counted, and not yet shared out.
    unexplained: u64,
    explained_ns: u64,
    fresh: Seen,
    last: Seen,
}

impl Sharing {
    pub fn new(unit_bytes: u64) -> Self {
        Self { unit_bytes, ..Self::default() }
    }

    pub fn add(&mut self, Observation { hit, stack, .. }: Observation, allocation: Allocation) {
        let (Allocation { class, bytes, asked_bytes, units }, seen) = (allocation, &mut self.fresh);
        if seen.hits > 0 && seen.window == hit.window {
            seen.armed_ns += hit.time_ns.saturating_sub(seen.time_ns);
        }
        (seen.hits, seen.units) = (seen.hits + 1, seen.units.saturating_add(units));
        (seen.time_ns, seen.window) = (hit.time_ns, hit.window);
        let sum = seen.bytes.entry((class, hit.thread)).or_default();
        *sum = sum.saturating_add(bytes);
        seen.stacks.extend(stack.map(|stack| (stack, bytes as f64 / asked_bytes.max(1) as f64)));
    }

    /// The runtime's count has risen by so much.
    pub fn count(&mut self, units: u64) {
        self.unexplained = self.unexplained.saturating_add(units);
    }

    /// Forgets what has been counted so far.
    pub fn restart(&mut self, now_ns: u64) {
        (self.unexplained, self.explained_ns) = (0, now_ns);
    }

    /// What was seen stands for all that was allocated since the time before.
    pub fn tick(&mut self, now_ns: u64, output: &mut Output) {
        let is_whole = (self.unexplained as f64) < SLACK * self.fresh.units as f64;
        if is_whole {
            self.fresh.hand_on(1.0, now_ns, output);
        } else if self.fresh.hits >= FEWEST_HITS {
            self.share_among(&[&self.fresh], now_ns, output);
        } else {
            return;
        }
        self.last = std::mem::take(&mut self.fresh);
        self.restart(now_ns);
    }

    /// What came after the last window is taken to have been like it.
    pub fn flush(&mut self, now_ns: u64, output: &mut Output) {
        self.tick(now_ns, output);
        if self.unexplained > 0 {
            self.share_among(&[&self.fresh, &self.last], now_ns, output);
        }
        *self = Self { explained_ns: now_ns, ..Self::new(self.unit_bytes) };
    }

    fn share_among(&self, samples: &[&Seen], time_ns: u64, output: &mut Output) {
        let sum = |figure: fn(&Seen) -> u64| samples.iter().map(|seen| figure(seen) as f64).sum::<f64>();
        let (units, armed_ns) = (sum(|seen| seen.units), sum(|seen| seen.armed_ns).max(1.0));
        let most = MOST_SLOWDOWN * time_ns.saturating_sub(self.explained_ns) as f64 / armed_ns;
        let times = (self.unexplained as f64 / units.max(1.0)).min(most.max(1.0));
        samples.iter().for_each(|seen| seen.hand_on(times, time_ns, output));
        let bytes =
            ((self.unexplained as f64 - times * units).round() as u64).saturating_mul(self.unit_bytes);
        if bytes > 0 {
            output.push(Event::Allocated { class: UNSEEN.into(), bytes, time_ns, thread: 0 });
            output.charge(UNSEEN, Purpose::Allocation, bytes as f64, time_ns);
        }
    }
}

impl Seen {
    fn hand_on(&self, times: f64, time_ns: u64, output: &mut Output) {
        for (&(class, thread), &bytes) in &self.bytes {
            let bytes = (bytes as f64 * times) as u64;
            match class {
                Class::At(address) => output.lookups.push(Lookup::Class { address, bytes, time_ns, thread }),
                Class::Named(name) => {
                    output.push(Event::Allocated { class: name.into(), bytes, time_ns, thread })
                }
            }
        }
        for (stack, rounding) in &self.stacks {
            output.walk(stack.clone(), Purpose::Allocation, times * rounding);
        }
    }
}
