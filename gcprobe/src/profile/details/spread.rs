//! How long pauses were and how they crowded together, finely enough to draw.

use std::collections::BTreeMap;

use super::History;
use crate::{
    event::{Name, Pause},
    profile::{Report, histogram::Histogram, utilisation::WorstWindow},
};

const BINS_A_DECADE: f64 = 10.0;
const PARTS_PER_MILLION: [u64; 12] = [
    100_000, 250_000, 500_000, 750_000, 900_000, 950_000, 980_000, 990_000, 995_000, 999_000, 999_900,
    999_990,
];
/// From 10 us, in steps that meet each power of ten.
const FIRST_WINDOW_POWER: f64 = 4.0;
const WINDOWS_A_DECADE: f64 = 5.0;

pub struct Spread {
    /// The shortest first.
    pub bins: Vec<Bin>,
    /// Pairs of a share of the pauses and the time that they did not exceed: those that the count of pauses
    /// tells from the longest, and then that.
    pub percentiles: Vec<(f64, u64)>,
    /// Pairs of a window's length and the minimum mutator utilisation.
    pub utilisation: Vec<(u64, f64)>,
}

pub struct Bin {
    pub from_ns: f64,
    pub to_ns: f64,
    pub counts_by_kind: BTreeMap<Name, u64>,
}

#[derive(Default)]
pub struct SpreadSums {
    all: Histogram,
    bins: BTreeMap<u32, BTreeMap<Name, u64>>,
}

impl SpreadSums {
    pub fn add(&mut self, Pause { kind, span, .. }: &Pause) {
        self.all.add(span.duration_ns);
        let bin = ((span.duration_ns as f64).log10() * BINS_A_DECADE) as u32;
        *self.bins.entry(bin).or_default().entry(kind.clone()).or_default() += 1;
    }

    /// `histories` are given only if they hold every pause.
    pub fn finish(&self, report: &Report, histories: Option<&[History]>) -> Spread {
        let bound = |bin: u32| 10_f64.powf(f64::from(bin) / BINS_A_DECADE);
        let bin = |(&bin, counts): (&u32, &BTreeMap<Name, u64>)| Bin {
            from_ns: bound(bin),
            to_ns: bound(bin + 1),
            counts_by_kind: counts.clone(),
        };
        let told =
            PARTS_PER_MILLION.into_iter().filter(|ppm| self.all.count * (1_000_000 - ppm) >= 1_000_000);
        let percentile = |ppm| Some((ppm as f64 / 1e6, self.all.quantile(ppm)?));
        let summed = report.sections.gc.iter().flat_map(|gc| &gc.worst.mutator_utilisation);
        Spread {
            bins: self.bins.iter().map(bin).collect(),
            percentiles: told.chain([1_000_000]).filter_map(percentile).collect(),
            utilisation: match histories {
                Some(histories) => utilisation(report, histories),
                None => summed.filter_map(|one| Some((one.window_ns, one.minimum?))).collect(),
            },
        }
    }
}

fn utilisation(report: &Report, histories: &[History]) -> Vec<(u64, f64)> {
    let least = |length_ns: u64| {
        let of_process = |history: &History| {
            let mut window = WorstWindow::new(length_ns);
            history.pauses.iter().for_each(|stop| window.add(stop.pause.span));
            window.utilisation()
        };
        let processes = report.processes.iter().zip(histories);
        let watched = processes.filter(|(one, _)| one.sections.gc.is_some() && one.duration_ns >= length_ns);
        Some((length_ns, watched.map(|(_, history)| of_process(history)).reduce(f64::min)?))
    };
    let powers = (0..75).map(|step| FIRST_WINDOW_POWER + f64::from(step) / WINDOWS_A_DECADE);
    powers.map(|power| 10_f64.powf(power).round() as u64).map_while(least).collect()
}
