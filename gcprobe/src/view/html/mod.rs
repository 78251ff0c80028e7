//! The report as one page that needs nothing else. Words and tables are written here; the scripts in `page/`
//! draw the charts from `data`.

mod charts;
mod data;
mod longest;
mod summary;
mod tables;

use std::io::{self, Write};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::text;
use crate::profile::{Details, Report};

const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";
const STYLE: &str = concat!(include_str!("page/layout.css"), include_str!("page/parts.css"));
const SCRIPT: &str = concat!(
    include_str!("../labels.js"),
    include_str!("page/data.js"),
    include_str!("page/words.js"),
    include_str!("page/canvas.js"),
    include_str!("page/timeline_drawing.js"),
    include_str!("page/timeline.js"),
    include_str!("page/spread.js"),
    include_str!("page/flame.js"),
    include_str!("page/main.js"),
);

/// `style` may use the colours of the light and dark themes.
pub fn page_head(title: &str, policy: &str, style: &str) -> Markup {
    html! {
        head {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(policy);
            meta name="viewport" content="width=device-width, initial-scale=1";
            link rel="icon" href="data:,";
            title { (title) " · gcprobe" }
            style { (PreEscaped(include_str!("../colours.css"))) (PreEscaped(style)) }
        }
    }
}

pub fn write(output: &mut impl Write, report: &Report, details: &Details, top: usize) -> io::Result<()> {
    let mut plain = Vec::new();
    text::write(&mut plain, report, top)?;
    let tables = tables::Tables { top, resolution_ns: report.probe.resolution_ns };
    let parts = [
        ("timeline", "Time line", charts::timeline(report, details)),
        ("pauses", "Pauses", charts::spread(details)),
        ("longest", "Longest pauses", longest::list(report, details, top)),
        ("flames", "Flame graphs", charts::flames(details)),
        ("tables", "Tables", tables.all(report)),
    ];
    let parts: Vec<(&str, &str, Markup)> =
        parts.into_iter().filter_map(|(id, name, part)| Some((id, name, part?))).collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            (page_head(&text::title(&report.target), POLICY, STYLE))
            body {
                header .bar {
                    a .brand href="#" { "gcprobe" }
                    nav aria-label="Sections" { @for (id, name, _) in &parts { a href={ "#" (id) } { (name) } } }
                    button #theme type="button" aria-pressed="false" { "Dark" }
                }
                main {
                    (summary::opening(report))
                    noscript { p .note { "The charts need JavaScript." } }
                    @for (id, name, part) in &parts { section id=(id) { h2 { (name) } (part) } }
                    details .card.plain {
                        summary { "This report as text" }
                        pre tabindex="0" { (String::from_utf8_lossy(&plain)) }
                    }
                }
                footer { "gcprobe " (env!("CARGO_PKG_VERSION")) }
                // Only `<` can end a script, and JSON has it only within strings.
                script #data type="application/json" {
                    (PreEscaped(serde_json::to_string(&data::of(report, details))?.replace('<', "\\u003c")))
                }
                script type="module" { (PreEscaped(SCRIPT)) }
            }
        }
    };
    writeln!(output, "{}", page.into_string())
}

/// A share as a length in CSS.
fn length(share: f64) -> String {
    format!("{:.2}%", 100.0 * share.clamp(0.0, 1.0))
}
