//! Turns safepoint and collection hits into pauses.

use std::sync::Arc;

use gcprobe_common::Hit;

use super::{
    hooks::{
        COLLECTION_ENDS, COLLECTION_STARTS, GC_REQUESTED, HEAP_MEASURED, OPERATION_REQUESTED, OPERATION_RUNS,
        STOP_BEGINS, STOP_ENDS, THREADS_STOPPED, YOUNG_ATTEMPTED,
    },
    triggers::Triggers,
    vocabulary::{self, CONCURRENT, MAJOR, Purpose, YOUNG},
};
use crate::{
    event::{Collection, Event, Heap, Interval, Name, Pause, Span},
    runtime::{Observation, Output, jvm::build::HotSpot},
};

/// More than an address space holds, so a larger figure was read from the wrong place.
const LARGEST_HEAP: u64 = 1 << 47;
/// More operations and collections than this are under way only where their ends never come.
const MOST_UNDER_WAY: usize = 1 << 12;

pub struct Pauses {
    pub triggers: Triggers,
    jvm: Arc<HotSpot>,
    bias: u64,
    stop: Option<Stop>,
    /// Concurrent collections, the oldest first.
    running: Vec<Traced>,
    /// The bytes in use when the last pause that measured them ended, and when that was.
    left_over: Option<(u64, u64)>,
}

#[derive(Default)]
struct Stop {
    began_ns: u64,
    stopping_ns: Option<u64>,
    operations: Vec<Name>,
    collections: Vec<Traced>,
    has_attempted_young: bool,
}

/// A collection in progress.
#[derive(Default)]
struct Traced {
    /// The class of its tracer, and the kind which that gave it.
    tracer: u64,
    first_kind: &'static str,
    collection: Collection,
    /// Before and after.
    used: [Option<u64>; 2],
    has_ended: bool,
}

fn heap(before: Option<u64>, after: Option<u64>) -> Option<Heap> {
    Some(Heap { before: before?, after: after?, growth: None })
}

/// The JVM's own figure leaves out its logging and our traps; one that the clock belies is not believed.
pub fn believed_ns(own_ns: u64, seen_ns: u64) -> u64 {
    if own_ns <= seen_ns.saturating_mul(2) { own_ns } else { seen_ns }
}

impl Traced {
    fn event(self) -> Event {
        Event::Collection(Collection { heap: heap(self.used[0], self.used[1]), ..self.collection })
    }

    fn lasts_until(&mut self, time_ns: u64) {
        self.collection.span = Span::between(self.collection.span.start_ns, time_ns);
    }
}

impl Pauses {
    pub fn new(jvm: Arc<HotSpot>, bias: u64, wants_triggers: bool) -> Self {
        let mut triggers = Triggers::default();
        triggers.is_wanted = wants_triggers;
        Self { triggers, jvm, bias, stop: None, running: Vec::new(), left_over: None }
    }

    pub fn decode(&mut self, Observation { hit, stack, .. }: Observation, output: &mut Output) {
        let in_stop = self.stop.as_ref().map_or(0, |stop| stop.operations.len() + stop.collections.len());
        if self.running.len() + in_stop > MOST_UNDER_WAY {
            self.flush(output);
        }
        let [first, second, third, ..] = hit.values;
        let class = self.jvm.classes.get(&first.wrapping_sub(self.bias)).cloned().unwrap_or_default();
        let operation = class.strip_prefix("VM_").unwrap_or("unknown");
        let is_to_collect = || vocabulary::purpose(operation) == Purpose::Collect;
        match (hit.header.id, &mut self.stop) {
            (OPERATION_REQUESTED, _) if is_to_collect() => self.triggers.requested(second, stack),
            (GC_REQUESTED, _) => self.triggers.requested_explicitly(stack),
            (STOP_BEGINS, stop) => *stop = Some(Stop { began_ns: hit.time_ns, ..Stop::default() }),
            (THREADS_STOPPED, Some(stop)) => {
                let seen_ns = hit.time_ns.saturating_sub(stop.began_ns);
                stop.stopping_ns = Some(if self.jvm.passes_timings() { first } else { seen_ns });
            }
            (OPERATION_RUNS, Some(stop)) => {
                stop.operations.push(operation.into());
                if is_to_collect() {
                    self.triggers.runs(second);
                }
            }
            (YOUNG_ATTEMPTED, Some(stop)) => stop.has_attempted_young = true,
            (COLLECTION_STARTS, _) => self.start_collection(&hit, &class, output),
            (HEAP_MEASURED, stop) => {
                let all =
                    self.running.iter_mut().chain(stop.iter_mut().flat_map(|stop| &mut stop.collections));
                if let Some(traced) = all.filter(|traced| traced.tracer == first).last() {
                    traced.used[second as usize & 1] = Some(third).filter(|&bytes| bytes < LARGEST_HEAP);
                }
            }
            (COLLECTION_ENDS, _) => {
                for traced in self.running.iter_mut().filter(|traced| traced.tracer == first) {
                    traced.lasts_until(hit.time_ns);
                    traced.has_ended = true;
                }
            }
            (STOP_ENDS, stop) => {
                if let Some(stop) = stop.take() {
                    self.end_stop(stop, &hit, output);
                }
            }
            _ => {}
        }
        // ZGC measures the heap after it has reported the end.
        let is_over =
            |traced: &mut Traced| traced.has_ended && traced.used[0].is_some() == traced.used[1].is_some();
        output.events.extend(self.running.extract_if(.., is_over).map(Traced::event));
    }

    pub fn flush(&mut self, output: &mut Output) {
        (self.stop, self.left_over) = (None, None);
        output.events.extend(self.running.drain(..).map(Traced::event));
        self.triggers.flush(output);
    }

    fn start_collection(&mut self, hit: &Hit, class: &str, output: &mut Output) {
        let tracer = vocabulary::tracer(class);
        output.events.extend(tracer.collector.map(|name| Event::Collector(name.into())));
        let cause = self
            .jvm
            .causes
            .get(hit.values[1] as u32 as usize)
            .filter(|_| tracer.has_cause)
            .cloned()
            .flatten();
        let span = Span { start_ns: hit.time_ns, duration_ns: 0 };
        let collection = Collection {
            kind: tracer.kind.into(),
            cause,
            span,
            concurrent: tracer.concurrent,
            ..Collection::default()
        };
        let traced = Traced {
            tracer: hit.values[0],
            first_kind: tracer.kind,
            collection,
            used: [None; 2],
            has_ended: false,
        };
        if !tracer.concurrent {
            return self
                .stop
                .iter_mut()
                .zip([traced])
                .for_each(|(stop, traced)| stop.collections.push(traced));
        }
        match tracer.has_cause {
            true => self.triggers.charge_concurrent(&traced.collection, output),
            false => self.triggers.charge_current(hit.time_ns, None, output),
        }
        // One that was abandoned is over when the next begins.
        output
            .events
            .extend(self.running.extract_if(.., |old| old.tracer == traced.tracer).map(Traced::event));
        self.running.push(traced);
    }

    fn end_stop(&mut self, mut stop: Stop, end: &Hit, output: &mut Output) {
        // From JDK 21, Serial counts a young collection that it gives up without having begun to trace it.
        if let Some(full) =
            stop.collections.first().filter(|first| stop.has_attempted_young && first.first_kind != YOUNG)
        {
            let collection = Collection { kind: YOUNG.into(), ..full.collection.clone() };
            stop.collections.insert(0, Traced { collection, ..Traced::default() });
        }
        let seen_ns = end.time_ns.saturating_sub(stop.began_ns);
        let duration_ns = match stop.stopping_ns {
            Some(stopping_ns) if self.jvm.passes_timings() => {
                believed_ns(stopping_ns.saturating_add(end.values[0]), seen_ns)
            }
            _ => seen_ns,
        };
        let (span, thread) = (Span { start_ns: stop.began_ns, duration_ns }, end.thread);
        let stopping_ns = stop.stopping_ns.map(|stopping_ns| stopping_ns.min(duration_ns));
        let pause = Pause { span, thread, stopping_ns, ..Pause::default() };
        let mut purposes =
            stop.operations.iter().map(|operation| (operation, vocabulary::purpose(operation)));
        match purposes.find(|(_, purpose)| *purpose != Purpose::Other) {
            _ if !stop.collections.is_empty() => self.end_collections(pause, stop.collections, output),
            Some((operation, Purpose::Phase(name))) => {
                // ZGC's minor collections run within the old phase of a major one.
                let is_old = operation.ends_with("Old") && !operation.ends_with("AndOld");
                output.push(Event::Phase(Interval { name, span, thread }));
                output.push(Event::Pause(self.charge_running(pause, is_old.then_some(MAJOR), None)));
            }
            Some((_, Purpose::Fallback(kind))) => {
                output.push(Event::Pause(self.charge_running(pause, None, Some(kind))))
            }
            Some(_) => output.push(Event::Pause(Pause { kind: "no collection".into(), ..pause })),
            None => {
                let name = stop.operations.first().cloned().unwrap_or_else(|| "Cleanup".into());
                output.push(Event::OtherStop(Interval { name, span, thread }));
            }
        }
    }

    /// A young collection that fails or is given up counts, and a full one follows; the first bears the stopping.
    fn end_collections(&mut self, pause: Pause, mut collections: Vec<Traced>, output: &mut Output) {
        let Some(last) = collections.last() else { return };
        let span = pause.span;
        // One that is given up has not measured the heap.
        let heap =
            heap(collections.iter().find_map(|traced| traced.used[0]), last.used[1]).map(|heap| Heap {
                growth: (self.left_over.replace((heap.after, span.end_ns()))).and_then(|(bytes, time_ns)| {
                    heap.before.checked_sub(bytes).zip(span.start_ns.checked_sub(time_ns))
                }),
                ..heap
            });
        let Collection { kind, cause, .. } = last.collection.clone();
        output.push(Event::Pause(Pause { kind, cause, heap, ..pause }));
        let mut end_ns = span.end_ns();
        while let Some(mut traced) = collections.pop() {
            let start_ns = if collections.is_empty() {
                span.start_ns
            } else {
                traced.collection.span.start_ns.clamp(span.start_ns, end_ns)
            };
            traced.collection.span = Span::between(start_ns, std::mem::replace(&mut end_ns, start_ns));
            traced.collection.paused_ns = traced.collection.span.duration_ns;
            output.push(traced.event());
            self.triggers.charge_current(span.start_ns, Some(span.start_ns), output);
        }
    }

    /// Adds a pause to the latest concurrent collection, of the kind `wanted` if given.
    fn charge_running(&mut self, pause: Pause, wanted: Option<&str>, becomes: Option<&str>) -> Pause {
        // These pauses free memory too, without saying how much.
        self.left_over = None;
        match self.running.iter_mut().rfind(|traced| wanted.is_none_or(|wanted| wanted == traced.first_kind))
        {
            Some(traced) => {
                traced.lasts_until(pause.span.end_ns());
                let collection = &mut traced.collection;
                collection.kind = becomes.map_or(collection.kind.clone(), Name::from);
                collection.paused_ns += pause.span.duration_ns;
                Pause { kind: collection.kind.clone(), cause: collection.cause.clone(), ..pause }
            }
            // It began before the probes were live.
            None => Pause { kind: becomes.or(wanted).unwrap_or(CONCURRENT).into(), ..pause },
        }
    }
}

#[cfg(test)]
mod tests {
    use gcprobe_common::Header;

    use super::*;

    const CLASSES: [&str; 9] = [
        "VM_GenCollectForAllocation",
        "VM_ThreadDump",
        "VM_ZMarkEndYoung",
        "VM_ZMarkEndOld",
        "DefNewTracer",
        "SerialOldTracer",
        "ZMinorTracer",
        "ZMajorTracer",
        "",
    ];

    fn decode(hits: &[(u64, u8, &str)]) -> Vec<String> {
        let classes =
            CLASSES.iter().enumerate().map(|(index, &class)| (index as u64, class.into())).collect();
        let mut decoder = Pauses::new(Arc::new(HotSpot { classes, ..HotSpot::default() }), 0, false);
        let mut output = Output::default();
        for &(time_ns, id, class) in hits {
            let mut hit = Hit { header: Header { id, ..Header::default() }, time_ns, ..Hit::default() };
            hit.values[0] = CLASSES.iter().position(|&known| known == class).unwrap() as u64;
            decoder.decode(Observation { hit, ..Observation::default() }, &mut output);
        }
        decoder.flush(&mut output);
        let brief = |event| match event {
            Event::Pause(pause) => Some(format!("{} pause {}", pause.kind, pause.span.duration_ns)),
            Event::Collection(collection) => {
                Some(format!("{} collection {}", collection.kind, collection.paused_ns))
            }
            Event::OtherStop(stop) => Some(format!("{} {}", stop.name, stop.span.duration_ns)),
            _ => None,
        };
        output.events.into_iter().filter_map(brief).collect()
    }

    #[test]
    fn two_collections_in_one_stop_share_one_pause() {
        let events = decode(&[
            (100, STOP_BEGINS, ""),
            (110, OPERATION_RUNS, "VM_GenCollectForAllocation"),
            (111, COLLECTION_STARTS, "DefNewTracer"),
            (129, COLLECTION_ENDS, "DefNewTracer"),
            (130, COLLECTION_STARTS, "SerialOldTracer"),
            (199, COLLECTION_ENDS, "SerialOldTracer"),
            (200, STOP_ENDS, ""),
        ]);
        assert_eq!(events, ["full pause 100", "full collection 70", "young collection 30"]);
    }

    #[test]
    fn a_stop_that_is_half_seen_gives_nothing() {
        let ends_only = [(5, COLLECTION_STARTS, "DefNewTracer"), (9, STOP_ENDS, "")];
        let begins_only = [(20, STOP_BEGINS, ""), (21, COLLECTION_STARTS, "DefNewTracer")];
        assert!(decode(&[ends_only, begins_only].concat()).is_empty());
    }

    #[test]
    fn an_operation_outside_a_stop_names_nothing() {
        let events = decode(&[
            (1, OPERATION_RUNS, "VM_GenCollectForAllocation"),
            (10, STOP_BEGINS, ""),
            (11, OPERATION_RUNS, "VM_ThreadDump"),
            (15, STOP_ENDS, ""),
        ]);
        assert_eq!(events, ["ThreadDump 5"]);
    }

    #[test]
    fn interleaved_zgc_collections_keep_their_own_pauses() {
        let stop = |at, operation, length| {
            [(at, STOP_BEGINS, ""), (at, OPERATION_RUNS, operation), (at + length, STOP_ENDS, "")]
        };
        let starts = [(0, COLLECTION_STARTS, "ZMajorTracer"), (1, COLLECTION_STARTS, "ZMinorTracer")];
        let events =
            decode(&[&starts[..], &stop(10, "VM_ZMarkEndOld", 3), &stop(20, "VM_ZMarkEndYoung", 4)].concat());
        assert_eq!(events, ["major pause 3", "minor pause 4", "major collection 3", "minor collection 4"]);
    }
}
