//! Names and lines, from code objects.

use std::{iter, sync::Arc};

use super::layout::Layout;
use crate::{
    event::{Frame, Location},
    runtime::memory::Memory,
    target::Process,
};

/// Its code was freed, or its process was gone, before it could be read.
const UNKNOWN: &str = "[unknown Python function]";
/// In any object, and in one of variable size.
const TYPE: u64 = 8;
const LENGTH: u64 = 16;
/// In a code object.
const FILE: u64 = 112;
const QUALIFIED_NAME: u64 = 128;
const LINE_TABLE: u64 = 136;
const BYTES_DATA: u64 = 32;
const STRING_FLAGS: u64 = 32;
const LONGEST_STRING: u64 = 512;
const LONGEST_LINE_TABLE: u64 = 1 << 18;

pub struct CodeObjects {
    memory: Memory,
    layout: Layout,
    code_type: u64,
}

impl CodeObjects {
    pub fn new(process: Arc<Process>, layout: Layout, code_type: u64) -> Self {
        Self { memory: Memory::new(process), layout, code_type }
    }

    pub fn begin(&mut self, sampled_ns: u64) {
        self.memory.begin(sampled_ns);
    }

    pub fn frame(&self, code: u64, instruction: u64) -> Frame {
        self.read(code, instruction).unwrap_or_else(|| Frame {
            name: UNKNOWN.into(),
            location: None,
            managed: true,
        })
    }

    fn word(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.read(object.wrapping_add(offset))
    }

    fn read(&self, code: u64, instruction: u64) -> Option<Frame> {
        // A frame that has not started points just before the first instruction.
        let offset =
            instruction.wrapping_sub(code).wrapping_sub(self.layout.instructions).wrapping_add(2) / 2;
        // A freed object starts with zero or with a link to the next free block, and keeps its type.
        let references = self.word(code, 0)?;
        let is_freed = references == 0 || references.abs_diff(code) < 1 << 28 && references > u32::MAX.into();
        if is_freed || self.word(code, TYPE)? != self.code_type || offset > self.word(code, LENGTH)? {
            return None;
        }
        let (path, function) =
            (self.string(self.word(code, FILE)?)?, self.string(self.word(code, QUALIFIED_NAME)?)?);
        let location = self
            .line(code, offset.saturating_sub(1))
            .map(|line| Location { file: file_name(&path).into(), line });
        Some(Frame { name: format!("{}.{function}", module_name(&path)).into(), location, managed: true })
    }

    fn line(&self, code: u64, unit: u64) -> Option<u32> {
        let table = self.word(code, LINE_TABLE)?;
        let length = self.word(table, LENGTH)?.min(LONGEST_LINE_TABLE) as usize;
        let change = line_change(self.memory.bytes(table.wrapping_add(BYTES_DATA)).take(length), unit)?;
        (self.word(code, self.layout.first_line)? as u32).checked_add_signed(change)
    }

    fn string(&self, address: u64) -> Option<String> {
        let (length, flags) = (self.word(address, LENGTH)?, self.word(address, STRING_FLAGS)?);
        let (width, is_compact, is_ascii) = (flags as usize >> 2 & 7, flags & 32 != 0, flags & 64 != 0);
        if !is_compact || !matches!(width, 1 | 2 | 4) || length > LONGEST_STRING {
            return None;
        }
        let mut bytes = vec![0; length as usize * width];
        let start = address.wrapping_add(if is_ascii { self.layout.ascii } else { self.layout.wide });
        let character =
            |unit: &[u8]| char::from_u32(unit.iter().rfold(0, |code, &byte| code << 8 | u32::from(byte)));
        (self.memory.fill(start, &mut bytes) == bytes.len()).then(|| {
            bytes.chunks(width).map(|unit| character(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
        })
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn module_name(path: &str) -> &str {
    let frozen = path.strip_prefix("<frozen ").and_then(|name| name.strip_suffix('>'));
    frozen.unwrap_or_else(|| file_name(path.trim_end_matches("/__init__.py")).trim_end_matches(".py"))
}

/// How far after the code's first line that of an instruction is, by its index in units of two bytes.
fn line_change(table: impl Iterator<Item = u8>, unit: u64) -> Option<i32> {
    let (mut bytes, mut change, mut end) = (table.peekable(), 0_i32, 0);
    // Only an entry's first byte has the top bit. It holds the entry's form, and how many units it covers.
    while let Some(first) = bytes.find(|byte| byte & 0x80 != 0) {
        let form = first >> 3 & 15;
        change = change.wrapping_add(match form {
            10..=12 => i32::from(form) - 10,
            13 | 14 => {
                let mut number = 0;
                for (shift, byte) in
                    (0..30).step_by(6).zip(iter::from_fn(|| bytes.next_if(|byte| byte & 0x80 == 0)))
                {
                    number |= i32::from(byte & 63) << shift;
                    if byte & 64 == 0 {
                        break;
                    }
                }
                if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
            }
            _ => 0,
        });
        end += u64::from(first & 7) + 1;
        if unit < end {
            return (form != 15).then_some(change);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    #[test]
    fn lines_follow_each_form_of_entry() {
        // Two units on the same line, one on the next, one 100 further, one on none, one 2 back.
        let table = [0x81, 0, 0xd8, 4, 9, 0xf0, 0x48, 3, 0, 1, 1, 0xf8, 0xe8, 5];
        let changes = [0, 1, 2, 3, 4, 5, 6].map(|unit| line_change(table.into_iter(), unit));
        assert_eq!(changes, [Some(0), Some(0), Some(1), Some(101), None, Some(99), None]);
    }

    #[test]
    fn modules_are_named_after_their_files() {
        let names =
            ["/lib/json/decoder.py", "/lib/json/__init__.py", "<frozen os>", "<string>"].map(module_name);
        assert_eq!(names, ["decoder", "json", "os", "<string>"]);
    }

    #[test]
    fn fuzz_pythons_line_tables() {
        fuzz::run("Python's line tables", 20_000, |random| {
            let table =
                fuzz::garbled(random, &[0x81, 0, 0xd8, 4, 9, 0xf0, 0x48, 0x7f, 0x7f, 0x7f, 3, 0xf8, 0xe8, 5]);
            line_change(table.into_iter(), fuzz::number(random)).is_some()
        });
    }
}
