//! VMStructs: the tables in which HotSpot describes its own C++ types, for debuggers.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::memory::Memory;
use crate::binary::{Binary, Table};

const MOST_ENTRIES: u64 = 8192;
const LARGEST_TYPE: u64 = 1 << 16;

/// The symbols that lead to the tables, without their common prefix. Stripping leaves them.
#[derive(Default)]
pub struct Exports(HashMap<String, u64>);

impl super::memory::Memory {
    /// As an unsigned number.
    pub fn field(&self, object: u64, field: Field) -> Option<u64> {
        let mut bytes = [0; 8];
        let filled = self.fill(object.wrapping_add(field.offset), bytes.get_mut(..field.size)?);
        (filled == field.size).then(|| u64::from_le_bytes(bytes))
    }
}

impl Exports {
    pub fn of(binary: &Binary) -> Self {
        let mut exports = HashMap::new();
        binary.for_each_symbol(Table::Dynamic, |name, symbol| {
            if let Some(name) = name.strip_prefix(b"gHotSpotVM") {
                exports.insert(String::from_utf8_lossy(name).into_owned(), symbol.address);
            }
        });
        Self(exports)
    }
}

/// A number or a pointer within an object.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: u64,
    pub size: usize,
}

/// Members are named as in C++: `Klass::_name`.
#[derive(Default)]
pub struct VmStructs {
    /// With the name of the member's type.
    offsets: HashMap<String, (u64, String)>,
    addresses: HashMap<String, u64>,
    sizes: HashMap<String, u64>,
    constants: HashMap<String, i32>,
}

impl VmStructs {
    /// `None` if the library has been mapped and not yet initialised.
    pub fn read(exports: &Exports, memory: &Memory, bias: u64) -> Result<Option<Self>> {
        let export = |name: &str| {
            let value =
                exports.0.get(name).and_then(|address| memory.read::<u64>(address.wrapping_add(bias)));
            value.with_context(|| format!("it does not export gHotSpotVM{name}"))
        };
        let text = |entry: u64, column: u64| memory.c_string(memory.pointer(entry.wrapping_add(column))?);
        // Each table ends with an entry that has no name.
        let table = |kind: &str, name_column: &str| -> Result<Vec<(u64, String)>> {
            let (start, stride) = (export(&format!("{kind}s"))?, export(&format!("{kind}EntryArrayStride"))?);
            let name = export(&format!("{kind}Entry{name_column}Offset"))?;
            let entries = (0..MOST_ENTRIES).map(|index| start.wrapping_add(index.wrapping_mul(stride)));
            Ok(entries.map_while(|entry| Some((entry, text(entry, name)?))).collect())
        };
        let mut structs = Self::default();

        let column = |name: &str| export(&format!("StructEntry{name}Offset"));
        let (member, kind, is_static) = (column("FieldName")?, column("TypeString")?, column("IsStatic")?);
        let (offset, address) = (column("Offset")?, column("Address")?);
        for (entry, owner) in table("Struct", "TypeName")? {
            let name = format!("{owner}::{}", text(entry, member).unwrap_or_default());
            let word = |column| memory.read::<u64>(entry.wrapping_add(column));
            if memory.read::<i32>(entry.wrapping_add(is_static)) == Some(0) {
                let kind = text(entry, kind).unwrap_or_default();
                structs.offsets.extend(word(offset).map(|offset| (name, (offset, kind))));
            } else {
                structs.addresses.extend(word(address).map(|address| (name, address)));
            }
        }

        let size = export("TypeEntrySizeOffset")?;
        for (entry, name) in table("Type", "TypeName")? {
            structs.sizes.extend(memory.read(entry.wrapping_add(size)).map(|size: u64| (name, size)));
        }
        let value = export("IntConstantEntryValueOffset")?;
        for (entry, name) in table("IntConstant", "Name")? {
            structs.constants.extend(memory.read(entry.wrapping_add(value)).map(|value: i32| (name, value)));
        }
        Ok((!structs.offsets.is_empty() && !structs.sizes.is_empty()).then_some(structs))
    }

    /// Of any member that is not static, also one that is an object or an array.
    pub fn offset(&self, member: &str) -> Result<u64> {
        let (offset, _) = self.offsets.get(member).with_context(|| missing(member))?;
        let owner = member.rsplit_once("::").map_or(member, |(owner, _)| owner);
        ensure!(*offset < self.size(owner)?, "it places {member} outside its type");
        Ok(*offset)
    }

    pub fn field(&self, member: &str) -> Result<Field> {
        let (_, kind) = self.offsets.get(member).with_context(|| missing(member))?;
        let size = match kind.trim_start_matches("volatile ") {
            kind if kind.ends_with('*') => 8,
            "int16_t" | "uint16_t" => 2,
            kind => self.size(kind)?,
        };
        ensure!(matches!(size, 1 | 2 | 4 | 8), "its {member} is not a number");
        Ok(Field { offset: self.offset(member)?, size: size as usize })
    }

    /// Of a static member, in the process.
    pub fn address(&self, member: &str) -> Result<u64> {
        self.addresses.get(member).copied().filter(|&address| address != 0).with_context(|| missing(member))
    }

    pub fn size(&self, kind: &str) -> Result<u64> {
        let size = self.sizes.get(kind).copied().filter(|size| (1..LARGEST_TYPE).contains(size));
        size.with_context(|| missing(kind))
    }

    pub fn constant(&self, name: &str) -> Result<i32> {
        self.constants.get(name).copied().with_context(|| missing(name))
    }
}

fn missing(name: &str) -> String {
    format!("it does not describe {name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_must_be_a_number_inside_its_type() {
        let offsets =
            [("A::_next", 8, "A*"), ("A::_length", 2, "u2"), ("A::_far", 16, "u2"), ("A::_all", 0, "A")];
        let structs = VmStructs {
            offsets: offsets.map(|(name, offset, kind)| (name.into(), (offset, kind.into()))).into(),
            sizes: [("A".into(), 16), ("u2".into(), 2)].into(),
            ..VmStructs::default()
        };
        let field = |name| structs.field(name).map(|field| (field.offset, field.size)).ok();
        assert_eq!(["A::_next", "A::_length"].map(field), [Some((8, 8)), Some((2, 2))]);
        assert_eq!(["A::_far", "A::_all", "A::_absent"].map(field), [None; 3]);
    }
}
