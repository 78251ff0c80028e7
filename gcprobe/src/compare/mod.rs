//! What changed between two recordings or two sets of them, and whether it is more than noise.

mod difference;
mod figures;
mod key;
mod noise;
mod rule;
mod side;

use std::collections::{BTreeMap, BTreeSet};

pub use difference::Difference;
pub use key::{Key, Table, Unit};
pub use rule::{Outcome, Rule, Ruling};
use serde::Serialize;
pub use side::Side;

use self::noise::Estimate;
use crate::profile::Target;

const SCHEMA: u32 = 1;
/// The chance that noise alone passes for a change: in one figure, in a whole list, or in any of the rules.
const RISK: f64 = 0.05;

/// Serialised, it is the JSON that `docs/diff.md` describes.
#[derive(Serialize)]
pub struct Comparison {
    pub schema: u32,
    pub before: Runs,
    pub after: Runs,
    pub changes: Vec<Change>,
    pub rules: Vec<Ruling>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Runs {
    pub count: usize,
    /// Of all together.
    pub duration_ns: u64,
    /// The first one's.
    pub target: Target,
}

#[derive(Clone, Serialize)]
pub struct Change {
    #[serde(rename = "figure")]
    pub key: Key,
    pub unit: Unit,
    pub before: f64,
    pub after: f64,
    /// As a share of `before`, unless that is zero.
    pub change: Option<f64>,
    /// Of `after - before`. `None` with too little data.
    pub interval: Option<(f64, f64)>,
    pub confidence: f64,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Higher,
    Lower,
    WithinNoise,
    TooLittleData,
}

impl Verdict {
    fn of(interval: Option<(f64, f64)>) -> Self {
        match interval {
            None => Self::TooLittleData,
            Some((low, _)) if low > 0.0 => Self::Higher,
            Some((_, high)) if high < 0.0 => Self::Lower,
            Some(_) => Self::WithinNoise,
        }
    }
}

impl Change {
    fn new(key: &Key, before: &Estimate, after: &Estimate, risk: f64) -> Self {
        let difference = after.value - before.value;
        let margin = noise::margin(before, after, risk);
        let interval = margin.map(|margin| ((difference - margin).max(-before.value), difference + margin));
        let verdict = Verdict::of(interval);
        Self {
            key: key.clone(),
            unit: key.unit(),
            before: before.value,
            after: after.value,
            change: (before.value > 0.0).then(|| difference / before.value),
            interval,
            confidence: 1.0 - risk,
            verdict,
        }
    }

    pub fn is_real(&self) -> bool {
        matches!(self.verdict, Verdict::Higher | Verdict::Lower)
    }
}

pub fn compare(before: &Side, after: &Side, rules: &[Rule]) -> Comparison {
    let both = |key: &Key| before.estimate(key).zip(after.estimate(key));
    let keys: BTreeSet<&Key> = before.keys().chain(after.keys()).collect();
    let estimates: Vec<_> = keys.into_iter().filter_map(|key| Some((key, both(key)?))).collect();
    // Among many rows some stray far by chance, so they share the risk.
    let mut rows: BTreeMap<_, f64> = BTreeMap::new();
    for (key, _) in estimates.iter().filter(|(_, (before, after))| noise::can_tell(before, after)) {
        *rows.entry((key.table, key.field)).or_default() += 1.0;
    }
    let change = |(key, (before, after)): &(&Key, (Estimate, Estimate))| {
        Change::new(key, before, after, RISK / rows.get(&(key.table, key.field)).unwrap_or(&1.0))
    };
    let judge = |rule: &Rule| {
        let risk = RISK / rules.len() as f64;
        rule.judge(both(&rule.key).map(|(before, after)| Change::new(&rule.key, &before, &after, risk)))
    };
    Comparison {
        schema: SCHEMA,
        before: before.runs(),
        after: after.runs(),
        changes: estimates.iter().map(change).collect(),
        rules: rules.iter().map(judge).collect(),
        notes: notes(before, after),
    }
}

fn notes(before: &Side, after: &Side) -> Vec<String> {
    let mut notes = Vec::new();
    if before.runs().count == 1 || after.runs().count == 1 {
        notes.push(format!(
            "One run cannot show how much runs differ, so {}% is assumed for counts and bytes, and {}% for times \
             and shares; record five runs a side to measure it.",
            100.0 * noise::ASSUMED_FOR_AMOUNTS,
            100.0 * noise::ASSUMED_FOR_TIMES
        ));
    }
    for table in Table::ALL.into_iter().filter(|&table| before.has(table) != after.has(table)) {
        notes.push(format!(
            "{} is left out, as only {} has it in every run; record both with the same options.",
            table.path(),
            if before.has(table) { "BEFORE" } else { "AFTER" }
        ));
    }
    notes.extend(before.notes().chain(after.notes()));
    notes
}
