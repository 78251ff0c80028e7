//! The one stream that runtimes, probes and stacks produce, and that the profile consumes.
//!
//! Times are of the kernel's monotonic clock. Each field and variant has a number in `recording/schema.rs`.

mod operation;
mod phases;
mod snapshot;
mod stack;

use std::sync::Arc;

pub use operation::Operation;
pub use phases::{DomainPause, NestedPhase, PhaseTree};
pub use snapshot::{Moment, Reading, Snapshot, Usage};
pub use stack::{Frame, Location, Place, Purpose, Stack, StackSeen};

pub type Name = Arc<str>;

/// Numbers the processes of a run from zero. Unlike a pid it is never reused; an `exec` keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessKey(pub usize);

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// What the process is now. It is a process's first event; a later one replaces it.
    Identified(Identity),
    /// The collector, or an allocator, that the process was seen to use.
    Collector(Name),
    Allocator(Name),
    /// A section is being measured, so having nothing in it means that nothing happened.
    Measuring(Measure),
    /// That was said too soon.
    Unmeasured(Measure),
    /// A program's probes went live.
    Began {
        time_ns: u64,
    },
    /// A program was watched for this long.
    Watched {
        duration_ns: u64,
    },
    /// How far the whole run has come. It is told a few times a second, and at the end.
    Elapsed(Elapsed),
    Thread {
        thread: u32,
        name: Name,
    },
    /// The program stood still for the collector. One process's pauses come in order, and never overlap.
    Pause(Pause),
    /// The program stood still for something else.
    OtherStop(Interval),
    /// One thread waited for the collector while the others ran.
    Stall(Interval),
    /// A part of a pause.
    Phase(Interval),
    /// Comes when the outermost one has ended.
    Phases(PhaseTree),
    /// One domain stood still. It comes before the `Pause` that it is part of.
    DomainPause(DomainPause),
    /// So many more of something that the runtime counts, such as `words promoted`.
    Counted {
        name: Name,
        amount: u64,
        time_ns: u64,
    },
    Collection(Collection),
    /// The runtime's own figures at one moment. Only `trace --format tsv` asks for them.
    Snapshot(Snapshot),
    Stack(StackSeen),
    Allocated {
        class: Name,
        bytes: u64,
        time_ns: u64,
        thread: u32,
    },
    /// CPU time used while sampling was on, by the kernel's count.
    CpuTime {
        duration_ns: u64,
    },
    Call(CallSeen),
    /// Calls that were counted but not recorded.
    MoreCalls {
        operation: Operation,
        count: u64,
    },
    /// How much of one program's time an operation's probes were armed for.
    Coverage {
        operation: Operation,
        exact: bool,
        armed_ns: u64,
        out_of_ns: u64,
    },
    Lost(u64),
    Note(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Elapsed {
    pub measured_ns: u64,
    /// What the probes have taken from the targets.
    pub cost_ns: u64,
    pub resolution_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start_ns: u64,
    pub duration_ns: u64,
}

impl Span {
    pub fn between(start_ns: u64, end_ns: u64) -> Self {
        Self { start_ns, duration_ns: end_ns.saturating_sub(start_ns) }
    }

    pub fn end_ns(self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    pub name: Name,
    pub span: Span,
    pub thread: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pause {
    pub kind: Name,
    pub cause: Option<Name>,
    pub span: Span,
    /// The one that did or led the work.
    pub thread: u32,
    /// How long it took for all threads to stop.
    pub stopping_ns: Option<u64>,
    pub heap: Option<Heap>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Collection {
    pub kind: Name,
    pub cause: Option<Name>,
    pub span: Span,
    pub paused_ns: u64,
    /// The program ran between its pauses.
    pub concurrent: bool,
    pub heap: Option<Heap>,
}

/// Bytes in use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Heap {
    pub before: u64,
    pub after: u64,
    /// What the program allocated since the previous pause, and in how many nanoseconds.
    pub growth: Option<(u64, u64)>,
}

impl Heap {
    /// Heaps grow by whole buffers, so a shorter time says nothing about the program's pace.
    pub const SHORTEST_GROWTH_NS: u64 = 1_000_000;

    /// In bytes a second.
    pub fn allocation_rate(&self) -> Option<u64> {
        let (bytes, ns) = self.growth.filter(|&(_, ns)| ns >= Self::SHORTEST_GROWTH_NS)?;
        Some((bytes as f64 * 1e9 / ns as f64) as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallSeen {
    pub operation: Operation,
    /// Not so for the time that an inner call lends to one that was counted before.
    pub counts: bool,
    pub duration_ns: Option<u64>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub pid: i32,
    pub command: String,
    pub runtime: RuntimeIdentity,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuntimeIdentity {
    /// As in the JSON report: `native`, `jvm`.
    pub name: Name,
    /// Such as `HotSpot`.
    pub implementation: Option<Name>,
    pub version: Option<String>,
}

impl RuntimeIdentity {
    pub fn native() -> Self {
        Self { name: "native".into(), implementation: None, version: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    Cpu,
    Gc,
    Triggers,
    AllocatorCalls,
    /// A runtime's objects, by class and by stack.
    Objects,
    /// The stacks of a native program's allocator calls.
    CallStacks,
    /// Phases come as trees, and not one by one.
    NestedPhases,
}
