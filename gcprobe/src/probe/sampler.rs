//! The thread that keeps a CPU timer on every thread of the targets, for as long as the budget allows.

use std::{
    collections::{HashMap, HashSet},
    io,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::Result;
use gcprobe_common::Site;

use super::{
    Kernel, Spending,
    duty::{AFTERGLOW, Duty, Load, SamplingPolicy, WINDOW},
    perf,
    sampling_prices::SamplingPrices,
    worker::{Duties, IDLE, Worker},
};
use crate::{event::Event, target::Process};

const PASSES: u8 = 4;
const FIRST_REVIEW: Duration = Duration::from_millis(25);
const SLOWEST_REVIEW: Duration = Duration::from_millis(250);

pub struct Sampler(Worker<State>);

impl Sampler {
    pub fn start(kernel: Arc<Kernel>, policy: SamplingPolicy, spending: Arc<Spending>) -> Result<Self> {
        let now = Instant::now();
        let state = State {
            kernel,
            policy,
            spending,
            prices: None,
            processes: HashMap::new(),
            load: Load::default(),
            load_weight: 0.0,
            cpu_seconds: 0.0,
            cost_seconds: 0.0,
            reviewed: now,
            review_interval: FIRST_REVIEW,
            timers: Some(policy.full()),
            changed: now,
            last_window: Duration::ZERO,
        };
        Ok(Self(Worker::spawn("sampler", state)?))
    }

    /// Returns when the process is being sampled.
    pub fn add(&self, slot: u16, process: Arc<Process>) -> Result<()> {
        let add = move |state: &mut State| {
            let mut sampled = SampledProcess::new(process, slot);
            let result = state.timers.map_or(Ok(()), |duty| sampled.open_timers(&state.kernel, duty));
            state.processes.insert(slot, sampled);
            result
        };
        Ok(self.0.ask(add)??)
    }

    pub fn remove(&self, slot: u16) -> Result<Vec<Event>> {
        self.0.ask(move |state| {
            let Some(mut sampled) = state.processes.remove(&slot) else { return Vec::new() };
            let usage = sampled.usage();
            state.charge(slot, usage);
            let own_share = 1.0 - state.cost_seconds / state.cpu_seconds.max(f64::MIN_POSITIVE);
            let duration_ns = (sampled.cpu_while_watched.as_nanos() as f64 * own_share) as u64;
            let mut events = vec![Event::CpuTime { duration_ns }];
            if sampled.windowed {
                events.push(Event::Note(
                    "Threads switch too often to be sampled all the time within the budget, so CPU samples come \
                     from windows of time and under-count threads that run little; raise --budget for more."
                        .into(),
                ));
            }
            events
        })
    }
}

struct State {
    kernel: Arc<Kernel>,
    policy: SamplingPolicy,
    spending: Arc<Spending>,
    prices: Option<SamplingPrices>,
    processes: HashMap<u16, SampledProcess>,
    /// A fading average that starts from zero, and how much of a whole average it is so far.
    load: Load,
    load_weight: f64,
    /// The CPU time of all targets so far, and how much of it was sampling.
    cpu_seconds: f64,
    cost_seconds: f64,
    reviewed: Instant,
    review_interval: Duration,
    /// What the open timers were opened for; `None` between windows.
    timers: Option<Duty>,
    changed: Instant,
    last_window: Duration,
}

impl Duties for State {
    fn step(&mut self) -> Duration {
        if self.processes.is_empty() {
            self.reviewed = Instant::now();
            return IDLE;
        }
        if self.reviewed.elapsed() >= self.review_interval || self.until_change().is_zero() {
            self.review();
        }
        if self.until_change().is_zero() {
            self.change();
        }
        self.review_interval.saturating_sub(self.reviewed.elapsed()).min(self.until_change())
    }
}

impl State {
    fn wanted(&self) -> Duty {
        let prices = self.prices.unwrap_or_default();
        // A short spike does not bring the average over the allowance.
        if self.policy.duty(self.load, &prices) == self.policy.full() {
            return self.policy.full();
        }
        let Load { switches, cpu_seconds } = self.load;
        let whole =
            Load { switches: switches / self.load_weight, cpu_seconds: cpu_seconds / self.load_weight };
        self.policy.duty(whole, &prices)
    }

    /// How long the timers can stay as they are.
    fn until_change(&self) -> Duration {
        let wanted = self.wanted();
        let stay = match self.timers {
            None => wanted.gap_after(self.last_window),
            Some(open) if !open.is_continuous() => WINDOW,
            Some(open) => {
                let ratio = wanted.period_ns as f64 / open.period_ns as f64;
                if wanted.is_continuous() && (0.7..1.3).contains(&ratio) {
                    Duration::MAX
                } else {
                    Duration::ZERO
                }
            }
        };
        stay.saturating_sub(self.changed.elapsed())
    }

    fn change(&mut self) {
        let window_ends = self.timers.is_some_and(|open| !open.is_continuous());
        if window_ends {
            self.last_window = self.changed.elapsed();
        }
        self.timers = (!window_ends).then(|| self.wanted());
        tracing::debug!("sampling: {:?}", self.timers);
        for process in self.processes.values_mut() {
            process.timers.clear();
            if let Some(Err(error)) = self.timers.map(|duty| process.open_timers(&self.kernel, duty)) {
                tracing::warn!("cannot sample process {}: {error}", process.process.pid());
            }
        }
        self.changed = Instant::now();
    }

    fn review(&mut self) {
        let start = Instant::now();
        let elapsed = start - std::mem::replace(&mut self.reviewed, start);
        let usages: Vec<_> =
            self.processes.iter_mut().map(|(&slot, process)| (slot, process.usage())).collect();
        let usage = usages.iter().fold(Load::default(), |all, (_, one)| Load {
            cpu_seconds: all.cpu_seconds + one.cpu_seconds,
            switches: all.switches + one.switches,
        });
        // Reading thousands of threads' counts takes time of its own.
        self.review_interval = (self.review_interval * 2).min(SLOWEST_REVIEW).max(start.elapsed() * 100);
        usages.into_iter().for_each(|(slot, usage)| self.charge(slot, usage));
        let fresh = 1.0 - (-elapsed.as_secs_f64()).exp();
        let blend = |old: f64, amount: f64| old + fresh * (amount / elapsed.as_secs_f64().max(1e-9) - old);
        self.load = Load {
            switches: blend(self.load.switches, usage.switches),
            cpu_seconds: blend(self.load.cpu_seconds, usage.cpu_seconds),
        };
        self.load_weight += fresh * (1.0 - self.load_weight);
    }

    /// `usage` is a whole amount, so its cost is in seconds.
    fn charge(&mut self, slot: u16, usage: Load) {
        // Measured on first need, to keep it off the way to attaching.
        let prices = *self.prices.get_or_insert_with(|| {
            let prices = SamplingPrices::measure(&self.kernel);
            tracing::debug!("{prices:?}");
            prices.unwrap_or_default()
        });
        let seconds = match self.timers {
            Some(duty) => usage.cost(&prices, duty.period_ns),
            None if self.changed.elapsed() <= AFTERGLOW => usage.afterglow_cost(&prices),
            None => 0.0,
        };
        let seconds = seconds.min(usage.cpu_seconds);
        self.cpu_seconds += usage.cpu_seconds;
        self.cost_seconds += seconds;
        self.spending.add_prior((seconds * 1e9) as u64);
        self.kernel.bill(slot, Duration::from_nanos((seconds * 1e9) as u64));
    }
}

struct SampledProcess {
    process: Arc<Process>,
    slot: u16,
    timers: Vec<OwnedFd>,
    cpu: Duration,
    cpu_while_watched: Duration,
    switches: HashMap<i32, u64>,
    windowed: bool,
}

impl SampledProcess {
    fn new(process: Arc<Process>, slot: u16) -> Self {
        let cpu = process.cpu_time().unwrap_or_default();
        let switches = switches_by_thread(&process);
        Self {
            process,
            slot,
            timers: Vec::new(),
            cpu,
            cpu_while_watched: Duration::ZERO,
            switches,
            windowed: false,
        }
    }

    /// Since the last call.
    fn usage(&mut self) -> Load {
        let cpu = self.process.cpu_time().unwrap_or_default().saturating_sub(self.cpu);
        self.cpu += cpu;
        self.cpu_while_watched += cpu;
        let before = std::mem::replace(&mut self.switches, switches_by_thread(&self.process));
        let new =
            |(thread, count): (&i32, &u64)| count.saturating_sub(before.get(thread).copied().unwrap_or(0));
        Load { cpu_seconds: cpu.as_secs_f64(), switches: self.switches.iter().map(new).sum::<u64>() as f64 }
    }

    /// A thread inherits the timer of the one that starts it. One that is found by a later pass may or
    /// may not have done so; its samples carry the pass, so that doubles can be dropped.
    fn open_timers(&mut self, kernel: &Kernel, duty: Duty) -> io::Result<()> {
        self.windowed |= !duty.is_continuous();
        let period_ns = duty.period_ns;
        kernel.meter(self.slot).sample_weight_ns.store((period_ns as f64 / duty.share) as u64, Relaxed);
        let mut seen = HashSet::new();
        for pass in 0..PASSES {
            let site = Site { slot: self.slot, id: pass, ..Site::default() };
            let mut threads = self.process.threads();
            threads.retain(|&thread| seen.insert(thread));
            if threads.is_empty() {
                break;
            }
            for thread in threads {
                match perf::cpu_clock(thread, period_ns, site, kernel.programs.cpu_sample.as_fd()) {
                    Ok(timer) => self.timers.push(timer),
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}

fn switches_by_thread(process: &Process) -> HashMap<i32, u64> {
    process
        .threads()
        .into_iter()
        .filter_map(|thread| Some((thread, process.thread_switches(thread)?)))
        .collect()
}
