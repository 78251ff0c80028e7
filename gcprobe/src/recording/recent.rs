//! The last seconds of a run, kept in memory and reported on like a cut of a recording.

use std::{collections::VecDeque, time::Duration};

use super::{Cut, Entry, Replay, is_momentary};
use crate::{
    event::{Event, Span},
    profile::{Profile, Report},
};

/// Entries are kept this much longer than the window, as the first sums only set the base for the next.
const MARGIN_NS: u64 = 1_000_000_000;

pub struct Recent {
    window_ns: u64,
    /// Facts from before the window that still hold.
    standing: Vec<Entry>,
    /// Each with the clock at which it came.
    entries: VecDeque<(u64, Entry)>,
    began_ns: Option<u64>,
    clock_ns: u64,
    measured_ns: u64,
}

pub struct Snapshot {
    /// Of the window.
    pub report: Report,
    /// Of the whole run.
    pub measured_ns: u64,
    window: Span,
    pauses: Vec<Span>,
}

impl Recent {
    pub fn new(window: Duration) -> Self {
        let (window_ns, standing, entries) = (window.as_nanos() as u64, Vec::new(), VecDeque::new());
        Self { window_ns, standing, entries, began_ns: None, clock_ns: 0, measured_ns: 0 }
    }

    pub fn measured_ns(&self) -> u64 {
        self.measured_ns
    }

    pub fn extend(&mut self, batch: Vec<Entry>) {
        for entry in batch {
            match entry {
                Entry::Clock(time_ns) => self.clock_ns = time_ns,
                Entry::Event(_, Event::Began { time_ns }) => {
                    self.clock_ns = self.clock_ns.max(time_ns);
                    self.began_ns.get_or_insert(time_ns);
                }
                Entry::Event(_, Event::Elapsed(elapsed)) => self.measured_ns = elapsed.measured_ns,
                _ => {}
            }
            self.entries.push_back((self.clock_ns, entry));
        }
        let oldest_ns = self.clock_ns.saturating_sub(self.window_ns + MARGIN_NS);
        while let Some((_, entry)) = self.entries.pop_front_if(|(time_ns, _)| *time_ns < oldest_ns) {
            match &entry {
                Entry::Event(_, Event::Elapsed(_) | Event::Thread { .. }) | Entry::Clock(_) | Entry::End => {}
                Entry::Event(_, event) if is_momentary(event) => {}
                Entry::Event(..) => self.standing.push(entry),
            }
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let window = Span::between(self.clock_ns.saturating_sub(self.window_ns), self.clock_ns);
        let from_ns = window.start_ns.saturating_sub(self.began_ns.unwrap_or(0));
        let mut replay = Replay::new(Profile::default(), Cut { from_ns, ..Cut::default() });
        let mut pauses = Vec::new();
        for entry in self.standing.iter().chain(self.entries.iter().map(|(_, entry)| entry)) {
            if let Entry::Event(_, Event::Pause(pause)) = entry {
                pauses.push(pause.span);
            }
            replay.add(entry.clone());
        }
        Snapshot { report: replay.figures(), measured_ns: self.measured_ns, window, pauses }
    }
}

impl Snapshot {
    pub fn window_ns(&self) -> u64 {
        self.window.duration_ns
    }

    /// The longest pause that began in each of so many equal parts of the window, or zero.
    pub fn longest_pauses(&self, parts: usize) -> Vec<u64> {
        let (mut longest, part_ns) = (vec![0; parts], (self.window.duration_ns / parts.max(1) as u64).max(1));
        for pause in self.pauses.iter().filter(|pause| pause.start_ns >= self.window.start_ns) {
            // Parts are fixed on the clock, so that bars keep their height as they move.
            let age = (self.window.end_ns() / part_ns).saturating_sub(pause.start_ns / part_ns);
            if let Some(part) = longest.get_mut(parts.saturating_sub(age as usize + 1)) {
                *part = pause.duration_ns.max(*part);
            }
        }
        longest
    }
}
