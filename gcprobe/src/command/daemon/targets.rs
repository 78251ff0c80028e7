//! Keeps a run going for each process that a watch selects.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Result, ensure};

use super::{
    Shared,
    config::Config,
    keeper::Keeper,
    log,
    metrics::{Step, WatchMetrics},
    run::Run,
};
use crate::{
    event::{Name, ProcessKey},
    session::Apart,
    target::{Process, candidate::Candidate},
};

/// The open recordings, which cannot be removed, together take at most one part in this many of `max_size`.
const OPEN_PARTS: u64 = 4;

pub struct Targets {
    pub probes: Apart,
    shared: Arc<Shared>,
    keeper: Keeper,
    watches: HashMap<Name, Arc<WatchMetrics>>,
    /// Also those whose last events are still to come.
    runs: HashMap<ProcessKey, Run>,
    by_pid: HashMap<i32, ProcessKey>,
}

impl Targets {
    pub fn start(shared: Arc<Shared>) -> Result<Self> {
        let mut targets = Self {
            probes: Apart::start(&shared.config().fixed.settings())?,
            keeper: Keeper::start(shared.clone())?,
            shared,
            watches: HashMap::new(),
            runs: HashMap::new(),
            by_pid: HashMap::new(),
        };
        targets.follow_config().map(|()| targets)
    }

    pub fn count(&self) -> usize {
        self.by_pid.len()
    }

    /// Ends the runs that their watch no longer selects.
    pub fn follow_config(&mut self) -> Result<()> {
        let config = self.shared.config();
        for pid in self.by_pid.keys().copied().collect::<Vec<_>>() {
            if self.watch_of(pid) != selecting(&config, pid) {
                self.end(pid)?;
            }
        }
        for (_, metrics) in
            self.watches.extract_if(|name, _| config.watches.iter().all(|watch| watch.name != *name))
        {
            self.shared.metrics.remove_watch(&metrics)?;
        }
        for watch in &config.watches {
            if !self.watches.contains_key(&watch.name) {
                self.watches
                    .insert(watch.name.clone(), Arc::new(self.shared.metrics.add_watch(&watch.name)?));
            }
        }
        self.keeper.rotate_soon();
        Ok(())
    }

    fn watch_of(&self, pid: i32) -> Option<Name> {
        Some(self.runs.get(self.by_pid.get(&pid)?)?.watch.clone())
    }

    pub fn consider(&mut self, pid: i32, has_just_started: bool) -> Result<()> {
        if !self.by_pid.contains_key(&pid) {
            self.attach(pid, has_just_started)
        } else if has_just_started {
            self.attend_to_gone()
        } else {
            Ok(())
        }
    }

    /// A run goes on through an `exec` if its watch selects the new program too.
    fn attach(&mut self, pid: i32, late: bool) -> Result<()> {
        let config = self.shared.config();
        let Some(watch) = selecting(&config, pid) else { return self.end(pid) };
        if self.watch_of(pid).is_some_and(|earlier| earlier != watch) {
            self.end(pid)?;
        }
        let metrics = self.watches[&watch].clone();
        // It cannot be opened in the middle of an `exec`.
        let process = Process::open(pid).or_else(|_| Process::open(pid));
        // Until it was opened, it could become another program. That one will be looked at in its turn.
        if selecting(&config, pid).as_ref() != Some(&watch) || process.as_ref().is_ok_and(Process::is_gone) {
            return self.end(pid);
        }
        let fail = |what: &str, error: anyhow::Error| {
            metrics.count_failure(Step::Attach);
            log::warning(&format!("pid {pid} of watch {watch} is {what}: {error:#}"));
        };
        let key = match process.and_then(|process| self.probes.watch(process, late)) {
            Ok((key, outcome)) => {
                outcome.unwrap_or_else(|error| fail("not measured in full", error));
                key
            }
            Err(error) => {
                if selecting(&config, pid).is_some() {
                    fail("not measured", error);
                }
                return self.end(pid);
            }
        };
        if self.by_pid.insert(pid, key).is_none() {
            metrics.targets.inc();
            self.runs.insert(key, Run::start(self.shared.clone(), watch.clone(), metrics, pid));
        }
        self.deliver();
        log::info(&format!("attached to {}, pid {pid}, for watch {watch}", self.runs[&key].describe()));
        Ok(())
    }

    fn end(&mut self, pid: i32) -> Result<()> {
        let Some(key) = self.by_pid.remove(&pid) else { return Ok(()) };
        self.runs[&key].metrics.targets.dec();
        self.probes.end(pid)
    }

    pub fn attend_to_gone(&mut self) -> Result<()> {
        for (pid, has_exited) in self.probes.gone()? {
            if has_exited { self.end(pid)? } else { self.attach(pid, true)? }
        }
        Ok(())
    }

    pub fn deliver(&mut self) {
        for (key, event) in self.probes.events() {
            if let Some(run) = self.runs.get_mut(&key) {
                run.hear(event);
            }
        }
    }

    pub fn tick(&mut self) -> Result<()> {
        ensure!(self.keeper.is_alive(), "the thread that saves runs has died; please report it");
        self.attend_to_gone()?;
        let over = self.probes.tick();
        self.deliver();
        over.iter().filter_map(|key| self.runs.remove(key)).for_each(|run| self.keeper.save(run));
        self.runs.values_mut().for_each(Run::tick);
        Ok(())
    }

    /// Gives a process that runs for long a new run, so that it has reports, and its old files can go.
    pub fn split_long_runs(&mut self) -> Result<()> {
        let config = self.shared.config();
        let most_bytes = config.max_size / OPEN_PARTS / self.count().max(1) as u64;
        let long =
            self.by_pid.iter().filter(|(_, key)| self.runs[key].is_over(config.split_after, most_bytes));
        for pid in long.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            self.end(pid)?;
            self.attach(pid, false)?;
        }
        self.keeper.rotate_soon();
        Ok(())
    }

    pub fn end_all(&mut self) -> Result<()> {
        self.by_pid.keys().copied().collect::<Vec<_>>().into_iter().try_for_each(|pid| self.end(pid))
    }

    /// Saves the runs as they are, and waits for the disk.
    pub fn finish(mut self) {
        self.deliver();
        self.runs.into_values().for_each(|run| self.keeper.save(run));
        self.keeper.finish();
    }
}

/// The first watch that does.
fn selecting(config: &Config, pid: i32) -> Option<Name> {
    let process = Candidate::new(pid);
    let watch = config.watches.iter().find(|watch| watch.selects(&process))?;
    process.can_be_target().then(|| watch.name.clone())
}
