//! Slowdowns smaller than the machine's drift.
//!
//! Two copies of a workload run at once on one CPU, so both feel the same machine, and one is probed.

use std::time::Instant;

use gcprobe_tests::{Gcprobe, Report, Running};

pub struct Twins([Running; 2]);

pub struct Trial {
    /// The CPU time that the probes took from their twin, in percent of one core: the slowdown of a
    /// program that has a core to itself.
    pub cost: f64,
    /// For each item of the workload, with no probe.
    pub item_cpu_ns: f64,
    /// gcprobe's own, the first in percent of one core.
    pub own_cpu: f64,
    pub peak_megabytes: f64,
    pub report: Report,
}

impl Twins {
    pub fn new(words: &[String]) -> Self {
        let pinned = [&["taskset", "-c", "0"].map(String::from), words].concat();
        Self([(); 2].map(|()| Running::ready(&pinned)))
    }

    /// For a runtime that compiles as it goes. Gives the CPU time that an item took.
    pub fn warm_up(&mut self) -> f64 {
        self.0.iter_mut().for_each(Running::go);
        self.0.each_mut().map(Running::numbers)[0][1]
    }

    /// The twins take turns in being probed, which cancels any difference between them.
    pub fn trial(&mut self, options: &[&str]) -> Trial {
        self.0.swap(0, 1);
        let probe = Gcprobe::attach(self.0[0].pid(), options);
        let (start, attached_cpu_ns) = (Instant::now(), probe.0.cpu_ns());
        self.0.iter_mut().for_each(Running::go);
        let [probed, alone] = self.0.each_mut().map(Running::numbers);
        let (own_cpu, peak_megabytes) = (
            100.0 * (probe.0.cpu_ns() - attached_cpu_ns) / start.elapsed().as_nanos() as f64,
            probe.0.peak_megabytes(),
        );
        Trial {
            own_cpu,
            peak_megabytes,
            cost: 100.0 * (probed[1] - alone[1]) / probed[0],
            item_cpu_ns: alone[1],
            report: probe.interrupt(),
        }
    }
}
