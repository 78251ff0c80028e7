//! Functions that do nothing, for measuring what a probe on them costs.

use std::arch::naked_asm;

/// Starts with an instruction that the kernel emulates.
#[unsafe(naked)]
pub extern "C" fn timed() {
    naked_asm!("push rbx", "pop rbx", "ret")
}

/// The same in other bytes, so that no linker folds the two into one.
#[unsafe(naked)]
pub extern "C" fn counted() {
    naked_asm!("push rbp", "pop rbp", "ret")
}

/// Also probed on its `ret`, which the kernel single-steps.
#[unsafe(naked)]
pub extern "C" fn timed_at_ret() {
    naked_asm!("push r13", "pop r13", "ret")
}

/// From the start of [`timed_at_ret`].
pub const RET_OFFSET: u64 = 4;
