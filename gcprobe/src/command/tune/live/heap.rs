//! Keeps a trial far from exhausting the heap, since reverting does not shrink the objects already made.

use std::fmt::{self, Display};

use anyhow::{Context, Result, ensure};

use super::{sample::Sample, watch::heap_after};
use crate::{
    command::tune::{
        rounds::Change,
        rules::{Constant, number},
    },
    event::{Event, Measure},
    runtime::jvm_control::Control,
    view::bytes,
};

/// No step is tried with more of the heap than this in use after collections.
const FULLEST: f64 = 0.6;
/// A trial may take this share of the free heap.
const ALLOWANCE: f64 = 1.0 / 3.0;
/// A heap that still grows at the end of a trial is taken to go on for so many seconds.
const HORIZON: f64 = 600.0;
/// Less growth than this, in bytes or as a share of the heap, is what collections differ by anyway.
const LEAST_GROWTH: (f64, f64) = (1_048_576.0, 0.002);

/// Why the heap cannot bear a change.
#[derive(Debug)]
pub struct TooFull(pub String);

impl Display for TooFull {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        output.write_str(&self.0)
    }
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct Ceiling {
    limit: f64,
    heap: f64,
}

fn size(amount: f64) -> String {
    bytes(amount as u64)
}

impl Ceiling {
    fn above(used: f64, heap: f64) -> Result<Self> {
        ensure!(
            used <= FULLEST * heap,
            TooFull(format!("the heap already holds {} of {}", size(used), size(heap)))
        );
        Ok(Self { limit: used + ALLOWANCE * (heap - used), heap })
    }

    /// Fails with [`TooFull`] if the change is not even to be tried. `last` is from before the sample.
    pub fn for_trial(jvm: &Control, change: &Change, baseline: &Sample, last: Option<u64>) -> Result<Self> {
        ensure!(
            is_in_sight(baseline),
            TooFull("this JVM's heap cannot be watched during a trial; tune it by relaunch".into())
        );
        let flags = jvm.flags()?;
        let flag = |name: &str| flags.get(name).map(|flag| flag.value.as_str());
        let heap = flag("MaxHeapSize").and_then(number).context("the JVM does not tell its heap's size")?;
        let used = baseline.events().filter_map(heap_after).max().or(last).map(|used| used as f64);
        let (old, new) = number(&change.old).zip(number(&change.new)).unwrap_or((1.0, 1.0));
        // How many times as large a table or list may get. Tables double.
        let (constant, growth) = match change.rule.knob.constant() {
            Some(constant @ Constant::LoadFactor) if new < old => {
                (constant, (old / new).log2().ceil().exp2())
            }
            Some(constant) if constant != Constant::LoadFactor && new > old => (constant, new / old),
            _ => {
                return used.map_or(Ok(Self { limit: FULLEST * heap, heap }), |used| Self::above(used, heap));
            }
        };
        // Counting objects takes a full collection, so it is left out if the whole heap could grow that much.
        let ceiling = used
            .and_then(|used| Self::above(used, heap).ok().filter(|ceiling| used * growth <= ceiling.limit));
        if let Some(ceiling) = ceiling {
            return Ok(ceiling);
        }
        let census = jvm.census()?;
        let of = |class: &str| census.get(class).copied().unwrap_or_default();
        let slot = if flag("UseCompressedOops") == Some("true") { 4.0 } else { 8.0 };
        let extra = match constant {
            Constant::MapCapacity => of("[Ljava.util.HashMap$Node;").count as f64 * (new - old) * slot,
            Constant::LoadFactor => of("[Ljava.util.HashMap$Node;").bytes as f64 * (growth - 1.0),
            Constant::ListCapacity => of("java.util.ArrayList").count as f64 * (new - old) * slot,
        };
        let live: f64 = census.values().map(|instances| instances.bytes as f64).sum();
        let ceiling = Self::above(live, heap)?;
        ensure!(
            live + extra <= ceiling.limit,
            TooFull(format!(
                "it could add {} to a heap that holds {} of {}",
                size(extra),
                size(live),
                size(heap)
            ))
        );
        Ok(ceiling)
    }

    pub fn check(self, used: u64) -> Result<()> {
        ensure!(
            used as f64 <= self.limit,
            TooFull(format!("the heap grew to {} of {}", bytes(used), size(self.heap)))
        );
        Ok(())
    }

    /// A kept change goes on working when nobody watches any more.
    pub fn check_trend(self, baseline: &Sample, trial: &Sample) -> Result<()> {
        let ((_, usual), (used, growth)) = (floor_and_growth(baseline), floor_and_growth(trial));
        let rate = 2.0 * (growth / trial.seconds() - usual.max(0.0) / baseline.seconds());
        let is_clear = rate * trial.seconds() / 2.0 > LEAST_GROWTH.0.max(LEAST_GROWTH.1 * self.heap);
        ensure!(
            !is_clear || used + rate * HORIZON <= self.limit,
            TooFull(format!("the heap was still growing, by {} a second", size(rate)))
        );
        Ok(())
    }
}

/// Not so if the collector could not be probed, or if its collections do not tell what they leave.
fn is_in_sight(sample: &Sample) -> bool {
    let has = |is_wanted: fn(&Event) -> bool| sample.events().any(is_wanted);
    has(|event| *event == Event::Measuring(Measure::Gc))
        && (has(|event| heap_after(event).is_some()) || !has(|event| matches!(event, Event::Collection(_))))
}

/// The least in use after the later half of the collections, and how far that is above the earlier half's.
fn floor_and_growth(sample: &Sample) -> (f64, f64) {
    let used: Vec<u64> = sample.events().filter_map(heap_after).collect();
    let (earlier, later) = used.split_at(used.len() / 2);
    let floors = earlier.iter().min().zip(later.iter().min());
    floors.map_or((0.0, 0.0), |(&earlier, &later)| (later as f64, later as f64 - earlier as f64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        event::{Collection, Heap, ProcessKey},
        recording::Entry,
    };

    #[test]
    fn a_heap_that_is_not_measured_does_not_pass_for_an_empty_one() {
        let sees = |events: &[&Event]| {
            let mut sample = Sample::starting(0);
            sample.entries.extend(events.iter().map(|&event| Entry::Event(ProcessKey(0), event.clone())));
            is_in_sight(&sample)
        };
        let probed = Event::Measuring(Measure::Gc);
        let [silent, measured] = [None, Some(Heap::default())]
            .map(|heap| Event::Collection(Collection { heap, ..Collection::default() }));
        assert!(sees(&[&probed]) && sees(&[&probed, &silent, &measured]));
        assert!(!sees(&[]) && !sees(&[&probed, &silent]));
    }
}
