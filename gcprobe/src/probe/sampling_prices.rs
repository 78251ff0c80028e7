//! Measures what CPU sampling costs a thread, on gcprobe's own threads.

use std::{
    io::{self, Read, Write},
    os::fd::{AsFd, OwnedFd},
    thread,
    time::{Duration, Instant},
};

use gcprobe_common::SAMPLE_TAGS;
use rustix::thread::{CpuSet, gettid, sched_getcpu, sched_setaffinity};

use super::{
    Kernel,
    calibration::{quantile, typical_ns},
    perf,
    worker::take_real_time_priority,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct SamplingPrices {
    pub sample_ns: u64,
    /// Added to each context switch of a sampled thread, whose timer must be stopped and restarted.
    pub switch_ns: u64,
}

impl SamplingPrices {
    pub fn measure(kernel: &Kernel) -> io::Result<Self> {
        // On a thread of its own, since it is pinned. Periods are multiples of the tags, for slot zero.
        let measure = || {
            // Or the target's threads would come between these.
            take_real_time_priority();
            let mut cpu = CpuSet::new();
            cpu.set(sched_getcpu());
            sched_setaffinity(None, &cpu)?;
            let clock = |period_ns| {
                perf::cpu_clock(gettid().as_raw_pid(), period_ns, kernel.programs.cpu_sample.as_fd())
            };
            let unsampled_ns = switch_time(&|| Ok(None))?;
            let sampled_ns = switch_time(&|| clock(250 * SAMPLE_TAGS).map(Some))?;
            let _timer = clock(25 * SAMPLE_TAGS)?;
            Ok(Self { switch_ns: sampled_ns.saturating_sub(unsampled_ns), sample_ns: interruption_time() })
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
        let round_trip_ns = typical_ns(61, || {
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
