//! Adds events up, and works out every figure that a view shows.

mod histogram;
mod measurements;
mod report;

use std::collections::HashSet;

pub use histogram::Summary;
pub use report::{
    Allocator, Cpu, Gc, Method, Named, OperationRow, Probe, ProcessReport, Report, Sections, Target,
};

use self::measurements::Measurements;
use crate::event::{Event, Identity, ProcessKey};

const SCHEMA: u32 = 1;

pub struct Profile {
    whole: Measurements,
    /// By key.
    processes: Vec<ProcessProfile>,
    notes: Vec<String>,
    seen_notes: HashSet<String>,
    lost_events: u64,
}

struct ProcessProfile {
    identity: Identity,
    collector: Option<&'static str>,
    measurements: Measurements,
}

/// For a line of progress.
pub struct Totals {
    pub samples: u64,
    pub pauses: u64,
    pub paused_ns: u64,
    pub calls: u64,
}

impl Profile {
    /// Counting by address takes memory, so it is done only if wanted.
    pub fn new(by_address: bool) -> Self {
        Self {
            whole: Measurements::new(by_address),
            processes: Vec::new(),
            notes: Vec::new(),
            seen_notes: HashSet::new(),
            lost_events: 0,
        }
    }

    pub fn add_process(&mut self, identity: Identity) -> ProcessKey {
        let measurements = Measurements::new(self.whole.counts_addresses());
        self.processes.push(ProcessProfile { identity, collector: None, measurements });
        ProcessKey(self.processes.len() - 1)
    }

    pub fn add(&mut self, key: ProcessKey, event: Event) {
        let Some(process) = self.processes.get_mut(key.0) else { return };
        match event {
            Event::Identified(identity) => process.identity = identity,
            Event::Collector(name) => process.collector = Some(name),
            Event::Lost(count) => self.lost_events += count,
            Event::Note(note) => self.add_note(note),
            _ => {
                process.measurements.add(&event);
                self.whole.add(&event);
            }
        }
    }

    pub fn add_note(&mut self, note: String) {
        if self.seen_notes.insert(note.clone()) {
            self.notes.push(note);
        }
    }

    pub fn totals(&self) -> Totals {
        self.whole.totals()
    }

    pub fn report(&self, duration_ns: u64, probe: Probe) -> Report {
        let processes: Vec<ProcessReport> = self.processes.iter().map(ProcessProfile::report).collect();
        let gc_watched_ns =
            processes.iter().filter(|one| one.sections.gc.is_some()).map(|one| one.duration_ns).sum();
        // Behind a wrapper script, the program of interest is a managed one, or else the busiest.
        let interest = |one: &&ProcessReport| {
            (one.target.runtime != "native", one.sections.cpu.as_ref().map(|cpu| cpu.samples))
        };
        let target = processes.iter().rev().max_by_key(interest).map(|one| one.target.clone());
        let mut notes = self.notes.clone();
        notes.extend(self.whole.notes());
        if self.lost_events > 0 {
            notes.push(format!(
                "{} events were lost, as gcprobe fell behind or could not wait for them; leave it a share of a CPU.",
                self.lost_events
            ));
        }
        Report {
            schema: SCHEMA,
            duration_ns,
            lost_events: self.lost_events,
            notes,
            probe,
            target: target.unwrap_or_default(),
            sections: self.whole.sections(gc_watched_ns),
            processes,
        }
    }
}

impl ProcessProfile {
    fn report(&self) -> ProcessReport {
        let Identity { pid, command, runtime } = self.identity.clone();
        let target = Target {
            pid,
            command,
            runtime: runtime.name,
            implementation: runtime.implementation,
            version: runtime.version,
            collector: self.collector,
        };
        let duration_ns = self.measurements.watched_ns;
        ProcessReport { target, duration_ns, sections: self.measurements.sections(duration_ns) }
    }
}
