//! What one `libjvm.so` says about itself.

use std::collections::HashMap;

use gcprobe_common::Site;
use memchr::memmem;

use super::{
    gc::{
        hooks::{Functions, Hooks},
        vocabulary,
    },
    structs::Exports,
};
use crate::{
    binary::{Binary, Keep, SymbolKind, Table, evaluate},
    event::Name,
    runtime::{EXIT_HOOK, Hook, LOADER_HOOK},
};

/// More than `GCCause::Cause` has values.
const CAUSES_TRIED: u32 = 48;
/// An object points this far into its class's table of virtual functions.
const VTABLE_HEADER: u64 = 16;

/// Addresses are the file's own.
#[derive(Default)]
pub struct HotSpot {
    pub version: Option<String>,
    /// `None` if it is stripped.
    pub hooks: Option<Hooks>,
    /// Fires once the JVM has made what the other probes need: its VMStructs or, if stripped, its counters.
    pub starting_hook: Option<Hook>,
    /// ZGC's timers of a waiting thread, by their addresses.
    pub stalls: HashMap<u64, Name>,
    /// VM operations and GC tracers, by what their objects start with.
    pub classes: HashMap<u64, Name>,
    /// By the value of the enum, which changes between releases.
    pub causes: Vec<Option<Name>>,
    pub attach_flags: AttachFlags,
    pub exports: Exports,
    pub exit_hook: Option<Hook>,
    /// The head of the list that names the routines in a blob of stubs.
    pub stub_list: Option<u64>,
    /// The count of the bytes that threads which have ended allocated.
    pub exited_bytes: Option<u64>,
    /// The `bool` by which code from the C1 compiler takes its buffers without calling the JVM.
    pub fast_refills: Option<u64>,
}

/// The addresses of three `bool`s.
#[derive(Default)]
pub struct AttachFlags {
    pub started: Option<u64>,
    pub attach_disabled: Option<u64>,
    pub signals_reduced: Option<u64>,
}

impl HotSpot {
    pub fn read(binary: &Binary) -> Self {
        let mut jvm = Self { version: version(binary), exports: Exports::of(binary), ..Self::default() };
        let mut functions = Functions::default();
        binary.for_each_symbol(Table::Full, |name, symbol| match (symbol.kind, name) {
            (SymbolKind::Data, b"_ZL15_init_completed") => jvm.attach_flags.started = Some(symbol.address),
            (SymbolKind::Data, b"_ZN12StubCodeDesc5_listE") => jvm.stub_list = Some(symbol.address),
            (SymbolKind::Data, b"_ZN13ThreadService23_exited_allocated_bytesE") => {
                jvm.exited_bytes = Some(symbol.address)
            }
            (SymbolKind::Data, b"FastTLABRefill") => jvm.fast_refills = Some(symbol.address),
            (SymbolKind::Data, b"DisableAttachMechanism") => {
                jvm.attach_flags.attach_disabled = Some(symbol.address)
            }
            (SymbolKind::Data, b"ReduceSignalUsage") => {
                jvm.attach_flags.signals_reduced = Some(symbol.address)
            }
            (SymbolKind::Data, [b'_', b'Z', b'T', b'V', class @ ..]) => {
                let class = String::from_utf8_lossy(class);
                let class = class.trim_start_matches(|character: char| character.is_ascii_digit());
                if class.starts_with("VM_") || class.ends_with("Tracer") {
                    jvm.classes.insert(symbol.address.wrapping_add(VTABLE_HEADER), class.into());
                }
            }
            (SymbolKind::Function, b"_ZN7GCCause9to_stringENS_5CauseE") if jvm.causes.is_empty() => {
                let cause = |value| binary.read_string(evaluate(binary, symbol.address, value)?, 80);
                jvm.causes = (0..CAUSES_TRIED).map(|value| vocabulary::cause(&cause(value)?)).collect();
            }
            (SymbolKind::Function, b"_Z11before_exitP10JavaThread" | b"_Z11before_exitP10JavaThreadb")
                if jvm.exit_hook.is_none() =>
            {
                jvm.exit_hook = Hook::at(binary, symbol, Keep::Nothing, EXIT_HOOK, Site::URGENT)
            }
            (SymbolKind::Data, _) => {
                jvm.stalls.extend(vocabulary::stall(name).map(|stall| (symbol.address, stall)))
            }
            (SymbolKind::Function, _) => functions.consider(name, symbol),
            _ => {}
        });
        jvm.hooks = functions.hooks(binary);
        let sign: &[u8] = if jvm.hooks.is_some() { b"JNI_CreateJavaVM" } else { b"JVM_RegisterSignal" };
        binary.for_each_symbol(Table::Dynamic, |name, symbol| {
            if name == sign && jvm.starting_hook.is_none() {
                jvm.starting_hook = Hook::at(binary, symbol, Keep::Nothing, LOADER_HOOK, Site::URGENT);
            }
        });
        jvm
    }

    pub fn passes_timings(&self) -> bool {
        self.hooks.as_ref().is_some_and(|hooks| hooks.pass_timings)
    }

    /// 8 for `1.8.0_472`, 17 for `17.0.15`.
    pub fn feature_release(&self) -> Option<u32> {
        let version = self.version.as_deref()?;
        version.strip_prefix("1.").unwrap_or(version).split('.').next()?.parse().ok()
    }
}

/// From the line that `java -Xinternalversion` prints, which even a stripped library holds.
fn version(binary: &Binary) -> Option<String> {
    let (_, constants) = binary.section(".rodata")?;
    let start = memmem::find(&constants, b" for linux-amd64 JRE (")?;
    let line = &constants[start..constants.len().min(start + 256)];
    let release = String::from_utf8_lossy(&line[..memmem::find(line, b"), built")?]).into_owned();
    Some(release.rsplit('(').next()?.split(['+', '-']).next()?.to_owned())
}
