//! The running totals of what runtimes count, thinned as the run grows.

use std::collections::BTreeMap;

use crate::event::{Name, ProcessKey};

const MOST_POINTS: usize = 200_000;
const MOST_COUNTERS: usize = MOST_POINTS / 4;

/// Pairs of a time and the total until then.
pub type Points = Vec<(u64, u64)>;

#[derive(Default)]
pub struct Counters {
    by_process: BTreeMap<(usize, Name), Points>,
    points: usize,
    /// A counter keeps its last point of each 2 to the power of this many nanoseconds.
    coarseness: u32,
}

fn push(points: &mut Points, point: (u64, u64), coarseness: u32) {
    let period = |time_ns: u64| time_ns.unbounded_shr(coarseness);
    points.pop_if(|last| period(last.0) == period(point.0));
    points.push(point);
}

impl Counters {
    pub fn add(&mut self, process: ProcessKey, name: &Name, amount: u64, time_ns: u64) {
        let key = (process.0, name.clone());
        if self.by_process.len() == MOST_COUNTERS && !self.by_process.contains_key(&key) {
            return;
        }
        let points = self.by_process.entry(key).or_default();
        let (last_ns, total) = points.last().copied().unwrap_or_default();
        self.points -= points.len();
        push(points, (time_ns.max(last_ns), total.saturating_add(amount)), self.coarseness);
        self.points += points.len();
        while self.points > MOST_POINTS {
            self.coarseness += 1;
            for points in self.by_process.values_mut() {
                std::mem::take(points).into_iter().for_each(|point| push(points, point, self.coarseness));
            }
            self.points = self.by_process.values().map(Vec::len).sum();
        }
    }

    /// Each with its process's index.
    pub fn each(&self, began_ns: u64) -> impl Iterator<Item = (usize, Name, Points)> {
        self.by_process.iter().map(move |((process, name), points)| {
            let points = points.iter().map(|&(time_ns, total)| (time_ns.saturating_sub(began_ns), total));
            (*process, name.clone(), points.collect())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_every_total_true() {
        let (mut counters, name) = (Counters::default(), "words".into());
        let last_ns = 3 * MOST_POINTS as u64;
        (1..=last_ns).for_each(|time_ns| counters.add(ProcessKey(0), &name, 2, time_ns));
        let (.., points) = counters.each(0).next().unwrap();
        assert!((MOST_POINTS / 2..=MOST_POINTS).contains(&points.len()));
        assert!(points.iter().all(|&(time_ns, total)| total == 2 * time_ns));
        assert_eq!(points.last().unwrap().0, last_ns);
    }
}
