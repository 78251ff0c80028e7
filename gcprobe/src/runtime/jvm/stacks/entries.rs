//! The code that enters Java methods and is not compiled: the interpreter, and the stub by which the VM calls.

use std::ops::Range;

use anyhow::Result;

use crate::runtime::jvm::{
    memory::Memory,
    structs::{Field, VmStructs},
};

pub struct Entries {
    pub interpreter: Range<u64>,
    /// Where Java code returns to when the VM has called it.
    pub call_stub_return: u64,
    /// What holds the interpreter's code.
    queue: u64,
    queue_start: Field,
    queue_size: Field,
}

impl Entries {
    /// `None` until the JVM has generated them.
    pub fn new(structs: &VmStructs, memory: &Memory) -> Result<Option<Self>> {
        let queue = memory.pointer(structs.address("AbstractInterpreter::_code")?);
        let call_stub_return = memory.pointer(structs.address("StubRoutines::_call_stub_return_address")?);
        let (queue_start, queue_size) =
            (structs.field("StubQueue::_stub_buffer")?, structs.field("StubQueue::_buffer_limit")?);
        let entries = |(queue, call_stub_return)| Self {
            interpreter: 0..0,
            call_stub_return,
            queue,
            queue_start,
            queue_size,
        };
        Ok(queue.zip(call_stub_return).map(entries))
    }

    /// The interpreter gives back the room that it turns out not to need.
    pub fn refresh(&mut self, memory: &Memory) {
        let field = |field| memory.field(self.queue, field);
        if let Some((start, size)) = field(self.queue_start).zip(field(self.queue_size)) {
            self.interpreter = start..start.saturating_add(size);
        }
    }

    pub fn contain(&self, return_address: u64) -> bool {
        self.interpreter.contains(&return_address) || return_address == self.call_stub_return
    }
}
