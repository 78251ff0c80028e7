//! Adds events up, and works out every figure that a view shows.

mod allocations;
mod allocator;
mod cpu;
mod details;
mod gc;
mod histogram;
mod measurements;
mod memo;
mod phases;
mod report;
mod sites;
mod stream;
mod timeline;
mod tree;
mod utilisation;

use std::collections::HashSet;

pub use details::*;
pub use gc::label;
pub use histogram::Summary;
pub use phases::{DomainRow, PhaseRow};
pub use report::*;
pub use stream::{Listener, Stream};

use self::{measurements::Measurements, timeline::Timeline};
use crate::event::{Event, Identity, Name, ProcessKey};

const SCHEMA: u32 = 1;
/// In each table of methods, lines, addresses or classes.
const MOST_ROWS: usize = 500_000;
const MOST_NOTES: usize = 1000;

/// A target can make up names without end. Those that a full table has no room for share one row.
fn row_name(name: &Name, has_room: bool) -> Name {
    if has_room { name.clone() } else { "[others]".into() }
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

#[derive(Default)]
pub struct Profile {
    by_address: bool,
    began_ns: Option<u64>,
    /// `None` while it would equal the only process's.
    whole: Option<Measurements>,
    /// By key.
    processes: Vec<ProcessProfile>,
    notes: Vec<String>,
    seen_notes: HashSet<String>,
    lost_events: u64,
    details: Option<DetailSums>,
}

struct ProcessProfile {
    identity: Identity,
    collector: Option<Name>,
    measurements: Measurements,
    timeline: Timeline,
}

/// For a line of progress.
#[derive(Default)]
pub struct Totals {
    pub samples: u64,
    pub pauses: u64,
    pub paused_ns: u64,
    pub calls: u64,
}

impl Profile {
    /// Counting by address takes memory, so it is done only if wanted.
    pub fn new(by_address: bool) -> Self {
        Self { by_address, ..Self::default() }
    }

    /// Whether to keep single pauses, phases and whole stacks too, up to the limits in `docs/formats.md`.
    pub fn with_details(self, is_wanted: bool) -> Self {
        Self { details: is_wanted.then(DetailSums::new), ..self }
    }

    pub fn add(&mut self, key: ProcessKey, event: Event) {
        let is_next = key.0 == self.processes.len();
        match (event, self.processes.get_mut(key.0)) {
            (Event::Lost(count), _) => self.lost_events += count,
            (Event::Note(_), _) if self.notes.len() >= MOST_NOTES => {}
            (Event::Note(note), _) => self.notes.extend(self.seen_notes.insert(note.clone()).then_some(note)),
            (Event::Began { time_ns }, _) => drop(self.began_ns.get_or_insert(time_ns)),
            (Event::Identified(identity), None) if is_next => self.add_process(identity),
            (Event::Identified(identity), Some(process)) => process.identity = identity,
            (Event::Collector(name), Some(process)) => process.collector = Some(name),
            (event, Some(process)) => {
                process.measurements.add(&event);
                process.timeline.add(&event);
                self.details.iter_mut().for_each(|details| details.add(key, &event));
                self.whole.iter_mut().for_each(|whole| whole.add(&event));
            }
            (_, None) => {}
        }
    }

    fn add_process(&mut self, identity: Identity) {
        if let [first] = &self.processes[..] {
            self.whole = Some(first.measurements.clone());
        }
        let (measurements, timeline) = (Measurements::new(self.by_address), Timeline::default());
        self.processes.push(ProcessProfile { identity, collector: None, measurements, timeline });
    }

    fn whole(&self) -> Option<&Measurements> {
        self.whole.as_ref().or(self.processes.first().map(|process| &process.measurements))
    }

    pub fn totals(&self) -> Totals {
        self.whole().map(Measurements::totals).unwrap_or_default()
    }

    pub fn report(&self, duration_ns: u64, probe: Probe) -> Report {
        let processes: Vec<ProcessReport> =
            self.processes.iter().map(|process| process.report(self.began_ns.unwrap_or(0))).collect();
        let gc_watched_ns =
            processes.iter().filter(|one| one.sections.gc.is_some()).map(|one| one.duration_ns).sum();
        // Behind a wrapper script, the program of interest is a managed one, or else the busiest.
        let interest = |one: &&ProcessReport| {
            (&*one.target.runtime != "native", one.sections.cpu.as_ref().map(|cpu| cpu.samples))
        };
        let target = processes.iter().rev().max_by_key(interest).map(|one| one.target.clone());
        let mut notes = self.notes.clone();
        let nothing = Measurements::default();
        let whole = self.whole().unwrap_or(&nothing);
        let worst =
            timeline::merged(processes.iter().filter_map(|one| Some(&one.sections.gc.as_ref()?.worst)));
        notes.extend(whole.notes());
        if self.lost_events > 0 {
            notes.push(format!(
                "{} events were lost, as gcprobe fell behind or could not wait for them; leave it a share of a CPU.",
                self.lost_events
            ));
        }
        let mut sections = whole.sections(gc_watched_ns, worst);
        if let Some(gc) = sections.gc.as_mut().filter(|_| processes.len() > 1) {
            gc.allocation_rate = allocation_rate_of_all(&processes, duration_ns);
        }
        let report = Report {
            schema: SCHEMA,
            duration_ns,
            lost_events: self.lost_events,
            notes,
            probe,
            target: target.unwrap_or_default(),
            sections,
            processes,
            details: None,
        };
        let details =
            self.details.as_ref().map(|sums| sums.details(&report, whole, self.began_ns.unwrap_or(0)));
        Report { details, ..report }
    }
}

/// Processes allocate side by side, so it is not the mean of their rates.
fn allocation_rate_of_all(processes: &[ProcessReport], duration_ns: u64) -> Option<u64> {
    let part = |one: &ProcessReport| {
        Some(one.sections.gc.as_ref()?.allocation_rate? as f64 * share(one.duration_ns, duration_ns))
    };
    processes.iter().filter_map(part).reduce(|sum, part| sum + part).map(|rate| rate as u64)
}

impl ProcessProfile {
    fn report(&self, began_ns: u64) -> ProcessReport {
        let Identity { pid, command, runtime } = self.identity.clone();
        let target = Target {
            pid,
            command,
            runtime: runtime.name,
            implementation: runtime.implementation,
            version: runtime.version,
            collector: self.collector.clone(),
        };
        let duration_ns = self.measurements.watched_ns;
        let worst = self.timeline.worst(pid, began_ns, duration_ns);
        ProcessReport { target, duration_ns, sections: self.measurements.sections(duration_ns, worst) }
    }
}
