//! Signals as values. A signalfd tells who sent each, which tokio's own streams do not.

use anyhow::Result;
use nix::{
    sys::{
        signal::{SigHandler, SigSet, SigmaskHow, Signal, signal},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::{getpid, getsid},
};

use super::readiness::{self, Readiness};
use crate::target::Process;

pub enum Received {
    /// A child or tracee has stopped or exited.
    Child,
    /// The terminal sends its signals to the command as well, so those need no passing on.
    Suspend {
        from_terminal: bool,
    },
    End {
        signal: Signal,
        from_terminal: bool,
    },
}

/// Blocked, and not yet listened to.
pub struct Blocked {
    set: SigSet,
    pub mask_before: SigSet,
}

impl Blocked {
    /// Call this before any thread is started, so that all inherit the mask.
    pub fn new() -> Result<Self> {
        use Signal::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTOU, SIGUSR1, SIGUSR2};
        let mut set = SigSet::from_iter([SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCHLD]);
        let is_under_nohup =
            Process::open(std::process::id() as i32)?.status()?.sigign >> (SIGHUP as u8 - 1) & 1 != 0;
        if !is_under_nohup {
            set.add(SIGHUP);
        }
        // SAFETY: no handler is installed. If the signal were ignored, the kernel would discard exit statuses.
        unsafe { signal(SIGCHLD, SigHandler::SigDfl)? };
        // A write from the background must not stop gcprobe while its probes are armed.
        let mask_before = (set | SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        Ok(Self { set, mask_before })
    }

    /// Takes in one more, even if it is ignored. Call this too before any thread is started.
    pub fn with(self, signal: Signal) -> Result<Self> {
        SigSet::from(signal).thread_block()?;
        Ok(Self { set: self.set | signal, ..self })
    }

    /// Reading it never waits.
    pub fn queue(&self) -> Result<SignalFd> {
        Ok(SignalFd::with_flags(&self.set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?)
    }

    pub fn listen(&self) -> Result<Signals> {
        let queue = self.queue()?;
        Ok(Signals { readiness: readiness::of(&queue)?, queue })
    }
}

pub struct Signals {
    queue: SignalFd,
    readiness: Readiness,
}

impl Signals {
    pub async fn next(&self) -> Result<Received> {
        let details = loop {
            let mut ready = self.readiness.readable().await?;
            match self.queue.read_signal()? {
                Some(details) => break details,
                None => ready.clear_ready(),
            }
        };
        // A terminal that hangs up tells only the leader of its session.
        let is_leaders = details.ssi_signo == Signal::SIGHUP as u32 && getsid(None) == Ok(getpid());
        let from_terminal = details.ssi_code == libc::SI_KERNEL && !is_leaders;
        Ok(match Signal::try_from(details.ssi_signo as i32)? {
            Signal::SIGCHLD => Received::Child,
            Signal::SIGTSTP => Received::Suspend { from_terminal },
            signal => Received::End { signal, from_terminal },
        })
    }
}
