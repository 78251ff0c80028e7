//! Makes stops, cycles, assists and allocations of the hits in a Go program.

use std::{io, sync::Arc};

use foldhash::HashMap;
use gcprobe_common::Hit;

use super::{Go, UNKNOWN, hooks_x86_64::*};
use crate::{
    event::{Collection, Event, Heap, Interval, Measure, Name, Pause, Purpose, Span},
    runtime::{
        CopiedStack, Decoder, Observation, Output, Probe, Wishes,
        sharing::{Allocation, Class, Sharing},
    },
    target::monotonic_ns,
};

/// By `gcTriggerKind`.
const CAUSES: [&str; 3] = ["heap goal", "timer", "runtime.GC"];
const TIMER: u64 = 1;
/// By `stwReason`. Releases that give none have the first for all.
const REASONS: [&str; 12] = [
    "stop the world",
    "mark termination",
    "sweep termination",
    "write heap dump",
    "goroutine profile",
    "goroutine profile cleanup",
    "all goroutines stack trace",
    "read mem stats",
    "AllThreadsSyscall",
    "GOMAXPROCS",
    "start trace",
    "stop trace",
];
const MARK_TERMINATION: usize = 1;
const SWEEP_TERMINATION: usize = 2;
const MOST_ASSISTS: usize = 1 << 16;

pub struct Cycles {
    go: Arc<Go>,
    wishes: Wishes,
    has_planned: bool,
    stop: Option<Stop>,
    cycle: Option<Cycle>,
    request: Option<CopiedStack>,
    /// The bytes that the last cycle left, and when it ended.
    last_marked: Option<(u64, u64)>,
    /// With the heap's live bytes, this makes a count of all that was allocated.
    freed_bytes: u64,
    /// The highest that this count has been.
    counted_bytes: Option<u64>,
    allocations: Sharing,
    /// Since when: by thread for one that marks, and by goroutine for one that waits.
    assists: HashMap<u64, u64>,
}

struct Stop {
    start_ns: u64,
    reason: usize,
    /// The live and the marked bytes, if it ends a cycle.
    heap: Option<(u64, u64)>,
}

struct Cycle {
    cause: Option<Name>,
    start_ns: u64,
    marking_since_ns: u64,
    paused_ns: u64,
}

impl Cycles {
    pub fn new(go: Arc<Go>, wishes: Wishes) -> Self {
        Self {
            go,
            wishes,
            has_planned: false,
            stop: None,
            cycle: None,
            request: None,
            last_marked: None,
            freed_bytes: 0,
            counted_bytes: None,
            allocations: Sharing::new(1),
            assists: HashMap::default(),
        }
    }

    fn start_cycle(&mut self, trigger: u64, output: &mut Output) {
        let request = self.request.take();
        let Some(Stop { start_ns, reason, .. }) = &mut self.stop else { return };
        let (start_ns, cause) = (*start_ns, CAUSES.get(trigger as usize).map(|&cause| cause.into()));
        *reason = SWEEP_TERMINATION;
        self.cycle = Some(Cycle { cause, start_ns, marking_since_ns: start_ns, paused_ns: 0 });
        match request {
            Some(_) if trigger == TIMER => output.blame("[collector: timer]", start_ns),
            Some(stack) => output.walk(stack, Purpose::Trigger { pause_ns: Some(start_ns) }, 1.0),
            None => {}
        }
    }

    fn end_stop(&mut self, end_ns: u64, thread: u32, output: &mut Output) {
        let Some(Stop { start_ns, reason, heap }) = self.stop.take() else { return };
        let (kind, span) =
            (Name::from(*REASONS.get(reason).unwrap_or(&REASONS[0])), Span::between(start_ns, end_ns));
        if !matches!(reason, MARK_TERMINATION | SWEEP_TERMINATION) {
            return output.push(Event::OtherStop(Interval { name: kind, span, thread }));
        }
        let heap = heap.map(|(before, after)| {
            let last = self.last_marked.replace((after, end_ns));
            let growth =
                last.map(|(bytes, time_ns)| (before.saturating_sub(bytes), start_ns.saturating_sub(time_ns)));
            Heap { before, after, growth }
        });
        let cause = self.cycle.as_ref().and_then(|cycle| cycle.cause.clone());
        output.push(Event::Pause(Pause { kind, cause, span, thread, heap, ..Pause::default() }));
        if let Some(cycle) = &mut self.cycle {
            cycle.paused_ns += span.duration_ns;
            if reason == SWEEP_TERMINATION {
                cycle.marking_since_ns = end_ns;
            }
        }
        if let Some(Cycle { cause, start_ns: since_ns, marking_since_ns, paused_ns }) =
            self.cycle.take_if(|_| heap.is_some())
        {
            let marking = Span::between(marking_since_ns, start_ns);
            output.push(Event::Phase(Interval { name: "concurrent mark".into(), span: marking, thread }));
            let (kind, span) = ("mark and sweep".into(), Span::between(since_ns, end_ns));
            output.push(Event::Collection(Collection {
                kind,
                cause,
                span,
                paused_ns,
                concurrent: true,
                heap,
            }));
        }
    }

    fn count(&mut self, live_bytes: u64, time_ns: u64) {
        let now = self.freed_bytes.wrapping_add(live_bytes);
        match self.counted_bytes {
            Some(before) if self.wishes.allocations => self.allocations.count(now.saturating_sub(before)),
            _ => self.allocations.restart(time_ns),
        }
        self.counted_bytes = self.counted_bytes.max(Some(now));
    }
}

impl Decoder for Cycles {
    fn plan(&mut self, output: &mut Output) -> Vec<Probe> {
        if std::mem::replace(&mut self.has_planned, true) {
            self.allocations.tick(monotonic_ns(), output);
            return Vec::new();
        }
        let mut probes = Vec::from_iter(self.go.goroutines.as_ref().map(|way| Probe::WithStacks(way.plan())));
        if self.go.table.as_ref().is_some_and(|table| !table.knows_inlining()) {
            let note = "In this release of Go an inlined function counts as its caller; try a newer gcprobe.";
            output.push(Event::Note(note.into()));
        }
        let Some(hooks) = &self.go.hooks else {
            output.push(Event::Note(format!("GC and allocations were not measured, since {UNKNOWN}.")));
            return probes;
        };
        for (is_wanted, id, measure, what) in [
            (self.wishes.pauses, STOP_BEGINS, Some(Measure::Gc), "Pauses"),
            (self.wishes.pauses, ASSIST_BEGINS, None, "Mark assists"),
            (self.wishes.triggers, CYCLE_REQUESTED, Some(Measure::Triggers), "Triggers"),
            (self.wishes.allocations, SPAN_TAKEN, Some(Measure::Objects), "Allocations"),
        ] {
            if is_wanted && hooks.has(id) {
                output.events.extend(measure.map(Event::Measuring));
            } else if is_wanted {
                output.push(Event::Note(format!("{what} were not measured, since {UNKNOWN}.")));
            }
        }
        probes.extend(hooks.wanted(&self.wishes).map(|(hook, plan)| Probe::Code(hook, plan)));
        probes
    }

    fn refused(&mut self, _: io::Error, _: &mut Output) {}

    fn decode(&mut self, seen: Observation, output: &mut Output) {
        let Hit { header, time_ns, thread, values: [first, second, ..], .. } = seen.hit;
        let (assistant, assist) = match header.id {
            ASSIST_BEGINS | ASSIST_ENDS => (thread.into(), "mark assist"),
            _ => (first, "wait for mark credit"),
        };
        match header.id {
            STOP_BEGINS => {
                self.stop = Some(Stop { start_ns: time_ns, reason: usize::from(first as u8), heap: None })
            }
            CYCLE_REQUESTED => self.request = seen.stack,
            CYCLE_STARTS => self.start_cycle(first, output),
            HEAP_MARKED => {
                self.count(first, time_ns);
                self.freed_bytes = self.freed_bytes.wrapping_add(first.wrapping_sub(second));
                if let Some(stop) = &mut self.stop {
                    (stop.reason, stop.heap) = (MARK_TERMINATION, Some((first, second)));
                }
            }
            // As by Go's own clock, a cycle's last stop ends before the threads are woken, and others after.
            WORLD_RESTARTS if self.stop.as_ref().is_none_or(|stop| stop.heap.is_none()) => {}
            WORLD_RESTARTS | STOP_ENDS => self.end_stop(time_ns, thread, output),
            ASSIST_BEGINS | WAIT_BEGINS if self.assists.len() < MOST_ASSISTS => {
                self.assists.insert(assistant, time_ns);
            }
            ASSIST_ENDS | WAIT_ENDS => {
                let span = self.assists.remove(&assistant).map(|since_ns| Span::between(since_ns, time_ns));
                output
                    .events
                    .extend(span.map(|span| Event::Stall(Interval { name: assist.into(), span, thread })));
            }
            SPAN_TAKEN | LARGE_ALLOCATION => {
                let class =
                    if header.id == SPAN_TAKEN { "[objects up to 32 KiB]" } else { "[larger objects]" };
                self.count(second, time_ns);
                let allocation =
                    Allocation { class: Class::Named(class), bytes: first, asked_bytes: first, units: first };
                self.allocations.add(seen, allocation);
            }
            _ => {}
        }
    }

    fn flush(&mut self, output: &mut Output) {
        self.allocations.flush(monotonic_ns(), output);
        *self = Self { has_planned: self.has_planned, ..Self::new(self.go.clone(), self.wishes.clone()) };
    }
}
