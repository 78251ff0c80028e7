//! A comparison as text or JSON: the answer first, then the evidence.

use std::io::{self, Write};

use super::{
    text::{Page, title},
    words::{bytes, count, duration, percent, printable},
};
use crate::compare::{Change, Comparison, Outcome, Ruling, Runs, Table, Unit, Verdict};

const CHANGES_NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DiffFormat {
    Text,
    Json,
}

/// `top` is the number of rows in a list of the text.
pub fn write_diff(
    output: &mut impl Write,
    comparison: &Comparison,
    format: DiffFormat,
    top: usize,
) -> io::Result<()> {
    if format == DiffFormat::Json {
        serde_json::to_writer_pretty(&mut *output, comparison)?;
        return writeln!(output);
    }
    for (name, Runs { count: runs, duration_ns, target }) in
        [("Before:", &comparison.before), ("After:", &comparison.after)]
    {
        writeln!(
            output,
            "{name:<7} {}, {}, {}",
            title(target),
            count(*runs as u64, "run"),
            duration(*duration_ns)
        )?;
    }
    let tables = tables(&comparison.changes);
    writeln!(output, "\n{}", answer(tables.iter().flat_map(|(_, _, changes)| changes.iter().copied())))?;
    comparison
        .rules
        .iter()
        .try_for_each(|ruling| writeln!(output, "{}", printable(&describe_ruling(ruling))))?;
    writeln!(output)?;
    for (title, is_list, changes) in tables {
        let row = |change: &&Change| {
            let name = change.key.row.as_ref().filter(|_| is_list);
            [
                printable(&name.map_or_else(|| change.key.to_string(), |name| name.to_string())),
                amount(change.before, change.unit),
                amount(change.after, change.unit),
                step(change, change.after - change.before),
                interval(change).unwrap_or("-".into()),
                verdict(change.verdict).into(),
            ]
        };
        Page::new(output, if is_list { top } else { usize::MAX }).table(
            [title, "BEFORE", "AFTER", "CHANGE", "95% INTERVAL", "VERDICT"],
            changes.iter().map(row),
        )?;
    }
    comparison.notes.iter().try_for_each(|note| writeln!(output, "Note: {}", printable(note)))
}

/// Each with its title, and whether its rows are the program's names, of which the most changed come first.
fn tables(changes: &[Change]) -> [(&'static str, bool, Vec<&Change>); 6] {
    let of = |is_shown: &dyn Fn(&Change, Table, &str) -> bool| -> Vec<&Change> {
        let shown = changes.iter().filter(|change| is_shown(change, change.key.table, change.key.field));
        let mut shown: Vec<_> = shown.filter(|change| change.before > 0.0 || change.after > 0.0).collect();
        shown.sort_by_key(|change| (change.key.table, change.key.row.clone(), change.key.position()));
        shown
    };
    let list = |wanted: (Table, &str)| {
        let mut rows = of(&|_, table, field| (table, field) == wanted);
        let rank = |change: &Change| (change.is_real(), change.interval.is_some());
        let size = |change: &Change| (change.after - change.before).abs();
        rows.sort_by(|one, other| rank(other).cmp(&rank(one)).then(size(other).total_cmp(&size(one))));
        rows
    };
    let gc = of(&|change, table, field| match table {
        Table::Pauses => field != "sum_ns",
        Table::Gc => true,
        Table::Kinds | Table::Stalls => field == "sum_ns" && (table == Table::Stalls || change.is_real()),
        _ => false,
    });
    let allocator = of(&|change, table, field| {
        table == Table::Allocator
            || table == Table::Operations
                && ["count", "mean_ns", "p99_ns"].contains(&field)
                && change.verdict != Verdict::TooLittleData
    });
    let sites = Some(list((Table::Sites, "bytes"))).filter(|rows| !rows.is_empty());
    [
        ("GC", false, gc),
        ("ALLOCATOR", false, allocator),
        ("TOTALS", false, of(&|_, table, _| matches!(table, Table::Cpu | Table::Allocations))),
        ("HOT METHODS (self)", true, list((Table::Methods, "self"))),
        ("ALLOCATION SITES", true, sites.unwrap_or_else(|| list((Table::Sites, "cpu_share")))),
        ("ALLOCATED TYPES", true, list((Table::Types, "bytes"))),
    ]
}

fn answer<'a>(changes: impl Iterator<Item = &'a Change>) -> String {
    let judged: Vec<&Change> = changes.filter(|change| change.interval.is_some()).collect();
    let mut real: Vec<&&Change> = judged.iter().filter(|change| change.is_real()).collect();
    // The surest first: by how many margins it moved.
    let sureness = |change: &Change| {
        let difference = change.after - change.before;
        change.interval.map_or(0.0, |(_, high)| difference.abs() / (high - difference))
    };
    real.sort_by(|one, other| sureness(other).total_cmp(&sureness(one)));
    let named: Vec<String> = (real.iter().take(CHANGES_NAMED))
        .map(|change| {
            format!("{} {}", printable(&change.key.to_string()), step(change, change.after - change.before))
        })
        .collect();
    match real.len() {
        _ if judged.is_empty() => "There is too little data to tell; record longer runs.".into(),
        0 => "Nothing changed beyond the noise.".into(),
        1..=CHANGES_NAMED => format!("Beyond the noise: {}.", named.join(", ")),
        all => format!("Beyond the noise: {}, and {} more.", named.join(", "), all - CHANGES_NAMED),
    }
}

pub fn describe_ruling(Ruling { rule, outcome, change }: &Ruling) -> String {
    let evidence = change.as_ref().map(|change| match interval(change) {
        Some(interval) => format!("{} ({interval})", step(change, change.after - change.before)),
        None => "it rests on too few events".into(),
    });
    let evidence = evidence.unwrap_or_default();
    match outcome {
        Outcome::Met => format!("FAILED: {rule} is met, at {evidence}."),
        Outcome::NotMet => format!("Passed: {rule} is not met, at {evidence}."),
        Outcome::TooLittleData => {
            format!(
                "Too little data to tell whether {rule}: {evidence}; record longer runs, or more of them."
            )
        }
        Outcome::NotMeasured => format!(
            "{rule} cannot be judged, as not every run measured that figure; see --collect, and --exact for totals of calls."
        ),
    }
}

fn amount(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Ns if value == 0.0 => "-".into(),
        _ if value == 0.0 => "0".into(),
        Unit::Ns => duration(value as u64),
        Unit::Share => percent(value),
        Unit::PerSecond => format!("{value:.*}/s", usize::from(value < 99.5) + usize::from(value < 0.995)),
        Unit::NsPerSecond => format!("{}/s", duration(value as u64)),
        Unit::BytesPerSecond => format!("{}/s", bytes(value as u64)),
    }
}

/// A difference, as a percentage unless there was nothing before.
fn step(change: &Change, difference: f64) -> String {
    match change.before {
        0.0 if change.unit == Unit::Ns => "-".into(),
        0.0 => {
            format!("{}{}", if difference < 0.0 { '-' } else { '+' }, amount(difference.abs(), change.unit))
        }
        _ if change.unit == Unit::Ns && change.after == 0.0 => "-".into(),
        before => {
            let percent = 100.0 * difference / before;
            format!("{percent:+.*}%", usize::from(percent.abs() < 9.95))
        }
    }
}

fn interval(change: &Change) -> Option<String> {
    change.interval.map(|(low, high)| format!("{} to {}", step(change, low), step(change, high)))
}

fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Higher => "HIGHER",
        Verdict::Lower => "LOWER",
        Verdict::WithinNoise => "within noise",
        Verdict::TooLittleData => "too little data",
    }
}
