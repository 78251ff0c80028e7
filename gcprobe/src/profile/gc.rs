//! The sums of pauses and collections.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    histogram::Histogram,
    phases::PhaseSums,
    report::{Amount, Counter, Gc, HeapUse, Named, Worst},
    row_name, share,
    sites::Sites,
};
use crate::event::{Event, Heap, Interval, Measure, Name, Pause, Purpose, StackSeen};

/// Some runtimes' causes are read from their memory, and each takes a histogram.
const MOST_CAUSES: usize = 1024;

type Table = BTreeMap<Name, Histogram>;

#[derive(Clone, Default)]
pub struct GcSums {
    pub pauses: Histogram,
    causes: BTreeMap<(Name, Option<Name>), Histogram>,
    other_stops: Table,
    stalls: Table,
    kinds: Table,
    concurrent: Table,
    phases: Table,
    nested: PhaseSums,
    counters: BTreeMap<Name, u64>,
    pub triggers: Option<Sites>,
    heap: Option<HeapUse>,
    /// Bytes, and the nanoseconds in which they were allocated.
    growth: (u64, u64),
    /// The same bytes for each collection, whether or not its pause overlapped another.
    collected_growth: u64,
}

/// What the section takes from the other measurements.
pub struct Context {
    pub watched_ns: u64,
    pub cpu_share: Option<f64>,
    pub allocated_bytes: Option<u64>,
    pub worst: Worst,
}

fn note(table: &mut Table, name: &Name, duration_ns: u64) {
    table.entry(name.clone()).or_default().add(duration_ns);
}

impl GcSums {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Pause(pause) => self.add_pause(pause),
            Event::OtherStop(Interval { name, span, .. }) => {
                note(&mut self.other_stops, name, span.duration_ns)
            }
            Event::Stall(Interval { name, span, .. }) => note(&mut self.stalls, name, span.duration_ns),
            Event::Phase(Interval { name, span, .. }) => note(&mut self.phases, name, span.duration_ns),
            Event::Phases(tree) => {
                self.nested.add_tree(tree);
                for phase in tree.phases.iter().filter(|phase| tree.whole || phase.depth == 0) {
                    note(&mut self.phases, &phase.name, phase.span.duration_ns);
                }
            }
            Event::DomainPause(pause) => self.nested.add_pause(pause),
            Event::Counted { name, amount, .. } => {
                let total = self.counters.entry(name.clone()).or_default();
                *total = total.saturating_add(*amount);
            }
            Event::Collection(collection) => {
                note(&mut self.kinds, &collection.kind, collection.paused_ns);
                if collection.concurrent {
                    note(&mut self.concurrent, &collection.kind, collection.span.duration_ns);
                }
                collection.heap.into_iter().for_each(|heap| self.add_heap(heap));
            }
            Event::Measuring(Measure::Triggers) => drop(self.triggers.get_or_insert_default()),
            Event::Stack(StackSeen { purpose: Purpose::Trigger { .. }, stack, weight, .. }) => {
                self.triggers.iter_mut().for_each(|sites| sites.add(stack, *weight));
            }
            _ => {}
        }
    }

    fn add_pause(&mut self, Pause { kind, cause, span, stopping_ns, heap, .. }: &Pause) {
        self.pauses.add(span.duration_ns);
        let has_room =
            self.causes.len() < MOST_CAUSES || self.causes.contains_key(&(kind.clone(), cause.clone()));
        let cause = cause.as_ref().map(|cause| row_name(cause, has_room));
        self.causes.entry((kind.clone(), cause)).or_default().add(span.duration_ns);
        if let Some(stopping_ns) = stopping_ns {
            note(&mut self.phases, &"time to safepoint".into(), *stopping_ns);
        }
        if let Some((bytes, ns)) = heap.and_then(|heap| heap.growth) {
            self.growth = (
                self.growth.0.saturating_add(bytes),
                self.growth.1.saturating_add(ns).saturating_add(span.duration_ns),
            );
        }
    }

    fn add_heap(&mut self, Heap { before, after, growth }: Heap) {
        self.collected_growth = self.collected_growth.saturating_add(growth.map_or(0, |(bytes, _)| bytes));
        let known = self.heap.get_or_insert_default();
        *known = HeapUse {
            most_before: known.most_before.max(before),
            most_after: known.most_after.max(after),
            last_after: after,
        };
    }

    pub fn section(&self, context: Context) -> Gc {
        let domains = self.nested.domains();
        // Heaps that grow side by side share their time.
        let side_by_side = Some(self.collected_growth).filter(|&bytes| bytes > 0 && domains.len() > 1);
        let growth =
            context.allocated_bytes.or(side_by_side).map_or(self.growth, |bytes| (bytes, context.watched_ns));
        let triggers =
            |sites: &Sites| sites.rows(|share| Amount::Count { count: (share * sites.total).round() as u64 });
        Gc {
            cycles: self.kinds.values().map(|kind| kind.count).sum(),
            pauses: self.pauses.summary(),
            paused_share: share(self.pauses.sum_ns, context.watched_ns),
            cpu_share: context.cpu_share,
            allocation_rate: Heap { growth: Some(growth), ..Heap::default() }.allocation_rate(),
            heap: self.heap,
            causes: longest_first(&self.causes, |(kind, cause)| label(kind, cause.as_ref())),
            other_stops: longest_first(&self.other_stops, Name::to_string),
            stalls: longest_first(&self.stalls, Name::to_string),
            kinds: longest_first(&self.kinds, Name::to_string),
            concurrent_cycles: longest_first(&self.concurrent, Name::to_string),
            phases: longest_first(&self.phases, Name::to_string),
            phase_tree: self.nested.tree(),
            domains,
            counters: self
                .counters
                .iter()
                .map(|(name, &total)| Counter { name: name.clone(), total })
                .collect(),
            triggers: self.triggers.as_ref().map(triggers),
            worst: context.worst,
        }
    }
}

/// Such as `young (allocation failure)`.
pub fn label(kind: &Name, cause: Option<&Name>) -> String {
    cause.map_or_else(|| kind.to_string(), |cause| format!("{kind} ({cause})"))
}

fn longest_first<Key>(rows: &BTreeMap<Key, Histogram>, name: impl Fn(&Key) -> String) -> Vec<Named> {
    let mut rows: Vec<Named> =
        rows.iter().map(|(key, row)| Named { name: name(key), summary: row.summary() }).collect();
    rows.sort_by_key(|row| Reverse(row.summary.sum_ns));
    rows
}
