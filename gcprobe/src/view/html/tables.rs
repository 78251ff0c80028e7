//! The report's lists. A bar behind each name shows its share.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::length;
use crate::{
    profile::{
        Allocations, Allocator, Amount, Cpu, DomainRow, Gc, Named, PhaseRow, ProcessReport, Report, Sections,
        Site, Unit,
    },
    view::{
        text::title,
        words::{
            amount, bytes, count, coverage, duration, frame, marked, percent, phase_figures, printable, time,
        },
    },
};

/// Those past `--top` wait behind a button.
const MOST_ROWS: usize = 200;

pub struct Tables {
    pub top: usize,
    pub resolution_ns: u64,
}

struct Row<const N: usize> {
    name: String,
    remark: Option<String>,
    /// The bars are in proportion to it.
    weight: f64,
    cells: [String; N],
}

fn row<const N: usize>(name: &str, weight: f64, cells: [String; N]) -> Row<N> {
    Row { name: printable(name), remark: None, weight, cells }
}

impl Tables {
    pub fn all(&self, report: &Report) -> Option<Markup> {
        let Sections { gc, cpu, allocator, allocations, .. } = &report.sections;
        let tables = html! {
            @if report.processes.len() > 1 { (self.processes(&report.processes)) }
            @if let Some(gc) = gc { (self.gc(gc)) }
            @if let Some(allocations) = allocations { (self.allocations(allocations)) }
            @if let Some(cpu) = cpu { (self.cpu(cpu)) }
            @if let Some(allocator) = allocator { (self.allocator(allocator)) }
        };
        (!tables.0.is_empty()).then(|| html! { div .halves { (tables) } })
    }

    fn table<const N: usize>(
        &self,
        name: &str,
        columns: [&str; N],
        rows: impl ExactSizeIterator<Item = Row<N>>,
    ) -> Markup {
        let all = rows.len();
        let rows: Vec<Row<N>> = rows.take(MOST_ROWS.max(self.top)).collect();
        let heaviest = rows.iter().map(|row| row.weight).fold(f64::MIN_POSITIVE, f64::max);
        let filled: Vec<usize> =
            (0..N).filter(|&column| rows.iter().any(|row| row.cells[column] != "-")).collect();
        html! {
            @if all > 0 {
                div .card.list {
                    table {
                        thead { tr {
                            th scope="col" { h3 { (name) } }
                            @for &column in &filled { th scope="col" { (columns[column]) } }
                        } }
                        tbody {
                            @for (index, row) in rows.iter().enumerate() {
                                tr .more[index >= self.top] {
                                    th scope="row" style={ "--share:" (length(row.weight / heaviest)) } {
                                        div {
                                            span title=(row.name) { (row.name) }
                                            @if let Some(remark) = &row.remark { span .muted { (remark) } }
                                        }
                                    }
                                    @for &column in &filled { td { (row.cells[column]) } }
                                }
                            }
                        }
                    }
                    @if all > self.top {
                        button .expand type="button" aria-expanded="false" {
                            @if all == rows.len() { "All " } @else { "The first " (rows.len()) " of " } (all) " rows"
                        }
                    }
                }
            }
        }
    }

    fn time(&self, ns: Option<u64>) -> String {
        time(ns, self.resolution_ns)
    }

    fn processes(&self, processes: &[ProcessReport]) -> Markup {
        let of_process = |ProcessReport { target, duration_ns, sections, .. }: &ProcessReport| {
            let pauses = sections.gc.as_ref().map(|gc| &gc.pauses);
            let paused_ns = pauses.and_then(|pauses| pauses.sum_ns);
            let [pauses, samples] =
                [pauses.map(|all| all.count), sections.cpu.as_ref().map(|cpu| cpu.samples)]
                    .map(|figure| figure.map_or("-".into(), |figure| figure.to_string()));
            let paused = paused_ns.map_or("-".into(), duration);
            let cells = [target.pid.to_string(), duration(*duration_ns), samples, pauses, paused];
            row(&title(target), paused_ns.unwrap_or(0) as f64, cells)
        };
        let mut processes: Vec<&ProcessReport> = processes.iter().collect();
        processes.sort_by_key(|ProcessReport { sections: Sections { gc, cpu, .. }, .. }| {
            Reverse((gc.as_ref().map(|gc| gc.pauses.sum_ns), cpu.as_ref().map(|cpu| cpu.samples)))
        });
        self.table(
            "Processes",
            ["Pid", "Time", "Samples", "Pauses", "Paused"],
            processes.into_iter().map(of_process),
        )
    }

    fn summaries(&self, name: &str, rows: &[Named]) -> Markup {
        let rows = rows.iter().map(|Named { name, summary, .. }| {
            let [p50, p99, max, sum] =
                [summary.p50_ns, summary.p99_ns, summary.max_ns, summary.sum_ns].map(|ns| self.time(ns));
            row(name, summary.sum_ns.unwrap_or(0) as f64, [summary.count.to_string(), p50, p99, max, sum])
        });
        self.table(name, ["Count", "p50", "p99", "Max", "Sum"], rows)
    }

    fn gc(&self, gc: &Gc) -> Markup {
        let holdups = gc.worst.holdups.iter().map(|one| Row {
            remark: Some(printable(&one.thread)),
            ..row(&frame(&one.frame), one.sum_ns as f64, [one.count.to_string(), duration(one.sum_ns)])
        });
        let counters = gc.counters.iter().map(|one| row(&one.name, 0.0, [one.total.to_string()]));
        html! {
            (self.summaries("GC pauses", &gc.causes))
            @if gc.domains.len() > 1 { (self.domains(&gc.domains)) }
            @if gc.phase_tree.is_empty() { (self.summaries("Parts of those pauses", &gc.phases)) }
            (self.phase_tree(&gc.phase_tree))
            (self.table("The runtime's counters", ["Total"], counters))
            (self.summaries("Waits of single threads", &gc.stalls))
            (self.summaries("Concurrent cycles", &gc.concurrent_cycles))
            (self.summaries("Stops that were not GC", &gc.other_stops))
            (self.table("Slow to reach the safepoint", ["Count", "Sum"], holdups))
            @if let Some(triggers) = &gc.triggers { (self.sites("Collections set off by", triggers)) }
        }
    }

    fn domains(&self, domains: &[DomainRow]) -> Markup {
        let rows = domains.iter().map(|DomainRow { id, pauses, waited_ns, waited_exact }| {
            let [p99, max, sum] = [pauses.p99_ns, pauses.max_ns, pauses.sum_ns].map(|ns| self.time(ns));
            let cells =
                [pauses.count.to_string(), p99, max, sum, marked(waited_ns.map(duration), *waited_exact)];
            row(&format!("domain {id}"), pauses.sum_ns.unwrap_or(0) as f64, cells)
        });
        self.table("Pauses by domain", ["Count", "p99", "Max", "Sum", "Waiting"], rows)
    }

    /// Whole, since a tree cut after its first rows would hide branches.
    fn phase_tree(&self, phases: &[PhaseRow]) -> Markup {
        let rows = phases.iter().map(|phase| {
            let [count, total, own] = phase_figures(phase);
            let name = printable(&phase.name);
            Row {
                name: "\u{2003}".repeat(phase.depth) + &name,
                ..row("", phase.total_ns as f64, [count, total, own])
            }
        });
        let name =
            if phases.iter().all(|row| row.exact) { "Phases" } else { "Phases (~ estimated from bursts)" };
        Self { top: MOST_ROWS.max(self.top), ..*self }.table(name, ["Count", "Total", "Self"], rows)
    }

    fn sites(&self, name: &str, sites: &[Site]) -> Markup {
        let figure = |site: &Site| match site.amount {
            Amount::Bytes { bytes } => ("Bytes", amount(bytes, Unit::Bytes)),
            Amount::Count { count } => ("Count", count.to_string()),
            Amount::Samples { samples, .. } => ("Samples", samples.to_string()),
        };
        let rows = sites.iter().map(|site| Row {
            remark: site.lines.first().map(|at| format!("{}:{}", printable(&at.file), at.line)),
            ..row(&site.name, site.share, [figure(site).1, percent(site.share)])
        });
        self.table(name, [sites.first().map_or("", |site| figure(site).0), "Share"], rows)
    }

    fn allocations(&self, allocations: &Allocations) -> Markup {
        let name = if allocations.bytes.is_some() { "Allocation sites" } else { "Callers of the allocator" };
        let types = allocations
            .types
            .iter()
            .map(|one| row(&one.name, one.share, [bytes(one.bytes), percent(one.share)]));
        html! { (self.sites(name, &allocations.sites)) (self.table("Allocated types", ["Bytes", "Share"], types)) }
    }

    fn cpu(&self, cpu: &Cpu) -> Markup {
        let rows = cpu.methods.iter().map(|method| Row {
            remark: method.lines.first().map(|at| format!("{}:{}", printable(&at.file), at.line)),
            ..row(&method.name, method.own as f64, [method.own.to_string(), method.total.to_string()])
        });
        self.table(&format!("Hot methods, of {}", count(cpu.samples, "sample")), ["Self", "Total"], rows)
    }

    fn allocator(&self, allocator: &Allocator) -> Markup {
        let rows = allocator.operations.iter().map(|one| {
            let summary = &one.summary;
            let [p50, p99, max] = [summary.p50_ns, summary.p99_ns, summary.max_ns].map(|ns| self.time(ns));
            Row {
                remark: (!one.exact).then(|| format!("sampled{}", coverage(one.coverage))),
                ..row(one.name, summary.count as f64, [summary.count.to_string(), p50, p99, max])
            }
        });
        self.table("Allocator calls", ["Seen", "p50", "p99", "Max"], rows)
    }
}
