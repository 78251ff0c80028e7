//! HotSpot's pauses, collections and allocations.

mod counters;
pub mod hooks;
mod pauses;
mod perf_data;
mod triggers;
pub mod vocabulary;

use std::{collections::HashMap, io, sync::Arc};

use gcprobe_common::Hit;

use self::{
    counters::CounterDecoder,
    hooks::{BUFFER_TAKEN, LARGE_ALLOCATION, PACING_BEGINS, PACING_ENDS, STALL_ENDS},
    pauses::Pauses,
};
use super::build::HotSpot;
use crate::{
    event::{Event, Interval, Measure, Purpose, Span},
    runtime::{Decoder, Lookup, Observation, Output, Probe, Subject},
};

pub fn decoder(jvm: Arc<HotSpot>, subject: Subject) -> Box<dyn Decoder> {
    if jvm.hooks.is_none() {
        return Box::new(CounterDecoder::new(jvm, subject));
    }
    let pauses = Pauses::new(jvm.clone(), subject.bias, subject.wishes.triggers);
    Box::new(HookDecoder { jvm, subject, is_planned: false, pauses, paced_since: HashMap::new() })
}

struct HookDecoder {
    jvm: Arc<HotSpot>,
    subject: Subject,
    is_planned: bool,
    pauses: Pauses,
    /// By thread.
    paced_since: HashMap<u32, u64>,
}

impl Decoder for HookDecoder {
    fn plan(&mut self, output: &mut Output) -> Vec<Probe> {
        let was_planned = std::mem::replace(&mut self.is_planned, true);
        let Some(hooks) = self.jvm.hooks.as_ref().filter(|_| !was_planned) else { return Vec::new() };
        let wishes = &self.subject.wishes;
        let measures = [
            (wishes.pauses, Measure::Gc),
            (wishes.triggers, Measure::Triggers),
            (wishes.allocations && hooks.see_allocations(), Measure::Objects),
        ];
        output.events.extend(
            measures.into_iter().filter(|(wished, _)| *wished).map(|(_, measure)| Event::Measuring(measure)),
        );
        hooks.wished(wishes).map(|(hook, plan)| Probe::Code(hook, plan)).collect()
    }

    fn refused(&mut self, _: io::Error, _: &mut Output) {}

    fn decode(&mut self, seen: Observation, output: &mut Output) {
        let Hit { header, time_ns, thread, values, .. } = seen.hit;
        let stall = |name, span| Event::Stall(Interval { name, span, thread });
        match header.id {
            BUFFER_TAKEN | LARGE_ALLOCATION => {
                let times = seen.hit.stands_for();
                let bytes = (values[1] as f64 * times) as u64;
                output.lookups.push(Lookup::Class { address: values[0], bytes, time_ns, thread });
                seen.stack.into_iter().for_each(|stack| output.walk(stack, Purpose::Allocation, times));
            }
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

    fn flush(&mut self, output: &mut Output) {
        self.paced_since.clear();
        self.pauses.flush(output);
    }
}
