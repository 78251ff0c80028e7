//! What one Ruby library, or one static `ruby`, says about itself.

use std::{collections::HashMap, sync::Arc};

use super::allocator;
use crate::{
    binary::{Binary, Emulator, Keep, Linkage, Symbol, SymbolKind, Table},
    runtime::{Allocator, Hook},
};

/// Called once, after the heap is set up and before the collector is enabled.
pub const VM_STARTS: &str = "onig_set_warn_func";
/// It frees the heap, and the collector's state with it.
pub const VM_ENDS: &str = "ruby_vm_destruct";

const PREFIXES: [&str; 5] = ["rb_", "ruby_", "onig_set", "newobj_alloc", "obj_free"];

/// Major and minor.
pub type Release = (u32, u32);

#[derive(Clone)]
pub struct CRuby {
    pub binary: Arc<Binary>,
    pub version: String,
    /// `None` for one whose structures are unknown.
    pub release: Option<Release>,
    pub allocator: Option<Arc<Allocator>>,
    /// Of the variable that holds the class.
    pub basic_object: Option<u64>,
    functions: Arc<HashMap<Box<[u8]>, Symbol>>,
    linkage: Arc<Linkage>,
}

impl CRuby {
    pub fn read(binary: &Arc<Binary>) -> Option<Self> {
        let (mut functions, mut version, mut basic_object) = (HashMap::new(), None, None);
        let mut collect = |table| {
            binary.for_each_symbol(table, |name, symbol| match symbol.kind {
                SymbolKind::Data if name == b"ruby_version" => version = Some(symbol.address),
                SymbolKind::Data if name == b"rb_cBasicObject" => basic_object = Some(symbol.address),
                SymbolKind::Function if PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes())) => {
                    functions.entry(Box::from(name)).or_insert(symbol);
                }
                _ => {}
            });
            functions.contains_key(&b"rb_during_gc"[..])
        };
        if !(collect(Table::Dynamic) && collect(Table::Full)) {
            return None;
        }
        let version = binary.read_string(version?, 32)?;
        let mut numbers = version.split('.').map_while(|number| number.parse().ok());
        let release =
            numbers.next().zip(numbers.next()).filter(|release| matches!(release, (3, 1..=4) | (4, 0)));
        let (functions, linkage) = (Arc::new(functions), Arc::new(Linkage::of(binary)));
        let ruby = Self {
            binary: binary.clone(),
            version,
            release,
            allocator: None,
            basic_object,
            functions,
            linkage,
        };
        Some(Self { allocator: allocator::of(&ruby).map(Arc::new), ..ruby })
    }

    pub fn function(&self, name: &str) -> Option<Symbol> {
        self.functions.get(name.as_bytes()).copied()
    }

    pub fn hook(&self, function: &str, id: u8, flags: u8) -> Option<Hook> {
        Hook::at(&self.binary, self.function(function)?, Keep::Nothing, id, flags)
    }

    pub fn emulator(&self, bias: u64) -> Emulator {
        Emulator::new(self.binary.clone(), self.linkage.clone(), bias)
    }
}
