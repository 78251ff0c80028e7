//! Takes each record from the kernel to where it is understood.

use std::{collections::HashMap, time::Duration};

use gcprobe_common::{Call, Hit, Sample, Site};

use super::{Instruments, program::Program};
use crate::{
    event::{Event, Operation},
    probe::{CALIBRATION_SLOT, Record},
    runtime::{EXIT_HOOK, FORK_HOOK, LOADER_HOOK},
};

/// Samples outside the known code cause at most one new look at the mappings in this time.
const SURVEY_SPACING: Duration = Duration::from_millis(20);

pub fn route(record: Record, programs: &mut HashMap<u16, Program>, instruments: &mut Instruments) {
    let slot = record.slot();
    match (record, programs.get_mut(&slot)) {
        (Record::Call(call), Some(program)) => take_call(call, program, instruments),
        (Record::Hit(hit), Some(program)) => take_hit(hit, program, instruments),
        (Record::Sample(sample, stack), Some(program)) => take_sample(sample, stack, program, instruments),
        (Record::Call(call), None) if slot == CALIBRATION_SLOT => instruments.calibration.add_reading(call),
        _ => {}
    }
}

fn take_call(call: &Call, program: &mut Program, Instruments { profile, calibration, .. }: &mut Instruments) {
    let Some(operation) = Operation::from_id(call.header.id) else { return };
    program.has_made_calls = true;
    if call.header.detail & Call::COUNTED != 0 {
        profile.add(program.key, Event::Calls { operation, count: 1 });
    }
    if call.header.detail & Call::TIMED != 0 {
        profile.add(program.key, Event::CallTime { operation, duration_ns: calibration.corrected_ns(call) });
    }
    let source = Site::source_of_id(call.header.id);
    if program.allocators_used & 1 << source == 0 {
        program.allocators_used |= 1 << source;
        if let Some(name) = program.layout.allocators.get(source).and_then(|allocator| allocator.name.clone())
        {
            profile.add(program.key, Event::Allocator(name));
        }
    }
}

fn take_hit(hit: &Hit, program: &mut Program, instruments: &mut Instruments) {
    instruments.spending.add_other(program.hook_prices_ns.get(&hit.header.id).copied().unwrap_or(0));
    match (hit.header.id, &mut program.decoder) {
        (LOADER_HOOK, _) => program.survey_or_note(instruments, true),
        (FORK_HOOK, _) => program.has_forked = true,
        // It has served by waking the reader.
        (EXIT_HOOK, _) => {}
        (_, Some(decoder)) => {
            let mut events = Vec::new();
            if std::mem::replace(&mut program.lost_hits, hit.header.detail) != hit.header.detail {
                decoder.flush(&mut events);
            }
            decoder.decode(hit, &mut events);
            events.into_iter().for_each(|event| instruments.profile.add(program.key, event));
        }
        _ => {}
    }
}

fn take_sample(sample: &Sample, stack: &[u8], program: &mut Program, instruments: &mut Instruments) {
    if program.layout.space.region_at(sample.ip).is_none() && program.surveyed.elapsed() > SURVEY_SPACING {
        program.survey_or_note(instruments, !program.is_traced);
    }
    if instruments.sampling.as_ref().is_some_and(|(_, stacks)| !stacks.add_sample(sample, stack)) {
        instruments.profile.add(program.key, Event::Lost(1));
    }
}
