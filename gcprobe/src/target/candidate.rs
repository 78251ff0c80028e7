//! What can be told of a process without opening it. Each part is read when first asked for.

use std::{cell::OnceCell, fs, path::Path};

use procfs::process::Status;

use super::{
    descendants::share_memory,
    process::{numbered_entries, read_proc},
};

pub struct Candidate {
    pid: i32,
    command_line: OnceCell<String>,
    cgroups: OnceCell<String>,
    status: OnceCell<Option<Status>>,
}

impl Candidate {
    pub fn all_pids() -> Vec<i32> {
        numbered_entries(Path::new("/proc"))
    }

    pub fn new(pid: i32) -> Self {
        Self { pid, command_line: OnceCell::new(), cgroups: OnceCell::new(), status: OnceCell::new() }
    }

    fn read(&self, entry: &str) -> String {
        String::from_utf8_lossy(&fs::read(format!("/proc/{}/{entry}", self.pid)).unwrap_or_default()).into()
    }

    fn status(&self) -> Option<&Status> {
        self.status.get_or_init(|| read_proc(format!("/proc/{}/status", self.pid)).ok()).as_ref()
    }

    /// Its words with spaces between them. Empty for a kernel thread, and for a process that has exited.
    pub fn command_line(&self) -> &str {
        self.command_line
            .get_or_init(|| self.read("cmdline").trim_end_matches('\0').replace(['\0', '\n'], " "))
    }

    /// Its path in each hierarchy.
    pub fn cgroups(&self) -> impl Iterator<Item = &str> {
        self.cgroups.get_or_init(|| self.read("cgroup")).lines().filter_map(|line| line.splitn(3, ':').nth(2))
    }

    pub fn effective_uid(&self) -> Option<u32> {
        self.status().map(|status| status.euid)
    }

    /// Not so for gcprobe and its helpers, nor for a child that still runs in its parent's memory.
    pub fn can_be_target(&self) -> bool {
        let own = std::process::id() as i32;
        let is_other = |status: &Status| {
            status.tgid == self.pid
                && self.pid != own
                && status.ppid != own
                && !share_memory(status.ppid, self.pid)
        };
        !self.command_line().is_empty() && self.status().is_some_and(is_other)
    }
}
