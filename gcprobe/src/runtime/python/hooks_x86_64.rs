//! Where a collection begins and ends.
//!
//! Finalisers run inside one, and may switch stacks or end the thread, so there is no return probe.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, Register};
use memchr::memmem;

use crate::{
    binary::{Binary, Code, Keep, Spot, Symbol, SymbolKind, Table},
    runtime::Hook,
};

pub const COLLECTION_ENDS: u8 = 0;
pub const COLLECTION_BEGINS: u8 = 1;

/// The second does the work in the first releases of 3.14, and only calls the first in others.
const FUNCTIONS: [&str; 2] = ["gc_collect_main", "_PyGC_Collect"];
/// Of `cmpw $0`, `movzwl` and `lea`: the opcode, how far on the address is, and the end that it is relative to.
const SEMAPHORE_READS: [(&[u8], usize, u64); 3] =
    [(b"\x66\x83\x3d", 3, 8), (b"\x0f\xb7", 3, 7), (b"\x8d", 2, 6)];

#[derive(Clone)]
pub struct Collector {
    /// The ends come first, so that a collection which is seen to begin is seen whole.
    pub hooks: Vec<Hook>,
    pub code: Vec<Range<u64>>,
    /// Some of its calls only mark, and change no count.
    pub is_incremental: bool,
}

impl Collector {
    pub fn find(binary: &Binary) -> Option<Self> {
        Self::by_symbols(binary).or_else(|| Self::by_usdt(binary))
    }

    fn new(binary: &Binary, ends: Vec<Spot>, begins: Vec<Spot>, code: Vec<Range<u64>>) -> Option<Self> {
        if ends.is_empty() || begins.is_empty() {
            return None;
        }
        let ends = ends.into_iter().map(|spot| Hook::on(binary, spot, COLLECTION_ENDS, 0));
        let begins = begins.into_iter().map(|spot| Hook::on(binary, spot, COLLECTION_BEGINS, 0));
        Some(Self { hooks: ends.chain(begins).collect::<Option<_>>()?, code, is_incremental: false })
    }

    fn by_symbols(binary: &Binary) -> Option<Self> {
        // With whether it is a piece that the compiler split off.
        let mut found: [Vec<(Symbol, bool)>; 2] = Default::default();
        binary.for_each_symbol(Table::Full, |name, symbol| {
            let mut parts = name.split(|&byte| byte == b'.');
            let function = parts.next().unwrap_or_default();
            if let Some(index) = FUNCTIONS.iter().position(|wanted| wanted.as_bytes() == function)
                && symbol.kind == SymbolKind::Function
                && found[index].len() < 16
                && found[index].iter().all(|(known, _)| known.address != symbol.address)
            {
                found[index].push((symbol, parts.any(|part| part == b"cold" || part == b"part")));
            }
        });
        let (index, pieces) = found.into_iter().enumerate().find(|(_, pieces)| !pieces.is_empty())?;
        let entries = pieces.iter().filter(|(_, is_split)| !is_split);
        let begins = entries.map(|&(entry, _)| Code::of(binary, entry).entry_spot(Keep::Nothing)).collect();
        let ends = pieces.iter().flat_map(|&(piece, _)| exits(&Code::of(binary, piece))).collect();
        let code = pieces.iter().map(|(piece, _)| piece.range()).collect();
        Some(Self { is_incremental: index == 1, ..Self::new(binary, ends, begins, code)? })
    }

    /// The hooks go on the branches that test the probes' semaphores, which therefore stay as they are.
    fn by_usdt(binary: &Binary) -> Option<Self> {
        let semaphores = ["gc__done", "gc__start"].map(|name| binary.usdt_semaphore("python", name));
        let (done, start) = semaphores[0].zip(semaphores[1])?;
        let (range, text) = binary.section(".text")?;
        let [ends, begins] = [done, start].map(|semaphore| {
            let reads = SEMAPHORE_READS.iter().flat_map(|&(opcode, operand, length)| {
                let (text, base) = (&text, range.start);
                memmem::find_iter(text, opcode).filter_map(move |offset| {
                    let distance = i32::from_le_bytes(*text.get(offset + operand..)?.first_chunk()?);
                    let end = base.wrapping_add(offset as u64 + length);
                    (end.wrapping_add_signed(distance.into()) == semaphore).then_some(end)
                })
            });
            let branch = |address| {
                let code = Code::of(binary, Symbol { kind: SymbolKind::Function, address, size: 64 });
                code.instructions().find(Instruction::is_jcc_short_or_near).map(|branch| Spot::of(&branch))
            };
            reads.take(16).filter_map(branch).collect::<Vec<_>>()
        });
        let code = begins.iter().filter_map(|spot| binary.function_around(spot.address)).collect();
        Self::new(binary, ends, begins, code)
    }
}

/// The branch that checks the stack's guard is the last before each return, and is cheap to probe.
fn exits(code: &Code) -> Vec<Spot> {
    let instructions: Vec<Instruction> = code.instructions().collect();
    let checks_guard = |check: &Instruction| {
        matches!(check.mnemonic(), Mnemonic::Sub | Mnemonic::Xor | Mnemonic::Cmp)
            && check.segment_prefix() == Register::FS
            && check.memory_displacement64() == 0x28
    };
    let checks = instructions
        .array_windows()
        .filter(|[check, next]| checks_guard(check) && next.is_jcc_short_or_near());
    let guards: Vec<Spot> = checks.map(|[_, branch]| Spot::of(branch)).collect();
    if guards.is_empty() { code.returns().collect() } else { guards }
}
