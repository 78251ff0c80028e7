//! Runs the command once, and ends a run that takes too much memory or time.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fmt::{self, Display},
    fs,
    path::Path,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use procfs::{Current, Meminfo};

use crate::{
    command::tune::{host::Host, rules::Rules},
    profile::{Profile, Report},
    recording::{self, Cut, Replay},
    target::job::Job,
    view::bytes,
};

const POLL: Duration = Duration::from_millis(20);
/// A trial may take this many times as long as the slowest run without it, and this much more.
const SLOWEST: (u32, Duration) = (5, Duration::from_secs(10));

/// The command did not run to a good end, which under trial is the change's fault.
#[derive(Debug)]
pub struct BadRun(pub String);

impl Display for BadRun {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        output.write_str(&self.0)
    }
}

pub struct Run {
    pub job: Job,
    pub status: ExitStatus,
    pub time: Duration,
}

pub struct Launcher<'a> {
    pub words: &'a [OsString],
    pub rules: &'a Rules,
    pub host: &'a Host,
    /// The most memory and time that a run without the change under trial has taken.
    pub usual: (u64, Duration),
}

/// What the machine, and each control group around gcprobe, can still give.
fn free_memory() -> Result<u64> {
    let machine = Meminfo::current().map(|memory| memory.mem_available.unwrap_or(memory.mem_free))?;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own =
        format!("/sys/fs/cgroup{}", groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or(""));
    Ok(Path::new(&own).ancestors().filter_map(room_in).fold(machine, u64::min))
}

/// `None` without a limit. Cached files count as room, since they give way.
fn room_in(group: &Path) -> Option<u64> {
    let read = |name| fs::read_to_string(group.join(name)).ok();
    let limit: u64 = read("memory.max")?.trim().parse().ok()?;
    let held = read("memory.stat")?.lines().find_map(|line| line.strip_prefix("anon ")?.parse().ok())?;
    Some(limit.saturating_sub(held))
}

impl Launcher<'_> {
    pub fn run(&mut self, variables: &BTreeMap<String, String>, is_trial: bool) -> Result<Run> {
        let Some((program, arguments)) = self.words.split_first() else { bail!("no command after `--`") };
        let mut command = Command::new(program);
        command.args(arguments).envs(variables).stdin(Stdio::null());
        self.finish(self.host.start(command)?, is_trial)
    }

    /// A gcprobe of its own starts the command, as that takes a process with one thread.
    pub fn profile(
        &mut self,
        variables: &BTreeMap<String, String>,
        is_trial: bool,
        collect: &str,
    ) -> Result<Report> {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join("recording");
        let mut command = Command::new(env::current_exe()?);
        command.args(["--addresses", "--output=/dev/null", "--collect", collect, "--record"]).arg(&path);
        command.args(self.rules.sample_duration.map(|time| format!("--duration={}ms", time.as_millis())));
        let until = self.rules.until.as_ref();
        command.args(until.map(|until| format!("--start-when={}%{}", until.file.display(), until.text)));
        command.arg("--").args(self.words).envs(variables).stdin(Stdio::null());
        self.finish(Job::start(command, None, self.host.signal_mask)?, is_trial)?;
        let mut replay = Replay::new(Profile::new(true), Cut::default());
        recording::read(&path, true, |entry| replay.add(entry))?;
        let report = replay.report();
        ensure!(report.duration_ns > 0, "the command ended before anything was measured; check until=");
        Ok(report)
    }

    fn finish(&mut self, job: Job, is_trial: bool) -> Result<Run> {
        let (memory, time) = self.usual;
        let allowed = memory + free_memory()?.saturating_sub(memory) / 3;
        let limits = (self.rules.memory_limit.unwrap_or(allowed), time * SLOWEST.0 + SLOWEST.1);
        let (run, peak) = self.wait(job, if is_trial { limits } else { (u64::MAX, Duration::MAX) })?;
        ensure!(
            run.status.success(),
            BadRun(format!("the command failed ({}): {}", run.status, run.job.last_error_line()))
        );
        if !is_trial {
            self.usual = (memory.max(peak), time.max(run.time));
        }
        Ok(run)
    }

    /// Also returns the most memory that it was seen to take.
    pub fn wait(&self, mut job: Job, (most_bytes, longest): (u64, Duration)) -> Result<(Run, u64)> {
        let mut peak = 0;
        loop {
            if let Some(status) = job.wait(POLL)? {
                return Ok((Run { time: job.started.elapsed(), job, status }, peak));
            }
            self.host.check()?;
            peak = peak.max(job.resident_bytes());
            if peak > most_bytes {
                job.kill();
                bail!(BadRun(format!("the command took over {} of memory", bytes(most_bytes))));
            }
            ensure!(
                job.started.elapsed() < longest,
                BadRun(format!("a command took over {} s", longest.as_secs()))
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_others_hold_in_a_control_group_is_no_room() {
        let group = tempfile::tempdir().unwrap();
        fs::write(group.path().join("memory.stat"), "anon 700\nfile 200\nanon_thp 0\n").unwrap();
        for (limit, room) in [("max\n", None), ("1000\n", Some(300))] {
            fs::write(group.path().join("memory.max"), limit).unwrap();
            assert_eq!(room_in(group.path()), room);
        }
    }
}
