//! Go, from 1.19 on. Its programs keep the table of their functions even when stripped.
//!
//! No hook here is a return probe: Go moves stacks, and dies on a return address that it does not know.

mod decoder;
mod hooks_x86_64;
mod table;
mod walker_x86_64;

use std::sync::Arc;

use anyhow::{Result, anyhow};

use self::{hooks_x86_64::Hooks, table::FunctionTable, walker_x86_64::Goroutines};
use super::{Decoder, Runtime, Subject, Walker};
use crate::{
    binary::Binary,
    event::{Frame, RuntimeIdentity},
    target::Process,
};

const BUILD_INFO_MAGIC: &[u8] = b"\xff Go buildinf:";
const UNKNOWN: &str =
    "this build of Go's runtime is unknown; use Go 1.19 or newer, unobfuscated, or try a newer gcprobe";
/// Whatever runs under these is the collector's work.
const COLLECTING: [&str; 9] = [
    "gcBgMarkWorker",
    "gcAssistAlloc",
    "gcDrain",
    "gcStart",
    "gcMarkDone",
    "bgsweep",
    "bgscavenge",
    "sweepone",
    "(*sweepLocked).sweep",
];

struct Go {
    version: Option<String>,
    table: Option<Arc<FunctionTable>>,
    hooks: Option<Hooks>,
    goroutines: Option<Goroutines>,
}

pub fn recognise(binary: &Arc<Binary>) -> Option<Arc<dyn Runtime>> {
    // A library in Go leaves the process to the runtime that loads it.
    let section = binary.section_range(".go.buildinfo").filter(|_| binary.is_program)?;
    let version = version(binary.read(section.start, 160).strip_prefix(BUILD_INFO_MAGIC)?);
    let minor = version.as_deref().and_then(|version| {
        version.split(|character: char| !character.is_ascii_digit()).nth(1)?.parse::<u32>().ok()
    });
    let table = FunctionTable::read(binary, minor);
    let hooks = table.as_ref().zip(minor).and_then(|(table, minor)| Hooks::find(binary, table, minor));
    let goroutines = table.as_ref().and_then(|table| Goroutines::find(binary, table));
    Some(Arc::new(Go { version, table: table.map(Arc::new), hooks, goroutines }))
}

/// From 1.18 on, a flag says that the version follows the header of 32 bytes, with its length first.
fn version(after_magic: &[u8]) -> Option<String> {
    let (length, text) = after_magic.get(18..).filter(|_| after_magic[1] & 2 != 0)?.split_first()?;
    let text = String::from_utf8_lossy(text.get(..usize::from(*length))?);
    Some(text.split_once("go")?.1.split(' ').next()?.to_owned())
}

impl Runtime for Go {
    fn identity(&self) -> RuntimeIdentity {
        RuntimeIdentity {
            name: "go".into(),
            implementation: Some("Go".into()),
            version: self.version.clone(),
        }
    }

    fn describe_gc_probes(&self) -> Result<String> {
        let description = "by uprobes, with heap sizes, mark assists, triggers and allocation sites";
        self.hooks.as_ref().map(|_| description.into()).ok_or(anyhow!(UNKNOWN))
    }

    fn decoder(self: Arc<Self>, subject: Subject) -> Box<dyn Decoder> {
        Box::new(decoder::Cycles::new(self, subject.wishes))
    }

    fn is_collecting(&self, _: &str, frames: &[Frame]) -> bool {
        let mut functions = frames.iter().filter_map(|frame| frame.name.strip_prefix("runtime."));
        functions.any(|function| COLLECTING.contains(&function))
    }

    fn is_messenger(&self, frame: &Frame) -> bool {
        ["runtime.", "runtime/", "internal/runtime/"].iter().any(|package| frame.name.starts_with(package))
    }

    fn walker(&self, _: &Arc<Process>, bias: u64) -> Result<Option<Box<dyn Walker>>> {
        let table =
            self.table.clone().ok_or(anyhow!("the table of this Go program's functions is unknown"))?;
        Ok(Some(Box::new(walker_x86_64::GoWalker { table, bias })))
    }

    /// Go preempts by the signal that holds a process. A traced thread would keep a stop of the world
    /// waiting for gcprobe, and one whose signal was taken for a hold would never be preempted again.
    fn bears_tracing(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_or_refused() {
        let info =
            |flags, text: &str| [&[8, flags][..], &[0; 16], &[text.len() as u8], text.as_bytes()].concat();
        assert_eq!(version(&info(2, "go1.19.8")).as_deref(), Some("1.19.8"));
        assert_eq!(version(&info(2, "go1.24.1 X:nocoverageredesign")).as_deref(), Some("1.24.1"));
        assert_eq!(
            [version(&info(0, "go1.17")), version(&info(2, "go1.19")[..21]), version(&[])],
            [None, None, None]
        );
    }
}
