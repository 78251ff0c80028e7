//! What happened when, in each process.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    longest::Longest,
    tracks::{self, Role, Slice, Track},
};
use crate::{
    event::{Collection, Event, Frame, Heap, Interval, Name, Pause, ProcessKey, Purpose, Span, StackSeen},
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
    pub tracks: Vec<Track>,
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
    intervals: Longest<(ProcessKey, Role, Interval)>,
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
            triggers: HashMap::default(),
            thread_names: HashMap::default(),
        }
    }

    pub fn add(&mut self, key: ProcessKey, event: &Event) {
        let mut keep = |role, interval: &Interval| {
            self.intervals.add(interval.span.duration_ns, (key, role, interval.clone()))
        };
        match event {
            Event::Pause(pause) => self.pauses.add(pause.span.duration_ns, (key, pause.clone())),
            Event::Collection(one) => self.collections.add(one.span.duration_ns, (key, one.clone())),
            Event::Phase(interval) => keep(Role::Phase, interval),
            Event::Stall(interval) => keep(Role::Stall, interval),
            Event::OtherStop(interval) => keep(Role::OtherStop, interval),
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
        let mut slices: BTreeMap<(usize, Option<u32>), Vec<Slice>> = BTreeMap::new();
        let mut place = |key: &ProcessKey, thread, role, name: &Name, span| {
            let slice = Slice { role, name: name.clone(), span: in_run(span), depth: 0 };
            slices.entry((key.0, thread)).or_default().push(slice)
        };
        let stopping: Name = "time to safepoint".into();
        for (key, pause) in self.pauses.items() {
            let trigger = self.triggers.get(&(*key, pause.span.start_ns)).map(FrameRow::from);
            let (history, span) = (&mut histories[key.0], in_run(pause.span));
            history.pauses.push(Stop { pause: Pause { span, ..pause.clone() }, trigger });
            history.heap.extend(pause.heap.map(|heap| Reading { span, heap }));
            if let Some(duration_ns) = pause.stopping_ns {
                place(key, Some(pause.thread), Role::Phase, &stopping, Span { duration_ns, ..pause.span });
            }
        }
        // Pauses are at least as frequent as collections, so their readings are preferred.
        let has_readings: Vec<bool> = histories.iter().map(|history| !history.heap.is_empty()).collect();
        for (key, Collection { kind, span, concurrent, heap, .. }) in self.collections.items() {
            let heap = heap.filter(|_| !has_readings[key.0]);
            histories[key.0].heap.extend(heap.map(|heap| Reading { span: in_run(*span), heap }));
            if *concurrent {
                place(key, None, Role::Cycle, kind, *span);
            }
        }
        for (key, role, Interval { name, span, thread, .. }) in self.intervals.items() {
            place(key, Some(*thread), *role, name, *span);
        }
        for ((index, thread), slices) in slices {
            let name = thread.map_or("Concurrent cycles".into(), |thread| {
                let known = self.thread_names.get(&(ProcessKey(index), thread));
                known.cloned().unwrap_or_else(|| format!("Thread {thread}").into())
            });
            histories[index].tracks.extend(tracks::nest(&name, thread, slices));
        }
        for history in &mut histories {
            history.pauses.sort_by_key(|stop| stop.pause.span.start_ns);
            history.heap.sort_by_key(|reading| reading.span.start_ns);
        }
        histories
    }
}
