//! Loads the eBPF object, and holds its programs and maps.
//!
//! aya parses and relocates the object and wraps the maps. Its loader is not used: version 0.14 cannot load
//! a program for `uprobe_multi`, and starts by parsing all of the kernel's BTF.

use std::{
    collections::HashMap,
    env, fs, io,
    num::NonZeroI32,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    panic::resume_unwind,
    sync::{OnceLock, atomic::Ordering::Relaxed},
    thread::{self, ScopedJoinHandle},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use aya::maps::{Map, MapData, RingBuf};
use aya_log::EbpfLogger;
use aya_obj::Object;
use gcprobe_common::{Config, Control, Meter, SLOTS, Site, StackPool, StackRule, ThreadCalls};

use super::{
    EventRing,
    bpf::{self, Mapped, ProgramKind},
    btf, perf,
    plans::PlanTable,
    requirements,
};

static OBJECT: &[u8] = aya::include_bytes_aligned!("programs.bpf.o");

const MOST_THREADS_IN_CALLS: u32 = 4096;

/// The inode of the outermost pid namespace, which the kernel fixes.
const OUTERMOST_PID_NAMESPACE: u64 = 0xefff_fffc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mechanism {
    UprobeMulti,
    /// With the kernel's number for such events.
    PerfEvents(u32),
}

pub struct Kernel {
    pub mechanism: Mechanism,
    pub(super) programs: Programs,
    pub(super) threads: aya::maps::HashMap<MapData, u32, StoredThread>,
    pub(super) plans: PlanTable,
    object: Object,
    _map_fds: Vec<OwnedFd>,
    control: Mapped<Control>,
    meters: Mapped<Meter>,
}

pub(super) struct Programs {
    pub hook_hit: OwnedFd,
    watch_hit: OnceLock<OwnedFd>,
    pub call_entered: OwnedFd,
    pub call_returned: OwnedFd,
    pub straggler_returned: OwnedFd,
    pub cpu_sample: OwnedFd,
}

pub(super) type StoredThread = [u64; size_of::<ThreadCalls>() / 8];

pub struct Loaded {
    pub kernel: Kernel,
    pub events: EventRing,
    pub alarms: RingBuf<MapData>,
    pub ration_alarms: RingBuf<MapData>,
}

impl Kernel {
    pub fn load(has_budget: bool) -> Result<Loaded> {
        requirements::all()?;
        let logging = tracing::enabled!(tracing::Level::DEBUG);
        let cpus = thread::available_parallelism().map_or(1, usize::from) as u32;
        // With no budget, events can come at 100 MB a second.
        let ring_bytes = cpus.next_power_of_two().clamp(if has_budget { 4 } else { 16 }, 64) << 20;
        let namespace = fs::metadata("/proc/self/ns/pid").context("cannot read /proc/self; mount /proc")?;
        let config = Config {
            task: btf::task_layout()?,
            ring_bytes: ring_bytes.into(),
            pid_namespace: match namespace.ino() {
                OUTERMOST_PID_NAMESPACE => [0, 0],
                inode => [namespace.dev(), inode],
            },
        };
        let mut object = Object::parse(OBJECT)?;
        let log_level = [if logging { u8::MAX } else { 0 }];
        object.patch_map_data(HashMap::from([
            ("CONFIG", (bytemuck::bytes_of(&config), true)),
            ("AYA_LOG_LEVEL", (&log_level[..], true)),
        ]))?;
        // Each CPU holds back some entries of an LRU map for itself.
        for (name, size) in [("EVENTS", ring_bytes), ("THREADS", MOST_THREADS_IN_CALLS + 256 * cpus)] {
            object
                .maps
                .get_mut(name)
                .with_context(|| format!("no map {name} in the eBPF object"))?
                .set_max_entries(size);
        }
        let (mut maps, _map_fds) = create_maps(&mut object)?;
        let mut take =
            |name: &str| maps.remove(name).with_context(|| format!("no map {name} in the eBPF object"));

        let mechanism = choose_mechanism(&object)?;
        let uprobe =
            if mechanism == Mechanism::UprobeMulti { ProgramKind::UprobeMulti } else { ProgramKind::Uprobe };
        // The verifier takes most of the time to attach, so the large programs load side by side.
        let programs = thread::scope(|scope| {
            let [hook_hit, call_entered] = ["hook_hit", "call_entered"].map(|name| {
                let object = &object;
                scope.spawn(move || load_program(object, name, uprobe))
            });
            let joined =
                |loading: ScopedJoinHandle<_>| loading.join().unwrap_or_else(|panic| resume_unwind(panic));
            anyhow::Ok(Programs {
                call_returned: load_program(&object, "call_returned", uprobe)?,
                straggler_returned: load_program(&object, "straggler_returned", ProgramKind::PerfEvent)?,
                cpu_sample: load_program(&object, "cpu_sample", ProgramKind::PerfEvent)?,
                hook_hit: joined(hook_hit)?,
                call_entered: joined(call_entered)?,
                watch_hit: OnceLock::new(),
            })
        })?;
        let logger = logging.then(|| logger_of(&programs.cpu_sample)).transpose()?;
        let kernel = Kernel {
            mechanism,
            programs,
            threads: Map::LruHashMap(take("THREADS")?).try_into()?,
            plans: PlanTable::new(Map::Array(take("PLAN_TABLE")?).try_into()?),
            control: Mapped::new(take("CONTROL")?.fd().as_fd(), 1)?,
            meters: Mapped::new(take("METERS")?.fd().as_fd(), SLOTS)?,
            object,
            _map_fds,
        };
        let events = EventRing::new(Map::RingBuf(take("EVENTS")?).try_into()?, logger);
        let (alarms, ration_alarms) = (Map::RingBuf(take("ALARMS")?), Map::RingBuf(take("RATION_ALARMS")?));
        Ok(Loaded { kernel, events, alarms: alarms.try_into()?, ration_alarms: ration_alarms.try_into()? })
    }

    /// Loaded on first need, which most runs never have.
    pub fn watch_program(&self) -> io::Result<&OwnedFd> {
        if let Some(program) = self.programs.watch_hit.get() {
            return Ok(program);
        }
        let program =
            load_program(&self.object, "watch_hit", ProgramKind::PerfEvent).map_err(io::Error::other)?;
        Ok(self.programs.watch_hit.get_or_init(|| program))
    }

    /// A perf event's return probe also fires for other processes that have one at the same place. A timed call
    /// ends only once, but a hook would count each of them.
    pub fn may_hook_returns(&self) -> bool {
        self.mechanism == Mechanism::UprobeMulti && requirements::return_probes().is_ok()
    }

    pub fn control(&self) -> &Control {
        &self.control[0]
    }

    pub fn meter(&self, slot: u16) -> &Meter {
        &self.meters[usize::from(slot) % SLOTS]
    }

    /// Books a cost that no eBPF program has counted to the process that paid it.
    pub(super) fn bill(&self, slot: u16, cost: Duration) {
        self.meter(slot).other_spent_ns.fetch_add(cost.as_nanos() as u64, Relaxed);
    }

    pub fn check_sampling(&self) -> io::Result<()> {
        perf::cpu_clock(std::process::id() as i32, 1 << 32, Site::default(), self.programs.cpu_sample.as_fd())
            .map(drop)
    }

    /// Has the slot's hooks and allocator calls bring stacks: at first all, and soon a steady rate of them.
    pub fn start_stacks(&self, slot: u16, every_trigger: bool) {
        for (index, pool) in (0..).zip(&self.meter(slot).stack_pools) {
            let is_whole = every_trigger && index == StackRule::TRIGGERS;
            pool.threshold.store(if is_whole { StackPool::EVERY } else { 1 }, Relaxed);
        }
    }

    /// Undoes what so many stacks have added to each threshold.
    pub fn allow_more_stacks(&self, slot: u16, count: f64) {
        let kept = (-count / StackRule::STEPS as f64).exp();
        for StackPool { threshold, .. } in &self.meter(slot).stack_pools {
            let lowered = |now| (now != StackPool::EVERY).then(|| ((now as f64 * kept) as u64).max(1));
            let _ = threshold.fetch_update(Relaxed, Relaxed, lowered);
        }
    }

    /// Readies a slot for its next process.
    pub fn reset_meter(&self, slot: u16) {
        self.meters.clear(usize::from(slot) % SLOTS);
    }
}

/// Also points the object's code at them, by descriptors which must stay open while programs are loaded.
fn create_maps(object: &mut Object) -> Result<(HashMap<String, MapData>, Vec<OwnedFd>)> {
    let definitions = std::mem::take(&mut object.maps);
    let (mut maps, mut fds) = (HashMap::new(), Vec::new());
    for (name, definition) in &definitions {
        let map = bpf::create_map(name, definition).context(
            "the kernel refuses eBPF; in a container, run it with --privileged, \
             and on a host check that kernel lockdown is not set to confidentiality",
        )?;
        if !definition.data().is_empty() {
            bpf::set_constants(&map, definition.data())?;
        }
        fds.push(map.fd().as_fd().try_clone_to_owned()?);
        maps.insert(name.clone(), map);
    }
    let code_sections = object.functions.keys().map(|&(section, _)| section).collect();
    let with_fds = definitions.iter().zip(&fds).map(|((name, map), fd)| (name.as_str(), fd.as_raw_fd(), map));
    object.relocate_maps(with_fds, &code_sections)?;
    object.relocate_calls(&code_sections)?;
    Ok((maps, fds))
}

fn load_program(object: &Object, name: &str, kind: ProgramKind) -> Result<OwnedFd> {
    let program =
        object.programs.get(name).with_context(|| format!("no program {name} in the eBPF object"))?;
    let instructions = &object.functions[&program.function_key()].instructions;
    let load = |log: &mut [u8]| bpf::load_program(kind, name, instructions, &program.license, log);
    load(&mut []).or_else(|error| {
        let mut log = vec![0; 1 << 20];
        load(&mut log).map_err(|_| {
            tracing::debug!("verifier: {}", String::from_utf8_lossy(&log).trim_end_matches('\0'));
            anyhow!(error).context(format!(
                "the kernel refuses the eBPF program {name}; run with GCPROBE_LOG=debug for its reasons, and report them"
            ))
        })
    })
}

fn choose_mechanism(object: &Object) -> Result<Mechanism> {
    let perf_events = Mechanism::PerfEvents(requirements::uprobes()?);
    match env::var("GCPROBE_UPROBES").as_deref() {
        Ok("perf-event") => return Ok(perf_events),
        Ok(other) => bail!("GCPROBE_UPROBES is {other:?}; set it to perf-event, or unset it"),
        Err(_) => {}
    }
    let Ok(program) = load_program(object, "call_returned", ProgramKind::UprobeMulti) else {
        return Ok(perf_events);
    };
    // Both links fail, as "/" is no file; the errors tell. Kernels whose pid filter matched a single
    // thread were mended together with the check for a negative pid.
    let error_with = |pid| {
        let link = bpf::link_uprobes(program.as_fd(), c"/", &[(0, 0)], NonZeroI32::new(pid)?, false);
        link.err().as_ref().and_then(io::Error::raw_os_error)
    };
    let works =
        error_with(std::process::id() as i32) == Some(libc::EBADF) && error_with(-1) == Some(libc::EINVAL);
    Ok(if works { Mechanism::UprobeMulti } else { perf_events })
}

fn logger_of(program: &OwnedFd) -> Result<super::ring::Logger> {
    let description = fs::read_to_string(format!("/proc/self/fdinfo/{}", program.as_raw_fd()))?;
    let id = description.lines().find_map(|line| line.strip_prefix("prog_id:")?.trim().parse().ok());
    Ok(EbpfLogger::init_from_id(id.context("the kernel gives no id for an eBPF program")?)?)
}
