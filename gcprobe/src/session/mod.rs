//! Ties the parts together for one run: which programs are watched, and where their records go.

mod family;
mod program;
mod records;

use std::{
    collections::{HashMap, VecDeque},
    os::fd::{AsFd, BorrowedFd},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, Result};
pub use family::Family;
use gcprobe_common::SLOTS;
use rustix::process::{Resource, getrlimit, setrlimit};

use self::program::Program;
use crate::{
    binary::{Binaries, BinaryId},
    event::{Event, Identity, ProcessKey, RuntimeIdentity, Section},
    probe::{
        CALIBRATION_SLOT, Calibration, EventRing, Governor, Kernel, Loaded, Sampler, SamplingPolicy,
        Spending, requirements, warm_up,
    },
    profile::{Probe, Profile, Report},
    runtime::Survey,
    stack::Stacks,
    target::Process,
};

const DEFAULT_FREQUENCY: u32 = 99;
/// How much of the budget CPU sampling may take, with and without allocator probes beside it.
const SAMPLING_SHARES: (f64, f64) = (0.6, 0.9);

/// Up to this many files stay open and parsed after their processes end, for the next compiler of a build.
const MOST_SURVEYS_KEPT: usize = 512;

pub struct Settings {
    pub sections: Vec<Section>,
    /// A share of one core; `None` for no limit.
    pub budget: Option<f64>,
    pub frequency: Option<u32>,
    /// Whether the budget may lower the frequency.
    pub budget_outranks_frequency: bool,
    pub by_address: bool,
}

pub struct Session {
    ring: EventRing,
    instruments: Instruments,
    /// By slot.
    programs: HashMap<u16, Program>,
    free_slots: VecDeque<u16>,
    /// Of processes that have not exited.
    keys: HashMap<i32, ProcessKey>,
}

/// What all watched programs share.
struct Instruments {
    kernel: Arc<Kernel>,
    calibration: Calibration,
    spending: Arc<Spending>,
    collects_gc: bool,
    governor: Option<Governor>,
    sampling: Option<(Sampler, Stacks)>,
    binaries: Binaries,
    surveys: HashMap<BinaryId, Arc<Survey>>,
    profile: Profile,
}

impl Session {
    pub fn start(settings: &Settings) -> Result<Self> {
        // Each thread of the target takes a descriptor.
        let mut files = getrlimit(Resource::Nofile);
        files.current = files.maximum;
        setrlimit(Resource::Nofile, files)?;

        if settings.sections.contains(&Section::Cpu) {
            warm_up();
        }
        let Loaded { kernel, events: mut ring, alarms } = Kernel::load()?;
        let (kernel, spending) = (Arc::new(kernel), Arc::<Spending>::default());
        let mut binaries = Binaries::default();
        let mut profile = Profile::new(settings.by_address);
        let calibration = Calibration::measure(&kernel, &mut ring, &mut binaries)?;
        tracing::debug!("{:?}, {:?}", kernel.mechanism, calibration.prices);

        let mut governor = None;
        if settings.sections.contains(&Section::Alloc) {
            match requirements::return_probes(requirements::current_kernel()?) {
                Ok(()) => {
                    governor = Some(Governor::start(
                        kernel.clone(),
                        alarms,
                        settings.budget,
                        calibration.prices,
                        spending.clone(),
                    )?)
                }
                Err(reason) => profile.add_note(format!("Allocator times were not measured: {reason}.")),
            }
        }
        let mut sampling = None;
        if settings.sections.contains(&Section::Cpu) {
            let share = if governor.is_some() { SAMPLING_SHARES.0 } else { SAMPLING_SHARES.1 };
            let policy = SamplingPolicy {
                period: Duration::from_secs(1) / settings.frequency.unwrap_or(DEFAULT_FREQUENCY),
                allowance: settings.budget.map(|budget| budget * share),
                period_is_chosen: !settings.budget_outranks_frequency,
            };
            sampling = Some((Sampler::start(kernel.clone(), policy, spending.clone())?, Stacks::start()?));
        }
        let collects_gc = settings.sections.contains(&Section::Gc);
        let surveys = HashMap::new();
        Ok(Self {
            ring,
            instruments: Instruments {
                kernel,
                calibration,
                spending,
                collects_gc,
                governor,
                sampling,
                binaries,
                surveys,
                profile,
            },
            programs: HashMap::new(),
            free_slots: (0..SLOTS as u16).filter(|&slot| slot != CALIBRATION_SLOT).collect(),
            keys: HashMap::new(),
        })
    }

    /// Readable when records should be drained without delay.
    pub fn ring_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }

    pub fn profile(&mut self) -> &mut Profile {
        &mut self.instruments.profile
    }

    /// Gives the process its place in the report.
    pub fn introduce(&mut self, process: &Process) -> ProcessKey {
        let identity =
            || Identity { pid: process.pid(), command: process.command(), runtime: RuntimeIdentity::NATIVE };
        *self.keys.entry(process.pid()).or_insert_with(|| self.instruments.profile.add_process(identity()))
    }

    /// Returns when the probes are live. `late` says that calls which belong to the run may have been missed.
    fn watch(&mut self, process: Process, late: bool) -> Result<&mut Program> {
        let slot = self
            .free_slots
            .pop_front()
            .with_context(|| format!("only {} processes can be watched at once", SLOTS - 1))?;
        let key = self.introduce(&process);
        let program = self.programs.entry(slot).or_insert(Program::new(slot, key, process));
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

    fn tick(&mut self) {
        self.drain();
        let Instruments { calibration, sampling, profile, surveys, binaries, .. } = &mut self.instruments;
        if self
            .programs
            .values_mut()
            .fold(false, |any, program| any | std::mem::take(&mut program.has_made_calls))
        {
            calibration.refresh();
        }
        if let Some((_, stacks)) = sampling {
            stacks.tick().for_each(|(key, event)| profile.add(key, event));
        }
        if surveys.len() > MOST_SURVEYS_KEPT {
            surveys.retain(|_, survey| Arc::strong_count(survey) > 1);
            binaries.close_unused();
        }
    }

    /// As a share of one core.
    pub fn cost(&self, measured: Duration) -> f64 {
        self.instruments.spending.total_ns() as f64 / measured.as_nanos().max(1) as f64
    }

    /// Call this when nothing is watched any more.
    pub fn report(self, measured: Duration) -> Result<Report> {
        let probe =
            Probe { cost: self.cost(measured), resolution_ns: self.instruments.calibration.resolution_ns };
        let Instruments { kernel, sampling, mut profile, .. } = self.instruments;
        if let Some((_, stacks)) = sampling {
            stacks.finish()?.for_each(|(key, event)| profile.add(key, event));
        }
        profile.add(ProcessKey(0), Event::Lost(kernel.control().lost_samples.load(Relaxed)));
        Ok(profile.report(measured.as_nanos() as u64, probe))
    }
}
