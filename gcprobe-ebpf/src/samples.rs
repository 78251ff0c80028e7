//! CPU samples: the registers and a copy of the stack, for user space to unwind.

use core::mem::MaybeUninit;

use aya_ebpf::{helpers::generated::bpf_probe_read_user, macros::perf_event, programs::PerfEventContext};
use aya_log_ebpf::debug;
use gcprobe_common::{
    CONVINCING_LEAD, Header, MAX_STACK_PAGES, PAGE, SAMPLE_PASSES, SAMPLE_TAGS, SWITCHING_TAG, Sample,
};

use crate::{
    kernel,
    maps::{self, CONFIG, CONTROL, EVENTS, METERS},
    registers_x86_64::{Registers, sample_period},
};

#[repr(C)]
struct SampleWithStack<const PAGES: usize> {
    sample: MaybeUninit<Sample>,
    stack: [MaybeUninit<[u8; PAGE]>; PAGES],
}

#[perf_event]
pub fn cpu_sample(context: PerfEventContext) -> u32 {
    let tag = sample_period(&context) % SAMPLE_TAGS;
    if is_own_overhead(tag, Registers::at_trap(&context).ip) == Some(true) {
        return 0;
    }
    let slot = (tag / SAMPLE_PASSES) as u16;
    let Some(meter) = METERS.get(slot.into()) else { return 0 };
    let (Registers { ip, sp, bp, .. }, registers) = Registers::of_user_mode();
    let sample = Sample {
        header: Header {
            kind: Sample::KIND,
            id: (tag % SAMPLE_PASSES) as u8,
            slot,
            detail: kernel::thread(),
        },
        time_ns: kernel::now_ns(),
        weight_ns: kernel::load(&meter.sample_weight_ns),
        ip,
        sp,
        bp,
        registers,
        pages: pages_in_use(sp),
    };
    // The ring reserves constant sizes only.
    let written = match sample.pages {
        ..=2 => write::<2>(&sample),
        3..=4 => write::<4>(&sample),
        5..=8 => write::<8>(&sample),
        9..=16 => write::<16>(&sample),
        _ => write::<MAX_STACK_PAGES>(&sample),
    };
    if written.is_none()
        && let Some(control) = CONTROL.get(0)
    {
        kernel::add(&control.lost_samples, 1);
        debug!(&context, "no room for a sample of {} pages", sample.pages);
    }
    0
}

/// Restarting a timer at a context switch can take a virtual machine longer than the thread then runs, and
/// the timer counts that time. Such samples would all be charged to the call in which the thread had slept.
#[inline(always)]
fn is_own_overhead(tag: u64, address: u64) -> Option<bool> {
    let control = CONTROL.get(0)?;
    let lead = kernel::load(&control.switch_in_lead);
    let is_elected = address == kernel::load(&control.switch_in_address);
    if tag != SWITCHING_TAG {
        return Some(is_elected && lead >= CONVINCING_LEAD);
    }
    if lead == 0 {
        kernel::store(&control.switch_in_address, address);
    }
    kernel::store(&control.switch_in_lead, if is_elected || lead == 0 { lead + 1 } else { lead - 1 });
    Some(true)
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

#[inline(always)]
fn write<const PAGES: usize>(sample: &Sample) -> Option<()> {
    let flags = maps::admit(size_of::<SampleWithStack<PAGES>>(), false)?;
    let mut entry = EVENTS.reserve::<SampleWithStack<PAGES>>(0)?;
    // SAFETY: every field may be uninitialised.
    let record = unsafe { entry.assume_init_mut() };
    record.sample.write(*sample);
    let base = sample.sp & !(PAGE as u64 - 1);
    for (index, page) in record.stack.iter_mut().enumerate() {
        if index as u64 >= sample.pages {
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
