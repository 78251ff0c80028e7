//! The tables of pauses.

use std::io::{self, Write};

use super::{Page, quantize};
use crate::{
    profile::{Gc, Holdup, LongPause, Named, label},
    view::words::{bytes, duration, frame, percent, printable},
};

const LONGEST_SHOWN: usize = 5;

impl<Output: Write> Page<'_, Output> {
    pub(super) fn gc(&mut self, gc: &Gc) -> io::Result<()> {
        self.summaries("GC PAUSES", &gc.causes)?;
        self.domains(&gc.domains)?;
        if gc.phase_tree.is_empty() {
            self.summaries("PARTS OF THOSE PAUSES", &gc.phases)?;
        }
        self.phase_tree(&gc.phase_tree)?;
        let counters =
            gc.counters.iter().map(|counter| [printable(&counter.name), counter.total.to_string()]);
        self.table(["THE RUNTIME'S COUNTERS", "TOTAL"], counters)?;
        self.summaries("WAITS OF SINGLE THREADS", &gc.stalls)?;
        self.summaries("CONCURRENT CYCLES", &gc.concurrent_cycles)?;
        self.summaries("STOPS THAT WERE NOT GC", &gc.other_stops)?;
        self.longest(&gc.worst.longest)?;
        let holdup = |Holdup { thread, frame: at, count, sum_ns }: &Holdup| {
            [frame(at), printable(thread), count.to_string(), duration(*sum_ns)]
        };
        self.table(
            ["SLOW TO REACH THE SAFEPOINT", "THREAD", "COUNT", "SUM"],
            gc.worst.holdups.iter().map(holdup),
        )?;
        gc.triggers.iter().try_for_each(|triggers| self.sites("COLLECTIONS SET OFF BY", triggers))?;
        if gc.pauses.count == 0 {
            return Ok(());
        }
        self.gc_figures(gc)?;
        writeln!(self.output, "GC PAUSE DISTRIBUTION (ns)")?;
        let mut rows = gc.causes.iter().take(self.top);
        rows.try_for_each(|row| quantize::write(self.output, &printable(&row.name), &row.summary.buckets))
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

    fn longest(&mut self, pauses: &[LongPause]) -> io::Result<()> {
        let row = |pause: &LongPause| {
            let known = |text: Option<String>| text.unwrap_or("-".into());
            [
                printable(&label(&pause.kind, pause.cause.as_ref())),
                format!("{:.3} s", pause.at_ns as f64 / 1e9),
                duration(pause.duration_ns),
                known(pause.time_to_safepoint_ns.map(duration)),
                known(
                    pause
                        .heap_before
                        .zip(pause.heap_after)
                        .map(|(before, after)| format!("{} -> {}", bytes(before), bytes(after))),
                ),
                known(pause.trigger.iter().flatten().next().map(frame)),
            ]
        };
        self.table(
            ["LONGEST PAUSES", "AT", "LENGTH", "STOPPING", "HEAP", "SET OFF BY"],
            pauses.iter().take(LONGEST_SHOWN).map(row),
        )
    }

    fn gc_figures(&mut self, gc: &Gc) -> io::Result<()> {
        let windows = gc.worst.mutator_utilisation.iter();
        let windows: Vec<String> = windows
            .filter_map(|one| Some(format!("{} of {}", percent(one.minimum?), duration(one.window_ns))))
            .collect();
        let figures = [
            ("Allocation rate", gc.allocation_rate.map(|rate| format!("{}/s", bytes(rate)))),
            (
                "Heap",
                gc.heap.map(|heap| {
                    format!(
                        "up to {} before a collection, and {} after",
                        bytes(heap.most_before),
                        bytes(heap.most_after)
                    )
                }),
            ),
            ("GC's share of the CPU", gc.cpu_share.map(percent)),
            ("Minimum mutator utilisation", Some(windows.join(", ")).filter(|text| !text.is_empty())),
        ];
        for (name, figure) in figures {
            figure.iter().try_for_each(|figure| writeln!(self.output, "{name:<29} {figure}"))?;
        }
        writeln!(self.output)
    }
}
