//! What the eBPF programs write to the event ring. Every record starts with a [`Header`].

use bytemuck::{Pod, Zeroable};

use crate::{StackRule, VALUES};

pub const PAGE: usize = 4096;
/// The most stack that one sample copies.
pub const MAX_STACK_PAGES: usize = 32;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Header {
    pub kind: u8,
    /// The hook or the operation, as the site's cookie gave it. For a sample, its pass.
    pub id: u8,
    pub slot: u16,
    /// Depends on the kind.
    pub detail: u32,
}

/// A thread reached a hook. `header.detail` is the slot's count of lost hits, so a gap shows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Hit {
    pub header: Header,
    pub time_ns: u64,
    pub thread: u32,
    /// Numbers the stretches of time in which no hit of a rationed hook was passed over. Zero between them.
    pub window: u32,
    /// For a rationed hook: how many hits this one stands for, in [`StackRule::PARTS`].
    pub scale: u64,
    /// What it has cost the thread, if its hook is rationed.
    pub cost_ns: u64,
    pub values: [u64; VALUES],
}

impl Hit {
    pub const KIND: u8 = 1;

    /// How many hits this one stands for.
    pub fn stands_for(&self) -> f64 {
        self.scale.max(StackRule::PARTS) as f64 / StackRule::PARTS as f64
    }
}

/// A block, followed by its bytes. It belongs to the next sample or hit of its thread and time.
/// `header.id` is its index in the plan, and `header.detail` the thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Piece {
    pub header: Header,
    pub time_ns: u64,
    pub address: u64,
    pub length: u64,
}

impl Piece {
    pub const KIND: u8 = 6;
}

/// One call of an allocator function. `header.detail` holds the flags below.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Call {
    pub header: Header,
    /// Still includes the part of the probes' own work that lies between the two clock readings.
    pub elapsed_ns: u64,
    /// What it asked for, if it is [`SIZED`](Self::SIZED).
    pub bytes: u64,
}

impl Call {
    pub const KIND: u8 = 2;
    pub const COUNTED: u32 = 1;
    pub const TIMED: u32 = 2;
    /// A debug trap fell between the clock readings.
    pub const STEPPED: u32 = 4;
    pub const SIZED: u32 = 8;
    /// Its end was seen at a `ret`, and not by a return probe.
    pub const AT_RET: u32 = 16;
    pub const MOST_BYTES: u64 = 1 << 40;
}

/// A thread's registers, followed by `pages` pages of stack from the one that holds `sp`.
/// `header.detail` is the thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sample {
    pub header: Header,
    pub time_ns: u64,
    /// What it stands for: nanoseconds of CPU time, or else [`StackRule::PARTS`] of its rule's weight.
    pub weight: u64,
    pub thread_name: [u8; 16],
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
    /// All general registers, by the numbers that instructions give them.
    pub registers: [u64; 16],
    pub pages: u64,
}

impl Sample {
    pub const OF_CPU: u8 = 3;
    /// It belongs to the next hit of its thread and time.
    pub const OF_HIT: u8 = 4;
    /// Taken as an allocator was called.
    pub const OF_CALL: u8 = 5;
}
