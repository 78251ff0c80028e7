//! Names of native functions.

use std::{
    cmp::Reverse,
    ops::Range,
    sync::{Arc, Weak},
};

use foldhash::HashMap;

use super::demangle::demangle;
use crate::{
    binary::{Binary, BinaryId, Symbol, SymbolKind, Table},
    event::Name,
};

#[derive(Default)]
pub struct Symbols(HashMap<BinaryId, FileSymbols>);

/// A copy, made when a stack first passes through the file, so that later changes to it do no harm.
struct FileSymbols {
    binary: Weak<Binary>,
    /// In order, one for each address.
    functions: Vec<Function>,
    mangled: Vec<u8>,
    /// By the function's address. C libraries have several names for one, such as `free` and `__libc_free`,
    /// so the public ones are here from the start.
    names: HashMap<u64, Name>,
    unnamed: Name,
}

struct Function {
    address: u64,
    size: u64,
    /// In `mangled`.
    name: Range<u32>,
}

impl Symbols {
    /// Code without a symbol is named after its file, in brackets.
    pub fn name(&mut self, binary: &Arc<Binary>, address: u64) -> Name {
        let symbols = self.0.entry(binary.id).or_insert_with(|| FileSymbols::new(binary));
        if symbols.binary.as_ptr() != Arc::as_ptr(binary) {
            *symbols = FileSymbols::new(binary);
        }
        symbols.name(binary, address).unwrap_or_else(|| symbols.unnamed.clone())
    }

    pub fn forget_unused(&mut self) {
        self.0.retain(|_, symbols| symbols.binary.strong_count() > 0);
    }
}

impl FileSymbols {
    fn new(binary: &Arc<Binary>) -> Self {
        let (mut functions, mut mangled) = (Vec::new(), Vec::new());
        let mut add = |name: &[u8], Symbol { kind, address, size }| {
            if matches!(kind, SymbolKind::Function | SymbolKind::Indirect) && !name.is_empty() {
                let start = mangled.len() as u32;
                mangled.extend_from_slice(name);
                functions.push(Function { address, size, name: start..mangled.len() as u32 });
            }
        };
        if binary.is_stripped() {
            if let Some(debug) = binary.debug_symbols() {
                debug.for_each_symbol(Table::Full, &mut add);
            }
            binary.for_each_symbol(Table::Dynamic, add);
        } else {
            binary.for_each_symbol(Table::Full, add);
        }
        functions.sort_unstable_by_key(|one| (one.address, Reverse(one.size), one.name.start));
        functions.dedup_by_key(|function| function.address);
        let names = public_names(binary);
        // What lies where its tables were would give wrong names.
        if binary.has_changed() {
            functions.clear();
        }
        let unnamed = format!("[{}]", binary.name).into();
        Self { binary: Arc::downgrade(binary), functions, mangled, names, unnamed }
    }

    fn name(&mut self, binary: &Binary, address: u64) -> Option<Name> {
        let after = self.functions.partition_point(|function| function.address <= address);
        let Function { address: start, size, name } = self.functions.get(after.checked_sub(1)?)?;
        // A symbol of no size, such as `_init`, would claim all that follows it.
        let in_text = |address| binary.section_range(".text").is_some_and(|text| text.contains(&address));
        let holds = match size {
            0 => !binary.is_stripped() && in_text(*start) && in_text(address),
            _ => address - start < *size,
        };
        let mangled = &self.mangled[name.start as usize..name.end as usize];
        holds.then(|| self.names.entry(*start).or_insert_with(|| demangle(mangled)).clone())
    }
}

fn public_names(binary: &Binary) -> HashMap<u64, Name> {
    let mut names: HashMap<u64, Name> = HashMap::default();
    binary.for_each_symbol(Table::Dynamic, |name, symbol| {
        let is_better = || names.get(&symbol.address).is_none_or(|known| name.len() < known.len());
        if symbol.kind == SymbolKind::Function && !name.starts_with(b"_") && is_better() {
            names.insert(symbol.address, String::from_utf8_lossy(name).into());
        }
    });
    names
}
