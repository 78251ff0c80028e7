//! Steps from an interpreted, compiled or stub frame to its caller.

use std::rc::Rc;

use gcprobe_common::Sample;
use iced_x86::Register::{R13, RBP};

use super::{
    code_cache::Blob,
    instructions_x86_64::Code,
    lookahead_x86_64::{Landmark, Machine},
    sites::{Site, Sites},
};
use crate::{
    event::{Frame, Name},
    runtime::{Caller, Position, StackCopy, Walker, jvm::memory::Memory},
};

/// The slots of an interpreted frame, in words from its frame pointer.
const RETURN_SLOT: i64 = 1;
const SAVED_BP_SLOT: i64 = 0;
const CALLER_SP_SLOT: i64 = -1;
const METHOD_SLOT: i64 = -3;

/// JDK 9 put the class's mirror above it.
fn bytecode_slot(release: u32) -> i64 {
    if release < 9 { -7 } else { -8 }
}

pub struct JavaWalker {
    memory: Memory,
    sites: Sites,
    bytecode_slot: i64,
    /// The rest is of the walk that is under way.
    registers: [u64; 16],
    has_passed_java: bool,
    /// The next position may be an exception's handler in place of a return address.
    is_catching: bool,
}

impl Walker for JavaWalker {
    fn begin(&mut self, sample: &Sample) {
        self.memory.begin(sample.time_ns);
        self.sites.entries.refresh(&self.memory);
        (self.registers, self.has_passed_java, self.is_catching) = (sample.registers, false, false);
    }

    fn owns(&self, address: u64) -> bool {
        self.sites.code_cache.contains(address)
    }

    fn step(&mut self, position: Position, stack: StackCopy, frames: &mut Vec<Frame>) -> Option<Caller> {
        let machine = Machine::new(position, &self.registers, stack);
        let caller = match self.sites.entries.interpreter.contains(&position.ip) {
            true if position.is_top => self.step_from_interpreter(machine, frames),
            true if position.bp < position.sp => None,
            true => self.step_interpreted(&machine, frames),
            false => self.step_blob(position, machine, frames),
        };
        self.has_passed_java |= frames.last().is_some_and(|frame| frame.managed);
        caller.filter(|caller| position.is_top || caller.sp > position.sp)
    }

    fn class_name(&mut self, klass_address: u64) -> Option<Name> {
        self.sites.methods.class_name(&self.memory, klass_address)
    }
}

impl JavaWalker {
    pub fn new(memory: Memory, sites: Sites, release: u32) -> Self {
        let bytecode_slot = bytecode_slot(release);
        Self { memory, sites, bytecode_slot, registers: [0; 16], has_passed_java: false, is_catching: false }
    }

    /// By its next dispatch a method has built its frame; one that has left its frame is about to return.
    fn step_from_interpreter(&mut self, machine: Machine, frames: &mut Vec<Frame>) -> Option<Caller> {
        let code = Code::new(&self.memory, self.sites.entries.interpreter.clone());
        let (returning, machine) = machine.run(&code, |landmark, machine| {
            let returning = match landmark {
                Landmark::Call { .. } | Landmark::JumpOut => return None,
                Landmark::Leave => None,
                Landmark::Return => caller_after_popping(machine, 8),
                Landmark::ComputedJump { target } => {
                    target.zip(machine.get(RBP)).map(|(ip, bp)| Caller::new(ip, machine.sp(), bp))
                }
            };
            Some((returning.filter(|caller| !code.contains(caller.ip)), machine.clone()))
        })?;
        (returning.filter(|caller| self.sites.is_java_return(&self.memory, caller.ip)))
            .or_else(|| self.step_interpreted(&machine, frames))
    }

    fn step_interpreted(&mut self, machine: &Machine, frames: &mut Vec<Frame>) -> Option<Caller> {
        let bp = machine.get(RBP)?;
        let slot = |index: i64| machine.word(bp.wrapping_add_signed(8 * index));
        let (memory, methods, method) = (&self.memory, &mut self.sites.methods, slot(METHOD_SLOT)?);
        // The frame's copy of this register is brought up to date only for calls that can reach a safepoint.
        let live = self.registers[R13.number()];
        let is_live = !self.has_passed_java && methods.is_under_way(memory, method, live);
        let bytecode = if is_live { Some(live) } else { slot(self.bytecode_slot) };
        frames.push(methods.interpreted(memory, method, bytecode)?);
        let (ip, sp) = (slot(RETURN_SLOT)?, slot(CALLER_SP_SLOT)?);
        Some(Caller { ip, sp, bp: slot(SAVED_BP_SLOT)?, callee_base: bp })
    }

    fn step_blob(&mut self, position: Position, machine: Machine, frames: &mut Vec<Frame>) -> Option<Caller> {
        let site = self.site(position, &machine)?;
        let Site { blob, is_described, .. } = &*site;
        let is_catching = std::mem::replace(&mut self.is_catching, blob.dispatches_exceptions());
        let by_size = caller_above(&machine, position.sp, blob.frame_bytes);
        if !position.is_top && (*is_described || position.ip == self.sites.entries.call_stub_return) {
            frames.extend_from_slice(&site.frames);
            return if *is_described { by_size } else { caller_above(&machine, position.bp, 16) };
        }
        // What is no return address was misread, or belongs to code that has been replaced.
        let code = Code::new(&self.memory, blob.code.clone());
        if !position.is_top && !is_catching && !code.follows_call(position.ip) {
            return None;
        }
        frames.extend_from_slice(&site.frames);
        let by_size =
            |sites: &mut Sites| by_size.filter(|caller| sites.is_java_return(&self.memory, caller.ip));
        let look_ahead = |sites: &mut Sites| {
            machine.run(&code, |landmark, machine| caller_at(landmark, machine, blob, sites, &self.memory))
        };
        let sites = &mut self.sites;
        match &blob.compiled {
            // The stubs that call the VM say how large their frames are then, and may rewrite the return address.
            None if !position.is_top => by_size(sites).or_else(|| look_ahead(sites)),
            Some(compiled) if position.ip >= compiled.prologue_end => {
                look_ahead(sites).or_else(|| by_size(sites))
            }
            _ => look_ahead(sites),
        }
    }

    /// For a frame that has been deoptimised, the site that it would have returned to.
    fn site(&mut self, position: Position, machine: &Machine) -> Option<Rc<Site>> {
        let site = self.sites.at(&self.memory, position.ip)?;
        let Some(compiled) = site.blob.compiled.as_ref().filter(|_| site.blob.deoptimises_at(position.ip))
        else {
            return Some(site);
        };
        let ip = machine.word(position.sp.wrapping_add(compiled.original_ip_offset))?;
        self.sites.at(&self.memory, ip).filter(|original| original.blob == site.blob)
    }
}

/// The caller, if a landmark in a blob gives it away.
fn caller_at(
    landmark: Landmark,
    machine: &Machine,
    blob: &Blob,
    sites: &mut Sites,
    memory: &Memory,
) -> Option<Caller> {
    let whole_frame = || caller_above(machine, machine.sp(), blob.frame_bytes);
    let caller = match landmark {
        Landmark::Return => return caller_after_popping(machine, 8),
        Landmark::Call { returns_to } if sites.scopes.at(memory, blob, returns_to).is_some() => {
            return whole_frame();
        }
        Landmark::Call { .. } if blob.dispatches_exceptions() => whole_frame(),
        Landmark::ComputedJump { .. } if blob.dispatches_exceptions() => {
            return caller_after_popping(machine, 0);
        }
        // A method's computed jumps are its switches.
        Landmark::ComputedJump { .. } if blob.is_java_method() => None,
        Landmark::ComputedJump { .. } | Landmark::JumpOut => caller_after_popping(machine, 8),
        Landmark::Call { .. } | Landmark::Leave => None,
    };
    let caller = caller.filter(|caller| sites.is_java_return(memory, caller.ip))?;
    // On the way into the interpreter, the arguments have been put between the caller and its return address.
    let enters_interpreter =
        blob.is_adapter() && landmark != Landmark::JumpOut && !sites.entries.contain(caller.ip);
    Some(Caller { sp: if enters_interpreter { machine.get(R13)? } else { caller.sp }, ..caller })
}

/// For a function that has nothing left on the stack but these bytes of its return address.
fn caller_after_popping(machine: &Machine, bytes: u64) -> Option<Caller> {
    let sp = machine.sp().wrapping_add(bytes);
    Some(Caller::new(machine.word(sp.wrapping_sub(8))?, sp, machine.get(RBP)?))
}

/// Every whole frame starts with the return address and the caller's frame pointer.
fn caller_above(machine: &Machine, frame: u64, frame_bytes: u64) -> Option<Caller> {
    let sp = frame.checked_add(frame_bytes).filter(|_| frame_bytes >= 16)?;
    Some(Caller::new(machine.word(sp - 8)?, sp, machine.word(sp - 16)?))
}
