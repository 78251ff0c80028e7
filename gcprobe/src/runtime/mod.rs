//! What gcprobe knows of each runtime: how to recognise it, where to probe it, and what the hits mean.

mod jvm;
mod native;
mod plan;
mod walk;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use gcprobe_common::{Hit, Sample};
pub use native::{Allocator, FORK_HOOK, LOADER_HOOK};
pub use plan::{Hook, TimedFunction};
pub use walk::{Caller, Position, StackCopy};

use crate::{
    binary::Binary,
    event::{Event, Frame, Name, RuntimeIdentity},
    target::{Process, TempDir},
};

/// The runtime is about to end the process.
pub const EXIT_HOOK: u8 = 253;

type Recogniser = fn(&Binary) -> Option<Arc<dyn Runtime>>;

const RUNTIMES: &[Recogniser] = &[jvm::recognise];

/// One build of a managed runtime. `bias` is where a process has loaded it.
pub trait Runtime: Send + Sync {
    fn identity(&self) -> RuntimeIdentity;

    /// The probes for its GC; or why there are none, with the remedy.
    fn gc_hooks(&self) -> Result<&[Hook], &str>;

    fn decoder(self: Arc<Self>, bias: u64) -> Box<dyn Decoder>;

    /// `None` while the runtime is starting, or once it is gone. An error says why there will never be one.
    fn walker(&self, process: &Arc<Process>, bias: u64) -> Result<Option<Box<dyn Walker>>>;

    /// Hands over the last samples while the walker still has the process's memory to read.
    fn exit_hook(&self) -> Option<Hook>;

    /// Whether the process can safely be asked for a perf map; if not, why, with the remedy.
    fn check_perf_map_request(&self, process: &Process, bias: u64, temp_dir: &TempDir) -> Result<()>;

    /// Has the process write a perf map if that is safe, and returns how long it took.
    fn request_perf_map(&self, process: &Process, bias: u64, temp_dir: &TempDir) -> Result<Duration>;

    /// The method's name in an entry of its perf map.
    fn method_name<'a>(&self, entry: &'a str) -> &'a str;
}

/// Turns one process's hits into events.
pub trait Decoder {
    fn decode(&mut self, hit: &Hit, events: &mut Vec<Event>);

    /// Hits were lost, or there will be no more: gives what is known, and forgets what is half seen.
    fn flush(&mut self, events: &mut Vec<Event>);
}

/// Steps over and names the frames of the code that a runtime has generated in one process.
pub trait Walker {
    /// The calls that follow are about this sample.
    fn begin(&mut self, sample: &Sample);

    fn owns(&self, address: u64) -> bool;

    /// Adds the functions that are running at a position in its code, the innermost first.
    /// Gives `None` where the caller cannot be told.
    fn step(&mut self, position: Position, stack: StackCopy, frames: &mut Vec<Frame>) -> Option<Caller>;

    /// As the language spells it, for the runtime's own record of a class as of the last `begin`.
    #[expect(dead_code, reason = "allocation samples are to name their classes by it")]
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
        Self { runtime: RUNTIMES.iter().find_map(|recognise| recognise(binary)), ..native::survey(binary) }
    }
}
