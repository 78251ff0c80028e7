//! Minimum mutator utilisation: the least share of any window of time that was left to the program.

use std::collections::VecDeque;

use crate::event::Span;

pub const WINDOWS_NS: [u64; 4] = [1_000_000, 10_000_000, 100_000_000, 1_000_000_000];

/// Some worst window ends where a pause ends, so only those are tried.
#[derive(Clone)]
pub struct WorstWindow {
    pub length_ns: u64,
    /// The pauses that reach into the latest window, and their sum.
    pauses: VecDeque<Span>,
    sum_ns: u64,
    most_paused_ns: u64,
}

impl WorstWindow {
    pub fn new(length_ns: u64) -> Self {
        Self { length_ns, pauses: VecDeque::new(), sum_ns: 0, most_paused_ns: 0 }
    }

    pub fn add(&mut self, pause: Span) {
        self.pauses.push_back(pause);
        self.sum_ns = self.sum_ns.saturating_add(pause.duration_ns);
        let start_ns = pause.end_ns().saturating_sub(self.length_ns);
        while let Some(old) = self.pauses.pop_front_if(|old| old.end_ns() <= start_ns) {
            self.sum_ns = self.sum_ns.saturating_sub(old.duration_ns);
        }
        let outside_ns = self.pauses.front().map_or(0, |first| start_ns.saturating_sub(first.start_ns));
        self.most_paused_ns =
            self.most_paused_ns.max(self.sum_ns.saturating_sub(outside_ns)).min(self.length_ns);
    }

    pub fn utilisation(&self) -> f64 {
        1.0 - self.most_paused_ns as f64 / self.length_ns as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_trying_every_window() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let length = random.usize(1..60);
            let (mut worst, mut is_paused) = (WorstWindow::new(length as u64), vec![false; length]);
            for _ in 0..random.usize(0..12) {
                let pause = Span { start_ns: is_paused.len() as u64, duration_ns: random.u64(1..15) };
                worst.add(pause);
                is_paused.extend(vec![true; pause.duration_ns as usize]);
                is_paused.extend(vec![false; random.usize(0..25)]);
            }
            let most =
                is_paused.windows(length).map(|window| window.iter().filter(|&&paused| paused).count()).max();
            assert_eq!(Some(worst.most_paused_ns as usize), most);
        }
    }
}
