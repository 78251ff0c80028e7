//! Durations in buckets about 3% wide. Sparse, since a build has thousands of these.

use std::collections::BTreeMap;

use serde::Serialize;

/// A bucket keeps this many leading bits of a value.
const PRECISION_BITS: u32 = 6;

#[derive(Clone, Default)]
pub struct Histogram {
    /// Counts by lower bound.
    buckets: BTreeMap<u64, u64>,
    pub count: u64,
    pub sum_ns: u64,
    min_ns: u64,
    max_ns: u64,
}

/// With no values there are no percentiles.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub count: u64,
    pub sum_ns: Option<u64>,
    pub mean_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    /// Lower bound and count, for each power of two that has values.
    pub buckets: Vec<(u64, u64)>,
}

fn width(value: u64) -> u64 {
    1 << (u64::BITS - value.leading_zeros()).saturating_sub(PRECISION_BITS)
}

impl Histogram {
    pub fn add(&mut self, value_ns: u64) {
        *self.buckets.entry(value_ns & !(width(value_ns) - 1)).or_default() += 1;
        self.min_ns = if self.count == 0 { value_ns } else { self.min_ns.min(value_ns) };
        self.max_ns = self.max_ns.max(value_ns);
        self.count += 1;
        self.sum_ns = self.sum_ns.saturating_add(value_ns);
    }

    fn percentile(&self, percent: u64) -> Option<u64> {
        self.quantile(percent * 10_000)
    }

    /// By nearest rank.
    pub fn quantile(&self, parts_per_million: u64) -> Option<u64> {
        let mut left = (u128::from(self.count) * u128::from(parts_per_million)).div_ceil(1_000_000) as u64;
        if left == self.count {
            return (self.count > 0).then_some(self.max_ns);
        }
        let (&bound, _) = self.buckets.iter().find(|&(_, &count)| {
            left = left.saturating_sub(count);
            left == 0
        })?;
        Some((bound + width(bound) / 2).clamp(self.min_ns, self.max_ns))
    }

    pub fn summary(&self) -> Summary {
        let mut powers: BTreeMap<u64, u64> = BTreeMap::new();
        for (bound, count) in &self.buckets {
            *powers.entry(bound.checked_ilog2().map_or(0, |power| 1 << power)).or_default() += count;
        }
        Summary {
            count: self.count,
            sum_ns: Some(self.sum_ns),
            mean_ns: self.sum_ns.checked_div(self.count),
            p50_ns: self.percentile(50),
            p99_ns: self.percentile(99),
            max_ns: self.percentile(100),
            buckets: powers.into_iter().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(values: &[u64]) -> Summary {
        let mut histogram = Histogram::default();
        values.iter().for_each(|&value| histogram.add(value));
        histogram.summary()
    }

    #[test]
    fn percentiles_are_within_two_percent() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..300 {
            let mut values: Vec<u64> =
                (0..random.usize(1..400)).map(|_| random.u64(..) >> random.u32(20..64)).collect();
            let summary = summary(&values);
            values.sort_unstable();
            for (percent, got) in [(50, summary.p50_ns), (99, summary.p99_ns), (100, summary.max_ns)] {
                let exact = values[(values.len() * percent).div_ceil(100) - 1];
                assert!(got.unwrap().abs_diff(exact) * 50 <= exact, "p{percent} is {exact}, not {got:?}");
            }
            assert_eq!(summary.sum_ns, Some(values.iter().sum()));
        }
    }

    #[test]
    fn buckets_are_powers_of_two() {
        assert_eq!(
            summary(&[0, 1, 3, 4095, 4096, 8191]).buckets,
            [(0, 1), (1, 1), (2, 1), (2048, 1), (4096, 2)]
        );
    }

    #[test]
    fn nothing_has_no_percentiles() {
        let empty = summary(&[]);
        assert_eq!((empty.count, empty.sum_ns, empty.p50_ns, empty.max_ns), (0, Some(0), None, None));
    }
}
