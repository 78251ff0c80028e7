//! OCaml 4.13 to 5.4, native and bytecode.
//!
//! No return probe is ever placed: the collector looks return addresses up, and dies of one it does not know.

mod build;
mod gc;
mod stacks;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};

use self::build::Ocaml;
use super::{Decoder, Hook, Runtime, Subject, Walker};
use crate::{
    binary::Binary,
    event::{Frame, RuntimeIdentity},
    target::{Process, TempDir},
};

/// All of the collector's work is done under one of these.
const COLLECTING: [&str; 11] = [
    "caml_empty_minor_heap",
    "caml_empty_minor_heaps_once",
    "caml_major_collection_slice",
    "caml_finish_major_cycle",
    "caml_finish_marking",
    "caml_finish_sweeping",
    "caml_compact_heap",
    "caml_poll_gc_work",
    "caml_handle_incoming_interrupts",
    "caml_try_run_on_all_domains_with_spin_work",
    "stw_handler",
];

pub fn recognise(binary: &Arc<Binary>) -> Option<Arc<dyn Runtime>> {
    Some(Arc::new(Ocaml::read(binary)?))
}

impl Runtime for Ocaml {
    fn identity(&self) -> RuntimeIdentity {
        let implementation = if self.is_bytecode { "OCaml bytecode" } else { "OCaml" };
        RuntimeIdentity {
            name: "ocaml".into(),
            implementation: Some(implementation.into()),
            version: self.version.clone(),
        }
    }

    fn describe_gc_probes(&self) -> Result<String> {
        match &self.sites {
            Ok(_) if self.is_bytecode => Ok("by uprobes, with phases; triggers need native code".into()),
            Ok(_) => Ok("by uprobes, with phases and triggers".into()),
            Err(reason) => Err(anyhow!("{reason}")),
        }
    }

    fn decoder(self: Arc<Self>, subject: Subject) -> Box<dyn Decoder> {
        gc::decoder(self, subject)
    }

    fn is_collecting(&self, _: &str, frames: &[Frame]) -> bool {
        frames.iter().take_while(|frame| !frame.managed).any(|frame| COLLECTING.contains(&&*frame.name))
    }

    fn is_messenger(&self, frame: &Frame) -> bool {
        frame.name.starts_with("Stdlib.Gc.")
    }

    fn walker(&self, _: &Arc<Process>, bias: u64) -> Result<Option<Box<dyn Walker>>> {
        Ok(Some(stacks::walker(self, bias)))
    }

    fn exit_hook(&self) -> Option<Hook> {
        None
    }

    fn check_perf_map_request(&self, _: &Process, _: u64, _: &TempDir) -> Result<()> {
        bail!("OCaml generates no code")
    }

    fn request_perf_map(&self, process: &Process, bias: u64, temp_dir: &TempDir) -> Result<Duration> {
        self.check_perf_map_request(process, bias, temp_dir).map(|()| Duration::ZERO)
    }

    fn method_name<'a>(&self, entry: &'a str) -> &'a str {
        entry
    }
}
