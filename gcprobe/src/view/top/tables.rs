//! The tables of `gcprobe top`. Each is `None` where its section is not measured.

use std::cmp::Reverse;

use ratatui::{
    Frame,
    layout::{Constraint, Rect},
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{Row, Table},
};

use crate::{
    profile::{Amount, Named, Report, Site, Summary},
    view::words::{bytes, count, percent, printable, time},
};

const MOST_ROWS: usize = 500;
const BAR_COLUMNS: usize = 10;
/// Bars are left out before names get less than this.
const NAME_COLUMNS: usize = 32;
const SPACING: usize = 2;

pub struct Listing {
    title: String,
    headers: &'static [&'static str],
    rows: Vec<Entry>,
}

struct Entry {
    name: String,
    /// Dimmed, and the first to go where room is short.
    remark: Option<String>,
    cells: Vec<String>,
    share: Option<f64>,
}

impl Listing {
    fn new(
        title: impl Into<String>,
        headers: &'static [&'static str],
        rows: impl Iterator<Item = Entry>,
    ) -> Self {
        Self { title: title.into(), headers, rows: rows.take(MOST_ROWS).collect() }
    }

    pub fn height(&self) -> u16 {
        1 + self.rows.len().max(1) as u16
    }

    pub fn draw(self, frame: &mut Frame, area: Rect, skipped: usize) {
        let skipped = skipped.min(self.height().saturating_sub(area.height).into());
        let widest = |column: usize| self.rows.iter().map(|row| row.cells[column].len()).fold(7, usize::max);
        let widths: Vec<usize> = (0..self.headers.len()).map(widest).collect();
        let mut room =
            usize::from(area.width).saturating_sub(widths.iter().map(|width| width + SPACING).sum());
        let has_bars =
            room >= NAME_COLUMNS + BAR_COLUMNS + SPACING && self.rows.iter().any(|row| row.share.is_some());
        room -= if has_bars { BAR_COLUMNS + SPACING } else { 0 };
        let cells = |name: Line<'static>, bar: String, cells: Vec<String>| {
            let bar = has_bars.then(|| Line::from(bar.cyan()));
            Row::new(
                [name]
                    .into_iter()
                    .chain(bar)
                    .chain(cells.into_iter().map(|cell| Line::from(cell).right_aligned())),
            )
        };
        let headers = self.headers.iter().map(|header| header.to_string()).collect();
        let header = cells(self.title.into(), String::new(), headers).style(Style::new().bold().underlined());
        let nothing = self.rows.is_empty().then(|| Row::new(["none".dim()]));
        let rows = self.rows.into_iter().skip(skipped).take(area.height.into());
        let rows = rows.map(|row| cells(row.label(room), bar(row.share.unwrap_or(0.0)), row.cells));
        let columns = [room].into_iter().chain(has_bars.then_some(BAR_COLUMNS)).chain(widths);
        let table = Table::new(rows.chain(nothing), columns.map(|width| Constraint::Length(width as u16)));
        frame.render_widget(table.header(header).column_spacing(SPACING as u16), area);
    }
}

impl Entry {
    fn new(name: &str, cells: Vec<String>) -> Self {
        Self { name: printable(name), remark: None, cells, share: None }
    }

    /// A long name loses its middle, since both its package and its end tell something.
    fn label(&self, room: usize) -> Line<'static> {
        let name: Vec<char> = self.name.chars().collect();
        if name.len() > room {
            let (head, tail) = (room / 3, (room - room / 3).saturating_sub(1));
            return name[..head]
                .iter()
                .chain(&['…'])
                .chain(&name[name.len() - tail..])
                .collect::<String>()
                .into();
        }
        let remark = self.remark.as_ref().map(|remark| format!("  {}", printable(remark)).dim());
        let remark = remark.filter(|remark| name.len() + remark.width() <= room);
        [Span::from(self.name.clone())].into_iter().chain(remark).collect()
    }
}

fn bar(share: f64) -> String {
    let halves = (share.clamp(0.0, 1.0) * (2 * BAR_COLUMNS) as f64).round() as usize;
    "━".repeat(halves / 2) + &"╸".repeat(halves % 2)
}

fn timed(name: &str, summary: &Summary, report: &Report) -> Entry {
    let times =
        [summary.p50_ns, summary.p99_ns, summary.max_ns].map(|ns| time(ns, report.probe.resolution_ns));
    Entry::new(name, [summary.count.to_string()].into_iter().chain(times).collect())
}

fn stops<'a>(
    title: &str,
    rows: impl Iterator<Item = (&'a Named, Option<&'a str>)>,
    report: &Report,
) -> Listing {
    let row = |(row, remark): (&Named, Option<&str>)| {
        let (name, summary) = (&row.name, &row.summary);
        timed(&remark.map_or(name.clone(), |remark| format!("{remark}: {name}")), summary, report)
    };
    Listing::new(title, &["COUNT", "P50", "P99", "MAX"], rows.map(row))
}

pub fn pauses(report: &Report) -> Option<Listing> {
    let gc = report.sections.gc.as_ref()?;
    let lists = [(&gc.causes, None), (&gc.stalls, Some("one thread")), (&gc.other_stops, Some("not GC"))];
    let rows = lists.into_iter().flat_map(|(rows, remark)| rows.iter().map(move |row| (row, remark)));
    Some(stops("PAUSES", rows, report))
}

pub fn phases(report: &Report) -> Option<Listing> {
    Some(stops("PARTS OF PAUSES", report.sections.gc.as_ref()?.phases.iter().map(|row| (row, None)), report))
}

pub fn calls(report: &Report) -> Option<Listing> {
    let operations = &report.sections.allocator.as_ref()?.operations;
    let rows = operations.iter().map(|row| timed(row.name, &row.summary, report));
    Some(Listing::new("ALLOCATOR (sampled)", &["SEEN", "P50", "P99", "MAX"], rows))
}

pub fn methods(report: &Report, by_total: bool) -> Option<Listing> {
    let cpu = report.sections.cpu.as_ref()?;
    let mut methods: Vec<_> = cpu.methods.iter().filter(|method| by_total || method.own > 0).collect();
    methods.sort_by_key(|method| Reverse(if by_total { method.total } else { method.own }));
    let rows = methods.into_iter().map(|method| {
        let [own, total] =
            [method.own, method.total].map(|samples| samples as f64 / cpu.samples.max(1) as f64);
        Entry {
            remark: method.lines.first().map(|at| format!("{}:{}", at.file, at.line)),
            share: Some(if by_total { total } else { own }),
            ..Entry::new(&method.name, vec![percent(own), percent(total)])
        }
    });
    let headers = if by_total { &["SELF", "▾TOTAL"] } else { &["▾SELF", "TOTAL"] };
    Some(Listing::new(format!("HOT METHODS ({})", count(cpu.samples, "sample")), headers, rows))
}

fn rate(amount: u64, report: &Report) -> String {
    format!("{}/s", bytes((amount as f64 * 1e9 / report.duration_ns.max(1) as f64) as u64))
}

fn site(site: &Site, report: &Report) -> Entry {
    let amount = match site.amount {
        Amount::Bytes { bytes } => rate(bytes, report),
        Amount::Count { count } | Amount::Samples { samples: count, .. } => count.to_string(),
    };
    Entry {
        remark: site.lines.first().map(|at| format!("{}:{}", at.file, at.line)),
        share: Some(site.share),
        ..Entry::new(&site.name, vec![percent(site.share), amount])
    }
}

pub fn sites(report: &Report) -> Option<Listing> {
    let allocations = report.sections.allocations.as_ref()?;
    let rows = allocations.sites.iter().map(|row| site(row, report));
    Some(match allocations.bytes {
        Some(_) => Listing::new("ALLOCATION SITES", &["SHARE", "RATE"], rows),
        None => Listing::new("CALLERS OF THE ALLOCATOR", &["SHARE", "SAMPLES"], rows),
    })
}

pub fn triggers(report: &Report) -> Option<Listing> {
    let rows = report.sections.gc.as_ref()?.triggers.as_ref()?.iter().map(|row| site(row, report));
    Some(Listing::new("COLLECTIONS SET OFF BY", &["SHARE", "COUNT"], rows))
}

pub fn types(report: &Report) -> Option<Listing> {
    let types = Some(&report.sections.allocations.as_ref()?.types).filter(|types| !types.is_empty())?;
    let rows = types.iter().map(|class| Entry {
        share: Some(class.share),
        ..Entry::new(&class.name, vec![percent(class.share), rate(class.bytes, report)])
    });
    Some(Listing::new("ALLOCATED TYPES", &["SHARE", "RATE"], rows))
}
