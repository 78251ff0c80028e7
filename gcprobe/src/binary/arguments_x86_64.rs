//! Follows a function's arguments from register to register, up to where it is cheap to probe.

use gcprobe_common::{Path, Register};
use iced_x86::{InstructionInfoFactory, Mnemonic, OpKind, Register as Decoded};

use super::{Code, Keep, Spot, code_x86_64::written_registers};

/// Those that a function may use without saving them, the arguments first.
const SCRATCH: [(Decoded, Register); 9] = [
    (Decoded::RDI, Register::Rdi),
    (Decoded::RSI, Register::Rsi),
    (Decoded::RDX, Register::Rdx),
    (Decoded::RCX, Register::Rcx),
    (Decoded::R8, Register::R8),
    (Decoded::R9, Register::R9),
    (Decoded::RAX, Register::Rax),
    (Decoded::R10, Register::R10),
    (Decoded::R11, Register::R11),
];

impl Code {
    /// A spot near the entry, and where each of these arguments is found there.
    pub fn spot_with_arguments<const N: usize>(
        &self,
        wanted: [Option<usize>; N],
    ) -> (Spot, [Option<Path>; N]) {
        let (spot, mut factory) = (self.entry_spot(Keep::Nothing), InstructionInfoFactory::new());
        let index = |register| SCRATCH.iter().position(|&(scratch, _)| scratch == register);
        let mut held: [Option<usize>; SCRATCH.len()] = std::array::from_fn(Some);
        for instruction in self.instructions().take_while(|instruction| instruction.ip() < spot.address) {
            let is_copy = instruction.mnemonic() == Mnemonic::Mov
                && [instruction.op0_kind(), instruction.op1_kind()] == [OpKind::Register; 2];
            let copied =
                index(instruction.op1_register()).filter(|_| is_copy).and_then(|source| held[source]);
            for written in written_registers(&mut factory, &instruction).filter_map(index) {
                held[written] = copied;
            }
        }
        let find =
            |argument| Some(Path::register(SCRATCH[held.iter().position(|&now| now == Some(argument))?].1));
        if wanted.into_iter().flatten().all(|argument| find(argument).is_some()) {
            (spot, wanted.map(|argument| find(argument?)))
        } else {
            (self.stepped_entry(), wanted.map(|argument| argument.map(Path::argument)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RDI_TO_RAX: &[u8] = &[0x48, 0x89, 0xf8];
    const RSI_TO_RDI: &[u8] = &[0x48, 0x89, 0xf7];
    const ESI_TO_EDI: &[u8] = &[0x89, 0xf7];
    const ZERO_ESI: &[u8] = &[0x31, 0xf6];
    const PUSH_RBX: &[u8] = &[0x53];

    fn assert_found(parts: &[&[u8]], argument: usize, emulated: bool, register: Register) {
        let (spot, [path]) = Code::at(0x1000, parts.concat()).spot_with_arguments([Some(argument)]);
        assert_eq!((spot.emulated, spot.address > 0x1000), (emulated, emulated));
        assert_eq!(bytemuck::bytes_of(&path.unwrap()), bytemuck::bytes_of(&Path::register(register)));
    }

    #[test]
    fn an_argument_is_read_where_it_was_moved() {
        let shifting = [RDI_TO_RAX, RSI_TO_RDI, ZERO_ESI, PUSH_RBX];
        assert_found(&shifting, 0, true, Register::Rax);
        assert_found(&shifting, 1, true, Register::Rdi);
        assert_found(&shifting, 2, true, Register::Rdx);
    }

    #[test]
    fn one_that_is_lost_or_cut_is_read_at_the_entry() {
        assert_found(&[RSI_TO_RDI, PUSH_RBX], 0, false, Register::Rdi);
        assert_found(&[ESI_TO_EDI, ZERO_ESI, PUSH_RBX], 1, false, Register::Rsi);
    }
}
