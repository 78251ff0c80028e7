//! The functions that make and free objects.

use gcprobe_common::{Path, Plan, Site, StackRule};

use super::{build::CRuby, calls::Calls};
use crate::{
    binary::{Code, Keep, Symbol, SymbolKind},
    runtime::{
        Hook,
        memory::Memory,
        sharing::{Allocation, Class},
    },
};

const PROTECTED: &str = "rb_wb_protected_newobj_of";
const UNPROTECTED: &str = "rb_wb_unprotected_newobj_of";
/// These lie in the collector's own file, and take their slots directly. Before 3.3 the last calls the second.
const WRAPPERS: [&str; 3] =
    ["rb_data_object_wrap", "rb_data_typed_object_wrap", "rb_data_typed_object_zalloc"];
const OF_INSTANCES: &str = "rb_class_allocate_instance";
pub const SMALLEST_SLOT: u64 = 40;
const LARGEST_SLOT: u64 = 640;
const T_IMEMO: u64 = 0x1a;

/// One object, by the values of a hit. Ruby's own have no class.
pub fn allocation(values: &[u64]) -> Allocation {
    let asked_bytes = values[2].clamp(1, LARGEST_SLOT);
    Allocation {
        class: Class::At(if values[1] & 0x1f == T_IMEMO { 0 } else { values[0] }),
        bytes: SMALLEST_SLOT * asked_bytes.div_ceil(SMALLEST_SLOT).next_power_of_two(),
        asked_bytes,
        units: 1,
    }
}

/// Each with the index of its class among the arguments, and that of its size if it has one.
/// Flags follow the class wherever it may be none.
fn makers(ruby: &CRuby) -> Vec<(&'static str, usize, Option<usize>)> {
    const IN_CONTEXT: &str = "rb_ec_wb_protected_newobj_of";
    let mut makers = match ruby.release {
        Some((3, 1)) => vec![(PROTECTED, 0, None), (UNPROTECTED, 0, None), (IN_CONTEXT, 1, None)],
        Some((3, 2)) => vec![(PROTECTED, 0, Some(2)), (UNPROTECTED, 0, Some(2)), (IN_CONTEXT, 1, Some(3))],
        Some((3, _)) => vec![(PROTECTED, 1, Some(3)), (UNPROTECTED, 0, Some(2))],
        Some(_) => vec![(PROTECTED, 1, Some(4)), (UNPROTECTED, 0, Some(3))],
        None => return Vec::new(),
    };
    let direct = WRAPPERS[..if ruby.release < Some((3, 3)) { 2 } else { 3 }].iter().copied();
    let of_instances = (ruby.release < Some((3, 4))).then_some(OF_INSTANCES);
    makers.extend(direct.chain(of_instances).map(|name| (name, 0, None)));
    makers
}

/// Whether instances would go unseen without [`maker_of_instances`].
pub fn needs_maker_found(ruby: &CRuby) -> bool {
    makers(ruby).iter().any(|&(name, ..)| name == OF_INSTANCES) && ruby.function(OF_INSTANCES).is_none()
}

/// A stripped Ruby has no symbol for it, but it is what allocates a `BasicObject`.
pub fn maker_of_instances(calls: &mut Calls, memory: &Memory, bias: u64) -> Option<Symbol> {
    let class = memory.read(bias.wrapping_add(calls.ruby.basic_object?))?;
    let function = calls.call("rb_get_alloc_func", &[class], &mut |address| memory.read(address)).result?;
    let address = function.wrapping_sub(bias);
    let code = calls.ruby.binary.function_around(address).filter(|code| code.start == address)?;
    Some(Symbol { kind: SymbolKind::Function, address, size: code.end.saturating_sub(address) })
}

/// For [`allocation`], with stacks.
pub fn sampling_hooks(ruby: &CRuby, of_instances: Option<Symbol>, id: u8) -> Vec<(Hook, Plan)> {
    let hook = |(name, class, size): (&str, usize, Option<usize>)| {
        let function = ruby.function(name).or(of_instances.filter(|_| name == OF_INSTANCES))?;
        let flags = name.ends_with("newobj_of").then_some(class + 1);
        let (spot, [class, flags, bytes]) =
            Code::of(&ruby.binary, function).spot_with_arguments([Some(class), flags, size]);
        let (flags, bytes) =
            (flags.unwrap_or(Path::constant(0)), bytes.unwrap_or(Path::constant(SMALLEST_SLOT)));
        let plan = Plan::reading([class?, flags, bytes]).with_stack(StackRule::allocation(bytes));
        Some((Hook::on(&ruby.binary, spot, id, Site::RATIONED)?, plan))
    };
    makers(ruby).into_iter().filter_map(hook).collect()
}

/// They fire after each object is made. Empty if some objects would be missed.
pub fn made_hooks(ruby: &CRuby, id: u8) -> Vec<Hook> {
    let names: Vec<&str> = match ruby.release >= Some((3, 4)) {
        true => makers(ruby).into_iter().map(|(name, ..)| name).collect(),
        false => vec!["newobj_alloc"],
    };
    let flags = Site::RETURNS | Site::PACED;
    let hook = |name: &&str| Hook::at(&ruby.binary, ruby.function(name)?, Keep::StackPointer(0), id, flags);
    names.iter().map(hook).collect::<Option<_>>().unwrap_or_default()
}

/// It fires before each object is freed.
pub fn freeing_hook(ruby: &CRuby, id: u8) -> Option<Hook> {
    ["rb_gc_obj_free", "obj_free"].into_iter().find_map(|name| ruby.hook(name, id, Site::PACED))
}
