//! The screen of `gcprobe top`. It uses the terminal's own colours, so it suits light and dark ones.

mod chart;
mod tables;

use ratatui::{
    Frame,
    crossterm::event::{KeyCode, KeyEvent, KeyModifiers},
    layout::{Constraint, Layout, Rect},
    style::Stylize,
    text::{Line, Span},
    widgets::{Paragraph, Wrap},
};

use self::tables::Listing;
use super::{
    text::title,
    words::{bytes, count, duration, percent, printable, time},
};
use crate::{profile::Report, recording::Snapshot};

const SMALLEST: (u16, u16) = (50, 12);
/// From this width on, tables stand side by side.
const WIDE: u16 = 130;

#[derive(Clone, Copy, Default, PartialEq)]
enum Page {
    #[default]
    Overview,
    Pauses,
    Methods,
    Allocation,
    Notes,
}

const PAGES: [(Page, &str); 5] = [
    (Page::Overview, "All"),
    (Page::Pauses, "Pauses"),
    (Page::Methods, "Methods"),
    (Page::Allocation, "Allocation"),
    (Page::Notes, "Notes"),
];

#[derive(Default)]
pub struct Screen {
    pub is_frozen: bool,
    page: Page,
    by_total: bool,
    /// The rows that are scrolled past.
    skipped: usize,
}

impl Screen {
    /// Says whether to go on.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        let shown = self.page as usize;
        let page = match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Char('q' | 'Q') | KeyCode::Esc => return false,
            KeyCode::Char(digit @ '1'..='5') => digit as usize - '1' as usize,
            KeyCode::Tab | KeyCode::Right => shown + 1,
            KeyCode::BackTab | KeyCode::Left => shown + PAGES.len() - 1,
            other => {
                match other {
                    KeyCode::Char(' ') => self.is_frozen ^= true,
                    KeyCode::Char('s') => self.by_total ^= true,
                    KeyCode::Down | KeyCode::Char('j') => self.skipped += 1,
                    KeyCode::Up | KeyCode::Char('k') => self.skipped = self.skipped.saturating_sub(1),
                    KeyCode::PageDown => self.skipped += 10,
                    KeyCode::PageUp => self.skipped = self.skipped.saturating_sub(10),
                    _ => {}
                }
                return true;
            }
        };
        (self.page, self.skipped) = (PAGES[page % PAGES.len()].0, 0);
        true
    }

    pub fn draw(&mut self, frame: &mut Frame, snapshot: &Snapshot) {
        let (whole, report) = (frame.area(), &snapshot.report);
        if whole.width < SMALLEST.0 || whole.height < SMALLEST.1 {
            let plea = format!("Make the terminal {} by {} or larger, or press q.", SMALLEST.0, SMALLEST.1);
            return frame.render_widget(Paragraph::new(plea).wrap(Wrap { trim: true }), whole);
        }
        let has_chart = matches!(self.page, Page::Overview | Page::Pauses) && whole.height >= 20;
        let chart_rows =
            if has_chart && report.sections.gc.is_some() { (whole.height / 4).min(12) } else { 0 };
        let rows = [1, 1, 1, chart_rows, u16::from(chart_rows > 0)].map(Constraint::Length);
        let [heading, figures, _, chart, _, body, keys] =
            Layout::vertical(rows.into_iter().chain([Constraint::Fill(1), Constraint::Length(1)]))
                .areas(whole);
        self.heading(frame, heading, snapshot);
        frame.render_widget(fitting(figures_of(report), figures.width), figures);
        if chart_rows > 0 {
            chart::draw(frame, chart, snapshot);
        }
        match self.page {
            Page::Notes => notes(frame, body, report),
            _ => self.listings(frame, body, report),
        }
        frame.render_widget(self.keys(report, keys.width), keys);
    }

    fn heading(&self, frame: &mut Frame, area: Rect, snapshot: &Snapshot) {
        let whole_seconds = |ns: u64| (ns + 500_000_000) / 1_000_000_000;
        let (report, seconds) = (&snapshot.report, whole_seconds(snapshot.measured_ns));
        let state = if self.is_frozen { " FROZEN ".reversed().bold() } else { "".into() };
        let span = format!(
            " last {} s of {}:{:02}, probe cost {}",
            whole_seconds(report.duration_ns),
            seconds / 60,
            seconds % 60,
            percent(report.probe.cost)
        );
        let right = Line::from(vec![state, span.into()]);
        let [left_area, right_area] =
            Layout::horizontal([Constraint::Fill(1), Constraint::Length(right.width() as u16)]).areas(area);
        let others = report.processes.len().checked_sub(1).filter(|&others| others > 0);
        let others = others.map(|others| format!(" +{others}")).unwrap_or_default();
        let left = vec![format!("{}{others} ", report.target.pid).into(), title(&report.target).bold()];
        frame.render_widget(Line::from(left), left_area);
        frame.render_widget(right, right_area);
    }

    fn listings(&mut self, frame: &mut Frame, area: Rect, report: &Report) {
        use tables::{calls, methods, pauses, phases, sites, triggers, types};
        let listings: Vec<Listing> = match self.page {
            Page::Pauses => vec![pauses(report), triggers(report), phases(report)],
            Page::Methods => vec![methods(report, self.by_total)],
            Page::Allocation => vec![sites(report), types(report), calls(report)],
            _ => {
                vec![pauses(report).or_else(|| calls(report)), methods(report, self.by_total), sites(report)]
            }
        }
        .into_iter()
        .flatten()
        .collect();
        if listings.is_empty() {
            return frame.render_widget(
                "Nothing of this kind is measured here; see the notes, and --collect.".dim(),
                area,
            );
        }
        let areas = match &listings[..] {
            [first, second, third] if area.width >= WIDE => {
                let rows = stacked(
                    area,
                    &[first.height(), second.height().max(third.height()).max(area.height / 2)],
                );
                let [left, right] = Layout::horizontal([Constraint::Fill(1); 2]).spacing(3).areas(rows[1]);
                vec![rows[0], left, right]
            }
            _ => stacked(area, &listings.iter().map(Listing::height).collect::<Vec<_>>()),
        };
        let hidden =
            listings.iter().zip(&areas).map(|(listing, area)| listing.height().saturating_sub(area.height));
        self.skipped = self.skipped.min(hidden.max().unwrap_or(0).into());
        listings.into_iter().zip(areas).for_each(|(listing, area)| listing.draw(frame, area, self.skipped));
    }

    fn keys(&self, report: &Report, width: u16) -> Line<'static> {
        let tab = |(index, &(page, name)): (usize, &(Page, &str))| {
            let notes = (page == Page::Notes && !report.notes.is_empty())
                .then(|| format!(" ({})", report.notes.len()));
            let mut tab = pair(&(index + 1).to_string(), &format!("{name}{}", notes.unwrap_or_default()));
            tab.iter_mut().filter(|_| page == self.page).for_each(|span| *span = span.clone().reversed());
            tab
        };
        let tabs = PAGES.iter().enumerate().map(tab);
        let keys =
            [("space", if self.is_frozen { "go on" } else { "freeze" }), ("s", "sort"), ("↑↓", "scroll")];
        fitting(
            [pair("q", "quit")]
                .into_iter()
                .chain(tabs)
                .chain(keys.map(|(key, use_)| pair(key, use_)))
                .collect(),
            width,
        )
    }
}

/// Short tables get all their rows, and the others share what is left. A blank line parts them.
fn stacked(area: Rect, wanted: &[u16]) -> Vec<Rect> {
    let room = area.height.saturating_sub(wanted.len() as u16 - 1);
    let mut heights = vec![0; wanted.len()];
    for _ in 0..room {
        let unmet = heights.iter_mut().zip(wanted).filter(|(height, wanted)| **height < **wanted);
        unmet.min_by_key(|(height, _)| **height).into_iter().for_each(|(height, _)| *height += 1);
    }
    Layout::vertical(heights.into_iter().map(Constraint::Length)).spacing(1).split(area).to_vec()
}

fn pair(strong: &str, rest: &str) -> Vec<Span<'static>> {
    vec![strong.to_owned().bold(), format!(" {rest}").into()]
}

/// As many whole parts as there is room for.
fn fitting(parts: Vec<Vec<Span<'static>>>, width: u16) -> Line<'static> {
    let mut line = Line::default();
    for part in parts {
        if line.width() + part.iter().map(Span::width).sum::<usize>() > width.into() {
            break;
        }
        line.extend(part.into_iter().chain(["  ".into()]));
    }
    line
}

/// The most telling first.
fn figures_of(report: &Report) -> Vec<Vec<Span<'static>>> {
    let figure = |name: &str, value: String| vec![format!("{name} ").dim(), value.bold()];
    let (sections, mut figures) = (&report.sections, Vec::new());
    if let Some(gc) = &sections.gc {
        figures.push(figure("paused", percent(gc.paused_share)));
        figures.extend(gc.pauses.p99_ns.map(|ns| figure("p99", time(Some(ns), report.probe.resolution_ns))));
        figures.extend(gc.allocation_rate.map(|rate| figure("allocating", format!("{}/s", bytes(rate)))));
        figures.extend(gc.heap.map(|heap| figure("heap after GC", bytes(heap.last_after))));
    }
    if let Some(cpu) = &sections.cpu {
        figures.push(figure("CPU", percent(cpu.sampled_ns as f64 / report.duration_ns.max(1) as f64)));
    }
    if let Some(share) = sections.allocator.as_ref().and_then(|allocator| allocator.cpu_share) {
        figures.push(figure("in the allocator", percent(share)));
    }
    if report.lost_events > 0 {
        figures.insert(0, vec![format!("{} lost", count(report.lost_events, "event")).red().bold()]);
    }
    figures
}

fn notes(frame: &mut Frame, area: Rect, report: &Report) {
    let span = format!("All figures are of the last {}.", duration(report.duration_ns));
    let notes = report.notes.iter().map(|note| printable(note)).chain([span]);
    frame.render_widget(
        Paragraph::new(notes.collect::<Vec<_>>().join("\n\n")).wrap(Wrap { trim: true }),
        area,
    );
}
