//! What was allocated, and by which code.

use foldhash::HashMap;

use super::{
    MOST_ROWS,
    details::Unit,
    report::{Allocations, Amount, Class},
    row_name,
    sites::{Sites, ranked},
};
use crate::event::{CallSeen, Event, Measure, Name, Operation, Purpose, StackSeen};

#[derive(Clone, Default)]
pub struct AllocationSums {
    objects: Option<Objects>,
    calls: Option<Calls>,
}

#[derive(Clone, Default)]
struct Objects {
    classes: HashMap<Name, u64>,
    sites: Sites,
}

#[derive(Clone, Default)]
struct Calls {
    bytes: u64,
    /// A bit for each operation of which some calls were missed, and for each that was called.
    inexact: u64,
    called: u64,
    by_bytes: Sites,
    by_cpu: Sites,
    samples: u64,
}

impl AllocationSums {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Measuring(Measure::Objects) => drop(self.objects.get_or_insert_default()),
            Event::Unmeasured(Measure::Objects) => self.objects = None,
            Event::Measuring(Measure::CallStacks) => drop(self.calls.get_or_insert_default()),
            Event::Unmeasured(Measure::CallStacks) => self.calls = None,
            _ => {
                self.objects.iter_mut().for_each(|objects| objects.add(event));
                self.calls.iter_mut().for_each(|calls| calls.add(event));
            }
        }
    }

    /// A runtime's objects say more than the allocator calls under them.
    pub fn section(&self, has_cpu_samples: bool) -> Option<Allocations> {
        match (&self.objects, &self.calls) {
            (Some(objects), _) => Some(objects.section()),
            (None, Some(calls)) => calls.section(has_cpu_samples),
            (None, None) => None,
        }
    }

    /// The stacks behind that section's sites, and what they add up to.
    pub fn stacks(&self) -> Option<(&Sites, Unit, u64)> {
        Some(match (&self.objects, &self.calls) {
            (Some(objects), _) => (&objects.sites, Unit::Bytes, objects.section().bytes?),
            (None, Some(calls)) if calls.is_exact() => (&calls.by_bytes, Unit::Bytes, calls.bytes),
            (None, calls) => calls.as_ref().map(|calls| (&calls.by_cpu, Unit::Samples, calls.samples))?,
        })
    }
}

/// The stacks are a sample, and tell only the shares.
fn by_bytes(sites: &Sites, bytes: u64, types: Vec<Class>) -> Allocations {
    let stacks_seen = sites.stacks_seen;
    let sites = sites.rows(|share| Amount::Bytes { bytes: (share * bytes as f64).round() as u64 });
    Allocations { bytes: Some(bytes), stacks_seen, types, sites }
}

impl Objects {
    fn add(&mut self, event: &Event) {
        match event {
            Event::Allocated { class, bytes, .. } => {
                let has_room = self.classes.len() < MOST_ROWS || self.classes.contains_key(class);
                let sum = self.classes.entry(row_name(class, has_room)).or_default();
                *sum = sum.saturating_add(*bytes);
            }
            Event::Stack(StackSeen { purpose: Purpose::Allocation, stack, weight, .. }) => {
                self.sites.add(stack, *weight)
            }
            Event::Stack(StackSeen { purpose: Purpose::MoreAllocation, stack, weight, .. }) => {
                self.sites.add_again(stack, *weight)
            }
            _ => {}
        }
    }

    fn section(&self) -> Allocations {
        let total: f64 = self.classes.values().map(|&bytes| bytes as f64).sum();
        let classes = ranked(self.classes.iter().map(|(name, &bytes)| (name, bytes as f64)));
        let class = |(name, bytes): (&Name, f64)| Class {
            name: name.clone(),
            bytes: bytes as u64,
            share: bytes / total.max(1.0),
        };
        by_bytes(&self.sites, total as u64, classes.into_iter().map(class).collect())
    }
}

impl Calls {
    fn add(&mut self, event: &Event) {
        match *event {
            Event::Call(CallSeen { operation, counts: true, bytes, .. }) if operation != Operation::Free => {
                self.bytes = self.bytes.saturating_add(bytes.unwrap_or(0));
                self.called |= operation.bit();
            }
            Event::MoreCalls { operation, count: 1.. } | Event::Coverage { operation, exact: false, .. } => {
                self.inexact |= operation.bit()
            }
            Event::Stack(StackSeen { purpose: Purpose::AllocatorCall, ref stack, weight, .. }) => {
                self.by_bytes.add(stack, weight)
            }
            Event::Stack(StackSeen { purpose: Purpose::Cpu, ref stack, weight, .. })
                if stack.in_allocator =>
            {
                self.by_cpu.add(stack, weight);
                self.samples += 1;
            }
            _ => {}
        }
    }

    fn is_exact(&self) -> bool {
        self.inexact & self.called == 0
    }

    fn section(&self, has_cpu_samples: bool) -> Option<Allocations> {
        if self.is_exact() {
            return Some(by_bytes(&self.by_bytes, self.bytes, Vec::new()));
        }
        let samples = |share: f64| Amount::Samples {
            bytes: None,
            samples: (share * self.samples as f64).round() as u64,
        };
        has_cpu_samples.then(|| Allocations {
            bytes: None,
            stacks_seen: self.samples,
            types: Vec::new(),
            sites: self.by_cpu.rows(samples),
        })
    }
}
