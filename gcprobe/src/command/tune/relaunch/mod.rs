//! Tuning a command by running it again and again.

mod environment;
mod launcher;

use std::{collections::HashMap, ffi::OsString, io::Read};

use anyhow::{Context, Result, bail, ensure};

use self::{
    environment::Settings,
    launcher::{BadRun, Launcher},
};
use super::{
    host::Host,
    objective::{self, Better, COMMAND_PATIENCE, Objective},
    rounds::{Change, Subject},
    rules::{Knob, Rule, Rules},
    summary::Outcome,
};
use crate::{
    compare::Difference,
    profile::Report,
    runtime::jvm_control::{Flag, parse_flags},
};

const DEFAULT_RUNS: usize = 5;
/// The JVM lists its flags before the program prints anything.
const LONGEST_LISTING: u64 = 4 << 20;

pub struct Relaunch<'a> {
    launcher: Launcher<'a>,
    better: Better,
    kept: Settings,
    /// As the JVM has them with the kept settings, once a rule has needed one.
    flags: Option<HashMap<String, Flag>>,
}

/// The runs with one set of values.
#[derive(Default)]
struct Side {
    readings: Vec<f64>,
    reports: Vec<Report>,
}

impl<'a> Relaunch<'a> {
    pub fn open(words: &'a [OsString], rules: &'a Rules, better: Better, host: &'a Host) -> Result<Self> {
        let launcher = Launcher { words, rules, host, usual: Default::default() };
        let mut command = Self { launcher, better, kept: Settings::default(), flags: None };
        // Flags come last, since it takes a run to learn them.
        let mut checked: Vec<&Rule> = rules.list.iter().collect();
        checked.sort_by_key(|rule| matches!(rule.knob, Knob::Flag { .. }));
        for rule in checked {
            command
                .current(rule)
                .and_then(|value| rule.step.next(&rule.knob, &value))
                .context(rule.place.clone())?;
        }
        Ok(command)
    }

    fn current(&mut self, Rule { knob, default, .. }: &Rule) -> Result<String> {
        match knob {
            _ if let Some(value) = self.kept.get(knob) => Ok(value),
            Knob::Field { .. } => bail!("a field can only be changed in a running JVM; use --pid"),
            Knob::Flag { name, .. } => {
                let flag = self.flags()?.get(name).map(|flag| flag.value.clone());
                flag.with_context(|| {
                    format!("the command ran no JVM that lists a flag {name} on standard output")
                })
            }
            Knob::Variable { name, key } => {
                let sets_it = |word: &OsString| word.to_string_lossy().contains(&format!("{name}="));
                ensure!(
                    !self.launcher.words.iter().any(sets_it),
                    "the command sets {name} itself; set it before gcprobe"
                );
                let usual = default.clone().or_else(|| environment::default(knob));
                let is_fraction = usual.as_ref().is_some_and(|usual| usual.contains('.'));
                match environment::inherited(name, key.as_deref()) {
                    Some(value) if is_fraction && value.parse::<u64>().is_ok() => Ok(value + ".0"),
                    value => value
                        .or(usual)
                        .with_context(|| format!("{knob} is not set; give its default, as {knob}=VALUE")),
                }
            }
        }
    }

    fn flags(&mut self) -> Result<&HashMap<String, Flag>> {
        if self.flags.is_none() {
            let listing = self.kept.with(&"-XX:PrintFlagsFinal".parse()?, "true").variables();
            let mut output = Vec::new();
            self.launcher
                .run(&listing, false)?
                .job
                .output()?
                .take(LONGEST_LISTING)
                .read_to_end(&mut output)?;
            self.flags = Some(parse_flags(&String::from_utf8_lossy(&output)));
        }
        Ok(self.flags.get_or_insert_default())
    }

    fn measure(&mut self, settings: &Settings, is_trial: bool, side: &mut Side) -> Result<()> {
        let (variables, launcher) = (settings.variables(), &mut self.launcher);
        match &launcher.rules.objective {
            None => side.readings.push(launcher.run(&variables, is_trial)?.time.as_secs_f64()),
            Some(Objective::Figure(_)) => {
                side.reports.push(launcher.profile(&variables, is_trial, "cpu,gc,alloc")?)
            }
            Some(Objective::Command(script)) => {
                let output = launcher.run(&variables, is_trial)?.job.output()?;
                let job = launcher.host.start(objective::shell(script, output))?;
                let (run, _) = launcher.wait(job, (u64::MAX, COMMAND_PATIENCE))?;
                side.readings.push(objective::reading(&run.job, run.status)?);
            }
        }
        Ok(())
    }
}

impl Subject for Relaunch<'_> {
    fn objective(&self) -> String {
        let objective = self.launcher.rules.objective.as_ref();
        objective.map_or("wall time in seconds; lower is better".into(), |objective| {
            objective.describe(self.better)
        })
    }

    fn sample(&mut self) -> Result<Report> {
        self.launcher.profile(&self.kept.variables(), false, "cpu,gc")
    }

    fn value(&mut self, rule: &Rule) -> Result<Option<String>> {
        self.current(rule).map(Some)
    }

    fn try_out(&mut self, change: &Change) -> Result<(Outcome, Option<Difference>)> {
        let (old, new) = (self.kept.clone(), self.kept.with(&change.rule.knob, &change.new));
        let (mut before, mut after) = (Side::default(), Side::default());
        change.announce()?;
        // In the order old, new, new, old, so that a drift of the machine falls on both alike.
        for run in 0..2 * self.launcher.rules.runs.unwrap_or(DEFAULT_RUNS) {
            if matches!(run % 4, 0 | 3) {
                self.measure(&old, false, &mut before)?;
            } else if let Err(error) = self.measure(&new, true, &mut after) {
                return error.downcast().map(|BadRun(reason)| (Outcome::Reverted(reason), None));
            }
        }
        let difference = match &self.launcher.rules.objective {
            Some(Objective::Figure(key)) => Difference::of_reports(key, &before.reports, &after.reports)?,
            _ => Difference::of_values(&before.readings, &after.readings),
        };
        let objection = self.better.objection(&difference);
        if objection.is_none() {
            // One flag sets the defaults of others.
            (self.kept, self.flags) = (new, None);
        }
        Ok((objection.map_or(Outcome::Kept, Outcome::Reverted), Some(difference)))
    }

    fn advice(&self) -> Vec<String> {
        self.kept.advice()
    }
}
