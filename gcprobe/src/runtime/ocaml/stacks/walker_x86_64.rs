//! Steps over OCaml's frames, and over the stubs that switch stacks.

use std::{ops::Range, sync::Arc};

use foldhash::HashMap;
use gcprobe_common::{Block, Path, Plan, Sample};

use super::Functions;
use crate::{
    event::{Frame, Name},
    runtime::{Caller, Position, StackCopy, Walker, ocaml::build::Ocaml},
};

const MOST_ADDRESSES_REMEMBERED: usize = 1 << 16;
const PUSH_RBP: u8 = 0x55;

const FIBER_BYTES: u64 = 16 << 10;
/// A call of C that cannot allocate does not record where the fiber is, which may be deeper by then.
const SLACK_BYTES: u64 = 1024;
/// In `struct stack_info`, which starts with the fiber's stack pointer.
const HANDLER_OFFSET: u64 = 16;
/// In `struct stack_handler`, which lies at the fiber's top.
const PARENT_OFFSET: u64 = 24;
/// An exception handler and two saved words lie between a stub and the code that it runs.
const HEADER_BYTES: u64 = 32;

#[derive(Clone, Copy)]
enum Stub {
    ToC,
    FromC,
    NewFiber,
}

const STUBS: [(&str, Stub); 6] = [
    ("caml_call_gc", Stub::ToC),
    ("caml_c_call", Stub::ToC),
    ("caml_c_call_stack_args", Stub::ToC),
    ("caml_call_realloc_stack", Stub::ToC),
    ("caml_start_program", Stub::FromC),
    ("caml_runstack", Stub::NewFiber),
];

/// Copies the running fiber, and the one that handles its effects.
pub fn fibers(ocaml: &Ocaml) -> Option<Plan> {
    let symbols = Some(&ocaml.symbols).filter(|symbols| symbols.has_domains() && !ocaml.is_bytecode)?;
    // 5.1 put a field before it, and made this count global.
    let current_offset = if symbols.find("caml_minor_collections_count").is_some() { 40 } else { 32 };
    let current = symbols.domain_state(&ocaml.binary).ok()?.word_at(current_offset);
    let parent = current.word_at(HANDLER_OFFSET).word_at(PARENT_OFFSET);
    let copy = |fiber: Path, slack: u64| Block {
        end: fiber.word_at(HANDLER_OFFSET).plus(PARENT_OFFSET + 8),
        ..Block::new(fiber.word_at(0).plus(slack.wrapping_neg()), FIBER_BYTES)
    };
    let mut plan = Plan::default();
    plan.blocks[..2].copy_from_slice(&[copy(current, SLACK_BYTES), copy(parent, 0)]);
    Some(plan)
}

pub struct OcamlWalker {
    functions: Arc<Functions>,
    bias: u64,
    /// None in OCaml 4, which has one stack.
    stubs: Vec<(Range<u64>, Stub)>,
    has_frame_pointers: bool,
    /// By address.
    frames: HashMap<u64, Vec<Frame>>,
    /// In this sample.
    is_in_parent: bool,
}

impl OcamlWalker {
    pub fn new(Ocaml { binary, symbols, .. }: &Ocaml, functions: Arc<Functions>, bias: u64) -> Self {
        let extent = |(name, stub)| {
            let symbol = symbols.find(name).filter(|_| symbols.has_domains())?;
            Some((symbol.address..symbol.address.saturating_add(symbol.size), stub))
        };
        let pushes_rbp = |address| binary.read(address, 1) == [PUSH_RBP];
        Self {
            functions,
            bias,
            stubs: STUBS.into_iter().filter_map(extent).collect(),
            has_frame_pointers: symbols.find("caml_alloc1").is_some_and(|stub| pushes_rbp(stub.address)),
            frames: HashMap::default(),
            is_in_parent: false,
        }
    }

    /// For a frame whose return address lies just below `sp`.
    fn caller_below(&self, sp: u64, bp: u64, stack: StackCopy) -> Option<Caller> {
        let bp = if self.has_frame_pointers { stack.word(sp.wrapping_sub(16))? } else { bp };
        Some(Caller::new(stack.word(sp.wrapping_sub(8))?, sp, bp))
    }

    /// For the stack pointer that a stub saved as it left a fiber.
    fn suspended_at(&self, saved_sp: u64, stack: StackCopy) -> Option<Caller> {
        self.caller_below(saved_sp.wrapping_add(if self.has_frame_pointers { 16 } else { 8 }), 0, stack)
    }

    fn cross(&mut self, stub: Stub, sp: u64, stack: StackCopy) -> Option<Caller> {
        let above = sp.wrapping_add(HEADER_BYTES);
        match stub {
            Stub::ToC => self.suspended_at(stack.block(0)?.0.wrapping_add(SLACK_BYTES), stack),
            // A callback runs on the fiber of the OCaml code that called C. Those C frames are left out.
            Stub::FromC => {
                let caller = self.suspended_at(above, stack)?;
                let is_callback =
                    self.functions.frame_table.find(caller.ip.wrapping_sub(self.bias)).is_some();
                Some(if is_callback { caller } else { Caller::NONE })
            }
            Stub::NewFiber if std::mem::replace(&mut self.is_in_parent, true) => None,
            Stub::NewFiber => self.suspended_at(stack.block(1)?.0, stack),
        }
    }
}

impl Walker for OcamlWalker {
    fn begin(&mut self, _: &Sample) {
        self.is_in_parent = false;
        if self.frames.len() > MOST_ADDRESSES_REMEMBERED {
            self.frames.clear();
        }
    }

    fn owns(&self, _: u64) -> bool {
        false
    }

    fn step(&mut self, _: Position, _: StackCopy, _: &mut Vec<Frame>) -> Option<Caller> {
        None
    }

    fn assist(&mut self, position: Position, stack: StackCopy, frames: &mut Vec<Frame>) -> Option<Caller> {
        let address = position.address().wrapping_sub(self.bias);
        let return_address = (!position.is_top).then_some(position.ip.wrapping_sub(self.bias));
        let named = || self.functions.frames_at(address, return_address);
        frames.extend_from_slice(self.frames.entry(address).or_insert_with(named));
        let return_address = return_address?;
        if let Some(&(_, stub)) = self.stubs.iter().find(|(extent, _)| extent.contains(&address)) {
            return Some(self.cross(stub, position.sp, stack).unwrap_or(Caller::UNKNOWN));
        }
        let sp = match self.functions.frame_table.find(return_address) {
            Some(descriptor) => position.sp.wrapping_add(descriptor.frame_bytes.into()),
            // A call of C that cannot allocate has no descriptor, and in OCaml 5 has switched stacks.
            None if frames.is_empty() || self.stubs.is_empty() => return None,
            None if self.has_frame_pointers => position.bp.wrapping_add(16),
            None => return Some(Caller::UNKNOWN),
        };
        Some(self.caller_below(sp, position.bp, stack).unwrap_or(Caller::UNKNOWN))
    }

    fn class_name(&mut self, _: u64) -> Option<Name> {
        None
    }
}
