//! What `tune` has changed in a process. It is written before each change, so that it outlasts `kill -9`.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::ErrorKind,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::{command::tune::rules::Knob, target::Process};

/// Emptied at boot, which no process outlasts either.
const DIRECTORY: &str = "/run/gcprobe-tune";

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub knob: String,
    pub original: String,
    /// The last that was judged. It differs from `value` during a trial.
    pub kept: String,
    /// The last that was asked for.
    pub value: String,
}

pub struct Journal {
    directory: PathBuf,
    /// Keeps a second `tune` away from the process.
    _lock: File,
    /// In the order of their first change.
    pub entries: Vec<Entry>,
}

/// The same from every pid namespace that shares the directory.
fn identity(process: &Process) -> Result<String> {
    let namespace = fs::metadata(process.path("ns/pid"))?.ino();
    Ok(format!("{namespace}-{}-{}", process.inner_pid()?, process.start_ticks()?))
}

/// Of processes that have exited. Only those of gcprobe's own pid namespace can be told.
fn remove_stale() -> Option<()> {
    let start = format!("{}-", fs::metadata("/proc/self/ns/pid").ok()?.ino());
    for journal in fs::read_dir(DIRECTORY).ok()?.flatten() {
        if let Some((pid, _)) =
            journal.file_name().to_str()?.strip_prefix(&start).and_then(|rest| rest.split_once('-'))
            && !Path::new("/proc").join(pid).exists()
        {
            let _ = fs::remove_dir_all(journal.path());
        }
    }
    Some(())
}

impl Journal {
    pub fn open(process: &Process) -> Result<Self> {
        remove_stale();
        let directory = Path::new(DIRECTORY).join(identity(process)?);
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&directory);
        let lock = (created.and_then(|()| File::open(&directory)))
            .with_context(|| format!("cannot keep a journal in {DIRECTORY}; make it writable"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another gcprobe is tuning process {}; end it first", process.pid())
            }
            locked => locked?,
        }
        let path = directory.join("changes.json");
        let entries = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            text => {
                serde_json::from_slice(&text?).with_context(|| format!("{path:?} is damaged; remove it"))?
            }
        };
        Ok(Self { directory, _lock: lock, entries })
    }

    pub fn find(&self, knob: &Knob) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.knob == knob.to_string())
    }

    /// Call this before the change.
    pub fn intend(&mut self, knob: &Knob, old: &str, new: &str) -> Result<()> {
        match self.entries.iter_mut().find(|entry| entry.knob == knob.to_string()) {
            Some(entry) => entry.value = new.into(),
            None => self.entries.push(Entry {
                knob: knob.to_string(),
                original: old.into(),
                kept: old.into(),
                value: new.into(),
            }),
        }
        self.save()
    }

    /// Call this once the knob has a value that is to stay.
    pub fn settle(&mut self, knob: &Knob, value: &str) -> Result<()> {
        self.entries
            .iter_mut()
            .filter(|entry| entry.knob == knob.to_string())
            .for_each(|entry| (entry.kept, entry.value) = (value.into(), value.into()));
        self.entries.retain(|entry| entry.knob != knob.to_string() || entry.original != value);
        self.save()
    }

    fn save(&self) -> Result<()> {
        let draft = self.directory.join("draft");
        fs::write(&draft, serde_json::to_vec(&self.entries)?)
            .and_then(|()| fs::rename(&draft, self.directory.join("changes.json")))
            .with_context(|| format!("cannot write the journal in {DIRECTORY}; make room there"))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if self.entries.is_empty() {
            let _ = fs::remove_dir_all(&self.directory);
        }
    }
}
