//! Shares the objects that Ruby counts among the classes and stacks that were seen to allocate.
//!
//! Ruby allocates so often that its hooks are armed for very little of the time, and slow it down meanwhile.
//! So they tell only what is allocated and where, and Ruby's own count tells how much.

use foldhash::HashMap;

use super::objects::{Allocation, SMALLEST_SLOT};
use crate::{
    event::{Event, Purpose},
    runtime::{CopiedStack, Lookup, Observation, Output},
};

/// Fewer objects than this say too little to stand for others.
const FEWEST_SEEN: u64 = 100;
/// The count is read a moment after the hits, so it differs a little even if none was missed.
const SLACK: f64 = 1.25;
/// The hooks slow allocation by less than this, so any more was allocated by code that they did not see.
const MOST_SLOWDOWN: f64 = 50.0;
const UNSEEN: &str = "[between windows]";

#[derive(Default)]
struct Seen {
    objects: u64,
    /// Of the latest hit.
    time_ns: u64,
    window: u32,
    /// Between hits of the same window.
    armed_ns: u64,
    /// By class and thread. Sums spare the thread that names classes a look for each object.
    bytes: HashMap<(u64, u32), u64>,
    /// With the bytes of a slot for each byte asked for.
    stacks: Vec<(CopiedStack, f64)>,
}

#[derive(Default)]
pub struct Allocations {
    /// Counted, and not yet shared out.
    pub unexplained: u64,
    explained_ns: u64,
    fresh: Seen,
    last: Seen,
}

impl Allocations {
    pub fn add(&mut self, Observation { hit, stack, .. }: Observation) {
        let Allocation { class, asked_bytes, slot_bytes } = Allocation::of(&hit.values);
        let seen = &mut self.fresh;
        if seen.objects > 0 && seen.window == hit.window {
            seen.armed_ns += hit.time_ns.saturating_sub(seen.time_ns);
        }
        (seen.objects, seen.time_ns, seen.window) = (seen.objects + 1, hit.time_ns, hit.window);
        *seen.bytes.entry((class, hit.thread)).or_default() += slot_bytes;
        seen.stacks.extend(stack.map(|stack| (stack, slot_bytes as f64 / asked_bytes as f64)));
    }

    /// Forgets what has been counted so far.
    pub fn restart(&mut self, now_ns: u64) {
        (self.unexplained, self.explained_ns) = (0, now_ns);
    }

    /// What was seen stands for all that was allocated since the time before.
    pub fn tick(&mut self, now_ns: u64, output: &mut Output) {
        let is_whole = (self.unexplained as f64) < SLACK * self.fresh.objects as f64;
        if is_whole {
            self.fresh.hand_on(1.0, output);
        } else if self.fresh.objects >= FEWEST_SEEN {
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
        *self = Self { explained_ns: now_ns, ..Self::default() };
    }

    fn share_among(&self, samples: &[&Seen], time_ns: u64, output: &mut Output) {
        let sum = |figure: fn(&Seen) -> u64| samples.iter().map(|seen| figure(seen)).sum::<u64>() as f64;
        let (objects, armed_ns) = (sum(|seen| seen.objects), sum(|seen| seen.armed_ns).max(1.0));
        let most = MOST_SLOWDOWN * time_ns.saturating_sub(self.explained_ns) as f64 / armed_ns;
        let times = (self.unexplained as f64 / objects.max(1.0)).min(most.max(1.0));
        samples.iter().for_each(|seen| seen.hand_on(times, output));
        let bytes =
            ((self.unexplained as f64 - times * objects).round() as u64).saturating_mul(SMALLEST_SLOT);
        if bytes > 0 {
            output.push(Event::Allocated { class: UNSEEN.into(), bytes, time_ns, thread: 0 });
            output.charge(UNSEEN, Purpose::Allocation, bytes as f64, time_ns);
        }
    }
}

impl Seen {
    fn hand_on(&self, times: f64, output: &mut Output) {
        for (&(address, thread), &bytes) in &self.bytes {
            let bytes = (bytes as f64 * times) as u64;
            output.lookups.push(Lookup::Class { address, bytes, time_ns: self.time_ns, thread });
        }
        for (stack, rounding) in &self.stacks {
            output.walk(stack.clone(), Purpose::Allocation, times * rounding);
        }
    }
}
