//! Weighs the hits of rationed allocation hooks.
//!
//! Where they are armed for a small share of the time, they slow the program within those windows by more
//! than can be worked out. The bytes that the JVM counts for each thread tell by how much.

use foldhash::HashMap;
use gcprobe_common::Hit;

/// Up to this, the hooks cost too little to distort the rate.
const UNDISTORTED_SCALE: f64 = 20.0;
const MOST_COUNTERS: usize = 1 << 14;
/// For each window; the correction must outlast the program's phases.
const FADING: f64 = 0.995;

#[derive(Default)]
pub struct Correction {
    counters: HashMap<u32, Window>,
    counted_bytes: f64,
    estimated_bytes: f64,
}

/// A counter's latest distorted window, which stands for the time until its next.
struct Window {
    number: u32,
    first_count: u64,
    estimated_bytes: f64,
}

impl Correction {
    /// How many hits this one of so many `bytes` stands for. `count` is that of the runtime's `counter` now.
    pub fn times(&mut self, hit: &Hit, counter: u32, bytes: u64, count: u64) -> f64 {
        hit.stands_for() * self.factor(hit, counter, bytes, count)
    }

    fn factor(&mut self, hit: &Hit, counter: u32, bytes: u64, count: u64) -> f64 {
        if self.counters.get(&counter).is_some_and(|known| known.number != hit.window)
            && let Some(last) = self.counters.remove(&counter)
            && let Some(counted) = count.checked_sub(last.first_count)
        {
            self.counted_bytes = FADING * self.counted_bytes + counted as f64;
            self.estimated_bytes = FADING * self.estimated_bytes + last.estimated_bytes;
        }
        if hit.stands_for() < UNDISTORTED_SCALE || count == 0 {
            return 1.0;
        }
        if self.counters.len() > MOST_COUNTERS {
            self.counters.clear();
        }
        let fresh = Window { number: hit.window, first_count: count, estimated_bytes: 0.0 };
        self.counters.entry(counter).or_insert(fresh).estimated_bytes += bytes as f64 * hit.stands_for();
        if self.estimated_bytes > 0.0 {
            (self.counted_bytes / self.estimated_bytes).clamp(0.2, 10.0)
        } else {
            1.0
        }
    }
}
