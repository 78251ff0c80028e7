//! Says which frame of a named stack is the program's, and whose work the stack is.

use std::sync::Arc;

use crate::{
    event::{Event, Frame, Name, Purpose, Stack, StackSeen},
    runtime::Runtime,
};

/// When and why a stack was taken.
pub struct Occurrence {
    pub purpose: Purpose,
    pub time_ns: u64,
    pub thread: u32,
    pub thread_name: Name,
    pub weight: f64,
}

impl Occurrence {
    /// The stack's `site` comes as the number of frames that are the allocator's.
    pub fn event(self, mut stack: Stack, runtime: Option<&dyn Runtime>) -> Event {
        let Self { purpose, time_ns, thread, thread_name, weight } = self;
        if let Some(runtime) = runtime {
            stack.in_collector = runtime.is_collecting(&thread_name, &stack.frames);
            match stack.frames.iter().position(|frame| frame.managed && !runtime.is_messenger(frame)) {
                Some(site) => stack.site = site,
                // The runtime's function that was probed says less than whose thread it is.
                None if purpose != Purpose::Cpu => {
                    stack.site = stack.frames.len();
                    stack.frames.push(Frame::native(format!("[thread {thread_name}]").into()));
                }
                None => {}
            }
        }
        Event::Stack(StackSeen { purpose, stack: Arc::new(stack), time_ns, thread, weight })
    }
}
