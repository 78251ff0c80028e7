//! Chooses the probes in one Ruby process, and turns their hits into events.

use std::{io, mem, sync::Arc};

use gcprobe_common::{Hit, Path, Plan, Site, StackRule};

use super::{
    build::{self, CRuby},
    calls::{Calls, STAT, Table, number},
    cycles::{Cycles, Flags, Write},
    objects,
    objspace::{Anchor, Objspace},
    snapshots::Snapshots,
    threads,
};
use crate::{
    event::{Event, Measure, Moment, Purpose},
    runtime::{
        Decoder, LOADER_HOOK, Observation, Output, Probe, Subject, Watch, memory::Memory, sharing::Sharing,
    },
    target::monotonic_ns,
};

const FLAGS_WRITTEN: u8 = 0;
const ALLOCATES: u8 = 1;
const MADE_OBJECT: u8 = 2;
const FREES_OBJECT: u8 = 3;
const VM_ENDS: u8 = 4;

/// A look between two of the VM's hooks can find it half built.
const MOST_EARLY_LOOKS: u8 = 8;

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
    early_looks: u8,
    cycles: Cycles,
    snapshots: Snapshots,
    allocations: Sharing,
    /// Objects allocated and freed, as last told.
    counted: Option<(u64, u64)>,
}

impl RubyDecoder {
    pub fn new(ruby: Arc<CRuby>, subject: Subject) -> Self {
        Self {
            calls: Calls::new(&ruby, subject.bias),
            memory: Memory::new(subject.process.clone()),
            state: State::Unseen,
            early_looks: 0,
            cycles: Cycles::default(),
            snapshots: Snapshots::new(&subject),
            allocations: Sharing::new(objects::SMALLEST_SLOT),
            counted: None,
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
        let objspace = Objspace::find(&mut self.calls, &self.memory, anchor);
        let of_instances = objects::maker_of_instances(&mut self.calls, &self.memory, self.subject.bias);
        let lacks_maker = wishes.allocations && of_instances.is_none() && objects::needs_maker_found(&ruby);
        let is_incomplete = objspace.is_err() || lacks_maker || context.is_none() && ruby.release.is_some();
        if is_incomplete && matches!(self.state, State::Starting) && self.early_looks < MOST_EARLY_LOOKS {
            self.early_looks += 1;
            return Vec::new();
        }
        let mut probes =
            Vec::from_iter(context.map(|path| Probe::WithStacks(threads::stack_plan(path, anchor.flags))));
        output.events.extend(
            context.is_none().then(|| unknown("Frames and allocation sites", "its threads are unknown")),
        );
        self.state = State::Over;
        let objspace = match objspace {
            Ok(objspace) => objspace,
            Err(_) if self.subject.process.is_gone() => return probes,
            Err(reason) => {
                output.push(unknown("Pauses and allocation sites", &reason.to_string()));
                return probes;
            }
        };
        let copying = Plan { blocks: objspace.blocks, ..Plan::default() };
        probes.extend(ruby.hook(build::VM_ENDS, VM_ENDS, 0).map(|hook| Probe::Code(hook, copying)));
        if wishes.allocations && context.is_some() {
            output.push(Event::Measuring(Measure::Objects));
            let hooks = objects::sampling_hooks(&ruby, of_instances, ALLOCATES);
            probes.extend(hooks.into_iter().map(|(hook, plan)| Probe::Code(hook, plan)));
        }
        if wishes.pauses {
            output.push(Event::Measuring(Measure::Gc));
            output.events.extend(wishes.triggers.then_some(Event::Measuring(Measure::Triggers)));
            probes.push(self.watch_flags(&objspace));
            probes.extend(self.object_probes(&objspace, copying, output));
        }
        self.state = State::Running(objspace.into());
        self.count_objects_now(output);
        // Those of the VM's own start are no sign of what the program will allocate.
        self.allocations.restart(monotonic_ns());
        self.cycles.flags = self.subject.process.read(anchor.flags).ok().map(Flags);
        probes
    }

    fn watch_flags(&self, objspace: &Objspace) -> Probe {
        let at = |address| Path::constant(address).word_at(0);
        let mut plan = Plan::reading([objspace.flags, objspace.reason, objspace.major_count].map(at));
        if self.subject.wishes.triggers {
            plan.stack = StackRule {
                mask: Flags::MODE.into(),
                bits: Flags::MARKING.into(),
                on_change: 1,
                ..StackRule::trigger()
            };
        }
        Probe::Memory(watch(FLAGS_WRITTEN, objspace.flags, 1), self.snapshots.extend(plan, objspace))
    }

    fn object_probes(&self, objspace: &Objspace, copying: Plan, output: &mut Output) -> Vec<Probe> {
        let mut probes = Vec::new();
        for moment in
            [Moment::Newobj, Moment::Freeobj].into_iter().filter(|&moment| self.snapshots.wants(moment))
        {
            let hooks = match moment {
                Moment::Newobj if !self.subject.may_hook_returns => Vec::new(),
                Moment::Newobj => objects::made_hooks(&self.calls.ruby, MADE_OBJECT),
                _ => Vec::from_iter(objects::freeing_hook(&self.calls.ruby, FREES_OBJECT)),
            };
            match objspace.allocated_count.filter(|_| moment == Moment::Newobj) {
                _ if !hooks.is_empty() => {
                    probes.extend(hooks.into_iter().map(|hook| Probe::Code(hook, copying)))
                }
                Some(address) => probes.push(Probe::Memory(watch(MADE_OBJECT, address, 8), copying)),
                None if moment == Moment::Newobj && !self.subject.may_hook_returns => output.push(Event::Note(
                    "There are no newobj events, as this Ruby needs a return probe for them; boot Linux 6.14 or newer."
                        .into(),
                )),
                None => output.push(Event::Note(format!(
                    "There are no {} events, as this Ruby is stripped; use a build that has its symbols.",
                    moment.name()
                ))),
            }
        }
        probes
    }

    fn count_objects_now(&mut self, output: &mut Output) {
        if matches!(self.state, State::Running(_)) {
            let time_ns = monotonic_ns();
            self.memory.begin(time_ns);
            let stat = self.calls.table(STAT, &mut |address| self.memory.read(address));
            self.count_objects(stat, time_ns, output);
        }
    }

    fn count_objects(&mut self, stat: Option<Table>, time_ns: u64, output: &mut Output) {
        let totals =
            |stat: Table| number(&stat, "total_allocated_objects").zip(number(&stat, "total_freed_objects"));
        let Some(now) = stat.and_then(totals) else { return };
        let before = self.counted.unwrap_or(now);
        let now = (now.0.max(before.0), now.1.max(before.1));
        if self.counted.replace(now) != Some(now) {
            self.allocations.count(now.0 - before.0);
            let counts = [("objects allocated", now.0 - before.0), ("objects freed", now.1 - before.1)];
            output.events.extend(counts.map(|(name, amount)| Event::Counted {
                name: name.into(),
                amount,
                time_ns,
            }));
        }
    }
}

fn watch(id: u8, address: u64, bytes: u64) -> Watch {
    Watch { id, flags: Site::PACED, address, bytes, thread: None }
}

impl Decoder for RubyDecoder {
    fn plan(&mut self, output: &mut Output) -> Vec<Probe> {
        self.snapshots.tick();
        if !matches!(self.state, State::Unseen | State::Starting) {
            self.count_objects_now(output);
            self.allocations.tick(monotonic_ns(), output);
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
        let State::Running(objspace) = &self.state else { return };
        match header.id {
            ALLOCATES => self.allocations.add(seen, objects::allocation(&values)),
            FLAGS_WRITTEN => {
                let write = Write { flags: Flags(values[0] as u8), major_count: values[2], time_ns, thread };
                let (before, reason) =
                    (self.cycles.flags, || objspace.reason(&mut self.calls, values[1] as u32));
                let Some(moment) = self.cycles.step(write, reason, &mut output.events) else { return };
                output.events.extend(self.snapshots.take(moment, &seen, before, objspace, &mut self.calls));
                if let Some(stack) = seen.stack.filter(|_| moment == Moment::Start) {
                    output.walk(stack, Purpose::Trigger { pause_ns: self.cycles.pause_start_ns() }, 1.0);
                }
            }
            MADE_OBJECT | FREES_OBJECT => {
                let moment = if header.id == MADE_OBJECT { Moment::Newobj } else { Moment::Freeobj };
                output.events.extend(self.snapshots.take(moment, &seen, None, objspace, &mut self.calls));
            }
            VM_ENDS => {
                let stat = objspace.table(&mut self.calls, STAT, &seen.copies, None);
                self.count_objects(stat, time_ns, output);
                self.allocations.flush(time_ns, output);
                // Later writes to the watched byte are the allocator's.
                self.state = State::Over;
            }
            _ => {}
        }
    }

    fn flush(&mut self, output: &mut Output) {
        self.cycles.flush(&mut output.events);
        self.count_objects_now(output);
        self.allocations.flush(monotonic_ns(), output);
        if matches!(self.state, State::Starting) && !self.subject.process.is_gone() {
            output.push(Event::Note(
                "No running Ruby VM with the default collector was found, so its pauses and frames were not \
                 measured; leave RUBY_GC_LIBRARY unset."
                    .into(),
            ));
        }
    }
}
