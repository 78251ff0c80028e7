//! Ruby's objects, as they lie in memory.

use super::build::Release;
use crate::runtime::memory::Memory;

pub const T_CLASS: u64 = 2;
pub const T_MODULE: u64 = 3;
const T_STRING: u64 = 5;
const T_ARRAY: u64 = 7;
const T_IMEMO: u64 = 0x1a;

/// Kinds of Ruby's internal objects.
pub const SPECIAL_VARIABLES: u64 = 2;
pub const METHOD_ENTRY: u64 = 6;
pub const INSTRUCTIONS: u64 = 7;

/// Set in a string whose bytes lie elsewhere, and in an array whose elements do not.
const STORAGE_FLAG: u64 = 1 << 13;
const LONGEST_STRING: u64 = 1024;

pub struct Values {
    pub memory: Memory,
    pub release: Release,
}

impl Values {
    pub fn word(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.read(object.wrapping_add(offset))
    }

    /// `None` for a value that is no object in the heap.
    pub fn type_of(&self, value: u64) -> Option<u64> {
        Some(self.word(Some(value).filter(|&value| value % 8 == 0 && value > 0xff)?, 0)? & 0x1f)
    }

    pub fn internal_kind(&self, value: u64) -> Option<u64> {
        self.type_of(value).filter(|&found| found == T_IMEMO)?;
        Some(self.word(value, 0)? >> 12 & 0xf)
    }

    pub fn string(&self, value: u64) -> Option<String> {
        self.type_of(value).filter(|&found| found == T_STRING)?;
        let flags = self.word(value, 0)?;
        let (start, length) = match self.release {
            _ if flags & STORAGE_FLAG != 0 => (self.word(value, 24)?, self.word(value, 16)?),
            (3, 1) => (value + 16, flags >> 14 & 0x1f),
            _ => (value + 24, self.word(value, 16)?),
        };
        let mut bytes = vec![0; length.min(LONGEST_STRING) as usize];
        (self.memory.fill(start, &mut bytes) == bytes.len())
            .then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Code keeps its path as a string, or as an array of that and the real path.
    pub fn path(&self, value: u64) -> Option<String> {
        if self.type_of(value)? != T_ARRAY {
            return self.string(value);
        }
        let elements =
            if self.word(value, 0)? & STORAGE_FLAG != 0 { value + 16 } else { self.word(value, 32)? };
        self.string(self.word(elements, 0)?)
    }
}
