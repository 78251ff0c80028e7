//! The target's registers on x86-64.

use aya_ebpf::{
    EbpfContext,
    bindings::pt_regs,
    helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs},
};

/// How far a return moves the stack pointer.
pub const RETURN_POP: u64 = 8;

pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
    pub args: [u64; 3],
}

/// Those of user mode, also when a timer struck in the kernel.
#[inline(always)]
pub fn saved_registers() -> *const pt_regs {
    // SAFETY: the helpers take the current task.
    unsafe { bpf_task_pt_regs(bpf_get_current_task_btf()) as *const pt_regs }
}

impl Registers {
    #[inline(always)]
    fn read(saved: &pt_regs) -> Self {
        Self { ip: saved.rip, sp: saved.rsp, bp: saved.rbp, args: [saved.rdi, saved.rsi, saved.rdx] }
    }

    /// The context of every program here starts with the registers at the trap.
    #[inline(always)]
    pub fn at_trap(context: &impl EbpfContext) -> Self {
        // SAFETY: see above; the verifier checks each access.
        Self::read(unsafe { &*context.as_ptr().cast() })
    }

    #[inline(always)]
    pub fn of_user_mode() -> Self {
        // SAFETY: the pointer is valid for the current task.
        Self::read(unsafe { &*saved_registers() })
    }

    /// All general registers of user mode, by number.
    #[inline(always)]
    pub fn copy_all(all: &mut [u64; 16]) {
        // SAFETY: as above.
        let pt_regs { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, .. } =
            unsafe { &*saved_registers() };
        let saved = [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15];
        for (copy, value) in all.iter_mut().zip(saved) {
            *copy = *value;
        }
    }
}
