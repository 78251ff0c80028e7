//! A thread's Python frames, from the blocks that are copied with its stack.

use std::sync::Arc;

use gcprobe_common::{Block, Path, Plan, Sample};

use super::{Build, code::CodeObjects, layout::Layout};
use crate::{
    event::{Frame, Name},
    runtime::{Caller, Interpreted, Position, Role, StackCopy, Walker},
    target::Process,
};

/// From the thread pointer: glibc's first pairs of a stamp and a key's value, and musl's pointer to the values.
const GLIBC_KEYS: u64 = 0x310;
const MUSL_KEYS: u64 = 0x80;
const FRAME_BYTES: u64 = 80;
/// A generator's frame lies this far after its record of the exception that it handles.
const GENERATOR_FRAME: u64 = 32;
const CHUNK_BYTES: u64 = 16 << 10;
const INSTRUCTION: u64 = 56;
/// From this owner up, a frame only marks a call from C.
const FIRST_MARKER: u8 = 3;
const MOST_FRAMES: usize = 512;

/// Copies the current frame, the innermost generator's, and the newest chunk of the others.
pub fn plan(layout: &Layout, key: u32, is_musl: bool) -> Plan {
    let (key, thread) = (u64::from(key), Path::thread_pointer());
    let state = if is_musl {
        thread.word_at(MUSL_KEYS).word_at(8 * key)
    } else {
        thread.word_at(GLIBC_KEYS + 16 * key + 8)
    };
    let current = layout.c_frame.map_or(state, |offset| state.word_at(offset)).word_at(layout.current_frame);
    let chunk = Block {
        end: state.word_at(layout.chunk + 8),
        ..Block::new(state.word_at(layout.chunk), CHUNK_BYTES)
    };
    let generator = state.word_at(layout.handled_exception).plus(GENERATOR_FRAME);
    Plan {
        blocks: [Block::new(current, FRAME_BYTES), Block::new(generator, FRAME_BYTES), chunk],
        ..Plan::default()
    }
}

pub struct Frames {
    build: Build,
    bias: u64,
    code_objects: CodeObjects,
}

impl Frames {
    pub fn new(build: Build, process: Arc<Process>, bias: u64) -> Self {
        let code_objects = CodeObjects::new(process, build.layout, bias.wrapping_add(build.code_type));
        Self { build, bias, code_objects }
    }

    /// Adds the frame to its run, and gives the next one's address; `None` if it was not copied.
    fn follow(&mut self, frame: u64, stack: StackCopy, runs: &mut Vec<Vec<Frame>>) -> Option<u64> {
        let layout = self.build.layout;
        let word = |offset| stack.word(frame.wrapping_add(offset));
        let byte = |offset: u64| word(offset & !7).map(|word| word.to_le_bytes()[offset as usize % 8]);
        let (previous, is_marker) = (word(layout.previous)?, byte(layout.owner)? >= FIRST_MARKER);
        if !is_marker {
            // The lowest bit tells who owns the reference.
            runs.last_mut()?.push(self.code_objects.frame(word(layout.code)? & !1, word(INSTRUCTION)?));
        }
        if is_marker || layout.is_entry.and_then(byte).is_some_and(|flag| flag != 0) {
            runs.push(Vec::new());
        }
        Some(previous)
    }
}

impl Walker for Frames {
    fn begin(&mut self, sample: &Sample) {
        self.code_objects.begin(sample.time_ns);
    }

    fn owns(&self, _: u64) -> bool {
        false
    }

    fn step(&mut self, _: Position, _: StackCopy, _: &mut Vec<Frame>) -> Option<Caller> {
        None
    }

    fn interpreted(&mut self, stack: StackCopy) -> Option<Interpreted> {
        let (mut frame, _) = stack.block(0)?;
        let mut runs = vec![Vec::new()];
        for _ in 0..MOST_FRAMES {
            match self.follow(frame, stack, &mut runs) {
                Some(previous) => frame = previous,
                None => break,
            }
        }
        runs.pop_if(|run| run.is_empty());
        runs.iter().any(|run| !run.is_empty()).then_some(Interpreted { runs, errand: None, cut: frame != 0 })
    }

    fn role(&self, address: u64) -> Role {
        let (address, Build { text, interpreter_loop, collector, .. }) =
            (address.wrapping_sub(self.bias), &self.build);
        if interpreter_loop.contains(&address) {
            Role::Loop
        } else if collector.iter().flat_map(|collector| &collector.code).any(|code| code.contains(&address)) {
            Role::Collector
        } else if text.contains(&address) {
            Role::Machinery
        } else {
            Role::Foreign
        }
    }

    fn class_name(&mut self, _: u64) -> Option<Name> {
        None
    }
}
