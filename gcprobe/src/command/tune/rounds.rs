//! The loop, whether the program is changed as it runs or is run again.

use std::io::Write;

use anyhow::{Context, Result};

use super::{
    host::{Host, Interrupted},
    rules::{Rule, Rules},
    summary::{self, Outcome, Row},
};
use crate::{
    command::{output::Output, say},
    compare::Difference,
    profile::{Cpu, Report},
    view::{printable, write_hot_rows},
};

const DEFAULT_ROUNDS: usize = 3;
const DEFAULT_HOT_ROWS: usize = 10;

/// One step of one rule.
#[derive(Clone)]
pub struct Change<'a> {
    pub rule: &'a Rule,
    pub old: String,
    pub new: String,
}

impl Change<'_> {
    pub fn describe(&self) -> String {
        format!("{}: {} -> {}", self.rule.knob.name(), self.old, self.new)
    }

    /// Call this once it is in force.
    pub fn announce(&self) -> Result<()> {
        print(&format!("{}\n", printable(&self.describe())))
    }
}

/// The program being tuned.
pub trait Subject {
    /// What changes are judged by.
    fn objective(&self) -> String;

    /// Of the program as it is now, with rows by address.
    fn sample(&mut self) -> Result<Report>;

    /// `None` if only a change to the program could tell.
    fn value(&mut self, rule: &Rule) -> Result<Option<String>>;

    /// Leaves the change in force only if the outcome says that it is kept, and so never after an error.
    fn try_out(&mut self, change: &Change) -> Result<(Outcome, Option<Difference>)>;

    /// The lines that end the summary.
    fn advice(&self) -> Vec<String>;
}

pub struct Rounds<'a> {
    rules: &'a Rules,
    host: &'a Host,
    is_dry: bool,
    /// Those that have not been reverted or refused.
    open: Vec<&'a Rule>,
    tables: Vec<u8>,
    rows: Vec<Row>,
}

pub fn print(text: &str) -> Result<()> {
    Output::Stdout.write(|sink| sink.write_all(text.as_bytes()))
}

impl<'a> Rounds<'a> {
    pub fn new(rules: &'a Rules, host: &'a Host, is_dry: bool) -> Result<Self> {
        let open = rules.list.iter().collect();
        let rounds = Self { rules, host, is_dry, open, tables: Vec::new(), rows: Vec::new() };
        rounds.table_file().map(|_| rounds)
    }

    fn table_file(&self) -> Result<Option<Output>> {
        let open = |path| Output::open_for("sample_method", path, self.host.invoker.as_ref());
        self.rules.table_file.as_deref().map(open).transpose()
    }

    /// The summary is printed however the rounds end.
    pub fn run(mut self, mut subject: impl Subject) -> Result<()> {
        let outcome = self.repeat(&mut subject);
        outcome.and(print(&summary::text(&subject.objective(), &self.rows, &subject.advice())))
    }

    fn repeat(&mut self, subject: &mut impl Subject) -> Result<()> {
        let rounds = if self.is_dry { 1 } else { self.rules.rounds.unwrap_or(DEFAULT_ROUNDS) };
        for round in 1..=rounds {
            let report = subject.sample()?;
            let cpu = report.sections.cpu.context("the CPU could not be sampled; see `gcprobe doctor`")?;
            let hot = self.show(round, &cpu)?;
            let Some(change) = self.choose(subject, &hot)? else {
                if self.open.is_empty() {
                    break;
                }
                continue;
            };
            let trial = subject.try_out(&change);
            let (outcome, difference) = match &trial {
                Ok(result) => result.clone(),
                Err(error) if error.is::<Interrupted>() => (Outcome::Reverted("interrupted".into()), None),
                Err(_) => (Outcome::Failed, None),
            };
            if outcome != Outcome::Kept {
                self.open.retain(|&rule| !std::ptr::eq(rule, change.rule));
            }
            let line = format!("{}\n\n", printable(&outcome.to_string()));
            self.rows.push(Row { change: Some(change.describe()), difference, outcome });
            trial.and(print(&line))?;
            if self.open.is_empty() && round < rounds {
                say("no rule is left to try");
                break;
            }
        }
        Ok(())
    }

    /// Returns the names in the rows shown.
    fn show<'c>(&mut self, round: usize, cpu: &'c Cpu) -> Result<Vec<&'c str>> {
        let (top, start) = (self.rules.hot_rows.unwrap_or(DEFAULT_HOT_ROWS), self.tables.len());
        writeln!(self.tables, "ROUND {round}")?;
        write_hot_rows(&mut self.tables, cpu, top)?;
        if let Some(file) = self.table_file()? {
            file.write(|sink| sink.write_all(&self.tables))?;
        }
        print(&String::from_utf8_lossy(&self.tables[start..]))?;
        Ok(cpu.addresses.iter().flatten().take(top).map(|row| &*row.name).collect())
    }

    /// Where there is nothing to try, this adds the round's row.
    fn choose(&mut self, subject: &mut impl Subject, hot: &[&str]) -> Result<Option<Change<'a>>> {
        let (mut change, mut reason) = (None, "no rule's method is hot");
        for rule in self.open.clone() {
            if rule.method.as_ref().is_some_and(|method| !hot.contains(&method.as_str())) {
                continue;
            }
            let Some(old) = subject.value(rule).context(rule.place.clone())? else {
                (change, reason) = (Some(rule.knob.name()), "dry run, which cannot read a field");
                break;
            };
            match rule.step.next(&rule.knob, &old).context(rule.place.clone())? {
                Some(new) if self.is_dry => {
                    (change, reason) = (Some(Change { rule, old, new }.describe()), "dry run");
                    break;
                }
                Some(new) => return Ok(Some(Change { rule, old, new })),
                None => reason = "no hot rule's knob has room",
            }
        }
        self.rows.push(Row { change, difference: None, outcome: Outcome::Untried(reason) });
        Ok(None)
    }
}
