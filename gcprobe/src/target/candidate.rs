//! What can be told of a process without opening it. Each part is read when first asked for.

use std::{cell::OnceCell, fs::File, io::Read, path::Path};

use procfs::process::Status;

use super::{
    descendants::share_memory,
    process::{numbered_entries, read_proc},
};

/// Matching takes time by the byte, for which the targets' records wait, and any user can make megabytes.
const LONGEST_ENTRY: u64 = 256 << 10;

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
        let (file, mut bytes) = (File::open(format!("/proc/{}/{entry}", self.pid)), Vec::new());
        let length = file.and_then(|file| file.take(LONGEST_ENTRY).read_to_end(&mut bytes));
        // The cut must not pass for the end.
        let rest = if length.is_ok_and(|length| length as u64 == LONGEST_ENTRY) { "…" } else { "" };
        String::from_utf8_lossy(&bytes).into_owned() + rest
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

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_huge_command_line_is_cut() {
        let mut command = Command::new("sh");
        command.args(["-c", "echo; read line"]).args(vec!["a".repeat(100_000); 5]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let line = Candidate::new(child.id() as i32).command_line().to_owned();
        child.wait().unwrap();
        assert!(line.starts_with("sh -c echo") && line.ends_with("a…") && line.len() < 300_000);
    }
}
