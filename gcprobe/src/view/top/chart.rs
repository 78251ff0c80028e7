//! The pauses of the window, as bars along a time axis.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Style, Stylize},
    text::Line,
    widgets::Sparkline,
};

use crate::{recording::Snapshot, view::words::duration};

const SCALE_COLUMNS: u16 = 7;

pub fn draw(frame: &mut Frame, area: Rect, snapshot: &Snapshot) {
    let [plot, axis] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(area);
    let columns = Layout::horizontal([Constraint::Length(SCALE_COLUMNS), Constraint::Fill(1)]).spacing(1);
    let ([scale, bars], [_, axis]) = (columns.areas(plot), columns.areas(axis));
    let longest = snapshot.longest_pauses(bars.width.into());
    let top_ns = round_up(longest.iter().copied().max().unwrap_or(0));
    // The shortest pause still gets a mark.
    let least_ns = top_ns.div_ceil(8 * u64::from(bars.height.max(1)));
    let heights = longest.iter().map(|&ns| if ns == 0 { 0 } else { ns.max(least_ns) });
    frame.render_widget(Sparkline::default().data(heights).max(top_ns).style(Style::new().cyan()), bars);
    let is_empty = longest.iter().all(|&ns| ns == 0);
    if !is_empty {
        frame.render_widget(Line::from(duration(top_ns)).dim().right_aligned(), scale);
    }
    let caption = if is_empty { " no pauses " } else { " longest pause " };
    frame.render_widget(Line::from(format!("{caption:─^0$}", axis.width.into())).dim(), axis);
    frame.render_widget(Line::from(format!("{} ago ", duration(snapshot.window_ns()))).dim(), axis);
    frame.render_widget(Line::from(" now").dim().right_aligned(), axis);
}

/// To 1, 2, 3, 5 or 10 times a power of ten, so that the scale seldom moves.
fn round_up(ns: u64) -> u64 {
    let power = 10_u64.pow(ns.max(1).ilog10());
    [1, 2, 3, 5, 10].map(|step| power.saturating_mul(step)).into_iter().find(|&top| top >= ns).unwrap_or(ns)
}
