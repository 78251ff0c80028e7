//! How fast a program allocated, and its runtime's counters rose, over time.

use super::{Reading, counters::Points};
use crate::event::{Heap, Span};

const MOST_MEASURED_STEPS: u64 = 1000;
/// Sampled allocations are noisy, so an estimate takes in at least this many.
const LEAST_SAMPLES_A_STEP: usize = 16;
const MOST_STEPS: u64 = 200;

pub struct Rate {
    pub span: Span,
    pub per_second: u64,
}

/// From the heap's growth between pauses. Short gaps are taken together.
pub fn measured(readings: &[Reading]) -> Vec<Rate> {
    let gaps = readings.iter().filter_map(|reading| Some((reading.span.start_ns, reading.heap.growth?)));
    let shortest_ns = gaps.clone().map(|(_, (_, ns))| ns / MOST_MEASURED_STEPS).fold(0, u64::saturating_add);
    let (mut rates, mut step) = (Vec::new(), None);
    for (end_ns, (bytes, ns)) in gaps {
        let (start_ns, all_bytes, all_ns) = step.take().unwrap_or((end_ns.saturating_sub(ns), 0_u64, 0_u64));
        let growth = (all_bytes.saturating_add(bytes), all_ns.saturating_add(ns));
        if growth.1 < shortest_ns.max(Heap::SHORTEST_GROWTH_NS) {
            step = Some((start_ns, growth.0, growth.1));
        } else {
            rates.extend(rate(Span::between(start_ns, end_ns), growth));
        }
    }
    rates
}

fn rate(span: Span, growth: (u64, u64)) -> Option<Rate> {
    Some(Rate { span, per_second: Heap { growth: Some(growth), ..Heap::default() }.allocation_rate()? })
}

/// From the running total of the allocations that were seen.
pub fn estimated(totals: &Points) -> Vec<Rate> {
    of_totals(totals, LEAST_SAMPLES_A_STEP)
}

pub fn of_totals(totals: &Points, least_points_a_step: usize) -> Vec<Rate> {
    let (Some(mut from), Some(last)) = (totals.first().copied(), totals.last()) else { return Vec::new() };
    let shortest_ns = ((last.0 - from.0) / MOST_STEPS).max(Heap::SHORTEST_GROWTH_NS);
    let (mut rates, mut from_index) = (Vec::new(), 0);
    for (index, &to) in totals.iter().enumerate() {
        let span = Span::between(from.0, to.0);
        if index - from_index >= least_points_a_step && span.duration_ns >= shortest_ns {
            rates.extend(rate(span, (to.1 - from.1, span.duration_ns)));
            (from, from_index) = (to, index);
        }
    }
    rates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_of_nanoseconds_makes_no_spike() {
        let reading = |(start_ns, growth)| Reading {
            span: Span { start_ns, duration_ns: 0 },
            heap: Heap { growth: Some(growth), ..Heap::default() },
        };
        let gaps = [(1_000_000, (500, 1_000_000)), (1_000_010, (400, 10)), (2_000_000, (600, 999_990))];
        let rates: Vec<_> = measured(&gaps.map(reading)).iter().map(|rate| rate.per_second).collect();
        assert_eq!(rates, [500_000, 1_000_000]);
    }

    #[test]
    fn an_estimate_follows_a_change_of_pace() {
        let total = |ms: u64| 1000 * ms + 4000 * ms.saturating_sub(5000);
        let rates = estimated(&(0..=10_000).map(|ms| (ms * 1_000_000, total(ms))).collect());
        assert_eq!(rates.len() as u64, MOST_STEPS);
        let pace = |rate: &Rate| if rate.span.start_ns < 5_000_000_000 { 1_000_000 } else { 5_000_000 };
        assert!(rates.iter().all(|rate| rate.per_second == pace(rate)));
    }
}
