//! Chooses the probes in one Ruby process, and turns their hits into events.

use std::{io, mem, sync::Arc};

use foldhash::HashMap;
use gcprobe_common::{Hit, Path, Plan, Site, StackRule};

use super::{
    build::{self, CRuby},
    calls::{Calls, LATEST_INFO, STAT, Table, number},
    cycles::{Cycles, Flags, Write},
    objects::{self, Allocation},
    objspace::{Anchor, Objspace},
    threads,
};
use crate::{
    event::{Event, Measure, Moment, Purpose, Snapshot},
    runtime::{
        Copies, Decoder, LOADER_HOOK, Lookup, Observation, Output, Probe, Subject, Watch, memory::Memory,
        usage::UsageLog,
    },
    target::monotonic_ns,
};

const FLAGS_WRITTEN: u8 = 0;
const ALLOCATES: u8 = 1;
const MADE_OBJECT: u8 = 2;
const FREES_OBJECT: u8 = 3;
const VM_ENDS: u8 = 4;

enum State {
    Unseen,
    /// The process was there before its VM, so all its objects belong to the run.
    Starting,
    Running(Box<Objspace>),
    Over,
}

pub struct RubyDecoder {
    subject: Subject,
    calls: Calls,
    memory: Memory,
    state: State,
    cycles: Cycles,
    usage: Option<UsageLog>,
    /// Objects allocated and freed, as last told.
    counted: Option<(u64, u64)>,
    /// Bytes by class and thread, since the last tick.
    allocated: HashMap<(u64, u32), f64>,
    allocated_ns: u64,
}

impl RubyDecoder {
    pub fn new(ruby: Arc<CRuby>, subject: Subject) -> Self {
        Self {
            calls: Calls::new(&ruby, subject.bias),
            memory: Memory::new(subject.process.clone()),
            state: State::Unseen,
            cycles: Cycles::default(),
            usage: subject.wishes.usage.then(|| UsageLog::new(subject.process.clone())),
            counted: None,
            allocated: HashMap::default(),
            allocated_ns: 0,
            subject,
        }
    }

    fn start(&mut self, anchor: &Anchor, output: &mut Output) -> Vec<Probe> {
        let (ruby, wishes) = (self.calls.ruby.clone(), self.subject.wishes.clone());
        let unknown = |what: &str, why: &str| {
            Event::Note(format!(
                "{what} of Ruby {} were not measured, as {why}; try a newer gcprobe.",
                ruby.version
            ))
        };
        let context = threads::find_context(&mut self.calls, &self.memory, anchor.vm);
        let mut probes =
            Vec::from_iter(context.map(|path| Probe::WithStacks(threads::stack_plan(path, anchor.flags))));
        output.events.extend(
            context.is_none().then(|| unknown("Frames and allocation sites", "its threads are unknown")),
        );
        if wishes.allocations && context.is_some() {
            output.push(Event::Measuring(Measure::Objects));
            let hooks = objects::sampling_hooks(&ruby, ALLOCATES);
            probes.extend(hooks.into_iter().map(|(hook, plan)| Probe::Code(hook, plan)));
        }
        self.state = State::Over;
        match wishes.pauses.then(|| Objspace::find(&mut self.calls, &self.memory, anchor)) {
            Some(Ok(objspace)) => {
                output.push(Event::Measuring(Measure::Gc));
                output.events.extend(wishes.triggers.then_some(Event::Measuring(Measure::Triggers)));
                probes.extend(self.gc_probes(&objspace, output));
                self.state = State::Running(objspace.into());
                self.count_objects_now(output);
                self.cycles.flags = self.subject.process.read(anchor.flags).ok().map(Flags);
            }
            Some(Err(reason)) if !self.subject.process.is_gone() => {
                output.push(unknown("Pauses", &reason.to_string()))
            }
            _ => {}
        }
        probes
    }

    fn gc_probes(&self, objspace: &Objspace, output: &mut Output) -> Vec<Probe> {
        let (ruby, wishes) = (&self.calls.ruby, &self.subject.wishes);
        let copying = Plan { blocks: objspace.blocks, ..Plan::default() };
        let at = |address| Path::constant(address).word_at(0);
        let mut plan = Plan::reading([objspace.flags, objspace.reason, objspace.major_count].map(at));
        if wishes.triggers {
            plan.stack = StackRule {
                mask: Flags::MODE.into(),
                bits: Flags::MARKING.into(),
                on_change: 1,
                ..StackRule::trigger()
            };
        }
        if !wishes.snapshots.is_empty() {
            plan.blocks = objspace.blocks;
        }
        let watch = |id, address, bytes| Watch { id, flags: Site::PACED, address, bytes, thread: None };
        let mut probes = vec![Probe::Memory(watch(FLAGS_WRITTEN, objspace.flags, 1), plan)];
        let mut hooks = Vec::from_iter(ruby.hook(build::VM_ENDS, VM_ENDS, 0));
        for moment in
            [Moment::Newobj, Moment::Freeobj].into_iter().filter(|moment| wishes.snapshots.contains(moment))
        {
            let found = match moment {
                Moment::Newobj => objects::made_hooks(ruby, MADE_OBJECT),
                _ => Vec::from_iter(objects::freeing_hook(ruby, FREES_OBJECT)),
            };
            match objspace.allocated_count.filter(|_| moment == Moment::Newobj) {
                _ if !found.is_empty() => hooks.extend(found),
                Some(address) => probes.push(Probe::Memory(watch(MADE_OBJECT, address, 8), copying)),
                None => output.push(Event::Note(format!(
                    "There are no {} events, as this Ruby is stripped; use a build that has its symbols.",
                    moment.name()
                ))),
            }
        }
        probes.extend(hooks.into_iter().map(|hook| Probe::Code(hook, copying)));
        probes
    }

    fn count_objects_now(&mut self, output: &mut Output) {
        if matches!(self.state, State::Running(_)) {
            self.memory.begin(monotonic_ns());
            let stat = self.calls.table(STAT, &mut |address| self.memory.read(address));
            self.count_objects(stat, monotonic_ns(), output);
        }
    }

    fn count_objects(&mut self, stat: Option<Table>, time_ns: u64, output: &mut Output) {
        let totals =
            |stat: Table| number(&stat, "total_allocated_objects").zip(number(&stat, "total_freed_objects"));
        let Some(now) = stat.and_then(totals) else { return };
        let before = self.counted.unwrap_or(now);
        let now = (now.0.max(before.0), now.1.max(before.1));
        if self.counted.replace(now) != Some(now) {
            let counts = [("objects allocated", now.0 - before.0), ("objects freed", now.1 - before.1)];
            output.events.extend(counts.map(|(name, amount)| Event::Counted {
                name: name.into(),
                amount,
                time_ns,
            }));
        }
    }

    /// Sums spare the thread that names classes a look for each object.
    fn hand_on_allocations(&mut self, output: &mut Output) {
        let time_ns = self.allocated_ns;
        let lookup =
            |((address, thread), bytes)| Lookup::Class { address, bytes: bytes as u64, time_ns, thread };
        output.lookups.extend(self.allocated.drain().map(lookup));
    }

    fn snapshot(
        &mut self,
        moment: Moment,
        time_ns: u64,
        copies: &Copies,
        flags: Option<Flags>,
        output: &mut Output,
    ) {
        let State::Running(objspace) = &self.state else { return };
        if !self.subject.wishes.snapshots.contains(&moment) {
            return;
        }
        let [heap, collection] =
            [STAT, LATEST_INFO].map(|function| objspace.table(&mut self.calls, function, copies, flags));
        let usage = self.usage.as_mut().map(|log| log.at(time_ns));
        output.push(heap.zip(collection).map_or(Event::Lost(1), |(heap, collection)| {
            Event::Snapshot(Snapshot { moment, time_ns, heap, collection, usage }.into())
        }));
    }
}

impl Decoder for RubyDecoder {
    fn plan(&mut self, output: &mut Output) -> Vec<Probe> {
        self.hand_on_allocations(output);
        self.usage.iter_mut().for_each(UsageLog::read);
        if !matches!(self.state, State::Unseen | State::Starting) {
            self.count_objects_now(output);
            return Vec::new();
        }
        self.memory.begin(monotonic_ns());
        if let Some(anchor) = Anchor::find(&mut self.calls, &self.memory) {
            return self.start(&anchor, output);
        }
        if matches!(mem::replace(&mut self.state, State::Starting), State::Starting) {
            return Vec::new();
        }
        self.counted = Some((0, 0));
        let hook = self.calls.ruby.hook(build::VM_STARTS, LOADER_HOOK, Site::URGENT | Site::HOLD);
        hook.map(|hook| Probe::Code(hook, Plan::default())).into_iter().chain([Probe::MemorySoon]).collect()
    }

    fn refused(&mut self, error: io::Error, output: &mut Output) {
        output.push(Event::Unmeasured(Measure::Gc));
        output.push(Event::Note(format!(
            "Ruby's GC events were not measured, as the kernel gave no hardware watchpoint ({error}); detach any \
             debugger or other gcprobe, and in a virtual machine allow debug registers."
        )));
    }

    fn decode(&mut self, seen: Observation, output: &mut Output) {
        let Hit { header, time_ns, thread, values, .. } = seen.hit;
        match (header.id, &self.state) {
            (ALLOCATES, _) => {
                let Allocation { class, asked_bytes, slot_bytes } = Allocation::of(&values);
                let bytes = slot_bytes as f64 * seen.hit.stands_for();
                *self.allocated.entry((class, thread)).or_default() += bytes;
                self.allocated_ns = time_ns;
                seen.stack
                    .into_iter()
                    .for_each(|stack| output.walk(stack, Purpose::Allocation, bytes / asked_bytes as f64));
            }
            (FLAGS_WRITTEN, State::Running(objspace)) => {
                let write = Write { flags: Flags(values[0] as u8), major_count: values[2], time_ns, thread };
                let (before, reason) =
                    (self.cycles.flags, || objspace.reason(&mut self.calls, values[1] as u32));
                let Some(moment) = self.cycles.step(write, reason, &mut output.events) else { return };
                if let Some(stack) = seen.stack.filter(|_| moment == Moment::Start) {
                    output.walk(stack, Purpose::Trigger { pause_ns: self.cycles.pause_start_ns() }, 1.0);
                }
                // Ruby tells its own listeners of each event just before it changes the mode.
                self.snapshot(moment, time_ns, &seen.copies, before, output);
            }
            (MADE_OBJECT, _) => self.snapshot(Moment::Newobj, time_ns, &seen.copies, None, output),
            (FREES_OBJECT, _) => self.snapshot(Moment::Freeobj, time_ns, &seen.copies, None, output),
            (VM_ENDS, State::Running(objspace)) => {
                let stat = objspace.table(&mut self.calls, STAT, &seen.copies, None);
                self.count_objects(stat, time_ns, output);
                self.hand_on_allocations(output);
                // Later writes to the watched byte are the allocator's.
                self.state = State::Over;
            }
            _ => {}
        }
    }

    fn flush(&mut self, output: &mut Output) {
        self.cycles.flush(&mut output.events);
        self.hand_on_allocations(output);
        self.count_objects_now(output);
        if matches!(self.state, State::Starting) && !self.subject.process.is_gone() {
            output.push(Event::Note(
                "No running Ruby VM with the default collector was found, so its pauses and frames were not \
                 measured; leave RUBY_GC_LIBRARY unset."
                    .into(),
            ));
        }
    }
}
