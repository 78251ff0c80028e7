//! The `pclntab`: each function's name, frame size, lines and inlined calls.

use std::{iter, ops::Range, sync::Arc};

use bytemuck::Pod;
use memchr::memmem;

use crate::{
    binary::{Binary, Symbol, SymbolKind},
    event::{Frame, Location},
};

/// What follows the magic number's first byte: its rest, padding, and the sizes of an instruction and a pointer.
const HEADER_TAIL: &[u8] = b"\xff\xff\xff\0\0\x01\x08";
const MAGIC_OF_1_18: u8 = 0xf0;
const MAGIC_OF_1_20: u8 = 0xf1;
const MOST_INLINED: usize = 64;
const LONGEST_NAME: usize = 1024;
/// Of one function's table of values.
const MOST_STEP_BYTES: usize = 1 << 20;
const INLINE_INDEX: usize = 2;
const INLINE_TREE: usize = 3;

/// Addresses are the file's own.
pub struct FunctionTable {
    binary: Arc<Binary>,
    bytes: Vec<u8>,
    is_of_1_18: bool,
    count: usize,
    /// Where the parts start in `bytes`.
    names: usize,
    units: usize,
    files: usize,
    values: usize,
    functions: usize,
    pub text: Range<u64>,
    /// What the offsets of the trees of inlined calls start from.
    /// `None` where its place in the module's record is unknown.
    function_data: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Function<'a> {
    table: &'a FunctionTable,
    record: usize,
    pub symbol: Symbol,
}

fn at<T: Pod>(bytes: &[u8], offset: usize) -> Option<T> {
    Some(bytemuck::pod_read_unaligned(bytes.get(offset..)?.get(..size_of::<T>())?))
}

impl FunctionTable {
    /// `minor` is the release of Go.
    pub fn read(binary: &Arc<Binary>, minor: Option<u32>) -> Option<Self> {
        // Another linker than Go's may merge it into the last of these.
        let sections = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];
        let (range, mut bytes) = sections.into_iter().find_map(|name| binary.section(name))?;
        let data = [".go.module", ".noptrdata"].into_iter().find_map(|name| binary.section(name))?.1;
        let candidates = memmem::find_iter(&bytes, HEADER_TAIL).filter_map(|found| found.checked_sub(1));
        let mut candidates =
            candidates.filter(|&start| matches!(bytes[start], MAGIC_OF_1_18 | MAGIC_OF_1_20)).take(8);
        // The module's record starts with the addresses of the header and of the names.
        let (start, header, module) = candidates.find_map(|start| {
            let (header, address) = (at::<[u64; 9]>(&bytes, start)?, range.start + start as u64);
            let pointers = [address, address.wrapping_add(header[4])];
            let module = at::<[u64; 44]>(&data, memmem::find(&data, bytemuck::bytes_of(&pointers))?)?;
            Some((start, header, module))
        })?;
        drop(candidates);
        bytes.drain(..start);
        let [_, count, _, _, names, units, files, values, functions] =
            header.map(|word| word as u32 as usize);
        let is_of_1_18 = bytes[0] == MAGIC_OF_1_18;
        (functions + 8 * count < bytes.len()).then(|| Self {
            binary: binary.clone(),
            bytes,
            is_of_1_18,
            count,
            names,
            units,
            files,
            values,
            functions,
            text: module[22]..module[23],
            function_data: match minor {
                _ if is_of_1_18 => Some(module[38]),
                Some(..=26) => Some(module[40]),
                Some(27) => Some(module[43]),
                _ => None,
            },
        })
    }

    pub fn knows_inlining(&self) -> bool {
        self.function_data.is_some()
    }

    fn number(&self, offset: usize) -> Option<usize> {
        at::<u32>(&self.bytes, offset).map(|number| number as usize)
    }

    fn string(&self, offset: usize) -> Option<&str> {
        let tail = self.bytes.get(offset..)?;
        let tail = &tail[..tail.len().min(LONGEST_NAME)];
        tail[..memchr::memchr(0, tail).unwrap_or(tail.len())].utf8_chunks().next().map(|chunk| chunk.valid())
    }

    fn function(&self, index: usize) -> Option<Function<'_>> {
        let [start, record, end] = at::<[u32; 3]>(&self.bytes, self.functions + 8 * index)?;
        let (address, size) = (self.text.start.checked_add(start.into())?, end.checked_sub(start)?.into());
        let symbol = Symbol { kind: SymbolKind::Function, address, size };
        Some(Function { table: self, record: self.functions + record as usize, symbol })
    }

    pub fn function_at(&self, address: u64) -> Option<Function<'_>> {
        let (entries, _) = self.bytes[self.functions..][..8 * self.count].as_chunks::<8>();
        let offset = u32::try_from(address.checked_sub(self.text.start)?).ok()?;
        let after = entries.partition_point(|entry| at::<u32>(entry, 0) <= Some(offset));
        let function = self.function(after.checked_sub(1)?)?;
        (address.checked_sub(function.symbol.address)? < function.symbol.size).then_some(function)
    }

    /// The first of each name, in the package `runtime`. A wrapper of the same name may follow it.
    pub fn runtime_functions<const N: usize>(&self, names: [&str; N]) -> [Option<Symbol>; N] {
        let mut found = [None; N];
        for function in (0..self.count).filter_map(|index| self.function(index)) {
            let name = function.name().and_then(|name| name.strip_prefix("runtime."));
            if let Some(index) = name.and_then(|name| names.iter().position(|&wanted| wanted == name)) {
                found[index].get_or_insert(function.symbol);
            }
        }
        found
    }
}

impl<'a> Function<'a> {
    const IS_ROOT: u8 = 1;
    const SWITCHES_STACKS: u8 = 2;

    /// One of the record's words of 32 bits.
    fn field(self, index: usize) -> Option<usize> {
        self.table.number(self.record + 4 * index)
    }

    /// The index of the last word of fixed place, which holds the flags and the number of data offsets.
    fn last_field(self) -> usize {
        if self.table.is_of_1_18 { 9 } else { 10 }
    }

    fn has(self, flag: u8) -> bool {
        self.field(self.last_field()).is_some_and(|word| (word >> 8) as u8 & flag != 0)
    }

    pub fn is_root(self) -> bool {
        self.has(Self::IS_ROOT)
    }

    pub fn switches_stacks(self) -> bool {
        self.has(Self::SWITCHES_STACKS)
    }

    pub fn name(self) -> Option<&'a str> {
        self.table.string(self.table.names + self.field(1)?)
    }

    /// Bytes between the stack pointer and the return address.
    pub fn frame_bytes(self, address: u64) -> Option<u64> {
        self.value(4, address).map(|bytes| bytes as u64)
    }

    /// `None` for a negative one too.
    fn value(self, field: usize, address: u64) -> Option<usize> {
        let steps =
            self.table.bytes.get(self.table.values + self.field(field).filter(|&offset| offset != 0)?..)?;
        value_at(steps, address.checked_sub(self.symbol.address)?)?.try_into().ok()
    }

    fn location(self, address: u64) -> Option<Location> {
        let table = self.table;
        let file = table.number(table.units + 4 * (self.field(8)? + self.value(5, address)?))?;
        let file = table.string(table.files + file)?.rsplit('/').next()?;
        Some(Location { file: file.into(), line: self.value(6, address)? as u32 })
    }

    /// The name of the innermost function that was inlined at an address, and an address in its caller.
    fn inlined(self, address: u64) -> Option<(&'a str, u64)> {
        let (table, first_list) = (self.table, self.last_field() + 1);
        let (lists, data) = (self.field(7)?, self.field(self.last_field())? >> 24);
        if lists <= INLINE_INDEX || data <= INLINE_TREE {
            return None;
        }
        let index = self.value(first_list + INLINE_INDEX, address)?;
        let (size, name_offset) = if table.is_of_1_18 { (20, 12) } else { (16, 4) };
        let offset = self.field(first_list + lists + INLINE_TREE)? + size * index + name_offset;
        let [name, parent] =
            at::<[u32; 2]>(&table.binary.read(table.function_data?.checked_add(offset as u64)?, 8), 0)?;
        Some((table.string(table.names + name as usize)?, self.symbol.address.checked_add(parent.into())?))
    }

    /// The innermost first.
    pub fn frames(self, mut address: u64) -> Vec<Frame> {
        let frame = |name: &str, address| Frame {
            name: name.into(),
            location: self.location(address),
            managed: true,
        };
        let mut frames = Vec::new();
        while frames.len() < MOST_INLINED
            && let Some((name, parent)) = self.inlined(address)
        {
            frames.push(frame(name, address));
            address = parent;
        }
        frames.extend(self.name().map(|name| frame(name, address)));
        frames
    }
}

/// Steps are pairs of varints: a zigzag change of the value, and for how many bytes of code it holds.
fn value_at(steps: &[u8], offset: u64) -> Option<i32> {
    let mut bytes = steps.iter().take(MOST_STEP_BYTES);
    let mut varints = iter::from_fn(|| {
        let mut number = 0;
        for (shift, byte) in (0..32).step_by(7).zip(&mut bytes) {
            number |= u32::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Some(number);
            }
        }
        None
    });
    let (mut value, mut end) = (-1_i32, 0);
    while end <= offset {
        let change = varints.next().filter(|&change| change != 0 || end == 0)?;
        value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
        end += u64::from(varints.next().filter(|&length| length != 0)?);
    }
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    #[test]
    fn values_hold_for_their_stretches_of_code() {
        // 0 for 4 bytes, 200 for 130, 0 for 1.
        let steps = [2, 4, 0x90, 3, 0x82, 1, 0x8f, 3, 1, 0];
        let values = [0, 3, 4, 133, 134, 135].map(|offset| value_at(&steps, offset));
        assert_eq!(values, [Some(0), Some(0), Some(200), Some(200), Some(0), None]);
        assert_eq!([value_at(&[0xff; 9], 0), value_at(&[0; 9], 0), value_at(&[], 0)], [None; 3]);
    }

    #[test]
    fn fuzz_gos_tables_of_values() {
        fuzz::run("Go's tables of values", 20_000, |random| {
            let steps = fuzz::garbled(random, &[2, 4, 0x90, 3, 0x82, 1, 0x8f, 3, 1, 0]);
            value_at(&steps, fuzz::number(random)).is_some()
        });
    }
}
