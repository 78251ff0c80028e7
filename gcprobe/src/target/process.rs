//! One program running in one process.

use std::{
    fs::{self, File},
    io,
    ops::Range,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::{FileExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use nix::time::{ClockId, clock_getcpuclockid};
use procfs::{
    FromRead,
    process::{MMPermissions, MMapPath, MemoryMaps, Stat, Status},
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal},
};

/// A process as it was when opened: an `exec` ends it, as does an exit.
pub struct Process {
    pid: i32,
    pidfd: OwnedFd,
    /// Bound to the address space, so it also tells when that has been replaced.
    memory: File,
}

/// An executable mapping.
#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub file_offset: u64,
    /// Device and inode, for a mapped file.
    pub file: Option<((i32, i32), u64)>,
    /// The file's name without its directory, or the kernel's name, such as `[vdso]`.
    pub name: String,
}

impl Process {
    pub fn open(pid: i32) -> Result<Self> {
        let id = Pid::from_raw(pid).context("a process id must be positive")?;
        let pidfd = match pidfd_open(id, PidfdFlags::empty()) {
            Ok(pidfd) => pidfd,
            Err(error) => match read_proc::<Status>(format!("/proc/{pid}/status")) {
                Ok(Status { tgid, .. }) if tgid != pid => {
                    bail!(
                        "{pid} is a thread of process {tgid}; use --pid {tgid}, which covers all its threads"
                    )
                }
                _ if error == Errno::SRCH => {
                    bail!("no such process: {pid}; look the id up with `pgrep -a NAME`")
                }
                _ => return Err(error).with_context(|| format!("cannot open process {pid}")),
            },
        };
        let memory = File::open(format!("/proc/{pid}/mem"));
        if memory.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            bail!("no permission to read process {pid}; run gcprobe as root, with sudo");
        }
        match memory.map(|memory| Self { pid, pidfd, memory }) {
            Ok(process) if !process.is_gone() => Ok(process),
            _ => bail!("process {pid} has exited or is a kernel thread; choose a running program"),
        }
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    pub fn path(&self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.pid).into()
    }

    /// Becomes readable when the process exits.
    pub fn exit_signal(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    pub fn has_exited(&self) -> bool {
        poll(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }

    /// Whether the program has ended, by `exec` or by exit.
    pub fn is_gone(&self) -> bool {
        // A live address space fails this read; a dead one is at its end.
        matches!(self.memory.read_at(&mut [0], 0), Ok(0))
    }

    pub fn read<T: bytemuck::Pod>(&self, address: u64) -> io::Result<T> {
        let mut value = T::zeroed();
        self.memory.read_exact_at(bytemuck::bytes_of_mut(&mut value), address)?;
        Ok(value)
    }

    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(pidfd_send_signal(&self.pidfd, signal)?)
    }

    pub fn status(&self) -> Result<Status> {
        read_proc(self.path("status"))
    }

    /// The id by which the process knows itself, in its own pid namespace.
    pub fn inner_pid(&self) -> Result<i32> {
        Ok(self.status()?.nspid.and_then(|ids| ids.last().copied()).unwrap_or(self.pid))
    }

    pub fn command(&self) -> String {
        read_name(&self.path("comm"))
    }

    pub fn threads(&self) -> Vec<i32> {
        numbered_entries(&self.path("task"))
    }

    pub fn thread_name(&self, tid: i32) -> String {
        read_name(&self.path(&format!("task/{tid}/comm")))
    }

    /// How often a thread has been given a CPU.
    pub fn thread_switches(&self, tid: i32) -> Option<u64> {
        self.scheduler_counts(tid)?.get(2).copied()
    }

    /// How long a thread has run or waited for a CPU.
    pub fn thread_busy_ns(&self, tid: i32) -> Option<u64> {
        Some(self.scheduler_counts(tid)?.iter().take(2).sum())
    }

    fn scheduler_counts(&self, tid: i32) -> Option<Vec<u64>> {
        let statistics = fs::read_to_string(self.path(&format!("task/{tid}/schedstat"))).ok()?;
        statistics.split_whitespace().map(|count| count.parse().ok()).collect()
    }

    pub fn cpu_time(&self) -> Option<Duration> {
        Some(clock_getcpuclockid(nix::unistd::Pid::from_raw(self.pid)).ok()?.now().ok()?.into())
    }

    /// Since the boot. With the id, it tells a process from all others.
    pub fn start_ticks(&self) -> Result<u64> {
        Ok(read_proc::<Stat>(self.path("stat"))?.starttime)
    }

    pub fn started(&self) -> Result<SystemTime> {
        let ticks = self.start_ticks()?;
        let after_boot = Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64);
        let uptime = Duration::from(ClockId::CLOCK_BOOTTIME.now()?);
        Ok(SystemTime::now() - uptime.saturating_sub(after_boot))
    }

    /// In address order.
    pub fn executable_mappings(&self) -> Result<Vec<Mapping>> {
        let maps = read_proc::<MemoryMaps>(self.path("maps"))?;
        let executable = maps.into_iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE));
        Ok(executable
            .map(|map| Mapping {
                range: map.address.0..map.address.1,
                file_offset: map.offset,
                file: (map.inode != 0).then_some((map.dev, map.inode)),
                name: match map.pathname {
                    MMapPath::Path(path) => {
                        let name = path.file_name().unwrap_or_default().to_string_lossy();
                        name.trim_end_matches(" (deleted)").to_owned()
                    }
                    MMapPath::Vdso => "[vdso]".to_owned(),
                    MMapPath::Other(name) => format!("[{name}]"),
                    _ => String::new(),
                },
            })
            .collect())
    }

    /// Opens the very file that is mapped, even if its path now names another.
    pub fn open_mapped_file(&self, mapping: &Mapping) -> io::Result<File> {
        let Range { start, end } = mapping.range;
        let path = self.path(&format!("map_files/{start:x}-{end:x}"));
        // Opening a device can have effects of its own.
        if !fs::metadata(&path)?.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        open_at_once(&path)
    }
}

/// A FIFO, or the owner's lease on a file, would otherwise hold the opening up.
pub fn open_at_once(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Names in these files are the target's, and need not be UTF-8.
pub(super) fn read_proc<T: FromRead>(path: impl AsRef<Path>) -> Result<T> {
    let path = path.as_ref();
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(T::from_read(String::from_utf8_lossy(&bytes).as_bytes())?)
}

pub(super) fn numbered_entries(directory: &Path) -> Vec<i32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

fn read_name(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).trim_end_matches('\n').to_owned()
}
