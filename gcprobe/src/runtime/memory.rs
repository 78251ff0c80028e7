//! A runtime's memory, as of a sample or later.
//!
//! A runtime frees and reuses code and metadata, so nothing that was read before a sample was taken is believed
//! for it. Samples arrive in batches, which therefore share their reads.

use std::{
    cell::{Cell, RefCell},
    io::ErrorKind,
    iter,
    rc::Rc,
    sync::Arc,
};

use bytemuck::Pod;

use super::cache::Cache;
use crate::target::{Process, monotonic_ns};

/// Divides a page, so that a block is readable as a whole or not at all.
const BLOCK: usize = 512;
const MOST_BLOCKS: usize = 7000;
/// Bounds the work for one sample, whatever the target's memory holds.
const MOST_LOOKS: u32 = 100_000;
/// Once the process is gone, what was read this long before a sample has to do.
const GRACE_NS: u64 = 1_000_000_000;
const LONGEST_STRING: usize = 256;

type Block = Rc<[u8; BLOCK]>;

pub struct Memory {
    process: Arc<Process>,
    /// With the times when they were read.
    blocks: RefCell<Cache<u64, (Block, u64)>>,
    sampled_ns: u64,
    now_ns: u64,
    looks_left: Cell<u32>,
    is_gone: Cell<bool>,
}

impl Memory {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            process,
            blocks: Cache::new(MOST_BLOCKS).into(),
            sampled_ns: 0,
            now_ns: 0,
            looks_left: MOST_LOOKS.into(),
            is_gone: false.into(),
        }
    }

    #[cfg(test)]
    pub fn own() -> Self {
        Self::new(Arc::new(Process::open(std::process::id() as i32).unwrap()))
    }

    /// The reads that follow are for a sample of this time.
    pub fn begin(&mut self, sampled_ns: u64) {
        (self.sampled_ns, self.now_ns) = (sampled_ns, monotonic_ns().max(sampled_ns));
        self.looks_left.set(MOST_LOOKS);
    }

    /// The time to note with whatever is worked out from the reads.
    pub fn stamp(&self) -> u64 {
        if self.is_gone.get() { self.sampled_ns.saturating_sub(GRACE_NS) } else { self.now_ns }
    }

    pub fn is_current(&self, stamp: u64) -> bool {
        stamp >= self.sampled_ns || self.is_gone.get() && self.is_recent(stamp)
    }

    pub fn is_recent(&self, stamp: u64) -> bool {
        stamp.saturating_add(GRACE_NS) >= self.sampled_ns
    }

    /// With the place of the address in it.
    fn block(&self, address: u64) -> Option<(Block, usize)> {
        self.looks_left.set(self.looks_left.get().checked_sub(1)?);
        let within = address as usize % BLOCK;
        let start = address - within as u64;
        let mut blocks = self.blocks.borrow_mut();
        let known = blocks.get(&start);
        if !self.is_gone.get() && !known.as_ref().is_some_and(|&(_, stamp)| self.is_current(stamp)) {
            match self.process.read(start).map(Block::new) {
                Ok(block) => {
                    #[cfg(test)]
                    let block = {
                        let mut bytes = *block;
                        crate::fuzz::add_noise(&mut bytes);
                        Block::new(bytes)
                    };
                    blocks.insert(start, (block.clone(), self.now_ns));
                    return Some((block, within));
                }
                Err(error) => self.is_gone.set(error.kind() == ErrorKind::UnexpectedEof),
            }
        }
        known.filter(|&(_, stamp)| self.is_current(stamp)).map(|(block, _)| (block, within))
    }

    /// Returns how much of the buffer could be filled.
    pub fn fill(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < buffer.len()
            && let Some((block, within)) = self.block(address.wrapping_add(filled as u64))
        {
            let length = (buffer.len() - filled).min(BLOCK - within);
            buffer[filled..][..length].copy_from_slice(&block[within..][..length]);
            filled += length;
        }
        filled
    }

    pub fn read<T: Pod>(&self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        (self.fill(address, bytemuck::bytes_of_mut(&mut value)) == size_of::<T>()).then_some(value)
    }

    /// `None` for a null pointer too.
    pub fn pointer(&self, address: u64) -> Option<u64> {
        self.read(address).filter(|&pointer| pointer != 0)
    }

    /// Ends where memory cannot be read.
    pub fn bytes(&self, mut address: u64) -> impl Iterator<Item = u8> {
        let blocks = iter::from_fn(move || {
            let (block, within) = self.block(address)?;
            address = address.wrapping_add((BLOCK - within) as u64);
            Some((within..BLOCK).map(move |index| block[index]))
        });
        blocks.flatten()
    }

    pub fn c_string(&self, address: u64) -> Option<String> {
        let mut text = Vec::new();
        for byte in self.bytes(address).take(LONGEST_STRING) {
            if byte == 0 {
                return Some(String::from_utf8_lossy(&text).into_owned());
            }
            text.push(byte);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use super::*;

    #[test]
    fn a_read_serves_earlier_samples_and_never_later_ones() {
        let (mut memory, word) = (Memory::own(), AtomicU64::new(1));
        let (address, first_ns) = (word.as_ptr() as u64, monotonic_ns());
        memory.begin(first_ns);
        assert_eq!(memory.read(address), Some(1_u64));
        word.store(2, SeqCst);
        memory.begin(first_ns);
        assert_eq!(memory.read(address), Some(1_u64));
        memory.begin(monotonic_ns() + 1);
        assert_eq!(memory.read(address), Some(2_u64));
    }

    #[test]
    fn reads_cross_blocks_and_fail_outside_memory() {
        let memory = Memory::own();
        let bytes: Vec<u8> = (0..3 * BLOCK).map(|index| (index % 251) as u8).collect();
        assert!(memory.bytes(bytes.as_ptr() as u64).take(bytes.len()).eq(bytes.iter().copied()));
        assert_eq!([0, u64::MAX - 3].map(|address| memory.read::<u64>(address)), [None; 2]);
    }
}
