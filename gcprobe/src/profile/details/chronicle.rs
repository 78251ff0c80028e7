//! What happened when, in each process.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    counters::{Counters, Points},
    longest::Longest,
    rates::{self, Rate},
    tracks::{self, Owner, Role, Slice, Track},
};
use crate::{
    event::{
        Collection, DomainPause, Event, Frame, Heap, Interval, Name, Pause, PhaseTree, ProcessKey, Purpose,
        Span, StackSeen,
    },
    profile::{FrameRow, LongPause, ProcessReport},
};

/// Each is for all processes together.
const MOST_PAUSES: usize = 500_000;
const MOST_COLLECTIONS: usize = 500_000;
const MOST_INTERVALS: usize = 1_000_000;
const MOST_THREAD_NAMES: usize = 65_536;

/// One process's. Every list is in order of time.
#[derive(Default)]
pub struct History {
    pub pauses: Vec<Stop>,
    pub heap: Vec<Reading>,
    pub rates: Vec<Rate>,
    /// They come from a sample of the allocations, not from the heap's growth.
    pub rates_are_estimated: bool,
    pub tracks: Vec<Track>,
    pub counters: Vec<Counted>,
}

pub struct Counted {
    pub name: Name,
    pub totals: Points,
    pub rates: Vec<Rate>,
}

pub struct Stop {
    pub pause: Pause,
    /// The innermost frame of the program that set it off.
    pub trigger: Option<FrameRow>,
}

/// The heap at the start and at the end of a span.
pub struct Reading {
    pub span: Span,
    pub heap: Heap,
}

impl History {
    pub(super) fn end_ns(&self) -> u64 {
        let slices = self.tracks.iter().flat_map(|track| &track.slices).map(|slice| slice.span);
        slices.chain(self.pauses.last().map(|stop| stop.pause.span)).map(Span::end_ns).max().unwrap_or(0)
    }

    /// The phases that began during a pause, for each track that has any.
    pub fn phases_of(&self, pause: &LongPause) -> Vec<(&Track, Vec<&Slice>)> {
        let during = Span { start_ns: pause.at_ns, duration_ns: pause.duration_ns };
        let tracks = self.tracks.iter().map(|track| {
            let first_from = |ns| track.slices.partition_point(|slice| slice.span.start_ns < ns);
            let slices = &track.slices[first_from(during.start_ns)..first_from(during.end_ns())];
            (track, slices.iter().filter(|slice| slice.role == Role::Phase).collect::<Vec<_>>())
        });
        tracks.filter(|(_, phases)| !phases.is_empty()).collect()
    }
}

pub struct Chronicle {
    pauses: Longest<(ProcessKey, Pause)>,
    collections: Longest<(ProcessKey, Collection)>,
    intervals: Longest<(ProcessKey, Owner, Slice)>,
    counters: Counters,
    allocated: Counters,
    domain_pause: Name,
    /// By the start of the pause, which may come later.
    triggers: HashMap<(ProcessKey, u64), Frame>,
    thread_names: HashMap<(ProcessKey, u32), Name>,
}

impl Chronicle {
    pub fn new() -> Self {
        Self {
            pauses: Longest::new(MOST_PAUSES),
            collections: Longest::new(MOST_COLLECTIONS),
            intervals: Longest::new(MOST_INTERVALS),
            counters: Counters::default(),
            allocated: Counters::default(),
            domain_pause: "pause".into(),
            triggers: HashMap::default(),
            thread_names: HashMap::default(),
        }
    }

    pub fn add(&mut self, key: ProcessKey, event: &Event) {
        let mut keep = |role, Interval { name, span, thread }: &Interval| {
            self.intervals.add(span.duration_ns, (key, Owner::Thread(*thread), Slice::new(role, name, *span)))
        };
        match event {
            Event::Pause(pause) => self.pauses.add(pause.span.duration_ns, (key, pause.clone())),
            Event::Collection(one) => self.collections.add(one.span.duration_ns, (key, one.clone())),
            Event::Phase(interval) => keep(Role::Phase, interval),
            Event::Stall(interval) => keep(Role::Stall, interval),
            Event::OtherStop(interval) => keep(Role::OtherStop, interval),
            Event::Phases(tree) => self.add_phases(key, tree),
            Event::DomainPause(DomainPause { domain, span, .. }) => {
                let slice = Slice::new(Role::DomainPause, &self.domain_pause, *span);
                self.intervals.add(span.duration_ns, (key, Owner::Domain(*domain), slice))
            }
            Event::Counted { name, amount, time_ns } => self.counters.add(key, name, *amount, *time_ns),
            Event::Allocated { bytes, time_ns, .. } => {
                self.allocated.add(key, &Name::default(), *bytes, *time_ns)
            }
            Event::Thread { thread, name } if self.thread_names.len() < MOST_THREAD_NAMES => {
                self.thread_names.insert((key, *thread), name.clone());
            }
            Event::Stack(StackSeen { purpose: Purpose::Trigger { pause_ns: Some(ns) }, stack, .. })
                if self.triggers.len() < MOST_PAUSES =>
            {
                self.triggers.extend(stack.of_program().first().map(|site| ((key, *ns), site.clone())))
            }
            _ => {}
        }
    }

    fn add_phases(&mut self, key: ProcessKey, tree: &PhaseTree) {
        let owner = tree.domain.map_or(Owner::Thread(tree.thread), Owner::Domain);
        for phase in &tree.phases {
            let gap = (!tree.whole && phase.depth == 0).then_some("inner phases not all watched");
            let remarks: Vec<&str> = phase.remarks.iter().map(String::as_str).chain(gap).collect();
            let slice = Slice {
                depth: phase.depth as usize,
                remark: (!remarks.is_empty()).then(|| remarks.join("; ").into()),
                ..Slice::new(Role::Phase, &phase.name, phase.span)
            };
            self.intervals.add(phase.span.duration_ns, (key, owner, slice));
        }
    }

    pub fn has_every_pause(&self) -> bool {
        self.pauses.is_whole()
    }

    pub fn notes(&self) -> Vec<String> {
        let intervals = self.intervals.note("phases, waits and other stops");
        [self.pauses.note("pauses"), self.collections.note("collections"), intervals]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn histories(&self, processes: &[ProcessReport], began_ns: u64) -> Vec<History> {
        let in_run = |span: Span| Span { start_ns: span.start_ns.saturating_sub(began_ns), ..span };
        let mut histories: Vec<History> = processes.iter().map(|_| History::default()).collect();
        let mut slices: BTreeMap<(usize, Owner), Vec<Slice>> = BTreeMap::new();
        let mut place = |key: &ProcessKey, owner, slice: Slice| {
            slices.entry((key.0, owner)).or_default().push(Slice { span: in_run(slice.span), ..slice })
        };
        let [stopping, stopped] = ["time to safepoint", "at the safepoint"].map(Name::from);
        for (key, pause) in self.pauses.items() {
            let trigger = self.triggers.get(&(*key, pause.span.start_ns)).map(FrameRow::from);
            let (history, span) = (&mut histories[key.0], in_run(pause.span));
            history.pauses.push(Stop { pause: Pause { span, ..pause.clone() }, trigger });
            history.heap.extend(pause.heap.map(|heap| Reading { span, heap }));
            if let Some(duration_ns) = pause.stopping_ns {
                let first = Span { duration_ns, ..pause.span };
                for (name, span) in
                    [(&stopping, first), (&stopped, Span::between(first.end_ns(), pause.span.end_ns()))]
                {
                    place(key, Owner::Thread(pause.thread), Slice::new(Role::Phase, name, span));
                }
            }
        }
        // Pauses are at least as frequent as collections, so their readings are preferred.
        let has_readings: Vec<bool> = histories.iter().map(|history| !history.heap.is_empty()).collect();
        for (key, Collection { kind, span, concurrent, heap, .. }) in self.collections.items() {
            let heap = heap.filter(|_| !has_readings[key.0]);
            histories[key.0].heap.extend(heap.map(|heap| Reading { span: in_run(*span), heap }));
            if *concurrent {
                place(key, Owner::Process, Slice::new(Role::Cycle, kind, *span));
            }
        }
        self.intervals.items().for_each(|(key, owner, slice)| place(key, *owner, slice.clone()));
        for ((index, owner), slices) in slices {
            let name = match owner {
                Owner::Process => "Concurrent cycles".into(),
                Owner::Domain(domain) => format!("Domain {domain}").into(),
                Owner::Thread(thread) => {
                    let known = self.thread_names.get(&(ProcessKey(index), thread));
                    known.cloned().unwrap_or_else(|| format!("Thread {thread}").into())
                }
            };
            histories[index].tracks.extend(tracks::nest(&name, owner, slices));
        }
        for (index, name, totals) in self.counters.each(began_ns) {
            histories[index].counters.push(Counted { name, rates: rates::of_totals(&totals, 1), totals });
        }
        for history in &mut histories {
            history.pauses.sort_by_key(|stop| stop.pause.span.start_ns);
            history.heap.sort_by_key(|reading| reading.span.start_ns);
            history.rates = rates::measured(&history.heap);
        }
        for (index, _, totals) in self.allocated.each(began_ns) {
            let history = &mut histories[index];
            if history.rates.is_empty() {
                (history.rates, history.rates_are_estimated) = (rates::estimated(&totals), true);
            }
        }
        histories
    }
}
