//! Finds the collector's state in one process, by watching what Ruby's accessors read.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use gcprobe_common::{BLOCKS, Block, Path};

use super::{
    calls::{Calls, LATEST_INFO, STAT, Table, number, word},
    cycles::{Flags, Reason},
};
use crate::{
    binary::Words,
    runtime::{Copies, memory::Memory},
};

/// No structure that the accessors read is larger.
const LARGEST_STRUCTURE: u64 = 4096;
/// The bits of the reason that stand for `gc_by: :malloc` and `gc_by: :newobj`.
const KNOWN_REASONS: [(u64, &str); 2] = [(0x200, "malloc"), (0x100, "newobj")];

/// Where `rb_during_gc` looks.
pub struct Anchor {
    pub vm: u64,
    objspace: u64,
    /// Of the byte that holds [`Flags`].
    pub flags: u64,
}

/// Addresses in the process.
pub struct Objspace {
    pub flags: u64,
    pub reason: u64,
    pub major_count: u64,
    /// Where one word counts all allocated objects.
    pub allocated_count: Option<u64>,
    /// All that changes of what the accessors read.
    pub blocks: [Block; BLOCKS],
    /// What they read when it was found. The pointers that lead to the blocks stay as they are.
    remembered: Words,
}

/// Gives the words that were read too, in their order.
fn noting<T>(memory: &Memory, call: impl FnOnce(super::calls::Read) -> T) -> (T, Vec<(u64, u64)>) {
    let mut words = Vec::new();
    let result = call(&mut |address| memory.read(address).inspect(|&word| words.push((address, word))));
    (result, words)
}

impl Anchor {
    /// `None` while there is no VM.
    pub fn find(calls: &mut Calls, memory: &Memory) -> Option<Self> {
        let (result, words) = noting(memory, |read| calls.call("rb_during_gc", &[], read).result);
        let &[.., (_, vm), (_, objspace), (flag_word, _)] = &words[..] else { return None };
        result.filter(|_| flag_word.wrapping_sub(objspace) < LARGEST_STRUCTURE && vm < 1 << 62)?;
        let byte = (0..8).find(|byte| {
            let pausing = u64::from(Flags::PAUSED) << (8 * byte);
            let mut read = |address| if address == flag_word { Some(pausing) } else { memory.read(address) };
            calls.call("rb_during_gc", &[], &mut read).result.is_some_and(|result| result as u8 == 1)
        })?;
        Some(Self { vm, objspace, flags: flag_word + byte })
    }
}

impl Objspace {
    pub fn find(calls: &mut Calls, memory: &Memory, anchor: &Anchor) -> Result<Self> {
        calls.make_keys();
        let (stat, mut words) = noting(memory, |read| calls.table(STAT, read));
        let (info, info_words) = noting(memory, |read| calls.table(LATEST_INFO, read));
        let stat = stat.filter(|_| info.is_some()).context("its GC.stat could not be followed")?;
        let counters: BTreeMap<u64, u64> = words.iter().copied().collect();
        words.extend(&info_words);
        let remembered: Words = words.iter().copied().collect();
        let mut with = |function, at: u64, word: u64| {
            calls.table(function, &mut |address| {
                if address == at { Some(word) } else { remembered.get(&address).copied() }
            })
        };

        let mut sources = |key: &str| -> Vec<u64> {
            let raised = number(&stat, key).map(|now| now.wrapping_add(1));
            let feeds = |&(&address, &word): &(&u64, &u64)| {
                with(STAT, address, word.wrapping_add(1)).is_some_and(|table| number(&table, key) == raised)
            };
            counters.iter().filter(feeds).map(|(&address, _)| address).take(2).collect()
        };
        let only = |addresses: Vec<u64>| addresses.first().copied().filter(|_| addresses.len() == 1);
        let major_count = only(sources("major_gc_count")).context("it has no count of major collections")?;
        let allocated_count = only(sources("total_allocated_objects"));

        let mut says = |address: u64, bits: u64, key: &str, expected: &str| {
            let table = with(LATEST_INFO, address & !7, bits << (8 * (address % 8)));
            table.and_then(|table| word(&table, key)).is_some_and(|found| *found == *expected)
        };
        let modes = [(0, "none"), (1, "marking"), (2, "sweeping")];
        ensure!(
            modes.iter().all(|&(bits, name)| says(anchor.flags, bits, "state", name)),
            "its modes are unknown"
        );
        let reason = (info_words.iter().flat_map(|&(address, _)| [address, address + 4]))
            .find(|&address| KNOWN_REASONS.iter().all(|&(bits, name)| says(address, bits, "gc_by", name)))
            .context("its reasons are unknown")?;
        let blocks = blocks(&remembered, anchor.objspace).context("its figures lie in too many places")?;
        Ok(Self { flags: anchor.flags, reason, major_count, allocated_count, blocks, remembered })
    }

    pub fn reason(&self, calls: &mut Calls, bits: u32) -> Reason {
        let (at, shift) = (self.reason & !7, 8 * (self.reason % 8));
        let mut read = |address| {
            if address == at {
                Some(u64::from(bits) << shift)
            } else {
                self.remembered.get(&address).copied()
            }
        };
        let table = calls.table(LATEST_INFO, &mut read).unwrap_or_default();
        Reason { gc_by: word(&table, "gc_by"), major_by: word(&table, "major_by") }
    }

    /// By the copies of `blocks`, but with other flags if any are given.
    pub fn table(
        &self,
        calls: &mut Calls,
        function: &str,
        copies: &Copies,
        flags: Option<Flags>,
    ) -> Option<Table> {
        let mut pairs = self.blocks.iter().zip(copies.blocks());
        pairs.all(|(block, (_, bytes))| bytes.len() as u64 == block.most_bytes).then_some(())?;
        calls.table(function, &mut |address| {
            let mut bytes =
                copies.word(address).or_else(|| self.remembered.get(&address).copied())?.to_le_bytes();
            if let Some(Flags(flags)) = flags.filter(|_| address == self.flags & !7) {
                bytes[self.flags as usize % 8] = flags;
            }
            Some(u64::from_le_bytes(bytes))
        })
    }
}

/// The objspace, and each other structure that was read for more than a pointer to the next.
fn blocks(words: &Words, objspace: u64) -> Option<[Block; BLOCKS]> {
    let holders: BTreeMap<u64, u64> = words.iter().map(|(&address, &word)| (word, address)).collect();
    let mut structures: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for &address in words.keys() {
        let start = holders.range(address.saturating_sub(LARGEST_STRUCTURE)..=address).next_back();
        start.into_iter().for_each(|(&start, _)| structures.entry(start).or_default().push(address));
    }
    let is_wanted = |(start, fields): &(&u64, &Vec<u64>)| {
        **start == objspace || !fields.iter().any(|field| structures.contains_key(&words[field]))
    };
    let mut blocks = [Block::default(); BLOCKS];
    for (index, (start, fields)) in structures.iter().filter(is_wanted).enumerate() {
        let bytes = fields.iter().max()? - start + 8;
        *blocks.get_mut(index)? = Block::new(Path::constant(holders[start]).word_at(0), bytes);
    }
    Some(blocks)
}
