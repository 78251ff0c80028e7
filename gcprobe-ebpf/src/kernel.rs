//! Safe forms of the kernel helpers and atomic instructions that the programs use.

use core::{
    intrinsics::{AtomicOrdering, atomic_or, atomic_xadd},
    sync::atomic::{AtomicI64, AtomicU64},
};

use aya_ebpf::{
    EbpfContext,
    bindings::bpf_pidns_info,
    helpers::{self, generated},
    programs::{PerfEventContext, ProbeContext},
};
use gcprobe_common::Site;

use crate::maps::CONFIG;

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes nothing.
    unsafe { generated::bpf_ktime_get_ns() }
}

/// What a program has cost so far. It can lose its CPU, and does nothing that takes longer than this.
#[inline(always)]
pub fn work_since(start_ns: u64) -> u64 {
    (now_ns() - start_ns).min(100_000)
}

#[inline(always)]
pub fn site(context: &ProbeContext) -> Site {
    // SAFETY: the pointer is this program's context.
    bytemuck::cast(unsafe { generated::bpf_get_attach_cookie(context.as_ptr()) })
}

/// An event that a thread inherits has no cookie, but it has its parent's attributes, with one spare word.
#[inline(always)]
pub fn site_of_event(context: &PerfEventContext) -> Site {
    /// In `struct bpf_perf_event_data_kern`, which the context really is.
    const EVENT: u64 = 16;
    /// In `struct perf_event_attr`.
    const SIG_DATA: u64 = 120;
    let event = kernel_word(context.as_ptr() as u64 + EVENT);
    bytemuck::cast(kernel_word(event + u64::from(CONFIG.load().task.event_attr) + SIG_DATA))
}

#[inline(always)]
pub fn random() -> u64 {
    // SAFETY: the helper takes nothing.
    let half = || u64::from(unsafe { generated::bpf_get_prandom_u32() });
    half() << 32 | half()
}

/// Hides from the compiler what it knows of a value, so that it keeps a check that the verifier needs.
#[inline(always)]
pub fn opaque(value: u64) -> u64 {
    // SAFETY: a read of a local.
    unsafe { core::ptr::read_volatile(&value) }
}

#[inline(always)]
pub fn thread() -> u32 {
    helpers::bpf_get_current_pid_tgid() as u32
}

#[inline(always)]
pub fn is_main_thread() -> bool {
    let ids = helpers::bpf_get_current_pid_tgid();
    ids >> 32 == ids & 0xffff_ffff
}

/// The current thread's id as gcprobe sees it, or else the kernel's own.
#[inline(always)]
pub fn visible_thread() -> u32 {
    match thread_in_namespace() {
        0 => thread(),
        visible => visible,
    }
}

/// The current thread's id in gcprobe's pid namespace, or zero where the kernel will not say.
#[inline(always)]
pub fn thread_in_namespace() -> u32 {
    let [device, inode] = CONFIG.load().pid_namespace;
    if inode == 0 {
        return thread();
    }
    let mut ids = bpf_pidns_info { pid: 0, tgid: 0 };
    // SAFETY: the size is that of `ids`, which the helper zeroes when it fails.
    unsafe { generated::bpf_get_ns_current_pid_tgid(device, inode, &mut ids, size_of_val(&ids) as u32) };
    ids.pid
}

/// Says whether the signal was sent. One that is blocked is not, as the program would find it waiting.
#[inline(always)]
pub fn signal_thread(signal: u32) -> bool {
    let is_blocked = task_word(CONFIG.load().task.blocked_signals) >> (signal - 1) & 1 != 0;
    // SAFETY: the helper takes a number.
    !is_blocked && unsafe { generated::bpf_send_signal_thread(signal) == 0 }
}

/// Zero where the address cannot be read.
#[inline(always)]
pub fn user_word(address: u64) -> u64 {
    // SAFETY: the helper checks the address.
    unsafe { helpers::bpf_probe_read_user(address as *const u64) }.unwrap_or(0)
}

/// Zero where the address cannot be read.
#[inline(always)]
pub fn kernel_word(address: u64) -> u64 {
    // SAFETY: the helper checks the address.
    unsafe { helpers::bpf_probe_read_kernel(address as *const u64) }.unwrap_or(0)
}

#[inline(always)]
pub fn task_word(offset: u32) -> u64 {
    // SAFETY: the helper takes nothing.
    kernel_word(unsafe { generated::bpf_get_current_task() } + u64::from(offset))
}

/// How long the current thread has waited for a CPU in its life.
#[inline(always)]
pub fn run_delay_ns() -> u64 {
    match CONFIG.load().task.run_delay {
        0 => 0,
        offset => task_word(offset),
    }
}

#[inline(always)]
pub fn load(counter: &AtomicU64) -> u64 {
    // SAFETY: an aligned word, which the JIT reads in one instruction.
    unsafe { counter.as_ptr().read_volatile() }
}

#[inline(always)]
pub fn store(counter: &AtomicU64, value: u64) {
    // SAFETY: an aligned word, which the JIT writes in one instruction.
    unsafe { counter.as_ptr().write_volatile(value) }
}

#[inline(always)]
pub fn add(counter: &AtomicU64, amount: u64) {
    // SAFETY: the pointer comes from an atomic of this type.
    unsafe { atomic_xadd::<_, _, { AtomicOrdering::Relaxed }>(counter.as_ptr(), amount) };
}

#[inline(always)]
pub fn set_bits(counter: &AtomicU64, bits: u64) {
    // SAFETY: the pointer comes from an atomic of this type.
    unsafe { atomic_or::<_, _, { AtomicOrdering::Relaxed }>(counter.as_ptr(), bits) };
}

/// Returns the balance before.
#[inline(always)]
pub fn withdraw(account: &AtomicI64, amount: i64) -> i64 {
    // SAFETY: the pointer comes from an atomic of this type.
    unsafe { atomic_xadd::<_, _, { AtomicOrdering::SeqCst }>(account.as_ptr(), -amount) }
}
