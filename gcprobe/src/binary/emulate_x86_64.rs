//! Works out what a small function returns, without running it in the process.
//!
//! Its code comes from the file and its data from wherever the caller likes, such as an earlier copy.

use std::sync::Arc;

use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Register};

use super::{
    Binary, SymbolKind, Table,
    instructions_x86_64::execute,
    machine_x86_64::{Machine, Words, World},
};

const MOST_STEPS: usize = 5000;
const MOST_DECODED: usize = 1 << 14;
const LONGEST_INSTRUCTION: u64 = 15;

/// How a file's code reaches the functions that have public names.
#[derive(Default)]
pub struct Linkage {
    /// By the slots that the loader fills, with their addresses if the file defines them.
    slots: HashMap<u64, (Arc<str>, Option<u64>)>,
    /// The file's own, which it may also call directly.
    entries: HashMap<u64, Arc<str>>,
}

impl Linkage {
    pub fn of(binary: &Binary) -> Self {
        let mut linkage = Self::default();
        let mut by_index = HashMap::default();
        binary.for_each_numbered_symbol(Table::Dynamic, |index, name, symbol| {
            let name: Arc<str> = String::from_utf8_lossy(name).into();
            let own = (symbol.kind == SymbolKind::Function).then_some(symbol.address);
            linkage.entries.extend(own.map(|address| (address, name.clone())));
            by_index.insert(index, (name, own));
        });
        for (_, relocations) in [".rela.dyn", ".rela.plt"].iter().filter_map(|name| binary.section(name)) {
            let slots = relocations.chunks_exact(24).map(bytemuck::pod_read_unaligned::<[u64; 3]>);
            let named =
                |[slot, info, _]: [u64; 3]| Some((slot, by_index.get(&((info >> 32) as usize))?.clone()));
            linkage.slots.extend(slots.filter_map(named));
        }
        linkage
    }
}

/// For one process, which has loaded the file at `bias`.
pub struct Emulator {
    binary: Arc<Binary>,
    linkage: Arc<Linkage>,
    bias: u64,
    decoded: HashMap<u64, Instruction>,
}

impl Emulator {
    pub fn new(binary: Arc<Binary>, linkage: Arc<Linkage>, bias: u64) -> Self {
        Self { binary, linkage, bias, decoded: HashMap::default() }
    }

    /// `function` is the file's own address. Gives its result, which is `None` as soon as it does anything
    /// unknown, and what it wrote outside its stack.
    pub fn call(&mut self, function: u64, arguments: &[u64], world: &mut dyn World) -> (Option<u64>, Words) {
        let Self { binary, linkage, bias, decoded } = self;
        if decoded.len() > MOST_DECODED {
            decoded.clear();
        }
        let fetch = |ip: u64| {
            *decoded
                .entry(ip)
                .or_insert_with(|| decode(&binary.read(ip.wrapping_sub(*bias), LONGEST_INSTRUCTION), ip))
        };
        let mut machine = Machine::new(world, arguments);
        (run(&mut machine, function.wrapping_add(*bias), fetch, linkage, *bias), machine.written)
    }
}

/// A world of constants.
struct Image<Read>(Read);

impl<Read: Fn(u64, u64) -> Vec<u8>> World for Image<Read> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let bytes = self.0(address, 8);
        (!bytes.is_empty()).then(|| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    }
}

/// The result of `function(argument)` by the file alone, for such as a compiled `switch` over an enum.
pub fn evaluate(binary: &Binary, function: u64, argument: u32) -> Option<u64> {
    evaluate_in(|address, size| binary.read(address, size), function, argument)
}

fn evaluate_in(read: impl Fn(u64, u64) -> Vec<u8>, function: u64, argument: u32) -> Option<u64> {
    let fetch = |ip| decode(&read(ip, LONGEST_INSTRUCTION), ip);
    run(&mut Machine::new(&mut Image(&read), &[argument.into()]), function, fetch, &Linkage::default(), 0)
}

fn decode(bytes: &[u8], ip: u64) -> Instruction {
    Decoder::with_ip(64, bytes, ip, DecoderOptions::NONE).decode()
}

fn run(
    machine: &mut Machine,
    mut ip: u64,
    mut fetch: impl FnMut(u64) -> Instruction,
    linkage: &Linkage,
    bias: u64,
) -> Option<u64> {
    for _ in 0..MOST_STEPS {
        let instruction = fetch(ip);
        ip = instruction.next_ip();
        let flow = instruction.flow_control();
        if matches!(flow, FlowControl::Call | FlowControl::IndirectCall) {
            machine.push(ip)?;
        }
        let slot = instruction.ip_rel_memory_address().wrapping_sub(bias);
        let target = match flow {
            FlowControl::Next => {
                let done = execute(machine, &instruction);
                done.or_else(|| {
                    tracing::trace!(
                        "cannot emulate {:?} before {:#x}",
                        instruction.code(),
                        ip.wrapping_sub(bias)
                    );
                    None
                })?;
                continue;
            }
            FlowControl::ConditionalBranch if machine.holds(instruction.condition_code())? => {
                Some(instruction.near_branch64())
            }
            FlowControl::ConditionalBranch => continue,
            FlowControl::Return => None,
            FlowControl::Call
            | FlowControl::IndirectCall
            | FlowControl::UnconditionalBranch
            | FlowControl::IndirectBranch => {
                let (name, own) =
                    match linkage.slots.get(&slot).filter(|_| instruction.is_ip_rel_memory_operand()) {
                        Some((name, own)) => (Some(name), *own),
                        None => {
                            let own = machine.operand(&instruction, 0)?.wrapping_sub(bias);
                            (linkage.entries.get(&own), Some(own))
                        }
                    };
                let arguments = [Register::RDI, Register::RSI, Register::RDX]
                    .map(|one| machine.register(one).unwrap_or(0));
                match name.and_then(|name| machine.world.call(name, arguments)) {
                    Some(result) => machine.set_register(Register::RAX, result).map(|()| None)?,
                    None => Some(own?.wrapping_add(bias)),
                }
            }
            _ => return None,
        };
        ip = target.or_else(|| machine.pop())?;
        if ip == 0 && target.is_none() {
            return machine.register(Register::RAX);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    fn run(image: &[u8], argument: u32) -> Option<u64> {
        let memory = |address: u64, size: u64| {
            image.iter().skip(address as usize).take(size as usize).copied().collect()
        };
        evaluate_in(memory, 0, argument)
    }

    #[test]
    fn calls_functions_and_compares_with_signs() {
        let image = [
            &[0xe8, 0x09, 0x00, 0x00, 0x00][..], // call lessen
            &[0x31, 0xc0],                       // xor eax, eax
            &[0x83, 0xff, 0x01],                 // cmp edi, 1
            &[0x0f, 0x9c, 0xc0, 0xc3],           // setl al; ret
            &[0x83, 0xef, 0x05, 0xc3],           // lessen: sub edi, 5; ret
        ]
        .concat();
        assert_eq!([0, 5, 6, 1 << 31].map(|argument| run(&image, argument)), [1, 1, 0, 0].map(Some));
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

    #[test]
    fn fuzz_the_emulator() {
        let image = [
            &[0x53, 0x48, 0x89, 0xf8][..],   // push rbx; mov rax, rdi
            &[0x48, 0xc1, 0xe0, 0x03],       // shl rax, 3
            &[0x66, 0x48, 0x0f, 0x6e, 0xc0], // movq xmm0, rax
            &[0x66, 0x0f, 0x73, 0xd8, 0x02], // psrldq xmm0, 2
            &[0x0f, 0x11, 0x44, 0x24, 0xf0], // movups [rsp - 16], xmm0
            &[0x48, 0x0f, 0xa3, 0xf8],       // bt rax, rdi
            &[0x13, 0x44, 0x24, 0xf5],       // adc eax, [rsp - 11]
            &[0x74, 0x00, 0x5b, 0xc3],       // je next; pop rbx; ret
        ]
        .concat();
        fuzz::run("emulator", 20_000, |random| {
            let image = if random.bool() {
                fuzz::garbled(random, &image)
            } else {
                (0..24).map(|_| random.u8(..)).collect()
            };
            run(&image, fuzz::number(random) as u32).is_some()
        });
    }
}
