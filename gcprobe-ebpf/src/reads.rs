//! Follows the paths of a plan, and copies its blocks.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use gcprobe_common::{Block, Header, MOST_BLOCK_PAGES, MOST_LOADS, PAGE, Path, Piece, Plan};

use crate::{
    kernel,
    maps::{self, CONFIG, EVENTS},
    registers_x86_64::saved_registers,
};

const SMALL_PIECE: usize = 256;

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

/// Says whether there was room for all of them.
#[inline(always)]
pub fn copy_blocks(plan: &Plan, time_ns: u64) -> bool {
    plan.blocks.iter().all(|block| block.most_bytes == 0 || copy_block(block, time_ns))
}

#[inline(never)]
fn copy_block(block: &Block, time_ns: u64) -> bool {
    let mut address = follow(&block.start);
    let end = address.wrapping_add(follow(&block.end).wrapping_sub(address).min(block.most_bytes));
    for _ in 0..=MOST_BLOCK_PAGES {
        if address < PAGE as u64 || address >= end {
            break;
        }
        let length = (end - address).min(PAGE as u64 - address % PAGE as u64);
        let header = Header { kind: Piece::KIND, id: 0, slot: 0, detail: kernel::visible_thread() };
        let piece = Piece { header, time_ns, address, length };
        let written =
            if length <= SMALL_PIECE as u64 { write::<SMALL_PIECE>(piece) } else { write::<PAGE>(piece) };
        if written.is_none() {
            return false;
        }
        address += length;
    }
    true
}

#[repr(C)]
struct PieceWithBytes<const ROOM: usize> {
    piece: MaybeUninit<Piece>,
    bytes: MaybeUninit<[u8; ROOM]>,
}

#[inline(always)]
fn write<const ROOM: usize>(piece: Piece) -> Option<()> {
    let flags = maps::admit(size_of::<PieceWithBytes<ROOM>>(), false)?;
    let mut entry = EVENTS.reserve::<PieceWithBytes<ROOM>>(0)?;
    // SAFETY: every field may be uninitialised.
    let record = unsafe { entry.assume_init_mut() };
    record.piece.write(piece);
    // The same length, in a form whose bound the verifier can see.
    let length = (kernel::opaque(piece.length).wrapping_sub(1) & (ROOM as u64 - 1)) + 1;
    // SAFETY: the length fits the destination, and the helper checks the source.
    unsafe {
        bpf_probe_read_user(record.bytes.as_mut_ptr().cast(), length as u32, piece.address as *const _)
    };
    entry.submit(flags);
    Some(())
}
