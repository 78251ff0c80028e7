//! What the charts draw. `page/data.js` gives the same types to the scripts.

use std::{cmp::Reverse, collections::BTreeMap};

use indexmap::IndexSet;
use serde::Serialize;

use crate::{
    event::{Name, Span},
    profile::{Bin, Counter, Details, History, Rate, Reading, Report, Role, Stacks, Stop, Unit, label},
    view::{
        svg::shade,
        words::{frame, printable},
    },
};

/// Of the `--series-` colours, the last two are for what is no GC pause.
const PAUSE_COLOURS: usize = 6;
const MOST_COUNTERS: usize = 3;
const OTHER_SERIES: [&str; 2] = ["waits of single threads", "stops that were not GC"];

/// Lists in place of objects keep the file small.
#[derive(Serialize)]
pub struct Data {
    end: u64,
    /// A name and a colour.
    series: Vec<(String, usize)>,
    /// Whatever else is an index points into this.
    texts: Vec<String>,
    /// The names of those that are drawn.
    counters: Vec<String>,
    processes: Vec<Process>,
    /// From, to, and a count for each series of pauses.
    bins: Vec<(f64, f64, Vec<u64>)>,
    percentiles: Vec<(f64, u64)>,
    utilisation: Vec<(u64, f64)>,
    flames: Vec<Flame>,
}

/// Start, length, series, name and trigger.
type Mark = (u64, u64, usize, usize, Option<usize>);

#[derive(Serialize)]
struct Process {
    pid: i32,
    marks: Vec<Mark>,
    cycles: Vec<(u64, u64)>,
    /// Start, length, and bytes before and after.
    heap: Vec<[u64; 4]>,
    /// Rates of allocation: start, length, and bytes a second.
    measured: Vec<[u64; 3]>,
    estimated: Vec<[u64; 3]>,
    /// Likewise for each of the counters.
    counted: Vec<Vec<[u64; 3]>>,
}

#[derive(Serialize)]
struct Flame {
    unit: Unit,
    /// Name, depth, start, total, own amount and shade; the root first.
    boxes: Vec<(usize, usize, u64, u64, u64, usize)>,
}

/// The kinds of pause, the commonest first.
pub struct Series<'a>(IndexSet<&'a Name>);

impl<'a> Series<'a> {
    pub fn of(details: &'a Details) -> Self {
        let mut counts: BTreeMap<&Name, u64> = BTreeMap::new();
        for (kind, count) in details.spread.bins.iter().flat_map(|bin| &bin.counts_by_kind) {
            *counts.entry(kind).or_default() += count;
        }
        let mut kinds: Vec<&Name> = counts.keys().copied().collect();
        kinds.sort_by_key(|kind| Reverse(counts[kind]));
        Self(kinds.into_iter().collect())
    }

    /// The rarest kinds share the last one.
    pub fn colour(&self, kind: &Name) -> usize {
        self.0.get_index_of(kind).unwrap_or(0).min(PAUSE_COLOURS - 1)
    }

    /// For each colour of pauses.
    pub fn counts<'bins>(&self, bins: impl IntoIterator<Item = &'bins Bin>) -> Vec<u64> {
        let mut counts = vec![0; self.len()];
        let kinds = bins.into_iter().flat_map(|bin| &bin.counts_by_kind);
        kinds.for_each(|(kind, count)| counts[self.colour(kind)] += count);
        counts
    }

    fn len(&self) -> usize {
        self.0.len().min(PAUSE_COLOURS)
    }

    /// Names and colours; those of pauses first.
    pub fn legend(&self) -> Vec<(String, usize)> {
        let is_shared = |colour| colour + 1 == PAUSE_COLOURS && self.0.len() > PAUSE_COLOURS;
        let name =
            |colour: usize| if is_shared(colour) { "other kinds".into() } else { printable(self.0[colour]) };
        let others = OTHER_SERIES.map(String::from).into_iter().zip(PAUSE_COLOURS..);
        (0..self.len()).map(|colour| (name(colour), colour)).chain(others).collect()
    }
}

#[derive(Default)]
struct Texts(IndexSet<String>);

impl Texts {
    fn index(&mut self, text: &str) -> usize {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0)
    }
}

pub fn of(report: &Report, details: &Details) -> Data {
    let (series, mut texts) = (Series::of(details), Texts::default());
    let processes = report.processes.iter().zip(&details.histories);
    let mut counters: Vec<&Counter> = report.sections.gc.iter().flat_map(|gc| &gc.counters).collect();
    counters.sort_by_key(|counter| Reverse(counter.total));
    counters.truncate(MOST_COUNTERS);
    let bins = details.spread.bins.iter().map(|bin| (bin.from_ns, bin.to_ns, series.counts([bin])));
    Data {
        end: details.end_ns.max(1),
        series: series.legend(),
        counters: counters.iter().map(|counter| printable(&counter.name)).collect(),
        processes: processes
            .map(|(one, history)| process(one.target.pid, history, &counters, &series, &mut texts))
            .collect(),
        bins: bins.collect(),
        percentiles: details.spread.percentiles.clone(),
        utilisation: details.spread.utilisation.clone(),
        flames: details.stacks.iter().map(|stacks| flame(stacks, &mut texts)).collect(),
        texts: texts.0.iter().map(|text| printable(text)).collect(),
    }
}

fn process(
    pid: i32,
    history: &History,
    counters: &[&Counter],
    series: &Series,
    texts: &mut Texts,
) -> Process {
    let of_pause = |Stop { pause, trigger }: &Stop| {
        let name = texts.index(&label(&pause.kind, pause.cause.as_ref()));
        let trigger = trigger.as_ref().map(|site| texts.index(&frame(site)));
        (pause.span.start_ns, pause.span.duration_ns, series.colour(&pause.kind), name, trigger)
    };
    let (mut marks, mut cycles): (Vec<Mark>, _) = (history.pauses.iter().map(of_pause).collect(), Vec::new());
    for track in &history.tracks {
        for slice in &track.slices {
            let Span { start_ns, duration_ns } = slice.span;
            let mut mark =
                |other, name| marks.push((start_ns, duration_ns, series.len() + other, name, None));
            match slice.role {
                Role::Stall => mark(0, texts.index(&format!("{} on {}", slice.name, track.name))),
                Role::OtherStop => mark(1, texts.index(&format!("{} (not GC)", slice.name))),
                Role::Cycle => cycles.push((start_ns, duration_ns)),
                Role::DomainPause | Role::Phase => {}
            }
        }
    }
    let reading =
        |Reading { span, heap }: &Reading| [span.start_ns, span.duration_ns, heap.before, heap.after];
    let rate = |Rate { span, per_second }: &Rate| [span.start_ns, span.duration_ns, *per_second];
    let (measured, estimated) = history.rates.iter().map(rate).partition(|_| !history.rates_are_estimated);
    let counted = counters.iter().map(|counter| {
        let own = history.counters.iter().filter(|own| own.name == counter.name);
        own.flat_map(|own| &own.rates).map(rate).collect()
    });
    let heap = history.heap.iter().map(reading).collect();
    Process { pid, marks, cycles, heap, measured, estimated, counted: counted.collect() }
}

fn flame(stacks: &Stacks, texts: &mut Texts) -> Flame {
    let mut boxes = vec![(texts.index("all"), 0, 0, stacks.total, 0, 0)];
    for one in stacks.flame() {
        boxes.push((texts.index(one.name), one.depth + 1, one.start, one.total, one.own, shade(&one)));
    }
    Flame { unit: stacks.unit, boxes }
}
