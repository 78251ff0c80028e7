//! How to sample CPUs within a budget.
//!
//! A thread's sampling timer costs something at each context switch, even when disabled. Where switches are
//! too many, the timers exist only during short windows, and sample faster there.

use std::time::Duration;

const SHORTEST_WINDOW: Duration = Duration::from_millis(50);
const SHORTEST_PERIOD_NS: f64 = 200_000.0;

/// The kernel keeps perf's scheduler hooks on for a second after the last event is closed, at this share
/// of the cost.
pub const AFTERGLOW: Duration = Duration::from_secs(1);
pub const AFTERGLOW_COST: f64 = 0.15;

#[derive(Clone, Copy)]
pub struct SamplingPolicy {
    pub period: Duration,
    /// The share of one core that sampling may cost.
    pub allowance: Option<f64>,
    /// Whether fewer samples may be taken than the period asks for.
    pub may_thin: bool,
}

/// What sampling all the time, at the period asked for, would cost as shares of one core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub switches: f64,
    pub samples: f64,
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

    pub fn window(&self) -> Duration {
        Duration::from_secs_f64(self.share).max(SHORTEST_WINDOW)
    }

    pub fn gap_after(&self, window: Duration) -> Duration {
        window.mul_f64(1.0 / self.share - 1.0)
    }
}

impl SamplingPolicy {
    pub fn full(&self) -> Duty {
        Duty { period_ns: self.period.as_nanos() as u64, share: 1.0 }
    }

    pub fn duty(&self, load: Load) -> Duty {
        let Some(allowance) = self.allowance.filter(|&allowance| load.switches + load.samples > allowance)
        else {
            return self.full();
        };
        let for_switches = (allowance - load.samples).max(allowance / 2.0);
        let affordable = for_switches / load.switches;
        let each_second = (affordable - AFTERGLOW_COST) / (1.0 - AFTERGLOW_COST);
        let rarely = affordable / (1.0 + AFTERGLOW_COST * AFTERGLOW.div_duration_f64(SHORTEST_WINDOW));
        let share = each_second.max(rarely).clamp(1e-4, 1.0);
        let for_samples = allowance - load.switches.min(for_switches);
        let thinning = if self.may_thin { (load.samples / for_samples).max(1.0) } else { 1.0 };
        let wanted_ns = self.period.as_nanos() as f64;
        Duty {
            period_ns: (wanted_ns * share * thinning).max(SHORTEST_PERIOD_NS.min(wanted_ns)) as u64,
            share,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: SamplingPolicy =
        SamplingPolicy { period: Duration::from_millis(10), allowance: Some(0.006), may_thin: true };

    #[test]
    fn a_cheap_load_is_sampled_as_asked() {
        assert_eq!(POLICY.duty(Load { switches: 0.001, samples: 0.003 }), POLICY.full());
    }

    #[test]
    fn a_frequency_that_the_user_chose_is_kept() {
        let policy = SamplingPolicy { may_thin: false, ..POLICY };
        assert_eq!(policy.duty(Load { switches: 0.0, samples: 0.05 }), policy.full());
    }

    #[test]
    fn any_load_stays_within_the_allowance() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut cost = || 10_f64.powf(random.f64() * 4.0 - 4.0);
            let load = Load { switches: cost(), samples: cost() };
            let duty = POLICY.duty(load);
            let (window, gap) = (duty.window(), duty.gap_after(duty.window()));
            let switching = window + gap.min(AFTERGLOW).mul_f64(AFTERGLOW_COST);
            let cost = load.switches * switching.div_duration_f64(window + gap)
                + load.samples * duty.share * 1e7 / duty.period_ns as f64;
            assert!(cost <= 0.006 * 1.001, "{load:?} gave {duty:?}, which costs {cost}");
        }
    }
}
