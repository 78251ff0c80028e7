//! The recordings on one side of a comparison.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Key, Runs, Table, figures::Figures, noise::Estimate};
use crate::{
    profile::{Profile, Target},
    recording::{self, Cut, Replay},
};

const SLICES: u64 = 10;

pub struct Side {
    runs: Vec<Run>,
    /// Of the run, if there is only one.
    slices: Vec<Figures>,
}

struct Run {
    figures: Figures,
    target: Target,
    duration_ns: u64,
    /// The part of the cut in which it was measured.
    extent: (u64, u64),
    flaw: Option<String>,
}

impl Run {
    fn read(path: &Path, cut: &Cut) -> Result<Self> {
        let mut replay = Replay::new(Profile::default(), cut.clone());
        recording::read(path, false, |entry| replay.add(entry))?;
        replay.check_cut(path)?;
        let (has_ended, (start_ns, end_ns)) = (replay.has_ended(), replay.extent());
        let report = replay.report();
        ensure!(
            report.duration_ns > 0,
            "nothing was measured in {path:?}; see the notes of `gcprobe report`"
        );
        let flaw = match (has_ended, report.lost_events) {
            (false, _) => Some(format!("{path:?} stops without its run's end; the part before is compared.")),
            (true, 0) => None,
            (true, lost) => {
                Some(format!("{path:?} lacks {lost} lost events, so its amounts may be too low."))
            }
        };
        Ok(Self {
            figures: Figures::of(&report),
            target: report.target,
            duration_ns: report.duration_ns,
            extent: (start_ns.max(cut.from_ns), end_ns.min(cut.to_ns.unwrap_or(u64::MAX))),
            flaw,
        })
    }

    fn slices(&self, path: &Path) -> Result<Vec<Figures>> {
        let (start_ns, length_ns) = (self.extent.0, self.extent.1.saturating_sub(self.extent.0) / SLICES);
        let slice = |index: u64| {
            let from_ns = start_ns + index * length_ns;
            Replay::new(Profile::default(), Cut { from_ns, to_ns: Some(from_ns + length_ns), threads: None })
        };
        let mut slices: Vec<Replay> = (0..SLICES).map(slice).collect();
        recording::read(path, false, |entry| {
            slices.iter_mut().filter(|slice| slice.wants(&entry)).for_each(|slice| slice.add(entry.clone()));
        })?;
        let reports = slices.into_iter().map(Replay::report).filter(|report| report.duration_ns > 0);
        Ok(reports.map(|report| Figures::of(&report)).collect())
    }
}

impl Side {
    /// There must be at least one path.
    pub fn read(paths: &[PathBuf], cut: &Cut) -> Result<Self> {
        let runs: Vec<Run> = paths.iter().map(|path| Run::read(path, cut)).collect::<Result<_>>()?;
        let slices = if let [run] = &runs[..] { run.slices(&paths[0])? } else { Vec::new() };
        Ok(Self { runs, slices })
    }

    pub(super) fn runs(&self) -> Runs {
        Runs {
            count: self.runs.len(),
            duration_ns: self.runs.iter().map(|run| run.duration_ns).sum(),
            target: self.runs.first().map(|run| run.target.clone()).unwrap_or_default(),
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.runs.iter().flat_map(|run| run.figures.all.keys())
    }

    pub(super) fn has(&self, table: Table) -> bool {
        self.runs.iter().all(|run| run.figures.tables.contains(&table))
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        self.runs.iter().filter_map(|run| run.flaw.clone())
    }

    /// `None` unless every run measured it.
    pub(super) fn estimate(&self, key: &Key) -> Option<Estimate> {
        let runs: Vec<_> = self.runs.iter().map(|run| run.figures.get(key)).collect::<Option<_>>()?;
        let [whole] = runs[..] else { return Some(Estimate::of_runs(key, &runs)) };
        let slices: Vec<_> = self.slices.iter().map(|slice| slice.get(key)).collect();
        Some(Estimate::of_slices(key, whole, &slices))
    }
}
