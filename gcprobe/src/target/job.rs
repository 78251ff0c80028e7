//! A command that runs unattended, in a process group of its own, and is ended if it is dropped early.

use std::{
    fs::File,
    io::{self, Seek},
    os::{
        fd::OwnedFd,
        unix::{fs::FileExt, process::CommandExt},
    },
    process::{Child, Command, ExitStatus},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::sys::signal::SigSet;
use procfs::process::Status;
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open, set_parent_process_death_signal},
};

use super::{credentials::Invoker, descendants::Descendants, process::read_proc};

const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(2);

pub struct Job {
    child: Child,
    exit: OwnedFd,
    is_reaped: bool,
    descendants: Descendants,
    family: Vec<i32>,
    pub started: Instant,
    output: File,
    errors: File,
}

impl Job {
    pub fn start(mut command: Command, invoker: Option<&Invoker>, signal_mask: SigSet) -> Result<Self> {
        let (output, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.process_group(0).stdout(output.try_clone()?).stderr(errors.try_clone()?);
        invoker.inspect(|invoker| invoker.set_environment(&mut command));
        let credentials = invoker.map(|invoker| invoker.credentials.clone());
        let prepare = move || {
            credentials.iter().try_for_each(|credentials| credentials.assume())?;
            set_parent_process_death_signal(Some(Signal::TERM))?;
            Ok(signal_mask.thread_set_mask()?)
        };
        // SAFETY: it makes system calls and one allocation, which the C library allows after its `fork`.
        let spawned = unsafe { command.pre_exec(prepare) }.spawn();
        let child =
            spawned.with_context(|| format!("cannot run {:?}; give its full path", command.get_program()))?;
        Ok(Self {
            started: Instant::now(),
            exit: pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?,
            family: vec![child.id() as i32],
            child,
            is_reaped: false,
            descendants: Descendants::default(),
            output,
            errors,
        })
    }

    fn ends_within(&self, time: Duration) -> bool {
        poll(&mut [PollFd::new(&self.exit, PollFlags::IN)], time.try_into().ok().as_ref()) == Ok(1)
    }

    /// `None` if it still runs after this time.
    pub fn wait(&mut self, time: Duration) -> io::Result<Option<ExitStatus>> {
        self.is_reaped = self.ends_within(time);
        self.is_reaped.then(|| self.child.wait()).transpose()
    }

    /// Of all its processes, without mapped files.
    pub fn resident_bytes(&mut self) -> u64 {
        let children = self.descendants.find_new(|pid| self.family.contains(&pid));
        self.family.extend(children);
        let mut kilobytes = 0;
        self.family.retain(|pid| {
            let status = read_proc::<Status>(format!("/proc/{pid}/status"));
            status.map(|status| kilobytes += status.rssanon.unwrap_or(0)).is_ok()
        });
        1024 * kilobytes
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        // Until it is reaped, the id cannot be another group's.
        if !self.is_reaped {
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
    }

    /// All that it has printed, from the start.
    pub fn output(&self) -> io::Result<File> {
        let mut output = self.output.try_clone()?;
        output.rewind().map(|()| output)
    }

    pub fn last_output_line(&self) -> String {
        last_line(&self.output)
    }

    pub fn last_error_line(&self) -> String {
        last_line(&self.errors)
    }
}

fn last_line(file: &File) -> String {
    let mut tail = [0; 1024];
    let start = file.metadata().map_or(0, |metadata| metadata.len().saturating_sub(tail.len() as u64));
    let length = file.read_at(&mut tail, start).unwrap_or(0);
    String::from_utf8_lossy(&tail[..length]).trim_end().lines().next_back().unwrap_or("").to_owned()
}

impl Drop for Job {
    fn drop(&mut self) {
        self.signal(Signal::TERM);
        self.ends_within(TIME_TO_CLEAN_UP);
        self.kill();
        let _ = self.child.wait();
    }
}
