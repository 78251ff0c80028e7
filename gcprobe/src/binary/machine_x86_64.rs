//! The registers and memory of an emulated thread. What it writes stays here.

use foldhash::HashMap;
use iced_x86::{ConditionCode, Instruction, OpKind, Register};

/// No process has memory at these.
pub const THREAD_POINTER: u64 = 0x7fff_0000_0000_0000;
const STACK: u64 = 0x7ffe_0000_0000_0000;
const STACK_WORDS: usize = 256;

/// All that lies outside the emulated code.
pub trait World {
    /// The address is a multiple of eight.
    fn word(&mut self, address: u64) -> Option<u64>;

    /// Stands in for a function, or gives `None` to have its own code run.
    fn call(&mut self, _name: &str, _arguments: [u64; 3]) -> Option<u64> {
        None
    }
}

#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub zero: bool,
    pub sign: bool,
    pub carry: bool,
    pub overflow: bool,
}

/// Words by their address.
pub type Words = HashMap<u64, u64>;

pub struct Machine<'a> {
    pub world: &'a mut dyn World,
    pub written: Words,
    pub flags: Flags,
    /// `None` for one that the caller left undefined.
    registers: [Option<u64>; 16],
    vectors: [u128; 16],
    stack: [u64; STACK_WORDS],
}

pub fn mask(bytes: usize) -> u64 {
    u64::MAX >> (64 - 8 * bytes.clamp(1, 8))
}

pub fn sign_extended(value: u64, bytes: usize) -> u64 {
    let unused = 64 - 8 * bytes.clamp(1, 8);
    ((value << unused) as i64 >> unused) as u64
}

impl<'a> Machine<'a> {
    pub fn new(world: &'a mut dyn World, arguments: &[u64]) -> Self {
        use Register::{R12, R13, R14, R15, RBP, RBX, RDI, RDX, RSI, RSP};
        let mut registers = [None; 16];
        let kept = [RBX, RBP, R12, R13, R14, R15].map(|register| (register, 0));
        // The word there is the return address, zero.
        let stack = (RSP, STACK + 8 * (STACK_WORDS as u64 - 1));
        for (register, value) in
            [RDI, RSI, RDX].into_iter().zip(arguments.iter().copied()).chain(kept).chain([stack])
        {
            registers[register.number()] = Some(value);
        }
        let (written, flags) = Default::default();
        Self { world, written, flags, registers, vectors: [0; 16], stack: [0; STACK_WORDS] }
    }

    pub fn register(&self, register: Register) -> Option<u64> {
        let (index, shift) = place(register)?;
        Some(self.registers[index]? >> shift & mask(register.size()))
    }

    pub fn set_register(&mut self, register: Register, value: u64) -> Option<()> {
        let ((index, shift), bits) = (place(register)?, mask(register.size()));
        let kept =
            if register.size() < 4 { self.registers[index].unwrap_or(0) & !(bits << shift) } else { 0 };
        self.registers[index] = Some(kept | (value & bits) << shift);
        Some(())
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        let on_stack = self.stack.get((address.wrapping_sub(STACK) / 8) as usize);
        on_stack.or_else(|| self.written.get(&address)).copied().or_else(|| self.world.word(address))
    }

    pub fn load(&mut self, address: u64, bytes: usize) -> Option<u64> {
        let (first, within) = (address & !7, address as usize % 8);
        let next =
            if within + bytes > 8 { self.word(first.wrapping_add(8))? << (64 - 8 * within) } else { 0 };
        Some((self.word(first)? >> (8 * within) | next) & mask(bytes))
    }

    pub fn store(&mut self, address: u64, bytes: usize, value: u64) -> Option<()> {
        let (first, within) = (address & !7, address as usize % 8);
        if within + bytes > 8 {
            return None;
        }
        let kept = if bytes == 8 { 0 } else { self.word(first)? & !(mask(bytes) << (8 * within)) };
        let word = kept | (value & mask(bytes)) << (8 * within);
        match self.stack.get_mut((first.wrapping_sub(STACK) / 8) as usize) {
            Some(slot) => *slot = word,
            None => drop(self.written.insert(first, word)),
        }
        Some(())
    }

    pub fn push(&mut self, value: u64) -> Option<()> {
        let sp = self.register(Register::RSP)?.wrapping_sub(8);
        self.set_register(Register::RSP, sp)?;
        self.store(sp, 8, value)
    }

    pub fn pop(&mut self) -> Option<u64> {
        let sp = self.register(Register::RSP)?;
        self.set_register(Register::RSP, sp.wrapping_add(8))?;
        self.load(sp, 8)
    }

    pub fn address(&self, instruction: &Instruction, index: u32) -> Option<u64> {
        instruction.virtual_address(index, 0, |register, _, _| match register {
            Register::DS | Register::SS | Register::CS | Register::ES => Some(0),
            Register::FS => Some(THREAD_POINTER),
            _ => self.register(register),
        })
    }

    pub fn operand(&mut self, instruction: &Instruction, index: u32) -> Option<u64> {
        match instruction.op_kind(index) {
            OpKind::Register => self.register(instruction.op_register(index)),
            OpKind::NearBranch64 => Some(instruction.near_branch64()),
            OpKind::Memory => self.load(self.address(instruction, index)?, width(instruction, index).min(8)),
            _ => instruction.try_immediate(index).ok(),
        }
    }

    pub fn set(&mut self, instruction: &Instruction, index: u32, value: u64) -> Option<()> {
        match instruction.op_kind(index) {
            OpKind::Register => self.set_register(instruction.op_register(index), value),
            _ => self.store(self.address(instruction, index)?, width(instruction, index).min(8), value),
        }
    }

    /// An operand of an SSE instruction.
    pub fn vector(&mut self, instruction: &Instruction, index: u32) -> Option<u128> {
        match instruction.op_kind(index) {
            _ if width(instruction, index) != 16 => self.operand(instruction, index).map(u128::from),
            OpKind::Register => self.vectors.get(instruction.op_register(index).number()).copied(),
            _ => {
                let address = self.address(instruction, index)?;
                Some(
                    u128::from(self.load(address, 8)?)
                        | u128::from(self.load(address.wrapping_add(8), 8)?) << 64,
                )
            }
        }
    }

    pub fn set_vector(&mut self, instruction: &Instruction, value: u128) -> Option<()> {
        match instruction.op_kind(0) {
            _ if width(instruction, 0) != 16 => self.set(instruction, 0, value as u64),
            OpKind::Register => {
                self.vectors.get_mut(instruction.op0_register().number()).map(|slot| *slot = value)
            }
            _ => {
                let address = self.address(instruction, 0)?;
                self.store(address, 8, value as u64)?;
                self.store(address.wrapping_add(8), 8, (value >> 64) as u64)
            }
        }
    }

    pub fn holds(&self, condition: ConditionCode) -> Option<bool> {
        let Flags { zero, sign, carry, overflow } = self.flags;
        Some(match condition {
            ConditionCode::a => !carry && !zero,
            ConditionCode::ae => !carry,
            ConditionCode::b => carry,
            ConditionCode::be => carry || zero,
            ConditionCode::e => zero,
            ConditionCode::ne => !zero,
            ConditionCode::g => !zero && sign == overflow,
            ConditionCode::ge => sign == overflow,
            ConditionCode::l => sign != overflow,
            ConditionCode::le => zero || sign != overflow,
            ConditionCode::s => sign,
            ConditionCode::ns => !sign,
            _ => return None,
        })
    }
}

/// In bytes; zero for a constant.
pub fn width(instruction: &Instruction, index: u32) -> usize {
    match instruction.op_kind(index) {
        OpKind::Register => instruction.op_register(index).size(),
        OpKind::Memory => instruction.memory_size().size(),
        _ => 0,
    }
}

/// The whole register's number, and the bit at which this part of it starts.
fn place(register: Register) -> Option<(usize, u32)> {
    let shift = if (Register::AH..=Register::BH).contains(&register) { 8 } else { 0 };
    register.is_gpr().then(|| (register.full_register().number(), shift))
}
