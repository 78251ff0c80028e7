//! The knobs of a running JVM. Each change goes through the journal.

use anyhow::{Context, Result, bail, ensure};

use super::journal::{Entry, Journal};
use crate::{
    command::{
        say,
        tune::{rounds::print, rules::Knob},
    },
    runtime::jvm_control::Control,
    target::Process,
    view::printable,
};

pub struct Knobs {
    pub jvm: Control,
    journal: Journal,
}

impl Knobs {
    pub fn open(process: Process) -> Result<Self> {
        let jvm = Control::open(process)?;
        Ok(Self { journal: Journal::open(&jvm.process)?, jvm })
    }

    /// `None` for a field that only the agent could read, unless it may be loaded.
    pub fn value(&self, knob: &Knob, may_load_agent: bool) -> Result<Option<String>> {
        let value = match (knob, knob.constant(), self.journal.find(knob)) {
            (_, Some(constant), None) => constant.original().into(),
            (_, Some(_), Some(entry)) if !may_load_agent => entry.value.clone(),
            (Knob::Field { .. }, ..) if !may_load_agent => return Ok(None),
            (Knob::Field { class, name, kind }, ..) => {
                self.jvm.access_field(class, name, *kind, None).with_context(|| knob.name())?
            }
            (Knob::Flag { name, .. }, ..) => {
                let flag =
                    self.jvm.flags()?.remove(name).with_context(|| format!("this JVM has no flag {name}"))?;
                ensure!(
                    flag.is_manageable,
                    "{knob} cannot change while the JVM runs; tune it by relaunch, with -- CMD"
                );
                flag.value
            }
            (Knob::Variable { .. }, ..) => {
                bail!("{knob} is read only at the start; tune it by relaunch, with -- CMD")
            }
        };
        Ok(Some(value))
    }

    fn write(&self, knob: &Knob, value: &str) -> Result<()> {
        match knob {
            Knob::Flag { name, .. } => self.jvm.set_flag(name, value),
            Knob::Field { class, name, kind } => {
                self.jvm.access_field(class, name, *kind, Some(value)).map(drop)
            }
            Knob::Variable { .. } => bail!("{knob} is read only at the start"),
        }
    }

    /// Returns why the JVM refused, if it did. It is then as before.
    pub fn change(&mut self, knob: &Knob, old: &str, new: &str) -> Result<Option<String>> {
        let was_changed = self.journal.find(knob).is_some();
        self.journal.intend(knob, old, new)?;
        let Err(refusal) = self.write(knob, new) else { return Ok(None) };
        // A request that was not answered may yet be carried out.
        if was_changed || refusal.is::<std::io::Error>() {
            self.restore(knob, old)?;
        } else {
            self.journal.settle(knob, old)?;
        }
        Ok(Some(format!("{refusal:#}")))
    }

    /// Call this once a change has proved itself and is in force.
    pub fn keep(&mut self, knob: &Knob, value: &str) -> Result<()> {
        self.journal.settle(knob, value)
    }

    /// A run that was killed leaves its trial in force, which must not pass for a change that was kept.
    pub fn end_abandoned_trial(&mut self) -> Result<()> {
        for Entry { knob, kept, value, .. } in self.journal.entries.clone() {
            if kept != value {
                let knob: Knob = knob.parse()?;
                self.restore(&knob, &kept)?;
                say(&format!(
                    "reverted an earlier run's unfinished trial, {}: {value} -> {kept}",
                    knob.name()
                ));
            }
        }
        Ok(())
    }

    pub fn restore(&mut self, knob: &Knob, value: &str) -> Result<()> {
        let written = self.write(knob, value);
        let pid = self.jvm.process.pid();
        if !self.jvm.process.is_gone() {
            written.with_context(|| {
                format!("cannot revert {}; try `gcprobe tune --pid {pid} --revert`", knob.name())
            })?;
        }
        self.journal.settle(knob, value)
    }

    /// The changes that any run of `tune` has kept.
    pub fn kept(&self) -> impl Iterator<Item = (Knob, &str)> {
        let changed = self.journal.entries.iter().filter(|entry| entry.kept != entry.original);
        changed.filter_map(|entry| Some((entry.knob.parse().ok()?, entry.kept.as_str())))
    }
}

pub fn revert(pid: i32) -> Result<()> {
    let mut knobs = Knobs::open(Process::open(pid)?)?;
    let mut pending = knobs.journal.entries.clone();
    if pending.is_empty() {
        return print(&format!("Process {pid} has no change to revert.\n"));
    }
    // Flags limit each other, so one may have to wait for another.
    loop {
        let (count, mut failure) = (pending.len(), Ok(()));
        for entry in std::mem::take(&mut pending).into_iter().rev() {
            let knob: Knob = entry.knob.parse()?;
            match knobs.restore(&knob, &entry.original) {
                Ok(()) => print(
                    &(printable(&format!("{}: {} -> {}", knob.name(), entry.value, entry.original)) + "\n"),
                )?,
                Err(error) => {
                    failure = Err(error);
                    pending.push(entry);
                }
            }
        }
        if pending.is_empty() || pending.len() == count {
            return failure;
        }
    }
}
