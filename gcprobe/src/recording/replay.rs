//! Feeds a profile with the entries that lie within a cut, and makes up for those that only an orderly end brings.

use std::{collections::BTreeMap, ops::Range, path::Path};

use anyhow::{Result, ensure};

use super::{Cut, Entry, cut::moment};
use crate::{
    event::{Elapsed, Event, Measure, Operation, ProcessKey},
    profile::{Probe, Profile, Report},
};

pub struct Replay {
    profile: Profile,
    cut: Cut,
    /// The cut on the recording's clock, once the run has begun.
    window: Option<Range<u64>>,
    clock_ns: u64,
    began_ns: Option<u64>,
    /// When the probes first were all live.
    live_ns: Option<u64>,
    whole: Elapsed,
    within: Elapsed,
    /// When each program began that has not been said to end, by process.
    watching: BTreeMap<usize, u64>,
    has_calls: bool,
    has_ended: bool,
}

impl Replay {
    pub fn new(profile: Profile, cut: Cut) -> Self {
        Self {
            profile,
            cut,
            window: None,
            clock_ns: 0,
            began_ns: None,
            live_ns: None,
            whole: Elapsed::default(),
            within: Elapsed::default(),
            watching: BTreeMap::new(),
            has_calls: false,
            has_ended: false,
        }
    }

    /// Whether `add` would make use of it.
    pub fn wants(&self, entry: &Entry) -> bool {
        let Entry::Event(key, event) = entry else { return true };
        let Some(moment) = moment(event) else { return true };
        let in_time = |window: &Range<u64>| window.contains(&moment.time_ns.unwrap_or(self.clock_ns));
        self.window.as_ref().map_or(self.cut.from_ns == 0, in_time)
            && (self.cut.threads.as_ref().zip(moment.thread))
                .is_none_or(|(threads, thread)| threads.contains(*key, thread))
    }

    pub fn add(&mut self, entry: Entry) {
        match entry {
            _ if !self.wants(&entry) => {}
            Entry::Clock(time_ns) => self.clock_ns = time_ns,
            Entry::End => self.has_ended = true,
            Entry::Event(key, event) => self.add_event(key, event),
        }
    }

    fn add_event(&mut self, key: ProcessKey, event: Event) {
        let (by_time, by_thread) = (self.cut.is_in_time(), self.cut.threads.is_some());
        let event = match event {
            Event::Began { time_ns } => {
                let (from_ns, to_ns) = (self.cut.from_ns, self.cut.to_ns.unwrap_or(u64::MAX));
                let start_ns = if from_ns == 0 { 0 } else { time_ns.saturating_add(from_ns) };
                let window = self.window.get_or_insert(start_ns..time_ns.saturating_add(to_ns));
                self.began_ns.get_or_insert(time_ns);
                self.watching.insert(key.0, time_ns);
                self.clock_ns = self.clock_ns.max(time_ns);
                Event::Began { time_ns: time_ns.max(window.start) }
            }
            Event::Watched { duration_ns } => {
                self.watching.remove(&key.0);
                Event::Watched { duration_ns: self.part_within(duration_ns) }
            }
            Event::Elapsed(elapsed) => return self.add_elapsed(elapsed),
            // These do not say in which thread, and the sums among them not when.
            Event::Measuring(Measure::AllocatorCalls | Measure::CallStacks) if by_thread => {
                return self.has_calls = true;
            }
            Event::CpuTime { .. } if by_time || by_thread => return,
            Event::MoreCalls { operation, count: 1.. } if by_time => inexact(operation),
            event => event,
        };
        self.has_calls |= matches!(event, Event::Call(_));
        self.profile.add(key, event);
    }

    /// How much of the time that ends at the clock lies within the cut.
    fn part_within(&self, duration_ns: u64) -> u64 {
        match &self.window {
            Some(window) if self.cut.is_in_time() => (self.clock_ns.min(window.end))
                .saturating_sub(self.clock_ns.saturating_sub(duration_ns).max(window.start)),
            _ => duration_ns,
        }
    }

    fn add_elapsed(&mut self, now: Elapsed) {
        self.live_ns.get_or_insert(self.clock_ns.saturating_sub(now.measured_ns));
        let step_ns = now.measured_ns.saturating_sub(self.whole.measured_ns);
        let (part_ns, cost_ns) = (self.part_within(step_ns), now.cost_ns.saturating_sub(self.whole.cost_ns));
        let part_cost_ns = (cost_ns as f64 * part_ns as f64 / step_ns.max(1) as f64) as u64;
        self.within = Elapsed {
            measured_ns: self.within.measured_ns.saturating_add(part_ns),
            cost_ns: self.within.cost_ns.saturating_add(part_cost_ns),
            ..now
        };
        self.whole = now;
    }

    /// Call this after the last entry.
    pub fn check_cut(&self, recording: &Path) -> Result<()> {
        ensure!(
            !self.cut.is_in_time() || self.within.measured_ns > 0,
            "nothing in {recording:?} was measured between --from and --to; its run took {}",
            seconds(self.whole.measured_ns)
        );
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// From when to when the run was measured, counted from its start.
    pub fn extent(&self) -> (u64, u64) {
        let since_start = |time_ns: u64| time_ns.saturating_sub(self.began_ns.unwrap_or(0));
        (since_start(self.live_ns.unwrap_or(0)), since_start(self.clock_ns))
    }

    pub fn report(mut self) -> Report {
        self.notes().into_iter().for_each(|note| self.profile.add(ProcessKey(0), Event::Note(note)));
        self.figures()
    }

    /// The report, without the notes on how it was cut.
    pub fn figures(mut self) -> Report {
        for (key, began_ns) in self.watching.clone() {
            let duration_ns = self.clock_ns.saturating_sub(began_ns.max(self.live_ns.unwrap_or(0)));
            self.add_event(ProcessKey(key), Event::Watched { duration_ns });
            // Whether all its calls were seen is told at its end.
            Operation::ALL
                .into_iter()
                .for_each(|operation| self.add_event(ProcessKey(key), inexact(operation)));
        }
        let elapsed = if self.cut.is_in_time() { self.within } else { self.whole };
        let mut report = self.profile.report(elapsed.measured_ns, Probe::from(elapsed));
        if self.cut.threads.is_some() {
            // Who held a pause up is decided among all threads.
            let sections = report.processes.iter_mut().map(|process| &mut process.sections);
            for gc in sections.chain([&mut report.sections]).filter_map(|sections| sections.gc.as_mut()) {
                gc.worst.holdups.clear();
                gc.worst.longest.iter_mut().for_each(|pause| pause.held_by = None);
            }
        }
        report
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.has_ended {
            notes.push(format!(
                "The recording stops after {} without the run's end, as gcprobe was killed, is still writing or ran \
                 out of disk, or the copy is partial. So lost events may be uncounted, and allocator calls are shown \
                 as sampled.",
                seconds(self.whole.measured_ns)
            ));
        }
        if self.cut.is_in_time() {
            notes.push(format!(
                "This is the run from {} to {}, and times count from there. Lost events, the coverage of allocator \
                 calls and the other notes are the whole run's.",
                seconds(self.cut.from_ns),
                self.cut.to_ns.map_or("its end".into(), seconds)
            ));
        }
        if let Some(threads) = &self.cut.threads {
            notes.push(format!(
                "Samples, allocations, triggers and waits are those of {} of the threads; pauses stop them all, so \
                 each is shown.",
                threads.count()
            ));
            if self.has_calls {
                notes.push(
                    "Allocator calls are not recorded by thread; leave out --thread to see them.".into(),
                );
            }
        }
        notes
    }
}

fn seconds(ns: u64) -> String {
    format!("{:.3} s", ns as f64 / 1e9)
}

fn inexact(operation: Operation) -> Event {
    Event::Coverage { operation, exact: false, armed_ns: 0, out_of_ns: 0 }
}
