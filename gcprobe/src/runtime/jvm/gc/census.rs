//! The JVM's own count of the bytes that its threads have allocated, apart from the buffers that they are filling.

use std::sync::Arc;

use crate::{
    runtime::jvm::structs::VmStructs,
    target::{Process, monotonic_ns},
};

const MOST_THREADS: u64 = 1 << 16;
/// A greater rise may have been read from a thread that had just been freed, and is read again.
const BELIEVED_BYTES: u64 = 1 << 32;
/// For each thread that a reading has visited, this passes before the next is due.
const REST_NS: u64 = 1_000_000;

pub struct Census {
    process: Arc<Process>,
    /// The address of the sum for the threads that have ended.
    exited: u64,
    /// The address of the pointer to the others.
    list: u64,
    shape: List,
    count_offset: u64,
    bytes: u64,
    due_ns: u64,
}

/// With the offsets of its members. It is linked up to JDK 12.
enum List {
    Linked { next: u64 },
    Array { length: u64, threads: u64 },
}

impl Census {
    pub fn start(process: Arc<Process>, structs: &VmStructs, exited: u64) -> Option<Self> {
        let offset = |member| structs.offset(member).ok();
        let (list, shape) = match structs.address("Threads::_thread_list") {
            Ok(list) => (list, List::Linked { next: offset("JavaThread::_next")? }),
            Err(_) => (
                structs.address("ThreadsSMRSupport::_java_thread_list").ok()?,
                List::Array {
                    length: offset("ThreadsList::_length")?,
                    threads: offset("ThreadsList::_threads")?,
                },
            ),
        };
        let count_offset = offset("Thread::_allocated_bytes")?;
        let mut census = Self { process, exited, list, shape, count_offset, bytes: 0, due_ns: 0 };
        // Any reading may be spoilt by a thread that ends, but hardly the middle one of three.
        let mut readings = [(); 3].map(|()| census.read());
        readings.sort();
        Some(Self { bytes: readings[1]?, ..census })
    }

    pub fn is_due(&self) -> bool {
        monotonic_ns() >= self.due_ns
    }

    /// Since the last reading that could be believed.
    pub fn new_bytes(&mut self) -> Option<u64> {
        let mut new_bytes = self.read()?.checked_sub(self.bytes)?;
        if new_bytes > BELIEVED_BYTES {
            new_bytes = new_bytes.min(self.read()?.checked_sub(self.bytes)?);
        }
        self.bytes += new_bytes;
        Some(new_bytes)
    }

    /// A thread that ends leaves the list before it adds to `exited`, so in this order none counts twice.
    fn read(&mut self) -> Option<u64> {
        let word = |object: u64, offset: u64| self.process.read::<u64>(object.wrapping_add(offset)).ok();
        let (exited, first) = (word(self.exited, 0)?, word(self.list, 0)?);
        self.due_ns = monotonic_ns();
        let add = |sum: u64, thread: Option<u64>| {
            self.due_ns += REST_NS;
            sum.checked_add(word(thread?, self.count_offset)?)
        };
        match self.shape {
            _ if first == 0 => Some(exited),
            List::Linked { next } => {
                let threads = std::iter::successors(Some(first), |&thread| {
                    word(thread, next).filter(|&next| next != 0)
                });
                threads.take(MOST_THREADS as usize).map(Some).try_fold(exited, add)
            }
            List::Array { length, threads } => {
                let (length, threads) = (u64::from(word(first, length)? as u32), word(first, threads)?);
                (0..length.min(MOST_THREADS)).map(|index| word(threads, 8 * index)).try_fold(exited, add)
            }
        }
    }
}
