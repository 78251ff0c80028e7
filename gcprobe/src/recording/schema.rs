//! The number of each field and variant in a recording.
//!
//! To carry a new one, give it the next free number. Older recordings then have `None`, zero, `false` or an
//! enum's first variant in its place, so choose a type for which that is true. A released number never changes
//! its type or its meaning, and is never used again.

use minicbor::{Decoder, decode::Error};

use super::{
    numbering::{enums, read_fields, structs, write_fields},
    wire::{Dictionary, Glossary, Item, Output, Wire, Written, length, pair},
};
use crate::event::*;

enums! {
    Item {
        0 Event(0 process, 1 event),
        1 Clock(0 time_ns),
        2 End,
        3 Name(0 text),
        4 Stack(0 stack),
        5 Forget,
    }
    Event {
        0 Identified(0 identity),
        1 Collector(0 name),
        2 Allocator(0 name),
        3 Measuring(0 measure),
        4 Unmeasured(0 measure),
        5 Began { 0 time_ns },
        6 Watched { 0 duration_ns },
        7 Elapsed(0 elapsed),
        8 Thread { 0 thread, 1 name },
        9 Pause(0 pause),
        10 OtherStop(0 interval),
        11 Stall(0 interval),
        12 Phase(0 interval),
        13 Collection(0 collection),
        14 Stack(0 seen),
        15 Allocated { 0 class, 1 bytes, 2 time_ns, 3 thread },
        16 CpuTime { 0 duration_ns },
        17 Call(0 call),
        18 MoreCalls { 0 operation, 1 count },
        19 Coverage { 0 operation, 1 exact, 2 armed_ns, 3 out_of_ns },
        20 Lost(0 count),
        21 Note(0 text),
        22 Phases(0 tree),
        23 DomainPause(0 pause),
        24 Counted { 0 name, 1 amount, 2 time_ns },
        25 Snapshot(0 snapshot),
    }
    Moment { 0 Start, 1 EndMark, 2 EndSweep, 3 Enter, 4 Exit, 5 Newobj, 6 Freeobj }
    Reading { 0 Number(0 number), 1 Word(0 word) }
    Measure { 0 Cpu, 1 Gc, 2 Triggers, 3 AllocatorCalls, 4 Objects, 5 CallStacks, 6 NestedPhases }
    Purpose { 0 Cpu, 1 Allocation, 2 AllocatorCall, 3 Trigger { 0 pause_ns }, 4 MoreAllocation }
    Operation {
        0 Malloc, 1 Calloc, 2 Realloc, 3 Free, 4 PosixMemalign, 5 AlignedAlloc, 6 Memalign, 7 Valloc, 8 Pvalloc,
        9 New, 10 RegisterAddress, 11 UnregisterAddress,
    }
}

structs! {
    Identity { 0 pid, 1 command, 2 runtime }
    RuntimeIdentity { 0 name, 1 implementation, 2 version }
    Elapsed { 0 measured_ns, 1 cost_ns, 2 resolution_ns }
    Span { 0 start_ns, 1 duration_ns }
    Interval { 0 name, 1 span, 2 thread }
    Pause { 0 kind, 1 cause, 2 span, 3 thread, 4 stopping_ns, 5 heap }
    Collection { 0 kind, 1 cause, 2 span, 3 paused_ns, 4 concurrent, 5 heap }
    PhaseTree { 0 thread, 1 domain, 2 whole, 3 phases }
    NestedPhase { 0 name, 1 depth, 2 span, 3 remarks }
    DomainPause { 0 domain, 1 thread, 2 span, 3 waited_ns }
    Snapshot { 0 moment, 1 time_ns, 2 heap, 3 collection, 4 usage }
    Usage {
        0 user_us, 1 system_us, 2 most_resident_kib, 3 minor_faults, 4 major_faults, 5 blocks_read,
        6 blocks_written, 7 voluntary_switches, 8 involuntary_switches
    }
    Heap { 0 before, 1 after, 2 growth }
    CallSeen { 0 operation, 1 counts, 2 duration_ns, 3 bytes }
    StackSeen { 0 purpose, 1 stack, 2 time_ns, 3 thread, 4 weight }
    Stack { 0 frames, 1 cut, 2 site, 3 in_allocator, 4 in_collector, 5 place }
    Frame { 0 name, 1 location, 2 managed }
    Location { 0 file, 1 line }
    Place { 0 frame_base, 1 return_address, 2 address }
}

impl Wire for ProcessKey {
    fn write(&self, output: &mut Output, dictionary: &mut Dictionary) -> Written {
        self.0.write(output, dictionary)
    }

    fn read(input: &mut Decoder, glossary: &Glossary) -> Result<Self, Error> {
        usize::read(input, glossary).map(Self)
    }

    fn absent() -> Self {
        Self(0)
    }

    #[cfg(test)]
    fn any(random: &mut fastrand::Rng) -> Self {
        Self(usize::any(random))
    }
}
