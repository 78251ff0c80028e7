//! The compiler's record of each return address: the size of its frame, and its place in the source.

use bytemuck::Pod;
use foldhash::HashMap;
use object::elf::R_X86_64_RELATIVE;

use super::names::dotted;
use crate::{binary::Binary, event::Location};

const HAS_DEBUG: u16 = 1;
const HAS_ALLOCATIONS: u16 = 2;
const RETURNS_TO_C: u16 = 0xffff;
const MOST_INLINED: usize = 64;
const MOST_NAME_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Descriptor {
    /// With the return address.
    pub frame_bytes: u16,
    /// In the data.
    debug_info: Option<usize>,
}

#[derive(Default)]
pub struct FrameTable {
    data: Vec<u8>,
    by_return_address: HashMap<u64, Descriptor>,
    /// From 5.2 on, debug information has two forms.
    has_end_lines: bool,
}

impl FrameTable {
    /// `tables` are the addresses of the modules' tables.
    pub fn read(binary: &Binary, mut tables: Vec<u64>, has_end_lines: bool) -> Self {
        let Some((range, mut data)) = binary.section(".data").filter(|_| !tables.is_empty()) else {
            return Self::default();
        };
        // Some linkers leave addresses to the loader.
        let relocations = binary.section(".rela.dyn").map(|(_, bytes)| bytes).unwrap_or_default();
        for [address, kind, value] in
            relocations.chunks_exact(24).map(bytemuck::pod_read_unaligned::<[u64; 3]>)
        {
            let word =
                data.get_mut(address.wrapping_sub(range.start) as usize..).and_then(<[u8]>::first_chunk_mut);
            word.filter(|_| kind == u64::from(R_X86_64_RELATIVE))
                .into_iter()
                .for_each(|word| *word = value.to_le_bytes());
        }
        let mut table = Self { data, by_return_address: HashMap::default(), has_end_lines };
        tables.sort_unstable();
        // No byte is read twice, wherever the symbols point.
        let mut read_to = 0;
        for start in tables.into_iter().map(|address| address.wrapping_sub(range.start) as usize) {
            let Some(count) = table.get::<u64>(start).filter(|_| start >= read_to) else { continue };
            read_to = start + 8;
            for _ in 0..count {
                let Some(next) = table.add(read_to) else { break };
                read_to = next;
            }
        }
        table
    }

    fn get<T: Pod>(&self, at: usize) -> Option<T> {
        Some(bytemuck::pod_read_unaligned(self.data.get(at..)?.get(..size_of::<T>())?))
    }

    /// Returns where the next descriptor starts.
    fn add(&mut self, start: usize) -> Option<usize> {
        let (address, [size, live]) = (self.get::<u64>(start)?, self.get::<[u16; 2]>(start + 8)?);
        let mut at = start + 12 + 2 * usize::from(live);
        if size != RETURNS_TO_C {
            let mut entries = 1;
            if size & HAS_ALLOCATIONS != 0 {
                entries = usize::from(self.get::<u8>(at)?);
                at += 1 + entries;
            }
            let mut debug_info = None;
            if size & HAS_DEBUG != 0 {
                let first = at.next_multiple_of(4);
                at = first + 4 * entries;
                let target = |at| Some(at + self.get::<u32>(at).filter(|&distance| distance != 0)? as usize);
                debug_info = (first..at).step_by(4).find_map(target);
            }
            let frame_bytes = size & !(HAS_DEBUG | HAS_ALLOCATIONS);
            self.by_return_address.insert(address, Descriptor { frame_bytes, debug_info });
        }
        Some(at.next_multiple_of(8))
    }

    pub fn find(&self, return_address: u64) -> Option<Descriptor> {
        self.by_return_address.get(&return_address).copied()
    }

    /// The functions that are running there, the innermost first. There are none without `-g`.
    pub fn places(&self, descriptor: Descriptor) -> Vec<(String, Location)> {
        let next = |&at: &usize| (self.get::<u32>(at)? & 1 != 0).then_some(at + 8);
        std::iter::successors(descriptor.debug_info, next)
            .take(MOST_INLINED)
            .map_while(|at| self.place(at))
            .collect()
    }

    fn place(&self, at: usize) -> Option<(String, Location)> {
        let [low, high] = self.get::<[u32; 2]>(at)?;
        let names = at + (low & 0x3ff_fffc) as usize;
        let (line, name_offset) = match (self.has_end_lines, high >> 31) {
            (false, _) => (high >> 12, 4),
            (true, 0) => (high >> 19, 4),
            (true, _) => (high >> 12 & 0x7_ffff, 12),
        };
        let file = self.text(names.checked_add_signed(self.get::<i32>(names)? as isize)?)?.into();
        Some((dotted(&self.text(names + name_offset)?), Location { file, line }))
    }

    fn text(&self, at: usize) -> Option<String> {
        let bytes = self.data.get(at..)?;
        let end = memchr::memchr(0, &bytes[..bytes.len().min(MOST_NAME_BYTES)])?;
        Some(String::from_utf8_lossy(&bytes[..end]).into_owned())
    }
}
