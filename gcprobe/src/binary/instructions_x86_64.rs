//! What the instructions that compilers use for simple accessors do. Any other ends the emulation.

use iced_x86::{ConditionCode, Instruction, Mnemonic as M, Register};

use super::machine_x86_64::{Flags, Machine, mask, sign_extended, width};

/// For one that does not branch.
pub fn execute(machine: &mut Machine, instruction: &Instruction) -> Option<()> {
    let value = match instruction.mnemonic() {
        M::Nop | M::Endbr64 => return Some(()),
        M::Push => {
            // Compilers push any register to align the stack.
            let value = machine.operand(instruction, 0).unwrap_or(0);
            return machine.push(value);
        }
        M::Pop => machine.pop()?,
        M::Leave => {
            machine.set_register(Register::RSP, machine.register(Register::RBP)?)?;
            let saved = machine.pop()?;
            return machine.set_register(Register::RBP, saved);
        }
        M::Mov | M::Movzx => machine.operand(instruction, 1)?,
        M::Movsx | M::Movsxd => sign_extended(machine.operand(instruction, 1)?, width(instruction, 1)),
        M::Cdqe => {
            return machine.set_register(Register::RAX, sign_extended(machine.register(Register::EAX)?, 4));
        }
        M::Lea => machine.address(instruction, 1)?,
        M::Not => !machine.operand(instruction, 0)?,
        M::Xchg => {
            let (left, right) = (machine.operand(instruction, 0)?, machine.operand(instruction, 1)?);
            machine.set(instruction, 1, left)?;
            right
        }
        M::Mul if width(instruction, 0) == 8 => {
            let product =
                u128::from(machine.operand(instruction, 0)?) * u128::from(machine.register(Register::RAX)?);
            machine.set_register(Register::RDX, (product >> 64) as u64)?;
            return machine.set_register(Register::RAX, product as u64);
        }
        M::Imul if instruction.op_count() > 1 => {
            let last = instruction.op_count() - 1;
            machine.operand(instruction, last - 1)?.wrapping_mul(machine.operand(instruction, last)?)
        }
        M::Bt => {
            let bit = machine.operand(instruction, 1)? % (8 * width(instruction, 0).max(1) as u64);
            machine.flags.carry = machine.operand(instruction, 0)? >> bit & 1 != 0;
            return Some(());
        }
        _ if instruction.condition_code() != ConditionCode::None => {
            let holds = machine.holds(instruction.condition_code())?;
            match instruction.op_count() {
                1 => holds.into(),
                _ => machine.operand(instruction, holds.into())?,
            }
        }
        _ if (0..instruction.op_count()).any(|index| width(instruction, index) == 16) => {
            return on_vectors(machine, instruction);
        }
        _ => return calculate(machine, instruction),
    };
    machine.set(instruction, 0, value)
}

/// Those that set the flags.
fn calculate(machine: &mut Machine, instruction: &Instruction) -> Option<()> {
    let (mnemonic, bytes) = (instruction.mnemonic(), width(instruction, 0));
    let is_zeroing = matches!(mnemonic, M::Xor | M::Sub | M::Sbb)
        && instruction.op0_register() != Register::None
        && instruction.op0_register() == instruction.op1_register();
    let (left, right) = match mnemonic {
        _ if is_zeroing => (0, 0),
        M::Inc | M::Dec => (machine.operand(instruction, 0)?, 1),
        M::Neg => (0, machine.operand(instruction, 0)?),
        _ => (machine.operand(instruction, 0)?, machine.operand(instruction, 1)? & mask(bytes)),
    };
    let is_negative = |value: u64| (sign_extended(value, bytes) as i64) < 0;
    let carried = u128::from(matches!(mnemonic, M::Adc | M::Sbb) && machine.flags.carry);
    let places = right as u32 & if bytes == 8 { 63 } else { 31 };
    let (value, carry, may_overflow) = match mnemonic {
        M::Add | M::Adc | M::Inc => {
            let sum = u128::from(left) + u128::from(right) + carried;
            (sum as u64, sum > mask(bytes).into(), is_negative(left) == is_negative(right))
        }
        M::Sub | M::Sbb | M::Cmp | M::Dec | M::Neg => {
            let taken = u128::from(right) + carried;
            (left.wrapping_sub(taken as u64), taken > left.into(), is_negative(left) != is_negative(right))
        }
        M::And | M::Test => (left & right, false, false),
        M::Or => (left | right, false, false),
        M::Xor => (left ^ right, false, false),
        M::Shl | M::Sal | M::Shr | M::Sar if places == 0 => return machine.set(instruction, 0, left),
        M::Shl | M::Sal => (left << places, is_negative(left << (places - 1)), false),
        M::Shr => (left >> places, left >> (places - 1) & 1 != 0, false),
        M::Sar => {
            ((sign_extended(left, bytes) as i64 >> places) as u64, left >> (places - 1) & 1 != 0, false)
        }
        _ => return None,
    };
    machine.flags = Flags {
        zero: value & mask(bytes) == 0,
        sign: is_negative(value),
        carry: if matches!(mnemonic, M::Inc | M::Dec) { machine.flags.carry } else { carry },
        overflow: may_overflow && is_negative(value) != is_negative(left),
    };
    if matches!(mnemonic, M::Cmp | M::Test) { Some(()) } else { machine.set(instruction, 0, value) }
}

/// Compilers move and add pairs of words with these.
fn on_vectors(machine: &mut Machine, instruction: &Instruction) -> Option<()> {
    let pair = |low: u128, high: u128| u128::from(low as u64) | high << 64;
    let (mnemonic, right) = (instruction.mnemonic(), machine.vector(instruction, 1)?);
    let mut left = || machine.vector(instruction, 0);
    let value = match mnemonic {
        M::Movdqa | M::Movdqu | M::Movaps | M::Movups => right,
        M::Movq => pair(right, 0),
        M::Movhps if width(instruction, 0) == 8 => right >> 64,
        M::Movhps | M::Punpcklqdq => pair(left()?, right),
        M::Movhlps => pair(right >> 64, left()? >> 64),
        M::Pxor | M::Xorps => left()? ^ right,
        M::Paddq => left().map(|left| pair(left.wrapping_add(right), (left >> 64) + (right >> 64)))?,
        M::Psrldq => left()?.checked_shr(8 * right as u32).unwrap_or(0),
        _ => return None,
    };
    machine.set_vector(instruction, value)
}
