//! The stacks of one process.

use std::{collections::HashMap, sync::Arc};

use gcprobe_common::Sample;

use super::{
    jit::{Found, JitNames, Unnamed},
    symbols::Symbols,
    unwind_x86_64::{Step, UnwindTables, Unwinder},
    walking::Walking,
};
use crate::{
    binary::{AddressSpace, Region},
    event::{Event, Frame},
    runtime::{Allocator, Runtime, StackCopy},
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
    walking: Walking,
    jit: JitNames,
    /// For each thread, the pass and the period of the one timer that is believed.
    timers: HashMap<u32, (u8, u64)>,
}

impl ProcessStacks {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            layout: Layout::default(),
            unwinder: Unwinder::default(),
            walking: Walking::new(process.clone()),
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
        let stack = self.walk(sample, stack, tables, symbols, events);
        self.jit.add(stack, sample.time_ns, sample.weight_ns, events);
    }

    fn walk(
        &mut self,
        sample: &Sample,
        stack: &[u8],
        tables: &mut UnwindTables,
        symbols: &mut Symbols,
        events: &mut Vec<Event>,
    ) -> Unnamed {
        let Layout { space, allocators, runtime } = &self.layout;
        let walker = runtime
            .as_ref()
            .and_then(|(runtime, bias)| self.walking.begin(&**runtime, *bias, sample, events));
        let walk = self.unwinder.walk(space, tables, walker, sample, StackCopy::new(sample, stack));
        self.jit.may_ask = self.walking.is_impossible();
        let mut in_allocator = false;
        let mut look_up = |address| match space.region_at(address) {
            Some(Region { binary: Some(binary), bias, .. }) => {
                let address = address.wrapping_sub(*bias);
                let holds = |allocator: &Arc<Allocator>| {
                    allocator.binary.id == binary.id && allocator.contains(address)
                };
                in_allocator |= allocators.iter().any(holds);
                Found::Named(Frame::native(symbols.name(binary, address)))
            }
            Some(Region { mapping, .. }) if matches!(mapping.name.as_str(), "[vdso]" | "[uprobes]") => {
                Found::Named(Frame::native(mapping.name.as_str().into()))
            }
            _ => Found::Generated(address),
        };
        let frames = walk.steps.into_iter().map(|step| match step {
            Step::Address(address) => look_up(address),
            Step::Frame(frame) => Found::Named(frame),
        });
        Unnamed { frames: frames.collect(), cut: walk.cut, in_allocator, place: walk.place }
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
