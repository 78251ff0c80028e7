//! The phases, under the names that the multicore runtime's debug log gave them.

/// What a phase means for pauses and collections.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A stop that this thread asked for, in which collections may happen.
    Lead,
    /// The same, for the major heap's sake.
    LeadMajor,
    /// A stop that another domain asked for.
    Follow,
    /// A stop for work on the major heap.
    Major,
    /// The same, which completes a cycle.
    Cycle,
    Compaction,
    /// A function of `Gc`, which may run finalisers between its stops.
    Explicit,
    /// This and those below are seen only as far as the budget allows.
    Wait,
    Minor,
    Detail,
    /// The program blocks of its own accord.
    NotGc,
}

impl Role {
    pub fn is_always_seen(self) -> bool {
        !matches!(self, Self::Wait | Self::Minor | Self::Detail | Self::NotGc)
    }

    pub fn stops(self) -> bool {
        self.is_always_seen() && self != Self::Explicit
    }

    pub fn leads(self) -> bool {
        matches!(self, Self::Lead | Self::LeadMajor)
    }

    pub fn is_major(self) -> bool {
        matches!(self, Self::LeadMajor | Self::Major | Self::Cycle)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Phase {
    pub name: &'static str,
    pub role: Role,
}

pub const fn phase(name: &'static str, role: Role) -> Phase {
    Phase { name, role }
}

use Role::*;

pub const MINOR: &str = "minor_gc";
pub const SLICE: &str = "major_gc/slice";
pub const LEADER: Phase = phase("stw/leader", Lead);
pub const FULL_MAJOR: Phase = phase("explicit/gc_full_major", Explicit);
pub const EXPLICIT_SLICE: Phase = phase("explicit/gc_major_slice", Major);
pub const COMPACT: Phase = phase("compact", Compaction);
pub const LOCAL_ROOTS: Phase = phase("minor_gc/local_roots", Detail);
pub const REMEMBERED_SET: Phase = phase("minor_gc/remembered_set", Detail);
pub const ROOTS: Phase = phase("major_gc/roots", Detail);
pub const MARK: Phase = phase("major_gc/mark", Detail);
pub const SWEEP: Phase = phase("major_gc/sweep", Detail);

/// As `ev_runtime_phase` numbers them from 5.3 on. Before that it lacked those of memprof.
const NUMBERED: [Phase; 49] = [
    phase("explicit/gc_set", Explicit),
    phase("explicit/gc_stat", Explicit),
    phase("explicit/gc_minor", Explicit),
    phase("explicit/gc_major", Explicit),
    FULL_MAJOR,
    phase("explicit/gc_compact", Explicit),
    phase("dispatch_major_slice", Major),
    SWEEP,
    ROOTS,
    phase("major_gc/memprof_roots", Detail),
    MARK,
    phase(MINOR, Minor),
    LOCAL_ROOTS,
    phase("minor_gc/memprof_roots", Detail),
    phase("minor_gc/memprof_clean", Detail),
    phase("minor_gc/finalized", Detail),
    EXPLICIT_SLICE,
    phase("major_gc/final_update_first", Detail),
    phase("major_gc/final_update_last", Detail),
    phase("handle_remote_interrupt", Follow),
    phase("major_gc/ephe_mark", Detail),
    phase("major_gc/ephe_sweep", Detail),
    phase("major_gc/finish_marking", Major),
    phase("major_gc/cycle_domains", Cycle),
    phase("major_gc/phase_change", Detail),
    phase("major_gc/stw", Major),
    phase("minor_gc/opportunistic_major_slice", Detail),
    phase(SLICE, Detail),
    phase("major_gc/finish_cycle", Major),
    phase("minor_gc/clear", Detail),
    phase("minor_gc/finalizers/oldify", Detail),
    phase("minor_gc/global_roots", Detail),
    phase("minor_gc/leave_barrier", Wait),
    phase("stw/api_barrier", Wait),
    phase("stw/handler", Follow),
    LEADER,
    phase("major_gc/finish_sweeping", Major),
    phase("major_gc/memprof_clean", Detail),
    phase("minor_gc/finalizers_admin", Detail),
    REMEMBERED_SET,
    phase("minor_gc/remembered_set/promote", Detail),
    phase("minor_gc/local_roots/promote", Detail),
    phase("domain/condition_wait", NotGc),
    phase("domain/resize_heap_reservation", Detail),
    COMPACT,
    phase("compact/evacuate", Detail),
    phase("compact/forward", Detail),
    phase("compact/release", Detail),
    // It holds the tries to become leader, and so is a stop.
    phase("empty_minor", Follow),
];

/// The numbering in which the leader of a stop-the-world section has this number.
pub fn numbering(leader: u64) -> Option<Vec<Phase>> {
    let older = NUMBERED.into_iter().filter(|phase| !phase.name.contains("memprof")).collect();
    [NUMBERED.to_vec(), older].into_iter().find(|phases| phases.get(leader as usize) == Some(&LEADER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leaders_number_tells_the_numbering() {
        let names = |leader| numbering(leader).map(|phases| [10, 11, 40, 44].map(|at| phases[at].name));
        assert_eq!(names(32), Some([MINOR, LOCAL_ROOTS.name, "compact", "empty_minor"]));
        assert_eq!(names(35), Some([MARK.name, MINOR, "minor_gc/remembered_set/promote", "compact"]));
        assert_eq!([names(36), names(u64::MAX)], [None; 2]);
    }
}
