//! A line for each GC event.

use std::io::Write;

use serde::Serialize;

use super::{
    phase_log::PhaseLog,
    tsv::{Tsv, TsvOptions},
    words::{bytes, duration, printable},
};
use crate::{
    event::{Event, Heap, Interval, Name, ProcessKey, Span},
    profile::label,
};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum TraceFormat {
    Text,
    /// The log of Ruby's gc_tracer
    Tsv,
    Jsonl,
    /// The beginning and end of each phase, as in the debug log of multicore OCaml
    Phases,
}

pub struct Tracing {
    format: TraceFormat,
    tsv: Tsv,
    began_ns: Option<u64>,
    /// By key.
    pids: Vec<i32>,
    phase_log: PhaseLog,
}

/// Serialised, it is a line of `jsonl`.
#[derive(Default, Serialize)]
struct Line<'a> {
    event: &'static str,
    pid: i32,
    /// When it started, from the start of the run.
    time_ns: u64,
    duration_ns: u64,
    kind: Name,
    cause: Option<&'a Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    paused_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_to_safepoint_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    heap_before: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    heap_after: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocation_rate: Option<u64>,
}

impl Tracing {
    pub fn new(format: TraceFormat, tsv: TsvOptions) -> Self {
        Self { format, tsv: Tsv::new(tsv), began_ns: None, pids: Vec::new(), phase_log: PhaseLog::default() }
    }

    pub fn has_begun(&self) -> bool {
        self.began_ns.is_some()
    }

    pub fn write(&mut self, output: &mut Vec<u8>, key: ProcessKey, event: &Event) {
        match event {
            Event::Identified(identity) if key.0 == self.pids.len() => self.pids.push(identity.pid),
            Event::Began { time_ns } => drop(self.began_ns.get_or_insert(*time_ns)),
            Event::Snapshot(snapshot) if self.format == TraceFormat::Tsv => {
                return self.tsv.write(output, self.pids.get(key.0).copied().unwrap_or(0), snapshot);
            }
            _ => {}
        }
        if self.format == TraceFormat::Phases {
            let pid = self.pids.get(key.0).copied().filter(|_| self.pids.len() > 1);
            return self.phase_log.write(output, key, pid, event);
        }
        let Some(line) = self.line(key, event) else { return };
        // Writing to memory cannot fail.
        match self.format {
            TraceFormat::Text => drop(output.write_all(line.text(self.pids.len() > 1).as_bytes())),
            TraceFormat::Tsv | TraceFormat::Phases => return,
            TraceFormat::Jsonl => drop(serde_json::to_writer(&mut *output, &line)),
        }
        output.push(b'\n');
    }

    fn line<'a>(&self, key: ProcessKey, event: &'a Event) -> Option<Line<'a>> {
        let (pid, began_ns) = (*self.pids.get(key.0)?, self.began_ns?);
        let line = |event, kind: &Name, span: Span, heap: Option<Heap>| Line {
            event,
            pid,
            time_ns: span.start_ns.saturating_sub(began_ns),
            duration_ns: span.duration_ns,
            kind: kind.clone(),
            heap_before: heap.map(|heap| heap.before),
            heap_after: heap.map(|heap| heap.after),
            allocation_rate: heap.and_then(|heap| heap.allocation_rate()),
            ..Line::default()
        };
        Some(match event {
            Event::Pause(pause) => Line {
                cause: pause.cause.as_ref(),
                time_to_safepoint_ns: pause.stopping_ns,
                ..line("pause", &pause.kind, pause.span, pause.heap)
            },
            // Any other collection has had its line, as a pause.
            Event::Collection(cycle) if cycle.concurrent => Line {
                cause: cycle.cause.as_ref(),
                paused_ns: Some(cycle.paused_ns),
                ..line("cycle", &cycle.kind, cycle.span, cycle.heap)
            },
            Event::Stall(Interval { name, span, thread }) => {
                Line { thread: Some(*thread), ..line("stall", name, *span, None) }
            }
            Event::OtherStop(Interval { name, span, .. }) => line("other_stop", name, *span, None),
            _ => return None,
        })
    }
}

impl Line<'_> {
    fn text(&self, names_process: bool) -> String {
        let details = [
            Some(printable(&label(&self.kind, self.cause))),
            self.thread.map(|thread| format!("thread {thread}")),
            self.paused_ns.map(|ns| format!("paused {}", duration(ns))),
            self.time_to_safepoint_ns.map(|ns| format!("to safepoint {}", duration(ns))),
            self.heap_before
                .zip(self.heap_after)
                .map(|(before, after)| format!("heap {} -> {}", bytes(before), bytes(after))),
            self.allocation_rate.map(|rate| format!("allocating {}/s", bytes(rate))),
            names_process.then(|| format!("pid {}", self.pid)),
        ];
        let details: Vec<String> = details.into_iter().flatten().collect();
        let (seconds, event) = (self.time_ns as f64 / 1e9, self.event.replace("other_stop", "not GC"));
        format!("{seconds:>10.6} s  {event:<6} {:>7}  {}", duration(self.duration_ns), details.join(", "))
    }
}
