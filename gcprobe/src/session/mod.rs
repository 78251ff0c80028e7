//! Ties the parts together for one run: which programs are watched, and where their records go.

mod apart;
mod family;
mod program;
mod records;

use std::{
    collections::{HashMap, VecDeque},
    os::fd::{AsFd, BorrowedFd},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
pub use apart::Apart;
pub use family::Family;
use gcprobe_common::SLOTS;
use rustix::process::{Resource, getrlimit, setrlimit};

use self::program::Program;
use crate::{
    binary::{Binaries, BinaryId},
    event::{Elapsed, Event, Identity, ProcessKey, RuntimeIdentity},
    probe::{
        CALIBRATION_SLOT, Calibration, EventRing, Governor, Kernel, Loaded, Rations, Sampler, SamplingPolicy,
        Spending, requirements, warm_up,
    },
    profile::{Listener, Probe, Profile, Report, Stream},
    runtime::{Survey, Wishes},
    stack::Stacks,
    target::Process,
};

const DEFAULT_FREQUENCY: u32 = 99;
/// How much of the budget CPU sampling may take, with and without allocator probes beside it.
const SAMPLING_SHARES: (f64, f64) = (0.6, 0.9);

/// Up to this many files stay open and parsed after their processes end, for the next compiler of a build.
const MOST_SURVEYS_KEPT: usize = 512;

/// Stacks a second for each pool of a process: more at first, so that a short run has enough.
const EARLY_STACKS: f64 = 300.0;
const LATER_STACKS: f64 = 100.0;
const UNBUDGETED_STACKS: f64 = 1000.0;
const EARLY: Duration = Duration::from_secs(5);

const NOTABLE_HOLD: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Section {
    Cpu,
    Gc,
    Alloc,
}

pub struct Settings {
    pub sections: Vec<Section>,
    pub wishes: Wishes,
    /// A share of one core; `None` for no limit.
    pub budget: Option<f64>,
    pub frequency: Option<u32>,
    /// Whether the budget may lower the frequency.
    pub budget_outranks_frequency: bool,
    pub by_address: bool,
    /// Whether the profile keeps single pauses and whole stacks.
    pub details: bool,
}

impl Settings {
    /// Everything in these sections, and the defaults for the rest.
    pub fn collecting(sections: Vec<Section>, budget: Option<f64>) -> Self {
        let (gc, allocations) = (sections.contains(&Section::Gc), sections.contains(&Section::Alloc));
        Self {
            sections,
            wishes: Wishes { pauses: gc, phases: gc, triggers: gc, allocations, ..Wishes::default() },
            budget,
            frequency: None,
            budget_outranks_frequency: true,
            by_address: false,
            details: false,
        }
    }
}

pub struct Session {
    ring: EventRing,
    ticked: Instant,
    instruments: Instruments,
    /// By slot.
    programs: HashMap<u16, Program>,
    free_slots: VecDeque<u16>,
    /// Of processes that have not exited.
    keys: HashMap<i32, ProcessKey>,
    /// How long a command's children have stood still for their probes. No budget bounds it.
    children_held: Duration,
}

/// What all watched programs share.
struct Instruments {
    kernel: Arc<Kernel>,
    calibration: Calibration,
    spending: Arc<Spending>,
    wishes: Wishes,
    budget: Option<f64>,
    governor: Option<Governor>,
    rations: Rations,
    sampler: Option<Sampler>,
    stacks: Stacks,
    binaries: Binaries,
    surveys: HashMap<BinaryId, Arc<Survey>>,
    stream: Stream,
}

impl Instruments {
    fn close_unused_files(&mut self) {
        self.surveys.retain(|_, survey| Arc::strong_count(survey) > 1);
        self.binaries.close_unused();
    }
}

impl Session {
    pub fn start(settings: &Settings, listeners: Vec<Box<dyn Listener>>) -> Result<Self> {
        // Each thread of the target takes a descriptor.
        let mut files = getrlimit(Resource::Nofile);
        files.current = files.maximum;
        setrlimit(Resource::Nofile, files)?;

        if settings.sections.contains(&Section::Cpu) {
            warm_up();
        }
        let Loaded { kernel, events: mut ring, alarms, ration_alarms } =
            Kernel::load(settings.budget.is_some())?;
        let (kernel, spending) = (Arc::new(kernel), Arc::<Spending>::default());
        let mut binaries = Binaries::default();
        let mut stream =
            Stream::new(Profile::new(settings.by_address).with_details(settings.details), listeners);
        let calibration = Calibration::measure(&kernel, &mut ring, &mut binaries)?;
        tracing::debug!("{:?}, {:?}", kernel.mechanism, calibration.prices);

        let mut governor = None;
        if settings.sections.contains(&Section::Alloc) {
            match requirements::return_probes() {
                Ok(()) => {
                    governor = Some(Governor::start(
                        kernel.clone(),
                        alarms,
                        settings.budget,
                        calibration.prices,
                        spending.clone(),
                    )?)
                }
                Err(reason) => stream.add_note(format!("Allocator times were not measured: {reason}.")),
            }
        }
        let mut sampler = None;
        if settings.sections.contains(&Section::Cpu) {
            let share = if governor.is_some() { SAMPLING_SHARES.0 } else { SAMPLING_SHARES.1 };
            let policy = SamplingPolicy {
                period: Duration::from_secs(1) / settings.frequency.unwrap_or(DEFAULT_FREQUENCY),
                allowance: settings.budget.map(|budget| budget * share),
                period_is_chosen: !settings.budget_outranks_frequency,
            };
            sampler = Some(Sampler::start(kernel.clone(), policy, spending.clone())?);
        }
        let rations = Rations::start(kernel.clone(), ration_alarms, settings.budget, spending.clone())?;
        let (wishes, stacks, surveys) = (settings.wishes.clone(), Stacks::start()?, HashMap::new());
        Ok(Self {
            ring,
            instruments: Instruments {
                kernel,
                calibration,
                spending,
                wishes,
                budget: settings.budget,
                governor,
                rations,
                sampler,
                stacks,
                binaries,
                surveys,
                stream,
            },
            ticked: Instant::now(),
            programs: HashMap::new(),
            free_slots: (0..SLOTS as u16).filter(|&slot| slot != CALIBRATION_SLOT).collect(),
            keys: HashMap::new(),
            children_held: Duration::ZERO,
        })
    }

    /// Readable when records should be drained without delay.
    pub fn ring_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }

    pub fn stream(&mut self) -> &mut Stream {
        &mut self.instruments.stream
    }

    /// Gives the process its place in the report.
    pub fn introduce(&mut self, process: &Process) -> ProcessKey {
        let identity = || Identity {
            pid: process.pid(),
            command: process.command(),
            runtime: RuntimeIdentity::native(),
        };
        *self.keys.entry(process.pid()).or_insert_with(|| self.instruments.stream.add_process(identity()))
    }

    /// Returns when the probes are live. `late` says that calls which belong to the run may have been missed.
    fn watch(&mut self, process: Process, late: bool) -> Result<&mut Program> {
        let slot = self
            .free_slots
            .pop_front()
            .with_context(|| format!("only {} processes can be watched at once", SLOTS - 1))?;
        let key = self.introduce(&process);
        let program =
            self.programs.entry(slot).or_insert(Program::new(slot, key, process, &self.instruments));
        program.attach(&mut self.instruments, late)?;
        Ok(program)
    }

    fn program(&mut self, pid: i32) -> Option<&mut Program> {
        self.programs.values_mut().find(|program| program.process.pid() == pid)
    }

    fn unwatch(&mut self, pid: i32) -> Result<()> {
        let Some(slot) = self.program(pid).map(|program| program.slot) else { return Ok(()) };
        if let Some(program) = self.programs.get_mut(&slot) {
            program.lift_probes(&mut self.instruments)?;
        }
        self.drain();
        if let Some(program) = self.programs.remove(&slot) {
            program.finish(&mut self.instruments);
        }
        self.free_slots.push_back(slot);
        Ok(())
    }

    pub fn drain(&mut self) {
        self.ring.drain(|record| records::route(record, &mut self.programs, &mut self.instruments));
    }

    /// Says whether the listeners want the run to go on.
    pub fn tick(&mut self) -> bool {
        self.drain();
        let (elapsed, programs) =
            (std::mem::replace(&mut self.ticked, Instant::now()).elapsed(), self.programs.len());
        let hooks_ns = self.instruments.kernel.control().hooks_spent_ns.swap(0, Relaxed);
        let is_tight = self
            .instruments
            .budget
            .is_some_and(|budget| hooks_ns as f64 > budget / 2.0 * elapsed.as_nanos() as f64);
        for program in self.programs.values_mut() {
            program.plan(&mut self.instruments);
            program.tell_losses(&mut self.instruments);
            let rate = if self.instruments.budget.is_none() && !program.has_had_losses() {
                UNBUDGETED_STACKS
            } else if is_tight || program.since.elapsed() > EARLY {
                LATER_STACKS
            } else {
                EARLY_STACKS
            };
            let count = rate * elapsed.as_secs_f64() / (programs as f64).sqrt();
            self.instruments.kernel.allow_more_stacks(program.slot, count);
        }
        let Instruments { calibration, spending, stacks, stream, surveys, .. } = &mut self.instruments;
        spending.add_prior(hooks_ns);
        calibration.refresh();
        stacks.tick().for_each(|(key, event)| stream.add(key, event));
        if surveys.len() > MOST_SURVEYS_KEPT {
            self.instruments.close_unused_files();
        }
        self.instruments.stream.tick()
    }

    /// Tells the listeners how far the run has come.
    pub fn announce(&mut self, measured: Duration) -> Elapsed {
        let Instruments { spending, calibration, stream, .. } = &mut self.instruments;
        let elapsed = Elapsed {
            measured_ns: measured.as_nanos() as u64,
            cost_ns: spending.total_ns() + self.children_held.as_nanos() as u64,
            resolution_ns: calibration.resolution_ns,
        };
        stream.add(ProcessKey(0), Event::Elapsed(elapsed));
        elapsed
    }

    /// Call this when nothing is watched any more. There is a report even if a listener has failed.
    pub fn finish(mut self, measured: Duration) -> Result<(Report, Result<()>)> {
        self.instruments.spending.add_prior(self.instruments.kernel.control().hooks_spent_ns.load(Relaxed));
        let probe = Probe::from(self.announce(measured));
        let Instruments { stacks, mut stream, .. } = self.instruments;
        if self.children_held > (measured / 50).max(NOTABLE_HOLD) {
            stream.add_note(format!(
                "Child processes were held for {:.1} s in all while their probes were placed, which the probe cost \
                 includes; --collect cpu,gc holds them for less.",
                self.children_held.as_secs_f64()
            ));
        }
        stacks.finish()?.for_each(|(key, event)| stream.add(key, event));
        let (profile, outcome) = stream.finish();
        Ok((profile.report(measured.as_nanos() as u64, probe), outcome))
    }
}
