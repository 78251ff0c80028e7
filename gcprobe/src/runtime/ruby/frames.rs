//! Names the control frames that were copied with a stack. YJIT keeps them just as the interpreter does.

use std::{ops::Range, sync::Arc};

use gcprobe_common::{Block, Sample};

use super::{
    build::CRuby,
    calls::Calls,
    cycles::Flags,
    lines,
    names::Names,
    objspace::Anchor,
    threads::{self, COLLECTOR_FLAGS, CONTROL_FRAMES},
    values::{INSTRUCTIONS, METHOD_ENTRY, SPECIAL_VARIABLES, Values},
};
use crate::{
    event::{Frame, Location, Name},
    runtime::{Caller, Interpreted, Position, Role, StackCopy, Walker, cache::Cache, memory::Memory},
    target::{Process, monotonic_ns},
};

/// How the frame that stands for the collector's functions starts.
pub const COLLECTOR: &str = "[GC";

const MOST_FRAMES_KEPT: usize = 1 << 14;
const MOST_ENCLOSING_BLOCKS: usize = 32;

/// In the flags at which a frame's environment points.
const KIND: u64 = 0x7fff_0001;
const C_METHOD: u64 = 0x5555_0001;
/// A block that is written in C, and the frames that only fill a place.
const UNNAMED_KINDS: [u64; 2] = [0x6666_0001, 0x7999_0001];
const OUTERMOST_ENVIRONMENT: u64 = 2;
/// The interpreter's loop returns to native code when this frame ends.
const ENDS_RUN: u64 = 0x20;

/// In the instructions' object, and in its body.
const BODY: u64 = 16;
const CODE_WORDS: u64 = 4;
const CODE: u64 = 8;
const PATH: u64 = 64;
const BASE_LABEL: u64 = 72;
const LABEL: u64 = 80;

/// All that a frame's name and line depend on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Activation {
    /// The instructions and the program counter; `None` for a method that is written in C.
    code: Option<(u64, u64)>,
    method: Option<u64>,
}

pub struct RubyWalker {
    values: Values,
    names: Names,
    /// With the times when they were read.
    known: Cache<Activation, (Frame, u64)>,
    text: Range<u64>,
    interpreter: Option<Range<u64>>,
}

impl RubyWalker {
    pub fn new(ruby: &CRuby, process: &Arc<Process>, bias: u64) -> Option<Self> {
        let (release, mut memory, mut calls) =
            (ruby.release?, Memory::new(process.clone()), Calls::new(ruby, bias));
        memory.begin(monotonic_ns());
        let vm = Anchor::find(&mut calls, &memory)?.vm;
        threads::find_context(&mut calls, &memory, vm);
        let loaded = |start: u64, end: u64| start.wrapping_add(bias)..end.wrapping_add(bias);
        let start = [".init", ".plt", ".text"]
            .iter()
            .filter_map(|name| Some(ruby.binary.section_range(name)?.start))
            .min()?;
        Some(Self {
            values: Values { memory, release },
            names: Names::new(calls),
            known: Cache::new(MOST_FRAMES_KEPT),
            text: loaded(start, ruby.binary.section_range(".text")?.end),
            interpreter: ruby
                .function("rb_vm_exec")
                .map(|run| loaded(run.address, run.address.wrapping_add(run.size))),
        })
    }

    /// An environment moves from the stack to the heap when a block outlives its call.
    fn environment_word(&self, stack: StackCopy, environment: u64, below: u64) -> Option<u64> {
        let address = environment.wrapping_sub(8 * below);
        stack.word(address).or_else(|| self.values.memory.read(address))
    }

    /// Below the flags lie the enclosing environment, and then the method or what has taken its place.
    fn method_entry(&self, stack: StackCopy, mut environment: u64) -> Option<u64> {
        for _ in 0..MOST_ENCLOSING_BLOCKS {
            let mut entry = self.environment_word(stack, environment, 2)?;
            if self.values.internal_kind(entry) == Some(SPECIAL_VARIABLES) {
                entry = self.values.word(entry, 8)?;
            }
            if self.values.internal_kind(entry) == Some(METHOD_ENTRY) {
                return Some(entry);
            }
            self.environment_word(stack, environment, 0)
                .filter(|flags| flags & OUTERMOST_ENVIRONMENT == 0)?;
            environment = self.environment_word(stack, environment, 1)? & !3;
        }
        None
    }

    fn frame(&mut self, activation: Activation, receiver: u64) -> Frame {
        match self.known.get(&activation) {
            Some((frame, stamp)) if self.values.memory.is_current(stamp) => frame,
            known => {
                let fresh = self.read_frame(activation, receiver).inspect(|frame| {
                    self.known.insert(activation, (frame.clone(), self.values.memory.stamp()));
                });
                // The code was freed or moved after the sample.
                let recent =
                    known.filter(|&(_, stamp)| self.values.memory.is_recent(stamp)).map(|(frame, _)| frame);
                fresh.or(recent).unwrap_or_else(|| Frame {
                    name: "[unknown Ruby frame]".into(),
                    location: None,
                    managed: true,
                })
            }
        }
    }

    fn read_frame(&mut self, Activation { code, method }: Activation, receiver: u64) -> Option<Frame> {
        let Self { values, names, .. } = self;
        let method = method
            .and_then(|entry| Some((names.qualifier(values, entry, receiver), names.method(values, entry)?)));
        let Some((instructions, counter)) = code else {
            let (qualifier, name) = method?;
            return Some(Frame { name: format!("{qualifier}{name}").into(), location: None, managed: true });
        };
        values.internal_kind(instructions).filter(|&kind| kind == INSTRUCTIONS)?;
        let body = values.word(instructions, BODY)?;
        let (label, base_label) =
            (values.string(values.word(body, LABEL)?)?, values.string(values.word(body, BASE_LABEL)?)?);
        // A block's label is such as `block in each`.
        let name = match method.filter(|(_, name)| **name == *base_label).zip(label.strip_suffix(&base_label))
        {
            Some(((qualifier, name), prefix)) => format!("{prefix}{qualifier}{name}"),
            None => label,
        };
        // The counter is past the running instruction. Compiled code sets it only when it calls out.
        let words = u64::from(values.word(body, CODE_WORDS)? as u32);
        let passed =
            Some(counter.wrapping_sub(values.word(body, CODE)?) / 8).filter(|&passed| passed <= words);
        let entries = body.wrapping_add(if values.release == (3, 1) { 120 } else { 112 });
        let line = lines::line(values, entries, passed.unwrap_or(0).saturating_sub(1))?;
        let file = values.path(values.word(body, PATH)?)?.into();
        Some(Frame { name: name.into(), location: Some(Location { file, line }), managed: true })
    }
}

impl Walker for RubyWalker {
    fn begin(&mut self, sample: &Sample) {
        self.values.memory.begin(sample.time_ns);
    }

    fn owns(&self, _: u64) -> bool {
        false
    }

    fn step(&mut self, _: Position, _: StackCopy, _: &mut Vec<Frame>) -> Option<Caller> {
        None
    }

    fn interpreted(&mut self, stack: StackCopy) -> Option<Interpreted> {
        let (_, bytes) = stack.block(CONTROL_FRAMES)?;
        let (mut runs, mut run, mut kind) = (Vec::new(), Vec::new(), None);
        for control in bytes.chunks_exact(if self.values.release < (3, 3) { 64 } else { 56 }) {
            let [counter, _, instructions, receiver, environment] =
                bytemuck::pod_read_unaligned(&control[..40]);
            let flags = self.environment_word(stack, environment, 0).unwrap_or(0);
            kind = Some(flags & KIND);
            if !UNNAMED_KINDS.contains(&(flags & KIND)) {
                let code = (flags & KIND != C_METHOD).then_some((instructions, counter));
                run.push(
                    self.frame(Activation { code, method: self.method_entry(stack, environment) }, receiver),
                );
            }
            if flags & ENDS_RUN != 0 && !run.is_empty() {
                runs.push(std::mem::take(&mut run));
            }
        }
        runs.extend((!run.is_empty()).then_some(run));
        let flags = stack.block(COLLECTOR_FLAGS).and_then(|(_, bytes)| bytes.first().copied().map(Flags));
        let errand = flags.filter(|flags| flags.is_paused()).map(|flags| {
            let phase = flags.phase().map(|phase| format!(" {phase}")).unwrap_or_default();
            Frame::native(format!("{COLLECTOR}{phase}]").into())
        });
        // Each stack starts with a frame that only fills a place.
        let cut = kind != Some(UNNAMED_KINDS[1]) || bytes.len() as u64 == Block::MOST_BYTES;
        (!runs.is_empty() || errand.is_some()).then_some(Interpreted { runs, errand, cut })
    }

    fn role(&self, address: u64) -> Role {
        match &self.interpreter {
            Some(interpreter) if interpreter.contains(&address) => Role::Loop,
            _ if self.text.contains(&address) => Role::Machinery,
            _ => Role::Foreign,
        }
    }

    fn class_name(&mut self, class: u64) -> Option<Name> {
        if class == 0 { Some("[internal]".into()) } else { self.names.class(&self.values, class) }
    }
}
