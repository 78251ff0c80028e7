//! The distributions and the table of allocator calls.

use std::io::{self, Write};

use super::{Page, quantize};
use crate::{
    profile::{Allocator, OperationRow},
    view::words::{allocator_names, count, coverage, percent},
};

impl<Output: Write> Page<'_, Output> {
    pub(super) fn allocator(&mut self, allocator: &Allocator, with_sizes: bool) -> io::Result<()> {
        if allocator.operations.is_empty() {
            return Ok(());
        }
        writeln!(self.output, "ELAPSED TIME DISTRIBUTION")?;
        allocator
            .operations
            .iter()
            .try_for_each(|row| quantize::write(self.output, row.name, &row.summary.buckets))?;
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
                    allocator_names(allocator),
                    percent(share)
                )?;
            }
        }
        writeln!(self.output)?;
        if with_sizes && allocator.operations.iter().any(|row| !row.sizes.is_empty()) {
            writeln!(self.output, "SIZE DISTRIBUTION (bytes)")?;
            allocator
                .operations
                .iter()
                .try_for_each(|row| quantize::write(self.output, row.name, &row.sizes))?;
        }
        Ok(())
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
                format!("   {} seen{}", count(summary.count, "call"), coverage(row.coverage)),
            ),
            (true, false) => (summary.count.to_string(), format!("   {} timed", row.timed)),
            (true, true) => (summary.count.to_string(), String::new()),
        };
        writeln!(self.output, "{:<14} {calls:>7} {average:>12} {sum:>10}{remark}", row.name)
    }
}
