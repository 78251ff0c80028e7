//! The hits of allocation hooks over a stretch of time.

use foldhash::HashMap;

use super::{Allocation, Class};
use crate::{
    event::{Event, Purpose},
    runtime::{CopiedStack, Lookup, Observation, Output},
};

/// A hit also cools the caches, and so takes up to so many times its cost.
const MOST_TOLL: f64 = 3.0;
/// The hooks slow allocation by less than this.
const MOST_SLOWDOWN: f64 = 500.0;
/// Bounds the work of walking the same stacks again and again.
const MOST_REPEATED_STACKS: usize = 24;
/// A class that can expect so many stacks seldom has none.
const COMMON_STACKS: f64 = 3.0;

/// In the sums, each hit is weighed by how many it stands for.
#[derive(Default)]
pub struct Seen {
    pub hits: u64,
    pub unweighed_units: f64,
    pub units: f64,
    pub has_gaps: bool,
    /// Its stretch is over, and has been accounted for.
    pub is_past: bool,
    /// Of the latest hit.
    pub time_ns: u64,
    /// Between hits of the same window.
    armed_ns: f64,
    cost_ns: f64,
    /// By class and thread. Sums spare the thread that names classes a look for each object.
    bytes: HashMap<(Class, u32), f64>,
    stacks: Vec<(CopiedStack, Class, f64)>,
}

impl Seen {
    pub fn add(
        &mut self,
        Observation { hit, stack, .. }: Observation,
        allocation: Allocation,
        follows_gap: bool,
    ) {
        let Allocation { class, bytes, asked_bytes, units } = allocation;
        let (times, bytes) = (hit.stands_for(), bytes as f64);
        if self.hits > 0 && !follows_gap {
            self.armed_ns += times * hit.time_ns.saturating_sub(self.time_ns) as f64;
        }
        self.cost_ns += times * hit.cost_ns as f64;
        self.has_gaps |= follows_gap || times > 1.0;
        (self.hits, self.time_ns) = (self.hits + 1, hit.time_ns);
        self.unweighed_units += units as f64;
        self.units += times * units as f64;
        *self.bytes.entry((class, hit.thread)).or_default() += times * bytes;
        self.stacks.extend(stack.map(|stack| (stack, class, times * bytes / asked_bytes.max(1) as f64)));
    }

    /// `purpose` is that of its stacks, unless it is past.
    pub fn hand_on(&self, times: f64, purpose: Purpose, time_ns: u64, output: &mut Output) {
        for (&(class, thread), &bytes) in &self.bytes {
            let bytes = (bytes * times) as u64;
            match class {
                Class::At(address) => output.lookups.push(Lookup::Class { address, bytes, time_ns, thread }),
                Class::Named(name) => {
                    output.push(Event::Allocated { class: name.into(), bytes, time_ns, thread })
                }
            }
        }
        let (purpose, step) = match self.is_past {
            true => (Purpose::MoreAllocation, self.stacks.len().div_ceil(MOST_REPEATED_STACKS).max(1)),
            false => (purpose, 1),
        };
        for (stack, weight) in self.stacks_in_steps_of(step) {
            output.walk(stack.clone(), purpose, times * weight);
        }
    }

    /// The bytes of a common class are known better than by its stacks, so its stacks are made to add up to them.
    fn stacks_in_steps_of(&self, step: usize) -> impl Iterator<Item = (&CopiedStack, f64)> {
        let chosen = self.stacks.iter().skip(fastrand::usize(..step)).step_by(step);
        let mut sums: HashMap<Class, (f64, f64)> = HashMap::default();
        for (&(class, _), bytes) in &self.bytes {
            sums.entry(class).or_default().0 += bytes;
        }
        for (stack, class, weight) in chosen.clone() {
            sums.entry(*class).or_default().1 += stack.weight() * weight;
        }
        let common_bytes = self.bytes.values().sum::<f64>() * COMMON_STACKS / chosen.len() as f64;
        chosen.map(move |(stack, class, weight)| match sums[class] {
            (bytes, by_stacks) if bytes >= common_bytes && by_stacks > 0.0 => {
                (stack, weight * bytes / by_stacks)
            }
            _ => (stack, weight * step as f64),
        })
    }
}

pub fn sum(samples: &[&Seen], figure: fn(&Seen) -> f64) -> f64 {
    samples.iter().map(|seen| figure(seen)).sum()
}

/// The most units that their code allocates in a nanosecond without the hooks.
pub fn rate(samples: &[&Seen]) -> f64 {
    let armed_ns = sum(samples, |seen| seen.armed_ns);
    let own_ns = armed_ns - MOST_TOLL * sum(samples, |seen| seen.cost_ns);
    sum(samples, |seen| seen.units) / own_ns.max(armed_ns / MOST_SLOWDOWN).max(1.0)
}
