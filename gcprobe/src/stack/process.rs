//! The stacks of one process.

use std::{collections::HashMap, sync::Arc};

use bytemuck::Zeroable;
use gcprobe_common::Sample;

use super::{
    blame::Occurrence,
    jit::{Found, JitNames, Unnamed},
    splice::splice,
    symbols::Symbols,
    unwind_x86_64::{Step, UnwindTables, Unwinder},
    walking::Walking,
};
use crate::{
    binary::{AddressSpace, Binary, Region},
    event::{Event, Frame, Name, Purpose},
    runtime::{Allocator, CopiedStack, Lookup, Role, Runtime, StackCopy},
    target::{Mapping, Process},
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
    names: HashMap<u32, Name>,
    /// Since the last tick, by class and thread: the bytes, and when the last were taken.
    allocated: HashMap<(Name, u32), (u64, u64)>,
}

impl ProcessStacks {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            layout: Layout::default(),
            unwinder: Unwinder::default(),
            walking: Walking::new(process.clone()),
            jit: JitNames::new(process),
            timers: HashMap::new(),
            names: HashMap::new(),
            allocated: HashMap::new(),
        }
    }

    pub fn set_layout(&mut self, layout: Layout) {
        self.unwinder.keep_only(&layout.space);
        self.jit.runtime.clone_from(&layout.runtime);
        self.layout = layout;
    }

    pub fn look_up(
        &mut self,
        lookup: Lookup,
        tables: &mut UnwindTables,
        symbols: &mut Symbols,
        events: &mut Vec<Event>,
    ) {
        match lookup {
            Lookup::Stack(copied, Purpose::Cpu, _) if self.is_double(&copied.sample) => {}
            Lookup::Stack(copied, purpose, weight) => {
                let Sample { header, time_ns, .. } = copied.sample;
                let (thread, thread_name) = (header.detail, self.thread_name(&copied.sample, events));
                let stack = self.walk(&copied, tables, symbols, events);
                self.jit.add(stack, Occurrence { purpose, time_ns, thread, thread_name, weight }, events);
            }
            Lookup::Class { address, bytes, time_ns, thread } => {
                let moment = Sample { time_ns, ..Zeroable::zeroed() };
                let runtime = self.layout.runtime.as_ref();
                let walker = runtime
                    .and_then(|(runtime, bias)| self.walking.begin(&**runtime, *bias, &moment, events));
                let class = walker
                    .and_then(|walker| walker.class_name(address))
                    .unwrap_or_else(|| "[unknown class]".into());
                let sum = self.allocated.entry((class, thread)).or_default();
                *sum = (sum.0.saturating_add(bytes), time_ns);
            }
        }
    }

    fn thread_name(&mut self, sample: &Sample, events: &mut Vec<Event>) -> Name {
        if self.names.len() > MOST_THREADS_REMEMBERED {
            self.names.clear();
        }
        let now =
            String::from_utf8_lossy(sample.thread_name.split(|&byte| byte == 0).next().unwrap_or_default());
        let (thread, known) = (sample.header.detail, self.names.entry(sample.header.detail).or_default());
        if **known != *now {
            *known = now.into();
            events.push(Event::Thread { thread, name: known.clone() });
        }
        known.clone()
    }

    fn walk(
        &mut self,
        copied: &CopiedStack,
        tables: &mut UnwindTables,
        symbols: &mut Symbols,
        events: &mut Vec<Event>,
    ) -> Unnamed {
        let sample = &copied.sample;
        let Layout { space, allocators, runtime } = &self.layout;
        let mut walker = runtime
            .as_ref()
            .and_then(|(runtime, bias)| self.walking.begin(&**runtime, *bias, sample, events));
        let mut walk =
            self.unwinder.walk(space, tables, walker.as_deref_mut(), sample, StackCopy::of(copied));
        let is_allocators = |binary: &Binary, address| {
            allocators.iter().any(|allocator| allocator.binary.id == binary.id && allocator.contains(address))
        };
        if let Some(walker) = walker
            && let Some(interpreted) = walker.interpreted(StackCopy::of(copied))
        {
            splice(&mut walk, interpreted, |address| match space.region_at(address)? {
                Region { binary: Some(binary), bias, .. } => {
                    let is_shown = is_allocators(binary, address.wrapping_sub(*bias));
                    Some(if is_shown { Role::Foreign } else { walker.role(address) })
                }
                Region { mapping, .. } => is_kernels(mapping).then_some(Role::Foreign),
            });
        }
        self.jit.may_ask = self.walking.is_impossible();
        let mut allocator_depth = 0;
        let mut look_up = |index: usize, address| match space.region_at(address) {
            Some(Region { binary: Some(binary), bias, .. }) => {
                let address = address.wrapping_sub(*bias);
                if is_allocators(binary, address) {
                    allocator_depth = index + 1;
                }
                Found::Named(Frame::native(symbols.name(binary, address)))
            }
            Some(Region { mapping, .. }) if is_kernels(mapping) => {
                Found::Named(Frame::native(mapping.name.as_str().into()))
            }
            _ => Found::Generated(address),
        };
        let frames = walk.steps.into_iter().enumerate().map(|(index, step)| match step {
            Step::Address(address) => look_up(index, address),
            Step::Frame(frame) => Found::Named(frame),
        });
        Unnamed { frames: frames.collect(), cut: walk.cut, allocator_depth, place: walk.place }
    }

    /// A thread that started while timers were being opened can have two, from different passes.
    fn is_double(&mut self, sample: &Sample) -> bool {
        if self.timers.len() > MOST_THREADS_REMEMBERED {
            self.timers.clear();
        }
        let (pass, last_ns) = self.timers.entry(sample.header.detail).or_insert((sample.header.id, 0));
        // A timer that has been silent for several of its periods was closed.
        if *pass != sample.header.id && sample.time_ns.saturating_sub(*last_ns) < 4 * sample.weight {
            return true;
        }
        (*pass, *last_ns) = (sample.header.id, sample.time_ns);
        false
    }

    pub fn tick(&mut self, events: &mut Vec<Event>) {
        self.tell_allocated(events);
        self.jit.tick(events);
    }

    fn tell_allocated(&mut self, events: &mut Vec<Event>) {
        let mut sums: Vec<_> = self.allocated.drain().collect();
        sums.sort_by_key(|&(_, (_, time_ns))| time_ns);
        let event = |((class, thread), (bytes, time_ns))| Event::Allocated { class, bytes, time_ns, thread };
        events.extend(sums.into_iter().map(event));
    }

    pub fn finish(mut self, events: &mut Vec<Event>) {
        self.tell_allocated(events);
        self.jit.finish(events);
    }
}

fn is_kernels(mapping: &Mapping) -> bool {
    matches!(mapping.name.as_str(), "[vdso]" | "[uprobes]")
}
