//! Makes classes and sites of the hits of the allocation hooks, and of the bytes that were allocated between them.

use std::mem::take;

use gcprobe_common::Hit;

use super::census::Census;
use crate::{
    event::{Event, Purpose},
    runtime::{
        Lookup, Observation, Output,
        sharing::{Allocation, Class, Sharing},
    },
    target::monotonic_ns,
};

/// A JVM that has had no hit for so long is counted seldom.
const QUIET_NS: u64 = 2_000_000_000;
const SELDOM_NS: u64 = 10_000_000_000;
const IN_C1_CODE: &str = "[C1-compiled code]";

pub struct Allocations {
    /// Without it, the hits stand for the time around them.
    pub census: Option<Census>,
    pub has_had_gaps: bool,
    has_fast_refills: bool,
    missed: Sharing,
    /// Counted and not seen. Below zero where buffers were left partly empty.
    missed_bytes: f64,
    latest_hit_ns: u64,
    counted_ns: u64,
}

impl Allocations {
    pub fn new() -> Self {
        let mut missed = Sharing::of_gaps();
        missed.restart(monotonic_ns());
        Self {
            census: None,
            has_had_gaps: false,
            has_fast_refills: false,
            missed,
            missed_bytes: 0.0,
            latest_hit_ns: 0,
            counted_ns: 0,
        }
    }

    pub fn note_fast_refills(&mut self, output: &mut Output) {
        self.has_fast_refills = true;
        let fate = if self.census.is_some() {
            format!("counts as {IN_C1_CODE} or, once allocation is sampled, as other code's")
        } else {
            "is left out".into()
        };
        output.push(Event::Note(format!(
            "What code from this JVM's C1 compiler allocates cannot be seen, and {fate}; start java with \
             -XX:-FastTLABRefill."
        )));
    }

    pub fn decode(&mut self, seen: Observation, output: &mut Output) {
        let hit @ Hit { time_ns, thread, values: [address, bytes, ..], .. } = seen.hit;
        // The JVM may be gone by the next tick, and the names with it.
        output.lookups.push(Lookup::Class { address, bytes, time_ns, thread });
        seen.stack.iter().for_each(|stack| output.walk(stack.clone(), Purpose::Allocation, 1.0));
        self.latest_hit_ns = time_ns;
        self.missed_bytes += bytes as f64 * if self.census.is_some() { -1.0 } else { hit.stands_for() - 1.0 };
        self.missed
            .add(seen, Allocation { class: Class::At(address), bytes, asked_bytes: bytes, units: bytes });
    }

    pub fn tick(&mut self, output: &mut Output) {
        let now_ns = monotonic_ns();
        let is_wanted =
            now_ns.saturating_sub(self.latest_hit_ns) < QUIET_NS || now_ns - self.counted_ns > SELDOM_NS;
        if is_wanted && self.census.as_ref().is_none_or(Census::is_due) {
            self.counted_ns = now_ns;
            self.count(output);
            self.missed.tick(now_ns, output);
        }
    }

    pub fn settle(&mut self, output: &mut Output) {
        self.count(output);
        self.missed.flush(monotonic_ns(), output);
    }

    fn count(&mut self, output: &mut Output) {
        if !self.has_had_gaps && !self.has_fast_refills {
            return;
        }
        self.missed_bytes += self.census.as_mut().and_then(Census::new_bytes).unwrap_or(0) as f64;
        if self.missed_bytes > 0.0 {
            let bytes = take(&mut self.missed_bytes) as u64;
            match self.has_had_gaps {
                true => self.missed.count(bytes),
                false => output.allocated_unseen(IN_C1_CODE, bytes, monotonic_ns()),
            }
        }
    }
}
