//! Names of native functions, through blazesym.

use std::{
    fs::File,
    os::fd::AsRawFd,
    sync::{Arc, Weak},
};

use blazesym::symbolize::{
    Input, Symbolizer,
    source::{Elf, Source},
};
use foldhash::HashMap;

use super::{demangle::demangle, symbol_file::SymbolFile};
use crate::{
    binary::{Binary, BinaryId, Symbol, SymbolKind, Table},
    event::Name,
};

const MOST_ADDRESSES: usize = 1 << 16;

#[derive(Default)]
pub struct Symbols(HashMap<BinaryId, FileSymbols>);

/// One symbolizer for each file, as it remembers files by path and these paths name descriptors.
struct FileSymbols {
    binary: Weak<Binary>,
    symbolizer: Symbolizer,
    /// Made when a stack first passes through the file, so that later changes to it do no harm.
    copy: Option<(File, Source<'static>)>,
    /// By the function's address. C libraries have several names for one, such as `free` and `__libc_free`,
    /// so the public ones are here from the start.
    names: HashMap<u64, Name>,
    by_address: HashMap<u64, Name>,
    unnamed: Name,
}

impl Symbols {
    /// Code without a symbol is named after its file, in brackets.
    pub fn name(&mut self, binary: &Arc<Binary>, address: u64) -> Name {
        let symbols = self.0.entry(binary.id).or_insert_with(|| FileSymbols::new(binary));
        if symbols.binary.as_ptr() != Arc::as_ptr(binary) {
            *symbols = FileSymbols::new(binary);
        }
        if let Some(name) = symbols.by_address.get(&address) {
            return name.clone();
        }
        if symbols.by_address.len() == MOST_ADDRESSES {
            symbols.by_address.clear();
        }
        let name = symbols.name(binary, address).unwrap_or_else(|| symbols.unnamed.clone());
        symbols.by_address.entry(address).or_insert(name).clone()
    }

    pub fn forget_unused(&mut self) {
        self.0.retain(|_, symbols| symbols.binary.strong_count() > 0);
    }
}

impl FileSymbols {
    fn new(binary: &Arc<Binary>) -> Self {
        let mut functions = SymbolFile::default();
        let mut add = |name: &[u8], symbol: Symbol| {
            if matches!(symbol.kind, SymbolKind::Function | SymbolKind::Indirect) && !name.is_empty() {
                functions.add(name, symbol);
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
        let names = public_names(binary);
        // What lies where its tables were would give wrong names.
        let copy = functions.write().ok().filter(|_| !binary.has_changed()).map(|file| {
            let elf = Elf { debug_syms: false, ..Elf::new(format!("/proc/self/fd/{}", file.as_raw_fd())) };
            (file, Source::Elf(elf))
        });
        let symbolizer = Symbolizer::builder().enable_code_info(false).enable_auto_reload(false).build();
        let unnamed = format!("[{}]", binary.name).into();
        Self {
            binary: Arc::downgrade(binary),
            symbolizer,
            copy,
            names,
            by_address: HashMap::default(),
            unnamed,
        }
    }

    fn name(&mut self, binary: &Binary, address: u64) -> Option<Name> {
        let (_, source) = self.copy.as_ref()?;
        let found = self.symbolizer.symbolize_single(source, Input::VirtOffset(address)).ok()?;
        let function = found.as_sym()?;
        // A symbol of no size, such as `_init`, would claim all that follows it.
        let in_text = |address| binary.section_range(".text").is_some_and(|text| text.contains(&address));
        let holds =
            function.size.is_some() || !binary.is_stripped() && in_text(function.addr) && in_text(address);
        let name = || demangle(function.name.as_bytes());
        holds.then(|| self.names.entry(function.addr).or_insert_with(name).clone())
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
