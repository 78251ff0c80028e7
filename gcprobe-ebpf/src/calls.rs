//! Timed calls. Only a thread's outermost call counts; nesting is told by the stack pointer, because a
//! call that is left by `longjmp` never returns.

use aya_ebpf::{
    macros::{perf_event, uprobe, uretprobe},
    programs::{PerfEventContext, ProbeContext, RetProbeContext},
};
use bytemuck::Zeroable;
use gcprobe_common::{
    Call, Control, Header, MAX_OPERATIONS, Meter, OpenCall, OperationMeter, Sample, Site, StackRule,
    ThreadCalls, UnreturnedCall,
};

use crate::{
    kernel,
    maps::{self, CONTROL, METERS, THREADS},
    registers_x86_64::{RETURN_POP, Registers},
    stacks::{self, Occasion},
};

/// A thread that lost its CPU cannot have been back sooner, so shorter calls skip that check.
const SHORTEST_PREEMPTION_NS: u64 = 1500;

/// A call that is further down than this is on another coroutine's stack.
const DEEPEST_NESTING: u64 = 16 << 10;

#[uprobe]
pub fn call_entered(context: ProbeContext) -> u32 {
    enter(kernel::site(&context), &Registers::at_trap(&context));
    0
}

#[uretprobe]
pub fn call_returned(context: RetProbeContext) -> u32 {
    leave(Registers::at_trap(&context).sp, 0);
    0
}

/// Runs on a hardware breakpoint at the return address of a call that outlasted its burst.
#[perf_event]
pub fn straggler_returned(context: PerfEventContext) -> u32 {
    leave(Registers::at_trap(&context).sp, Call::STEPPED);
    // Lets the event count this hit, and so disable itself.
    1
}

#[inline(always)]
fn enter(site: Site, registers: &Registers) -> Option<()> {
    let meter = METERS.get(site.slot.into())?;
    let control = CONTROL.get(0)?;
    pay(meter, control, site, site.price_ns.into());

    let ThreadCalls { open, unreturned, .. } = current_thread(site.slot)?;
    if site.has(Site::AT_RET) && !site.has(Site::RETURNS) {
        if registers.sp == open.sp {
            close(open, site.slot, kernel::now_ns(), 0);
        } else {
            open.nested_ns += u64::from(site.price_ns);
        }
        return None;
    }
    if site.has(Site::RESTART) {
        restart(open, site, registers);
        return None;
    }
    if is_inside(open, registers) {
        note_nesting(meter, open.operation, site);
        // A tail call's return probe fires after the outer call's clock has stopped.
        let is_tail_call =
            registers.sp == open.sp && site.has(Site::RETURNS) && open.flags & Call::AT_RET == 0;
        let outside = if is_tail_call { kernel::load(&control.return_price_ns) } else { 0 };
        open.nested_ns += u64::from(site.price_ns).saturating_sub(outside);
        return None;
    }
    open.sp = 0;

    let return_address = kernel::user_word(registers.sp);
    let recording = is_recording(meter, site);
    let on_behalf = was_called_by(unreturned, registers, return_address);
    if on_behalf {
        note_nesting(meter, unreturned.operation, site);
    }
    let (bytes, sized) = size(site, registers);
    if recording && !on_behalf && !site.has(Site::BURST) && kernel::load(&meter.call_stacks) != 0 {
        copy_stack(meter, control, site, bytes);
    }
    if !site.has(Site::RETURNS) {
        if !on_behalf {
            unreturned.outermost_ip = registers.ip;
            unreturned.operation = site.id.into();
            unreturned.wants_time = recording.into();
            if recording {
                record(site.slot, site.id.into(), Call::COUNTED | sized, 0, bytes);
            }
        }
        unreturned.sp = registers.sp;
        unreturned.return_address = return_address;
        unreturned.ip = registers.ip;
        unreturned.extent = site.extent.into();
        return None;
    }

    let (operation, mut flags) = if on_behalf {
        (core::mem::take(&mut unreturned.wants_time) != 0).then_some((unreturned.operation, Call::TIMED))?
    } else {
        recording.then_some((site.id.into(), Call::COUNTED | Call::TIMED | sized))?
    };
    if site.has(Site::AT_RET) {
        // It may leave by a way that has no probe.
        if flags & Call::COUNTED != 0 {
            record(site.slot, operation, Call::COUNTED | sized, 0, bytes);
        }
        flags = Call::TIMED | Call::AT_RET;
    }
    open.operation = operation;
    open.flags = if site.has(Site::STEPPED) { flags | Call::STEPPED } else { flags };
    open.return_address = return_address;
    open.ip = registers.ip;
    open.bytes = bytes;
    open.sp = registers.sp;
    start_clock(open);
    None
}

#[inline(always)]
fn is_recording(meter: &Meter, site: Site) -> bool {
    kernel::load(&meter.recording) & Site::operation_bit(site.id.into()) != 0
}

#[inline(always)]
fn pay(meter: &Meter, control: &Control, site: Site, cost_ns: u64) {
    kernel::add(&operation(meter, site.id.into()).spent_ns, cost_ns);
    // A probe that is being lifted must not use up the credit of those that are still exact.
    let is_exact = !site.has(Site::BURST) && is_recording(meter, site);
    let account = if is_exact { &control.exact_credit } else { &control.burst_credit };
    maps::pay(account, cost_ns, &maps::ALARMS);
}

/// With the flag that says that it is known.
#[inline(always)]
fn size(site: Site, registers: &Registers) -> (u64, u32) {
    let factors = site.flags >> Site::FIRST_SIZE_BIT;
    // A size that no allocator could grant would swamp every sum.
    let factor = |index: usize| {
        if factors >> index & 1 != 0 { registers.args[index].min(Call::MOST_BYTES) } else { 1 }
    };
    let bytes = factor(0).wrapping_mul(factor(1)).wrapping_mul(factor(2));
    if factors != 0 && bytes < Call::MOST_BYTES { (bytes, Call::SIZED) } else { (0, 0) }
}

#[inline(always)]
fn copy_stack(meter: &Meter, control: &Control, site: Site, bytes: u64) {
    let weight = stacks::thin(meter, StackRule::ALLOCATIONS, bytes);
    if weight != 0 {
        let time_ns = kernel::now_ns();
        stacks::copy(&Occasion { kind: Sample::OF_CALL, id: site.id, slot: site.slot, time_ns, weight });
        pay(meter, control, site, kernel::work_since(time_ns));
    }
}

#[inline(always)]
fn start_clock(open: &mut OpenCall) {
    open.nested_ns = 0;
    open.run_delay_ns = kernel::run_delay_ns();
    open.started_ns = kernel::now_ns();
}

#[inline(always)]
fn restart(open: &mut OpenCall, site: Site, registers: &Registers) {
    // For a restart site, `extent` is the distance back to its function's entry.
    if open.flags & Call::STEPPED != 0 && registers.ip == open.ip + u64::from(site.extent) {
        open.flags &= !Call::STEPPED;
        start_clock(open);
    } else {
        open.nested_ns += u64::from(site.price_ns);
    }
}

#[inline(always)]
fn is_inside(open: &OpenCall, Registers { ip, sp, .. }: &Registers) -> bool {
    // The return address of a call that has left unseen may still be in its place.
    let is_another = || *sp == open.sp && *ip == open.ip || open.sp - *sp > DEEPEST_NESTING;
    *sp <= open.sp
        && !(open.flags & Call::AT_RET != 0 && is_another())
        && open.is_running(kernel::user_word(open.sp))
}

#[inline(always)]
fn was_called_by(outer: &UnreturnedCall, registers: &Registers, return_address: u64) -> bool {
    let jumped = registers.sp == outer.sp && return_address == outer.return_address;
    let called = registers.sp < outer.sp && return_address.wrapping_sub(outer.ip) <= outer.extent;
    registers.ip != outer.outermost_ip && (jumped || called)
}

#[inline(always)]
fn note_nesting(meter: &Meter, outer: u32, inner: Site) {
    kernel::set_bits(&operation(meter, outer).inner, Site::operation_bit(inner.id.into()));
}

#[inline(always)]
fn leave(sp: u64, extra_flags: u32) -> Option<()> {
    let now_ns = kernel::now_ns();
    let thread = find_thread(kernel::thread())?;
    if sp == thread.open.sp + RETURN_POP {
        close(&mut thread.open, thread.slot as u16, now_ns, extra_flags);
    }
    None
}

#[inline(always)]
fn close(open: &mut OpenCall, slot: u16, now_ns: u64, extra_flags: u32) {
    open.sp = 0;
    let mut elapsed_ns = now_ns - open.started_ns;
    if elapsed_ns > SHORTEST_PREEMPTION_NS {
        // Probes make a call a far bigger mark for the scheduler; its wait is not the allocator's time.
        elapsed_ns = elapsed_ns.saturating_sub(kernel::run_delay_ns() - open.run_delay_ns);
    }
    let elapsed_ns = elapsed_ns.saturating_sub(open.nested_ns);
    record(slot, open.operation, open.flags | extra_flags, elapsed_ns, open.bytes);
}

#[inline(always)]
fn record(slot: u16, id: u32, flags: u32, elapsed_ns: u64, bytes: u64) {
    let call =
        Call { header: Header { kind: Call::KIND, id: id as u8, slot, detail: flags }, elapsed_ns, bytes };
    if !maps::publish(call, maps::admit(size_of::<Call>(), false))
        && flags & Call::COUNTED != 0
        && let Some(meter) = METERS.get(slot.into())
    {
        kernel::add(&operation(meter, id).dropped, 1);
    }
}

#[inline(always)]
fn operation(meter: &Meter, id: u32) -> &OperationMeter {
    &meter.operations[id as usize % MAX_OPERATIONS]
}

#[inline(always)]
fn find_thread(tid: u32) -> Option<&'static mut ThreadCalls> {
    // SAFETY: only the thread itself writes to its entry.
    THREADS.get_ptr_mut(tid).map(|entry| unsafe { &mut *entry })
}

/// An entry under another slot was left by an earlier program or an earlier thread of this id.
#[inline(always)]
fn current_thread(slot: u16) -> Option<&'static mut ThreadCalls> {
    let tid = kernel::thread();
    if let Some(known) = find_thread(tid)
        && known.slot == u32::from(slot)
    {
        return Some(known);
    }
    let fresh =
        ThreadCalls { visible_tid: kernel::thread_in_namespace(), slot: slot.into(), ..Zeroable::zeroed() };
    THREADS.insert(tid, fresh, 0).ok()?;
    find_thread(tid)
}
