//! A compiled method's debug information: which methods, inlined in which, an address belongs to.

use std::cmp::Ordering;

use anyhow::Result;

use super::{
    code_cache::{Blob, Compiled},
    compressed::Encoding,
};
use crate::runtime::jvm::{
    memory::Memory,
    structs::{Field, VmStructs},
};

const DEEPEST_INLINING: usize = 256;

/// Where the innermost scope lies in the method's debug information. Never zero.
#[derive(Clone, Copy)]
pub struct Scope(u32);

pub struct Scopes {
    encoding: Encoding,
    descriptor_size: u64,
    code_offset: Field,
    scope: Field,
    /// The index that stands for a method's entry; indexes are stored less this.
    entry_index: i32,
}

impl Scopes {
    pub fn new(structs: &VmStructs, encoding: Encoding) -> Result<Self> {
        Ok(Self {
            encoding,
            descriptor_size: structs.size("PcDesc")?,
            code_offset: structs.field("PcDesc::_pc_offset")?,
            scope: structs.field("PcDesc::_scope_decode_offset")?,
            entry_index: structs.constant("InvocationEntryBci")?,
        })
    }

    /// The compilers describe the return address of each call that can reach a safepoint, and each poll.
    pub fn at(&self, memory: &Memory, blob: &Blob, address: u64) -> Option<Scope> {
        let descriptors = &blob.compiled.as_ref()?.descriptors;
        let wanted = i32::try_from(address.checked_sub(blob.code.start)?).ok()?;
        let (mut low, mut high) = (0, descriptors.end.checked_sub(descriptors.start)? / self.descriptor_size);
        while low < high {
            let middle = low.midpoint(high);
            let descriptor = descriptors.start + middle * self.descriptor_size;
            match (memory.field(descriptor, self.code_offset)? as i32).cmp(&wanted) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => {
                    return Some(memory.field(descriptor, self.scope)? as u32)
                        .filter(|&at| at != 0)
                        .map(Scope);
                }
            }
        }
        None
    }

    /// Each method with the index of its bytecode, the innermost first.
    pub fn chain(
        &self,
        memory: &Memory,
        compiled: &Compiled,
        Scope(mut at): Scope,
    ) -> Option<Vec<(u64, u32)>> {
        let mut chain = Vec::new();
        while chain.len() < DEEPEST_INLINING {
            let mut bytes = memory.bytes(compiled.scopes.wrapping_add(at.into()));
            let mut number = || self.encoding.unsigned(&mut bytes);
            let (outer, method_number, index) = (number()?, number()?, number()?);
            let slot = compiled.metadata.wrapping_add(8 * u64::from(method_number.checked_sub(1)?));
            let method = memory.pointer(slot)?;
            chain.push((method, index.saturating_add_signed(self.entry_index)));
            if outer == 0 {
                // Anything else shows that the information was misread.
                return (method == compiled.method).then_some(chain);
            }
            at = outer;
        }
        None
    }
}
