//! The top of the page: what ran, the verdict, and the main figures.

use maud::{Markup, html};

use crate::{
    profile::{Report, Sections},
    view::{
        notes, text, verdict,
        words::{bytes, count, duration, percent},
    },
};

/// What it is, its value, and a remark.
type Figure = (&'static str, String, String);

pub fn opening(report: &Report) -> Markup {
    let sentences = verdict::sentences(report);
    html! {
        section #verdict {
            p .run { (text::headline(report)) }
            @if let Some((first, rest)) = sentences.split_first() {
                @let (lead, more) = first.split_at(first.find(". ").map_or(first.len(), |end| end + 1));
                h1 { (lead) }
                p .finding { (more) }
                @for sentence in rest { p .finding { (sentence) } }
            }
            dl .figures {
                @for (name, value, remark) in figures(&report.sections) {
                    div .card { dt { (name) } dd .value { (value) } dd .muted { (remark) } }
                }
            }
            ul .note aria-label="Notes" { @for note in notes(report) { li { (note) } } }
        }
    }
}

fn figures(Sections { gc, cpu, allocator, allocations, .. }: &Sections) -> Vec<Figure> {
    let of_samples = |name, share: Option<f64>| {
        Some((name, percent(share?), format!("of {}", count(cpu.as_ref()?.samples, "CPU sample"))))
    };
    let Some(gc) = gc else {
        let operations = allocator.iter().flat_map(|allocator| &allocator.operations);
        let calls = operations.clone().map(|row| row.summary.count).sum::<u64>();
        let calls = allocator.as_ref().map(|_| match operations.clone().all(|row| row.exact) {
            true => ("Allocator calls", calls.to_string(), "every one counted".into()),
            false => ("Allocator calls seen", calls.to_string(), "a sample of them".into()),
        });
        let allocated = allocations.as_ref().and_then(|all| all.bytes);
        let figures = [
            of_samples("In the allocator", allocator.as_ref().and_then(|allocator| allocator.cpu_share)),
            calls,
            allocated.map(|all| ("Allocated", bytes(all), "over the whole run".into())),
        ];
        return figures.into_iter().flatten().collect();
    };
    let pauses = &gc.pauses;
    let figures = [
        Some(("Time paused", percent(gc.paused_share), format!("in {}", count(pauses.count, "pause")))),
        pauses
            .p50_ns
            .zip(pauses.p99_ns)
            .map(|(p50, p99)| ("Median pause", duration(p50), format!("p99 {}", duration(p99)))),
        gc.worst
            .longest
            .first()
            .map(|one| ("Longest pause", duration(one.duration_ns), super::longest::at(one))),
        gc.allocation_rate.map(|rate| ("Allocation rate", format!("{}/s", bytes(rate)), "on average".into())),
        gc.heap.map(|heap| {
            ("Peak heap", bytes(heap.most_before), format!("up to {} after GC", bytes(heap.most_after)))
        }),
        of_samples("CPU in GC", gc.cpu_share),
    ];
    figures.into_iter().flatten().collect()
}
