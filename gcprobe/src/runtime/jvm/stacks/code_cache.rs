//! Finds the blob of generated code that holds an address, and the parts of that blob.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use crate::runtime::jvm::{
    memory::Memory,
    structs::{Field, VmStructs},
};

const MOST_HEAPS: u64 = 8;
/// The segment map holds this for a free segment, and else how far to go back towards the block's first.
const FREE_SEGMENT: u8 = 0xff;
const MOST_HOPS: usize = 4096;
const LARGEST_FRAME_WORDS: u64 = 1 << 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub address: u64,
    pub name: String,
    pub code: Range<u64>,
    /// With the return address. Zero for code that does not say.
    pub frame_bytes: u64,
    pub compiled: Option<Compiled>,
}

impl Blob {
    pub fn deoptimises_at(&self, address: u64) -> bool {
        self.compiled.as_ref().is_some_and(|compiled| compiled.deoptimisers.contains(&Some(address)))
    }

    /// Other compiled code is a wrapper of a native method.
    pub fn is_java_method(&self) -> bool {
        self.name == "nmethod"
    }

    /// Between compiled code and the interpreter, whose conventions differ.
    pub fn is_adapter(&self) -> bool {
        self.name.contains("C2I")
    }

    /// It goes on at an exception's handler, instead of returning.
    pub fn dispatches_exceptions(&self) -> bool {
        let parts = ["handle_exception", "unwind_exception", "ExceptionBlob", "rethrow"];
        self.compiled.is_none() && parts.iter().any(|part| self.name.contains(part))
    }
}

/// What an `nmethod` has beyond other blobs.
#[derive(Clone, Debug, PartialEq)]
pub struct Compiled {
    /// Never repeats, so it tells a method from a later one at the same address.
    pub id: u64,
    pub method: u64,
    pub prologue_end: u64,
    pub descriptors: Range<u64>,
    pub scopes: u64,
    pub metadata: u64,
    /// A deoptimised frame returns to one of these, and keeps its own address this far above `sp`.
    pub deoptimisers: [Option<u64>; 2],
    pub original_ip_offset: u64,
}

/// How to get the address of a part of a blob, which most releases have changed.
#[derive(Clone, Copy)]
struct Part {
    /// A pointer; without one, the blob's own address.
    base: Option<Field>,
    offset: Option<Field>,
}

impl Part {
    fn of(self, memory: &Memory, blob: u64) -> Option<u64> {
        let read =
            |field: Option<Field>, default| field.map_or(Some(default), |field| memory.field(blob, field));
        Some(read(self.base, blob)?.wrapping_add(read(self.offset, 0)?))
    }
}

struct Layout {
    block_used: Field,
    block_size: u64,
    name: Field,
    frame_words: Field,
    prologue_size: Field,
    code: [Part; 2],
    id: Field,
    method: Field,
    descriptors: [Part; 2],
    scopes: Part,
    metadata: Part,
    deoptimisers: [Option<Part>; 2],
    original_ip_offset: Field,
}

impl Layout {
    fn new(structs: &VmStructs) -> Result<Self> {
        let field = |name: &str| structs.field(name);
        let pointer = |name| field(name).map(|base| Part { base: Some(base), offset: None });
        let inside = |name| field(name).map(|offset| Part { base: None, offset: Some(offset) });
        let outside = |base, offset| {
            field(offset).and_then(|offset| Ok(Part { offset: Some(offset), ..pointer(base)? }))
        };
        let immutable = |offset| outside("nmethod::_immutable_data", offset);
        let (descriptors, scopes, metadata) = if field("nmethod::_immutable_data").is_ok() {
            let scopes = immutable("nmethod::_scopes_data_offset")?;
            let metadata = outside("CodeBlob::_mutable_data", "CodeBlob::_relocation_size")?;
            ([immutable("nmethod::_scopes_pcs_offset")?, scopes], scopes, metadata)
        } else {
            (
                [inside("nmethod::_scopes_pcs_offset")?, inside("nmethod::_dependencies_offset")?],
                pointer("CompiledMethod::_scopes_data_begin").or(inside("nmethod::_scopes_data_offset"))?,
                inside("nmethod::_metadata_offset")?,
            )
        };
        let deoptimisers = [
            (pointer("CompiledMethod::_deopt_handler_begin").or(inside("nmethod::_deoptimize_offset")))
                .or(inside("nmethod::_deopt_handler_offset"))
                .map(Some)?,
            (pointer("CompiledMethod::_deopt_mh_handler_begin").or(inside("nmethod::_deoptimize_mh_offset")))
                .or(inside("nmethod::_deopt_mh_handler_offset"))
                .ok(),
        ];
        Ok(Self {
            block_used: field("HeapBlock::Header::_used")?,
            block_size: structs.size("HeapBlock")?,
            name: field("CodeBlob::_name")?,
            frame_words: field("CodeBlob::_frame_size")?,
            prologue_size: field("CodeBlob::_frame_complete_offset")?,
            code: [
                pointer("CodeBlob::_code_begin").or(inside("CodeBlob::_code_offset"))?,
                pointer("CodeBlob::_code_end").or(inside("CodeBlob::_data_offset"))?,
            ],
            id: field("nmethod::_compile_id")?,
            method: field("CompiledMethod::_method").or(field("nmethod::_method"))?,
            descriptors,
            scopes,
            metadata,
            deoptimisers,
            original_ip_offset: field("nmethod::_orig_pc_offset")?,
        })
    }
}

struct Heap {
    reserved: Range<u64>,
    segment_map: u64,
    segment_shift: u64,
}

impl Heap {
    fn read(structs: &VmStructs, memory: &Memory, heap: u64) -> Result<Self> {
        let read =
            |object, name| memory.field(object, structs.field(name)?).context("its code heap is unreadable");
        let code = heap.wrapping_add(structs.offset("CodeHeap::_memory")?);
        let map = heap.wrapping_add(structs.offset("CodeHeap::_segmap")?);
        let heap = Self {
            reserved: read(code, "VirtualSpace::_low")?..read(code, "VirtualSpace::_high_boundary")?,
            segment_map: read(map, "VirtualSpace::_low")?,
            segment_shift: read(heap, "CodeHeap::_log2_segment_size")?,
        };
        let size = heap.reserved.end.saturating_sub(heap.reserved.start);
        ensure!(
            (1..=1 << 32).contains(&size) && (4..16).contains(&heap.segment_shift),
            "its code heap makes no sense"
        );
        Ok(heap)
    }

    fn block_at(&self, memory: &Memory, address: u64) -> Option<u64> {
        let mut segment = (address - self.reserved.start) >> self.segment_shift;
        for _ in 0..MOST_HOPS {
            match memory.read(self.segment_map.wrapping_add(segment))? {
                0 => return Some(self.reserved.start + (segment << self.segment_shift)),
                FREE_SEGMENT => break,
                hop => segment = segment.checked_sub(hop.into())?,
            }
        }
        None
    }
}

pub struct CodeCache {
    layout: Layout,
    heaps: Vec<Heap>,
}

impl CodeCache {
    /// Call this once the JVM has generated code.
    pub fn new(structs: &VmStructs, memory: &Memory) -> Result<Self> {
        let heaps = match structs.address("CodeCache::_heap") {
            Ok(only) => memory.pointer(only).map(|heap| vec![heap]),
            Err(_) => {
                let length = structs
                    .field("GrowableArrayBase::_len")
                    .or(structs.field("GenericGrowableArray::_len"))?;
                let elements = structs.field("GrowableArray<int>::_data")?;
                memory.pointer(structs.address("CodeCache::_heaps")?).and_then(|list| {
                    let length =
                        memory.field(list, length).filter(|length| (1..=MOST_HEAPS).contains(length))?;
                    let elements = memory.field(list, elements)?;
                    (0..length).map(|index| memory.pointer(elements.wrapping_add(8 * index))).collect()
                })
            }
        };
        let heaps = heaps.context("its code heaps cannot be found")?.into_iter();
        let heaps = heaps.map(|heap| Heap::read(structs, memory, heap)).collect::<Result<_>>()?;
        Ok(Self { layout: Layout::new(structs)?, heaps })
    }

    pub fn contains(&self, address: u64) -> bool {
        self.heaps.iter().any(|heap| heap.reserved.contains(&address))
    }

    pub fn find(&self, memory: &Memory, address: u64) -> Option<Blob> {
        let block =
            self.heaps.iter().find(|heap| heap.reserved.contains(&address))?.block_at(memory, address)?;
        self.blob(memory, block.wrapping_add(self.layout.block_size))
            .filter(|blob| blob.code.contains(&address))
    }

    /// Whether a blob is still what it was, at the cost of one read.
    pub fn still_holds(&self, memory: &Memory, blob: &Blob) -> bool {
        match &blob.compiled {
            Some(Compiled { id, method, .. }) => {
                self.is_in_use(memory, blob.address)
                    && memory.field(blob.address, self.layout.id) == Some(*id)
                    && memory.field(blob.address, self.layout.method) == Some(*method)
            }
            None => self.blob(memory, blob.address).as_ref() == Some(blob),
        }
    }

    fn is_in_use(&self, memory: &Memory, blob: u64) -> bool {
        memory.field(blob.wrapping_sub(self.layout.block_size), self.layout.block_used) == Some(1)
    }

    fn blob(&self, memory: &Memory, address: u64) -> Option<Blob> {
        let layout = &self.layout;
        let field = |field| memory.field(address, field);
        let part = |part: Part| part.of(memory, address);
        let range = |[start, end]: [Part; 2]| Some(part(start)?..part(end)?);
        let code =
            range(layout.code).filter(|code| code.start > address && self.is_in_use(memory, address))?;
        let name = memory.c_string(field(layout.name)?)?;
        let compiled = match name.as_str() {
            "nmethod" | "native nmethod" => Some(Compiled {
                id: field(layout.id)?,
                method: field(layout.method)?,
                prologue_end: code.start.wrapping_add(field(layout.prologue_size)?),
                descriptors: range(layout.descriptors)?,
                scopes: part(layout.scopes)?,
                metadata: part(layout.metadata)?,
                deoptimisers: layout.deoptimisers.map(|handler| part(handler?)),
                original_ip_offset: field(layout.original_ip_offset)?,
            }),
            _ => None,
        };
        let frame_words = field(layout.frame_words).filter(|&words| words < LARGEST_FRAME_WORDS);
        Some(Blob { address, name, code, frame_bytes: 8 * frame_words.unwrap_or(0), compiled })
    }
}
