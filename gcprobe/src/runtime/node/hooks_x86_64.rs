//! Where V8 is probed, and what each hit reads.

use gcprobe_common::{Path, Plan, StackRule};
use iced_x86::{Mnemonic, OpKind, Register};

use crate::{
    binary::{Binary, Code, Keep, Symbol, SymbolKind, Table},
    runtime::Hook,
};

pub const PAUSE_ENDS: u8 = 0;
pub const PAUSE_BEGINS: u8 = 1;

const NAMESPACE: &[u8] = b"_ZN2v88internal";
/// Mangled names up to their parameters, which differ between releases.
const FUNCTIONS: [&str; 5] = [
    "4Heap24PerformGarbageCollectionENS0_16GarbageCollectorENS0_23GarbageCollectionReasonE",
    "8GCTracer19StopObservablePauseE",
    "8GCTracer16StartInSafepointE",
    "8GCTracer15StopInSafepointE",
    "4Heap13SizeOfObjectsE",
];

pub struct Hooks {
    begins: Hook,
    ends: Hook,
    /// Where the tracer keeps the bytes in use before and after a collection.
    size_offsets: Option<[u64; 2]>,
}

impl Hooks {
    pub fn find(binary: &Binary) -> Option<Self> {
        let mut found = [None; FUNCTIONS.len()];
        for table in [Table::Dynamic, Table::Full] {
            if found.iter().all(Option::is_some) {
                break;
            }
            binary.for_each_symbol(table, |name, symbol| {
                let Some(name) = name.strip_prefix(NAMESPACE) else { return };
                // A dot marks a piece that the compiler split off, or a copy with other parameters.
                if let Some(index) = FUNCTIONS.iter().position(|start| name.starts_with(start.as_bytes()))
                    && symbol.kind == SymbolKind::Function
                    && !name.contains(&b'.')
                {
                    found[index] = Some(symbol);
                }
            });
        }
        let [collect, stop, before, after, size] = found;
        let offset = |function: Option<Symbol>| result_offset(&Code::of(binary, function?), size?.address);
        Some(Self {
            begins: Hook::at(binary, collect?, Keep::Arguments(3), PAUSE_BEGINS, 0)?,
            ends: Hook::at(binary, stop?, Keep::Arguments(1), PAUSE_ENDS, 0)?,
            size_offsets: offset(before).zip(offset(after)).map(Into::into),
        })
    }

    /// The end comes first, so that a pause which is seen to begin is seen whole.
    pub fn with_plans(&self, wants_triggers: bool) -> [(Hook, Plan); 2] {
        let sizes = self.size_offsets.map(|offsets| offsets.map(|offset| Path::argument(0).word_at(offset)));
        let rule = if wants_triggers { StackRule::trigger() } else { StackRule::default() };
        [
            (self.ends, Plan::reading(sizes.unwrap_or_default())),
            (self.begins, Plan::reading([0, 1, 2].map(Path::argument)).with_stack(rule)),
        ]
    }
}

/// The field in which a method stores what a function returns.
fn result_offset(method: &Code, function: u64) -> Option<u64> {
    let after_call = method
        .instructions()
        .skip_while(|call| !call.is_call_near() || call.near_branch_target() != function);
    let store = after_call.skip(1).take(3).find(|store| {
        store.mnemonic() == Mnemonic::Mov
            && store.op0_kind() == OpKind::Memory
            && store.op1_register() == Register::RAX
    })?;
    (!matches!(store.memory_base(), Register::RBP | Register::RSP)).then(|| store.memory_displacement64())
}
