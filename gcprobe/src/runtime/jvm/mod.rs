//! HotSpot, from JDK 8 on.

mod attach;
mod build;
pub mod control;
mod gc;
mod stacks;
mod structs;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};

use self::{attach::Attach, build::HotSpot};
use super::{Decoder, Hook, Runtime, Subject, Walker, cache, memory};
use crate::{
    binary::Binary,
    event::{Frame, RuntimeIdentity},
    target::{Process, TempDir},
};

const FIRST_WITH_PERF_MAP: u32 = 16;
const WITHOUT_REQUEST: &str = "start it with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit instead";

pub fn recognise(binary: &Arc<Binary>) -> Option<Arc<dyn Runtime>> {
    (binary.name == "libjvm.so").then(|| Arc::new(HotSpot::read(binary)) as _)
}

impl Runtime for HotSpot {
    fn identity(&self) -> RuntimeIdentity {
        let implementation = self.version.as_ref().map(|_| "HotSpot".into());
        RuntimeIdentity { name: "jvm".into(), implementation, version: self.version.clone() }
    }

    fn describe_gc_probes(&self) -> Result<String> {
        ensure!(self.version.is_some() || self.hooks.is_some(), "this JVM is not HotSpot; use one that is");
        Ok(match self.hooks {
            Some(_) => "by uprobes, with heap sizes, triggers and allocation sites".into(),
            None => {
                "by watchpoints, as libjvm.so is stripped; triggers and allocation sites need its symbols"
                    .into()
            }
        })
    }

    fn decoder(self: Arc<Self>, subject: Subject) -> Box<dyn Decoder> {
        gc::decoder(self, subject)
    }

    fn is_collecting(&self, thread_name: &str, frames: &[Frame]) -> bool {
        gc::vocabulary::is_collecting(thread_name, frames)
    }

    fn is_messenger(&self, frame: &Frame) -> bool {
        ["java.lang.System.gc", "java.lang.Runtime.gc", "java.lang.Object.clone"].contains(&&*frame.name)
    }

    fn walker(&self, process: &Arc<Process>, bias: u64) -> Result<Option<Box<dyn Walker>>> {
        match stacks::walker(self, process, bias) {
            Err(_) if process.is_gone() => Ok(None),
            walker => walker.context("this JVM's structures are unknown"),
        }
    }

    fn exit_hook(&self) -> Option<Hook> {
        self.exit_hook
    }

    fn check_perf_map_request(&self, process: &Process, bias: u64, temp_dir: &TempDir) -> Result<()> {
        ensure!(
            self.feature_release().is_some_and(|release| release >= FIRST_WITH_PERF_MAP),
            "only JDK {FIRST_WITH_PERF_MAP} and newer can write one on request; use a newer JDK or perf-map-agent"
        );
        Attach { jvm: self, process, bias, temp_dir, instead: WITHOUT_REQUEST }.check()
    }

    fn request_perf_map(&self, process: &Process, bias: u64, temp_dir: &TempDir) -> Result<Duration> {
        self.check_perf_map_request(process, bias, temp_dir)?;
        Attach { jvm: self, process, bias, temp_dir, instead: WITHOUT_REQUEST }
            .run_command("Compiler.perfmap")
    }

    /// HotSpot writes `int java.lang.String.indexOf(int, int)`, and stubs by names with no parameters.
    fn method_name<'a>(&self, entry: &'a str) -> &'a str {
        let method = entry.strip_suffix(')').and_then(|entry| entry.split_once('(')?.0.split_once(' '));
        method.map(|(_, name)| name).filter(|name| name.contains('.') && !name.contains(' ')).unwrap_or(entry)
    }
}
