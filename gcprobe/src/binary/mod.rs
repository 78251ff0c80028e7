//! The target's ELF files: symbols, code, and where they are mapped.

mod address_space;
mod arguments_x86_64;
mod calls_x86_64;
mod code_x86_64;
mod debug_symbols;
mod elf;
mod emulate_x86_64;
mod instructions_x86_64;
mod machine_x86_64;
mod notes;
#[cfg(test)]
mod tests;

pub use address_space::{AddressSpace, Binaries, Region};
pub use calls_x86_64::{CallSite, call_sites};
pub use code_x86_64::{Code, Keep, Spot};
pub use elf::{Binary, BinaryId, Symbol, SymbolKind, Table};
pub use emulate_x86_64::{Emulator, Linkage, evaluate};
pub use machine_x86_64::{THREAD_POINTER, Words, World};
