//! Reads a function's instructions to choose where it is probed.
//!
//! The kernel emulates a few instructions and single-steps the rest, which costs up to twenty times more.

use std::{collections::HashSet, ops::Range};

use iced_x86::{
    Code as Opcode, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
    OpAccess, OpKind, Register,
};

use super::{Binary, Symbol};

const MAX_FUNCTION_BYTES: u64 = 1 << 16;
/// What runs before the probe is not timed, so it must be next to nothing.
const MAX_SKIPPED: usize = 16;
const MAX_TAIL_BLOCKS: usize = 1024;
const MAX_TAIL_JUMPS: usize = 1 << 14;

/// What must still be as the caller left it when the probe fires.
#[derive(Clone, Copy)]
pub enum Keep {
    Nothing,
    /// The first so many.
    Arguments(usize),
    /// As well as the first so many, since a return probe finds the return address through it.
    StackPointer(usize),
}

impl Keep {
    fn includes(self, register: Register) -> bool {
        use Register::{R8, R9, RCX, RDI, RDX, RSI, RSP};
        let index = [RDI, RSI, RDX, RCX, R8, R9].iter().position(|&argument| argument == register);
        let is_among = |count: usize| index.is_some_and(|index| index < count);
        match self {
            Self::Nothing => false,
            Self::Arguments(count) => is_among(count),
            Self::StackPointer(count) => register == RSP || is_among(count),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spot {
    pub address: u64,
    pub emulated: bool,
}

impl Spot {
    pub fn of(instruction: &Instruction) -> Self {
        Self { address: instruction.ip(), emulated: is_emulated(instruction) }
    }
}

/// The code of one function.
pub struct Code {
    address: u64,
    bytes: Vec<u8>,
}

impl Code {
    pub fn of(binary: &Binary, function: Symbol) -> Self {
        Self::at(function.address, binary.read(function.address, function.size.min(MAX_FUNCTION_BYTES)))
    }

    pub(super) fn at(address: u64, bytes: Vec<u8>) -> Self {
        Self { address, bytes }
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        Decoder::with_ip(64, &self.bytes, self.address, DecoderOptions::NONE).into_iter()
    }

    /// The first emulated instruction that each call passes exactly once, or else the entry.
    pub fn entry_spot(&self, keep: Keep) -> Spot {
        let entry = self.stepped_entry();
        let Some(address) = self.first_emulated(keep) else { return entry };
        let passed_again = |target: u64| target > self.address && target <= address;
        if self.instructions().filter_map(|jump| jump_target(&jump)).any(passed_again) {
            return entry;
        }
        Spot { address, emulated: true }
    }

    pub(super) fn stepped_entry(&self) -> Spot {
        Spot { address: self.address, emulated: false }
    }

    fn first_emulated(&self, keep: Keep) -> Option<u64> {
        let mut factory = InstructionInfoFactory::new();
        for instruction in self.instructions().take(MAX_SKIPPED) {
            if is_emulated(&instruction) {
                return Some(instruction.ip());
            }
            if written_registers(&mut factory, &instruction).any(|register| keep.includes(register))
                || instruction.flow_control() != FlowControl::Next
                || instruction.is_string_instruction()
            {
                return None;
            }
        }
        None
    }

    /// Each call of one of these functions, and the instruction after it.
    pub fn calls_of(&self, functions: &[u64]) -> Vec<[Spot; 2]> {
        let is_wanted =
            |call: &Instruction| call.is_call_near() && functions.contains(&call.near_branch_target());
        let pairs = self.instructions().zip(self.instructions().skip(1));
        pairs
            .filter(|(call, _)| is_wanted(call))
            .map(|(call, next)| [Spot::of(&call), Spot::of(&next)])
            .collect()
    }

    /// Where the function goes, if all it does is jump.
    pub fn thunk_target(&self) -> Option<u64> {
        let first = self.instructions().find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)?;
        match first.flow_control() {
            FlowControl::UnconditionalBranch => jump_target(&first),
            FlowControl::IndirectBranch if first.is_ip_rel_memory_operand() => {
                Some(first.ip_rel_memory_address())
            }
            _ => None,
        }
    }

    /// The function and the code that it reaches by jumps, where a stack shows no frame of it.
    pub fn extent_with_tails(&self, binary: &Binary) -> Vec<Range<u64>> {
        let own = self.address..self.address.saturating_add(self.bytes.len() as u64);
        let mut pending: Vec<u64> = self.instructions().filter_map(|jump| jump_target(&jump)).collect();
        let mut ranges = vec![own];
        let mut seen = HashSet::new();
        while let Some(start) =
            pending.pop().filter(|_| ranges.len() < MAX_TAIL_BLOCKS && seen.len() < MAX_TAIL_JUMPS)
        {
            if !seen.insert(start) || ranges.iter().any(|range| range.contains(&start)) {
                continue;
            }
            let block = Self { address: start, bytes: binary.read(start, 2048) };
            let (mut end, mut after_call) = (start, false);
            for instruction in block.instructions() {
                // Padding after a call means that the call never returns, and another function follows.
                if after_call && matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64) {
                    break;
                }
                end = instruction.next_ip();
                pending.extend(jump_target(&instruction));
                match instruction.flow_control() {
                    FlowControl::Call | FlowControl::IndirectCall => after_call = true,
                    FlowControl::Next | FlowControl::ConditionalBranch => after_call = false,
                    _ => break,
                }
            }
            ranges.push(start..end);
        }
        ranges
    }
}

pub(super) fn written_registers(
    factory: &mut InstructionInfoFactory,
    instruction: &Instruction,
) -> impl Iterator<Item = Register> {
    let used = factory.info(instruction).used_registers().iter();
    used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead))
        .map(|used| used.register().full_register())
}

pub(super) fn jump_target(instruction: &Instruction) -> Option<u64> {
    let jumps = matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch
    );
    (jumps && instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64())
}

/// As in the kernel's `arch/x86/kernel/uprobes.c`. The lengths rule out prefixes, some of which it refuses.
pub(super) fn is_emulated(instruction: &Instruction) -> bool {
    let length = instruction.len();
    match instruction.code() {
        Opcode::Push_r64 => length == if instruction.op0_register() >= Register::R8 { 2 } else { 1 },
        Opcode::Nopd => length == 1,
        Opcode::Jmp_rel8_64 => length == 2,
        Opcode::Jmp_rel32_64 => length == 5,
        // The linker pads a call that it has made direct with an address-size prefix.
        Opcode::Call_rel32_64 => length == 5 || length == 6 && !instruction.has_segment_prefix(),
        _ => instruction.is_jcc_short() && length == 2 || instruction.is_jcc_near() && length == 6,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEST_RDI: &[u8] = &[0x48, 0x85, 0xff];
    const ENDBR: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const SUB_RSP: &[u8] = &[0x48, 0x83, 0xec, 0x08];
    const ZERO_EDI: &[u8] = &[0x31, 0xff];
    const PUSH_RBX: &[u8] = &[0x53];
    const JE_NEXT: &[u8] = &[0x74, 0x00];
    const RET: &[u8] = &[0xc3];

    fn spot(parts: &[&[u8]], keep: Keep) -> (u64, bool) {
        let spot = Code { address: 0x1000, bytes: parts.concat() }.entry_spot(keep);
        (spot.address - 0x1000, spot.emulated)
    }

    #[test]
    fn moves_to_the_first_emulated_instruction() {
        assert_eq!(spot(&[PUSH_RBX, RET], Keep::StackPointer(0)), (0, true));
        assert_eq!(spot(&[TEST_RDI, JE_NEXT, RET], Keep::StackPointer(0)), (3, true));
        assert_eq!(spot(&[ENDBR, PUSH_RBX, RET], Keep::Arguments(2)), (4, true));
    }

    #[test]
    fn stays_at_the_entry_when_a_needed_register_would_change() {
        assert_eq!(spot(&[SUB_RSP, JE_NEXT, RET], Keep::StackPointer(0)), (0, false));
        assert_eq!(spot(&[SUB_RSP, JE_NEXT, RET], Keep::Arguments(2)), (4, true));
        assert_eq!(spot(&[ZERO_EDI, PUSH_RBX, RET], Keep::Arguments(2)), (0, false));
    }

    #[test]
    fn stays_at_the_entry_when_a_loop_would_pass_the_spot_again() {
        let back_to_the_test: &[u8] = &[0x75, 0xfb];
        assert_eq!(spot(&[ENDBR, TEST_RDI, back_to_the_test, RET], Keep::Nothing), (0, false));
    }

    #[test]
    fn never_leaves_the_function() {
        assert_eq!(spot(&[RET, PUSH_RBX], Keep::Nothing), (0, false));
        assert_eq!(spot(&[], Keep::Nothing), (0, false));
    }
}
