//! The registers of x86-64.

/// In the order in which the kernel saves them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Register {
    R15,
    R14,
    R13,
    R12,
    Rbp,
    Rbx,
    R11,
    R10,
    R9,
    R8,
    Rax,
    Rcx,
    Rdx,
    Rsi,
    Rdi,
    Rip = 16,
    Rsp = 19,
}

impl Register {
    pub const ARGUMENTS: [Self; 6] = [Self::Rdi, Self::Rsi, Self::Rdx, Self::Rcx, Self::R8, Self::R9];
}
