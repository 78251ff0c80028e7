//! The way from a running thread to its execution context, which is that of its current fiber.

use gcprobe_common::{Block, Path, Plan};

use super::calls::{Calls, THREAD_LOCALS};
use crate::{binary::THREAD_POINTER, runtime::memory::Memory};

/// The blocks that come with each stack.
pub const CONTROL_FRAMES: usize = 0;
pub const COLLECTOR_FLAGS: usize = 2;

/// In an execution context. Values grow up from the base, and control frames down from the end.
const STACK_BASE: u64 = 0;
const STACK_WORDS: u64 = 8;
const TOP_FRAME: u64 = 16;
/// In a control frame.
const VALUES_END: u64 = 8;
const MAIN_THREAD_IN_VM: u64 = 40;
/// glibc's table of thread-local blocks, from the thread pointer, and the size of its entries.
const BLOCK_TABLE: u64 = 8;
const BLOCK_ENTRY: u64 = 16;

/// Learns the way from an accessor that takes it. From then on, emulated code runs as if on the main thread.
pub fn find_context(calls: &mut Calls, memory: &Memory, vm: u64) -> Option<Path> {
    let effects = calls.call("rb_frame_method_id_and_class", &[0, 0], &mut |address| memory.read(address));
    let variable = effects.thread_local?;
    let in_thread = if calls.ruby.release? == (3, 1) { 40 } else { 48 };
    let main = memory
        .pointer(vm + MAIN_THREAD_IN_VM)
        .and_then(|thread| memory.pointer(thread.wrapping_add(in_thread)));
    calls.pretended.extend(main.map(|context| (variable, context)));
    Some(match effects.module {
        Some(module) => {
            let entry = memory.pointer(module)?.wrapping_mul(BLOCK_ENTRY);
            Path::thread_pointer()
                .word_at(BLOCK_TABLE)
                .word_at(entry)
                .word_at(variable.wrapping_sub(THREAD_LOCALS))
        }
        None => Path::thread_pointer().word_at(variable.wrapping_sub(THREAD_POINTER)),
    })
}

/// Frames keep their methods among the values, so those are copied too.
pub fn stack_plan(context: Path, collector_flags: u64) -> Plan {
    let (base, top) = (context.word_at(STACK_BASE), context.word_at(TOP_FRAME));
    let most = |start| Block::new(start, Block::MOST_BYTES);
    let frames = Block { end: base, further_words: context.word_at(STACK_WORDS), ..most(top) };
    let values = Block { end: top.word_at(VALUES_END), keeps_end: 1, ..most(base) };
    Plan { blocks: [frames, values, Block::new(Path::constant(collector_flags), 1)], ..Plan::default() }
}
