//! Takes from a report the figures that can be compared. Amounts become rates.

use foldhash::HashMap;

use super::key::{Key, SUMMARY, Table, Unit};
use crate::{
    event::Name,
    profile::{Allocations, Allocator, Amount, Cpu, Gc, Report, Summary},
};

/// Half of a histogram's bucket, by which equal percentiles may hide different times.
const PERCENTILE_GRAIN: f64 = 0.015;

#[derive(Clone, Copy, Debug, Default)]
pub struct Figure {
    pub value: f64,
    /// The number of pauses, calls or samples behind it, if the report tells.
    pub evidence: Option<f64>,
    /// The least standard error that the way of measuring allows.
    pub grain: f64,
}

#[derive(Default)]
pub struct Figures {
    pub all: HashMap<Key, Figure>,
    /// The fields for which a missing row means that nothing happened.
    amounts: Vec<(Table, &'static str)>,
    pub tables: Vec<Table>,
    seconds: f64,
}

impl Figures {
    pub fn of(report: &Report) -> Self {
        let mut figures = Self { seconds: report.duration_ns.max(1) as f64 / 1e9, ..Self::default() };
        let sections = &report.sections;
        let samples = sections.cpu.as_ref().map_or(0, |cpu| cpu.samples);
        sections.gc.iter().for_each(|gc| figures.add_gc(gc, samples));
        sections.allocator.iter().for_each(|calls| figures.add_allocator(calls, samples, report));
        sections.allocations.iter().for_each(|allocations| figures.add_allocations(allocations));
        sections.cpu.iter().for_each(|cpu| figures.add_cpu(cpu));
        figures
    }

    /// `None` if it was not measured. A time that nothing took has no evidence.
    pub fn get(&self, key: &Key) -> Option<Figure> {
        let row_is_missing = || !self.all.contains_key(&Key { field: "mean_ns", ..key.clone() });
        let is_nothing = || match key.unit() {
            Unit::Ns => self.tables.contains(&key.table),
            _ => self.amounts.contains(&(key.table, key.field)) && row_is_missing(),
        };
        (self.all.get(key).copied())
            .or_else(|| is_nothing().then(|| Figure { evidence: Some(0.0), ..Figure::default() }))
    }

    fn declare(&mut self, table: Table, amounts: &[&'static str]) {
        self.tables.push(table);
        self.amounts.extend(amounts.iter().map(|&field| (table, field)));
    }

    fn add(&mut self, (table, row): (Table, Option<&str>), field: &'static str, figure: Figure) {
        self.all.insert(Key { table, row: row.map(Name::from), field }, figure);
    }

    fn rate(&self, amount: f64, evidence: Option<u64>) -> Figure {
        Figure { value: amount / self.seconds, evidence: evidence.map(|count| count as f64), grain: 0.0 }
    }

    /// `timed` is less than the summary's count where calls were passed over.
    fn add_summary(&mut self, row: (Table, Option<&str>), summary: &Summary, timed: u64, grain_ns: f64) {
        let times = [summary.mean_ns, summary.p50_ns, summary.p99_ns, summary.max_ns];
        for (&field, ns) in SUMMARY[2..].iter().zip(times) {
            let (value, is_rounded) = (ns.unwrap_or(0) as f64, field.starts_with('p'));
            let grain = grain_ns.max(if is_rounded { value * PERCENTILE_GRAIN } else { 0.0 });
            self.add(row, field, Figure { value, evidence: Some(timed as f64), grain });
        }
    }

    fn add_totals(&mut self, row: (Table, Option<&str>), Summary { count, sum_ns, .. }: &Summary) {
        self.add(row, "count", self.rate(*count as f64, Some(*count)));
        self.add(row, "sum_ns", self.rate(sum_ns.unwrap_or(0) as f64, Some(*count)));
    }

    fn add_cpu_share(&mut self, table: Table, share: Option<f64>, samples: u64) {
        if let Some(share) = share {
            self.add((table, None), "cpu_share", sampled(share, share, samples));
        }
    }

    fn add_gc(&mut self, gc: &Gc, samples: u64) {
        let lists = [(Table::Kinds, &gc.kinds), (Table::Stalls, &gc.stalls)];
        let rows = lists.into_iter().flat_map(|(table, rows)| {
            rows.iter().map(move |row| ((table, Some(row.name.as_str())), &row.summary))
        });
        for (row, summary) in rows.chain([((Table::Pauses, None), &gc.pauses)]) {
            self.add_totals(row, summary);
            self.add_summary(row, summary, summary.count, 0.0);
        }
        [Table::Pauses, Table::Kinds, Table::Stalls]
            .into_iter()
            .for_each(|table| self.declare(table, &SUMMARY[..2]));
        self.declare(Table::Gc, &[]);
        let (row, evidence) = ((Table::Gc, None), Some(gc.pauses.count as f64));
        self.add(row, "cycles", self.rate(gc.cycles as f64, Some(gc.cycles)));
        self.add(row, "paused_share", Figure { value: gc.paused_share, evidence, grain: 0.0 });
        self.add_cpu_share(Table::Gc, gc.cpu_share, samples);
        if let Some(rate) = gc.allocation_rate {
            self.add(row, "allocation_rate", Figure { value: rate as f64, ..Figure::default() });
        }
    }

    fn add_allocator(&mut self, allocator: &Allocator, samples: u64, report: &Report) {
        self.declare(Table::Allocator, &[]);
        self.declare(Table::Operations, &SUMMARY[..2]);
        self.add_cpu_share(Table::Allocator, allocator.cpu_share, samples);
        for operation in &allocator.operations {
            let row = (Table::Operations, Some(operation.name));
            self.add_summary(
                row,
                &operation.summary,
                operation.timed,
                report.probe.resolution_ns as f64 / 2.0,
            );
            if operation.exact && operation.timed == operation.summary.count {
                self.add_totals(row, &operation.summary);
            }
        }
    }

    fn add_allocations(&mut self, allocations: &Allocations) {
        // A share of the bytes is not to be compared with one of the time in the allocator.
        let share = if allocations.bytes.is_some() { "share" } else { "cpu_share" };
        self.declare(Table::Sites, &[share]);
        if let Some(bytes) = allocations.bytes {
            [Table::Allocations, Table::Sites, Table::Types]
                .into_iter()
                .for_each(|table| self.declare(table, &["bytes"]));
            self.add((Table::Allocations, None), "bytes", self.rate(bytes as f64, None));
        }
        for site in &allocations.sites {
            let (row, stacks) = ((Table::Sites, Some(&*site.name)), allocations.stacks_seen);
            self.add(row, share, sampled(site.share, site.share, stacks));
            if let Amount::Bytes { bytes } = site.amount {
                self.add(row, "bytes", sampled(bytes as f64 / self.seconds, site.share, stacks));
            }
        }
        for class in &allocations.types {
            let stacks = (class.share * allocations.stacks_seen as f64) as u64;
            self.add((Table::Types, Some(&class.name)), "bytes", self.rate(class.bytes as f64, Some(stacks)));
        }
    }

    /// In CPU time, since the number of samples depends on the frequency and the budget.
    fn add_cpu(&mut self, cpu: &Cpu) {
        self.declare(Table::Cpu, &[]);
        self.declare(Table::Methods, &["self", "total"]);
        let whole = self.rate(cpu.sampled_ns as f64, Some(cpu.samples));
        self.add((Table::Cpu, None), "sampled_ns", whole);
        for method in &cpu.methods {
            for (field, samples) in [("self", method.own), ("total", method.total)] {
                let share = samples as f64 / cpu.samples.max(1) as f64;
                let figure = sampled(whole.value * share, share, cpu.samples);
                self.add((Table::Methods, Some(&method.name)), field, figure);
            }
        }
    }
}

/// A value that rests on a share of some samples, which has the binomial error at least.
fn sampled(value: f64, share: f64, samples: u64) -> Figure {
    let hits = share * samples as f64;
    Figure { value, evidence: Some(hits), grain: value * ((1.0 - share).max(0.0) / hits.max(1.0)).sqrt() }
}
