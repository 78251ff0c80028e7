//! The arithmetic of the budget: what allocator probes may spend, and when.
//!
//! Income first fills the account of probes that are always armed. What overflows pays for bursts.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// Probes cost a little more in the target than in the calibration loop, whose caches are warm.
const SPENDABLE: f64 = 0.85;

/// Nanoseconds taken from the targets so far, in the order of their claims on the budget.
#[derive(Default)]
pub struct Spending {
    /// The hooks of GC pauses, and CPU sampling.
    pub(super) prior_ns: AtomicU64,
    pub(super) rationed_ns: AtomicU64,
    pub(super) allocator_ns: AtomicU64,
}

impl Spending {
    pub fn add_prior(&self, cost_ns: u64) {
        self.prior_ns.fetch_add(cost_ns, Relaxed);
    }

    pub(super) fn before_allocator_ns(&self) -> u64 {
        self.prior_ns.load(Relaxed) + self.rationed_ns.load(Relaxed)
    }

    pub fn total_ns(&self) -> u64 {
        self.before_allocator_ns() + self.allocator_ns.load(Relaxed)
    }
}

/// Balances, or changes to them, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Balances {
    pub exact: i64,
    pub burst: i64,
}

pub struct Accounts {
    /// The income of one second.
    second: i64,
}

impl Accounts {
    pub fn new(share_of_core: f64) -> Self {
        Self { second: (share_of_core * SPENDABLE * 1e9) as i64 }
    }

    /// A second's income in advance, so that a program's start is counted exactly.
    pub fn opening(&self) -> Balances {
        Balances { exact: self.second, burst: 0 }
    }

    pub fn deposits(
        &self,
        now: Balances,
        elapsed: Duration,
        other_costs_ns: u64,
        bursts_wanted: bool,
    ) -> Balances {
        let income = (self.second as f64 * elapsed.as_secs_f64()) as i64 - other_costs_ns as i64;
        let reserve = if bursts_wanted { self.second } else { 3 * self.second };
        let exact = income.min(reserve - now.exact).max(0);
        let burst = (now.burst + income - exact).min(self.second / 2);
        // What probes have spent stays owed; a long excess of other costs does not pile up.
        Balances { exact, burst: burst.max(now.burst.min(-self.second)) - now.burst }
    }

    /// Once the costliest operations have gone over to bursts, the rest start afresh on borrowed money.
    pub fn bailout(&self, now: Balances) -> Balances {
        let fresh = if now.burst > -self.second { self.second / 4 } else { self.second / 100 };
        let loan = fresh - now.exact;
        Balances { exact: loan, burst: -loan }
    }

    /// What to save before the next burst. It varies, so that bursts cannot fall in step with the program.
    pub fn next_burst(&self, random: f64) -> i64 {
        const SHORTEST_SAVING_S: f64 = 0.04;
        const LONGEST_SAVING_S: f64 = 0.4;
        (self.second as f64 * SHORTEST_SAVING_S * (LONGEST_SAVING_S / SHORTEST_SAVING_S).powf(random)) as i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_millis(10);

    fn add(balances: &mut Balances, change: Balances) {
        balances.exact += change.exact;
        balances.burst += change.burst;
    }

    /// What a function that is called without pause gets to spend in ten seconds.
    fn spent_by_a_hot_loop(other_costs_ns: u64, seed: u64) -> i64 {
        let (accounts, mut random) = (Accounts::new(0.01), fastrand::Rng::with_seed(seed));
        let mut spent = accounts.opening().exact + 50_000;
        let mut now = Balances { exact: -50_000, burst: 0 };
        let bailout = accounts.bailout(now);
        add(&mut now, bailout);
        let mut wanted = accounts.next_burst(random.f64());
        for _ in 0..1000 {
            let deposits = accounts.deposits(now, TICK, other_costs_ns, true);
            add(&mut now, deposits);
            if now.burst >= wanted {
                let overshoot = random.i64(0..300_000);
                spent += now.burst + overshoot;
                (now.burst, wanted) = (-overshoot, accounts.next_burst(random.f64()));
            }
        }
        spent
    }

    #[test]
    fn a_hot_loop_gets_most_of_the_budget_and_never_more() {
        for seed in 0..50 {
            assert!((75_000_000..100_000_000).contains(&spent_by_a_hot_loop(0, seed)), "seed {seed}");
        }
    }

    #[test]
    fn other_costs_come_first() {
        assert!((28_000_000..40_000_000).contains(&spent_by_a_hot_loop(50_000, 1)));
        assert!(spent_by_a_hot_loop(200_000, 1) < 9_000_000);
    }

    #[test]
    fn a_quiet_program_saves_three_seconds_for_a_spurt() {
        let accounts = Accounts::new(0.01);
        let mut now = accounts.opening();
        for _ in 0..1000 {
            let deposits = accounts.deposits(now, TICK, 0, false);
            add(&mut now, deposits);
        }
        assert_eq!(now.exact, 3 * accounts.opening().exact);
    }
}
