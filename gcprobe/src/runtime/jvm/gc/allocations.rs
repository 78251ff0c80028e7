//! Weighs the hits of the allocation hooks.
//!
//! Where they are armed for a small share of the time, they slow the program within those windows by more
//! than can be worked out. The bytes that the JVM counts for each thread tell by how much.

use foldhash::HashMap;
use gcprobe_common::Hit;

use crate::{
    event::Purpose,
    runtime::{Lookup, Observation, Output},
};

/// Up to this, the hooks cost too little to distort the rate.
const UNDISTORTED_SCALE: f64 = 20.0;
const MOST_THREADS: usize = 1 << 14;
/// For each window; the correction must outlast the program's phases.
const FADING: f64 = 0.995;

#[derive(Default)]
pub struct Allocations {
    threads: HashMap<u32, Window>,
    counted_bytes: f64,
    estimated_bytes: f64,
}

/// A thread's latest distorted window, which stands for the time until its next.
struct Window {
    number: u32,
    first_count: u64,
    estimated_bytes: f64,
}

impl Allocations {
    pub fn decode(&mut self, Observation { hit, stack, .. }: Observation, output: &mut Output) {
        let times = hit.stands_for() * self.correction(&hit);
        let bytes = (hit.values[1] as f64 * times) as u64;
        output.lookups.push(Lookup::Class {
            address: hit.values[0],
            bytes,
            time_ns: hit.time_ns,
            thread: hit.thread,
        });
        stack.into_iter().for_each(|stack| output.walk(stack, Purpose::Allocation, times));
    }

    fn correction(&mut self, hit: &Hit) -> f64 {
        let [_, bytes, count, ..] = hit.values;
        if self.threads.get(&hit.thread).is_some_and(|known| known.number != hit.window)
            && let Some(last) = self.threads.remove(&hit.thread)
            && let Some(counted) = count.checked_sub(last.first_count)
        {
            self.counted_bytes = FADING * self.counted_bytes + counted as f64;
            self.estimated_bytes = FADING * self.estimated_bytes + last.estimated_bytes;
        }
        if hit.stands_for() < UNDISTORTED_SCALE || count == 0 {
            return 1.0;
        }
        if self.threads.len() > MOST_THREADS {
            self.threads.clear();
        }
        let fresh = Window { number: hit.window, first_count: count, estimated_bytes: 0.0 };
        self.threads.entry(hit.thread).or_insert(fresh).estimated_bytes += bytes as f64 * hit.stands_for();
        if self.estimated_bytes > 0.0 {
            (self.counted_bytes / self.estimated_bytes).clamp(0.2, 10.0)
        } else {
            1.0
        }
    }
}
