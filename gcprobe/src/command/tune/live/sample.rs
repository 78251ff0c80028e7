//! The events of one sample, in slices of time.

use std::{collections::HashMap, ops::Range};

use crate::{
    event::Event,
    profile::{Profile, Report},
    recording::{Cut, Entry, Replay},
};

pub struct Slice {
    pub time_ns: Range<u64>,
    /// How long each thread ran or waited for a CPU.
    pub busy_ns: HashMap<i32, u64>,
}

pub struct Sample {
    time_ns: Range<u64>,
    pub slices: Vec<Slice>,
    /// Of the objective's command, one for each slice.
    pub readings: Vec<f64>,
    pub entries: Vec<Entry>,
}

impl Sample {
    pub fn starting(time_ns: u64) -> Self {
        Self { time_ns: time_ns..time_ns, slices: Vec::new(), readings: Vec::new(), entries: Vec::new() }
    }

    pub fn end_slice(&mut self, end_ns: u64, busy_ns: HashMap<i32, u64>) {
        self.slices.push(Slice { time_ns: self.time_ns.end..end_ns, busy_ns });
        self.time_ns.end = end_ns;
    }

    pub fn seconds(&self) -> f64 {
        (self.time_ns.end - self.time_ns.start) as f64 / 1e9
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.entries
            .iter()
            .filter_map(|entry| if let Entry::Event(_, event) = entry { Some(event) } else { None })
    }

    /// With rows by address.
    pub fn report(&self) -> Report {
        self.report_on(&self.time_ns, true)
    }

    pub fn reports_by_slice(&self) -> Vec<Report> {
        self.slices.iter().map(|slice| self.report_on(&slice.time_ns, false)).collect()
    }

    fn report_on(&self, time_ns: &Range<u64>, by_address: bool) -> Report {
        let began = |event: &Event| if let Event::Began { time_ns } = event { Some(*time_ns) } else { None };
        let began_ns = self.events().find_map(began).unwrap_or(0);
        let [from_ns, to_ns] = [time_ns.start, time_ns.end].map(|time_ns| time_ns.saturating_sub(began_ns));
        let mut replay =
            Replay::new(Profile::new(by_address), Cut { from_ns, to_ns: Some(to_ns), threads: None });
        self.entries.iter().for_each(|entry| replay.add(entry.clone()));
        replay.report()
    }
}
