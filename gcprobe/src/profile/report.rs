//! The finished figures. Serialised, they are the JSON report, which `docs/report.md` describes.

use serde::Serialize;

use super::Summary;
use crate::event::Name;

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
}

#[derive(Serialize)]
pub struct Probe {
    pub cost: f64,
    pub resolution_ns: u64,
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
    pub runtime: &'static str,
    pub implementation: Option<&'static str>,
    pub version: Option<String>,
    pub collector: Option<&'static str>,
}

/// `None` is a section that was not measured.
#[derive(Serialize)]
pub struct Sections {
    pub gc: Option<Gc>,
    pub cpu: Option<Cpu>,
    pub allocator: Option<Allocator>,
    pub allocations: Option<()>,
}

#[derive(Serialize)]
pub struct Gc {
    pub cycles: u64,
    pub pauses: Summary,
    /// Of the time that processes with a collector were watched.
    pub paused_share: f64,
    pub causes: Vec<Named>,
    pub other_stops: Vec<Named>,
    pub kinds: Vec<Named>,
    pub phases: Vec<Named>,
    pub triggers: Option<()>,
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
    pub coverage: f64,
    /// How many of the summary's `count` calls have a time.
    pub timed: u64,
    #[serde(flatten)]
    pub summary: Summary,
}
