//! Probe sites as data.

use gcprobe_common::Site;

use crate::{
    binary::{Binary, Code, Keep, Symbol},
    event::Operation,
};

/// An entry probe that records a hit.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    /// In the file.
    pub offset: u64,
    pub id: u8,
    /// Those of [`Site`].
    pub flags: u8,
}

impl Hook {
    pub fn at(binary: &Binary, function: Symbol, keep: Keep, id: u8, flags: u8) -> Option<Self> {
        let spot = Code::of(binary, function).entry_spot(keep);
        let flags = if spot.emulated { flags } else { flags | Site::STEPPED };
        Some(Self { offset: binary.file_offset(spot.address)?, id, flags })
    }

    pub fn is_emulated(&self) -> bool {
        self.flags & Site::STEPPED == 0
    }
}

/// A function whose calls are counted and, if it `returns`, timed.
#[derive(Clone, Copy, Debug)]
pub struct TimedFunction {
    pub operation: Operation,
    /// In the file.
    pub offset: u64,
    pub emulated: bool,
    /// Whether a return probe is safe.
    pub returns: bool,
    /// Bytes from the probe to the function's end.
    pub extent: u16,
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
        returns: bool,
    ) -> Option<Self> {
        let spot = code.entry_spot(Keep::StackPointer);
        let restart =
            Some(code.entry_spot(Keep::Nothing)).filter(|later| returns && !spot.emulated && later.emulated);
        let skipped = spot.address - function.address;
        Some(Self {
            operation,
            offset: binary.file_offset(spot.address)?,
            emulated: spot.emulated,
            returns,
            extent: function.size.saturating_sub(skipped).try_into().unwrap_or(u16::MAX),
            restart_after: restart.map(|later| (later.address - spot.address) as u16),
        })
    }
}
