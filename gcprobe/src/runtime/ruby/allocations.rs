//! Shares the objects that Ruby counts among the classes and stacks that were seen to allocate.
//!
//! Ruby allocates so often that its hooks are armed for very little of the time, and slow it down meanwhile.
//! So they tell only what is allocated and where, and Ruby's own count tells how much.

use foldhash::HashMap;

use super::objects::Allocation;
use crate::{
    event::Purpose,
    runtime::{CopiedStack, Lookup, Observation, Output},
};

/// Fewer objects than this say too little to stand for others.
const FEWEST_SEEN: u64 = 100;
/// The count is read a moment after the hits, so it differs a little even if none was missed.
const SLACK: f64 = 1.25;

#[derive(Default)]
struct Seen {
    objects: u64,
    time_ns: u64,
    /// By class and thread. Sums spare the thread that names classes a look for each object.
    bytes: HashMap<(u64, u32), u64>,
    /// With the bytes of a slot for each byte asked for.
    stacks: Vec<(CopiedStack, f64)>,
}

#[derive(Default)]
pub struct Allocations {
    /// Counted, and not yet shared out.
    pub unexplained: u64,
    fresh: Seen,
    last: Seen,
}

impl Allocations {
    pub fn add(&mut self, Observation { hit, stack, .. }: Observation) {
        let Allocation { class, asked_bytes, slot_bytes } = Allocation::of(&hit.values);
        let seen = &mut self.fresh;
        (seen.objects, seen.time_ns) = (seen.objects + 1, hit.time_ns);
        *seen.bytes.entry((class, hit.thread)).or_default() += slot_bytes;
        seen.stacks.extend(stack.map(|stack| (stack, slot_bytes as f64 / asked_bytes as f64)));
    }

    /// What was seen stands for all that was allocated since the time before.
    pub fn tick(&mut self, output: &mut Output) {
        let Self { unexplained, fresh, last } = self;
        let times = *unexplained as f64 / fresh.objects as f64;
        if fresh.objects >= FEWEST_SEEN || fresh.objects > 0 && times < SLACK {
            fresh.hand_on(if times < SLACK { 1.0 } else { times }, output);
            (*last, *unexplained) = (std::mem::take(fresh), 0);
        }
    }

    /// What came after the last window is taken to have been like it.
    pub fn flush(&mut self, output: &mut Output) {
        self.tick(output);
        let Self { unexplained, fresh, last } = std::mem::take(self);
        let objects = fresh.objects + last.objects;
        if objects > 0 && unexplained > 0 {
            [fresh, last].iter().for_each(|seen| seen.hand_on(unexplained as f64 / objects as f64, output));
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
