//! Names of native functions, through blazesym.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Weak},
};

use blazesym::symbolize::{
    Input, Symbolizer,
    source::{Elf, Source},
};

use crate::{
    binary::{Binary, BinaryId, SymbolKind, Table},
    event::Name,
};

#[derive(Default)]
pub struct Symbols(HashMap<BinaryId, FileSymbols>);

/// One symbolizer for each file, as it remembers files by path and these paths name descriptors.
struct FileSymbols {
    binary: Weak<Binary>,
    symbolizer: Symbolizer,
    source: Source<'static>,
    /// By function. C libraries have several names for one, such as `free` and `__libc_free`.
    public_names: HashMap<u64, Name>,
    names: HashMap<u64, Name>,
}

impl Symbols {
    /// Code without a symbol is named after its file, in brackets.
    pub fn name(&mut self, binary: &Arc<Binary>, address: u64) -> Name {
        if self.0.get(&binary.id).is_none_or(|known| known.binary.as_ptr() != Arc::as_ptr(binary)) {
            self.0.insert(binary.id, FileSymbols::new(binary));
        }
        let unnamed = || Name::from(format!("[{}]", binary.name));
        let Some(FileSymbols { symbolizer, source, public_names, names, .. }) = self.0.get_mut(&binary.id)
        else {
            return unnamed();
        };
        let look_up = || {
            let found = symbolizer.symbolize_single(source, Input::VirtOffset(address));
            let found = found
                .inspect_err(|error| tracing::debug!("no symbols in {:?}: {error}", binary.name))
                .ok()?;
            let symbol = found.as_sym()?;
            // A symbol of no size, such as `_init`, would claim all that follows it.
            let in_text = |address| binary.section_range(".text").is_some_and(|text| text.contains(&address));
            if symbol.size.is_none_or(|size| size == 0)
                && (binary.is_stripped() || !in_text(symbol.addr) || !in_text(address))
            {
                return None;
            }
            Some(public_names.get(&symbol.addr).cloned().unwrap_or_else(|| symbol.name.as_ref().into()))
        };
        names.entry(address).or_insert_with(|| look_up().unwrap_or_else(unnamed)).clone()
    }

    pub fn forget_unused(&mut self) {
        self.0.retain(|_, symbols| symbols.binary.strong_count() > 0);
    }
}

impl FileSymbols {
    fn new(binary: &Arc<Binary>) -> Self {
        let path = debug_file(binary).unwrap_or_else(|| binary.path());
        Self {
            binary: Arc::downgrade(binary),
            symbolizer: Symbolizer::builder().enable_code_info(false).enable_auto_reload(false).build(),
            source: Source::Elf(Elf { debug_syms: false, ..Elf::new(path) }),
            public_names: public_names(binary),
            names: HashMap::new(),
        }
    }
}

fn public_names(binary: &Binary) -> HashMap<u64, Name> {
    let mut names: HashMap<u64, Name> = HashMap::new();
    binary.for_each_symbol(Table::Dynamic, |name, symbol| {
        let is_better = || names.get(&symbol.address).is_none_or(|known| name.len() < known.len());
        if symbol.kind == SymbolKind::Function && !name.starts_with(b"_") && is_better() {
            names.insert(symbol.address, String::from_utf8_lossy(name).into());
        }
    });
    names
}

/// Where distributions install the symbols that they strip.
fn debug_file(binary: &Binary) -> Option<PathBuf> {
    let id: String = binary
        .build_id()
        .filter(|_| binary.is_stripped())?
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let (directory, name) = id.split_at_checked(2)?;
    Some(PathBuf::from(format!("/usr/lib/debug/.build-id/{directory}/{name}.debug")))
        .filter(|path| path.is_file())
}
