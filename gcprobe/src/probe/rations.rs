//! The thread that keeps a runtime's optional hooks within what is left of the budget.
//!
//! They stay armed while their account has credit. After that they are armed for a share of the time that
//! is fixed before each window, so a hit in it stands for a known number, whatever the program does then.

use std::{
    collections::HashMap,
    os::fd::{AsFd, BorrowedFd},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use gcprobe_common::StackRule;

use super::{
    Kernel, Links, Spending,
    hooks::Batch,
    links::Lingering,
    worker::{Duties, IDLE, Worker},
};

const TICK: Duration = Duration::from_millis(50);
/// A window and the gap after it take about this long, unless the window would be too short.
const FRAME_S: f64 = 0.1;
const SHORTEST_WINDOW_S: f64 = 0.0005;
/// Of the budget: the most that these hooks get, and what they get however much else costs.
const MOST_SHARE: f64 = 0.6;
const LEAST_SHARE: f64 = 0.1;
/// The account holds at most this many seconds of income.
const RESERVE_S: f64 = 1.0;

pub struct Rations(Worker<State>);

impl Rations {
    /// With no `budget`, the hooks are always armed.
    pub fn start(
        kernel: Arc<Kernel>,
        alarms: RingBuf<MapData>,
        budget: Option<f64>,
        spending: Arc<Spending>,
    ) -> Result<Self> {
        let credit_ns = budget.map_or(i64::MAX / 2, |budget| (budget * MOST_SHARE * RESERVE_S * 1e9) as i64);
        kernel.control().ration_credit.store(credit_ns, Relaxed);
        let now = Instant::now();
        let state = State {
            kernel,
            alarms,
            budget,
            spending,
            processes: HashMap::new(),
            accounted: now,
            prior_ns: 0,
            prior_cost: 0.0,
            demand: 0.0,
            share: 1.0,
            scale: 1.0,
            overdue_s: 0.0,
            window: Some(Window { since: now, spent_ns: 0 }),
            changes: None,
            lingering: Lingering::default(),
        };
        Ok(Self(Worker::spawn("rations", state)?))
    }

    /// Returns when the hooks are live, or wait for the next window.
    pub fn add(&self, slot: u16, batch: Batch) -> Result<()> {
        Ok(self.0.ask(move |state| {
            let process = state.processes.entry(slot).or_default();
            let linked =
                state.window.as_ref().map_or(Ok(()), |_| batch.link(&state.kernel, &mut process.links));
            process.batches.push(batch);
            state.announce();
            linked
        })??)
    }

    pub fn sweep_children(&self, slot: u16) {
        self.0.tell(move |state| {
            // The end of a window does as much.
            let steady = state.processes.get(&slot).filter(|_| state.changes.is_none());
            steady
                .iter()
                .flat_map(|process| &process.batches)
                .for_each(|batch| batch.sweep_children(&state.kernel));
        });
    }

    /// Says whether any of its hits were passed over.
    pub fn remove(&self, slot: u16) -> Result<bool> {
        self.0.ask(move |state| {
            state.account();
            state.processes.remove(&slot).is_some_and(|process| process.has_had_gaps)
        })
    }
}

#[derive(Default)]
struct RationedProcess {
    batches: Vec<Batch>,
    links: Links,
    spent_ns: u64,
    has_had_gaps: bool,
}

struct Window {
    since: Instant,
    spent_ns: u64,
}

struct State {
    kernel: Arc<Kernel>,
    alarms: RingBuf<MapData>,
    budget: Option<f64>,
    spending: Arc<Spending>,
    processes: HashMap<u16, RationedProcess>,
    accounted: Instant,
    /// What comes before these hooks: its sum so far, and its recent share of a core.
    prior_ns: u64,
    prior_cost: f64,
    /// The share of a core that the hooks have lately cost while armed.
    demand: f64,
    /// Of the time that they are armed.
    share: f64,
    /// What a hit stands for: its window, the gap after it, and any time spent waiting for credit before it.
    scale: f64,
    overdue_s: f64,
    window: Option<Window>,
    /// When the window or the gap ends; `None` while the hooks stay armed.
    changes: Option<Instant>,
    lingering: Lingering,
}

impl Duties for State {
    const URGENT: bool = true;

    fn step(&mut self) -> Duration {
        while self.alarms.next().is_some() {}
        self.account();
        let is_due = self.changes.is_some_and(|due| due <= Instant::now());
        match self.window {
            Some(_) if is_due || self.credit_s() < 0.0 => self.end_window(),
            None if is_due => self.start_window(),
            _ => {}
        }
        let steady = if self.processes.is_empty() { IDLE } else { TICK };
        self.changes.map_or(steady, |due| due.saturating_duration_since(Instant::now()).min(TICK))
    }

    fn alarm(&self) -> Option<BorrowedFd<'_>> {
        Some(self.alarms.as_fd())
    }
}

impl State {
    fn credit_s(&self) -> f64 {
        self.kernel.control().ration_credit.load(Relaxed) as f64 / 1e9
    }

    /// As a share of a core.
    fn income(&self) -> f64 {
        let left = |budget: f64| (budget - self.prior_cost).clamp(LEAST_SHARE * budget, MOST_SHARE * budget);
        self.budget.map_or(0.0, left)
    }

    fn deposit(&self, seconds: f64) {
        self.kernel.control().ration_credit.fetch_add((seconds * 1e9) as i64, Relaxed);
    }

    /// For costs that no eBPF program is there to count.
    fn charge(&self, cost: Duration) {
        self.deposit(-cost.as_secs_f64());
        self.spending.rationed_ns.fetch_add(cost.as_nanos() as u64, Relaxed);
    }

    fn account(&mut self) {
        let elapsed_s = std::mem::replace(&mut self.accounted, Instant::now()).elapsed().as_secs_f64();
        for (&slot, process) in &mut self.processes {
            let new_ns =
                self.kernel.meter(slot).rationed_spent_ns.load(Relaxed).saturating_sub(process.spent_ns);
            process.spent_ns += new_ns;
            self.spending.rationed_ns.fetch_add(new_ns, Relaxed);
            self.window.iter_mut().for_each(|window| window.spent_ns += new_ns);
        }
        let trapping = self.lingering.within(Duration::from_secs_f64(elapsed_s));
        let lingering = trapping.mul_f64(self.demand / (1.0 + self.demand));
        self.charge(lingering);
        self.processes
            .keys()
            .for_each(|&slot| self.kernel.bill(slot, lingering / self.processes.len() as u32));
        let prior_ns = self.spending.prior_ns.load(Relaxed);
        let new_ns = prior_ns - std::mem::replace(&mut self.prior_ns, prior_ns);
        self.prior_cost = self.prior_cost * (-elapsed_s).exp() + new_ns as f64 / 1e9;
        self.deposit((self.income() * elapsed_s).min(self.income() * RESERVE_S - self.credit_s()).max(0.0));
        if self.changes.is_none()
            && self.window.as_ref().is_some_and(|window| window.since.elapsed() > 4 * TICK)
        {
            // So that the demand is a recent one when the credit runs out.
            self.measure_window();
        }
    }

    /// Starts its sums afresh, and returns the seconds in which the programs did their own work.
    fn measure_window(&mut self) -> f64 {
        let Some(window) = self.window.replace(Window { since: Instant::now(), spent_ns: 0 }) else {
            return 0.0;
        };
        let (length_s, cost_s) = (window.since.elapsed().as_secs_f64(), window.spent_ns as f64 / 1e9);
        // A cost above the length must have fallen on several threads.
        let own_s = (length_s - cost_s / (cost_s / length_s).ceil().max(1.0)).max(length_s / 5.0);
        tracing::debug!("a window of {length_s:.6} s at a share of {:.4} cost {cost_s:.6} s", self.share);
        // It rises at once and falls slowly, as a window too long for the credit would be cut short.
        self.demand = (cost_s / own_s).max(0.8 * self.demand);
        own_s
    }

    fn end_window(&mut self) {
        let own_s = self.measure_window();
        self.window = None;
        self.announce();
        for process in self.processes.values_mut() {
            (process.links, process.has_had_gaps) = (Links::default(), true);
        }
        self.lingering = Lingering::after_closing(&self.kernel);
        // The hits of the window that has ended stand for this gap.
        self.changes = Some(Instant::now() + Duration::from_secs_f64(own_s * (1.0 / self.share - 1.0)));
    }

    fn start_window(&mut self) {
        let credit_s = self.credit_s();
        if credit_s <= 0.0 || self.lingering.goes_on() {
            let wait_s = FRAME_S - credit_s.min(0.0) / self.income();
            self.overdue_s += wait_s;
            self.changes = Some(Instant::now() + Duration::from_secs_f64(wait_s));
            return;
        }
        // Half of the reserve is kept for a rise in demand.
        let spendable = self.income() / 2.0 + credit_s / RESERVE_S;
        self.share = (spendable / self.demand).clamp(1e-4, if self.overdue_s > 0.0 { 0.5 } else { 1.0 });
        // The length varies, so that windows cannot fall in step with the program.
        let length_s = (self.share * FRAME_S).max(SHORTEST_WINDOW_S) * (0.5 + fastrand::f64());
        self.scale = 1.0 / self.share + std::mem::take(&mut self.overdue_s) / length_s;
        let start = Instant::now();
        for (&slot, process) in &mut self.processes {
            let start = Instant::now();
            // This fails when the process has just ended.
            let _ = process.batches.iter().try_for_each(|batch| batch.link(&self.kernel, &mut process.links));
            self.kernel.bill(slot, start.elapsed());
        }
        // Writing breakpoints holds the target's memory lock and interrupts its CPUs, as does lifting them.
        self.charge(start.elapsed());
        self.window = Some(Window { since: Instant::now(), spent_ns: 0 });
        self.announce();
        self.changes = (self.share < 1.0).then(|| Instant::now() + Duration::from_secs_f64(length_s));
    }

    fn announce(&self) {
        let scale = self.window.as_ref().map_or(0, |_| (StackRule::PARTS as f64 * self.scale) as u64);
        for &slot in self.processes.keys() {
            let meter = self.kernel.meter(slot);
            meter.window_scale.store(scale, Relaxed);
            meter.window.fetch_add((scale == 0).into(), Relaxed);
        }
    }
}
