//! Steps over Go's frames by their sizes, and from a thread's system stack to its goroutine's.

use std::sync::Arc;

use gcprobe_common::{Block, Path, Plan, Sample};
use iced_x86::{Mnemonic, OpKind, Register};

use super::table::FunctionTable;
use crate::{
    binary::{Binary, Code},
    event::{Frame, Name},
    runtime::{Caller, Position, StackCopy, Walker},
};

/// In a goroutine's record. The linker knows the first ones, so they do not move.
const STACK_END: u64 = 8;
const THREAD: u64 = 0x30;
const SAVED_SP: u64 = 0x38;
const SAVED_IP: u64 = 0x40;
const GOROUTINE_STACK_BYTES: u64 = 16 << 10;

/// The way to the goroutine that a thread is running.
pub struct Goroutines(Path);

impl Goroutines {
    /// `systemstack` loads the thread's record, and compares with its signal stack's and its goroutine's.
    pub fn find(binary: &Binary, table: &FunctionTable) -> Option<Self> {
        let [function] = table.runtime_functions(["systemstack"]);
        let code: Vec<_> = Code::of(binary, function?).instructions().collect();
        let [before, load] = code.array_windows().find(|[_, load]| load.segment_prefix() == Register::FS)?;
        let local_offset = match load.memory_base() {
            Register::None => load.memory_displacement64(),
            _ => before.try_immediate(1).ok()?,
        };
        let compared = code.iter().rfind(|compare| {
            compare.mnemonic() == Mnemonic::Cmp
                && compare.op1_kind() == OpKind::Memory
                && compare.memory_base() == Register::RBX
        })?;
        let thread = Path::thread_pointer().word_at(local_offset).word_at(THREAD);
        Some(Self(thread.word_at(compared.memory_displacement64())))
    }

    /// Copies the start of its record, and its stack as it left it for the system stack.
    pub fn plan(&self) -> Plan {
        let (mut plan, goroutine) = (Plan::default(), self.0);
        plan.blocks[0] = Block::new(goroutine, SAVED_IP + 8);
        plan.blocks[1] = Block {
            end: goroutine.word_at(STACK_END),
            ..Block::new(goroutine.word_at(SAVED_SP), GOROUTINE_STACK_BYTES)
        };
        plan
    }
}

pub struct GoWalker {
    pub table: Arc<FunctionTable>,
    pub bias: u64,
}

impl GoWalker {
    fn caller(&self, ip: u64, sp: u64, bp: u64, stack: StackCopy) -> Option<Caller> {
        let address = ip.wrapping_sub(self.bias);
        let frame_bytes = self.table.function_at(address)?.frame_bytes(address)?;
        let return_slot = sp.wrapping_add(frame_bytes);
        let saved_bp = stack.word(return_slot.wrapping_sub(8)).filter(|_| frame_bytes > 0);
        Some(Caller::new(stack.word(return_slot)?, return_slot.wrapping_add(8), saved_bp.unwrap_or(bp)))
    }

    /// For a function that may have left the goroutine's stack.
    fn switch_back(&self, name: &str, position: Position, stack: StackCopy) -> Option<Caller> {
        let goroutine = stack.block(0).filter(|(_, bytes)| !bytes.is_empty()).map(|(address, _)| address);
        let field = |offset| stack.word(goroutine?.wrapping_add(offset));
        if field(0).zip(field(STACK_END)).is_some_and(|(start, end)| (start..end).contains(&position.sp)) {
            return self.caller(position.ip, position.sp, position.bp, stack);
        }
        match name {
            // The scheduler works for no goroutine.
            "runtime.mcall" => Some(Caller::NONE),
            _ if goroutine.is_none() => None,
            "runtime.morestack" => Some(Caller::new(field(SAVED_IP)?, field(SAVED_SP)?, 0)),
            // These save the place of a stand-in whose frame is like their own.
            "runtime.systemstack" | "runtime.asmcgocall" => {
                self.caller(field(SAVED_IP)?, field(SAVED_SP)?, 0, stack)
            }
            _ => None,
        }
    }
}

impl Walker for GoWalker {
    fn begin(&mut self, _: &Sample) {}

    fn owns(&self, address: u64) -> bool {
        self.table.text.contains(&address.wrapping_sub(self.bias))
    }

    fn step(&mut self, position: Position, stack: StackCopy, frames: &mut Vec<Frame>) -> Option<Caller> {
        let address = position.address().wrapping_sub(self.bias);
        let function = self.table.function_at(address)?;
        let name = function.name()?;
        // Every goroutine returns to this one, which never called it.
        if name != "runtime.goexit" || position.is_top {
            frames.extend(function.frames(address));
        }
        if function.is_root() {
            Some(Caller::NONE)
        } else if function.switches_stacks() {
            self.switch_back(name, position, stack)
        } else {
            self.caller(position.ip, position.sp, position.bp, stack)
        }
    }

    fn class_name(&mut self, _: u64) -> Option<Name> {
        None
    }
}
