//! Charges each collection to the stack that asked for it.
//!
//! Many threads may ask at once; the one whose request runs and collects is charged.

use std::collections::VecDeque;

use super::vocabulary::{ALLOCATION_STALL, SYSTEM_GC};
use crate::{
    event::{Collection, Purpose},
    runtime::{CopiedStack, Output},
};

const MOST_REQUESTS: usize = 64;

/// A request's stack is `None` if it was thinned out, and others then weigh more.
type Request = Option<CopiedStack>;

#[derive(Default)]
pub struct Triggers {
    pub is_wanted: bool,
    /// By the address of the operation.
    waiting: VecDeque<(u64, Request)>,
    /// That of the last operation that was meant to collect.
    current: Option<Request>,
    explicit: Option<Request>,
    /// The start of each collection that a stall caused. Its stack comes when the stall ends.
    awaiting_stall: Vec<u64>,
}

impl Triggers {
    pub fn requested(&mut self, operation: u64, stack: Request) {
        self.waiting.retain(|&(other, _)| other != operation);
        if self.waiting.len() == MOST_REQUESTS {
            self.waiting.pop_front();
        }
        self.waiting.push_back((operation, stack));
    }

    pub fn requested_explicitly(&mut self, stack: Request) {
        self.explicit = Some(stack);
    }

    pub fn runs(&mut self, operation: u64) {
        let index = self.waiting.iter().position(|&(other, _)| other == operation);
        self.current = index.and_then(|index| self.waiting.remove(index)).map(|(_, request)| request);
    }

    /// For a collection in the pause that has just ended, or for a cycle which that pause started.
    pub fn charge_current(&self, time_ns: u64, pause_ns: Option<u64>, output: &mut Output) {
        match &self.current {
            _ if !self.is_wanted => {}
            Some(request) => charge(request, pause_ns, output),
            None => output.blame("[request not seen]", time_ns),
        }
    }

    /// For one that the collector's own thread starts.
    pub fn charge_concurrent(&mut self, collection: &Collection, output: &mut Output) {
        match (collection.cause.as_deref(), &self.explicit) {
            _ if !self.is_wanted => {}
            (Some(SYSTEM_GC), Some(request)) => charge(request, None, output),
            (Some(ALLOCATION_STALL), _) if self.awaiting_stall.len() < MOST_REQUESTS => {
                self.awaiting_stall.push(collection.span.start_ns)
            }
            (cause, _) => output.blame(
                &format!("[collector: {}]", cause.unwrap_or("its own timing")),
                collection.span.start_ns,
            ),
        }
    }

    pub fn stall_ended(&mut self, stack: Request, output: &mut Output) {
        self.awaiting_stall.drain(..).for_each(|_| charge(&stack, None, output));
    }

    pub fn flush(&mut self, output: &mut Output) {
        self.awaiting_stall.drain(..).for_each(|time_ns| output.blame("[request not seen]", time_ns));
        *self = Self { is_wanted: self.is_wanted, ..Self::default() };
    }
}

fn charge(request: &Request, pause_ns: Option<u64>, output: &mut Output) {
    if let Some(stack) = request {
        output.walk(stack.clone(), Purpose::Trigger { pause_ns }, 1.0);
    }
}
