//! Ways to show a report. None of them computes a figure of its own.

mod diff;
mod folded;
mod html;
mod pausetimes;
mod perfetto;
mod phase_log;
mod pprof;
mod progress;
mod svg;
mod text;
mod top;
mod trace;
mod tsv;
mod verdict;
mod words;

use std::io::{self, Write};

use clap::{Args, ValueEnum, value_parser};
pub use diff::{DiffFormat, describe_ruling, write_diff};
pub use html::page_head;
pub use progress::{Progress, is_in_background};
pub use text::write_hot_rows;
pub use top::Screen;
pub use trace::{TraceFormat, Tracing};
pub use tsv::TsvOptions;
pub use words::{bytes, count, describe_runtime, duration, percent, printable};

use crate::profile::{Details, Report, StackKind, Stacks, Unit};

pub const DEFAULT_TOP: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// One page with charts, which works offline
    Html,
    /// A line for each stack, for flame graph tools
    Folded,
    /// A flame graph
    Svg,
    /// Stacks for `go tool pprof`, Pyroscope and Parca
    Pprof,
    /// A time line for ui.perfetto.dev
    Perfetto,
    /// Pause percentiles, as the sandmark benchmark suite writes them
    Pausetimes,
}

impl Format {
    /// Whether the report must come from a profile that keeps details.
    pub fn needs_details(self) -> bool {
        !matches!(self, Self::Text | Self::Json)
    }

    pub fn is_binary(self) -> bool {
        self == Self::Pprof
    }

    pub fn holds_one_kind_of_stacks(self) -> bool {
        matches!(self, Self::Folded | Self::Svg | Self::Pprof)
    }
}

#[derive(Args)]
pub struct View {
    /// The report's format
    #[arg(long, default_value = "text")]
    pub format: Format,

    /// Rows in each table of the text and HTML reports
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP, value_parser = value_parser!(u32).range(1..))]
    pub top: u32,

    /// The stacks that folded, svg and pprof hold [default: the first that was measured]
    #[arg(long, value_name = "KIND")]
    pub stacks: Option<StackKind>,
}

impl View {
    pub fn text() -> Self {
        Self { format: Format::Text, top: DEFAULT_TOP, stacks: None }
    }

    pub fn write(&self, output: &mut impl Write, report: &Report) -> io::Result<()> {
        match self.format {
            Format::Text => text::write(output, report, self.top as usize),
            Format::Json => {
                serde_json::to_writer_pretty(&mut *output, report)?;
                writeln!(output)
            }
            Format::Html => html::write(output, report, details(report)?, self.top as usize),
            Format::Svg => svg::write(output, report, self.stacks(report)?),
            Format::Folded => folded::write(output, self.stacks(report)?),
            Format::Pprof => pprof::write(output, report, self.stacks(report)?),
            Format::Pausetimes => pausetimes::write(output, report, &details(report)?.latencies),
            Format::Perfetto => perfetto::write(output, report, details(report)?),
        }
    }

    /// What the user should know and the format may not show. Fails if the report lacks what it is to hold.
    pub fn remarks(&self, report: &Report) -> io::Result<Vec<String>> {
        let remark = match self.format {
            Format::Perfetto => {
                (report.sections.gc.is_none()).then_some("No GC was measured, so the trace is empty.")
            }
            Format::Pausetimes => {
                return pausetimes::check(report)
                    .map(|()| report.notes.iter().map(|note| printable(note)).collect());
            }
            format if format.holds_one_kind_of_stacks() => match self.stacks(report)? {
                Stacks { total: 0, .. } => Some("No stacks of that kind were seen; profile a longer time."),
                Stacks { kind: StackKind::Alloc, unit: Unit::Samples, .. } => Some(
                    "Calls were sampled, so these stacks count CPU samples in the allocator; use --exact for bytes.",
                ),
                _ => None,
            },
            _ => return Ok(Vec::new()),
        };
        Ok(notes(report).chain(remark.map(String::from)).collect())
    }

    fn stacks<'a>(&self, report: &'a Report) -> io::Result<&'a Stacks> {
        let details = details(report)?;
        self.stacks.map_or(details.stacks.first(), |kind| details.stacks(kind)).ok_or_else(|| {
            io::Error::other(format!(
                "no {} stacks were measured; choose other --stacks, or see --collect and the text report's notes",
                self.stacks.map_or("CPU, allocation or GC trigger", StackKind::noun)
            ))
        })
    }
}

fn details(report: &Report) -> io::Result<&Details> {
    report.details.as_ref().ok_or_else(|| io::Error::other("the profile kept no details for this format"))
}

/// The report's, and those of its details.
fn notes(report: &Report) -> impl Iterator<Item = String> {
    let of_details = report.details.iter().flat_map(|details| &details.notes);
    report.notes.iter().chain(of_details).map(|note| printable(note))
}

#[cfg(test)]
mod tests;
