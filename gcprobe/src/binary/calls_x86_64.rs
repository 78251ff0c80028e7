//! Finds the calls of a function in a whole file, and the constants that they pass.
//!
//! A probe on a call is emulated, and fires only for that caller.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
};

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::{
    Binary, Code, Spot, Symbol, SymbolKind,
    code_x86_64::{is_emulated, jump_target},
};

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const MOST_SITES: usize = 1 << 14;
/// The encodings of an `.eh_frame_hdr` whose table holds 32-bit offsets from its start.
const SORTED_TABLE: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// A call, or a jump that ends its function.
#[derive(Clone, Copy, Debug)]
pub struct CallSite {
    pub callee: u64,
    pub spot: Spot,
    /// Where the calling function starts.
    pub caller: u64,
    /// The calling function's code after the call.
    pub rest: Symbol,
    /// The first two arguments, where they are the same on every path.
    pub arguments: [Option<u64>; 2],
}

pub fn call_sites(binary: &Binary, callees: &[u64]) -> Vec<CallSite> {
    let (Some((text, bytes)), Some(starts)) = (binary.section(".text"), function_starts(binary)) else {
        return Vec::new();
    };
    // Bytes that look like such a call only choose the functions to decode.
    let leads_to_callee = |&at: &usize| {
        let distance = bytes.get(at + 1..).and_then(<[u8]>::first_chunk).copied().map(i32::from_le_bytes);
        let next = text.start.wrapping_add(at as u64 + 5);
        distance.is_some_and(|distance| callees.contains(&next.wrapping_add_signed(distance.into())))
    };
    let function_at = |at: usize| around(&starts, text.start.wrapping_add(at as u64), text.end);
    let functions: BTreeSet<_> =
        memchr::memchr2_iter(CALL, JUMP, &bytes).filter(leads_to_callee).filter_map(function_at).collect();
    let sites_in = |(start, end)| sites_of(&Code::of(binary, extent(start, end)), start, end, callees);
    functions.into_iter().flat_map(sites_in).take(MOST_SITES).collect()
}

impl Binary {
    /// Also in a stripped file.
    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        around(&function_starts(self)?, address, self.section_range(".text")?.end)
            .map(|(start, end)| start..end)
    }
}

fn around(starts: &[u64], address: u64, end_of_last: u64) -> Option<(u64, u64)> {
    let after = starts.partition_point(|&start| start <= address);
    Some((*starts.get(after.checked_sub(1)?)?, starts.get(after).copied().unwrap_or(end_of_last)))
}

fn extent(address: u64, end: u64) -> Symbol {
    Symbol { kind: SymbolKind::Function, address, size: end.saturating_sub(address) }
}

/// From the unwind table's index, which has the local functions of a stripped file too.
fn function_starts(binary: &Binary) -> Option<Vec<u64>> {
    let (range, header) = binary.section(".eh_frame_hdr")?;
    let entries = header.strip_prefix(&SORTED_TABLE)?.get(8..)?.chunks_exact(8);
    let start = |[offset, _]: [i32; 2]| range.start.wrapping_add_signed(offset.into());
    // Functions that overlap would have the same code decoded again and again.
    Some(entries.map(bytemuck::pod_read_unaligned).map(start).collect::<Vec<_>>())
        .filter(|starts| starts.is_sorted())
}

fn sites_of(code: &Code, caller: u64, end: u64, callees: &[u64]) -> Vec<CallSite> {
    let labels: HashSet<u64> = code.instructions().filter_map(|jump| jump_target(&jump)).collect();
    let (mut factory, mut known, mut sites) = (InstructionInfoFactory::new(), HashMap::new(), Vec::new());
    for instruction in code.instructions() {
        if labels.contains(&instruction.ip()) {
            known.clear();
        }
        if !matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch) {
            let callee = instruction.near_branch_target();
            sites.extend(callees.contains(&callee).then(|| CallSite {
                callee,
                spot: Spot { address: instruction.ip(), emulated: is_emulated(&instruction) },
                caller,
                rest: extent(instruction.next_ip(), end),
                arguments: [Register::RDI, Register::RSI].map(|register| known.get(&register).copied()),
            }));
            known.clear();
        }
        let value = constant(&instruction, &known);
        for used in factory.info(&instruction).used_registers() {
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                known.remove(&used.register().full_register());
            }
        }
        known.extend(value.map(|value| (instruction.op0_register().full_register(), value)));
    }
    sites
}

/// What the instruction puts into its register.
fn constant(instruction: &Instruction, known: &HashMap<Register, u64>) -> Option<u64> {
    if instruction.op_count() != 2 || instruction.op0_register().size() < 4 {
        return None;
    }
    match (instruction.mnemonic(), instruction.op1_kind()) {
        (Mnemonic::Mov, OpKind::Register) => known.get(&instruction.op1_register().full_register()).copied(),
        (Mnemonic::Mov, _) => instruction.try_immediate(1).ok(),
        (Mnemonic::Xor, _) if instruction.op0_register() == instruction.op1_register() => Some(0),
        (Mnemonic::Lea, _) if instruction.is_ip_rel_memory_operand() => {
            Some(instruction.ip_rel_memory_address())
        }
        _ => None,
    }
}

impl Code {
    pub fn returns(&self) -> impl Iterator<Item = Spot> {
        let returns =
            self.instructions().filter(|instruction| instruction.flow_control() == FlowControl::Return);
        returns.map(|instruction| Spot { address: instruction.ip(), emulated: false })
    }

    /// The offsets at which it reads `bytes` bytes through a pointer, as it does a structure's fields.
    pub fn fields_read(&self, bytes: usize) -> impl Iterator<Item = u64> {
        let is_field = move |instruction: &Instruction| {
            instruction.op1_kind() == OpKind::Memory
                && instruction.memory_size().size() == bytes
                && !matches!(instruction.memory_base(), Register::None | Register::RIP | Register::RSP)
        };
        self.instructions().filter(is_field).map(|instruction| instruction.memory_displacement64())
    }
}
