//! The longest pauses, each opening to its phases and its stack.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::{data::Series, length};
use crate::{
    profile::{Details, FrameRow, LongPause, Report, Slice, label},
    view::words::{bytes, duration, frame, printable},
};

const MOST_TRACKS: usize = 16;
const MOST_PHASES_A_TRACK: usize = 40;

pub fn at(pause: &LongPause) -> String {
    format!("at {:.3} s", pause.at_ns as f64 / 1e9)
}

pub fn list(report: &Report, details: &Details, top: usize) -> Option<Markup> {
    let pauses = &report.sections.gc.as_ref()?.worst.longest;
    let longest_ns = pauses.first()?.duration_ns.max(1);
    let series = Series::of(details);
    Some(html! {
        div .card.rows {
            @for (rank, pause) in pauses.iter().take(top).enumerate() {
                details open[rank == 0] style={ "--series: var(--series-" (series.colour(&pause.kind)) ")" } {
                    summary {
                        b .length { (duration(pause.duration_ns)) }
                        span .gauge { i style={ "width:" (length(pause.duration_ns as f64 / longest_ns as f64)) } {} }
                        span .kind { (printable(&label(&pause.kind, pause.cause.as_ref()))) }
                        code .muted { @if let Some(site) = pause.trigger.iter().flatten().next() { (printable(&site.name)) } }
                        span .when.muted { (at(pause)) }
                    }
                    div .inside {
                        div { (facts(report, pause)) div .tracks { (phases(report, details, pause)) } }
                        @if let Some(frames) = pause.trigger.as_ref().filter(|frames| !frames.is_empty()) { (stack(frames)) }
                    }
                }
            }
        }
    })
}

fn facts(report: &Report, pause: &LongPause) -> Markup {
    let heap = pause.heap_before.zip(pause.heap_after);
    let holdup = pause.held_by.as_ref();
    let facts = [
        ("Process", (report.processes.len() > 1).then(|| pause.pid.to_string())),
        ("Heap", heap.map(|(before, after)| format!("{} → {}", bytes(before), bytes(after)))),
        ("Allocating before", pause.allocation_rate.map(|rate| format!("{}/s", bytes(rate)))),
        ("Held up by", holdup.map(|by| format!("{} in {}", printable(&by.thread), frame(&by.frame)))),
    ];
    html! {
        div .tools {
            dl .marks { @for (name, fact) in facts { @if let Some(fact) = fact { div { dt { (name) } dd { (fact) } } } } }
            button .locate type="button" data-at=(pause.at_ns) data-length=(pause.duration_ns) { "Show on the time line" }
        }
    }
}

fn phases(report: &Report, details: &Details, pause: &LongPause) -> Markup {
    let processes = report.processes.iter().zip(&details.histories);
    let own = processes.filter(|(process, _)| process.target.pid == pause.pid);
    let tracks: Vec<_> = own.flat_map(|(_, history)| history.phases_of(pause)).collect();
    let share = |ns: u64| length(ns as f64 / pause.duration_ns.max(1) as f64);
    html! {
        @for (track, phases) in tracks.iter().take(MOST_TRACKS) {
            table .phases {
                caption { "Phases on " (printable(&track.name)) }
                @for Slice { name, span, depth, remark, .. } in longest_of(phases) {
                    tr {
                        th scope="row" style={ "padding-left:" (depth.min(&8)) "em" }
                            title=(printable(remark.as_ref().unwrap_or(name))) {
                            (printable(name))
                            @if let Some(remark) = remark { " " span .muted { (printable(remark)) } }
                        }
                        td { span .gauge {
                            i style={ "left:" (share(span.start_ns - pause.at_ns)) ";width:" (share(span.duration_ns)) } {}
                        } }
                        td { (duration(span.duration_ns)) }
                    }
                }
            }
            @if phases.len() > MOST_PHASES_A_TRACK {
                p .muted { "and " (phases.len() - MOST_PHASES_A_TRACK) " shorter phases; --format perfetto has them" }
            }
        }
        @if tracks.len() > MOST_TRACKS {
            p .muted { "and " (tracks.len() - MOST_TRACKS) " more threads; --format perfetto has them" }
        }
    }
}

/// In their order.
fn longest_of<'a>(phases: &[&'a Slice]) -> impl Iterator<Item = &'a Slice> {
    let mut chosen: Vec<usize> = (0..phases.len()).collect();
    chosen.sort_by_key(|&index| Reverse(phases[index].span.duration_ns));
    chosen.truncate(MOST_PHASES_A_TRACK);
    chosen.sort_unstable();
    chosen.into_iter().map(|index| phases[index])
}

fn stack(frames: &[FrameRow]) -> Markup {
    html! {
        div {
            h3 { "Set off by" }
            ol .stack tabindex="0" {
                @for FrameRow { name, file, line } in frames {
                    li {
                        (printable(name))
                        @if let (Some(file), Some(line)) = (file, line) { " " span .muted { (printable(file)) ":" (line) } }
                    }
                }
            }
        }
    }
}
