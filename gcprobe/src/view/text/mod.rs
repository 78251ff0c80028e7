//! The text report: the answer in a sentence or two, then the evidence.

mod allocations;
mod allocator;
mod cpu;
mod gc;
mod phases;
mod quantize;

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use super::{
    verdict,
    words::{describe, duration, percent, printable, time},
};
use crate::profile::{Cpu, ProcessReport, Report, Sections, Target};

const NARROWEST_NAMES: usize = 28;
/// A longer name pushes its own figures to the right instead of everyone's.
const WIDEST_NAMES: usize = 72;
const TEXT_COLUMNS: [&str; 6] = ["CALLED BY", "HOTTEST LINE", "LINE", "SET OFF BY", "THREAD", "VERDICT"];

pub fn write(output: &mut impl Write, report: &Report, top: usize) -> io::Result<()> {
    let mut page = Page { output, top, resolution_ns: report.probe.resolution_ns };
    writeln!(page.output, "{}\n", headline(report))?;
    writeln!(page.output, "{}\n", verdict::sentences(report).join("\n"))?;
    if report.processes.len() > 1 {
        page.processes(&report.processes)?;
    }
    let Sections { gc, cpu, allocator, allocations } = &report.sections;
    gc.iter().try_for_each(|gc| page.gc(gc))?;
    allocations.iter().try_for_each(|allocations| page.allocations(allocations))?;
    cpu.iter().try_for_each(|cpu| page.cpu(cpu))?;
    allocator.iter().try_for_each(|allocator| page.allocator(allocator, gc.is_none()))?;
    report.notes.iter().try_for_each(|note| writeln!(page.output, "Note: {}", printable(note)))
}

pub fn write_hot_rows(output: &mut impl Write, cpu: &Cpu, top: usize) -> io::Result<()> {
    Page { output, top, resolution_ns: 0 }.cpu(cpu)
}

pub(super) fn headline(report: &Report) -> String {
    let others = match report.processes.len() {
        0 | 1 => String::new(),
        all => format!(" and {} more", all - 1),
    };
    format!(
        "{}, pid {}{others}, {}, probe cost {}",
        title(&report.target),
        report.target.pid,
        run_time(report.duration_ns),
        percent(report.probe.cost)
    )
}

fn run_time(ns: u64) -> String {
    if ns < 1_000_000_000 { duration(ns) } else { format!("{:.1} s", ns as f64 / 1e9) }
}

pub(super) fn title(target: &Target) -> String {
    let runtime = describe(&target.runtime, target.implementation.as_deref(), target.version.as_deref());
    let collector =
        target.collector.as_ref().map(|collector| format!(", {}", printable(collector))).unwrap_or_default();
    format!("{} ({runtime}{collector})", printable(&target.command))
}

pub(super) struct Page<'a, Output> {
    output: &'a mut Output,
    top: usize,
    resolution_ns: u64,
}

impl<'a, Output: Write> Page<'a, Output> {
    /// For tables alone.
    pub(super) fn new(output: &'a mut Output, top: usize) -> Self {
        Self { output, top, resolution_ns: 0 }
    }

    fn time(&self, ns: Option<u64>) -> String {
        time(ns, self.resolution_ns)
    }

    /// The first column holds names. A column of dashes is left out, as is a table with no rows.
    pub(super) fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl ExactSizeIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let hidden = rows.len().saturating_sub(self.top);
        let rows: Vec<[String; N]> =
            [header.map(String::from)].into_iter().chain(rows.take(self.top)).collect();
        if rows.len() == 1 {
            return Ok(());
        }
        let widest =
            |column: usize| rows.iter().map(|row| row[column].chars().count().min(WIDEST_NAMES)).max();
        let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
        let is_blank = |column: usize| rows[1..].iter().all(|row| row[column] == "-");
        let columns: Vec<usize> = (1..N).filter(|&column| !is_blank(column)).collect();
        for row in &rows {
            let mut line = format!("{:<1$}", row[0], widths[0].max(NARROWEST_NAMES));
            for &column in &columns {
                let (cell, width) = (&row[column], widths[column].max(7));
                line += &if TEXT_COLUMNS.contains(&header[column]) {
                    format!("  {cell:<width$}")
                } else {
                    format!("  {cell:>width$}")
                };
            }
            writeln!(self.output, "{}", line.trim_end())?;
        }
        if hidden > 0 {
            writeln!(self.output, "... and {hidden} more")?;
        }
        writeln!(self.output)
    }

    fn processes(&mut self, processes: &[ProcessReport]) -> io::Result<()> {
        let figures = |process: &ProcessReport| {
            let Sections { gc, cpu, allocator, .. } = &process.sections;
            let calls = allocator
                .as_ref()
                .map(|allocator| allocator.operations.iter().map(|row| row.summary.count).sum());
            [gc.as_ref().map(|gc| gc.pauses.count), cpu.as_ref().map(|cpu| cpu.samples), calls]
        };
        let mut processes: Vec<&ProcessReport> = processes.iter().collect();
        processes.sort_by_cached_key(|process| Reverse(figures(process)));
        let row = |process: &&ProcessReport| {
            let [pauses, samples, calls] =
                figures(process).map(|figure| figure.map_or("-".into(), |figure: u64| figure.to_string()));
            [
                title(&process.target),
                process.target.pid.to_string(),
                duration(process.duration_ns),
                pauses,
                samples,
                calls,
            ]
        };
        self.table(["PROCESSES", "PID", "TIME", "PAUSES", "SAMPLES", "CALLS SEEN"], processes.iter().map(row))
    }
}
