//! Stacks, with their frames named.

use std::sync::Arc;

use super::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct StackSeen {
    pub purpose: Purpose,
    pub stack: Arc<Stack>,
    pub time_ns: u64,
    pub thread: u32,
    /// What it stands for, in its purpose's unit.
    pub weight: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// In nanoseconds.
    Cpu,
    /// Of a runtime's objects, in bytes.
    Allocation,
    /// The same, but no new sample: its stack has been given before, or is only a name.
    MoreAllocation,
    /// In bytes.
    AllocatorCall,
    /// In collections; with the start of the pause that it led to.
    Trigger { pause_ns: Option<u64> },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// The innermost first.
    pub frames: Vec<Frame>,
    /// The walk did not reach the thread's first function.
    pub cut: bool,
    /// The index of the innermost frame that is the program's, not the runtime's or the allocator's.
    pub site: usize,
    pub in_allocator: bool,
    pub in_collector: bool,
    pub place: Place,
}

impl Stack {
    /// The program's part, the innermost first.
    pub fn of_program(&self) -> &[Frame] {
        self.frames.get(self.site..).unwrap_or_default()
    }
}

/// One function of a stack. One that was inlined is a frame of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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
