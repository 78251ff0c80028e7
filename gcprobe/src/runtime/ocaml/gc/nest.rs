//! The phases that one thread is in, and those that it has left since the outermost began.

use super::{
    Mark,
    vocabulary::{Phase, Role, SLICE},
};
use crate::event::{Name, NestedPhase, PhaseTree, Span};

/// A finaliser can keep a function of `Gc` open for any time. Such a phase is given up after this many.
const MOST_PHASES: usize = 1 << 16;
const MOST_DEPTH: usize = 64;

pub struct Open {
    pub phase: Phase,
    pub start_ns: u64,
    pub window: u32,
    /// In `kept`.
    index: Option<usize>,
}

struct Kept {
    phase: NestedPhase,
    has_ended: bool,
}

#[derive(Default)]
pub struct Nest {
    /// The outermost first.
    pub open: Vec<Open>,
    kept: Vec<Kept>,
    last_slice: Option<usize>,
}

impl Nest {
    pub fn is_in(&self, is_wanted: impl Fn(Role) -> bool) -> bool {
        self.open.iter().any(|open| is_wanted(open.phase.role))
    }

    /// Whether this beginning shows that an end was missed.
    pub fn is_stale(&self, phase: Phase) -> bool {
        self.open.len() >= MOST_DEPTH
            || self.kept.len() >= MOST_PHASES && !self.is_in(Role::stops)
            || phase.role.leads() && self.open.iter().any(|open| open.phase == phase)
    }

    /// Forgets the fine phases that were open during a gap, in which they may have ended.
    pub fn mind_gap(&mut self, window: u32) {
        while self.open.pop_if(|open| !open.phase.role.is_always_seen() && open.window != window).is_some() {}
    }

    pub fn begin(&mut self, phase: Phase, name: Name, mark: &Mark) {
        let index = Some(self.kept.len()).filter(|&index| index < MOST_PHASES);
        let (depth, span) = (self.open.len() as u32, Span { start_ns: mark.time_ns, duration_ns: 0 });
        let phase_kept = NestedPhase { name, depth, span, remarks: Vec::new() };
        self.kept.extend(index.map(|_| Kept { phase: phase_kept, has_ended: false }));
        self.open.push(Open { phase, start_ns: mark.time_ns, window: mark.window, index });
        if phase.name == SLICE {
            self.last_slice = index;
        }
    }

    /// `None` if it was not seen to begin. Fine phases that are still open inside it are forgotten.
    pub fn end(&mut self, phase: Phase, mark: &Mark) -> Option<Open> {
        let position = self.open.iter().rposition(|open| open.phase == phase || open.phase.role.stops())?;
        if self.open[position].phase != phase {
            return None;
        }
        let open = self.open.drain(position..).next()?;
        // A fine phase in another window may be another phase of that name.
        if !phase.role.is_always_seen() && open.window != mark.window {
            return None;
        }
        if let Some(kept) = open.index.map(|index| &mut self.kept[index]) {
            (kept.phase.span, kept.has_ended) = (Span::between(open.start_ns, mark.time_ns), true);
        }
        Some(open)
    }

    pub fn remark(&mut self, open: &Open, remark: String) {
        open.index.into_iter().for_each(|index| self.kept[index].phase.remarks.push(remark.clone()));
    }

    /// Only the first remark counts: later ones are of slices that were no phases.
    pub fn remark_on_slice(&mut self, window: u32, remark: String) {
        if let Some(index) = self.last_slice.take().filter(|_| window != 0) {
            self.kept[index].phase.remarks.push(remark);
        }
    }

    /// Call this when the outermost has ended. `was_armed` says that the fine probes were, throughout.
    pub fn take_tree(&mut self, thread: u32, domain: u32, was_armed: bool) -> PhaseTree {
        let whole = was_armed && self.kept.len() < MOST_PHASES;
        // What lay inside a forgotten phase moves up.
        let mut depths: Vec<u32> = Vec::new();
        let phases = self.kept.drain(..).filter_map(|Kept { phase, has_ended }| {
            depths.truncate(depths.partition_point(|&depth| depth < phase.depth));
            let depth = depths.len() as u32;
            depths.extend(has_ended.then_some(phase.depth));
            has_ended.then_some(NestedPhase { depth, ..phase })
        });
        self.last_slice = None;
        PhaseTree { thread, domain: Some(domain), whole, phases: phases.collect() }
    }
}
