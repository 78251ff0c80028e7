//! The tree of phases, and the table of domains.

use std::io::{self, Write};

use super::Page;
use crate::{
    profile::{DomainRow, PhaseRow},
    view::words::{duration, marked, phase_figures, printable},
};

impl<Output: Write> Page<'_, Output> {
    /// A tree cut after its first rows would hide whole branches, so `--top` keeps the longest phases.
    pub(super) fn phase_tree(&mut self, rows: &[PhaseRow]) -> io::Result<()> {
        let mut totals: Vec<u64> = rows.iter().map(|row| row.total_ns).collect();
        totals.sort_unstable();
        let least_ns = totals.iter().rev().take(self.top.saturating_mul(2)).next_back().copied().unwrap_or(0);
        let (shown, hidden): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.total_ns >= least_ns);
        let top = std::mem::replace(&mut self.top, shown.len());
        let cells = |row: &PhaseRow| {
            let [count, total, own] = phase_figures(row);
            [format!("{}{}", "  ".repeat(row.depth), printable(&row.name)), count, total, own]
        };
        let title =
            if rows.iter().all(|row| row.exact) { "PHASES" } else { "PHASES (~ estimated from bursts)" };
        let cells: Vec<_> = shown.into_iter().chain(hidden).map(cells).collect();
        let written = self.table([title, "COUNT", "TOTAL", "SELF"], cells.into_iter());
        self.top = top;
        written
    }

    pub(super) fn domains(&mut self, domains: &[DomainRow]) -> io::Result<()> {
        let row = |DomainRow { id, pauses, waited_ns, waited_exact }: &DomainRow| {
            let [p50, p99, max, sum] =
                [pauses.p50_ns, pauses.p99_ns, pauses.max_ns, pauses.sum_ns].map(|ns| self.time(ns));
            let waited = marked(waited_ns.map(duration), *waited_exact);
            [format!("domain {id}"), pauses.count.to_string(), p50, p99, max, sum, waited]
        };
        // A lone domain's pauses are the program's.
        let rows: Vec<_> = domains.iter().filter(|_| domains.len() > 1).map(row).collect();
        self.table(["PAUSES BY DOMAIN", "COUNT", "P50", "P99", "MAX", "SUM", "WAITING"], rows.into_iter())
    }
}
