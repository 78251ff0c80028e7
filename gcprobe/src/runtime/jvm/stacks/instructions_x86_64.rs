//! The instructions of one blob, and the ways through them.

use std::{collections::VecDeque, ops::Range};

use foldhash::HashSet;
use iced_x86::{Code as Opcode, Decoder, DecoderOptions, FlowControl, Instruction, OpKind};

use crate::runtime::jvm::memory::Memory;

const LONGEST_INSTRUCTION: usize = 15;
/// Debug information that is more instructions away than this says too little.
const WIDEST_SEARCH: usize = 400;
const EVEX: u8 = 0x62;

pub struct Code<'a> {
    memory: &'a Memory,
    range: Range<u64>,
}

impl<'a> Code<'a> {
    pub fn new(memory: &'a Memory, range: Range<u64>) -> Self {
        Self { memory, range }
    }

    pub fn contains(&self, address: u64) -> bool {
        self.range.contains(&address)
    }

    pub fn at(&self, address: u64) -> Option<Instruction> {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = if self.contains(address) { self.memory.fill(address, &mut bytes) } else { 0 };
        decode(&bytes[..length], address)
    }

    /// Whether an instruction that ends at this address could be a call.
    pub fn follows_call(&self, address: u64) -> bool {
        let is_call = |call: Instruction| call.is_call_near() || call.is_call_near_indirect();
        let before = |length| self.at(address.wrapping_sub(length));
        [5, 2, 3, 6, 7].into_iter().filter_map(before).any(|call| call.next_ip() == address && is_call(call))
    }

    /// The first thing found at the end of an instruction, going all ways from `start` at the same pace.
    ///
    /// The next description by address may belong to unrelated code. One that the thread is about to reach is
    /// better, and the traps that guard null checks and array bounds put one within reach of most code.
    pub fn nearest<T>(&self, start: u64, mut find: impl FnMut(u64) -> Option<T>) -> Option<T> {
        let (mut queue, mut seen) = (VecDeque::from([start]), HashSet::default());
        while let Some(address) = queue.pop_front().filter(|_| seen.len() < WIDEST_SEARCH) {
            let Some(instruction) = seen.insert(address).then(|| self.at(address)).flatten() else {
                continue;
            };
            // A poll is described by its own address, and may be the head of a loop.
            if is_poll(&instruction)
                && let Some(found) = find(address)
            {
                return Some(found);
            }
            let (goes_on, target) = successors(&instruction);
            if goes_on {
                if let Some(found) = find(instruction.next_ip()) {
                    return Some(found);
                }
                queue.push_back(instruction.next_ip());
            }
            queue.extend(target);
        }
        None
    }
}

/// Whether the next instruction can follow this one, and where else it can lead. Calls are taken to return.
pub fn successors(instruction: &Instruction) -> (bool, Option<u64>) {
    match instruction.flow_control() {
        _ if instruction.code() == Opcode::Hlt => (false, None),
        FlowControl::ConditionalBranch => (true, Some(instruction.near_branch_target())),
        FlowControl::UnconditionalBranch => (false, Some(instruction.near_branch_target())),
        FlowControl::IndirectBranch
        | FlowControl::Return
        | FlowControl::Interrupt
        | FlowControl::Exception => (false, None),
        _ => (true, None),
    }
}

fn is_poll(instruction: &Instruction) -> bool {
    instruction.code() == Opcode::Test_rm32_r32 && instruction.op0_kind() == OpKind::Memory
}

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    if bytes.first() != Some(&EVEX) {
        let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        return (!instruction.is_invalid()).then_some(instruction);
    }
    // AVX-512 moves neither the stack nor control, and the decoder's tables for it would slow every start.
    let mut skipped = Instruction::default();
    skipped.set_code(Opcode::Nopd);
    skipped.set_len(evex_length(bytes)?);
    skipped.set_next_ip(address.wrapping_add(skipped.len() as u64));
    Some(skipped)
}

fn evex_length(bytes: &[u8]) -> Option<usize> {
    let &[_, map, _, _, opcode, operands] = bytes.first_chunk()?;
    let (mode, has_index) = (operands >> 6, operands >> 6 != 3 && operands & 7 == 4);
    let base = if has_index { bytes.get(6)? & 7 } else { operands & 7 };
    let displacement = match (mode, base) {
        (0, 5) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    let has_immediate = matches!((map & 7, opcode), (3, _) | (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6));
    Some(6 + usize::from(has_index) + displacement + usize::from(has_immediate))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Gives `test` the bytes as code, with their address.
    pub fn with_code<T>(bytes: &[u8], test: impl FnOnce(&Code, u64) -> T) -> T {
        let memory = Memory::own();
        let start = std::hint::black_box(bytes).as_ptr() as u64;
        test(&Code::new(&memory, start..start + bytes.len() as u64), start)
    }

    #[test]
    fn avx_512_is_stepped_over() {
        let instructions: [&[u8]; 4] = [
            &[0x62, 0xf1, 0x7d, 0x48, 0xef, 0xc0], // vpxord zmm0, zmm0, zmm0
            &[0x62, 0xf1, 0xfe, 0x48, 0x6f, 0x44, 0xd7, 0xff], // vmovdqu64 zmm0, [rdi + rdx * 8 - 64]
            &[0x62, 0xf3, 0x7d, 0x48, 0x25, 0xc0, 0xff], // vpternlogd zmm0, zmm0, zmm0, 255
            &[0x62, 0xf1, 0xfe, 0x48, 0x6f, 0x05, 0x10, 0, 0, 0x01], // vmovdqu64 zmm0, [rip + 0x1000010]
        ];
        for bytes in instructions {
            assert_eq!(decode(bytes, 100).unwrap().next_ip(), 100 + bytes.len() as u64);
        }
    }

    #[test]
    fn the_nearest_description_is_along_the_way_and_not_by_address() {
        // 0: jmp 7; 2: call; 7: nop; 8: call; 13: ret
        let bytes = [0xeb, 5, 0xe8, 0, 0, 0, 0, 0x90, 0xe8, 0, 0, 0, 0, 0xc3];
        with_code(&bytes, |code, start| {
            let described = |address: u64| Some(address - start).filter(|offset| [7, 13].contains(offset));
            assert_eq!([0, 2, 13].map(|at| code.nearest(start + at, described)), [Some(13), Some(7), None]);
            assert_eq!([7, 8].map(|at| code.follows_call(start + at)), [true, false]);
        });
    }
}
