//! What the unwinder and a runtime's walker hand to each other.

use gcprobe_common::{PAGE, Sample};

/// The part of a thread's stack that came with a sample.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl<'a> StackCopy<'a> {
    pub fn new(sample: &Sample, bytes: &'a [u8]) -> Self {
        Self { start: sample.sp & !(PAGE as u64 - 1), bytes }
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let rest = self.bytes.get(address.checked_sub(self.start)? as usize..)?;
        rest.first_chunk().copied().map(u64::from_ne_bytes)
    }
}

/// How far a walk has come.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
    /// The thread was stopped here, so `ip` is no return address and the frame may be half built.
    pub is_top: bool,
}

impl Position {
    /// One that lies inside the instruction that is running.
    pub fn address(&self) -> u64 {
        self.ip.wrapping_sub(u64::from(!self.is_top))
    }
}

/// The registers as they will be when a function has returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caller {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
    /// Where that function's frame pointer would point, whether or not it keeps one.
    pub callee_base: u64,
}

impl Caller {
    /// For a function whose return address lies just below its caller's stack.
    pub fn new(ip: u64, sp: u64, bp: u64) -> Self {
        Self { ip, sp, bp, callee_base: sp.wrapping_sub(16) }
    }
}
