//! Turns safepoint and collection hits into pauses.

use std::sync::Arc;

use gcprobe_common::Hit;

use super::{
    build::{COLLECTION_STARTS, HotSpot, OPERATION_RUNS, STOP_BEGINS, STOP_ENDS, THREADS_STOPPED},
    vocabulary::{self, CONCURRENT, MAJOR, Purpose},
};
use crate::{
    event::{Event, Name},
    runtime::Decoder,
};

pub struct Pauses {
    jvm: Arc<HotSpot>,
    bias: u64,
    stop: Option<Stop>,
    /// The latest concurrent collection of each kind, oldest first. One is over when the next begins.
    running: Vec<(&'static str, Collection)>,
}

struct Stop {
    began_ns: u64,
    time_to_safepoint_ns: Option<u64>,
    operations: Vec<Name>,
    collections: Vec<Collection>,
}

struct Collection {
    kind: &'static str,
    cause: Option<Name>,
    began_ns: u64,
    paused_ns: u64,
}

impl Collection {
    fn event(&self) -> Event {
        Event::Collection { kind: self.kind.into(), paused_ns: self.paused_ns }
    }

    fn pause(&self, duration_ns: u64) -> Event {
        Event::Pause { kind: self.kind.into(), cause: self.cause.clone(), duration_ns }
    }
}

impl Decoder for Pauses {
    fn decode(&mut self, hit: &Hit, events: &mut Vec<Event>) {
        let class = self.jvm.classes.get(&hit.pointee.wrapping_sub(self.bias)).cloned();
        match (hit.header.id, &mut self.stop) {
            (STOP_BEGINS, stop) => {
                let began_ns = hit.time_ns;
                *stop = Some(Stop {
                    began_ns,
                    time_to_safepoint_ns: None,
                    operations: vec![],
                    collections: vec![],
                });
            }
            (THREADS_STOPPED, Some(stop)) => {
                let seen_ns = hit.time_ns.saturating_sub(stop.began_ns);
                stop.time_to_safepoint_ns = Some(if self.jvm.passes_timings { hit.args[0] } else { seen_ns });
            }
            (OPERATION_RUNS, Some(stop)) => {
                stop.operations.push(
                    class.as_deref().and_then(|class| class.strip_prefix("VM_")).unwrap_or("unknown").into(),
                );
            }
            (COLLECTION_STARTS, _) => {
                self.start_collection(hit, class.as_deref().unwrap_or_default(), events)
            }
            (STOP_ENDS, stop) => {
                if let Some(stop) = stop.take() {
                    self.end_stop(stop, hit, events);
                }
            }
            _ => {}
        }
    }

    fn flush(&mut self, events: &mut Vec<Event>) {
        self.stop = None;
        events.extend(self.running.drain(..).map(|(_, collection)| collection.event()));
    }
}

impl Pauses {
    pub fn new(jvm: Arc<HotSpot>, bias: u64) -> Self {
        Self { jvm, bias, stop: None, running: Vec::new() }
    }

    fn start_collection(&mut self, hit: &Hit, class: &str, events: &mut Vec<Event>) {
        let tracer = vocabulary::tracer(class);
        events.extend(tracer.collector.map(Event::Collector));
        let cause =
            self.jvm.causes.get(hit.args[1] as u32 as usize).filter(|_| tracer.has_cause).cloned().flatten();
        let collection = Collection { kind: tracer.kind, cause, began_ns: hit.time_ns, paused_ns: 0 };
        if tracer.concurrent {
            events.extend(
                self.running.extract_if(.., |(kind, _)| *kind == tracer.kind).map(|(_, over)| over.event()),
            );
            self.running.push((tracer.kind, collection));
        } else if let Some(stop) = &mut self.stop {
            stop.collections.push(collection);
        }
    }

    fn end_stop(&mut self, mut stop: Stop, end: &Hit, events: &mut Vec<Event>) {
        let seen_ns = end.time_ns.saturating_sub(stop.began_ns);
        let duration_ns = match stop.time_to_safepoint_ns {
            // The JVM's own figure leaves out its logging; one that the clock belies is not believed.
            Some(reaching_ns) if self.jvm.passes_timings => Some(reaching_ns.saturating_add(end.args[0]))
                .filter(|&own_ns| own_ns <= seen_ns.saturating_mul(2))
                .unwrap_or(seen_ns),
            _ => seen_ns,
        };
        let mut purposes =
            stop.operations.iter().map(|operation| (operation, vocabulary::purpose(operation)));
        match (stop.collections.last(), purposes.find(|(_, purpose)| *purpose != Purpose::Other)) {
            (Some(last), _) => {
                events.push(last.pause(duration_ns));
                // A young collection that fails is followed by a full one; the first bears the stopping.
                let mut left_ns = duration_ns;
                while let Some(mut collection) = stop.collections.pop() {
                    let own_ns =
                        end.time_ns.saturating_sub(collection.began_ns).saturating_sub(duration_ns - left_ns);
                    collection.paused_ns =
                        if stop.collections.is_empty() { left_ns } else { own_ns.min(left_ns) };
                    left_ns -= collection.paused_ns;
                    events.push(collection.event());
                }
            }
            (None, Some((operation, Purpose::Phase(name)))) => {
                // ZGC's minor collections run within the old phase of a major one.
                let is_old = operation.ends_with("Old") && !operation.ends_with("AndOld");
                events.push(self.charge_running(duration_ns, is_old.then_some(MAJOR), None));
                events.push(Event::Phase { name, duration_ns });
            }
            (None, Some((_, Purpose::Fallback(kind)))) => {
                events.push(self.charge_running(duration_ns, None, Some(kind)))
            }
            (None, Some(_)) => {
                events.push(Event::Pause { kind: "no collection".into(), cause: None, duration_ns })
            }
            (None, None) => {
                let name = stop.operations.first().cloned().unwrap_or_else(|| "Cleanup".into());
                return events.push(Event::OtherStop { name, duration_ns });
            }
        }
        let reaching = stop.time_to_safepoint_ns.map(|reaching_ns| reaching_ns.min(duration_ns));
        events.extend(
            reaching.map(|duration_ns| Event::Phase { name: "time to safepoint".into(), duration_ns }),
        );
    }

    /// Adds a pause to the latest concurrent collection, of the kind `wanted` if given.
    fn charge_running(
        &mut self,
        duration_ns: u64,
        wanted: Option<&'static str>,
        becomes: Option<&'static str>,
    ) -> Event {
        match self.running.iter_mut().rfind(|(kind, _)| wanted.is_none_or(|wanted| wanted == *kind)) {
            Some((_, collection)) => {
                collection.kind = becomes.unwrap_or(collection.kind);
                collection.paused_ns += duration_ns;
                collection.pause(duration_ns)
            }
            // It began before the probes were live.
            None => Event::Pause {
                kind: becomes.or(wanted).unwrap_or(CONCURRENT).into(),
                cause: None,
                duration_ns,
            },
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

    fn decode(hits: &[(u64, u8, &str)]) -> Vec<Event> {
        let classes =
            CLASSES.iter().enumerate().map(|(index, &class)| (index as u64, class.into())).collect();
        let mut decoder = Pauses::new(Arc::new(HotSpot { classes, ..HotSpot::default() }), 0);
        let mut events = Vec::new();
        for &(time_ns, id, class) in hits {
            let pointee = CLASSES.iter().position(|&known| known == class).unwrap() as u64;
            let header = Header { id, ..Header::default() };
            decoder.decode(&Hit { header, time_ns, pointee, ..Hit::default() }, &mut events);
        }
        decoder.flush(&mut events);
        events.retain(|event| !matches!(event, Event::Collector(_) | Event::Phase { .. }));
        events
    }

    fn pause(kind: &str, duration_ns: u64) -> Event {
        Event::Pause { kind: kind.into(), cause: None, duration_ns }
    }

    fn collection(kind: &str, paused_ns: u64) -> Event {
        Event::Collection { kind: kind.into(), paused_ns }
    }

    #[test]
    fn two_collections_in_one_stop_share_one_pause() {
        let events = decode(&[
            (100, STOP_BEGINS, ""),
            (110, OPERATION_RUNS, "VM_GenCollectForAllocation"),
            (111, COLLECTION_STARTS, "DefNewTracer"),
            (130, COLLECTION_STARTS, "SerialOldTracer"),
            (200, STOP_ENDS, ""),
        ]);
        assert_eq!(events, [pause("full", 100), collection("full", 70), collection("young", 30)]);
    }

    #[test]
    fn a_stop_that_is_half_seen_gives_nothing() {
        let ends_only = [(5, COLLECTION_STARTS, "DefNewTracer"), (9, STOP_ENDS, "")];
        let begins_only = [(20, STOP_BEGINS, ""), (21, COLLECTION_STARTS, "DefNewTracer")];
        assert_eq!(decode(&[ends_only, begins_only].concat()), []);
    }

    #[test]
    fn an_operation_outside_a_stop_names_nothing() {
        let events = decode(&[
            (1, OPERATION_RUNS, "VM_GenCollectForAllocation"),
            (10, STOP_BEGINS, ""),
            (11, OPERATION_RUNS, "VM_ThreadDump"),
            (15, STOP_ENDS, ""),
        ]);
        assert_eq!(events, [Event::OtherStop { name: "ThreadDump".into(), duration_ns: 5 }]);
    }

    #[test]
    fn interleaved_zgc_collections_keep_their_own_pauses() {
        let stop = |at, operation, length| {
            [(at, STOP_BEGINS, ""), (at, OPERATION_RUNS, operation), (at + length, STOP_ENDS, "")]
        };
        let starts = [(0, COLLECTION_STARTS, "ZMajorTracer"), (1, COLLECTION_STARTS, "ZMinorTracer")];
        let events =
            decode(&[&starts[..], &stop(10, "VM_ZMarkEndOld", 3), &stop(20, "VM_ZMarkEndYoung", 4)].concat());
        assert_eq!(
            events,
            [pause("major", 3), pause("minor", 4), collection("major", 3), collection("minor", 4)]
        );
    }
}
