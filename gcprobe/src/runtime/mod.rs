//! What gcprobe knows of each runtime: how to recognise it, where to probe it, and what the hits mean.

mod cache;
mod decode;
mod go;
mod jvm;
mod memory;
mod native;
mod node;
mod ocaml;
mod plan;
mod python;
mod ruby;
mod sharing;
mod usage;
mod walk;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
pub use decode::{Decoder, Lookup, Observation, Output, Subject, Wishes};
use gcprobe_common::Sample;
pub use jvm::control as jvm_control;
pub use native::{Allocator, FORK_HOOK, LOADER_HOOK};
pub use plan::{Ending, Hook, Probe, TimedFunction, Watch};
pub use walk::{COLLECTING, Caller, CopiedStack, Copies, Interpreted, Position, Role, StackCopy};

use crate::{
    binary::Binary,
    event::{Frame, Name, RuntimeIdentity},
    target::{Process, TempDir},
};

/// The runtime is about to end the process.
pub const EXIT_HOOK: u8 = 253;

const WRITES_NO_MAP: &str = "its runtime writes none on request; have its JIT write one";

type Recogniser = fn(&Arc<Binary>) -> Option<Arc<dyn Runtime>>;

const RUNTIMES: &[Recogniser] =
    &[jvm::recognise, ruby::recognise, ocaml::recognise, go::recognise, node::recognise, python::recognise];

/// One build of a managed runtime. `bias` is where a process has loaded it.
pub trait Runtime: Send + Sync {
    fn identity(&self) -> RuntimeIdentity;

    /// How its pauses are measured; or why they cannot be, with the remedy.
    fn describe_gc_probes(&self) -> Result<String>;

    fn decoder(self: Arc<Self>, subject: Subject) -> Box<dyn Decoder>;

    /// Whether a sample of this thread and these frames is the collector's work.
    fn is_collecting(&self, thread_name: &str, frames: &[Frame]) -> bool;

    /// Whether a managed frame only passes the program's wish on to the runtime, and so is never to blame.
    fn is_messenger(&self, frame: &Frame) -> bool;

    /// `None` while the runtime is starting, or once it is gone. An error says why there will never be one.
    fn walker(&self, process: &Arc<Process>, bias: u64) -> Result<Option<Box<dyn Walker>>>;

    /// Its own layer over the C library's, if its calls are the ones to time.
    fn allocator(&self) -> Option<Arc<Allocator>> {
        None
    }

    /// Hands over the last samples while the walker still has the process's memory to read.
    fn exit_hook(&self) -> Option<Hook> {
        None
    }

    /// Whether a launched process may stay traced, which delays its main thread's signals.
    fn bears_tracing(&self) -> bool {
        true
    }

    /// For a runtime whose code has no names but those of a map that it writes from its start: how to get one.
    fn perf_map_remedy(&self) -> Option<&'static str> {
        None
    }

    /// Whether the process can safely be asked for a perf map; if not, why, with the remedy.
    fn check_perf_map_request(&self, _: &Process, _bias: u64, _: &TempDir) -> Result<()> {
        bail!(self.perf_map_remedy().unwrap_or(WRITES_NO_MAP))
    }

    /// Has the process write a perf map if that is safe, and returns how long it took.
    fn request_perf_map(&self, _: &Process, _bias: u64, _: &TempDir) -> Result<Duration> {
        bail!(WRITES_NO_MAP)
    }

    /// The method's name in an entry of its perf map.
    fn method_name<'a>(&self, entry: &'a str) -> &'a str {
        entry
    }
}

/// Steps over and names the frames of the code that a runtime has generated in one process.
pub trait Walker {
    /// The calls that follow are about this sample.
    fn begin(&mut self, sample: &Sample);

    fn owns(&self, address: u64) -> bool;

    /// Adds the functions that are running at a position in its code, the innermost first.
    /// Gives `None` where the caller cannot be told.
    fn step(&mut self, position: Position, stack: StackCopy, frames: &mut Vec<Frame>) -> Option<Caller>;

    /// The frames that an interpreter keeps outside the native stack; `None` for a thread that has none.
    fn interpreted(&mut self, _: StackCopy) -> Option<Interpreted> {
        None
    }

    /// What the native code at an address is to the interpreter.
    fn role(&self, _address: u64) -> Role {
        Role::Foreign
    }

    /// For code in a file, which it does not own: may name the functions there, and may give the caller where
    /// the file's unwind tables would not. `None` leaves that to them.
    fn assist(&mut self, _: Position, _: StackCopy, _frames: &mut Vec<Frame>) -> Option<Caller> {
        None
    }

    /// As the language spells it, for the runtime's own record of a class as of the last `begin`.
    fn class_name(&mut self, klass_address: u64) -> Option<Name>;
}

/// All that one file offers to probe, whichever process maps it.
pub struct Survey {
    pub runtime: Option<Arc<dyn Runtime>>,
    pub allocator: Option<Arc<Allocator>>,
    /// Hooks that tell of library loads and forks.
    pub notices: Vec<Hook>,
    /// Its code uses ptrace, which fails in a process that gcprobe traces.
    pub uses_ptrace: bool,
    /// Allocator functions that cannot be probed, since their code is chosen at load time.
    pub indirect_functions: Vec<String>,
}

impl Survey {
    pub fn of(binary: &Arc<Binary>) -> Self {
        let (runtime, native) =
            (RUNTIMES.iter().find_map(|recognise| recognise(binary)), native::survey(binary));
        let allocator = runtime.as_ref().and_then(|runtime| runtime.allocator()).or(native.allocator);
        Self { runtime, allocator, ..native }
    }
}
