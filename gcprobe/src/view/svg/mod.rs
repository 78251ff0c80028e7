//! A flame graph as one picture. Opened in a browser, it also zooms and searches.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use maud::{Markup, PreEscaped, html};

use super::{
    notes,
    text::headline,
    words::{amount, percent, printable},
};
use crate::profile::{FlameBox, Report, Stacks};

/// A browser is slow with more.
const MOST_BOXES: usize = 20_000;
const TOP: usize = 68;
const ROW: usize = 19;
const SHADES: usize = 4;
const STYLE: &str = concat!(include_str!("../colours.css"), include_str!("flame.css"));

/// The number of a `--flame-` colour. A name keeps it from run to run.
pub fn shade(one: &FlameBox) -> usize {
    one.name.bytes().map(usize::from).sum::<usize>() % SHADES + if one.managed { 0 } else { SHADES }
}

pub fn write(output: &mut impl Write, report: &Report, stacks: &Stacks) -> io::Result<()> {
    let mut boxes = stacks.flame();
    let mut totals: Vec<_> = boxes.iter().map(|one| Reverse(one.total)).collect();
    let too_narrow = (totals.len() > MOST_BOXES).then(|| totals.select_nth_unstable(MOST_BOXES).1.0);
    boxes.retain(|one| Some(one.total) > too_narrow);
    let left_out =
        too_narrow.map(|total| format!("; boxes of up to {} are left out", amount(total, stacks.unit)));
    let heading = format!(
        "{}: {}{}",
        stacks.kind.title(),
        amount(stacks.total, stacks.unit),
        left_out.unwrap_or_default()
    );
    let height = TOP + ROW * (boxes.iter().map(|one| one.depth).max().unwrap_or(0) + 3);
    let all =
        FlameBox { name: &"all".into(), managed: false, depth: 0, start: 0, own: 0, total: stacks.total };
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" width="100%" height=(height) {
            title { (heading) }
            desc { @for note in notes(report) { (note) "\n" } }
            style { (STYLE) }
            rect .page width="100%" height="100%" {}
            text .heading x="1%" y="28" { (heading) }
            text .muted x="1%" y="50" { (headline(report)) }
            text #search x="99%" y="28" text-anchor="end" tabindex="0" role="button" {}
            svg #boxes x="1%" width="98%" {
                (draw(&all, 0, stacks))
                @for one in &boxes { (draw(one, one.depth + 1, stacks)) }
            }
            script { (include_str!("../labels.js")) (include_str!("flame.js")) }
        }
    };
    let PreEscaped(text) = picture;
    writeln!(output, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{text}")
}

/// An inner `svg` cuts the label at the box's edge, at any width of the window.
fn draw(one: &FlameBox, row: usize, stacks: &Stacks) -> Markup {
    let share = |part: u64| part as f64 / stacks.total.max(1) as f64;
    let length = |part: u64| format!("{:.6}%", 100.0 * share(part));
    let name = printable(one.name);
    html! {
        svg x=(length(one.start)) y=(TOP + ROW * row) width=(length(one.total)) height=(ROW)
            data-start=(one.start) data-total=(one.total) {
            title { (name) " (" (amount(one.total, stacks.unit)) ", " (percent(share(one.total))) ")" }
            rect class={ "f" (shade(one)) } width="100%" height="100%" {}
            text x="4" y="13.5" { (name) }
        }
        "\n"
    }
}
