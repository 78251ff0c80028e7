//! The thread that keeps allocator probes within the budget.

use std::{
    collections::BTreeMap,
    os::fd::{AsFd, BorrowedFd},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::Result;
use aya::maps::{MapData, RingBuf};

use super::{
    Kernel, Prices, Spending,
    accounts::{Accounts, Balances},
    links::Lingering,
    timed::TimedProcess,
    worker::{Duties, IDLE, Worker},
};
use crate::{event::Event, runtime::Allocator, target::Process};

const TICK: Duration = Duration::from_millis(20);
/// A process that does not use up its burst gives way to the next after this long.
const LONGEST_TURN: Duration = Duration::from_millis(100);
const UNLIMITED: Balances = Balances { exact: i64::MAX / 2, burst: 0 };

pub struct Governor(Worker<State>);

impl Governor {
    /// With no `budget`, every call is timed.
    pub fn start(
        kernel: Arc<Kernel>,
        alarms: RingBuf<MapData>,
        budget: Option<f64>,
        prices: Prices,
        spending: Arc<Spending>,
    ) -> Result<Self> {
        let accounts = budget.map(Accounts::new);
        let state = State {
            next_burst_ns: accounts.as_ref().map_or(0, |accounts| accounts.next_burst(0.0)),
            kernel,
            alarms,
            accounts,
            prices,
            spending,
            processes: BTreeMap::new(),
            accounted: Instant::now(),
            other_costs_ns: 0,
            burst: None,
            last_served: 0,
            lingering: Lingering::default(),
        };
        state.deposit(state.accounts.as_ref().map_or(UNLIMITED, Accounts::opening));
        Ok(Self(Worker::spawn("governor", state)?))
    }

    /// Returns when the probes are live. `late` says that the process may already have made calls.
    pub fn add(
        &self,
        slot: u16,
        process: Arc<Process>,
        allocators: Vec<Arc<Allocator>>,
        late: bool,
    ) -> Result<()> {
        let add = move |state: &mut State| {
            state.end_burst();
            let new = || TimedProcess::new(state.kernel.clone(), process, slot, state.prices);
            state.processes.entry(slot).or_insert_with(new).add(allocators, late)
        };
        Ok(self.0.ask(add)??)
    }

    pub fn remove(&self, slot: u16) -> Result<Vec<Event>> {
        self.0.ask(move |state| {
            state.end_burst();
            state.account();
            state.processes.remove(&slot).map(TimedProcess::finish).unwrap_or_default()
        })
    }

    pub fn sweep_children(&self, slot: u16) {
        self.0
            .tell(move |state| state.processes.get(&slot).into_iter().for_each(TimedProcess::sweep_children));
    }
}

struct State {
    kernel: Arc<Kernel>,
    alarms: RingBuf<MapData>,
    accounts: Option<Accounts>,
    prices: Prices,
    spending: Arc<Spending>,
    processes: BTreeMap<u16, TimedProcess>,
    accounted: Instant,
    other_costs_ns: u64,
    /// The slot in a burst, and since when.
    burst: Option<(u16, Instant)>,
    last_served: u16,
    next_burst_ns: i64,
    lingering: Lingering,
}

impl Duties for State {
    // The target pays for each moment that a burst overruns.
    const URGENT: bool = true;

    fn step(&mut self) -> Duration {
        while self.alarms.next().is_some() {}
        if let Some((slot, since)) = self.burst {
            let others_wait =
                || self.processes.iter().any(|(&other, process)| other != slot && process.wants_bursts());
            if self.balances().burst < 0 {
                self.end_burst();
                self.linger();
            } else if since.elapsed() > LONGEST_TURN && others_wait() {
                self.end_burst();
            }
        }
        let exhausted = self.balances().exact < 0;
        self.account();
        if exhausted {
            self.demote_costliest();
        }
        if self.burst.is_none() && !self.lingering.goes_on() && self.balances().burst >= self.next_burst_ns {
            self.start_burst();
        }
        if self.processes.is_empty() && !self.lingering.goes_on() { IDLE } else { TICK }
    }

    fn alarm(&self) -> Option<BorrowedFd<'_>> {
        Some(self.alarms.as_fd())
    }
}

impl State {
    fn balances(&self) -> Balances {
        let control = self.kernel.control();
        Balances { exact: control.exact_credit.load(Relaxed), burst: control.burst_credit.load(Relaxed) }
    }

    fn deposit(&self, change: Balances) {
        self.kernel.control().exact_credit.fetch_add(change.exact, Relaxed);
        self.kernel.control().burst_credit.fetch_add(change.burst, Relaxed);
    }

    /// For costs that no eBPF program is there to count.
    fn charge(&self, cost: Duration) {
        self.spending.allocator_ns.fetch_add(cost.as_nanos() as u64, Relaxed);
        self.deposit(Balances { exact: 0, burst: -(cost.as_nanos() as i64) });
    }

    fn account(&mut self) {
        let elapsed = std::mem::replace(&mut self.accounted, Instant::now()).elapsed();
        let spent_ns = self.processes.values_mut().map(|process| process.account(elapsed)).sum();
        self.spending.allocator_ns.fetch_add(spent_ns, Relaxed);
        let trapping = self.lingering.within(elapsed);
        self.charge(trapping);
        let sampled = || self.processes.iter().filter(|(_, process)| process.wants_bursts());
        let count = sampled().count() as u32;
        sampled().for_each(|(&slot, _)| self.kernel.bill(slot, trapping / count));
        let other_costs_ns = self.spending.before_allocator_ns();
        let new_costs_ns = other_costs_ns - std::mem::replace(&mut self.other_costs_ns, other_costs_ns);
        if let Some(accounts) = &self.accounts {
            let bursts_wanted = self.processes.values().any(TimedProcess::wants_bursts);
            self.deposit(accounts.deposits(self.balances(), elapsed, new_costs_ns, bursts_wanted));
        }
    }

    fn linger(&mut self) {
        self.lingering = Lingering::after_closing(&self.kernel);
    }

    fn demote_costliest(&mut self) {
        self.end_burst();
        let costs = self.processes.values().flat_map(TimedProcess::recent_costs);
        let highest = costs.map(|(_, cost)| cost).fold(1.0, f64::max);
        for process in self.processes.values_mut() {
            let costly = process.recent_costs().filter(|&(_, cost)| cost >= highest / 2.0);
            process.demote(costly.fold(0, |bits, (operation, _)| bits | operation.bit()));
        }
        self.linger();
        if let Some(accounts) = &self.accounts {
            self.deposit(accounts.bailout(self.balances()));
        }
    }

    fn start_burst(&mut self) {
        let in_turn =
            self.processes.range(self.last_served + 1..).chain(self.processes.range(..=self.last_served));
        let Some(slot) = in_turn.filter(|(_, process)| process.wants_bursts()).map(|(&slot, _)| slot).next()
        else {
            return;
        };
        let start = Instant::now();
        self.processes.entry(slot).and_modify(TimedProcess::start_burst);
        // Writing breakpoints holds the target's memory lock and interrupts its CPUs, as does lifting them.
        self.charge(start.elapsed());
        self.kernel.bill(slot, start.elapsed());
        (self.burst, self.last_served) = (Some((slot, start)), slot);
        self.next_burst_ns =
            self.accounts.as_ref().map_or(0, |accounts| accounts.next_burst(fastrand::f64()));
        if self.balances().burst < 0 {
            // No alarm will ring for an account that is empty already.
            self.end_burst();
            self.linger();
        }
    }

    fn end_burst(&mut self) {
        if let Some((slot, _)) = self.burst.take() {
            self.processes.entry(slot).and_modify(TimedProcess::end_burst);
        }
    }
}
