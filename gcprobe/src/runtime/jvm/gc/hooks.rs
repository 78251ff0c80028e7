//! Where a `libjvm.so` that has its symbols is probed, and what each hit reads.

use gcprobe_common::{Path, Plan, Site, StackRule};
use memchr::memmem;

use crate::{
    binary::{Binary, Code, Keep, Symbol},
    runtime::{Hook, Wishes},
};

pub const STOP_ENDS: u8 = 0;
pub const THREADS_STOPPED: u8 = 1;
pub const OPERATION_RUNS: u8 = 2;
pub const COLLECTION_STARTS: u8 = 3;
pub const COLLECTION_ENDS: u8 = 4;
pub const HEAP_MEASURED: u8 = 5;
pub const STALL_ENDS: u8 = 6;
pub const PACING_ENDS: u8 = 7;
pub const PACING_BEGINS: u8 = 8;
pub const OPERATION_REQUESTED: u8 = 9;
pub const GC_REQUESTED: u8 = 10;
pub const BUFFER_TAKEN: u8 = 11;
pub const LARGE_ALLOCATION: u8 = 12;
pub const YOUNG_ATTEMPTED: u8 = 13;
/// Placed last, so that a stop which is seen to begin is seen whole.
pub const STOP_BEGINS: u8 = 14;

const NEEDED: [u8; 6] =
    [COLLECTION_ENDS, STOP_BEGINS, THREADS_STOPPED, OPERATION_RUNS, COLLECTION_STARTS, STOP_ENDS];
/// The functions that Shenandoah's pacer waits in.
const WAITS: u8 = u8::MAX;
/// The function with which older releases start their own clock for a stop.
const STARTS_CLOCK: u8 = u8::MAX - 1;

/// Mangled names up to their parameters, which differ between releases.
const FUNCTIONS: [(&str, u8); 20] = [
    ("_ZN14RuntimeService20record_safepoint_endE", STOP_ENDS),
    ("_ZN14RuntimeService29record_safepoint_synchronizedE", THREADS_STOPPED),
    ("_ZN14RuntimeService22record_safepoint_beginE", STOP_BEGINS),
    ("_ZN12VM_Operation8evaluateE", OPERATION_RUNS),
    ("_ZN8VMThread7executeE", OPERATION_REQUESTED),
    ("_ZN8GCTracer15report_gc_startE", COLLECTION_STARTS),
    ("_ZN16DefNewGeneration7collectE", YOUNG_ATTEMPTED),
    ("_ZN8GCTracer13report_gc_endE", COLLECTION_ENDS),
    ("_ZNK8GCTracer22report_gc_heap_summaryE", HEAP_MEASURED),
    ("_ZNK18ZStatCriticalPhase12register_endE", STALL_ENDS),
    ("_ZNK18XStatCriticalPhase12register_endE", STALL_ENDS),
    ("_ZN15ShenandoahPacer14pace_for_allocE", PACING_BEGINS),
    ("_ZN15ShenandoahPacer4waitE", WAITS),
    ("_ZN7Monitor4waitE", WAITS),
    ("_ZN9TimeStamp6updateE", STARTS_CLOCK),
    ("JVM_GC", GC_REQUESTED),
    ("_ZN11AllocTracer27send_allocation_in_new_tlabE", BUFFER_TAKEN),
    ("_ZN11AllocTracer33send_allocation_in_new_tlab_eventE", BUFFER_TAKEN),
    ("_ZN11AllocTracer28send_allocation_outside_tlabE", LARGE_ALLOCATION),
    ("_ZN11AllocTracer34send_allocation_outside_tlab_eventE", LARGE_ALLOCATION),
];

/// In a `GCHeapSummary`, after a vtable pointer and three addresses.
const USED_BYTES: u64 = 32;
const MOST_FUNCTIONS: usize = 64;

/// Collects the functions of one library.
#[derive(Default)]
pub struct Functions(Vec<(u8, Symbol, Vec<u8>)>);

pub struct Hooks {
    all: Vec<(Hook, Plan)>,
    /// Whether the safepoint hooks are passed the JVM's own timings.
    pub pass_timings: bool,
}

impl Functions {
    pub fn consider(&mut self, name: &[u8], symbol: Symbol) {
        // A dot marks a piece that the compiler split off, or a copy with other parameters.
        if let Some((prefix, id)) = FUNCTIONS.iter().find(|(prefix, _)| name.starts_with(prefix.as_bytes()))
            && !name.contains(&b'.')
            && self.0.len() < MOST_FUNCTIONS
        {
            self.0.push((*id, symbol, name[prefix.len()..].to_vec()));
        }
    }

    fn addresses(&self, wanted: u8) -> Vec<u64> {
        self.0.iter().filter(|(id, ..)| *id == wanted).map(|(_, function, _)| function.address).collect()
    }

    /// `None` unless pauses can be measured.
    pub fn hooks(&self, binary: &Binary) -> Option<Hooks> {
        let mut all = Vec::new();
        for (id, function, parameters) in self.0.iter().filter(|(id, ..)| ![WAITS, STARTS_CLOCK].contains(id))
        {
            let calls_of = |callee| Code::of(binary, *function).calls_of(&self.addresses(callee));
            if *id == STOP_BEGINS
                && let Some(&[call, _]) = calls_of(STARTS_CLOCK).first()
            {
                // Before this it may write a line of its log, while the threads still run.
                all.extend(Hook::on(binary, call, *id, 0).map(|hook| (hook, Plan::default())));
            } else if *id == PACING_BEGINS {
                // The function runs for every buffer; only its waits are worth a trap.
                let spots = calls_of(WAITS)
                    .into_iter()
                    .flat_map(|[call, next]| [(call, PACING_BEGINS), (next, PACING_ENDS)]);
                all.extend(
                    spots.filter_map(|(spot, id)| Some((Hook::on(binary, spot, id, 0)?, Plan::default()))),
                );
            } else {
                let (arguments, plan) = plan(*id, parameters);
                let flags = if matches!(*id, BUFFER_TAKEN | LARGE_ALLOCATION) { Site::RATIONED } else { 0 };
                all.extend(
                    Hook::at(binary, *function, Keep::Arguments(arguments), *id, flags)
                        .map(|hook| (hook, plan)),
                );
            }
        }
        all.sort_by_key(|(hook, _)| hook.id);
        let pass_timings = self.0.iter().any(|(id, _, parameters)| *id == STOP_ENDS && parameters == b"l");
        NEEDED
            .iter()
            .all(|&id| all.iter().any(|(hook, _)| hook.id == id))
            .then_some(Hooks { all, pass_timings })
    }
}

/// With how many arguments it needs.
fn plan(id: u8, parameters: &[u8]) -> (usize, Plan) {
    let has = |parameter: &str| usize::from(memmem::find(parameters, parameter.as_bytes()).is_some());
    let (argument, this) = (Path::argument, Path::argument(0));
    let class = this.word_at(0);
    match id {
        STOP_ENDS | THREADS_STOPPED => (1, Plan::reading([argument(0)])),
        OPERATION_RUNS => (1, Plan::reading([class, this])),
        OPERATION_REQUESTED => (1, Plan::reading([class, this]).with_stack(StackRule::trigger())),
        GC_REQUESTED => (0, Plan::default().with_stack(StackRule::trigger())),
        COLLECTION_STARTS => (2, Plan::reading([class, argument(1)])),
        COLLECTION_ENDS => (1, Plan::reading([class])),
        HEAP_MEASURED => (3, Plan::reading([class, argument(1), argument(2).word_at(USED_BYTES)])),
        STALL_ENDS => {
            let start = 1 + has("GCTimer");
            let plan = Plan::reading([this, argument(start).word_at(0), argument(start + 1).word_at(0)]);
            (start + 2, plan.with_stack(StackRule::trigger()))
        }
        BUFFER_TAKEN | LARGE_ALLOCATION => {
            let bytes = 1 + has("HeapWord");
            let plan = Plan::reading([argument(0), argument(bytes)]);
            (bytes + 1, plan.with_stack(StackRule::allocation(argument(bytes))))
        }
        _ => (0, Plan::default()),
    }
}

impl Hooks {
    pub fn of_pauses(&self, wishes: &Wishes) -> impl Iterator<Item = (Hook, Plan)> {
        self.all.iter().copied().filter(|(hook, _)| match hook.id {
            BUFFER_TAKEN | LARGE_ALLOCATION => false,
            OPERATION_REQUESTED | GC_REQUESTED => wishes.triggers,
            _ => wishes.pauses,
        })
    }

    pub fn of_allocations(&self) -> impl Iterator<Item = (Hook, Plan)> {
        self.all.iter().copied().filter(|(hook, _)| hook.flags & Site::RATIONED != 0)
    }
}
