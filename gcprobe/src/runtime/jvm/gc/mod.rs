//! HotSpot's pauses, collections and allocations.

mod allocations;
mod census;
mod counters;
pub mod hooks;
mod pauses;
mod perf_data;
mod triggers;
pub mod vocabulary;

use std::{collections::HashMap, io, sync::Arc};

use gcprobe_common::{Hit, Plan};

use self::{
    allocations::Allocations,
    census::Census,
    counters::CounterDecoder,
    hooks::{BUFFER_TAKEN, LARGE_ALLOCATION, PACING_BEGINS, PACING_ENDS, STALL_ENDS},
    pauses::Pauses,
};
use super::{build::HotSpot, memory::Memory, structs::VmStructs};
use crate::{
    event::{Event, Interval, Measure, Span},
    runtime::{Decoder, Observation, Output, Probe, Subject},
};

pub fn decoder(jvm: Arc<HotSpot>, subject: Subject) -> Box<dyn Decoder> {
    if jvm.hooks.is_none() {
        return Box::new(CounterDecoder::new(jvm, subject));
    }
    let pauses = Pauses::new(jvm.clone(), subject.bias, subject.wishes.triggers);
    Box::new(HookDecoder {
        unread_refill_flag: jvm.fast_refills.filter(|_| subject.wishes.allocations),
        jvm,
        subject,
        has_planned: false,
        allocations: Allocations::new(),
        pauses,
        paced_since: HashMap::new(),
    })
}

struct HookDecoder {
    jvm: Arc<HotSpot>,
    /// Its wish for allocations is cleared once it is met.
    subject: Subject,
    has_planned: bool,
    unread_refill_flag: Option<u64>,
    allocations: Allocations,
    pauses: Pauses,
    /// By thread.
    paced_since: HashMap<u32, u64>,
}

impl HookDecoder {
    /// The flag has its last value once the JVM has started.
    fn read_refill_flag(&mut self, output: &mut Output) {
        let Subject { process, bias, wishes, .. } = &self.subject;
        let is_set = |flag: u64| process.read::<u8>(flag.wrapping_add(*bias)).is_ok_and(|byte| byte != 0);
        let is_settled =
            |_: &mut u64| !wishes.allocations && self.jvm.attach_flags.started.is_none_or(is_set);
        if self.unread_refill_flag.take_if(is_settled).is_some_and(is_set) {
            self.allocations.note_fast_refills(output);
        }
    }
}

impl Decoder for HookDecoder {
    fn plan(&mut self, output: &mut Output) -> Vec<Probe> {
        self.read_refill_flag(output);
        self.allocations.tick(output);
        let Some(hooks) = &self.jvm.hooks else { return Vec::new() };
        let (wishes, mut planned) = (&mut self.subject.wishes, Vec::new());
        let is_first = !std::mem::replace(&mut self.has_planned, true);
        if is_first {
            planned.extend(hooks.of_pauses(wishes));
            output.events.extend(wishes.pauses.then_some(Event::Measuring(Measure::Gc)));
            output.events.extend(wishes.triggers.then_some(Event::Measuring(Measure::Triggers)));
        }
        if wishes.allocations {
            match VmStructs::read(
                &self.jvm.exports,
                &Memory::new(self.subject.process.clone()),
                self.subject.bias,
            ) {
                Ok(None) => planned
                    .extend(self.jvm.starting_hook.filter(|_| is_first).map(|hook| (hook, Plan::default()))),
                structs => {
                    self.allocations.census =
                        structs.ok().flatten().zip(self.jvm.exited_bytes).and_then(|(structs, exited)| {
                            Census::start(
                                self.subject.process.clone(),
                                &structs,
                                exited.wrapping_add(self.subject.bias),
                            )
                        });
                    let allocation_hooks: Vec<_> = hooks.of_allocations().collect();
                    output
                        .events
                        .extend(allocation_hooks.first().map(|_| Event::Measuring(Measure::Objects)));
                    planned.extend(allocation_hooks);
                    wishes.allocations = false;
                }
            }
        }
        planned.into_iter().map(|(hook, plan)| Probe::Code(hook, plan)).collect()
    }

    fn refused(&mut self, _: io::Error, _: &mut Output) {}

    fn decode(&mut self, seen: Observation, output: &mut Output) {
        let Hit { header, time_ns, thread, values, .. } = seen.hit;
        let stall = |name, span| Event::Stall(Interval { name, span, thread });
        match header.id {
            BUFFER_TAKEN | LARGE_ALLOCATION => self.allocations.decode(seen, output),
            STALL_ENDS => {
                // The same function ends other timings, such as those of the collector's own threads.
                let Some(name) = self.jvm.stalls.get(&values[0].wrapping_sub(self.subject.bias)) else {
                    return;
                };
                output.push(stall(
                    name.clone(),
                    Span::between(time_ns.saturating_sub(values[2].wrapping_sub(values[1])), time_ns),
                ));
                if **name == *vocabulary::ALLOCATION_STALL {
                    self.pauses.triggers.stall_ended(seen.stack, output);
                }
            }
            PACING_BEGINS => drop(self.paced_since.insert(thread, time_ns)),
            PACING_ENDS => {
                let span = self.paced_since.remove(&thread).map(|since_ns| Span::between(since_ns, time_ns));
                output.events.extend(span.map(|span| stall("pacing".into(), span)));
            }
            _ => self.pauses.decode(seen, output),
        }
    }

    fn note_gaps(&mut self) {
        self.allocations.has_had_gaps = true;
    }

    fn settle(&mut self, output: &mut Output) {
        self.read_refill_flag(output);
        self.allocations.settle(output);
    }

    fn flush(&mut self, output: &mut Output) {
        self.paced_since.clear();
        self.pauses.flush(output);
    }
}
