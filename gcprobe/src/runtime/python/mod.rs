//! CPython 3.11 to 3.14.

mod code;
mod decoder;
mod frames;
mod hooks_x86_64;
mod layout;

use std::{ops::Range, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use gcprobe_common::Site;

use self::{hooks_x86_64::Collector, layout::Layout};
use super::{COLLECTING, Decoder, EXIT_HOOK, Hook, Runtime, Subject, Walker};
use crate::{
    binary::{Binary, Keep, Symbol, SymbolKind, Table},
    event::{Frame, RuntimeIdentity},
    target::Process,
};

const EXPORTS: [&str; 5] =
    ["_PyEval_EvalFrameDefault", "_PyRuntime", "PyCode_Type", "Py_Version", "Py_FinalizeEx"];

struct Python {
    version: Option<String>,
    /// Or why it cannot be read, with the remedy.
    build: Result<Build>,
    exit_hook: Option<Hook>,
}

/// Addresses are the file's own.
#[derive(Clone)]
struct Build {
    layout: Layout,
    state: u64,
    code_type: u64,
    text: Range<u64>,
    interpreter_loop: Range<u64>,
    collector: Option<Collector>,
}

pub fn recognise(binary: &Arc<Binary>) -> Option<Arc<dyn Runtime>> {
    if !binary.is_program && !binary.name.starts_with("libpython") {
        return None;
    }
    let mut found = [None; EXPORTS.len()];
    binary.for_each_symbol(Table::Dynamic, |name, symbol| {
        if let Some(index) = EXPORTS.iter().position(|export| export.as_bytes() == name)
            && symbol.kind != SymbolKind::Imported
        {
            found[index] = Some(symbol);
        }
    });
    let [interpreter_loop, state, code_type, version, finalise] = found;
    let interpreter_loop: Symbol = interpreter_loop?;
    let version = version.and_then(|version| <[u8; 4]>::try_from(binary.read(version.address, 4)).ok());
    let build = || {
        let (Some([_, _, minor, 3]), Some(state), Some(code_type)) = (version, state, code_type) else {
            bail!("this Python is older than 3.11; use a newer one")
        };
        Ok(Build {
            layout: Layout::of(minor, &binary.read(state.address, layout::PUBLISHED_BYTES))?,
            state: state.address,
            code_type: code_type.address,
            text: binary
                .section_range(".text")
                .context("this Python has no table of sections; use another")?,
            interpreter_loop: interpreter_loop.range(),
            collector: Collector::find(binary),
        })
    };
    let flags = Site::URGENT | Site::HOLD | Site::LAST;
    Some(Arc::new(Python {
        version: version.map(|[_, micro, minor, major]| format!("{major}.{minor}.{micro}")),
        build: build(),
        exit_hook: finalise.and_then(|finalise| Hook::at(binary, finalise, Keep::Nothing, EXIT_HOOK, flags)),
    }))
}

impl Python {
    fn build(&self) -> Result<&Build> {
        self.build.as_ref().map_err(|reason| anyhow!("{reason}"))
    }

    fn collector(&self) -> Result<&Collector> {
        let stripped = "this Python has neither symbols nor USDT probes; use a build that has one of them";
        self.build()?.collector.as_ref().context(stripped)
    }
}

impl Runtime for Python {
    fn identity(&self) -> RuntimeIdentity {
        RuntimeIdentity {
            name: "python".into(),
            implementation: Some("CPython".into()),
            version: self.version.clone(),
        }
    }

    fn describe_gc_probes(&self) -> Result<String> {
        self.collector().map(|_| "by uprobes, with generations, objects collected and triggers".into())
    }

    fn decoder(self: Arc<Self>, subject: Subject) -> Box<dyn Decoder> {
        Box::new(decoder::Collections::new(self, subject))
    }

    fn is_collecting(&self, _: &str, frames: &[Frame]) -> bool {
        frames.iter().any(|frame| *frame.name == *COLLECTING)
    }

    fn is_messenger(&self, _: &Frame) -> bool {
        false
    }

    /// A build that is unknown gets its note from the decoder.
    fn walker(&self, process: &Arc<Process>, bias: u64) -> Result<Option<Box<dyn Walker>>> {
        let build = self.build.as_ref().ok().cloned();
        Ok(build.map(|build| Box::new(frames::Frames::new(build, process.clone(), bias)) as _))
    }

    fn exit_hook(&self) -> Option<Hook> {
        self.exit_hook
    }
}
