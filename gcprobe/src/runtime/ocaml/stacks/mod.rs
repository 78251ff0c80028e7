//! Names OCaml's native functions, and follows a stack from C to the fibers that OCaml 5 runs on.

mod frame_table;
mod names;
mod walker_x86_64;

use std::{ops::Range, sync::Arc};

pub use walker_x86_64::fibers;

use self::{frame_table::FrameTable, names::demangle, walker_x86_64::OcamlWalker};
use super::build::{Ocaml, symbol_table};
use crate::{
    binary::SymbolKind,
    event::{Frame, Name},
    runtime::Walker,
};

pub fn walker(ocaml: &Ocaml, bias: u64) -> Box<dyn Walker> {
    let functions = ocaml.functions.get_or_init(|| Arc::new(Functions::read(ocaml)));
    Box::new(OcamlWalker::new(ocaml, functions.clone(), bias))
}

/// The program's own, at the file's addresses.
pub struct Functions {
    /// In order, with their symbols.
    extents: Vec<(Range<u64>, Box<str>)>,
    frame_table: FrameTable,
}

impl Functions {
    fn read(ocaml: &Ocaml) -> Self {
        let (mut extents, mut tables) = (Vec::new(), Vec::new());
        ocaml.binary.for_each_symbol(symbol_table(&ocaml.binary), |name, symbol| match (name, symbol.kind) {
            ([b'c', b'a', b'm', b'l', b'A'..=b'Z', ..], SymbolKind::Function) if symbol.size > 0 => {
                let extent = symbol.address..symbol.address.saturating_add(symbol.size);
                extents.push((extent, String::from_utf8_lossy(name).into()));
            }
            (_, SymbolKind::Label | SymbolKind::Data)
                if name.starts_with(b"caml")
                    && name.ends_with(b"frametable")
                    && name != b"caml_frametable" =>
            {
                tables.push(symbol.address)
            }
            _ => {}
        });
        extents.sort_unstable_by_key(|(extent, _): &(Range<u64>, _)| extent.start);
        // Compaction came back in the release that changed the debug information.
        let has_end_lines = ocaml.symbols.has_domains() && ocaml.symbols.find("caml_compact_heap").is_some();
        Self { extents, frame_table: FrameTable::read(&ocaml.binary, tables, has_end_lines) }
    }

    fn name_at(&self, address: u64) -> Option<Name> {
        let after = self.extents.partition_point(|(extent, _)| extent.start <= address);
        let (extent, symbol) = self.extents.get(after.checked_sub(1)?)?;
        Some(demangle(extent.contains(&address).then_some(symbol)?)?.into())
    }

    /// The innermost first. Only a return address has lines and inlined functions.
    fn frames_at(&self, address: u64, return_address: Option<u64>) -> Vec<Frame> {
        let Some(name) = self.name_at(address) else { return Vec::new() };
        let descriptor = return_address.and_then(|address| self.frame_table.find(address));
        let mut places = descriptor.map(|descriptor| self.frame_table.places(descriptor)).unwrap_or_default();
        let own = Frame { name, location: places.pop().map(|(_, location)| location), managed: true };
        let inlined = places.into_iter().map(|(name, at)| Frame {
            name: name.into(),
            location: Some(at),
            managed: true,
        });
        inlined.chain([own]).collect()
    }
}
