//! Pauses of a JVM that has no symbols, from watchpoints on the counters that its VM thread updates.

use std::{collections::HashMap, ffi::CStr, io, sync::Arc};

use gcprobe_common::{Block, Hit, Path, Plan};

use super::{
    hooks::{COLLECTION_STARTS, STOP_BEGINS, STOP_ENDS},
    pauses::believed_ns,
    perf_data,
    vocabulary::{self, CONCURRENT, MAJOR},
};
use crate::{
    event::{Collection, Event, Interval, Measure, Pause, Span},
    runtime::{
        Decoder, Observation, Output, Probe, Subject, Watch,
        jvm::{build::HotSpot, memory::Memory, structs::VmStructs},
    },
    target::monotonic_ns,
};

/// In ticks, which on Linux are nanoseconds.
const STOPPING_TIME: &str = "sun.rt.safepointSyncTime";
const STOPPED_TIME: &str = "sun.rt.safepointTime";
/// Set within each pause. The first is the name in the newer releases.
const COLLECTING: [&str; 2] = ["CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active"];
const CAUSE_BYTES: u64 = 80;
const REMEDY: &str = "use a JDK whose libjvm.so keeps its symbols, as Debian's and Temurin's do";

pub struct CounterDecoder {
    jvm: Arc<HotSpot>,
    subject: Subject,
    state: State,
    /// For each of the JVM's three sets of collector counters, the kind of its pauses.
    kinds: [&'static str; 3],
    is_concurrent: bool,
    is_shenandoah: bool,
    stop: Option<Hit>,
    /// Within that stop; watched for Shenandoah only.
    has_collected: bool,
    /// The heap's count of collections at the last stop's end.
    collections: Option<u32>,
    running: Option<Collection>,
}

enum State {
    New,
    Waiting(Option<VmStructs>),
    Planned,
}

impl CounterDecoder {
    pub fn new(jvm: Arc<HotSpot>, subject: Subject) -> Self {
        let (state, kinds) =
            (if subject.wishes.pauses { State::New } else { State::Planned }, ["young", "full", CONCURRENT]);
        Self {
            jvm,
            subject,
            state,
            kinds,
            is_concurrent: false,
            is_shenandoah: false,
            stop: None,
            has_collected: false,
            collections: None,
            running: None,
        }
    }

    /// `None` while the JVM is starting.
    fn watchpoints(&mut self, output: &mut Output) -> Option<Vec<Probe>> {
        let State::Waiting(structs) = &mut self.state else { return None };
        let process = &self.subject.process;
        let mut memory = Memory::new(process.clone());
        memory.begin(monotonic_ns());
        if structs.is_none() {
            *structs = VmStructs::read(&self.jvm.exports, &memory, self.subject.bias).ok()?;
        }
        let structs = structs.as_ref()?;
        let counters = perf_data::counters(structs, &memory)?;
        let heap = memory.pointer(structs.address("Universe::_collectedHeap").ok()?)?;
        let collections =
            Path::constant(heap).word_at(structs.offset("CollectedHeap::_total_collections").ok()?);
        let thread =
            process.threads().into_iter().find(|&thread| process.thread_name(thread) == "VM Thread")?;

        let name = |index| memory.c_string(*counters.get(&format!("sun.gc.collector.{index}.name"))?);
        let names = (0..3).filter_map(name).collect::<Vec<_>>().join(" ");
        let collector = vocabulary::collector_of_counters(&names);
        self.is_concurrent = matches!(collector, Some("ZGC" | "Shenandoah"));
        if self.is_concurrent {
            self.kinds = if names.contains("minor") { ["minor", CONCURRENT, MAJOR] } else { [CONCURRENT; 3] };
        }
        self.is_shenandoah = collector == Some("Shenandoah");
        let plan = reading(&counters, collections, self.is_concurrent)?;
        let watch = |id, address, bytes, plan| {
            Probe::Memory(Watch { id, flags: 0, address, bytes, thread: Some(thread) }, plan)
        };
        let mut probes = vec![watch(STOP_ENDS, *counters.get(STOPPED_TIME)?, 8, plan)];
        // Its counters run in its concurrent phases too, so they cannot tell its pauses from other stops.
        if self.is_shenandoah {
            let offset = COLLECTING.into_iter().find_map(|field| structs.offset(field).ok())?;
            probes.push(watch(COLLECTION_STARTS, heap.wrapping_add(offset), 1, Plan::default()));
        }
        probes.push(watch(STOP_BEGINS, *counters.get("sun.rt.safepoints")?, 8, plan));
        output.events.extend(collector.map(|name| Event::Collector(name.into())));
        Some(probes)
    }

    fn end_stop(&mut self, begin: &Hit, end: &Observation, output: &mut Output) {
        let (thread, values) = (begin.thread, end.hit.values);
        let [stopping_ns, stopped_ns] = [4, 5].map(|index| values[index].wrapping_sub(begin.values[index]));
        // Up to JDK 12 the second sum includes the first.
        let is_apart = self.jvm.feature_release().is_none_or(|release| release > 12);
        let own_ns = if is_apart { stopping_ns.saturating_add(stopped_ns) } else { stopped_ns };
        let duration_ns = believed_ns(own_ns, end.hit.time_ns.saturating_sub(begin.time_ns));
        let (span, stopping_ns) =
            (Span { start_ns: begin.time_ns, duration_ns }, Some(stopping_ns.min(duration_ns)));
        let has_counted = |index: &usize| values[*index] != begin.values[*index];
        let index =
            if self.is_shenandoah { self.has_collected.then_some(1) } else { (0..3).rfind(has_counted) };
        let collections = self.collections.replace(values[3] as u32).unwrap_or(begin.values[3] as u32);
        let Some(index) = index else {
            return output.push(Event::OtherStop(Interval { name: "safepoint".into(), span, thread }));
        };
        let text = CStr::from_bytes_until_nul(end.copies.blocks()[0].1).ok();
        let has_cause = self.is_concurrent || index < 2;
        let cause = text.filter(|_| has_cause).and_then(|text| vocabulary::cause(&text.to_string_lossy()));
        let collection = |index: usize| Collection {
            kind: self.kinds[index].into(),
            cause: cause.clone(),
            span,
            concurrent: self.is_concurrent,
            ..Collection::default()
        };
        if !self.is_concurrent {
            // How a stop's time was shared between two collections is not known; the last bears it.
            let paused_ns = |other| if other == index { span.duration_ns } else { 0 };
            output.events.extend((0..2).filter(has_counted).map(|other| {
                Event::Collection(Collection { paused_ns: paused_ns(other), ..collection(other) })
            }));
        } else if collections != values[3] as u32 {
            output.events.extend(self.running.replace(collection(index)).map(Event::Collection));
        }
        if let Some(running) = &mut self.running {
            running.paused_ns += span.duration_ns;
            running.span = Span::between(running.span.start_ns, span.end_ns());
        }
        output.push(Event::Pause(Pause {
            kind: self.kinds[index].into(),
            cause,
            span,
            thread,
            stopping_ns,
            heap: None,
        }));
    }
}

/// Three counts of pauses, the count of collections, and the JVM's two sums of safepoint time.
fn reading(counters: &HashMap<String, u64>, collections: Path, is_concurrent: bool) -> Option<Plan> {
    let value = |name: &str| {
        counters.get(name).map_or(Path::default(), |&address| Path::constant(address).word_at(0))
    };
    let [first, second, third] =
        [0, 1, 2].map(|index| value(&format!("sun.gc.collector.{index}.invocations")));
    let mut plan =
        Plan::reading([first, second, third, collections, value(STOPPING_TIME), value(STOPPED_TIME)]);
    let cause = counters.get(if is_concurrent { "sun.gc.cause" } else { "sun.gc.lastCause" })?;
    plan.blocks[0] = Block::new(Path::constant(*cause), CAUSE_BYTES);
    Some(plan)
}

impl Decoder for CounterDecoder {
    fn plan(&mut self, output: &mut Output) -> Vec<Probe> {
        let mut probes = Vec::new();
        if matches!(self.state, State::New) {
            self.state = State::Waiting(None);
            probes.push(Probe::MemorySoon);
            probes.extend(self.jvm.starting_hook.map(|hook| Probe::Code(hook, Plan::default())));
        }
        if let Some(watchpoints) = self.watchpoints(output) {
            self.state = State::Planned;
            output.push(Event::Measuring(Measure::Gc));
            output.push(Event::Note(format!(
                "This JVM is stripped, so heap sizes, stalls, triggers, allocation sites and G1's concurrent \
                 cycles were not measured; {REMEDY}."
            )));
            probes.extend(watchpoints);
        }
        probes
    }

    fn refused(&mut self, error: io::Error, output: &mut Output) {
        output.push(Event::Unmeasured(Measure::Gc));
        output.push(Event::Note(format!(
            "GC pauses were not measured: a stripped JVM needs up to three hardware watchpoints ({error}); {REMEDY}."
        )));
    }

    fn decode(&mut self, seen: Observation, output: &mut Output) {
        match seen.hit.header.id {
            STOP_BEGINS => (self.stop, self.has_collected) = (Some(seen.hit), false),
            COLLECTION_STARTS => self.has_collected = true,
            _ => self.stop.take().into_iter().for_each(|begin| self.end_stop(&begin, &seen, output)),
        }
    }

    fn flush(&mut self, output: &mut Output) {
        (self.stop, self.collections) = (None, None);
        output.events.extend(self.running.take().map(Event::Collection));
        if !matches!(self.state, State::Planned) {
            output.push(Event::Note(format!(
                "GC pauses were not measured: this JVM is stripped, and is not HotSpot or runs with \
                 -XX:-UsePerfData; {REMEDY}."
            )));
        }
    }
}
