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
/// A rate can be told where this share of the hits is not the first in its window.
const FOLLOWING_SHARE: f64 = 0.8;
/// Of a past stretch. Each takes memory, and may be walked again and again.
const MOST_KEPT_STACKS: usize = 32;
/// The bytes of a class with this share are known better than by its stacks, which are made to add up to them.
const COMMON_SHARE: f64 = 0.1;
const MOST_WAITING_CLASSES: usize = 64;

/// The bytes of common classes that have had no stack to go to yet.
#[derive(Default)]
pub struct Waiting(HashMap<Class, f64>);

/// In the sums, each hit is weighed by how many it stands for.
#[derive(Default)]
pub struct Seen {
    pub hits: u64,
    pub unweighed_units: f64,
    pub units: f64,
    pub has_gaps: bool,
    /// Its stretch is over, and has been accounted for.
    is_past: bool,
    /// Of the latest hit.
    pub time_ns: u64,
    /// Of the hits that followed another in the same window, with the time since that.
    following_units: f64,
    armed_ns: f64,
    cost_ns: f64,
    /// By class and thread. Sums spare the thread that names classes a look for each object.
    bytes: HashMap<(Class, u32), f64>,
    /// With the factor for its weight.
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
        let (scale, bytes) = (hit.stands_for(), bytes as f64);
        if self.hits > 0 && !follows_gap {
            self.following_units += scale * units as f64;
            self.armed_ns += scale * hit.time_ns.saturating_sub(self.time_ns) as f64;
        }
        self.cost_ns += scale * hit.cost_ns as f64;
        self.has_gaps |= follows_gap || scale > 1.0;
        (self.hits, self.time_ns) = (self.hits + 1, hit.time_ns);
        self.unweighed_units += units as f64;
        self.units += scale * units as f64;
        *self.bytes.entry((class, hit.thread)).or_default() += scale * bytes;
        self.stacks.extend(stack.map(|stack| (stack, class, scale * bytes / asked_bytes.max(1) as f64)));
    }

    pub fn close(&mut self) {
        self.is_past = true;
        // So that the steps reach each common class.
        self.stacks.sort_by_key(|&(_, class, _)| class);
        let step = self.stacks.len().div_ceil(MOST_KEPT_STACKS).max(1);
        let kept = self.stacks.drain(..).skip(fastrand::usize(..step)).step_by(step);
        self.stacks = kept.map(|(stack, class, weight)| (stack, class, weight * step as f64)).collect();
    }

    /// `purpose` is that of its stacks, unless it is past.
    pub fn hand_on(
        &self,
        times: f64,
        purpose: Purpose,
        waiting: &mut Waiting,
        time_ns: u64,
        output: &mut Output,
    ) {
        let mut by_class: HashMap<Class, f64> = HashMap::default();
        for (&(class, thread), &bytes) in &self.bytes {
            *by_class.entry(class).or_default() += bytes * times;
            let bytes = (bytes * times) as u64;
            match class {
                Class::At(address) => output.lookups.push(Lookup::Class { address, bytes, time_ns, thread }),
                Class::Named(name) => {
                    output.push(Event::Allocated { class: name.into(), bytes, time_ns, thread })
                }
            }
        }
        let purpose = if self.is_past { Purpose::MoreAllocation } else { purpose };
        let common_bytes = COMMON_SHARE * by_class.values().sum::<f64>();
        let mut factors: HashMap<Class, f64> = HashMap::default();
        for (class, bytes) in by_class.into_iter().filter(|&(_, bytes)| bytes >= common_bytes) {
            let own = self.stacks.iter().filter(|(_, of, _)| *of == class);
            let by_stacks: f64 = own.map(|(stack, _, weight)| stack.weight() * weight).sum();
            let bytes = bytes + waiting.0.remove(&class).unwrap_or(0.0);
            if by_stacks > 0.0 {
                factors.insert(class, bytes / by_stacks);
            } else if waiting.0.len() < MOST_WAITING_CLASSES {
                waiting.0.insert(class, bytes);
            }
        }
        for (stack, class, weight) in &self.stacks {
            output.walk(stack.clone(), purpose, weight * factors.get(class).unwrap_or(&times));
        }
    }
}

pub fn sum(samples: &[&Seen], figure: fn(&Seen) -> f64) -> f64 {
    samples.iter().map(|seen| figure(seen)).sum()
}

/// The most units that their code allocates in a nanosecond without the hooks, if that can be told.
pub fn rate(samples: &[&Seen]) -> Option<f64> {
    let armed_ns = sum(samples, |seen| seen.armed_ns);
    let own_ns = armed_ns - MOST_TOLL * sum(samples, |seen| seen.cost_ns);
    let units = sum(samples, |seen| seen.following_units);
    (units > FOLLOWING_SHARE * sum(samples, |seen| seen.units))
        .then(|| units / own_ns.max(armed_ns / MOST_SLOWDOWN).max(1.0))
}
