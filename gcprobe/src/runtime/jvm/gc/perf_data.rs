//! The counters that HotSpot keeps for `jstat`.

use std::collections::HashMap;

use crate::runtime::jvm::{memory::Memory, structs::VmStructs};

const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];
const MOST_ENTRIES: u32 = 4096;

/// The address of each counter's value, by name. While the JVM starts, only some are there.
/// The layout is that of `PerfDataPrologue` and `PerfDataEntry`.
pub fn counters(structs: &VmStructs, memory: &Memory) -> Option<HashMap<String, u64>> {
    let start = memory.pointer(structs.address("PerfMemory::_start").ok()?)?;
    let number = |base: u64, offset: u64| memory.read::<u32>(base.wrapping_add(offset));
    let place = |base: u64, offset| Some(base.wrapping_add(number(base, offset)?.into()));
    if memory.read(start) != Some(MAGIC) {
        return None;
    }
    let entries = std::iter::successors(place(start, 24), |&entry| place(entry, 0));
    let counter = |entry| Some((memory.c_string(place(entry, 4)?)?, place(entry, 16)?));
    entries.take(number(start, 28)?.min(MOST_ENTRIES) as usize).map(counter).collect()
}
