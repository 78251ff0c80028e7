//! The names and lines of methods, and the names of classes.

use std::{cell::Cell, rc::Rc};

use anyhow::Result;

use super::{compressed::Encoding, spelling, tenants::Tenants};
use crate::{
    event::{Frame, Location, Name},
    runtime::jvm::{
        cache::Cache,
        memory::Memory,
        structs::{Field, VmStructs},
    },
};

const LONGEST_SYMBOL: u64 = 512;
const MOST_NAMES: usize = 7000;
const MOST_INTERPRETED: usize = 3500;
const HAS_LINE_TABLE: u64 = 1;

pub struct Methods {
    layout: Layout,
    encoding: Encoding,
    /// So that the frames of one method share its name.
    names: Cache<Name, Name>,
    /// By method and bytecode address.
    interpreted: Cache<(u64, u64), Rc<Interpreted>>,
    tenants: Tenants<Name>,
}

struct Interpreted {
    frame: Frame,
    identity: Identity,
    stamp: Cell<u64>,
}

/// Tells a method from a later one at its address, in half the reads that its name takes.
#[derive(PartialEq)]
struct Identity {
    /// Holds its constant pool, its sizes and the index of its name.
    body_header: [u64; 6],
    class_symbol: u64,
    /// Holds the name's length and a random number.
    class_symbol_header: u64,
}

/// A `Method` has a body, its `ConstMethod`, which its bytecodes and then its line table follow.
struct Layout {
    body: Field,
    body_size: u64,
    body_flags: Field,
    code_size: Field,
    name_index: Field,
    pool: Field,
    pool_size: u64,
    pool_length: Field,
    pool_class: Field,
    source_index: SourceIndex,
    class_name: Field,
    symbol_length: Field,
    symbol_text: u64,
}

enum SourceIndex {
    InPool(Field),
    InClass(Field),
}

impl Methods {
    pub fn new(structs: &VmStructs, encoding: Encoding) -> Result<Self> {
        let field = |name| structs.field(name);
        let layout = Layout {
            body: field("Method::_constMethod")?,
            body_size: structs.size("ConstMethod")?,
            body_flags: field("ConstMethod::_flags").or_else(|_| field("ConstMethod::_flags._flags"))?,
            code_size: field("ConstMethod::_code_size")?,
            name_index: field("ConstMethod::_name_index")?,
            pool: field("ConstMethod::_constants")?,
            pool_size: structs.size("ConstantPool")?,
            pool_length: field("ConstantPool::_length")?,
            pool_class: field("ConstantPool::_pool_holder")?,
            source_index: (field("ConstantPool::_source_file_name_index").map(SourceIndex::InPool))
                .or_else(|_| field("InstanceKlass::_source_file_name_index").map(SourceIndex::InClass))?,
            class_name: field("Klass::_name")?,
            symbol_length: field("Symbol::_length")?,
            symbol_text: structs.offset("Symbol::_body")?,
        };
        Ok(Self {
            layout,
            encoding,
            names: Cache::new(MOST_NAMES),
            interpreted: Cache::new(MOST_INTERPRETED),
            tenants: Tenants::new(),
        })
    }

    pub fn class_name(&mut self, memory: &Memory, class: u64) -> Option<Name> {
        let name = self.layout.class_name(memory, class)?;
        Some(self.shared(name))
    }

    /// Without a bytecode's index there is no line.
    pub fn frame(&mut self, memory: &Memory, method: u64, bytecode_index: Option<u32>) -> Option<Frame> {
        let layout = &self.layout;
        let body = memory.field(method, layout.body)?;
        let pool = memory.field(body, layout.pool)?;
        let class = memory.field(pool, layout.pool_class)?;
        let own_name = layout.constant(memory, pool, memory.field(body, layout.name_index)?)?;
        let name = format!("{}.{own_name}", layout.class_name(memory, class)?);
        let location = bytecode_index.and_then(|index| {
            memory.field(body, layout.body_flags).filter(|flags| flags & HAS_LINE_TABLE != 0)?;
            let (code, size) = layout.code(memory, method)?;
            let line = self.encoding.line(memory.bytes(code.wrapping_add(size)), index)?;
            let file = match layout.source_index {
                SourceIndex::InPool(field) => memory.field(pool, field),
                SourceIndex::InClass(field) => memory.field(class, field),
            };
            Some((layout.constant(memory, pool, file?)?, line))
        });
        let location = location.map(|(file, line)| Location { file: self.shared(file), line });
        Some(Frame { name: self.shared(name), location, managed: true })
    }

    /// Whether an address lies in a method's bytecodes, past the first.
    pub fn is_under_way(&self, memory: &Memory, method: u64, bytecode: u64) -> bool {
        self.layout
            .code(memory, method)
            .is_some_and(|(code, size)| (1..size).contains(&bytecode.wrapping_sub(code)))
    }

    /// Without a bytecode's address, the method is at its entry.
    /// `None` if the bytecode is not the method's, as when this is no frame or the method has been replaced.
    pub fn interpreted(&mut self, memory: &Memory, method: u64, bytecode: Option<u64>) -> Option<Frame> {
        let key = (method, bytecode.unwrap_or(0));
        let known = match self.interpreted.get(&key) {
            Some(known) if memory.is_current(known.stamp.get()) => return Some(known.frame.clone()),
            Some(known) if self.layout.identity(memory, method)? == known.identity => known,
            _ => Rc::new(self.read_interpreted(memory, method, key.1)?),
        };
        self.tenants.confirm(memory, method, known.frame.name.clone()).then(|| {
            known.stamp.set(memory.stamp());
            self.interpreted.insert(key, known.clone());
            known.frame.clone()
        })
    }

    fn read_interpreted(&mut self, memory: &Memory, method: u64, bytecode: u64) -> Option<Interpreted> {
        let (code, size) = self.layout.code(memory, method)?;
        // During a collection, JDK 8 keeps the index in place of the address.
        let index = [bytecode.wrapping_sub(code), bytecode].into_iter().find(|&index| index < size);
        let is_native = size == 0;
        if index.is_none() && !is_native {
            return None;
        }
        let frame = self.frame(memory, method, index.map(|index| index as u32))?;
        Some(Interpreted {
            frame,
            identity: self.layout.identity(memory, method)?,
            stamp: memory.stamp().into(),
        })
    }

    fn shared(&mut self, text: String) -> Name {
        let name = Name::from(text);
        self.names.get(&name).unwrap_or_else(|| {
            self.names.insert(name.clone(), name.clone());
            name
        })
    }
}

impl Layout {
    fn identity(&self, memory: &Memory, method: u64) -> Option<Identity> {
        let body = memory.field(method, self.body)?;
        let class = memory.field(memory.field(body, self.pool)?, self.pool_class)?;
        let class_symbol = memory.field(class, self.class_name)?;
        Some(Identity {
            body_header: memory.read(body)?,
            class_symbol,
            class_symbol_header: memory.read(class_symbol)?,
        })
    }

    /// The address and the size of a method's bytecodes.
    fn code(&self, memory: &Memory, method: u64) -> Option<(u64, u64)> {
        let body = memory.field(method, self.body)?;
        Some((body.wrapping_add(self.body_size), memory.field(body, self.code_size)?))
    }

    fn class_name(&self, memory: &Memory, class: u64) -> Option<String> {
        Some(spelling::class(&self.symbol(memory, memory.field(class, self.class_name)?)?))
    }

    fn constant(&self, memory: &Memory, pool: u64, index: u64) -> Option<String> {
        if !(1..memory.field(pool, self.pool_length)?).contains(&index) {
            return None;
        }
        self.symbol(
            memory,
            memory.pointer(pool.wrapping_add(self.pool_size).wrapping_add(index.wrapping_mul(8)))?,
        )
    }

    fn symbol(&self, memory: &Memory, symbol: u64) -> Option<String> {
        let mut text = vec![0; memory.field(symbol, self.symbol_length)?.min(LONGEST_SYMBOL) as usize];
        let is_whole = memory.fill(symbol.wrapping_add(self.symbol_text), &mut text) == text.len();
        // The JVM's form of UTF-8 has no zero bytes.
        (is_whole && !text.is_empty() && !text.contains(&0))
            .then(|| String::from_utf8_lossy(&text).into_owned())
    }
}
