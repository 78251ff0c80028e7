//! Makes pauses of the hits in Node. The main thread and each worker have an isolate, which stops by itself.

use std::{io, sync::Arc};

use foldhash::HashMap;
use gcprobe_common::Hit;

use super::{
    Node, UNKNOWN,
    hooks_x86_64::{PAUSE_BEGINS, PAUSE_ENDS},
};
use crate::{
    event::{Collection, DomainPause, Event, Heap, Measure, Name, Pause, Purpose, Span},
    runtime::{Decoder, Observation, Output, Probe, Wishes},
};

/// By `GarbageCollector`.
const KINDS: [&str; 3] = ["scavenge", "mark-compact", "minor mark-sweep"];
/// By `GarbageCollectionReason`, whose numbers V8 keeps from release to release.
const REASONS: [&str; 28] = [
    "unknown",
    "allocation failure",
    "allocation limit",
    "context disposal",
    "counters extension",
    "debugger",
    "deserialize",
    "external memory pressure",
    "finalize incremental marking via stack guard",
    "finalize incremental marking via task",
    "full hash-table",
    "heap profiler",
    "task",
    "last resort",
    "low memory notification",
    "make heap iterable",
    "memory pressure",
    "memory reducer",
    "runtime",
    "sampling profiler",
    "snapshot creator",
    "testing",
    "external finalize",
    "global allocation limit",
    "measure memory",
    "background allocation failure",
    "finalize concurrent MinorMS",
    "CppHeap allocation failure",
];
/// Beyond this many, numbers are given out anew.
const MOST_ISOLATES: usize = 1024;

pub struct Isolates {
    node: Arc<Node>,
    wishes: Wishes,
    has_planned: bool,
    /// By the address of the heap.
    isolates: HashMap<u64, Isolate>,
    /// By thread, each with its heap.
    open: HashMap<u32, (u64, Pause)>,
    /// Pauses that overlap are one, named after the longest. With that one's duration.
    merged: Option<(Pause, u64)>,
    reported_until_ns: u64,
}

struct Isolate {
    number: u32,
    /// The bytes that its last collection left, and when that ended.
    last: Option<(u64, u64)>,
}

fn named(names: &[&str], what: &str, value: u64) -> Name {
    // The enums are narrower than their registers.
    let value = usize::from(value as u8);
    names.get(value).map_or_else(|| format!("{what} {value}").into(), |&name| name.into())
}

impl Isolates {
    pub fn new(node: Arc<Node>, wishes: Wishes) -> Self {
        let (isolates, open) = Default::default();
        Self { node, wishes, has_planned: false, isolates, open, merged: None, reported_until_ns: 0 }
    }

    fn begin(&mut self, Observation { hit, stack, .. }: Observation, output: &mut Output) {
        let Hit { time_ns, thread, values: [heap, collector, reason, ..], .. } = hit;
        let (kind, cause) = (named(&KINDS, "collector", collector), Some(named(&REASONS, "reason", reason)));
        let pause = Pause { kind, cause, span: Span::between(time_ns, time_ns), thread, ..Pause::default() };
        if self.open.len() < MOST_ISOLATES {
            self.open.insert(thread, (heap, pause));
        }
        stack
            .into_iter()
            .for_each(|stack| output.walk(stack, Purpose::Trigger { pause_ns: Some(time_ns) }, 1.0));
    }

    fn end(&mut self, Hit { time_ns, thread, values: [before, after, ..], .. }: Hit, output: &mut Output) {
        let Some((address, mut pause)) = self.open.remove(&thread) else { return };
        if self.isolates.len() == MOST_ISOLATES {
            self.isolates.clear();
        }
        let number = self.isolates.len() as u32;
        let isolate = self.isolates.entry(address).or_insert(Isolate { number, last: None });
        let span = Span::between(pause.span.start_ns, time_ns);
        let last = isolate.last.replace((after, time_ns));
        let growth = last
            .map(|(bytes, since_ns)| (before.saturating_sub(bytes), span.start_ns.saturating_sub(since_ns)));
        (pause.span, pause.heap) = (span, (before != 0).then_some(Heap { before, after, growth }));
        output.push(Event::DomainPause(DomainPause {
            domain: isolate.number,
            thread,
            span,
            waited_ns: None,
        }));
        let Pause { kind, cause, heap, .. } = pause.clone();
        self.merge(pause);
        if self.open.is_empty() {
            self.report_merged(output);
        }
        output.push(Event::Collection(Collection {
            kind,
            cause,
            span,
            paused_ns: span.duration_ns,
            concurrent: false,
            heap,
        }));
    }

    fn merge(&mut self, pause: Pause) {
        let own = pause.span;
        self.merged = Some(match self.merged.take() {
            None => (pause, own.duration_ns),
            Some((earlier, longest_ns)) => {
                let span = Span::between(
                    own.start_ns.min(earlier.span.start_ns),
                    own.end_ns().max(earlier.span.end_ns()),
                );
                let longest = if own.duration_ns > longest_ns { pause } else { earlier };
                (Pause { span, ..longest }, longest_ns.max(own.duration_ns))
            }
        });
    }

    fn report_merged(&mut self, output: &mut Output) {
        let Some((pause, _)) = self.merged.take() else { return };
        // Hits on two CPUs can arrive a little out of order.
        let span = Span::between(pause.span.start_ns.max(self.reported_until_ns), pause.span.end_ns());
        self.reported_until_ns = span.end_ns();
        output.push(Event::Pause(Pause { span, ..pause }));
    }
}

impl Decoder for Isolates {
    fn plan(&mut self, output: &mut Output) -> Vec<Probe> {
        if std::mem::replace(&mut self.has_planned, true) || !self.wishes.pauses {
            return Vec::new();
        }
        let Some(hooks) = &self.node.hooks else {
            output.push(Event::Note(format!("GC was not measured, since {UNKNOWN}.")));
            return Vec::new();
        };
        output.push(Event::Measuring(Measure::Gc));
        output.events.extend(self.wishes.triggers.then_some(Event::Measuring(Measure::Triggers)));
        hooks.with_plans(self.wishes.triggers).map(|(hook, plan)| Probe::Code(hook, plan)).into()
    }

    fn refused(&mut self, _: io::Error, _: &mut Output) {}

    fn decode(&mut self, seen: Observation, output: &mut Output) {
        match seen.hit.header.id {
            PAUSE_BEGINS => self.begin(seen, output),
            PAUSE_ENDS => self.end(seen.hit, output),
            _ => {}
        }
    }

    fn flush(&mut self, output: &mut Output) {
        self.report_merged(output);
        self.open.clear();
        self.isolates.values_mut().for_each(|isolate| isolate.last = None);
    }
}
