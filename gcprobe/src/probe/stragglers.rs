//! Waits for the calls that are still open when their probes are lifted.
//!
//! Keeping the return probe for them would keep every other thread trapping. Each gets a hardware
//! breakpoint of its own instead, at its return address.

use std::{
    collections::HashMap,
    os::fd::{AsFd, OwnedFd},
    thread,
    time::Duration,
};

use gcprobe_common::{Site, ThreadCalls};

use super::{Kernel, perf};
use crate::target::Process;

/// Enough for an ordinary call to end, also on the CPU that this thread has just taken from it.
const GRACE: Duration = Duration::from_micros(30);
const MOST_WAITING: usize = 1024;

#[derive(Default)]
pub struct Stragglers {
    /// By the kernel's thread id: when the call began, and its breakpoint.
    waiting: HashMap<u32, (u64, OwnedFd)>,
    pub lost: u64,
}

impl Stragglers {
    /// Call this when `operations` are no longer recorded, and before their probes are lifted.
    pub fn catch(&mut self, kernel: &Kernel, process: &Process, slot: u16, operations: u64) {
        self.forget_finished(kernel);
        let is_open = |calls: &ThreadCalls| {
            calls.slot == u32::from(slot)
                && calls.open.sp != 0
                && operations & Site::operation_bit(calls.open.operation) != 0
        };
        let open: Vec<(u32, ThreadCalls)> = (kernel.threads.iter().flatten())
            .map(|(thread, stored)| (thread, bytemuck::cast(stored)))
            .filter(|(thread, calls)| is_open(calls) && !self.waiting.contains_key(thread))
            .collect();
        if !open.is_empty() {
            thread::sleep(GRACE);
        }
        for (thread, ThreadCalls { open, visible_tid, .. }) in open {
            // It may have been abandoned, or be ending.
            let is_running = || process.read(open.sp).is_ok_and(|word| open.is_running(word));
            if !is_still_open(kernel, thread, open.started_ns) || !is_running() {
                continue;
            }
            let program = kernel.programs.straggler_returned.as_fd();
            match perf::one_shot_breakpoint(visible_tid as i32, open.return_address, program) {
                Ok(breakpoint) if self.waiting.len() < MOST_WAITING => {
                    self.waiting.insert(thread, (open.started_ns, breakpoint));
                }
                _ => self.lost += 1,
            }
        }
    }

    pub fn forget_finished(&mut self, kernel: &Kernel) {
        self.waiting.retain(|&thread, (started_ns, _)| is_still_open(kernel, thread, *started_ns));
    }
}

fn is_still_open(kernel: &Kernel, thread: u32, started_ns: u64) -> bool {
    let calls = kernel.threads.get(&thread, 0).map(bytemuck::cast::<_, ThreadCalls>);
    calls.is_ok_and(|calls| calls.open.sp != 0 && calls.open.started_ns == started_ns)
}
