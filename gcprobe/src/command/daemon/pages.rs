//! The page that lists the targets and the past runs.

use std::io::BufReader;

use maud::{DOCTYPE, Markup, html};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    Shared, locked,
    store::{REPORT, RunId},
};
use crate::view::{duration, page_head, percent, printable};

const RUNS_A_PAGE: usize = 50;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
const STYLE: &str = include_str!("pages.css");

/// The part of a JSON report that the list shows.
#[derive(Deserialize)]
struct Saved {
    duration_ns: u64,
    target: Target,
    gc: Option<Gc>,
    cpu: Option<IgnoredAny>,
    allocations: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Target {
    command: String,
    runtime: String,
}

#[derive(Deserialize)]
struct Gc {
    paused_share: f64,
    pauses: Pauses,
}

#[derive(Deserialize)]
struct Pauses {
    count: u64,
    max_ns: Option<u64>,
}

pub fn index(shared: &Shared, before: Option<&RunId>) -> Markup {
    let (open, kept) = (locked(&shared.open_runs).clone(), shared.store.runs());
    let is_listed = |run: &&RunId| !open.contains_key(run) && before.is_none_or(|before| *run < before);
    let mut past = kept.keys().rev().filter(is_listed);
    let shown: Vec<&RunId> = past.by_ref().take(RUNS_A_PAGE).collect();
    let older = past.next().and(shown.last());
    let heads = html! { th { "Started (UTC)" } th { "Watch" } th .number { "Pid" } th { "Program" } };
    html! {
        (DOCTYPE)
        html lang="en" {
            (page_head("Runs", POLICY, STYLE))
            body {
                header { h1 { a href="./" { "gcprobe" } } a href="metrics" { "Metrics" } }
                h2 { "Targets" }
                @if open.is_empty() {
                    p { "None now. The daemon has " (super::describe_watches(&shared.config())) "." }
                } @else {
                    div { table {
                        tr { (heads) th { "So far" } }
                        @for (run, program) in open.iter().rev() {
                            tr { (origin(run)) td { (printable(program.as_deref().unwrap_or_default())) } (links(run, None)) }
                        }
                    } }
                }
                h2 { "Past runs" }
                @if shown.is_empty() {
                    p { "None yet. A run is listed here when its process has exited." }
                } @else {
                    div { table {
                        tr { (heads) @for head in ["Length", "GC pauses", "Longest", "Paused"] { th .number { (head) } } th { "Files" } }
                        @for run in &shown { (past_run(shared, run)) }
                    } }
                }
                @if let Some(last) = older { p { a href={ "?before=" (last) } { "Older runs" } } }
            }
        }
    }
}

fn past_run(shared: &Shared, run: &RunId) -> Markup {
    let file = shared.store.read(run, REPORT).ok();
    let saved: Option<Saved> = file.and_then(|file| serde_json::from_reader(BufReader::new(file)).ok());
    html! {
        tr {
            (origin(run))
            @if let Some(Saved { target, duration_ns, gc, .. }) = &saved {
                td { (printable(&target.command)) " (" (target.runtime) ")" }
                td .number { (duration(*duration_ns)) }
                @if let Some(Gc { pauses, paused_share }) = gc {
                    td .number { (pauses.count) }
                    td .number { (pauses.max_ns.filter(|_| pauses.count > 0).map(duration).unwrap_or_default()) }
                    td .number { (percent(*paused_share)) }
                } @else {
                    td .number.muted colspan="3" { "no GC measured" }
                }
            } @else {
                td .muted colspan="5" { "cut short, so only its recording was kept" }
            }
            (links(run, saved.as_ref()))
        }
    }
}

fn origin(run: &RunId) -> Markup {
    let (watch, pid) = run.watch_and_pid();
    html! { td { (run.started()) } td { (watch) } td .number { (pid) } }
}

fn links(run: &RunId, saved: Option<&Saved>) -> Markup {
    let views = [
        ("report.html", "Report", true),
        ("report.json", "JSON", true),
        ("cpu.pprof", "CPU pprof", saved.is_none_or(|saved| saved.cpu.is_some())),
        ("alloc.pprof", "Allocation pprof", saved.is_none_or(|saved| saved.allocations.is_some())),
    ];
    html! {
        td { @for (file, words, is_there) in views { @if is_there { a href={ "runs/" (run) "/" (file) } { (words) } " " } } }
    }
}
