//! Who has run `tune`, and whether they have asked it to stop.

use std::{
    fmt::{self, Display},
    process::Command,
};

use anyhow::{Result, ensure};
use nix::sys::{signal::SigSet, signalfd::SignalFd};

use crate::{
    command::signals::Blocked,
    probe::requirements,
    target::{credentials::Invoker, job::Job},
};

#[derive(Debug)]
pub struct Interrupted;

impl Display for Interrupted {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        output.write_str("interrupted")
    }
}

pub struct Host {
    pub invoker: Option<Invoker>,
    pub signal_mask: SigSet,
    signals: SignalFd,
}

impl Host {
    /// From here on, no signal ends gcprobe in the middle of a change.
    pub fn new() -> Result<Self> {
        requirements::all()?;
        let blocked = Blocked::new()?;
        Ok(Self { invoker: Invoker::find()?, signal_mask: blocked.mask_before, signals: blocked.queue()? })
    }

    /// Fails with [`Interrupted`]. Ctrl-Z is passed over, since nobody would watch a trial meanwhile.
    pub fn check(&self) -> Result<()> {
        while let Some(signal) = self.signals.read_signal()? {
            ensure!([libc::SIGCHLD, libc::SIGTSTP].contains(&(signal.ssi_signo as i32)), Interrupted);
        }
        Ok(())
    }

    /// With the invoker's rights.
    pub fn start(&self, command: Command) -> Result<Job> {
        Job::start(command, self.invoker.as_ref(), self.signal_mask)
    }
}
