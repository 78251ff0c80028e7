//! The one stream that runtimes, probes and stacks produce, and that the profile consumes.

use std::sync::Arc;

pub type Name = Arc<str>;

/// Numbers the processes of a run from zero. Unlike a pid it is never reused; an `exec` keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessKey(pub usize);

#[derive(Debug, PartialEq)]
pub enum Event {
    /// What the process is now; a later one replaces it.
    Identified(Identity),
    /// The collector, or an allocator, that the process was seen to use.
    Collector(&'static str),
    Allocator(Name),
    /// A section is being measured, so having nothing in it means that nothing happened.
    Measuring(Section),
    /// A program was watched for this long.
    Watched {
        duration_ns: u64,
    },
    /// The program stood still for the collector.
    Pause {
        kind: Name,
        cause: Option<Name>,
        duration_ns: u64,
    },
    /// The program stood still for something else.
    OtherStop {
        name: Name,
        duration_ns: u64,
    },
    Phase {
        name: Name,
        duration_ns: u64,
    },
    Collection {
        kind: Name,
        paused_ns: u64,
    },
    Samples {
        stack: Stack,
        count: u64,
        weight_ns: u64,
    },
    /// CPU time used while sampling was on, by the kernel's count.
    CpuTime {
        duration_ns: u64,
    },
    Calls {
        operation: Operation,
        count: u64,
    },
    CallTime {
        operation: Operation,
        duration_ns: u64,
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

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub pid: i32,
    pub command: String,
    pub runtime: RuntimeIdentity,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuntimeIdentity {
    /// As in the JSON report: `native`, `jvm`.
    pub name: &'static str,
    /// Such as `HotSpot`.
    pub implementation: Option<&'static str>,
    pub version: Option<String>,
}

impl RuntimeIdentity {
    pub const NATIVE: Self = Self { name: "native", implementation: None, version: None };
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Section {
    Cpu,
    Gc,
    Alloc,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    /// The sampled function first.
    pub frames: Vec<Frame>,
    /// The walk did not reach the thread's first function.
    pub cut: bool,
    pub in_allocator: bool,
    pub place: Place,
}

/// One function of a stack. One that was inlined is a frame of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: Name,
    pub location: Option<Location>,
    /// A method of a runtime's language, as against a native function or one of the runtime's stubs.
    pub managed: bool,
}

impl Frame {
    pub fn native(name: Name) -> Self {
        Self { name, location: None, managed: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    pub file: Name,
    pub line: u32,
}

/// Exactly where a sample struck.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub frame_base: u64,
    /// Zero where the caller is unknown.
    pub return_address: u64,
    pub address: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Malloc,
    Calloc,
    Realloc,
    Free,
    PosixMemalign,
    AlignedAlloc,
    Memalign,
    Valloc,
    Pvalloc,
    New,
}

impl Operation {
    /// By id.
    pub const ALL: [Self; 10] = [
        Self::Malloc,
        Self::Calloc,
        Self::Realloc,
        Self::Free,
        Self::PosixMemalign,
        Self::AlignedAlloc,
        Self::Memalign,
        Self::Valloc,
        Self::Pvalloc,
        Self::New,
    ];

    pub fn from_id(id: u8) -> Option<Self> {
        Self::ALL.get(usize::from(id) % gcprobe_common::MAX_OPERATIONS).copied()
    }

    pub fn bit(self) -> u64 {
        1 << self as u8
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Malloc => "malloc",
            Self::Calloc => "calloc",
            Self::Realloc => "realloc",
            Self::Free => "free",
            Self::PosixMemalign => "posix_memalign",
            Self::AlignedAlloc => "aligned_alloc",
            Self::Memalign => "memalign",
            Self::Valloc => "valloc",
            Self::Pvalloc => "pvalloc",
            Self::New => "new",
        }
    }

    /// The operations that this one hands over to for some arguments only, so that not having seen it
    /// do so proves nothing.
    pub fn may_call(self) -> u64 {
        match self {
            Self::Realloc => Self::Malloc.bit() | Self::Free.bit(),
            Self::PosixMemalign | Self::AlignedAlloc | Self::Memalign => Self::Malloc.bit(),
            _ => 0,
        }
    }
}

const _: () = assert!(Operation::ALL.len() <= gcprobe_common::MAX_OPERATIONS);
