//! The target's registers on x86-64.

use aya_ebpf::{
    EbpfContext,
    bindings::{bpf_perf_event_data, pt_regs},
    helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs},
    programs::PerfEventContext,
};

/// How far a return moves the stack pointer.
pub const RETURN_POP: u64 = 8;

pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
    pub args: [u64; 2],
}

impl Registers {
    #[inline(always)]
    fn read(saved: &pt_regs) -> Self {
        Self { ip: saved.rip, sp: saved.rsp, bp: saved.rbp, args: [saved.rdi, saved.rsi] }
    }

    /// The context of every program here starts with the registers at the trap.
    #[inline(always)]
    pub fn at_trap(context: &impl EbpfContext) -> Self {
        // SAFETY: see above; the verifier checks each access.
        Self::read(unsafe { &*context.as_ptr().cast() })
    }

    /// The registers of user mode, also when the timer struck in the kernel; and all general ones by number.
    #[inline(always)]
    pub fn of_user_mode() -> (Self, [u64; 16]) {
        // SAFETY: the helpers return valid pointers for the current task.
        let saved = unsafe { &*(bpf_task_pt_regs(bpf_get_current_task_btf()) as *const pt_regs) };
        let pt_regs { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, .. } =
            *saved;
        (Self::read(saved), [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15])
    }
}

#[inline(always)]
pub fn sample_period(context: &PerfEventContext) -> u64 {
    // SAFETY: this is the context's type, whose size depends on the registers before the field.
    unsafe { (*context.as_ptr().cast::<bpf_perf_event_data>()).sample_period }
}
