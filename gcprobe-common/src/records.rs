//! What the eBPF programs write to the event ring. Every record starts with a [`Header`].

use bytemuck::{Pod, Zeroable};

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
    pub args: [u64; 2],
    /// The word that the first argument points to, where the site asks for it.
    pub pointee: u64,
}

impl Hit {
    pub const KIND: u8 = 1;
}

/// One call of an allocator function. `header.detail` holds the flags below.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Call {
    pub header: Header,
    /// Still includes the part of the probes' own work that lies between the two clock readings.
    pub elapsed_ns: u64,
}

impl Call {
    pub const KIND: u8 = 2;
    pub const COUNTED: u32 = 1;
    pub const TIMED: u32 = 2;
    /// A debug trap fell between the clock readings.
    pub const STEPPED: u32 = 4;
}

/// A CPU sample, followed by `pages` pages of stack from the one that holds `sp`.
/// `header.detail` is the thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sample {
    pub header: Header,
    pub time_ns: u64,
    /// The CPU time that this sample stands for.
    pub weight_ns: u64,
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
    /// All general registers, by the numbers that instructions give them.
    pub registers: [u64; 16],
    pub pages: u64,
}

impl Sample {
    pub const KIND: u8 = 3;
}
