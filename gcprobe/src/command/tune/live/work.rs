//! The default objective: the time in the rule's method and in GC, for each unit of time in the other methods.
//!
//! Those others stand for the work that gets done, which holds only as far as the change leaves them alone. One
//! that it slows would pass for more work, and a program that it makes wait would look no worse. So both are
//! looked for before a change is kept.

use std::collections::{HashMap, HashSet};

use super::sample::{Sample, Slice};
use crate::{
    command::tune::objective::Better,
    compare::{Difference, Verdict},
    event::{Event, Name, Purpose, StackSeen},
};

/// Of the other methods, on each side.
const LEAST_SAMPLES: usize = 30;
/// So many of the other methods, the hottest, are looked at one by one.
const MOST_SUSPECTS: usize = 32;

/// One slice, in nanoseconds of CPU time.
#[derive(Default)]
struct Times {
    method: f64,
    collector: f64,
    others: HashMap<Name, f64>,
    other_samples: usize,
    /// Stands in for no sample at all.
    one_sample: f64,
    /// How many of the program's threads ran or wanted to, on average. Other load on the machine leaves it alone.
    busy_threads: f64,
}

impl Times {
    fn of(sample: &Sample, slice: &Slice, method: Option<&str>) -> Self {
        let (mut times, mut threads) = (Self::default(), HashSet::new());
        for event in sample.events() {
            let Event::Stack(StackSeen { purpose: Purpose::Cpu, stack, time_ns, thread, weight }) = event
            else {
                continue;
            };
            match stack.frames.iter().find(|frame| frame.managed) {
                _ if !slice.time_ns.contains(time_ns) => continue,
                _ if stack.in_collector => times.collector += weight,
                // The JIT and the JVM's other threads.
                None => {}
                Some(innermost) => {
                    threads.insert(*thread as i32);
                    if stack.frames.iter().any(|frame| Some(&*frame.name) == method) {
                        times.method += weight;
                    } else {
                        *times.others.entry(innermost.name.clone()).or_default() += weight;
                        times.other_samples += 1;
                    }
                }
            }
            times.one_sample = *weight;
        }
        let busy_ns: u64 = threads.iter().filter_map(|thread| slice.busy_ns.get(thread)).sum();
        Self { busy_threads: busy_ns as f64 / (slice.time_ns.end - slice.time_ns.start) as f64, ..times }
    }

    fn in_others(&self) -> f64 {
        self.others.values().sum()
    }

    fn within(&self, methods: &[&Name]) -> f64 {
        methods.iter().filter_map(|&name| self.others.get(name)).sum()
    }

    /// The time for each unit of that in the other methods, with some of them left out.
    fn per_work(&self, time: f64, left_out: &[&Name]) -> Option<f64> {
        (self.one_sample > 0.0)
            .then(|| time / (self.in_others() - self.within(left_out)).max(self.one_sample))
    }

    fn cost(&self, slowed: &[&Name]) -> Option<f64> {
        self.per_work(self.method + self.collector + self.within(slowed), slowed)
    }

    fn work_per_second(&self) -> Option<f64> {
        Some(self.busy_threads * self.in_others() / (self.in_others() + self.method).max(1.0))
    }
}

/// Returns the objective, and why the change is not to be kept, if so.
pub fn judge(before: &Sample, after: &Sample, method: Option<&str>) -> (Difference, Option<String>) {
    let times = |sample: &Sample| {
        sample.slices.iter().map(|slice| Times::of(sample, slice, method)).collect::<Vec<_>>()
    };
    judge_times(&times(before), &times(after))
}

fn judge_times(before: &[Times], after: &[Times]) -> (Difference, Option<String>) {
    let compare = |figure: &dyn Fn(&Times) -> Option<f64>| {
        let [before, after] = [before, after].map(|side| side.iter().filter_map(figure).collect::<Vec<_>>());
        Difference::of_values(&before, &after)
    };
    let cost = compare(&|times| times.cost(&[]));
    if [before, after]
        .iter()
        .any(|side| side.iter().map(|times| times.other_samples).sum::<usize>() < LEAST_SAMPLES)
    {
        return (cost, Some("too little time in other methods to judge by; give an objective".into()));
    }
    let mut totals: HashMap<&Name, f64> = HashMap::new();
    after
        .iter()
        .flat_map(|times| &times.others)
        .for_each(|(name, time)| *totals.entry(name).or_default() += time);
    let mut suspects: Vec<&Name> = totals.keys().copied().collect();
    suspects.sort_by(|one, other| totals[other].total_cmp(&totals[one]));
    suspects.truncate(MOST_SUSPECTS);
    // Methods that the change leaves alone keep their proportions.
    let has_grown = |name: &&Name| {
        let share =
            |times: &Times| (times.other_samples > 0).then(|| times.within(&[name]) / times.in_others());
        compare(&share).verdict() == Verdict::Higher
    };
    let slowed: Vec<&Name> = suspects.into_iter().filter(has_grown).collect();
    tracing::debug!("slowed: {slowed:?}, {:?}", compare(&|times| times.cost(&slowed)));
    let has_moved = || Better::Lower.objection(&compare(&|times| times.cost(&slowed))).and(slowed.first());
    let is_idler = || compare(&Times::work_per_second).verdict() == Verdict::Lower;
    let objection = (Better::Lower.objection(&cost))
        .or_else(|| has_moved().map(|name| format!("the time moved to {name}")))
        .or_else(|| is_idler().then(|| "the program waits more, and gets less done".into()));
    (cost, objection)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A second of a program whose operation takes these times: in the method, in two others, and waiting.
    fn slices(random: &mut fastrand::Rng, costs: [f64; 4]) -> Vec<Times> {
        let operations = 1e9 / costs.iter().sum::<f64>();
        let slice = |_| {
            let [method, scan, serve, _] = costs.map(|cost| cost * operations * (0.95 + 0.1 * random.f64()));
            Times {
                method,
                others: [("scan".into(), scan), ("serve".into(), serve)].into(),
                other_samples: 100,
                one_sample: 1e6,
                busy_threads: (method + scan + serve) / 1e9,
                ..Times::default()
            }
        };
        (0..8).map(slice).collect()
    }

    #[test]
    fn a_change_that_lowers_throughput_is_never_kept() {
        let (mut random, mut gains, mut kept) = (fastrand::Rng::with_seed(8), 0, 0);
        for _ in 0..1000 {
            let before = [1.0 + 9.0 * random.f64(), 1.0 + 9.0 * random.f64(), 1.0 + 9.0 * random.f64(), 0.0];
            let mut after = before;
            after[0] *= random.f64();
            after[random.choice([1, 2, 3]).unwrap()] += 10.0 * random.f64().powi(3);
            let speed = before.iter().sum::<f64>() / after.iter().sum::<f64>();
            let is_kept = judge_times(&slices(&mut random, before), &slices(&mut random, after)).1.is_none();
            assert!(!is_kept || speed > 0.95, "{before:?} to {after:?}");
            (gains, kept) = (gains + u32::from(speed > 1.1), kept + u32::from(speed > 1.1 && is_kept));
        }
        assert!(gains > 200 && kept * 10 > gains * 9, "{kept} of {gains}");
    }
}
