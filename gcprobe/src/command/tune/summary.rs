//! The table that ends a run of `tune`.

use std::fmt::{self, Display};

use crate::{compare::Difference, view::printable};

#[derive(Clone, PartialEq)]
pub enum Outcome {
    Kept,
    Reverted(String),
    /// It was never in force.
    Refused(String),
    Untried(&'static str),
    Failed,
}

impl Display for Outcome {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Kept => write!(output, "kept"),
            Self::Reverted(reason) => write!(output, "reverted: {reason}"),
            Self::Refused(reason) => write!(output, "refused: {reason}"),
            Self::Untried(reason) => write!(output, "nothing changed: {reason}"),
            Self::Failed => write!(output, "ended by an error"),
        }
    }
}

pub struct Row {
    pub change: Option<String>,
    pub difference: Option<Difference>,
    pub outcome: Outcome,
}

/// Three figures, or all those before the point.
fn figure(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 12.0) };
    format!("{value:.*}", decimals as usize)
}

fn cells((row, round): (&Row, usize)) -> [String; 7] {
    let Row { change, difference, outcome } = row;
    let relative = difference.filter(|difference| difference.before != 0.0);
    let percent = |amount: f64, of: Difference| 100.0 * amount / of.before.abs();
    [
        Some(round.to_string()),
        change.clone(),
        difference.map(|difference| figure(difference.before)),
        difference.map(|difference| figure(difference.after)),
        relative.map(|both| format!("{:+.1}%", percent(both.after - both.before, both))),
        relative.and_then(|both| Some(format!("{:.1}%", percent(both.margin?, both)))),
        Some(outcome.to_string()),
    ]
    .map(|cell| cell.map_or("-".into(), |cell| printable(&cell)))
}

pub fn text(objective: &str, rows: &[Row], advice: &[String]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let header = ["ROUND", "STEP", "BEFORE", "AFTER", "CHANGE", "NOISE", "OUTCOME"].map(String::from);
    let table: Vec<_> = [header].into_iter().chain(rows.iter().zip(1..).map(cells)).collect();
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; 7] = std::array::from_fn(width);
    let line = |row: &[String; 7]| {
        let padded = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| match column {
            1 | 6 => format!("{cell:<width$}"),
            _ => format!("{cell:>width$}"),
        });
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    let advice = match advice {
        [] => "No change was kept.\n".into(),
        lines => lines.iter().map(|line| printable(line) + "\n").collect::<String>(),
    };
    format!("Objective: {}\n{}\n{advice}", printable(objective), table.iter().map(line).collect::<String>())
}
