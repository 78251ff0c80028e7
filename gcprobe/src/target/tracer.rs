//! Holds a launched process at each fork, exec and library load, until its probes are live.
//!
//! Only main threads are traced. The kernel lets them go if gcprobe dies, and nothing in them is changed.
//! All of this must be called from one thread.

use std::{
    collections::HashMap,
    io,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use gcprobe_common::HOLD_SIGNAL;
use libc::{c_int, c_uint};
use procfs::process::Stat;

use super::{descendants::share_memory, process::read_proc};

/// Each signal to a traced thread makes a round trip through gcprobe, so a busier one is let go.
const MOST_SIGNALS_A_SECOND: u32 = 200;

/// All but `Exited` leave the process stopped until [`Tracer::resume`].
#[derive(Debug)]
pub enum Stop {
    /// A new process, or a new program in an old one.
    NewProgram,
    /// It got the signal that a hook sends to hold it, from that hook or from elsewhere.
    HoldSignal,
    /// Its main thread is ending, and its memory can still be read.
    Exiting,
    /// With the status that a shell would give.
    Exited(u8),
}

#[derive(Default)]
pub struct Tracer {
    tracees: HashMap<i32, Tracee>,
    releasing_all: bool,
}

struct Tracee {
    leaving: bool,
    signals: u32,
    counted_since: Instant,
}

impl Default for Tracee {
    fn default() -> Self {
        Self { leaving: false, signals: 0, counted_since: Instant::now() }
    }
}

impl Tracer {
    pub fn seize(&mut self, pid: i32) -> Result<()> {
        let options = libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACEEXIT;
        ptrace(libc::PTRACE_SEIZE, pid, options).context(
            "cannot hold the command at its start, since ptrace is refused; \
             start it yourself and use --pid",
        )?;
        self.tracees.insert(pid, Tracee::default());
        Ok(())
    }

    pub fn is_tracing(&self, pid: i32) -> bool {
        self.tracees.get(&pid).is_some_and(|tracee| !tracee.leaving)
    }

    /// The next stop that needs attention, of a tracee or of gcprobe's own child. Never blocks.
    pub fn next_stop(&mut self) -> Option<(i32, Stop)> {
        loop {
            let mut status = 0;
            // SAFETY: `status` is writable. The safe wrappers cannot report real-time signals.
            let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) };
            if pid <= 0 {
                return None;
            }
            if let Some(stop) = self.interpret(pid, status) {
                return Some((pid, stop));
            }
        }
    }

    fn interpret(&mut self, pid: i32, status: c_int) -> Option<Stop> {
        if !libc::WIFSTOPPED(status) {
            self.tracees.remove(&pid);
            let code = if libc::WIFEXITED(status) {
                libc::WEXITSTATUS(status)
            } else {
                128 + libc::WTERMSIG(status)
            };
            return Some(Stop::Exited(code as u8));
        }
        let is_new = !self.tracees.contains_key(&pid);
        let tracee = self.tracees.entry(pid).or_default();
        tracee.leaving |= self.releasing_all;
        match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_EXEC, _) => return Some(Stop::NewProgram),
            (libc::PTRACE_EVENT_EXIT, _) => return Some(Stop::Exiting),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) if is_new && !is_inside_vfork(pid) => {
                return Some(Stop::NewProgram);
            }
            // Job control stopped it, and it stays so until it is continued.
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP && !tracee.leaving => {
                let _ = ptrace(libc::PTRACE_LISTEN, pid, 0);
            }
            (0, signal) if signal as u32 == HOLD_SIGNAL => return Some(Stop::HoldSignal),
            (0, signal) => self.pass_signal(pid, signal),
            _ => self.resume(pid),
        }
        None
    }

    pub fn resume(&mut self, pid: i32) {
        self.resume_with(pid, 0);
    }

    /// Resumes a process that stopped for a signal of its own.
    pub fn pass_signal(&mut self, pid: i32, signal: c_int) {
        if let Some(tracee) = self.tracees.get_mut(&pid) {
            if tracee.counted_since.elapsed() > Duration::from_secs(1) {
                (tracee.signals, tracee.counted_since) = (0, Instant::now());
            }
            tracee.signals += 1;
            tracee.leaving |= tracee.signals > MOST_SIGNALS_A_SECOND;
        }
        self.resume_with(pid, signal);
    }

    fn resume_with(&mut self, pid: i32, signal: c_int) {
        // A request fails only if the process was killed meanwhile, which the next wait reports.
        if self.is_tracing(pid) {
            let _ = ptrace(libc::PTRACE_CONT, pid, signal);
        } else if ptrace(libc::PTRACE_DETACH, pid, signal).is_ok() {
            self.tracees.remove(&pid);
        }
    }

    /// Lets a stopped process go when it is next resumed.
    pub fn release_on_resume(&mut self, pid: i32) {
        if let Some(tracee) = self.tracees.get_mut(&pid) {
            tracee.leaving = true;
        }
    }

    /// Has every process stop once more, and go free when it is resumed.
    pub fn release_all(&mut self) {
        self.releasing_all = true;
        for (&pid, tracee) in &mut self.tracees {
            tracee.leaving = true;
            let _ = ptrace(libc::PTRACE_INTERRUPT, pid, 0);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.tracees.is_empty()
    }
}

fn is_inside_vfork(pid: i32) -> bool {
    read_proc::<Stat>(format!("/proc/{pid}/stat")).is_ok_and(|stat| share_memory(stat.ppid, pid))
}

fn ptrace(request: c_uint, pid: i32, data: c_int) -> io::Result<()> {
    // SAFETY: none of the requests made here takes a pointer.
    match unsafe { libc::ptrace(request, pid, 0_usize, data as usize) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
