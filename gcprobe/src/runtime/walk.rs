//! What the unwinder and a runtime's walker hand to each other.

use gcprobe_common::{BLOCKS, PAGE, Sample, StackRule};

use crate::event::Frame;

/// Blocks of a process's memory, as they were at a hit or a sample.
#[derive(Clone, Default)]
pub struct Copies([(u64, Vec<u8>); BLOCKS]);

impl Copies {
    pub fn set(&mut self, index: usize, address: u64, bytes: &[u8]) {
        self.0[index % BLOCKS] = (address, bytes.to_vec());
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.blocks().into_iter().find_map(|block| word_in(block, address))
    }

    /// As in the plan, each with its address. One that could not be copied is empty.
    pub fn blocks(&self) -> [(u64, &[u8]); BLOCKS] {
        self.0.each_ref().map(|(start, bytes)| (*start, &bytes[..]))
    }
}

/// A thread's registers and stack, with the blocks that its runtime asked for.
#[derive(Clone)]
pub struct CopiedStack {
    pub sample: Sample,
    /// From the start of the page that holds `sp`.
    pub bytes: Vec<u8>,
    pub copies: Copies,
}

impl CopiedStack {
    /// In the unit of its purpose.
    pub fn weight(&self) -> f64 {
        let parts = if self.sample.header.kind == Sample::OF_CPU { 1 } else { StackRule::PARTS };
        self.sample.weight as f64 / parts as f64
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + self.copies.blocks().iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
    }
}

/// The memory that came with a sample.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    start: u64,
    bytes: &'a [u8],
    copies: Option<&'a Copies>,
}

impl<'a> StackCopy<'a> {
    pub fn new(sample: &Sample, bytes: &'a [u8]) -> Self {
        Self { start: sample.sp & !(PAGE as u64 - 1), bytes, copies: None }
    }

    pub fn of(stack: &'a CopiedStack) -> Self {
        Self { copies: Some(&stack.copies), ..Self::new(&stack.sample, &stack.bytes) }
    }

    /// As in the runtime's plan for stacks.
    pub fn block(&self, index: usize) -> Option<(u64, &'a [u8])> {
        self.copies?.blocks().get(index).copied()
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        word_in((self.start, self.bytes), address).or_else(|| self.copies?.word(address))
    }
}

fn word_in((start, bytes): (u64, &[u8]), address: u64) -> Option<u64> {
    bytes.get(address.checked_sub(start)? as usize..)?.first_chunk().copied().map(u64::from_ne_bytes)
}

pub const COLLECTING: &str = "[GC]";

/// A thread's interpreted frames.
#[derive(Default)]
pub struct Interpreted {
    /// Those of each native call of the interpreter's loop. The innermost come first, here and within each.
    pub runs: Vec<Vec<Frame>>,
    /// What the runtime was doing for the innermost frame, to be shown instead of its native functions.
    pub errand: Option<Frame>,
    /// The outermost are missing.
    pub cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The function that runs one of [`Interpreted::runs`], which takes its place.
    Loop,
    /// The interpreter's other code, whose work counts as the interpreted frame's own.
    Machinery,
    /// The function that collects garbage, which is shown as [`COLLECTING`].
    Collector,
    /// Such as a library or an extension, which is shown.
    Foreign,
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
    /// The walk has reached the program's first function.
    pub const NONE: Self = Self { ip: 0, sp: 0, bp: 0, callee_base: 0 };
    /// The walk is cut.
    pub const UNKNOWN: Self = Self { sp: 1, ..Self::NONE };

    /// For a function whose return address lies just below its caller's stack.
    pub fn new(ip: u64, sp: u64, bp: u64) -> Self {
        Self { ip, sp, bp, callee_base: sp.wrapping_sub(16) }
    }
}
