//! The sums of one process, or of all.

use super::{
    Totals,
    allocations::AllocationSums,
    allocator::AllocatorSums,
    cpu::CpuSums,
    gc::{Context, GcSums},
    report::{Sections, Worst},
    sites::Sites,
};
use crate::event::{Event, Measure};

#[derive(Clone, Default)]
pub struct Measurements {
    pub watched_ns: u64,
    by_address: bool,
    gc: Option<GcSums>,
    cpu: Option<CpuSums>,
    allocator: Option<AllocatorSums>,
    pub allocations: AllocationSums,
}

impl Measurements {
    pub fn new(by_address: bool) -> Self {
        Self { by_address, ..Self::default() }
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Watched { duration_ns } => self.watched_ns += duration_ns,
            Event::Measuring(Measure::Gc) => drop(self.gc.get_or_insert_default()),
            Event::Unmeasured(Measure::Gc) => drop(self.gc.take_if(|gc| gc.pauses.count == 0)),
            Event::Measuring(Measure::AllocatorCalls) => drop(self.allocator.get_or_insert_default()),
            Event::Measuring(Measure::Cpu) => {
                self.cpu.get_or_insert_with(|| CpuSums::new(self.by_address));
            }
            _ => {
                self.allocator.iter_mut().for_each(|sums| sums.add(event));
                self.gc.iter_mut().for_each(|sums| sums.add(event));
                self.cpu.iter_mut().for_each(|sums| sums.add(event));
                self.allocations.add(event);
            }
        }
    }

    pub fn totals(&self) -> Totals {
        Totals {
            samples: self.cpu.as_ref().map_or(0, |cpu| cpu.samples),
            pauses: self.gc.as_ref().map_or(0, |gc| gc.pauses.count),
            paused_ns: self.gc.as_ref().map_or(0, |gc| gc.pauses.sum_ns),
            calls: self.allocator.as_ref().map_or(0, AllocatorSums::calls),
        }
    }

    pub fn sections(&self, gc_watched_ns: u64, worst: Worst) -> Sections {
        let cpu = self.cpu.as_ref();
        let allocations = self.allocations.section(cpu.is_some());
        let context = Context {
            watched_ns: gc_watched_ns,
            cpu_share: cpu.and_then(CpuSums::collector_share),
            allocated_bytes: allocations
                .as_ref()
                .filter(|all| !all.types.is_empty())
                .and_then(|all| all.bytes),
            worst,
        };
        Sections {
            gc: self.gc.as_ref().map(|sums| sums.section(context)),
            cpu: cpu.map(CpuSums::section),
            allocator: self
                .allocator
                .as_ref()
                .map(|sums| sums.section(cpu.and_then(CpuSums::allocator_share))),
            allocations,
        }
    }

    pub fn triggers(&self) -> Option<&Sites> {
        self.gc.as_ref()?.triggers.as_ref()
    }

    pub fn notes(&self) -> Vec<String> {
        self.cpu.as_ref().map(CpuSums::notes).unwrap_or_default()
    }
}
