//! Follows the paths of a plan, and copies its blocks.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use gcprobe_common::{Block, Header, MOST_LOADS, PAGE, Path, Piece, Plan, RECORD_WORDS, VALUES};

use crate::{
    kernel,
    maps::{self, CONFIG, EVENTS},
    registers_x86_64::saved_registers,
};

#[inline(never)]
pub fn follow(path: &Path) -> u64 {
    let mut value = match path.start {
        Path::FROM_ZERO => 0,
        Path::FROM_THREAD_POINTER => kernel::task_word(CONFIG.load().task.fs_base),
        start => kernel::kernel_word(saved_registers() as u64 + u64::from(start - Path::FROM_REGISTERS)),
    };
    value = value.wrapping_add(path.offsets[0]);
    for load in 0..MOST_LOADS {
        if load as u32 >= path.loads {
            break;
        }
        value = kernel::user_word(value).wrapping_add(path.offsets[load + 1]);
    }
    value
}

#[inline(always)]
pub fn values(plan: &Plan, values: &mut [u64; VALUES]) {
    let mut record = [0_u64; RECORD_WORDS];
    if plan.record_words != 0 {
        let words = (kernel::opaque(plan.record_words).wrapping_sub(1) & (RECORD_WORDS as u64 - 1)) + 1;
        let source = follow(&plan.record) as *const _;
        // SAFETY: the length fits the destination, and the helper checks the source.
        unsafe { bpf_probe_read_user(record.as_mut_ptr().cast(), 8 * words as u32, source) };
    }
    for (value, path) in values.iter_mut().zip(&plan.values) {
        *value = match path.start {
            Path::FROM_RECORD => record[path.offsets[0] as usize % RECORD_WORDS],
            _ => follow(path),
        };
    }
}

/// Says whether there was room for all of them.
#[inline(always)]
pub fn copy_blocks(plan: &Plan, time_ns: u64) -> bool {
    plan.blocks
        .iter()
        .zip(0..)
        .all(|(block, index)| block.most_bytes == 0 || copy_block(block, index, time_ns))
}

#[inline(never)]
fn copy_block(block: &Block, index: u8, time_ns: u64) -> bool {
    let start = follow(&block.start);
    let end = follow(&block.end).wrapping_add(follow(&block.further_words) << 3);
    let length = end.wrapping_sub(start).min(block.most_bytes);
    let address = if block.keeps_end != 0 { end.wrapping_sub(length) } else { start };
    let header = Header { kind: Piece::KIND, id: index, slot: 0, detail: kernel::visible_thread() };
    let piece = Piece { header, time_ns, address, length: length.min(Block::MOST_BYTES) };
    // The ring reserves constant sizes only.
    let written = match piece.length {
        0 => Some(()),
        1..=256 => write::<256>(piece),
        257..=4096 => write::<4096>(piece),
        4097..=16384 => write::<16384>(piece),
        _ => write::<{ Block::MOST_BYTES as usize }>(piece),
    };
    written.is_some()
}

#[repr(C)]
struct PieceWithBytes<const ROOM: usize> {
    piece: Piece,
    bytes: MaybeUninit<[u8; ROOM]>,
}

#[inline(always)]
fn write<const ROOM: usize>(piece: Piece) -> Option<()> {
    let flags = maps::admit(size_of::<PieceWithBytes<ROOM>>(), false)?;
    let mut entry = EVENTS.reserve::<PieceWithBytes<ROOM>>(0)?;
    // SAFETY: the ring's memory holds some bytes, and any will do for these fields.
    let record = unsafe { entry.assume_init_mut() };
    let mut read = |length: u64| {
        // The same length, in a form whose bound the verifier can see.
        let length = (kernel::opaque(length).wrapping_sub(1) & (ROOM as u64 - 1)) + 1;
        // SAFETY: the length fits the destination, and the helper checks the source.
        let status = unsafe {
            bpf_probe_read_user(record.bytes.as_mut_ptr().cast(), length as u32, piece.address as *const _)
        };
        if status == 0 { length } else { 0 }
    };
    let length = match read(piece.length) {
        0 => read(piece.length.min(PAGE as u64 - piece.address % PAGE as u64)),
        whole => whole,
    };
    record.piece = Piece { length, ..piece };
    entry.submit(flags);
    Some(())
}
