//! How uncertain a figure is, and the margin of a difference, by Welch's t.

use statrs::{
    distribution::{ContinuousCDF, StudentsT},
    statistics::Statistics,
};

use super::{Key, Unit, figures::Figure};

/// The relative standard deviation between runs, where there is only one to go by.
pub const ASSUMED_FOR_AMOUNTS: f64 = 0.05;
/// Times also follow the machine's speed, which drifts by about this much on a shared one.
pub const ASSUMED_FOR_TIMES: f64 = 0.16;
/// Of pauses, calls or samples.
const LEAST_EVIDENCE: f64 = 10.0;
const LEAST_SLICES: usize = 3;
/// An assumption is trusted as much as a measurement with these degrees of freedom.
const ASSUMED_FREEDOM: f64 = 30.0;

/// A variance, and its degrees of freedom.
type Error = (f64, f64);

#[derive(Debug)]
pub struct Estimate {
    pub value: f64,
    evidence: f64,
    is_amount: bool,
    /// `None` if it cannot be told.
    measured: Option<Error>,
    /// The variances that the way of measuring has at least, and that are assumed besides.
    least: f64,
    assumed: f64,
    /// Each slice of a single run, as a multiple of `value`.
    course: Vec<Option<f64>>,
}

/// Where nothing happened an amount is zero, but a time is unknown.
fn known(key: &Key, figure: &Figure) -> Option<f64> {
    (key.unit() != Unit::Ns || figure.evidence != Some(0.0)).then_some(figure.value)
}

/// Of their mean.
fn error(values: &[f64]) -> Error {
    (values.variance() / values.len() as f64, values.len() as f64 - 1.0)
}

impl Estimate {
    /// The mean of several runs.
    pub fn of_runs(key: &Key, runs: &[Figure]) -> Self {
        let values: Vec<f64> = runs.iter().filter_map(|run| known(key, run)).collect();
        Self {
            evidence: runs.iter().map(|run| run.evidence.unwrap_or(f64::INFINITY)).sum(),
            is_amount: key.unit() != Unit::Ns,
            least: runs.iter().map(|run| run.grain.powi(2)).mean() / runs.len() as f64,
            ..Self::of_values(&values)
        }
    }

    /// The mean of readings that are no figure of a report.
    pub fn of_values(values: &[f64]) -> Self {
        Self {
            value: if values.is_empty() { 0.0 } else { values.mean() },
            evidence: f64::INFINITY,
            is_amount: true,
            measured: (values.len() > 1).then(|| error(values)),
            least: 0.0,
            assumed: 0.0,
            course: Vec::new(),
        }
    }

    /// One run, judged by how its slices of time differ.
    pub fn of_slices(key: &Key, whole: Figure, slices: &[Option<Figure>]) -> Self {
        let mut estimate = Self::of_runs(key, &[whole]);
        let between_runs = match key.unit() {
            Unit::PerSecond | Unit::BytesPerSecond => ASSUMED_FOR_AMOUNTS,
            Unit::Ns | Unit::NsPerSecond | Unit::Share => ASSUMED_FOR_TIMES,
        };
        estimate.assumed = (between_runs * whole.value).powi(2);
        let slices: Vec<Option<f64>> = slices.iter().map(|slice| known(key, slice.as_ref()?)).collect();
        let mut values: Vec<f64> = slices.iter().flatten().copied().collect();
        if values.len() < LEAST_SLICES {
            return estimate;
        }
        let (count, (variance, freedom)) = (values.len() as f64, error(&values));
        let in_tail = match key.field {
            "p99_ns" => Some(estimate.evidence / 100.0),
            "max_ns" => Some(1.0),
            _ => None,
        };
        // A tail gains from more slices only as far as it has values in them.
        estimate.measured = Some((variance * count / in_tail.unwrap_or(count).clamp(1.0, count), freedom));
        if in_tail.is_some() {
            // What one slice alone adds to it may be one hiccup.
            values.sort_by(|one, other| other.total_cmp(one));
            estimate.least = estimate.least.max((whole.value - values[1]).max(0.0).powi(2));
        } else if whole.value > 0.0 {
            estimate.course = slices.iter().map(|slice| Some((*slice)? / whole.value)).collect();
        }
        estimate
    }

    fn errors(&self, paired: Option<Error>) -> Option<[Error; 2]> {
        let half = |(relative, freedom): Error| (relative / 2.0 * self.value.powi(2), freedom / 2.0);
        let (variance, freedom) = paired.map(half).or(self.measured)?;
        Some([(variance.max(self.least), freedom), (self.assumed, ASSUMED_FREEDOM)])
    }
}

pub fn can_tell(before: &Estimate, after: &Estimate) -> bool {
    let pick = if before.is_amount { f64::max } else { f64::min };
    pick(before.evidence, after.evidence) >= LEAST_EVIDENCE && before.measured.and(after.measured).is_some()
}

/// Half the width of the interval that misses the true difference with the chance `risk`.
pub fn margin(before: &Estimate, after: &Estimate, risk: f64) -> Option<f64> {
    // A course that two single runs share, such as a slow start, is not noise.
    let pairs = before.course.iter().zip(&after.course);
    let gaps: Vec<f64> = pairs.filter_map(|(&before, &after)| Some(after? - before?)).collect();
    let paired = (2 * gaps.len() > before.course.len().max(LEAST_SLICES)).then(|| error(&gaps));
    let errors = [before.errors(paired).filter(|_| can_tell(before, after))?, after.errors(paired)?].concat();
    let variance: f64 = errors.iter().map(|(variance, _)| variance).sum();
    if variance == 0.0 {
        return Some(0.0);
    }
    let parts: f64 = errors.iter().map(|(part, freedom)| (part / variance).powi(2) / freedom).sum();
    let spread = StudentsT::new(0.0, 1.0, Some(1.0 / parts).filter(|freedom| freedom.is_finite())?).ok()?;
    Some(spread.inverse_cdf(1.0 - risk / 2.0) * variance.sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(values: &[f64]) -> Vec<Figure> {
        values.iter().map(|&value| Figure { value, evidence: Some(50.0), grain: 0.0 }).collect()
    }

    fn key(field: &str) -> Key {
        format!("gc.pauses.{field}").parse().unwrap()
    }

    #[test]
    fn the_margin_is_students_where_variances_are_equal() {
        let runs = |values: &[f64]| Estimate::of_runs(&key("mean_ns"), &figures(values));
        let margin = margin(&runs(&[1.0, 2.0, 3.0, 4.0, 5.0]), &runs(&[11.0, 12.0, 13.0, 14.0, 15.0]), 0.05);
        // The standard error is 1, with 8 degrees of freedom.
        assert!((margin.unwrap() - 2.306).abs() < 1e-3, "{margin:?}");
    }

    #[test]
    fn skewed_runs_of_one_program_seldom_differ() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut runs = |count, scale: f64| {
            let values: Vec<f64> = (0..count).map(|_| scale * (10.0 - random.f64().ln())).collect();
            Estimate::of_runs(&key("mean_ns"), &figures(&values))
        };
        let mut differ = |count, scale| {
            let pairs = (0..1000).map(|_| (runs(count, 1.0), runs(count, scale)));
            pairs
                .filter(|(one, other)| (other.value - one.value).abs() > margin(one, other, 0.05).unwrap())
                .count()
        };
        for count in [2, 3, 5, 10] {
            assert!(differ(count, 1.0) <= 50, "{count} runs");
        }
        assert!(differ(5, 1.3) > 850);
    }

    #[test]
    fn one_hiccup_is_no_change_but_longer_pauses_throughout_are() {
        let run = |slices: [f64; 10]| {
            let whole = figures(&[slices.into_iter().fold(0.0, f64::max)])[0];
            Estimate::of_slices(
                &key("p99_ns"),
                whole,
                &figures(&slices).into_iter().map(Some).collect::<Vec<_>>(),
            )
        };
        let usual = [10.0, 11.0, 10.5, 10.0, 11.5, 10.0, 10.2, 11.0, 10.0, 10.8];
        let mut hiccup = usual;
        hiccup[3] = 200.0;
        let differs = |after: Estimate| after.value - 11.5 > margin(&run(usual), &after, 0.05).unwrap();
        assert!(!differs(run(hiccup)) && differs(run(usual.map(|value| 2.0 * value))));
    }

    #[test]
    fn a_slow_start_of_both_runs_hides_no_change() {
        let run = |rate: f64| {
            let slices = figures(&[0.0, 0.0, rate, rate, rate, rate, rate, rate, rate, rate]);
            let slices: Vec<_> = slices.into_iter().map(Some).collect();
            Estimate::of_slices(&key("count"), figures(&[0.8 * rate])[0], &slices)
        };
        assert!((8.0..24.0).contains(&margin(&run(100.0), &run(130.0), 0.05).unwrap()));
    }
}
