//! Starting the command of `gcprobe -- CMD`.

use std::{
    ffi::OsString,
    io::{self, PipeWriter, Read, Write},
    os::unix::process::CommandExt,
    process::Command,
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::SigSet,
    unistd::{ForkResult, fork},
};

use super::credentials::Invoker;

/// A child that waits to become the command. If this is dropped first, the command never runs.
pub struct Launch {
    pub pid: i32,
    go: PipeWriter,
}

impl Launch {
    /// Call this before any thread is started. The command gets `signal_mask`.
    pub fn prepare(
        words: &[OsString],
        invoker: Option<&Invoker>,
        signal_mask: SigSet,
        stdout_to_stderr: bool,
    ) -> Result<Self> {
        let (program, arguments) = words.split_first().context("no command after `--`")?;
        let mut command = Command::new(program);
        command.args(arguments);
        if stdout_to_stderr {
            command.stdout(io::stderr());
        }
        invoker.inspect(|invoker| invoker.set_environment(&mut command));
        let (mut wait, go) = io::pipe()?;
        // SAFETY: there is one thread, so the child may allocate and take locks.
        if let ForkResult::Parent { child } = unsafe { fork() }.context("cannot start a process")? {
            return Ok(Self { pid: child.as_raw(), go });
        }
        drop(go);
        if wait.read_exact(&mut [0]).is_err() {
            std::process::exit(1);
        }
        let error = invoker
            .map_or(Ok(()), |invoker| invoker.credentials.assume())
            .and_then(|()| Ok(signal_mask.thread_set_mask()?))
            .map_or_else(|error| error, |()| command.exec());
        // The statuses that a shell gives.
        let (status, remedy) = match error.kind() {
            io::ErrorKind::NotFound => (127, "give its full path, since sudo changes PATH"),
            _ => (126, "check that it is a program which the invoking user may run"),
        };
        eprintln!("gcprobe: cannot run {program:?}: {error}; {remedy}");
        std::process::exit(status)
    }

    pub fn start(mut self) -> Result<()> {
        self.go.write_all(&[1]).context("the command's process died before it started")
    }
}
