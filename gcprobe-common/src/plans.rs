//! What a hook reads when it is hit, as data.

use bytemuck::{Pod, Zeroable};

use crate::Register;

/// Plans that all processes together can have at one time. Plan zero reads nothing.
pub const PLANS: usize = 4096;
pub const VALUES: usize = 6;
pub const BLOCKS: usize = 3;
pub const MOST_LOADS: usize = 5;
pub const RECORD_WORDS: usize = 8;

/// The way to a number: a start, then offsets with a load from memory between each two.
/// A load that fails gives zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Path {
    /// One of the `FROM_` constants, plus an offset for a register.
    pub start: u32,
    pub loads: u32,
    pub offsets: [u64; MOST_LOADS + 1],
}

impl Path {
    pub const FROM_ZERO: u32 = 0;
    pub const FROM_THREAD_POINTER: u32 = 1;
    /// The first offset is the index of a word in the plan's record.
    pub const FROM_RECORD: u32 = 2;
    pub const FROM_REGISTERS: u32 = 8;

    pub fn constant(value: u64) -> Self {
        Self::default().plus(value)
    }

    pub fn thread_pointer() -> Self {
        Self { start: Self::FROM_THREAD_POINTER, ..Self::default() }
    }

    pub fn register(register: Register) -> Self {
        Self { start: Self::FROM_REGISTERS + 8 * register as u32, ..Self::default() }
    }

    /// Of a C function, from zero.
    pub fn argument(index: usize) -> Self {
        Self::register(Register::ARGUMENTS[index])
    }

    /// Wraps around, so an offset may be negative.
    pub fn plus(mut self, offset: u64) -> Self {
        let last = &mut self.offsets[self.loads as usize];
        *last = last.wrapping_add(offset);
        self
    }

    /// The word at `offset` from here. A path has at most [`MOST_LOADS`].
    pub fn word_at(self, offset: u64) -> Self {
        assert!((self.loads as usize) < MOST_LOADS);
        Self { loads: self.loads + 1, ..self.plus(offset) }
    }
}

/// Memory to copy. If not all of it can be read, the copy ends with its first page, or is empty.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Block {
    pub start: Path,
    /// Where this gives more than `start`, the copy ends there at the latest.
    pub end: Path,
    /// Added to `end`, in words, for memory that is known by its base and its length.
    pub further_words: Path,
    pub most_bytes: u64,
    /// Nonzero if a block that is too long loses its start rather than its end.
    pub keeps_end: u64,
}

impl Block {
    /// A longer one is cut.
    pub const MOST_BYTES: u64 = 1 << 16;

    pub fn new(start: Path, bytes: u64) -> Self {
        Self { start, most_bytes: bytes, ..Self::default() }
    }
}

/// When a hit brings the thread's stack with it.
///
/// Stacks are thinned to a steady rate, each with a chance in proportion to its weight, and those that are
/// taken weigh more to make up for it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct StackRule {
    /// Zero for no stack.
    pub weight: Path,
    /// Only if these bits of the first value are `bits`.
    pub mask: u64,
    pub bits: u64,
    /// Nonzero for only if they were not at the hit before.
    pub on_change: u32,
    /// Which of the process's rates it counts against.
    pub pool: u32,
}

impl StackRule {
    pub const TRIGGERS: u32 = 0;
    pub const ALLOCATIONS: u32 = 1;
    pub const POOLS: usize = 2;
    /// So many stacks in a row are taken before thinning sets in.
    pub const STEPS: u64 = 64;
    /// Weights cross the kernel boundary in this many parts of one.
    pub const PARTS: u64 = 256;

    pub fn trigger() -> Self {
        Self { weight: Path::constant(1), pool: Self::TRIGGERS, ..Self::default() }
    }

    pub fn allocation(bytes: Path) -> Self {
        Self { weight: bytes, pool: Self::ALLOCATIONS, ..Self::default() }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Plan {
    /// They become those of the [`Hit`](crate::Hit).
    pub values: [Path; VALUES],
    /// Where several values lie side by side, and in how many words: one read is cheaper than many.
    pub record: Path,
    pub record_words: u64,
    pub blocks: [Block; BLOCKS],
    pub stack: StackRule,
    /// The first value at the hit before; the kernel keeps it.
    pub previous: u64,
}

impl Plan {
    pub fn reading<const N: usize>(values: [Path; N]) -> Self {
        let mut plan = Self::default();
        plan.values[..N].copy_from_slice(&values);
        plan
    }

    pub fn with_stack(self, stack: StackRule) -> Self {
        Self { stack, ..self }
    }
}
