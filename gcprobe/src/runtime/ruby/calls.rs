//! Asks Ruby's own accessors by emulating them, so that their keys and formulas need no table.

use super::build::CRuby;
use crate::{
    binary::{Emulator, THREAD_POINTER, Words, World},
    event::{Name, Reading},
    runtime::cache::Cache,
};

/// Made-up memory, which holds zeros: a hash, big numbers after it, and the library's thread-local block.
const MADE_UP: std::ops::Range<u64> = THREAD_POINTER - (1 << 20)..THREAD_POINTER + (3 << 20);
const HASH: u64 = THREAD_POINTER + (1 << 20);
pub const THREAD_LOCALS: u64 = THREAD_POINTER + (2 << 20);

const T_HASH: u64 = 8;
const TRUE: u64 = 0x14;
/// The low byte of a symbol. Above it, a made-up one has the file's address of its name.
const SYMBOL: u64 = 0x0c;
const MOST_NAMES: usize = 1024;

pub const STAT: &str = "rb_gc_stat";
pub const LATEST_INFO: &str = "rb_gc_latest_gc_info";

pub type Read<'a> = &'a mut dyn FnMut(u64) -> Option<u64>;
pub type Table = Vec<(Name, Reading)>;

pub struct Calls {
    pub ruby: CRuby,
    pub bias: u64,
    /// Words to see instead of the process's.
    pub pretended: Words,
    emulator: Emulator,
    names: Cache<u64, Name>,
}

/// What a call did, whether or not it returned.
#[derive(Default)]
pub struct Effects {
    pub result: Option<u64>,
    /// The thread-local word that it read first, and the `__tls_get_addr` argument that led there.
    pub thread_local: Option<u64>,
    pub module: Option<u64>,
    entries: Vec<(u64, u64)>,
    big_numbers: Vec<u64>,
    written: Words,
}

struct Surroundings<'a> {
    read: Read<'a>,
    pretended: &'a Words,
    bias: u64,
    effects: Effects,
}

impl World for Surroundings<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        match self.pretended.get(&address) {
            Some(&word) => Some(word),
            None if address == HASH => Some(T_HASH),
            None if MADE_UP.contains(&address) => {
                // Just above the thread pointer lie the C library's own, such as the stack's canary.
                if !(THREAD_POINTER..HASH).contains(&address) {
                    self.effects.thread_local.get_or_insert(address);
                }
                Some(0)
            }
            None => (self.read)(address),
        }
    }

    fn call(&mut self, name: &str, [first, second, third]: [u64; 3]) -> Option<u64> {
        Some(match name {
            "rb_intern" | "rb_intern2" => first.wrapping_sub(self.bias) << 8 | SYMBOL,
            "rb_id2sym" => first,
            "rb_hash_aset" => {
                self.effects.entries.push((second, third));
                third
            }
            "rb_uint2big" | "rb_ull2inum" | "rb_uint2inum" => {
                self.effects.big_numbers.push(first);
                HASH + 8 * self.effects.big_numbers.len() as u64
            }
            "__tls_get_addr" => {
                self.effects.module.get_or_insert(first);
                THREAD_LOCALS.wrapping_add(self.word(first.wrapping_add(8))?)
            }
            "pthread_mutex_lock" | "pthread_mutex_unlock" => 0,
            _ => return None,
        })
    }
}

impl Calls {
    pub fn new(ruby: &CRuby, bias: u64) -> Self {
        let (pretended, names) = (Words::default(), Cache::new(MOST_NAMES));
        Self { ruby: ruby.clone(), bias, pretended, emulator: ruby.emulator(bias), names }
    }

    pub fn call(&mut self, function: &str, arguments: &[u64], read: Read) -> Effects {
        let Some(function) = self.ruby.function(function) else { return Effects::default() };
        let effects = Effects::default();
        let mut world = Surroundings { read, pretended: &self.pretended, bias: self.bias, effects };
        let (result, written) = self.emulator.call(function.address, arguments, &mut world);
        Effects { result, written, ..world.effects }
    }

    /// The accessors make their keys at their first call, and keep them. This has them do so from the file
    /// alone, so that their names are known.
    pub fn make_keys(&mut self) {
        let (binary, bias) = (self.ruby.binary.clone(), self.bias);
        let mut read = |address: u64| {
            let bytes = binary.read(address.wrapping_sub(bias), 8);
            Some(bytes.first_chunk().copied().map_or(0, u64::from_le_bytes))
        };
        for function in [STAT, LATEST_INFO] {
            let written = self.call(function, &[HASH], &mut read).written;
            self.pretended.extend(written.into_iter().filter(|(_, word)| word & 0xff == SYMBOL));
        }
    }

    /// What [`STAT`] or [`LATEST_INFO`] puts in a hash. `nil` and `false` are 0, and `true` is 1.
    pub fn table(&mut self, function: &str, read: Read) -> Option<Table> {
        let Effects { result, entries, big_numbers, .. } = self.call(function, &[HASH], read);
        result.filter(|_| !entries.is_empty())?;
        let entry = |(key, value): (u64, u64)| {
            let reading = match value {
                _ if value & 1 != 0 => Reading::Number(value >> 1),
                _ if value & 0xff == SYMBOL => Reading::Word(self.name(value)?),
                0 | 4 | 8 | TRUE => Reading::Number((value == TRUE).into()),
                _ => Reading::Number(*big_numbers.get((value.wrapping_sub(HASH + 8) / 8) as usize)?),
            };
            Some((self.name(key)?, reading))
        };
        entries.into_iter().map(entry).collect()
    }

    fn name(&mut self, symbol: u64) -> Option<Name> {
        if self.names.get(&symbol).is_none() {
            let is_plain =
                |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let name = self.ruby.binary.read_string(symbol >> 8, 80).filter(is_plain)?;
            self.names.insert(symbol, name.into());
        }
        self.names.get(&symbol)
    }
}

pub fn number(table: &Table, key: &str) -> Option<u64> {
    table.iter().find_map(|(name, reading)| match reading {
        Reading::Number(number) if **name == *key => Some(*number),
        _ => None,
    })
}

pub fn word(table: &Table, key: &str) -> Option<Name> {
    table.iter().find_map(|(name, reading)| match reading {
        Reading::Word(word) if **name == *key => Some(word.clone()),
        _ => None,
    })
}
