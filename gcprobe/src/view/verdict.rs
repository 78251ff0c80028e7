//! The answer, in the sentences that open a report.

use super::words::{allocator_names, count, duration, frame, percent, printable, time};
use crate::profile::{Allocations, Allocator, Gc, LongPause, Report, label};

pub fn sentences(report: &Report) -> Vec<String> {
    let (sections, resolution_ns) = (&report.sections, report.probe.resolution_ns);
    let mut sentences = Vec::new();
    match (&sections.gc, &sections.allocator) {
        (Some(gc), _) => sentences.extend(of_gc(gc)),
        (None, Some(allocator)) => sentences.push(of_allocator(allocator, resolution_ns)),
        (None, None) => {}
    }
    sentences.extend(sections.allocations.as_ref().and_then(of_allocations));
    sentences.extend(sections.cpu.as_ref().filter(|_| sentences.len() < 3).map(
        |cpu| match cpu.methods.first() {
            Some(hottest) => format!(
                "The hottest method was {}, with {} of {}.",
                printable(&hottest.name),
                hottest.own,
                count(cpu.samples, "sample")
            ),
            None => "The program used too little CPU to be sampled.".into(),
        },
    ));
    if sentences.is_empty() {
        sentences.push("Nothing was measured.".into());
    }
    sentences
}

fn of_gc(gc: &Gc) -> Vec<String> {
    let mut sentences = vec![match gc.pauses.count {
        0 => "GC did not stop the program.".into(),
        pauses => format!(
            "GC stopped the program {} for {}, {} of the time.",
            count(pauses, "time"),
            duration(gc.pauses.sum_ns.unwrap_or(0)),
            percent(gc.paused_share)
        ),
    }];
    sentences.extend(gc.worst.longest.first().map(of_longest));
    sentences.extend(gc.stalls.first().map(|stall| {
        let [sum, most] = [stall.summary.sum_ns, stall.summary.max_ns].map(|ns| duration(ns.unwrap_or(0)));
        format!(
            "Threads also waited for it {} ({}), for {sum} in all and up to {most}.",
            count(stall.summary.count, "time"),
            printable(&stall.name)
        )
    }));
    sentences
}

fn of_longest(pause: &LongPause) -> String {
    let trigger = pause.trigger.iter().flatten().next().map(|site| format!(", set off by {}", frame(site)));
    let holdup =
        pause.held_by.as_ref().filter(|holdup| holdup.sum_ns > pause.duration_ns / 4).map(|holdup| {
            format!(
                " For {} of it, all waited for thread {} to leave {}.",
                duration(holdup.sum_ns),
                printable(&holdup.thread),
                frame(&holdup.frame)
            )
        });
    format!(
        "The longest stop was {}: {}{}.{}",
        duration(pause.duration_ns),
        printable(&label(&pause.kind, pause.cause.as_ref())),
        trigger.unwrap_or_default(),
        holdup.unwrap_or_default()
    )
}

fn of_allocator(allocator: &Allocator, resolution_ns: u64) -> String {
    let slowest =
        allocator.operations.iter().filter(|row| row.timed > 0).max_by_key(|row| row.summary.max_ns);
    let slowest = slowest.map(|row| {
        format!(" The slowest call seen, to {}, took {}.", row.name, time(row.summary.max_ns, resolution_ns))
    });
    let verdict = match allocator.cpu_share {
        _ if allocator.operations.is_empty() => "was not called".into(),
        Some(share) => format!("took {} of the CPU samples", percent(share)),
        None => format!(
            "was seen to take {}",
            count(allocator.operations.iter().map(|row| row.summary.count).sum(), "call")
        ),
    };
    format!("The allocator{} {verdict}.{}", allocator_names(allocator), slowest.unwrap_or_default())
}

fn of_allocations(allocations: &Allocations) -> Option<String> {
    let site = allocations.sites.first()?;
    let whole = if allocations.bytes.is_some() { "the allocated bytes" } else { "the time in the allocator" };
    let line = site.lines.first().map(|at| format!(" ({}:{})", printable(&at.file), at.line));
    let caller = site.caller.as_ref().map(|caller| format!(", called by {}", printable(caller)));
    Some(format!(
        "{} of {whole} came from {}{}{}.",
        percent(site.share),
        printable(&site.name),
        line.unwrap_or_default(),
        caller.unwrap_or_default()
    ))
}
