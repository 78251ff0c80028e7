//! CRuby, from 3.1 to 4.0.

mod allocator;
mod build;
mod calls;
mod cycles;
mod decoder;
mod frames;
mod lines;
mod names;
mod objects;
mod objspace;
mod snapshots;
mod threads;
mod values;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use gcprobe_common::Site;

use self::{build::CRuby, decoder::RubyDecoder, frames::RubyWalker};
use super::{Allocator, Decoder, EXIT_HOOK, Hook, Runtime, Subject, Walker};
use crate::{
    binary::Binary,
    event::{Frame, RuntimeIdentity},
    target::{Process, TempDir},
};

const NO_PERF_MAP: &str = "Ruby writes one only if it is started with --yjit-perf";

pub fn recognise(binary: &Arc<Binary>) -> Option<Arc<dyn Runtime>> {
    let may_be_ruby = binary.is_program || binary.name.starts_with("libruby");
    Some(Arc::new(may_be_ruby.then(|| CRuby::read(binary))??))
}

impl Runtime for CRuby {
    fn identity(&self) -> RuntimeIdentity {
        let version = Some(self.version.clone());
        RuntimeIdentity { name: "ruby".into(), implementation: Some("CRuby".into()), version }
    }

    fn describe_gc_probes(&self) -> Result<String> {
        Ok("by one watchpoint on each thread, with reasons and triggers".into())
    }

    fn decoder(self: Arc<Self>, subject: Subject) -> Box<dyn Decoder> {
        Box::new(RubyDecoder::new(self, subject))
    }

    fn is_collecting(&self, _: &str, frames: &[Frame]) -> bool {
        frames.first().is_some_and(|frame| frame.name.starts_with(frames::COLLECTOR))
    }

    /// A method that is written in C, or is built into Ruby, has no line of the program to blame.
    fn is_messenger(&self, frame: &Frame) -> bool {
        frame.location.as_ref().is_none_or(|location| location.file.starts_with("<internal:"))
    }

    fn walker(&self, process: &Arc<Process>, bias: u64) -> Result<Option<Box<dyn Walker>>> {
        Ok(RubyWalker::new(self, process, bias).map(|walker| Box::new(walker) as _))
    }

    fn allocator(&self) -> Option<Arc<Allocator>> {
        self.allocator.clone()
    }

    fn exit_hook(&self) -> Option<Hook> {
        self.hook(build::VM_ENDS, EXIT_HOOK, Site::URGENT | Site::HOLD | Site::LAST)
    }

    fn check_perf_map_request(&self, _: &Process, _: u64, _: &TempDir) -> Result<()> {
        bail!(NO_PERF_MAP)
    }

    fn request_perf_map(&self, _: &Process, _: u64, _: &TempDir) -> Result<Duration> {
        bail!(NO_PERF_MAP)
    }

    fn method_name<'a>(&self, entry: &'a str) -> &'a str {
        entry
    }
}
