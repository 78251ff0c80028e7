//! What one executable tells of the OCaml runtime that is linked into it.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, anyhow};
use gcprobe_common::Path;
use memchr::memmem;

use super::{gc::Sites, stacks::Functions};
use crate::binary::{Binary, Symbol, SymbolKind, Table};

const STRING_TAG: u8 = 252;

pub struct Ocaml {
    pub binary: Arc<Binary>,
    pub version: Option<String>,
    pub is_bytecode: bool,
    pub symbols: Symbols,
    pub sites: Result<Sites>,
    /// Read when the first stack is walked.
    pub functions: OnceLock<Arc<Functions>>,
}

/// The runtime's own, by name.
pub struct Symbols(HashMap<Vec<u8>, Symbol>);

impl Symbols {
    pub fn find(&self, name: &str) -> Option<Symbol> {
        self.0.get(name.as_bytes()).copied()
    }

    pub fn get(&self, name: &str) -> Result<Symbol> {
        self.find(name).with_context(|| format!("it has no {name}"))
    }

    /// From 5.0 on.
    pub fn has_domains(&self) -> bool {
        self.find("caml_domain_spawn").is_some()
    }

    /// The running thread's domain state, in OCaml 5.
    pub fn domain_state(&self, binary: &Binary) -> Result<Path> {
        let variable = self.get("caml_state")?;
        Ok(Path::thread_pointer().word_at(variable.address.wrapping_sub(binary.thread_local_bytes)))
    }
}

pub fn symbol_table(binary: &Binary) -> Table {
    if binary.is_stripped() { Table::Dynamic } else { Table::Full }
}

impl Ocaml {
    pub fn read(binary: &Arc<Binary>) -> Option<Self> {
        if !binary.is_program {
            return None;
        }
        let (mut symbols, mut sys_data) = (HashMap::new(), [0; 2]);
        binary.for_each_symbol(symbol_table(binary), |name, symbol| {
            match name.strip_prefix(b"camlStdlib__Sys") {
                Some(b"__data_begin" | b".data_begin" | b"$data_begin") => sys_data[0] = symbol.address,
                Some(b"__data_end" | b".data_end" | b"$data_end") => sys_data[1] = symbol.address,
                _ if symbol.kind != SymbolKind::Imported
                    && (name.starts_with(b"caml_") || name == b"Caml_state") =>
                {
                    symbols.insert(name.to_vec(), symbol);
                }
                _ => {}
            }
        });
        let symbols = Symbols(symbols);
        let constants = || binary.section(".rodata").map(|(_, bytes)| bytes).unwrap_or_default();
        let sites = if symbols.find("caml_major_collection_slice").is_some() {
            Sites::find(binary, &symbols)
                .map_err(|error| anyhow!("this OCaml runtime is unknown, as {error}; use 4.13 to 5.4"))
        } else if binary.is_stripped() && reads_runtime_parameters(&constants()) {
            Err(anyhow!(
                "the program is stripped and exports no symbols; keep them, or link with -ccopt -Wl,-E"
            ))
        } else {
            return None;
        };
        let is_bytecode =
            symbols.find("caml_interprete").or(symbols.find("caml_bytecode_interpreter")).is_some();
        let version = match is_bytecode {
            true => version_in_banner(&constants()),
            false => version_among_values(&binary.read(sys_data[0], sys_data[1].saturating_sub(sys_data[0]))),
        };
        Some(Self {
            binary: binary.clone(),
            version,
            is_bytecode,
            symbols,
            sites,
            functions: OnceLock::new(),
        })
    }
}

/// The name is looked for in two parts, or gcprobe would find it in itself.
fn reads_runtime_parameters(constants: &[u8]) -> bool {
    memmem::find_iter(constants, b"RUNPARAM\0").any(|at| constants[..at].ends_with(b"OCAML"))
}

fn version_at(bytes: &[u8]) -> Option<String> {
    let text: String =
        bytes.iter().take(64).take_while(|byte| byte.is_ascii_graphic()).map(|&byte| byte as char).collect();
    (text.starts_with(|first: char| first.is_ascii_digit()) && text.matches('.').count() >= 2).then_some(text)
}

fn version_in_banner(constants: &[u8]) -> Option<String> {
    const BANNER: &[u8] = b"The OCaml runtime, version ";
    version_at(&constants[memmem::find(constants, BANNER)? + BANNER.len()..])
}

/// `Sys.ocaml_version` is the only string of its module that looks like one.
fn version_among_values(data: &[u8]) -> Option<String> {
    (8..data.len()).step_by(8).filter(|&at| data[at - 8] == STRING_TAG).find_map(|at| version_at(&data[at..]))
}
