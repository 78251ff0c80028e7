//! How to sample CPUs within a budget.
//!
//! A thread's sampling timer costs something at each context switch, even when disabled. Where switches are
//! too many, the timers exist only during short windows, and sample faster there.

use std::time::Duration;

use super::sampling_prices::SamplingPrices;

pub const WINDOW: Duration = Duration::from_millis(20);
const WINDOW_PERIOD_NS: u64 = 250_000;
/// Samples spread over all the time are worth this many taken in windows.
const CONTINUOUS_WORTH: f64 = 3.0;

/// The kernel keeps perf's scheduler hooks on for this long after the last event is closed.
pub const AFTERGLOW: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct SamplingPolicy {
    pub period: Duration,
    /// The share of one core that sampling may cost.
    pub allowance: Option<f64>,
    /// The user chose the period, and so accepts what its samples cost.
    pub period_is_chosen: bool,
}

/// What the targets do in each second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub switches: f64,
    pub cpu_seconds: f64,
}

impl Load {
    /// The share of one core that open timers cost.
    pub fn cost(&self, prices: &SamplingPrices, period_ns: u64) -> f64 {
        self.switches * prices.switch_ns(period_ns) / 1e9
            + self.cpu_seconds * prices.sample_ns / period_ns as f64
    }

    pub fn afterglow_cost(&self, prices: &SamplingPrices) -> f64 {
        self.switches * prices.afterglow_switch_ns() / 1e9
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Duty {
    pub period_ns: u64,
    /// The share of the time that the timers exist.
    pub share: f64,
}

impl Duty {
    pub fn is_continuous(&self) -> bool {
        self.share >= 1.0
    }

    pub fn gap_after(&self, window: Duration) -> Duration {
        window.mul_f64(1.0 / self.share - 1.0)
    }

    fn samples_per_ns(&self) -> f64 {
        self.share / self.period_ns as f64
    }
}

impl SamplingPolicy {
    pub fn full(&self) -> Duty {
        Duty { period_ns: self.period.as_nanos() as u64, share: 1.0 }
    }

    pub fn duty(&self, load: Load, prices: &SamplingPrices) -> Duty {
        let full = self.full();
        let Some(mut allowance) = self.allowance else { return full };
        if self.period_is_chosen {
            allowance += 2.0 * Load { switches: 0.0, ..load }.cost(prices, full.period_ns);
        }
        let period_ns = WINDOW_PERIOD_NS.min(full.period_ns);
        let (open, afterglow) = (load.cost(prices, period_ns), load.afterglow_cost(prices));
        let often = (allowance - afterglow) / open;
        let rarely = allowance / (open + afterglow * AFTERGLOW.div_duration_f64(WINDOW));
        let enough = period_ns as f64 / full.period_ns as f64;
        let windows = Duty { period_ns, share: often.max(rarely).min(enough).max(1e-6) };
        std::iter::successors(Some(full.period_ns), |period_ns| period_ns.checked_add(period_ns / 8))
            .map(|period_ns| Duty { period_ns, share: 1.0 })
            .take_while(|thinned| CONTINUOUS_WORTH * thinned.samples_per_ns() >= windows.samples_per_ns())
            .find(|thinned| load.cost(prices, thinned.period_ns) <= allowance)
            .unwrap_or(windows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: SamplingPolicy =
        SamplingPolicy { period: Duration::from_millis(10), allowance: Some(0.006), period_is_chosen: false };
    const PRICES: SamplingPrices =
        SamplingPrices { sample_ns: 17e3, restart_ns: 2e3, reprogram_ns: 30e3, tick_ns: 4e6 };

    #[test]
    fn a_cheap_load_is_sampled_as_asked() {
        assert_eq!(POLICY.duty(Load::default(), &PRICES), POLICY.full());
        assert_eq!(POLICY.duty(Load { switches: 100.0, cpu_seconds: 2.0 }, &PRICES), POLICY.full());
    }

    #[test]
    fn many_busy_threads_are_sampled_more_slowly_unless_the_user_chose() {
        let load = Load { switches: 100.0, cpu_seconds: 30.0 };
        assert!(POLICY.duty(load, &PRICES).is_continuous() && POLICY.duty(load, &PRICES) != POLICY.full());
        assert_eq!(SamplingPolicy { period_is_chosen: true, ..POLICY }.duty(load, &PRICES), POLICY.full());
    }

    #[test]
    fn any_load_stays_within_the_allowance() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let load = Load {
                switches: 1e6_f64.powf(random.f64()),
                cpu_seconds: 1e4_f64.powf(random.f64()) / 100.0,
            };
            let duty = POLICY.duty(load, &PRICES);
            let gap = duty.gap_after(WINDOW);
            let cost = load.cost(&PRICES, duty.period_ns) * duty.share
                + load.afterglow_cost(&PRICES) * gap.min(AFTERGLOW).div_duration_f64(WINDOW + gap);
            assert!(cost <= 0.006 * 1.001, "{load:?} gave {duty:?}, which costs {cost}");
        }
    }
}
