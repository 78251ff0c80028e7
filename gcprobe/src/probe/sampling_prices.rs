//! Measures what CPU sampling costs a thread, on gcprobe's own threads.

use std::{
    io::{self, Read, Write},
    os::fd::{AsFd, OwnedFd},
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use gcprobe_common::{CONVINCING_LEAD, Site};
use nix::time::ClockId;
use rustix::thread::{CpuSet, gettid, sched_getcpu, sched_setaffinity};

use super::{
    Kernel,
    calibration::{CALIBRATION_SLOT, quantile, typical_ns},
    perf,
    worker::take_real_time_priority,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct SamplingPrices {
    pub sample_ns: f64,
    /// Added to each context switch of a sampled thread, whose timer must be stopped and restarted.
    pub restart_ns: f64,
    /// On top of that when the timer is the CPU's next to expire, so that the hardware must be told.
    pub reprogram_ns: f64,
    pub tick_ns: f64,
}

impl SamplingPrices {
    pub fn switch_ns(&self, period_ns: u64) -> f64 {
        // The chance that what is left of the period is less than what is left of the tick.
        let ratio = self.tick_ns / period_ns as f64;
        let is_next = if ratio <= 1.0 { ratio / 2.0 } else { 1.0 - 0.5 / ratio };
        self.restart_ns + self.reprogram_ns * is_next
    }

    /// Of a thread whose timer has been closed, while perf's scheduler hooks are still on.
    pub fn afterglow_switch_ns(&self) -> f64 {
        0.15 * self.restart_ns
    }

    pub fn measure(kernel: &Kernel) -> io::Result<Self> {
        // On a thread of its own, since it is pinned.
        let measure = || {
            // Or the target's threads would come between these.
            take_real_time_priority();
            let mut cpu = CpuSet::new();
            cpu.set(sched_getcpu());
            sched_setaffinity(None, &cpu)?;
            let clock = |period_ns, flags| {
                let site = Site { slot: CALIBRATION_SLOT, flags, ..Site::default() };
                perf::cpu_clock(gettid().as_raw_pid(), period_ns, site, kernel.programs.cpu_sample.as_fd())
            };
            let unsampled_ns = switch_time(&|| Ok(None))?;
            let never_next_ns = switch_time(&|| clock(1 << 32, 0).map(Some))?;
            let switching = |period_ns| switch_time(&|| clock(period_ns, Site::SWITCHING).map(Some));
            // Now and then another timer is due sooner, which hides the cost.
            let always_next_ns = switching(250_000)?.max(switching(250_000)?);
            for _ in 0..4 {
                if kernel.control().switch_in_lead.load(Relaxed) < CONVINCING_LEAD {
                    switching(40_000)?;
                }
            }
            let _timer = clock(100_000, 0)?;
            Ok(Self {
                sample_ns: interruption_time() as f64,
                restart_ns: never_next_ns.saturating_sub(unsampled_ns) as f64,
                reprogram_ns: always_next_ns.saturating_sub(never_next_ns) as f64,
                tick_ns: Duration::from(ClockId::CLOCK_MONOTONIC_COARSE.res()?).as_nanos() as f64,
            })
        };
        thread::scope(|scope| scope.spawn(measure).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Two threads on one CPU hand a turn back and forth. Each gets a timer of its own, since the kernel has a
/// short cut between threads that inherited theirs.
fn switch_time(timer: &(dyn Fn() -> io::Result<Option<OwnedFd>> + Sync)) -> io::Result<u64> {
    let ((mut pinged, mut ping), (mut ponged, mut pong)) = (io::pipe()?, io::pipe()?);
    thread::scope(move |scope| {
        scope.spawn(move || {
            let _timer = timer();
            while pinged.read_exact(&mut [0]).and_then(|()| pong.write_all(&[0])).is_ok() {}
        });
        let _timer = timer()?;
        let round_trip_ns = typical_ns(21, || {
            let _ = ping.write_all(&[0]).and_then(|()| ponged.read_exact(&mut [0]));
        });
        drop(ping);
        Ok(round_trip_ns / 2)
    })
}

/// A loop that only reads the clock sees each interruption as a gap.
fn interruption_time() -> u64 {
    let start = Instant::now();
    let (mut previous, mut gaps) = (start, Vec::new());
    while previous - start < Duration::from_millis(1) {
        let now = Instant::now();
        if now - previous > Duration::from_nanos(700) {
            gaps.push((now - previous).as_nanos() as u64);
        }
        previous = now;
    }
    quantile(gaps, 1, 2)
}
