//! The registers and a copy of the stack, for user space to unwind.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::{bpf_get_current_comm, bpf_probe_read_user};
use gcprobe_common::{Header, MAX_STACK_PAGES, Meter, PAGE, Sample, StackPool, StackRule};

use crate::{
    kernel,
    maps::{self, CONFIG, EVENTS, METERS, PLAN_TABLE},
    reads,
    registers_x86_64::Registers,
};

pub const MOST_WEIGHT: u64 = 1 << 40;

/// The fields of a [`Sample`] that depend on why it is taken.
pub struct Occasion {
    pub kind: u8,
    pub id: u8,
    pub slot: u16,
    pub time_ns: u64,
    pub weight: u64,
}

/// The weight to give this stack in [`StackRule::PARTS`], or zero if it is passed over.
///
/// One is taken at a random place in each threshold's worth of weight. Drawing lots for each would be as fair, but
/// would add the noise of their number to every phase of the program.
#[inline(always)]
pub fn thin(meter: &Meter, pool: u32, weight: u64) -> u64 {
    let pool = &meter.stack_pools[pool as usize % StackRule::POOLS];
    let (mut weight, threshold) = (weight.min(MOST_WEIGHT) * StackRule::PARTS, kernel::load(&pool.threshold));
    if threshold == 0 || weight == 0 {
        return 0;
    }
    if threshold == StackPool::EVERY {
        return weight;
    }
    if weight < threshold / 2 {
        if kernel::withdraw(&pool.until_due, weight as i64) > weight as i64 {
            return 0;
        }
        let place = kernel::random() % threshold;
        kernel::withdraw(&pool.until_due, -((kernel::load(&pool.after_due) + place) as i64));
        kernel::store(&pool.after_due, threshold - place);
        weight = weight.max(kernel::load(&pool.due_weight));
        kernel::store(&pool.due_weight, threshold);
    }
    // Each stack makes the next rarer, and user space lowers the threshold as time passes.
    kernel::store(&pool.threshold, threshold + weight / StackRule::STEPS);
    weight
}

/// Says whether there was room.
#[inline(never)]
pub fn copy(occasion: &Occasion) -> bool {
    let Some(meter) = METERS.get(occasion.slot.into()) else { return false };
    let plan = PLAN_TABLE.get(kernel::load(&meter.stack_plan) as u32);
    let written = plan.is_some_and(|plan| reads::copy_blocks(plan, occasion.time_ns)) && {
        // The ring reserves constant sizes only.
        match pages_in_use(Registers::of_user_mode().sp) {
            pages @ ..=2 => write::<2>(occasion, pages),
            pages @ 3..=4 => write::<4>(occasion, pages),
            pages @ 5..=8 => write::<8>(occasion, pages),
            pages @ 9..=16 => write::<16>(occasion, pages),
            pages => write::<MAX_STACK_PAGES>(occasion, pages),
        }
        .is_some()
    };
    if !written {
        kernel::add(&meter.lost_samples, 1);
    }
    written
}

/// A pthread's stack ends at its thread pointer, and the main thread's at its arguments.
#[inline(always)]
fn pages_in_use(sp: u64) -> u64 {
    let layout = CONFIG.load().task;
    let thread_top = kernel::task_word(layout.fs_base);
    let main_top = kernel::kernel_word(kernel::task_word(layout.mm) + u64::from(layout.mm_start_stack));
    let base = sp & !(PAGE as u64 - 1);
    let bytes = thread_top.wrapping_sub(base).min(main_top.wrapping_sub(base));
    let pages = bytes / PAGE as u64 + 1;
    // A coroutine's stack has no known end, and one that is too deep is cut anyway: neither is worth the most.
    if pages <= MAX_STACK_PAGES as u64 { pages } else { MAX_STACK_PAGES as u64 / 2 }
}

#[repr(C)]
struct SampleWithStack<const PAGES: usize> {
    sample: Sample,
    stack: [MaybeUninit<[u8; PAGE]>; PAGES],
}

#[inline(always)]
fn write<const PAGES: usize>(occasion: &Occasion, pages: u64) -> Option<()> {
    let &Occasion { kind, id, slot, time_ns, weight } = occasion;
    let header = Header { kind, id, slot, detail: kernel::visible_thread() };
    let flags = maps::admit(size_of::<SampleWithStack<PAGES>>(), false)?;
    let mut entry = EVENTS.reserve::<SampleWithStack<PAGES>>(0)?;
    // SAFETY: the ring's memory holds some bytes, and any will do for these fields.
    let SampleWithStack { sample, stack } = unsafe { entry.assume_init_mut() };
    let Registers { ip, sp, bp, .. } = Registers::of_user_mode();
    (sample.header, sample.time_ns, sample.weight, sample.pages) = (header, time_ns, weight, pages);
    (sample.ip, sample.sp, sample.bp) = (ip, sp, bp);
    Registers::copy_all(&mut sample.registers);
    // SAFETY: the size is that of the destination.
    unsafe {
        bpf_get_current_comm(sample.thread_name.as_mut_ptr().cast(), size_of_val(&sample.thread_name) as u32)
    };
    let base = sp & !(PAGE as u64 - 1);
    for (index, page) in stack.iter_mut().enumerate() {
        if index as u64 >= pages {
            break;
        }
        // An untouched page in the middle of a stack cannot be read; the helper then gives zeros.
        let source = base + (index * PAGE) as u64;
        // SAFETY: the destination is one page, and the helper checks the source.
        unsafe { bpf_probe_read_user(page.as_mut_ptr().cast(), PAGE as u32, source as *const _) };
    }
    entry.submit(flags);
    Some(())
}
