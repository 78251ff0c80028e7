//! The frames, controls and captions around what the scripts draw.

use maud::{Markup, html};

use super::data::Series;
use crate::{
    profile::{Details, Report, StackKind, Stacks, Unit},
    view::{
        text::title,
        words::{amount, duration, percent},
    },
};

fn keys(help: &[(&[&str], &str)]) -> Markup {
    html! { @for (keys, effect) in help { span { @for key in *keys { kbd { (key) } } " " (effect) } } }
}

pub fn timeline(report: &Report, details: &Details) -> Option<Markup> {
    let all = report.processes.iter().zip(&details.histories).enumerate();
    let active: Vec<_> =
        all.filter(|(_, (_, history))| !(history.pauses.is_empty() && history.tracks.is_empty())).collect();
    (!active.is_empty()).then(|| html! {
        div .card {
            div .tools {
                div .legend role="group" aria-label="Kinds shown" {}
                @if active.len() > 1 {
                    select aria-label="Process" {
                        option value="" { "All processes" }
                        @for (index, (process, _)) in &active {
                            option value=(index) { (title(&process.target)) ", pid " (process.target.pid) }
                        }
                    }
                }
                button .logarithmic type="button" aria-pressed="false" { "Log scale" }
                button .reset type="button" { "Reset zoom" }
            }
            div .plot {
                canvas tabindex="0" role="application" aria-label="Pauses over time" aria-describedby="timeline-keys" {}
            }
            p .readout aria-live="polite" {}
            p #timeline-keys .keys {
                span { "Drag to zoom" }
                (keys(&[
                    (&["←", "→"], "pause"),
                    (&["↑"], "longest in view"),
                    (&["+", "−"], "zoom"),
                    (&["Shift", "←", "→"], "move"),
                    (&["Esc"], "reset"),
                ]))
            }
        }
    })
}

pub fn spread(details: &Details) -> Option<Markup> {
    let (spread, series) = (&details.spread, Series::of(details));
    let (&(_, longest_ns), _) = spread.percentiles.split_last()?;
    let kinds =
        series.legend().into_iter().zip(series.counts(&spread.bins)).map(|((name, colour), count)| {
            (html! { i .dot style={ "--series: var(--series-" (colour) ")" } {} (name) }, count.to_string())
        });
    let marked = spread.percentiles.iter().filter(|(share, _)| [0.5, 0.9, 0.99, 0.999].contains(share));
    let percentiles = marked.map(|&(share, ns)| (html! { "p" ((share * 1e3).round() / 10.0) }, duration(ns)));
    let is_round = |window_ns: u64| window_ns >= 1_000_000 && 10_u64.pow(window_ns.ilog10()) == window_ns;
    let windows = spread.utilisation.iter().filter(|&&(window_ns, _)| is_round(window_ns)).take(5);
    let chart = |id: &str, name: &str, caption: &str, figures: Vec<(Markup, String)>| {
        html! {
            figure .card id=(id) {
                figcaption { h3 { (name) } p .muted { (caption) } }
                canvas tabindex="0" role="application" aria-label={ (name) "; the arrow keys read its values" } {}
                p .readout aria-live="polite" {}
                dl .marks { @for (name, value) in figures { div { dt { (name) } dd { (value) } } } }
            }
        }
    };
    Some(html! {
        div .thirds {
            (chart("distribution", "Distribution", "Pauses by length", kinds.collect()))
            (chart(
                "percentiles",
                "Percentiles",
                "The length that a share of pauses stayed within",
                percentiles.chain([(html! { "max" }, duration(longest_ns))]).collect(),
            ))
            (chart(
                "utilisation",
                "Minimum mutator utilisation",
                "The program's share of the worst window",
                windows.map(|&(window_ns, least)| (html! { (duration(window_ns)) }, percent(least))).collect(),
            ))
        }
    })
}

fn caption(stacks: &Stacks) -> String {
    let whole = amount(stacks.total, stacks.unit);
    match (stacks.kind, stacks.unit) {
        (StackKind::Cpu, _) => format!("{whole} of the running threads."),
        (StackKind::Alloc, Unit::Samples) => format!("{whole} of CPU time in the allocator, by caller."),
        (StackKind::Alloc, _) => format!("{whole}, shared out by a sample of the allocating stacks."),
        (StackKind::Triggers, _) => format!("{whole}, by the stack that set each off."),
    }
}

pub fn flames(details: &Details) -> Option<Markup> {
    details.stacks.iter().any(|stacks| stacks.total > 0).then(|| html! {
        div .card {
            div .tools {
                div .tabs role="group" aria-label="Stacks shown" {
                    @for stacks in &details.stacks {
                        button type="button" aria-pressed="false" data-caption=(caption(stacks)) { (stacks.kind.title()) }
                    }
                }
                output .muted {}
                input type="search" placeholder="Search functions  /" aria-label="Search functions" spellcheck="false";
                button .reset type="button" { "Reset zoom" }
            }
            p .caption.muted {}
            div .scroller tabindex="-1" {
                div { canvas tabindex="0" role="application" aria-label="Flame graph" aria-describedby="flame-keys" {} }
            }
            p .readout aria-live="polite" {}
            p #flame-keys .keys {
                span { "Click to zoom" }
                (keys(&[(&["↑", "↓", "←", "→"], "move"), (&["Enter"], "zoom"), (&["Esc"], "reset")]))
                span .key-colours { i .managed {} "managed code" i .native {} "native code" }
            }
        }
    })
}
