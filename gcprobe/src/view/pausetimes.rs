//! The JSON that the sandmark benchmark suite's `pausetimes` prints.

use std::io::{self, Write};

use serde::Serialize;

use crate::profile::{Latencies, Report};

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    #[serde(flatten)]
    latencies: &'a Latencies,
}

pub fn check(report: &Report) -> io::Result<()> {
    let reason = "no GC was measured, so there are no pause times; see --collect and the text report's notes";
    report.sections.gc.as_ref().map(drop).ok_or_else(|| io::Error::other(reason))
}

pub fn write(output: &mut impl Write, report: &Report, latencies: &Latencies) -> io::Result<()> {
    serde_json::to_writer(&mut *output, &Line { name: &report.target.command, latencies })?;
    writeln!(output)
}
