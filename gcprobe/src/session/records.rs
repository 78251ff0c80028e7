//! Takes each record from the kernel to where it is understood.

use std::{collections::HashMap, time::Duration};

use gcprobe_common::{Call, Sample, Site};

use super::{Instruments, program::Program};
use crate::{
    event::{CallSeen, Event, Operation, Purpose},
    probe::{CALIBRATION_SLOT, Record},
    runtime::{CopiedStack, EXIT_HOOK, FORK_HOOK, LOADER_HOOK, Observation, Output},
};

/// Samples outside the known code cause at most one new look at the mappings in this time.
const SURVEY_SPACING: Duration = Duration::from_millis(20);

pub fn route(record: Record, programs: &mut HashMap<u16, Program>, instruments: &mut Instruments) {
    let slot = record.slot();
    match (record, programs.get_mut(&slot)) {
        (Record::Call(call), Some(program)) => take_call(call, program, instruments),
        (Record::Hit(seen), Some(program)) => take_hit(seen, program, instruments),
        (Record::Stack(stack), Some(program)) => take_stack(stack, program, instruments),
        (Record::Call(call), None) if slot == CALIBRATION_SLOT => instruments.calibration.add_reading(call),
        _ => {}
    }
}

fn take_call(call: &Call, program: &mut Program, Instruments { stream, calibration, .. }: &mut Instruments) {
    let Some(operation) = Operation::from_id(call.header.id) else { return };
    let has = |flag| call.header.detail & flag != 0;
    let (duration_ns, bytes) =
        (has(Call::TIMED).then(|| calibration.corrected_ns(call)), has(Call::SIZED).then_some(call.bytes));
    stream.add(
        program.key,
        Event::Call(CallSeen { operation, counts: has(Call::COUNTED), duration_ns, bytes }),
    );
    let source = Site::source_of_id(call.header.id);
    if program.allocators_used & 1 << source == 0 {
        program.allocators_used |= 1 << source;
        if let Some(name) = program.layout.allocators.get(source).and_then(|allocator| allocator.name.clone())
        {
            stream.add(program.key, Event::Allocator(name));
        }
    }
}

fn take_hit(seen: Observation, program: &mut Program, instruments: &mut Instruments) {
    let header = seen.hit.header;
    match (header.id, &mut program.decoder) {
        (LOADER_HOOK, _) => program.survey_or_note(instruments, true),
        (FORK_HOOK, _) => program.has_forked = true,
        (EXIT_HOOK, _) => program.settle(instruments),
        (_, Some((decoder, _))) => {
            let mut output = Output::default();
            if std::mem::replace(&mut program.lost_hits, header.detail) != header.detail {
                decoder.flush(&mut output);
            }
            decoder.decode(seen, &mut output);
            program.pass_on(output, instruments);
        }
        _ => {}
    }
}

fn take_stack(stack: CopiedStack, program: &mut Program, instruments: &mut Instruments) {
    if program.layout.space.region_at(stack.sample.ip).is_none()
        && program.surveyed.elapsed() > SURVEY_SPACING
    {
        program.survey_or_note(instruments, !program.is_traced);
    }
    let purpose =
        if stack.sample.header.kind == Sample::OF_CPU { Purpose::Cpu } else { Purpose::AllocatorCall };
    let mut output = Output::default();
    output.walk(stack, purpose, 1.0);
    program.pass_on(output, instruments);
}
