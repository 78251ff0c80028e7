//! Ways to show a report. None of them computes a figure of its own.

mod progress;
mod text;
mod trace;
mod verdict;
mod words;

use std::io::{self, Write};

pub use progress::Progress;
pub use trace::{TraceFormat, Tracing};
pub use words::{describe_runtime, printable};

use crate::profile::Report;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// `top` is the number of rows in a table of the text report.
pub fn write(output: &mut impl Write, report: &Report, format: Format, top: usize) -> io::Result<()> {
    match format {
        Format::Text => text::write(output, report, top),
        Format::Json => {
            serde_json::to_writer_pretty(&mut *output, report)?;
            writeln!(output)
        }
    }
}
