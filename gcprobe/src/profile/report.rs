//! The finished figures. Serialised, they are the JSON report, which `docs/report.md` describes.

use serde::Serialize;

use super::{Details, DomainRow, PhaseRow, Summary};
use crate::event::{Elapsed, Frame, Name};

#[derive(Serialize)]
pub struct Report {
    pub schema: u32,
    pub duration_ns: u64,
    pub lost_events: u64,
    pub notes: Vec<String>,
    pub probe: Probe,
    pub target: Target,
    #[serde(flatten)]
    pub sections: Sections,
    pub processes: Vec<ProcessReport>,
    /// Only from a profile that was told to keep them.
    #[serde(skip)]
    pub details: Option<Details>,
}

#[derive(Serialize)]
pub struct Probe {
    pub cost: f64,
    pub resolution_ns: u64,
}

impl From<Elapsed> for Probe {
    fn from(Elapsed { measured_ns, cost_ns, resolution_ns }: Elapsed) -> Self {
        Self { cost: super::share(cost_ns, measured_ns), resolution_ns }
    }
}

#[derive(Serialize)]
pub struct ProcessReport {
    pub target: Target,
    pub duration_ns: u64,
    #[serde(flatten)]
    pub sections: Sections,
}

#[derive(Clone, Default, Serialize)]
pub struct Target {
    pub pid: i32,
    pub command: String,
    pub runtime: Name,
    pub implementation: Option<Name>,
    pub version: Option<String>,
    pub collector: Option<Name>,
}

/// `None` is a section that was not measured.
#[derive(Serialize)]
pub struct Sections {
    pub gc: Option<Gc>,
    pub cpu: Option<Cpu>,
    pub allocator: Option<Allocator>,
    pub allocations: Option<Allocations>,
}

#[derive(Serialize)]
pub struct Gc {
    pub cycles: u64,
    pub pauses: Summary,
    /// Of the time that processes with a collector were watched.
    pub paused_share: f64,
    /// Of the CPU samples.
    pub cpu_share: Option<f64>,
    /// In bytes a second.
    pub allocation_rate: Option<u64>,
    pub heap: Option<HeapUse>,
    pub causes: Vec<Named>,
    pub other_stops: Vec<Named>,
    pub stalls: Vec<Named>,
    pub kinds: Vec<Named>,
    /// From start to end, by kind.
    pub concurrent_cycles: Vec<Named>,
    pub phases: Vec<Named>,
    /// Each phase is followed by those inside it.
    pub phase_tree: Vec<PhaseRow>,
    pub domains: Vec<DomainRow>,
    pub counters: Vec<Counter>,
    pub triggers: Option<Vec<Site>>,
    #[serde(flatten)]
    pub worst: Worst,
}

#[derive(Serialize)]
pub struct Counter {
    pub name: Name,
    pub total: u64,
}

/// Bytes in use around collections.
#[derive(Clone, Copy, Default, Serialize)]
pub struct HeapUse {
    pub most_before: u64,
    pub most_after: u64,
    pub last_after: u64,
}

#[derive(Serialize)]
pub struct Worst {
    pub longest: Vec<LongPause>,
    pub holdups: Vec<Holdup>,
    pub mutator_utilisation: Vec<Utilisation>,
}

#[derive(Clone, Serialize)]
pub struct LongPause {
    pub pid: i32,
    /// From the start of the run.
    pub at_ns: u64,
    pub duration_ns: u64,
    pub kind: Name,
    pub cause: Option<Name>,
    pub time_to_safepoint_ns: Option<u64>,
    pub held_by: Option<Holdup>,
    pub heap_before: Option<u64>,
    pub heap_after: Option<u64>,
    pub allocation_rate: Option<u64>,
    /// The innermost frame first.
    pub trigger: Option<Vec<FrameRow>>,
}

/// Code that kept running while all other threads had stopped for the collector.
#[derive(Clone, Serialize)]
pub struct Holdup {
    pub thread: Name,
    #[serde(flatten)]
    pub frame: FrameRow,
    pub count: u64,
    pub sum_ns: u64,
}

#[derive(Serialize)]
pub struct Utilisation {
    pub window_ns: u64,
    /// `None` if the run was shorter than the window.
    pub minimum: Option<f64>,
}

#[derive(Clone, Serialize)]
pub struct FrameRow {
    pub name: Name,
    pub file: Option<Name>,
    pub line: Option<u32>,
}

impl From<&Frame> for FrameRow {
    fn from(frame: &Frame) -> Self {
        let (file, line) = frame.location.as_ref().map(|at| (at.file.clone(), at.line)).unzip();
        Self { name: frame.name.clone(), file, line }
    }
}

#[derive(Serialize)]
pub struct Allocations {
    /// `None` where calls were sampled.
    pub bytes: Option<u64>,
    /// The sample that the shares of the sites rest on.
    pub stacks_seen: u64,
    pub types: Vec<Class>,
    pub sites: Vec<Site>,
}

#[derive(Serialize)]
pub struct Class {
    pub name: Name,
    pub bytes: u64,
    pub share: f64,
}

/// A function of the program, and what it is to blame for. Shares are of all sites together.
#[derive(Serialize)]
pub struct Site {
    pub name: Name,
    #[serde(flatten)]
    pub amount: Amount,
    pub share: f64,
    /// The one behind most of it.
    pub caller: Option<Name>,
    pub lines: Vec<SiteLine>,
    /// The heaviest few.
    pub stacks: Vec<SiteStack>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Amount {
    Bytes { bytes: u64 },
    Count { count: u64 },
    Samples { bytes: Option<()>, samples: u64 },
}

#[derive(Serialize)]
pub struct SiteLine {
    pub file: Name,
    pub line: u32,
    pub share: f64,
}

#[derive(Serialize)]
pub struct SiteStack {
    pub share: f64,
    /// The innermost first.
    pub frames: Vec<FrameRow>,
}

#[derive(Serialize)]
pub struct Named {
    pub name: String,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize)]
pub struct Cpu {
    pub samples: u64,
    /// The CPU time that they stand for.
    pub sampled_ns: u64,
    pub cut_stacks: u64,
    pub methods: Vec<Method>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub addresses: Option<Vec<Address>>,
}

#[derive(Serialize)]
pub struct Method {
    pub name: Name,
    #[serde(rename = "self")]
    pub own: u64,
    pub total: u64,
    /// Where its own samples struck, as far as that is known; the hottest first.
    pub lines: Vec<Line>,
}

#[derive(Serialize)]
pub struct Line {
    pub file: Name,
    pub line: u32,
    #[serde(rename = "self")]
    pub own: u64,
}

#[derive(Serialize)]
pub struct Address {
    pub count: u64,
    pub bp: u64,
    pub ret: u64,
    pub addr: u64,
    pub name: Name,
}

#[derive(Serialize)]
pub struct Allocator {
    pub names: Vec<Name>,
    pub cpu_share: Option<f64>,
    pub operations: Vec<OperationRow>,
}

#[derive(Serialize)]
pub struct OperationRow {
    pub name: &'static str,
    pub exact: bool,
    /// `None` if the end of the run, which tells it, is missing.
    pub coverage: Option<f64>,
    /// How many of the summary's `count` calls have a time.
    pub timed: u64,
    /// The bytes that those calls asked for, in buckets like a summary's.
    pub sizes: Vec<(u64, u64)>,
    #[serde(flatten)]
    pub summary: Summary,
}
