//! Where Go's runtime is probed.
//!
//! A function that finds its stack too small starts again, so entries are probed only in functions that
//! run on the system stack. The others are probed where they are called, which is once for each call.

use gcprobe_common::{Path, Plan, Register, Site, StackRule};
use iced_x86::{OpKind, Register::RAX};

use super::table::FunctionTable;
use crate::{
    binary::{Binary, Code, Keep, Spot, Symbol},
    runtime::{Hook, Wishes},
};

pub const STOP_ENDS: u8 = 0;
pub const WORLD_RESTARTS: u8 = 1;
pub const HEAP_MARKED: u8 = 2;
pub const CYCLE_STARTS: u8 = 3;
pub const CYCLE_REQUESTED: u8 = 4;
pub const ASSIST_ENDS: u8 = 5;
pub const ASSIST_BEGINS: u8 = 6;
pub const WAIT_ENDS: u8 = 7;
pub const WAIT_BEGINS: u8 = 8;
pub const SPAN_TAKEN: u8 = 9;
pub const LARGE_ALLOCATION: u8 = 10;
/// Placed last, so that a stop which is seen to begin is seen whole.
pub const STOP_BEGINS: u8 = 11;

const NEEDED: [u8; 5] = [STOP_ENDS, WORLD_RESTARTS, HEAP_MARKED, CYCLE_STARTS, STOP_BEGINS];
const FIRST_RELEASE: u32 = 19;
const FIRST_WITH_REASONS: u32 = 21;

pub struct Hooks(Vec<(Hook, Plan)>);

impl Hooks {
    /// `None` unless pauses can be measured.
    pub fn find(binary: &Binary, table: &FunctionTable, minor: u32) -> Option<Self> {
        let [
            stop,
            restart,
            wake,
            marked,
            start,
            start_cycle,
            start_workers,
            assist,
            clock,
            wait,
            park,
            refill,
            large,
            grow,
        ] = table.runtime_functions([
            "stopTheWorldWithSema",
            "startTheWorldWithSema",
            "wakep",
            "(*gcControllerState).resetLive",
            "gcStart",
            "(*gcControllerState).startCycle",
            "gcBgMarkStartWorkers",
            "gcAssistAlloc1",
            "nanotime1",
            "gcParkAssist",
            "gopark",
            "(*mcache).refill",
            "(*mcache).allocLarge",
            "(*gcControllerState).update",
        ]);
        let calls = |caller: Option<Symbol>, callee: Option<Symbol>| {
            let pair = caller.zip(callee);
            pair.map(|(caller, callee)| Code::of(binary, caller).calls_of(&[callee.address]))
                .unwrap_or_default()
        };
        let call = |caller, callee| Some(calls(caller, callee).first()?[0]);
        // The check of the stack's size, which leaves the arguments as they are.
        let entry =
            |function: Option<Symbol>| Some(Code::of(binary, function?).entry_spot(Keep::Arguments(6)));
        // Go passes arguments in these, and keeps the running goroutine in the last.
        let [first, second, fourth, goroutine] =
            [Register::Rax, Register::Rbx, Register::Rdi, Register::R14].map(Path::register);
        let reason = if minor >= FIRST_WITH_REASONS { first } else { Path::default() };
        let heap = first.word_at(live_bytes_offset(&Code::of(binary, marked?))?);
        let allocation = Plan::reading([second, heap]).with_stack(StackRule::allocation(second));
        let (nothing, waiter) = (Plan::default(), Plan::reading([goroutine]));
        // The runtime's own two readings of the clock.
        let assist = <[[Spot; 2]; 2]>::try_from(calls(assist, clock)).ok();
        let wait = calls(wait, park).first().copied();
        let all = [
            (STOP_ENDS, call(restart, wake), nothing),
            (WORLD_RESTARTS, entry(restart), nothing),
            (HEAP_MARKED, entry(marked), Plan::reading([heap, second])),
            (CYCLE_STARTS, call(start, start_cycle), Plan::reading([fourth])),
            (CYCLE_REQUESTED, call(start, start_workers), nothing.with_stack(StackRule::trigger())),
            (ASSIST_ENDS, assist.map(|[_, [second, _]]| second), nothing),
            (ASSIST_BEGINS, assist.map(|[[first, _], _]| first), nothing),
            (WAIT_ENDS, wait.map(|[_, after]| after), waiter),
            (WAIT_BEGINS, wait.map(|[call, _]| call), waiter),
            (SPAN_TAKEN, call(refill, grow), allocation),
            (LARGE_ALLOCATION, call(large, grow), allocation),
            (STOP_BEGINS, entry(stop), Plan::reading([reason])),
        ];
        let hook = |(id, spot, plan): (u8, Option<Spot>, Plan)| {
            let flags = if matches!(id, SPAN_TAKEN | LARGE_ALLOCATION) { Site::RATIONED } else { 0 };
            Some((Hook::on(binary, spot?, id, flags)?, plan))
        };
        let hooks = Self(all.into_iter().filter_map(hook).collect());
        (minor >= FIRST_RELEASE && NEEDED.into_iter().all(|id| hooks.has(id))).then_some(hooks)
    }

    pub fn has(&self, id: u8) -> bool {
        self.0.iter().any(|(hook, _)| hook.id == id)
    }

    pub fn wanted(&self, wishes: &Wishes) -> impl Iterator<Item = (Hook, Plan)> {
        self.0.iter().copied().filter(|(hook, _)| match hook.id {
            SPAN_TAKEN | LARGE_ALLOCATION => wishes.allocations,
            CYCLE_REQUESTED => wishes.triggers,
            HEAP_MARKED => wishes.pauses || wishes.allocations,
            _ => wishes.pauses,
        })
    }
}

/// `resetLive` sets the controller's marked bytes, and then its live bytes.
fn live_bytes_offset(reset_live: &Code) -> Option<u64> {
    let mut stores = reset_live
        .instructions()
        .filter(|store| store.op0_kind() == OpKind::Memory && store.memory_base() == RAX);
    Some(stores.nth(1)?.memory_displacement64())
}
