//! Probe sites as data.

use gcprobe_common::{Plan, Site};

use crate::{
    binary::{Binary, Code, Keep, Spot, Symbol},
    event::Operation,
};

/// What a decoder asks for.
pub enum Probe {
    /// In the runtime's file.
    Code(Hook, Plan),
    Memory(Watch, Plan),
    /// Watchpoints will be wanted soon, when there may be no time to prepare for them.
    MemorySoon,
    /// The plan's blocks are to come with every stack, for the walker.
    WithStacks(Plan),
}

/// A hardware watchpoint, which fires after each write. A thread has room for four.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    pub id: u8,
    /// Those of [`Site`].
    pub flags: u8,
    pub address: u64,
    /// 1, 2, 4 or 8, and the address must be a multiple of it.
    pub bytes: u64,
    /// `None` for all, those that start later too.
    pub thread: Option<i32>,
}

/// A probe on an instruction, which records a hit.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    /// In the file.
    pub offset: u64,
    pub id: u8,
    /// Those of [`Site`].
    pub flags: u8,
}

impl Hook {
    /// Near a function's entry.
    pub fn at(binary: &Binary, function: Symbol, keep: Keep, id: u8, flags: u8) -> Option<Self> {
        Self::on(binary, Code::of(binary, function).entry_spot(keep), id, flags)
    }

    pub fn on(binary: &Binary, spot: Spot, id: u8, flags: u8) -> Option<Self> {
        let flags = if spot.emulated { flags } else { flags | Site::STEPPED };
        Some(Self { offset: binary.file_offset(spot.address)?, id, flags })
    }

    pub fn is_emulated(&self) -> bool {
        self.flags & Site::STEPPED == 0
    }
}

/// How the end of a call is seen.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// Its calls are only counted.
    Unseen,
    /// Swaps the return address, which kills a program that throws through the call or switches stacks in it.
    ReturnProbe,
    /// By probes on its `ret` instructions, at these offsets in the file. They are safe, and single-stepped.
    Instructions(Vec<u64>),
}

/// A function whose calls are counted and, if their ends are seen, timed.
#[derive(Clone, Debug)]
pub struct TimedFunction {
    pub operation: Operation,
    /// In the file.
    pub offset: u64,
    pub emulated: bool,
    pub ending: Ending,
    /// Bytes from the probe to the function's end.
    pub extent: u16,
    /// A bit for each argument that is a factor of the size asked for.
    pub size_arguments: u8,
    /// Where the entry is single-stepped: the distance to an emulated instruction at which the clock can
    /// start instead, so that the step and its jitter stay out of the time.
    pub restart_after: Option<u16>,
}

impl TimedFunction {
    pub fn at(
        binary: &Binary,
        function: Symbol,
        code: &Code,
        operation: Operation,
        size_arguments: u8,
        ending: Ending,
    ) -> Option<Self> {
        let spot = code.entry_spot(Keep::StackPointer(0));
        // The size is not worth a single step.
        let with_size =
            code.entry_spot(Keep::StackPointer((u8::BITS - size_arguments.leading_zeros()) as usize));
        let restart = Some(code.entry_spot(Keep::Nothing))
            .filter(|later| ending != Ending::Unseen && !spot.emulated && later.emulated);
        let skipped = spot.address - function.address;
        Some(Self {
            operation,
            offset: binary.file_offset(spot.address)?,
            emulated: spot.emulated,
            ending,
            size_arguments: if with_size == spot { size_arguments } else { 0 },
            extent: function.size.saturating_sub(skipped).try_into().unwrap_or(u16::MAX),
            restart_after: restart.map(|later| (later.address - spot.address) as u16),
        })
    }
}
