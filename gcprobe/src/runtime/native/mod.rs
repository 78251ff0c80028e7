//! What any program has: an allocator, a dynamic loader and `fork`.

mod allocator;
mod names;

use std::sync::Arc;

pub use allocator::Allocator;
use gcprobe_common::Site;

use super::{Hook, Survey};
use crate::binary::{Binary, Keep, SymbolKind, Table};

/// The process is to be looked at again, as when the loader has mapped libraries and not yet run their code.
pub const LOADER_HOOK: u8 = 254;
pub const FORK_HOOK: u8 = 255;

pub fn survey(binary: &Arc<Binary>) -> Survey {
    let mut exports = allocator::Exports::default();
    let mut notices: Vec<Hook> = Vec::new();
    let mut uses_ptrace = false;
    // A library's local symbols are no use to its callers; a program may hold everything itself.
    let tables: &[Table] = if binary.is_program { &[Table::Dynamic, Table::Full] } else { &[Table::Dynamic] };
    for &table in tables {
        binary.for_each_symbol(table, |name, symbol| {
            exports.consider(name, symbol);
            let (id, flags) = match (name, symbol.kind) {
                (b"_dl_debug_state", SymbolKind::Function) => (LOADER_HOOK, Site::URGENT | Site::HOLD),
                (b"fork", SymbolKind::Function) => (FORK_HOOK, Site::URGENT),
                // The leak sanitizer makes the system call itself.
                (b"ptrace", SymbolKind::Imported) | (b"__lsan_do_leak_check", SymbolKind::Function) => {
                    uses_ptrace = true;
                    return;
                }
                _ => return,
            };
            if notices.iter().all(|known| known.id != id) {
                notices.extend(Hook::at(binary, symbol, Keep::Nothing, id, flags));
            }
        });
    }
    let indirect_functions = std::mem::take(&mut exports.indirect);
    Survey {
        runtime: None,
        allocator: exports.allocator(binary).map(Arc::new),
        notices,
        uses_ptrace,
        indirect_functions,
    }
}
