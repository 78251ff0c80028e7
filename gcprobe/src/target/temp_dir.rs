//! The target's own `/tmp`, where it may have planted anything.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::PathBuf,
};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, open, openat, openat2, unlinkat};

use super::{Process, credentials::Credentials, process::open_at_once};

/// Stays usable after the process and its namespaces have gone.
pub struct TempDir {
    directory: OwnedFd,
    pub owner: Credentials,
    pub inner_pid: i32,
}

/// A name in the directory, held without having been opened.
pub struct Entry {
    handle: File,
    pub metadata: std::fs::Metadata,
}

impl TempDir {
    pub fn of(process: &Process) -> Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = open(process.path("root"), flags, Mode::empty())?;
        let directory = openat2(root, "tmp", flags, Mode::empty(), ResolveFlags::IN_ROOT)
            .context("cannot open the target's /tmp")?;
        let status = process.status()?;
        let owner = Credentials { uid: status.euid, gid: status.egid, groups: status.groups };
        Ok(Self { directory, owner, inner_pid: process.inner_pid()? })
    }

    pub fn perf_map_name(&self) -> String {
        format!("perf-{}.map", self.inner_pid)
    }

    /// Never follows a link. An entry that neither the target's user nor root owns is an error.
    pub fn entry(&self, name: &str) -> io::Result<Entry> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = File::from(openat(&self.directory, name, flags, Mode::empty())?);
        let metadata = handle.metadata()?;
        if ![self.owner.uid, 0].contains(&metadata.uid()) {
            return Err(io::Error::other("it belongs to another user"));
        }
        Ok(Entry { handle, metadata })
    }

    pub fn create_empty(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(openat(&self.directory, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    /// As the target's user, who needs no capability for it.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        self.owner.act(|| Ok(unlinkat(&self.directory, name, AtFlags::empty())?))
    }
}

impl Entry {
    /// Valid while the entry is held.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd()).into()
    }

    pub fn open_regular_file(&self) -> io::Result<File> {
        // A second link could be the target's way to a file that only root may read.
        if !self.metadata.is_file() || self.metadata.nlink() > 1 {
            return Err(io::Error::other("it is not a plain file"));
        }
        open_at_once(&self.path())
    }
}
