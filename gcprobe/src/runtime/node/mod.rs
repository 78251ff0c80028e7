//! Node, by the functions of V8's heap.

mod decoder;
mod hooks_x86_64;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use memchr::memmem;

use self::hooks_x86_64::Hooks;
use super::{Decoder, Runtime, Subject, Walker};
use crate::{
    binary::{Binary, SymbolKind, Table},
    event::{Frame, RuntimeIdentity},
    target::Process,
};

const UNKNOWN: &str =
    "this build of Node does not name V8's functions; use one that has its symbols, or try a newer gcprobe";
/// How the names of the collector's functions start, after V8's namespace.
const COLLECTING: [&str; 7] = [
    "Heap::CollectGarbage",
    "Heap::PerformGarbageCollection",
    "IncrementalMarking::",
    "ConcurrentMarking::",
    "Scavenger",
    "Sweeper::",
    "Evacuator::",
];
/// What a perf map puts before a function of the program. A mark for its tier follows.
const SCRIPT_TAGS: [&str; 5] = ["JS:", "LazyCompile:", "Function:", "Script:", "Eval:"];
const STUB_TAGS: [&str; 5] = ["Builtin:", "BytecodeHandler:", "Handler:", "Stub:", "RegExp"];

struct Node {
    version: Option<String>,
    hooks: Option<Hooks>,
}

pub fn recognise(binary: &Arc<Binary>) -> Option<Arc<dyn Runtime>> {
    let mut is_node = binary.name.starts_with("libnode.so");
    if binary.is_program {
        binary.for_each_symbol(Table::Dynamic, |name, symbol| {
            is_node |= name == b"node_module_register" && symbol.kind == SymbolKind::Function
        });
    }
    is_node.then(|| Arc::new(Node { version: version(binary), hooks: Hooks::find(binary) }) as _)
}

/// From the address of its sources, as in `process.release`. The constants are too many to read at once.
fn version(binary: &Binary) -> Option<String> {
    const BEFORE: &[u8] = b"/download/release/v";
    const STEP: usize = 1 << 18;
    binary.section_range(".rodata")?.step_by(STEP).take(1024).find_map(|start| {
        let found = memmem::find(&binary.read(start, (STEP + BEFORE.len()) as u64), BEFORE)?;
        let rest = binary.read_string(start.checked_add((found + BEFORE.len()) as u64)?, 128)?;
        Some(rest.split_once('/')?.0.to_owned())
    })
}

impl Runtime for Node {
    fn identity(&self) -> RuntimeIdentity {
        RuntimeIdentity {
            name: "node".into(),
            implementation: Some("Node".into()),
            version: self.version.clone(),
        }
    }

    fn describe_gc_probes(&self) -> Result<String> {
        self.hooks
            .as_ref()
            .map(|_| "by uprobes, with reasons, heap sizes and triggers".into())
            .ok_or(anyhow!(UNKNOWN))
    }

    fn decoder(self: Arc<Self>, subject: Subject) -> Box<dyn Decoder> {
        Box::new(decoder::Isolates::new(self, subject.wishes))
    }

    fn is_collecting(&self, _: &str, frames: &[Frame]) -> bool {
        let mut functions = frames.iter().filter_map(|frame| frame.name.strip_prefix("v8::internal::"));
        functions.any(|function| COLLECTING.iter().any(|start| function.starts_with(start)))
    }

    fn is_messenger(&self, frame: &Frame) -> bool {
        STUB_TAGS.iter().any(|tag| frame.name.starts_with(tag))
    }

    /// V8's code keeps frame pointers, and its names come from the perf map.
    fn walker(&self, _: &Arc<Process>, _: u64) -> Result<Option<Box<dyn Walker>>> {
        Ok(None)
    }

    fn perf_map_remedy(&self) -> Option<&'static str> {
        Some("start Node with --perf-basic-prof --interpreted-frames-native-stack")
    }

    /// V8 writes `JS:*parse /app/main.js:3:15`. All tiers of a function get one name.
    fn method_name<'a>(&self, entry: &'a str) -> &'a str {
        let Some(function) = SCRIPT_TAGS.iter().find_map(|tag| entry.strip_prefix(tag)) else { return entry };
        // An `o` before the mark is for code that is entered in the middle of a loop.
        let function =
            function.strip_prefix('o').filter(|rest| rest.starts_with(['+', '*'])).unwrap_or(function);
        function.trim_start_matches(['~', '^', '+', '*', '\'', ' '])
    }
}
