//! Steps from an interpreted, compiled or stub frame to its caller.

use std::{ops::Range, rc::Rc};

use anyhow::Result;
use gcprobe_common::Sample;
use iced_x86::Register::{R13, RBP, RSP};

use super::{
    code_cache::CodeCache,
    compressed::Encoding,
    instructions_x86_64::Code,
    lookahead_x86_64::{Landmark, Machine},
    methods::Methods,
    scopes::Scopes,
    sites::{Site, Sites},
    stubs::Stubs,
};
use crate::{
    event::{Frame, Name},
    runtime::{
        Caller, Position, StackCopy, Walker,
        jvm::{
            memory::Memory,
            structs::{Field, VmStructs},
        },
    },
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
    /// The queue that holds the interpreter's code, with its start and its size.
    interpreter_queue: (u64, Field, Field),
    interpreter: Range<u64>,
    bytecode_slot: i64,
    /// Where Java code returns to when the VM has called it.
    call_stub_return: u64,
    registers: [u64; 16],
    has_passed_java: bool,
}

impl JavaWalker {
    /// `None` while the JVM is starting.
    pub fn new(
        structs: &VmStructs,
        memory: Memory,
        release: u32,
        stub_list: Option<u64>,
    ) -> Result<Option<Self>> {
        let queue = memory.pointer(structs.address("AbstractInterpreter::_code")?);
        let call_stub_return = memory.pointer(structs.address("StubRoutines::_call_stub_return_address")?);
        let Some((queue, call_stub_return)) = queue.zip(call_stub_return) else { return Ok(None) };
        let encoding = Encoding::of(release);
        let code_cache = CodeCache::new(structs, &memory)?;
        anyhow::ensure!(
            code_cache.find(&memory, call_stub_return).is_some(),
            "its code cache makes no sense"
        );
        let (scopes, methods) = (Scopes::new(structs, encoding)?, Methods::new(structs, encoding)?);
        Ok(Some(Self {
            memory,
            sites: Sites::new(code_cache, scopes, methods, Stubs::new(stub_list)),
            interpreter_queue: (
                queue,
                structs.field("StubQueue::_stub_buffer")?,
                structs.field("StubQueue::_buffer_limit")?,
            ),
            interpreter: 0..0,
            bytecode_slot: bytecode_slot(release),
            call_stub_return,
            registers: [0; 16],
            has_passed_java: false,
        }))
    }

    fn step_interpreted(
        &mut self,
        position: Position,
        machine: Machine,
        frames: &mut Vec<Frame>,
    ) -> Option<Caller> {
        let machine = if position.is_top {
            // By its next dispatch a method has built its frame; if it has left it, it is returning.
            let code = Code::new(&self.memory, self.interpreter.clone());
            let ahead = machine.clone().run(&code, |landmark, machine| {
                let (target, popped) = match landmark {
                    Landmark::Call { .. } | Landmark::JumpOut => return None,
                    Landmark::Leave => (None, 0),
                    Landmark::Return => (machine.get(RSP).and_then(|sp| machine.word(sp)), 8),
                    Landmark::ComputedJump { target } => (target, 0),
                };
                Some((target.filter(|&ip| !code.contains(ip)), popped, machine.clone()))
            });
            match ahead? {
                (Some(ip), popped, machine) if self.is_java_return(ip) => {
                    return Some(Caller::new(ip, machine.get(RSP)?.wrapping_add(popped), machine.get(RBP)?));
                }
                (.., machine) => machine,
            }
        } else {
            machine
        };
        let bp = machine.get(RBP).filter(|&bp| position.is_top || bp >= position.sp)?;
        let slot = |index: i64| machine.word(bp.wrapping_add_signed(8 * index));
        let (memory, methods, method) = (&self.memory, &mut self.sites.methods, slot(METHOD_SLOT)?);
        // The frame is brought up to date only for calls that can reach a safepoint.
        let live = self.registers[R13.number()];
        let is_live = !self.has_passed_java && methods.is_under_way(memory, method, live);
        let bytecode = if is_live { Some(live) } else { slot(self.bytecode_slot) };
        frames.push(methods.interpreted(memory, method, bytecode)?);
        let (ip, sp) = (slot(RETURN_SLOT)?, slot(CALLER_SP_SLOT)?);
        Some(Caller { ip, sp, bp: slot(SAVED_BP_SLOT)?, callee_base: bp })
    }

    fn step_blob(&mut self, position: Position, machine: Machine, frames: &mut Vec<Frame>) -> Option<Caller> {
        let site = self.site(position, &machine)?;
        let by_size = caller_above(&machine, position.sp.wrapping_add(site.blob.frame_bytes))
            .filter(|_| site.blob.frame_bytes > 0);
        let is_at_call = !position.is_top && site.is_described;
        let is_call_stub = !position.is_top && position.ip == self.call_stub_return;
        let code = Code::new(&self.memory, site.blob.code.clone());
        // What is no return address was misread, or belongs to code that has been replaced.
        if !position.is_top && !is_at_call && !is_call_stub && !code.follows_call(position.ip) {
            return None;
        }
        frames.extend_from_slice(&site.frames);
        if is_at_call {
            return by_size;
        }
        if is_call_stub {
            return caller_above(&machine, position.bp.wrapping_add(16));
        }
        let by_size = by_size.filter(|caller| self.is_java_return(caller.ip));
        // The stubs that call the VM say how large their frames are then, and may rewrite the return address.
        if !position.is_top && site.blob.compiled.is_none() && by_size.is_some() {
            return by_size;
        }
        let has_frame =
            site.blob.compiled.as_ref().is_none_or(|compiled| position.ip >= compiled.prologue_end);
        self.look_ahead(&site, machine).or(by_size.filter(|_| has_frame))
    }

    /// For a frame that has been deoptimised, the site that it would have returned to.
    fn site(&mut self, position: Position, machine: &Machine) -> Option<Rc<Site>> {
        let site = self.sites.at(&self.memory, position.ip)?;
        match &site.blob.compiled {
            Some(compiled) if compiled.deoptimisers.contains(&Some(position.ip)) => {
                let ip = machine.word(position.sp.wrapping_add(compiled.original_ip_offset))?;
                self.sites.at(&self.memory, ip).filter(|original| original.blob == site.blob)
            }
            _ => Some(site),
        }
    }

    fn look_ahead(&mut self, site: &Site, machine: Machine) -> Option<Caller> {
        let Self { memory, sites, interpreter, call_stub_return, .. } = self;
        let (blob, is_adapter) = (&site.blob, site.blob.name.contains("C2I"));
        let has_jump_tables = blob.compiled.is_some() && blob.name == "nmethod";
        machine.run(&Code::new(memory, blob.code.clone()), |landmark, machine| {
            let sp = machine.get(RSP)?;
            let leaving = |popped: u64| {
                let sp = sp.wrapping_add(popped);
                Some(Caller::new(machine.word(sp.wrapping_sub(8))?, sp, machine.get(RBP)?))
            };
            let mut is_sound =
                |caller: &Caller| is_java_return(memory, sites, interpreter, *call_stub_return, caller.ip);
            match landmark {
                Landmark::Return => leaving(8),
                Landmark::JumpOut => leaving(8).filter(is_sound),
                Landmark::Leave => None,
                Landmark::ComputedJump { .. } if has_jump_tables => None,
                // On the way into the interpreter, arguments have been pushed below the caller's frame.
                Landmark::ComputedJump { .. } if is_adapter => {
                    let caller = leaving(8).filter(is_sound)?;
                    let is_compiled = !interpreter.contains(&caller.ip) && caller.ip != *call_stub_return;
                    Some(Caller { sp: if is_compiled { machine.get(R13)? } else { caller.sp }, ..caller })
                }
                // On the way to an exception's handler, the return address has been popped.
                Landmark::ComputedJump { .. } => [8, 0].into_iter().filter_map(leaving).find(&mut is_sound),
                Landmark::Call { returns_to } => {
                    sites.scopes.at(memory, blob, returns_to)?;
                    caller_above(machine, sp.wrapping_add(blob.frame_bytes))
                }
            }
        })
    }

    fn is_java_return(&mut self, address: u64) -> bool {
        is_java_return(&self.memory, &mut self.sites, &self.interpreter, self.call_stub_return, address)
    }
}

/// Whether a Java method could return to this address.
fn is_java_return(
    memory: &Memory,
    sites: &mut Sites,
    interpreter: &Range<u64>,
    call_stub_return: u64,
    address: u64,
) -> bool {
    interpreter.contains(&address)
        || address == call_stub_return
        || sites.at(memory, address).is_some_and(|site| {
            site.is_described
                || site
                    .blob
                    .compiled
                    .as_ref()
                    .is_some_and(|compiled| compiled.deoptimisers.contains(&Some(address)))
        })
}

/// Every whole frame starts with the return address and the caller's frame pointer.
fn caller_above(machine: &Machine, sp: u64) -> Option<Caller> {
    Some(Caller::new(machine.word(sp.wrapping_sub(8))?, sp, machine.word(sp.wrapping_sub(16))?))
}

impl Walker for JavaWalker {
    fn begin(&mut self, sample: &Sample) {
        self.memory.begin(sample.time_ns);
        (self.registers, self.has_passed_java) = (sample.registers, false);
        // The interpreter gives back the room that it turns out not to need.
        let (queue, start, size) = self.interpreter_queue;
        if let Some((start, size)) = self.memory.field(queue, start).zip(self.memory.field(queue, size)) {
            self.interpreter = start..start.saturating_add(size);
        }
    }

    fn owns(&self, address: u64) -> bool {
        self.sites.code_cache.contains(address)
    }

    fn step(&mut self, position: Position, stack: StackCopy, frames: &mut Vec<Frame>) -> Option<Caller> {
        let machine = Machine::new(position, &self.registers, stack);
        let caller = if self.interpreter.contains(&position.ip) {
            self.step_interpreted(position, machine, frames)
        } else {
            self.step_blob(position, machine, frames)
        };
        self.has_passed_java |= frames.last().is_some_and(|frame| frame.managed);
        caller.filter(|caller| position.is_top || caller.sp > position.sp)
    }

    fn class_name(&mut self, klass_address: u64) -> Option<Name> {
        self.sites.methods.class_name(&self.memory, klass_address)
    }
}
