//! A process's use of resources at past moments, worked out from readings before and after them.

use std::{collections::VecDeque, fs, sync::Arc};

use procfs::{
    FromRead,
    process::{Io, Stat, Status},
};

use crate::{
    event::Usage,
    target::{Process, monotonic_ns},
};

/// Hits are decoded within a few ticks.
const READINGS_KEPT: usize = 64;
const BLOCK_BYTES: u64 = 512;

/// As in [`Usage`].
type Figures = [u64; 9];

pub struct UsageLog {
    process: Arc<Process>,
    /// With their times, the oldest first.
    readings: VecDeque<(u64, Figures)>,
}

impl UsageLog {
    pub fn new(process: Arc<Process>) -> Self {
        Self { process, readings: VecDeque::new() }
    }

    fn file<T: FromRead>(&self, name: &str) -> Option<T> {
        T::from_read(String::from_utf8_lossy(&fs::read(self.process.path(name)).ok()?).as_bytes()).ok()
    }

    fn figures(&self) -> Option<Figures> {
        let (stat, status): (Stat, Status) = self.file("stat").zip(self.file("status"))?;
        let (read, written) = self.file("io").map_or((0, 0), |io: Io| (io.read_bytes, io.write_bytes));
        // Only the sum is known more finely than to a clock tick.
        let cpu_us = self.process.cpu_time()?.as_micros() as u64;
        let system_us = (stat.stime * 1_000_000 / procfs::ticks_per_second()).min(cpu_us);
        let (mut voluntary, mut involuntary) = (0, 0);
        for thread in
            self.process.threads().iter().filter_map(|id| self.file::<Status>(&format!("task/{id}/status")))
        {
            voluntary += thread.voluntary_ctxt_switches?;
            involuntary += thread.nonvoluntary_ctxt_switches?;
        }
        let (read, written) = (read / BLOCK_BYTES, written / BLOCK_BYTES);
        Some([
            cpu_us - system_us,
            system_us,
            status.vmhwm?,
            stat.minflt,
            stat.majflt,
            read,
            written,
            voluntary,
            involuntary,
        ])
    }

    /// Call this regularly.
    pub fn read(&mut self) {
        let time_ns = monotonic_ns();
        let Some(figures) = self.figures() else { return };
        let before = self.readings.back().map_or(figures, |&(_, before)| before);
        if self.readings.len() == READINGS_KEPT {
            self.readings.pop_front();
        }
        self.readings.push_back((time_ns, std::array::from_fn(|index| figures[index].max(before[index]))));
    }

    pub fn at(&mut self, time_ns: u64) -> Usage {
        if self.readings.back().is_none_or(|&(read_ns, _)| read_ns < time_ns) {
            self.read();
        }
        let next = self.readings.partition_point(|&(read_ns, _)| read_ns < time_ns);
        let (before_ns, before) = self.readings.get(next.saturating_sub(1)).copied().unwrap_or_default();
        let (after_ns, after) = self.readings.get(next).copied().unwrap_or((before_ns, before));
        let share = time_ns.saturating_sub(before_ns) as f64 / (after_ns - before_ns).max(1) as f64;
        let figure = |index: usize| before[index] + ((after[index] - before[index]) as f64 * share) as u64;
        Usage {
            user_us: figure(0),
            system_us: figure(1),
            most_resident_kib: figure(2),
            minor_faults: figure(3),
            major_faults: figure(4),
            blocks_read: figure(5),
            blocks_written: figure(6),
            voluntary_switches: figure(7),
            involuntary_switches: figure(8),
        }
    }
}
