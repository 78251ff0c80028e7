//! Between the core and a runtime's decoder: what is wanted, what a hit brings, and what is made of it.

use std::sync::Arc;

use gcprobe_common::Hit;

use super::{CopiedStack, Copies, Probe};
use crate::{
    event::{Event, Frame, Moment, Purpose, Stack, StackSeen},
    target::Process,
};

/// One process that runs a runtime.
#[derive(Clone)]
pub struct Subject {
    pub process: Arc<Process>,
    /// Where it has loaded the runtime.
    pub bias: u64,
    pub wishes: Wishes,
    pub may_hook_returns: bool,
}

#[derive(Clone, Default)]
pub struct Wishes {
    pub pauses: bool,
    /// Those inside pauses too, where they take probes of their own.
    pub phases: bool,
    /// The stacks that set collections off.
    pub triggers: bool,
    pub allocations: bool,
    /// When to take snapshots, and whether they need the process's use of resources.
    pub snapshots: Vec<Moment>,
    pub usage: bool,
}

/// Chooses one process's probes, and turns their hits into events.
pub trait Decoder {
    /// The probes to add now. It is asked when the runtime is found, at each hit of a hook that has the
    /// id [`LOADER_HOOK`](super::LOADER_HOOK), and a few times a second.
    fn plan(&mut self, output: &mut Output) -> Vec<Probe>;

    /// The kernel refused a watchpoint. `plan` is asked again at once.
    fn refused(&mut self, error: std::io::Error, output: &mut Output);

    fn decode(&mut self, seen: Observation, output: &mut Output);

    /// Its rationed hooks have been lifted at some time, or have lost a hit.
    fn note_gaps(&mut self) {}

    /// The process or the run is about to end, so this may be the last chance to read memory.
    fn settle(&mut self, _: &mut Output) {}

    /// Hits were lost, or there will be no more: gives what is known, and forgets what is half seen.
    fn flush(&mut self, output: &mut Output);
}

/// A hit, with what its plan copied.
#[derive(Default)]
pub struct Observation {
    pub hit: Hit,
    pub copies: Copies,
    pub stack: Option<CopiedStack>,
}

#[derive(Default)]
pub struct Output {
    pub events: Vec<Event>,
    pub lookups: Vec<Lookup>,
}

/// Work for the thread that names things, which makes an event of it.
pub enum Lookup {
    /// With the weight to give it.
    Stack(Box<CopiedStack>, Purpose, f64),
    /// Bytes of the class whose record is at an address.
    Class { address: u64, bytes: u64, time_ns: u64, thread: u32 },
}

impl Output {
    pub fn push(&mut self, event: Event) {
        self.events.push(event);
    }

    /// `times` is how many such hits this one stands for, apart from the thinning of stacks.
    pub fn walk(&mut self, stack: CopiedStack, purpose: Purpose, times: f64) {
        let weight = stack.weight() * times;
        self.lookups.push(Lookup::Stack(stack.into(), purpose, weight));
    }

    /// For a collection that no code of the program set off. `name` says what did.
    pub fn blame(&mut self, name: &str, time_ns: u64) {
        self.charge(name, Purpose::Trigger { pause_ns: None }, 1.0, time_ns);
    }

    /// Bytes that were counted and not seen, with the reason for a class and a site.
    pub fn allocated_unseen(&mut self, reason: &'static str, bytes: u64, time_ns: u64) {
        if bytes > 0 {
            self.push(Event::Allocated { class: reason.into(), bytes, time_ns, thread: 0 });
            self.charge(reason, Purpose::MoreAllocation, bytes as f64, time_ns);
        }
    }

    /// To a stack that is only a name.
    pub fn charge(&mut self, name: &str, purpose: Purpose, weight: f64, time_ns: u64) {
        let stack = Arc::new(Stack { frames: vec![Frame::native(name.into())], ..Stack::default() });
        self.push(Event::Stack(StackSeen { purpose, stack, time_ns, thread: 0, weight }));
    }
}
