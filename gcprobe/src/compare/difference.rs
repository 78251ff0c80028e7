//! One figure, read several times before a change and several times after.

use anyhow::{Context, Result};

use super::{
    Key, RISK, Verdict,
    figures::Figures,
    noise::{self, Estimate},
};
use crate::profile::Report;

#[derive(Clone, Copy, Debug)]
pub struct Difference {
    pub before: f64,
    pub after: f64,
    /// By how much noise could set them apart. `None` with too little data.
    pub margin: Option<f64>,
}

impl Difference {
    fn of(before: &Estimate, after: &Estimate) -> Self {
        Self { before: before.value, after: after.value, margin: noise::margin(before, after, RISK) }
    }

    pub fn of_values(before: &[f64], after: &[f64]) -> Self {
        Self::of(&Estimate::of_values(before), &Estimate::of_values(after))
    }

    pub fn of_reports(key: &Key, before: &[Report], after: &[Report]) -> Result<Self> {
        let estimate = |reports: &[Report]| {
            let figures: Vec<_> = reports.iter().filter_map(|report| Figures::of(report).get(key)).collect();
            let estimate = (!figures.is_empty()).then(|| Estimate::of_runs(key, &figures));
            estimate.with_context(|| format!("{key} was not measured in this program; choose another figure"))
        };
        Ok(Self::of(&estimate(before)?, &estimate(after)?))
    }

    pub fn verdict(&self) -> Verdict {
        Verdict::of(
            self.margin.map(|margin| (self.after - self.before - margin, self.after - self.before + margin)),
        )
    }
}
