//! Remembers what was worked out for a stack that comes again and again as the same `Arc`, as in a replay.

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use crate::event::Stack;

#[derive(Clone)]
pub struct Memo<Value> {
    /// By address, which the weak reference keeps from being used again.
    known: HashMap<usize, (Weak<Stack>, Value)>,
    sweep_at: usize,
}

impl<Value> Default for Memo<Value> {
    fn default() -> Self {
        Self { known: HashMap::default(), sweep_at: 0 }
    }
}

impl<Value> Memo<Value> {
    pub fn get(&mut self, stack: &Arc<Stack>, work_out: impl FnOnce() -> Value) -> &Value {
        if self.known.len() > self.sweep_at {
            self.known.retain(|_, (stack, _)| stack.strong_count() > 0);
            self.sweep_at = 2 * self.known.len() + 16;
        }
        &self.known.entry(Arc::as_ptr(stack).addr()).or_insert_with(|| (Arc::downgrade(stack), work_out())).1
    }
}
