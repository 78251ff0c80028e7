//! The sums of allocator calls.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    histogram::{Histogram, Summary},
    report::{Allocator, OperationRow},
    share,
};
use crate::event::{CallSeen, Event, Name, Operation};

#[derive(Clone, Default)]
pub struct AllocatorSums {
    names: BTreeSet<Name>,
    operations: BTreeMap<Operation, OperationSums>,
}

#[derive(Clone, Default)]
struct OperationSums {
    calls: u64,
    times: Histogram,
    sizes: Histogram,
    sampled: bool,
    armed_ns: u64,
    out_of_ns: u64,
}

impl AllocatorSums {
    pub fn calls(&self) -> u64 {
        self.operations.values().map(|sums| sums.calls).sum()
    }

    pub fn add(&mut self, event: &Event) {
        match *event {
            Event::Call(CallSeen { operation, counts, duration_ns, bytes }) => {
                let sums = self.operations.entry(operation).or_default();
                sums.calls += u64::from(counts);
                duration_ns.into_iter().for_each(|duration_ns| sums.times.add(duration_ns));
                bytes.into_iter().for_each(|bytes| sums.sizes.add(bytes));
            }
            Event::MoreCalls { operation, count } => {
                self.operations.entry(operation).or_default().calls += count
            }
            Event::Coverage { operation, exact, armed_ns, out_of_ns } => {
                let sums = self.operations.entry(operation).or_default();
                sums.sampled |= !exact;
                sums.armed_ns += armed_ns;
                sums.out_of_ns += out_of_ns;
            }
            Event::Allocator(ref name) => drop(self.names.insert(name.clone())),
            _ => {}
        }
    }

    pub fn section(&self, cpu_share: Option<f64>) -> Allocator {
        let row = |(operation, sums): (&Operation, &OperationSums)| {
            let times = sums.times.summary();
            OperationRow {
                name: operation.name(),
                exact: !sums.sampled,
                coverage: (sums.out_of_ns > 0).then(|| share(sums.armed_ns, sums.out_of_ns)),
                timed: times.count,
                sizes: sums.sizes.summary().buckets,
                summary: Summary {
                    count: sums.calls,
                    sum_ns: times.sum_ns.filter(|_| times.count > 0),
                    ..times
                },
            }
        };
        let operations = self.operations.iter().filter(|(_, sums)| sums.calls > 0).map(row).collect();
        Allocator { names: self.names.iter().cloned().collect(), cpu_share, operations }
    }
}
