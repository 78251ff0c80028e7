//! Works out what a small pure function returns, from its file alone and without running it.

use std::collections::HashMap;

use iced_x86::{ConditionCode, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::Binary;

const MAX_STEPS: usize = 64;
const LONGEST_INSTRUCTION: u64 = 15;

/// The result of `function(argument)`, for a function such as a compiled `switch` over an enum.
/// `None` as soon as it does anything else.
pub fn evaluate(binary: &Binary, function: u64, argument: u32) -> Option<u64> {
    Machine::new(|address, size| binary.read(address, size), argument).run(function)
}

struct Machine<Memory> {
    memory: Memory,
    /// Those whose values are known.
    registers: HashMap<Register, u64>,
    compared: Option<(u64, u64)>,
}

impl<Memory: Fn(u64, u64) -> Vec<u8>> Machine<Memory> {
    fn new(memory: Memory, argument: u32) -> Self {
        Self { memory, registers: HashMap::from([(Register::RDI, argument.into())]), compared: None }
    }

    fn run(&mut self, mut ip: u64) -> Option<u64> {
        for _ in 0..MAX_STEPS {
            let bytes = (self.memory)(ip, LONGEST_INSTRUCTION);
            let instruction = Decoder::with_ip(64, &bytes, ip, DecoderOptions::NONE).decode();
            ip = instruction.next_ip();
            let operand = |index| self.operand(&instruction, index);
            match instruction.mnemonic() {
                Mnemonic::Ret => return self.register(Register::RAX),
                Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Push => {}
                Mnemonic::Pop => self.set(&instruction, None)?,
                Mnemonic::Mov => self.set(&instruction, operand(1))?,
                Mnemonic::Movsxd => self.set(&instruction, operand(1).map(|value| value as i32 as u64))?,
                Mnemonic::Lea => self.set(&instruction, self.address(&instruction, 1))?,
                Mnemonic::Add => {
                    let sum = operand(0)?.wrapping_add(operand(1)?);
                    self.set(&instruction, Some(sum))?;
                    self.compared = None;
                }
                Mnemonic::Cmp => self.compared = operand(0).zip(operand(1)),
                Mnemonic::Jmp => ip = operand(0)?,
                _ if instruction.is_jcc_short_or_near() => {
                    if self.holds(instruction.condition_code())? {
                        ip = operand(0)?;
                    }
                }
                _ => return None,
            }
        }
        None
    }

    fn holds(&self, condition: ConditionCode) -> Option<bool> {
        let (left, right) = self.compared?;
        Some(match condition {
            ConditionCode::a => left > right,
            ConditionCode::ae => left >= right,
            ConditionCode::b => left < right,
            ConditionCode::be => left <= right,
            ConditionCode::e => left == right,
            ConditionCode::ne => left != right,
            _ => return None,
        })
    }

    fn register(&self, register: Register) -> Option<u64> {
        let value = *self.registers.get(&register.full_register())?;
        (register.is_gpr64().then_some(value)).or(register.is_gpr32().then_some(value & 0xffff_ffff))
    }

    fn set(&mut self, instruction: &Instruction, value: Option<u64>) -> Option<()> {
        let register = instruction.op0_register();
        match value {
            _ if !register.is_gpr64() && !register.is_gpr32() => return None,
            Some(value) if register.is_gpr32() => {
                self.registers.insert(register.full_register(), value & 0xffff_ffff)
            }
            Some(value) => self.registers.insert(register, value),
            None => self.registers.remove(&register.full_register()),
        };
        Some(())
    }

    fn address(&self, instruction: &Instruction, index: u32) -> Option<u64> {
        instruction.virtual_address(index, 0, |register, _, _| match register {
            Register::DS | Register::SS | Register::CS => Some(0),
            _ => self.register(register),
        })
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Option<u64> {
        match instruction.op_kind(index) {
            OpKind::Register => self.register(instruction.op_register(index)),
            OpKind::NearBranch64 => Some(instruction.near_branch64()),
            OpKind::Memory => {
                let size = instruction.memory_size().size();
                let bytes = (self.memory)(self.address(instruction, index)?, size as u64);
                let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
                (size <= 8 && bytes.len() == size).then_some(value)
            }
            _ => instruction.try_immediate(index).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(image: &[u8], argument: u32) -> Option<u64> {
        let memory = |address: u64, size: u64| {
            image.iter().skip(address as usize).take(size as usize).copied().collect()
        };
        Machine::new(memory, argument).run(0)
    }

    #[test]
    fn follows_a_table_of_offsets() {
        let image = [
            &[0x83, 0xff, 0x01][..],                     // cmp edi, 1
            &[0x77, 0x0f],                               // ja default
            &[0x48, 0x8d, 0x15, 0x0e, 0x00, 0x00, 0x00], // lea rdx, [table]
            &[0x48, 0x63, 0x04, 0xba],                   // movsxd rax, [rdx + rdi * 4]
            &[0x48, 0x01, 0xd0, 0xc3],                   // add rax, rdx; ret
            &[0xb8, 0x63, 0x00, 0x00, 0x00, 0xc3],       // default: mov eax, 99; ret
            &100_i32.to_le_bytes(),                      // table, at 26
            &(-6_i32).to_le_bytes(),
        ]
        .concat();
        assert_eq!([0, 1, 2].map(|argument| run(&image, argument)), [Some(126), Some(20), Some(99)]);
    }

    #[test]
    fn gives_up_on_loops_and_unknown_values() {
        assert_eq!(run(&[0xeb, 0xfe], 0), None);
        assert_eq!(run(&[0x48, 0x89, 0xf0, 0xc3], 0), None);
    }
}
