//! The stacks of one process.

use std::{collections::HashMap, sync::Arc};

use gcprobe_common::Sample;

use super::{
    jit::{Frame, JitNames, Unnamed},
    symbols::Symbols,
    unwind_x86_64::{UnwindTables, Unwinder},
};
use crate::{
    binary::{AddressSpace, Region},
    event::{Event, Name},
    runtime::{Allocator, Runtime},
    target::Process,
};

const MOST_THREADS_REMEMBERED: usize = 1 << 16;

/// What is loaded in a process.
#[derive(Clone, Default)]
pub struct Layout {
    pub space: Arc<AddressSpace>,
    pub allocators: Vec<Arc<Allocator>>,
    /// With its bias.
    pub runtime: Option<(Arc<dyn Runtime>, u64)>,
}

pub struct ProcessStacks {
    layout: Layout,
    unwinder: Unwinder,
    jit: JitNames,
    /// For each thread, the pass and the period of the one timer that is believed.
    timers: HashMap<u32, (u8, u64)>,
}

impl ProcessStacks {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            layout: Layout::default(),
            unwinder: Unwinder::default(),
            jit: JitNames::new(process),
            timers: HashMap::new(),
        }
    }

    pub fn set_layout(&mut self, layout: Layout) {
        self.unwinder.keep_only(&layout.space);
        self.jit.runtime.clone_from(&layout.runtime);
        self.layout = layout;
    }

    pub fn add(
        &mut self,
        sample: &Sample,
        stack: &[u8],
        tables: &mut UnwindTables,
        symbols: &mut Symbols,
        events: &mut Vec<Event>,
    ) {
        if self.is_double(sample) {
            return;
        }
        let walk = self.unwinder.walk(&self.layout.space, tables, sample, stack);
        let mut in_allocator = false;
        let frames = walk.addresses.iter().map(|&address| match self.layout.space.region_at(address) {
            Some(Region { binary: Some(binary), bias, .. }) => {
                let address = address.wrapping_sub(*bias);
                let holds = |allocator: &Arc<Allocator>| {
                    allocator.binary.id == binary.id && allocator.contains(address)
                };
                in_allocator |= self.layout.allocators.iter().any(holds);
                Frame::Named(symbols.name(binary, address))
            }
            Some(Region { mapping, .. }) if matches!(mapping.name.as_str(), "[vdso]" | "[uprobes]") => {
                Frame::Named(Name::from(mapping.name.as_str()))
            }
            _ => Frame::Generated(address),
        });
        let stack = Unnamed { frames: frames.collect(), cut: walk.cut, in_allocator, place: walk.place };
        self.jit.add(stack, sample.time_ns, sample.weight_ns, events);
    }

    /// A thread that started while timers were being opened can have two, from different passes.
    fn is_double(&mut self, sample: &Sample) -> bool {
        if self.timers.len() > MOST_THREADS_REMEMBERED {
            self.timers.clear();
        }
        let (pass, last_ns) = self.timers.entry(sample.header.detail).or_insert((sample.header.id, 0));
        // A timer that has been silent for several of its periods was closed.
        if *pass != sample.header.id && sample.time_ns.saturating_sub(*last_ns) < 4 * sample.weight_ns {
            return true;
        }
        (*pass, *last_ns) = (sample.header.id, sample.time_ns);
        false
    }

    pub fn tick(&mut self, events: &mut Vec<Event>) {
        self.jit.tick(events);
    }

    pub fn finish(self, events: &mut Vec<Event>) {
        self.jit.finish(events);
    }
}
