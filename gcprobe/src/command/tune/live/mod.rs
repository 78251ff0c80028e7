//! Tuning a JVM while it runs.

mod heap;
mod journal;
mod knobs;
mod sample;
mod watch;
mod work;

use std::{thread, time::Duration};

use anyhow::{Context, Result, ensure};
pub use knobs::revert;

use self::{
    heap::{Ceiling, TooFull},
    knobs::Knobs,
    sample::Sample,
    watch::Watch,
};
use super::{
    host::Host,
    objective::{Better, Objective},
    rounds::{Change, Subject},
    rules::{Knob, Rule, Rules},
    summary::Outcome,
};
use crate::{command::say, compare::Difference, profile::Report, target::Process};

const DEFAULT_SAMPLE_DURATION: Duration = Duration::from_secs(3);
const DEFAULT_SETTLING: Duration = Duration::from_secs(1);
const FILE_POLL: Duration = Duration::from_millis(10);

pub struct Live<'a> {
    rules: &'a Rules,
    better: Better,
    is_dry: bool,
    knobs: Knobs,
    watch: Watch<'a>,
    /// The round's first sample, once there is one.
    baseline: Option<Sample>,
}

impl<'a> Live<'a> {
    pub fn open(pid: i32, rules: &'a Rules, better: Better, host: &'a Host, is_dry: bool) -> Result<Self> {
        let process = Process::open(pid)?;
        if let Some(mut until) = rules.until.clone() {
            say(&format!("waiting for {:?} to appear in {:?}", until.text, until.file));
            while !until.has_appeared()? {
                host.check()?;
                ensure!(!process.has_exited(), "process {pid} exited before the text appeared; check until=");
                thread::sleep(FILE_POLL);
            }
        }
        // A script may have become the JVM meanwhile.
        let mut knobs = Knobs::open(if process.has_exited() { process } else { Process::open(pid)? })?;
        if !is_dry {
            knobs.end_abandoned_trial()?;
        }
        // Fields come last, so that a mistake in another rule is found before the agent is loaded.
        let mut checked: Vec<&Rule> = rules.list.iter().collect();
        checked.sort_by_key(|rule| matches!(rule.knob, Knob::Field { .. }));
        for Rule { knob, step, place, .. } in checked {
            let next = |value: Option<String>| value.map(|value| step.next(knob, &value)).transpose();
            knobs.value(knob, !is_dry).and_then(next).context(place.clone())?;
        }
        let with_allocations =
            matches!(&rules.objective, Some(Objective::Figure(key)) if key.table.path().starts_with("alloc"));
        let watch = Watch::start(pid, host, with_allocations)?;
        say(&format!("attached to {}, pid {pid}", knobs.jvm.process.command()));
        Ok(Self { rules, better, is_dry, knobs, watch, baseline: None })
    }

    fn measure(&mut self) -> Result<Sample> {
        self.watch.settle(self.rules.settle.unwrap_or(DEFAULT_SETTLING))?;
        let command = match &self.rules.objective {
            Some(Objective::Command(script)) if !self.is_dry => Some(script.as_str()),
            _ => None,
        };
        self.watch.sample(self.rules.sample_duration.unwrap_or(DEFAULT_SAMPLE_DURATION), command)
    }

    /// Returns the objective, and why the change is not to be kept, if so.
    fn judge(&self, rule: &Rule, before: &Sample, after: &Sample) -> Result<(Difference, Option<String>)> {
        let difference = match &self.rules.objective {
            None => return Ok(work::judge(before, after, rule.method.as_deref())),
            Some(Objective::Command(_)) => Difference::of_values(&before.readings, &after.readings),
            Some(Objective::Figure(key)) => {
                Difference::of_reports(key, &before.reports_by_slice(), &after.reports_by_slice())?
            }
        };
        Ok((difference, self.better.objection(&difference)))
    }

    /// Measures with the change in force, and then takes it back.
    fn trial(&mut self, change: &Change, baseline: &Sample) -> Result<Result<Sample, Outcome>> {
        let too_full = |error: anyhow::Error| error.downcast().map(|TooFull(reason)| reason);
        let ceiling = match Ceiling::for_trial(&self.knobs.jvm, change, baseline, self.watch.heap()) {
            Ok(ceiling) => ceiling,
            Err(error) => return Ok(Err(Outcome::Refused(too_full(error)?))),
        };
        self.watch.attend()?;
        if let Some(reason) = self.knobs.change(&change.rule.knob, &change.old, &change.new)? {
            return Ok(Err(Outcome::Refused(reason)));
        }
        self.watch.ceiling = Some(ceiling);
        let sample = change.announce().and_then(|()| self.measure());
        self.watch.ceiling = None;
        self.knobs.restore(&change.rule.knob, &change.old)?;
        match sample.and_then(|sample| ceiling.check_trend(baseline, &sample).map(|()| sample)) {
            Ok(sample) => Ok(Ok(sample)),
            Err(error) => Ok(Err(Outcome::Reverted(too_full(error)?))),
        }
    }
}

impl Subject for Live<'_> {
    fn objective(&self) -> String {
        self.rules.objective.as_ref().map_or_else(
            || "time in the rule's method and in GC, per time in other methods; lower is better".into(),
            |objective| objective.describe(self.better),
        )
    }

    fn sample(&mut self) -> Result<Report> {
        let sample = self.measure()?;
        if let (Some(Objective::Figure(_)), Some(rule)) = (&self.rules.objective, self.rules.list.first()) {
            // A figure that this JVM does not have is a mistake, to be told before any change.
            self.judge(rule, &sample, &sample)?;
        }
        Ok(self.baseline.insert(sample).report())
    }

    fn value(&mut self, rule: &Rule) -> Result<Option<String>> {
        self.knobs.value(&rule.knob, !self.is_dry)
    }

    fn try_out(&mut self, change: &Change) -> Result<(Outcome, Option<Difference>)> {
        let before = self.baseline.take().context("a trial needs a sample before it")?;
        let during = match self.trial(change, &before)? {
            Ok(sample) => sample,
            Err(outcome) => return Ok((outcome, None)),
        };
        let (difference, objection) = self.judge(change.rule, &before, &during)?;
        if let Some(objection) = objection {
            return Ok((Outcome::Reverted(objection), Some(difference)));
        }
        // A program that is warming up, or whose load is changing, gets better with any change or none.
        say("that looks better; measuring the old value again, to be sure");
        let after = self.measure()?;
        if let (difference, Some(objection)) = self.judge(change.rule, &after, &during)? {
            return Ok((Outcome::Reverted(format!("on a second look, {objection}")), Some(difference)));
        }
        if let Some(refusal) = self.knobs.change(&change.rule.knob, &change.old, &change.new)? {
            return Ok((Outcome::Reverted(refusal), Some(difference)));
        }
        self.knobs.keep(&change.rule.knob, &change.new).map(|()| (Outcome::Kept, Some(difference)))
    }

    fn advice(&self) -> Vec<String> {
        let line = |(knob, value): (Knob, &str)| match knob {
            Knob::Flag { .. } => format!("  start java with {}", knob.setting(value)),
            _ => format!("  {}", knob.setting(value)),
        };
        let mut lines: Vec<String> = self.knobs.kept().map(line).collect();
        if !lines.is_empty() {
            lines.insert(0, "The changes last until the JVM exits. To make them permanent:".into());
            lines.push(format!("To undo them: gcprobe tune --pid {} --revert", self.knobs.jvm.process.pid()));
        }
        lines
    }
}
