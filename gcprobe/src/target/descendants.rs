//! Finds the children of watched processes by looking, where no tracer reports them.

use std::{collections::HashMap, fs, path::Path};

use procfs::process::Status;

use super::process::{numbered_entries, read_proc};

/// Past this many new ids, listing all processes is quicker than trying each id.
const MOST_IDS_TO_TRY: i32 = 512;

#[derive(Default)]
pub struct Descendants {
    /// The newest id that has been looked at.
    newest: Option<i32>,
    /// Ids that were handed out but did not show yet, and children still inside `vfork`.
    look_again: Vec<i32>,
}

impl Descendants {
    /// Processes that descend from the family and are not in it. The first call looks at all processes.
    pub fn find_new(&mut self, in_family: impl Fn(i32) -> bool) -> Vec<i32> {
        let newest = newest_id();
        let fresh: Vec<i32> = match (self.newest, newest) {
            (Some(old), Some(new)) if (0..=MOST_IDS_TO_TRY).contains(&(new - old)) => {
                (old + 1..=new).collect()
            }
            _ => numbered_entries(Path::new("/proc")),
        };
        self.newest = newest;
        let retries = std::mem::take(&mut self.look_again);
        let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
        for (pid, is_fresh) in
            fresh.iter().map(|&pid| (pid, true)).chain(retries.iter().map(|&pid| (pid, false)))
        {
            match read_proc::<Status>(format!("/proc/{pid}/status")) {
                Ok(status) if status.tgid == pid && !in_family(pid) && !is_ours(&status) => {
                    children.entry(status.ppid).or_default().push(pid);
                }
                Err(_) if is_fresh => self.look_again.push(pid),
                _ => {}
            }
        }
        let mut parents: Vec<i32> = children.keys().copied().filter(|&parent| in_family(parent)).collect();
        let mut found = Vec::new();
        while let Some(parent) = parents.pop() {
            for child in children.remove(&parent).unwrap_or_default() {
                if share_memory(parent, child) {
                    self.look_again.push(child);
                } else if !found.contains(&child) {
                    found.push(child);
                    parents.push(child);
                }
            }
        }
        found
    }
}

/// gcprobe may itself descend from the target, and its tracer reports the processes that it traces.
fn is_ours(status: &Status) -> bool {
    [status.tgid, status.tracerpid].contains(&(std::process::id() as i32))
}

fn newest_id() -> Option<i32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().nth(4)?.parse().ok()
}

/// A child of `vfork` runs in its parent's memory, and under its parent's probes, until it execs.
pub(super) fn share_memory(parent: i32, child: i32) -> bool {
    const KCMP_VM: i32 = 1;
    // SAFETY: this comparison takes numbers only.
    unsafe { libc::syscall(libc::SYS_kcmp, parent, child, KCMP_VM, 0, 0) == 0 }
}
