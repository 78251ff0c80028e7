//! Repeated readings, and how they are printed.

use std::fmt::{self, Display};

/// Shown as the median, with the middle half of the readings.
pub struct Readings(Vec<f64>);

impl FromIterator<f64> for Readings {
    fn from_iter<Values: IntoIterator<Item = f64>>(values: Values) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}

impl Readings {
    pub fn median(&self) -> f64 {
        self.quartile(2)
    }

    fn quartile(&self, which: usize) -> f64 {
        self.0[self.0.len() * which / 4]
    }
}

impl Display for Readings {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        let digits = output.precision().unwrap_or(0);
        write!(
            output,
            "{:.digits$} ({:.digits$} to {:.digits$})",
            self.median(),
            self.quartile(1),
            self.quartile(3)
        )
    }
}

/// Runs `round` so many times, and gives the readings of each figure that it returns.
pub fn repeat<const N: usize>(times: usize, mut round: impl FnMut() -> [f64; N]) -> [Readings; N] {
    let rounds: Vec<[f64; N]> = (0..times).map(|_| round()).collect();
    std::array::from_fn(|figure| rounds.iter().map(|round| round[figure]).collect())
}

pub fn percent_over(value: f64, base: f64) -> f64 {
    100.0 * (value / base - 1.0)
}

pub fn show(what: &str, figure: impl Display) {
    println!("  {what:<58} {figure}");
}
