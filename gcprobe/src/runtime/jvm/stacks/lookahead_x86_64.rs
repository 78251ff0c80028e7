//! Runs generated code ahead on paper, to a place where the shape of its frame is known.
//!
//! HotSpot describes a frame only at its calls. A sample also strikes in prologues, epilogues, barriers,
//! adapters and stubs, which differ with every release and collector; following their effect on the stack
//! serves for all of them. Conditions are not evaluated, as every way must leave the stack in order.

use foldhash::HashSet;
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::instructions_x86_64::{Code, successors};
use crate::runtime::{Position, StackCopy};

/// The unrolled hash and cipher routines are some thousands of instructions long.
const MOST_INSTRUCTIONS: usize = 10_000;
const MOST_WRITES: usize = 128;
const MOST_OPEN_WAYS: usize = 256;
const LOST_IN_CALLS: [Register; 9] = {
    use Register::*;
    [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11]
};

/// An instruction that is about to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Landmark {
    Call {
        returns_to: u64,
    },
    Leave,
    Return,
    /// To another blob.
    JumpOut,
    ComputedJump {
        target: Option<u64>,
    },
}

/// `None` is a value that is not known.
#[derive(Clone)]
pub struct Machine<'a> {
    ip: u64,
    registers: [Option<u64>; 16],
    stack: StackCopy<'a>,
    writes: Vec<(u64, Option<u64>)>,
}

impl<'a> Machine<'a> {
    /// The sampled registers hold only at the top of the stack.
    pub fn new(position: Position, sampled: &[u64; 16], stack: StackCopy<'a>) -> Self {
        let registers = sampled.map(|value| position.is_top.then_some(value));
        let mut machine = Self { ip: position.ip, registers, stack, writes: Vec::new() };
        machine.set(Register::RSP, Some(position.sp));
        machine.set(Register::RBP, Some(position.bp));
        machine
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        if register.is_gpr64() { *self.registers.get(register.number())? } else { None }
    }

    pub fn sp(&self) -> u64 {
        self.get(Register::RSP).unwrap_or(0)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let written = self.writes.iter().find(|&&(place, _)| place == address);
        written.map_or_else(|| self.stack.word(address), |&(_, value)| value)
    }

    /// Shows `judge` the landmarks on each way ahead, until it has an answer.
    pub fn run<T>(self, code: &Code, mut judge: impl FnMut(Landmark, &Self) -> Option<T>) -> Option<T> {
        let (mut ways, mut branches) = (vec![self], HashSet::default());
        for _ in 0..MOST_INSTRUCTIONS {
            let machine = ways.last_mut()?;
            let Some(instruction) = code.at(machine.ip) else {
                ways.pop();
                continue;
            };
            if let Some(answer) = machine.landmark(&instruction, code).and_then(|mark| judge(mark, machine)) {
                return Some(answer);
            }
            let (goes_on, target) = successors(&instruction);
            let is_repeat = target.is_some() && !branches.insert(machine.ip);
            machine.ip = instruction.next_ip();
            let other_way = match target {
                Some(ip) => (!is_repeat).then(|| Self { ip, ..machine.clone() }),
                None => machine.execute(&instruction),
            };
            let top = ways.len() - 1;
            if !goes_on || is_repeat {
                ways.pop();
            }
            if let Some(other_way) = other_way.filter(|_| top < MOST_OPEN_WAYS) {
                ways.insert(top, other_way);
            }
        }
        None
    }

    fn landmark(&self, instruction: &Instruction, code: &Code) -> Option<Landmark> {
        match instruction.flow_control() {
            FlowControl::Call | FlowControl::IndirectCall => {
                Some(Landmark::Call { returns_to: instruction.next_ip() })
            }
            FlowControl::Return => Some(Landmark::Return),
            FlowControl::IndirectBranch => {
                Some(Landmark::ComputedJump { target: self.operand(instruction, 0) })
            }
            FlowControl::UnconditionalBranch if !code.contains(instruction.near_branch_target()) => {
                Some(Landmark::JumpOut)
            }
            _ => (instruction.mnemonic() == Mnemonic::Leave).then_some(Landmark::Leave),
        }
    }

    /// Returns a second machine where there are two possible outcomes.
    fn execute(&mut self, instruction: &Instruction) -> Option<Self> {
        let operands = |machine: &Self| machine.operand(instruction, 0).zip(machine.operand(instruction, 1));
        let result = match instruction.mnemonic() {
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop => return None,
            Mnemonic::Call => {
                LOST_IN_CALLS.into_iter().for_each(|register| self.set(register, None));
                return None;
            }
            Mnemonic::Push | Mnemonic::Pushfq => {
                let value = self.operand(instruction, 0);
                self.move_stack(-8);
                self.write(Some(self.sp()), value);
                return None;
            }
            Mnemonic::Leave => {
                self.set(Register::RSP, self.get(Register::RBP));
                let saved = self.pop();
                self.set(Register::RBP, saved);
                return None;
            }
            Mnemonic::Pop | Mnemonic::Popfq => self.pop(),
            // Restoring it from a register that a callee has saved undoes an alignment, by one word or none.
            Mnemonic::Mov
                if instruction.op0_register() == Register::RSP
                    && instruction.op1_register() == Register::R13
                    && self.get(Register::R13).is_none() =>
            {
                let unmoved = self.clone();
                self.move_stack(8);
                return Some(unmoved);
            }
            Mnemonic::Mov => self.operand(instruction, 1),
            Mnemonic::Lea => self.address(instruction),
            Mnemonic::Add => operands(self).map(|(left, right)| left.wrapping_add(right)),
            Mnemonic::Sub => operands(self).map(|(left, right)| left.wrapping_sub(right)),
            Mnemonic::And => operands(self).map(|(left, right)| left & right),
            _ => None,
        };
        match instruction.op0_kind() {
            OpKind::Register => self.set(instruction.op0_register(), result),
            OpKind::Memory if instruction.mnemonic() == Mnemonic::Mov && is_stack_word(instruction) => {
                self.write(self.address(instruction), result)
            }
            _ => {}
        }
        None
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Option<u64> {
        match instruction.op_kind(index) {
            OpKind::Register => self.get(instruction.op_register(index)),
            OpKind::Memory if is_stack_word(instruction) => self.word(self.address(instruction)?),
            _ => instruction.try_immediate(index).ok(),
        }
    }

    fn address(&self, instruction: &Instruction) -> Option<u64> {
        let base =
            self.get(instruction.memory_base()).filter(|_| instruction.memory_index() == Register::None)?;
        Some(base.wrapping_add(instruction.memory_displacement64()))
    }

    fn set(&mut self, register: Register, value: Option<u64>) {
        if register.is_gpr()
            && let Some(slot) = self.registers.get_mut(register.full_register().number())
        {
            // A stack pointer that is lost moves to nowhere, so that what is pushed there can still be popped.
            let nowhere = (register.full_register() == Register::RSP).then_some(1 << 63 | self.ip << 16);
            *slot = value.filter(|_| register.is_gpr64()).or(nowhere);
        }
    }

    fn write(&mut self, address: Option<u64>, value: Option<u64>) {
        let Some(address) = address else { return };
        self.writes.retain(|&(place, _)| place != address);
        if self.writes.len() < MOST_WRITES {
            self.writes.push((address, value));
        }
    }

    fn move_stack(&mut self, bytes: i64) {
        self.set(Register::RSP, Some(self.sp().wrapping_add_signed(bytes)));
    }

    fn pop(&mut self) -> Option<u64> {
        let value = self.word(self.sp());
        self.move_stack(8);
        value
    }
}

fn is_stack_word(instruction: &Instruction) -> bool {
    matches!(instruction.memory_base(), Register::RSP | Register::RBP)
        && instruction.memory_size().size() == 8
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use gcprobe_common::Sample;

    use super::{super::instructions_x86_64::tests::with_code, *};
    use crate::fuzz;

    const SP: u64 = 0x7000;
    const BP: u64 = 0x7010;
    const STACK: [u64; 5] = [100, 101, 102, 103, 104];

    /// The return address and the frame pointer at the first `ret` that is found.
    fn at_return(bytes: &[u8], offset: u64) -> Option<(u64, u64)> {
        let stack = StackCopy::new(&Sample { sp: SP, ..Sample::zeroed() }, bytemuck::cast_slice(&STACK));
        with_code(bytes, |code, start| {
            let position = Position { ip: start + offset, sp: SP, bp: BP, is_top: true };
            Machine::new(position, &[7; 16], stack).run(code, |landmark, machine| {
                (landmark == Landmark::Return).then_some(())?;
                machine.word(machine.sp()).zip(machine.get(Register::RBP))
            })
        })
    }

    #[test]
    fn a_frame_is_undone_from_any_instruction() {
        // 0: push rbp; 1: sub rsp, 16; 5: xor ebp, ebp; 7: add rsp, 16; 11: pop rbp; 12: ret
        let bytes = [0x55, 0x48, 0x83, 0xec, 16, 0x31, 0xed, 0x48, 0x83, 0xc4, 16, 0x5d, 0xc3];
        let expected = [(100, BP), (101, 100), (103, 102), (103, 102), (101, 100), (100, BP)];
        assert_eq!([0, 1, 5, 7, 11, 12].map(|offset| at_return(&bytes, offset)), expected.map(Some));
    }

    #[test]
    fn a_loop_is_left_by_its_exit() {
        // 0: je 4; 2: jmp 0; 4: leave; 5: ret
        assert_eq!(at_return(&[0x74, 2, 0xeb, 0xfc, 0xc9, 0xc3], 2), Some((103, 102)));
    }

    #[test]
    fn code_that_never_returns_or_loses_its_stack_gives_nothing() {
        assert_eq!(at_return(&[0x50, 0xeb, 0xfd], 0), None);
        // mov rsp, [r15]; ret
        assert_eq!(at_return(&[0x49, 0x8b, 0x27, 0xc3], 0), None);
    }

    #[test]
    fn registers_can_be_saved_below_arguments_of_unknown_size() {
        // sub rsp, [r15]; push rbp; pop rbp; leave; ret
        assert_eq!(at_return(&[0x49, 0x2b, 0x27, 0x55, 0x5d, 0xc9, 0xc3], 0), Some((103, 102)));
    }

    #[test]
    fn fuzz_looking_ahead() {
        fuzz::run("looking ahead", 2000, |random| {
            let bytes: Vec<u8> = (0..64).map(|_| random.u8(..)).collect();
            at_return(&bytes, 0).is_some()
        });
    }
}
