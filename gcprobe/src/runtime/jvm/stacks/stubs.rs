//! Names for the JVM's hand-written routines, many of which share one blob.

use std::ops::Range;

use super::code_cache::Blob;
use crate::{event::Name, runtime::jvm::memory::Memory};

const MOST_STUBS: usize = 4096;

pub struct Stubs {
    /// Where the JVM keeps the head of its list of `StubCodeDesc`; a stripped one does not say.
    list: Option<u64>,
    head: u64,
    /// With the address of the name.
    routines: Vec<(Range<u64>, u64)>,
}

impl Stubs {
    pub fn new(list: Option<u64>) -> Self {
        Self { list, head: 0, routines: Vec::new() }
    }

    /// In brackets; the blob's own if the routine has none.
    pub fn name(&mut self, memory: &Memory, blob: &Blob, address: u64) -> Name {
        self.refresh(memory);
        let holds = |code: &Range<u64>| {
            code.contains(&address) && blob.code.start <= code.start && code.end <= blob.code.end
        };
        let routine = self.routines.iter().find(|(code, _)| holds(code));
        let name = routine.and_then(|&(_, name)| memory.c_string(name));
        format!("[{}]", name.as_ref().unwrap_or(&blob.name)).into()
    }

    /// The JVM does not describe this type, so a routine is believed only if it lies within its blob.
    fn refresh(&mut self, memory: &Memory) {
        let Some(head) = self.list.and_then(|list| memory.pointer(list)).filter(|&head| head != self.head)
        else {
            return;
        };
        let entry = |address| memory.read::<[u64; 6]>(address);
        let entries = std::iter::successors(entry(head), |&[next, ..]| entry(next)).take(MOST_STUBS);
        let routine = |[_next, _group, name, first, second, third]: [u64; 6]| {
            // JDK 8 has a serial number before the two addresses.
            let has_number = !(first..first.saturating_add(1 << 20)).contains(&second);
            (if has_number { second..third } else { first..second }, name)
        };
        (self.head, self.routines) = (head, entries.map(routine).collect());
    }
}
