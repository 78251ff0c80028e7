//! The text report: the answer in a sentence or two, then the evidence.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use super::{
    quantize,
    words::{count, describe, duration, percent, printable},
};
use crate::profile::{
    Allocator, Cpu, Gc, Method, Named, OperationRow, ProcessReport, Report, Sections, Target,
};

const NARROWEST_NAMES: usize = 28;
/// A longer name pushes its own figures to the right instead of everyone's.
const WIDEST_NAMES: usize = 72;

pub fn write(output: &mut impl Write, report: &Report, top: usize) -> io::Result<()> {
    let mut page = Page { output, top, resolution_ns: report.probe.resolution_ns };
    let others = match report.processes.len() {
        0 | 1 => String::new(),
        all => format!(" and {} more", all - 1),
    };
    writeln!(
        page.output,
        "{}, pid {}{others}, {}, probe cost {}\n",
        title(&report.target),
        report.target.pid,
        run_time(report.duration_ns),
        percent(report.probe.cost)
    )?;
    writeln!(page.output, "{}\n", page.answer(&report.sections).join("\n"))?;
    if report.processes.len() > 1 {
        page.processes(&report.processes)?;
    }
    let Sections { gc, cpu, allocator, .. } = &report.sections;
    gc.iter().try_for_each(|gc| page.gc(gc))?;
    cpu.iter().try_for_each(|cpu| page.cpu(cpu))?;
    allocator.iter().try_for_each(|allocator| page.allocator(allocator))?;
    report.notes.iter().try_for_each(|note| writeln!(page.output, "Note: {}", printable(note)))
}

fn run_time(ns: u64) -> String {
    if ns < 1_000_000_000 { duration(ns) } else { format!("{:.1} s", ns as f64 / 1e9) }
}

fn title(target: &Target) -> String {
    let runtime = describe(target.runtime, target.implementation, target.version.as_deref());
    let collector = target.collector.map(|collector| format!(", {collector}")).unwrap_or_default();
    format!("{} ({runtime}{collector})", printable(&target.command))
}

struct Page<'a, Output> {
    output: &'a mut Output,
    top: usize,
    resolution_ns: u64,
}

impl<Output: Write> Page<'_, Output> {
    fn time(&self, ns: Option<u64>) -> String {
        match ns {
            None => "-".into(),
            Some(ns) if ns < self.resolution_ns => format!("below {} ns", self.resolution_ns),
            Some(ns) => duration(ns),
        }
    }

    fn answer(&self, sections: &Sections) -> Vec<String> {
        let mut sentences = Vec::new();
        sentences.extend(sections.gc.as_ref().map(|gc| match gc.pauses.count {
            0 => "GC did not stop the program.".into(),
            pauses => format!(
                "GC stopped the program {} for {}, {} of the time. The longest stop was {}.",
                count(pauses, "time"),
                self.time(gc.pauses.sum_ns),
                percent(gc.paused_share),
                self.time(gc.pauses.max_ns)
            ),
        }));
        sentences.extend(sections.allocator.as_ref().filter(|_| sections.gc.is_none()).map(|allocator| {
            let slowest =
                allocator.operations.iter().filter(|row| row.timed > 0).max_by_key(|row| row.summary.max_ns);
            let slowest = slowest.map(|row| {
                format!(" The slowest call seen, to {}, took {}.", row.name, self.time(row.summary.max_ns))
            });
            let verdict = match allocator.cpu_share {
                _ if allocator.operations.is_empty() => "was not called".into(),
                Some(share) => format!("took {} of the CPU samples", percent(share)),
                None => format!(
                    "was seen to take {}",
                    count(allocator.operations.iter().map(|row| row.summary.count).sum(), "call")
                ),
            };
            format!("The allocator{} {verdict}.{}", names(allocator), slowest.unwrap_or_default())
        }));
        sentences.extend(sections.cpu.as_ref().map(|cpu| match cpu.methods.first() {
            Some(hottest) => {
                format!(
                    "The hottest method was {}, with {} of {}.",
                    printable(&hottest.name),
                    hottest.own,
                    count(cpu.samples, "sample")
                )
            }
            None => "The program used too little CPU to be sampled.".into(),
        }));
        if sentences.is_empty() {
            sentences.push("Nothing was measured.".into());
        }
        sentences
    }

    /// The first column holds names. Nothing is written for a table with no rows.
    fn table<const N: usize>(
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
        for row in &rows {
            write!(self.output, "{:<1$}", row[0], widths[0].max(NARROWEST_NAMES))?;
            (1..N)
                .try_for_each(|column| write!(self.output, "  {:>1$}", row[column], widths[column].max(7)))?;
            writeln!(self.output)?;
        }
        if hidden > 0 {
            writeln!(self.output, "... and {hidden} more")?;
        }
        writeln!(self.output)
    }

    fn summaries(&mut self, title: &str, rows: &[Named]) -> io::Result<()> {
        let row = |Named { name, summary }: &Named| {
            let [p50, p99, max, sum] =
                [summary.p50_ns, summary.p99_ns, summary.max_ns, summary.sum_ns].map(|ns| self.time(ns));
            [printable(name), summary.count.to_string(), p50, p99, max, sum]
        };
        let rows: Vec<_> = rows.iter().map(row).collect();
        self.table([title, "COUNT", "P50", "P99", "MAX", "SUM"], rows.into_iter())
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

    fn gc(&mut self, gc: &Gc) -> io::Result<()> {
        self.summaries("GC PAUSES", &gc.causes)?;
        self.summaries("PARTS OF THOSE PAUSES", &gc.phases)?;
        self.summaries("STOPS THAT WERE NOT GC", &gc.other_stops)?;
        if !gc.causes.is_empty() {
            writeln!(self.output, "GC PAUSE DISTRIBUTION (ns)")?;
        }
        gc.causes
            .iter()
            .take(self.top)
            .try_for_each(|row| quantize::write(self.output, &printable(&row.name), &row.summary))
    }

    fn cpu(&mut self, cpu: &Cpu) -> io::Result<()> {
        let title = format!("HOT METHODS ({})", count(cpu.samples, "sample"));
        let Some(addresses) = &cpu.addresses else {
            return self.methods(&title, &cpu.methods);
        };
        writeln!(self.output, "{title}\n{:>7} {:>16} {:>16} {:>16} name", "count", "bp", "ret", "addr")?;
        for row in addresses.iter().take(self.top) {
            writeln!(
                self.output,
                "{:>7} {:>#16x} {:>#16x} {:>#16x} {}",
                row.count,
                row.bp,
                row.ret,
                row.addr,
                printable(&row.name)
            )?;
        }
        writeln!(self.output)
    }

    fn methods(&mut self, title: &str, methods: &[Method]) -> io::Result<()> {
        let rows = methods.iter().map(|method| {
            let hottest = method.lines.first().map(|line| format!("{}:{}", printable(&line.file), line.line));
            [
                printable(&method.name),
                method.own.to_string(),
                method.total.to_string(),
                hottest.unwrap_or("-".into()),
            ]
        });
        if methods.iter().take(self.top).any(|method| !method.lines.is_empty()) {
            self.table([title, "SELF", "TOTAL", "HOTTEST LINE"], rows)
        } else {
            self.table([title, "SELF", "TOTAL"], rows.map(|[name, own, total, _]| [name, own, total]))
        }
    }

    fn allocator(&mut self, allocator: &Allocator) -> io::Result<()> {
        if allocator.operations.is_empty() {
            return Ok(());
        }
        writeln!(self.output, "ELAPSED TIME DISTRIBUTION")?;
        allocator
            .operations
            .iter()
            .try_for_each(|row| quantize::write(self.output, row.name, &row.summary))?;
        writeln!(self.output, "{:<14} {:>7} {:>12} {:>10}", "OPERATION", "COUNT", "AVG(us)", "SUM(us)")?;
        allocator.operations.iter().try_for_each(|row| self.operation(row))?;
        writeln!(
            self.output,
            "\nThe probes' own cost is subtracted; times under {} ns are within their noise.",
            self.resolution_ns
        )?;
        if allocator.operations.iter().any(|row| !row.exact) {
            writeln!(self.output, "Sampled calls give no totals; raise --budget or use --exact for those.")?;
            if let Some(share) = allocator.cpu_share {
                writeln!(
                    self.output,
                    "The allocator{} took {} of the CPU samples.",
                    names(allocator),
                    percent(share)
                )?;
            }
        }
        writeln!(self.output)
    }

    fn operation(&mut self, row: &OperationRow) -> io::Result<()> {
        let summary = &row.summary;
        let resolved = summary.mean_ns.filter(|&mean_ns| mean_ns >= self.resolution_ns);
        let average = resolved
            .map_or_else(|| self.time(summary.mean_ns), |mean_ns| format!("{:.3}", mean_ns as f64 / 1e3));
        let is_whole = row.exact && row.timed == summary.count;
        let sum = match (summary.sum_ns.filter(|_| is_whole), resolved) {
            (None, _) => "-".into(),
            (Some(_), None) => format!("below {}", (summary.count * self.resolution_ns).div_ceil(1000)),
            (Some(sum_ns), Some(_)) => format!("{:.0}", sum_ns as f64 / 1e3),
        };
        let (calls, remark) = match (row.exact, is_whole) {
            (false, _) => (
                "sampled".into(),
                format!("   {} seen in {} of the run", count(summary.count, "call"), percent(row.coverage)),
            ),
            (true, false) => (summary.count.to_string(), format!("   {} timed", row.timed)),
            (true, true) => (summary.count.to_string(), String::new()),
        };
        writeln!(self.output, "{:<14} {calls:>7} {average:>12} {sum:>10}{remark}", row.name)
    }
}

/// With a space before, or empty.
fn names(allocator: &Allocator) -> String {
    if allocator.names.is_empty() {
        String::new()
    } else {
        format!(" ({})", printable(&allocator.names.join(", ")))
    }
}
