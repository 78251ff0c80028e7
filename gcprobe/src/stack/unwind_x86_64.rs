//! Walks a copied stack by `.eh_frame`, and by frame pointers where code has none.

use std::{
    collections::HashMap,
    ops::{Deref, Range},
    sync::{Arc, Weak},
};

use framehop::{
    ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _,
    x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64},
};
use gcprobe_common::{PAGE, Sample};

use crate::{
    binary::{AddressSpace, Binary, BinaryId, Region},
    event::Place,
};

const MOST_FRAMES: usize = 1024;

#[derive(Clone)]
struct Bytes(Arc<Vec<u8>>);

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// Each file's tables are read when a stack first passes through it, and shared between processes.
#[derive(Default)]
pub struct UnwindTables {
    by_binary: HashMap<BinaryId, (Weak<Binary>, ExplicitModuleSectionInfo<Bytes>)>,
    rules: CacheX86_64,
}

impl UnwindTables {
    fn of(&mut self, binary: &Arc<Binary>) -> ExplicitModuleSectionInfo<Bytes> {
        let read = || {
            let section =
                |name| binary.section(name).map(|(range, bytes)| (range, Bytes(Arc::new(bytes)))).unzip();
            let ((eh_frame_svma, eh_frame), (eh_frame_hdr_svma, eh_frame_hdr)) =
                (section(".eh_frame"), section(".eh_frame_hdr"));
            let text_svma = binary.section_range(".text");
            let tables = ExplicitModuleSectionInfo {
                base_svma: 0,
                text_svma,
                text: None,
                stubs_svma: None,
                stub_helper_svma: None,
                got_svma: binary.section_range(".got"),
                unwind_info: None,
                eh_frame_svma,
                eh_frame,
                eh_frame_hdr_svma,
                eh_frame_hdr,
                debug_frame: None,
                text_segment_svma: None,
                text_segment: None,
            };
            (Arc::downgrade(binary), tables)
        };
        self.by_binary.entry(binary.id).or_insert_with(read).1.clone()
    }

    pub fn forget_unused(&mut self) {
        self.by_binary.retain(|_, (binary, _)| binary.strong_count() > 0);
    }
}

pub struct Walk {
    /// The sampled address, and then one inside each call instruction.
    pub addresses: Vec<u64>,
    pub cut: bool,
    pub place: Place,
}

#[derive(Default)]
pub struct Unwinder {
    unwinder: UnwinderX86_64<Bytes>,
    /// The regions that it has been given, by their start.
    modules: HashMap<u64, (Range<u64>, BinaryId)>,
}

impl Unwinder {
    /// Forgets libraries that have been unloaded.
    pub fn keep_only(&mut self, space: &AddressSpace) {
        self.modules.retain(|&start, (range, id)| {
            let is_same = |region: &Region| {
                region.mapping.range == *range
                    && region.binary.as_ref().is_some_and(|binary| binary.id == *id)
            };
            let stays = space.region_at(start).is_some_and(is_same);
            if !stays {
                self.unwinder.remove_module(start);
            }
            stays
        });
    }

    pub fn walk(
        &mut self,
        space: &AddressSpace,
        tables: &mut UnwindTables,
        sample: &Sample,
        stack: &[u8],
    ) -> Walk {
        let base = sample.sp & !(PAGE as u64 - 1);
        let mut read = |address: u64| {
            let word = address.checked_sub(base).and_then(|at| stack.get(at as usize..)?.first_chunk());
            word.map(|&bytes| u64::from_ne_bytes(bytes)).ok_or(())
        };
        let place = Place { frame_base: sample.bp, return_address: 0, address: sample.ip };
        let mut walk = Walk { addresses: vec![sample.ip], cut: true, place };
        let mut registers = UnwindRegsX86_64::new(sample.ip, sample.sp, sample.bp);
        let mut frame = FrameAddress::from_instruction_pointer(sample.ip);
        while walk.addresses.len() < MOST_FRAMES {
            let region = space.region_at(frame.address_for_lookup());
            let is_native = region.is_some_and(|region| self.load(region, tables));
            let caller = match self.unwinder.unwind_frame(frame, &mut registers, &mut tables.rules, &mut read)
            {
                Ok(Some(caller)) => caller,
                // Generated code may use the frame pointer's register for anything, zero included.
                Ok(None) => return Walk { cut: !is_native, ..walk },
                Err(_) => break,
            };
            let Some(next) = FrameAddress::from_return_address(caller) else { break };
            // The kernel's trampoline stands in for the caller of a probed function.
            if space.region_at(next.address_for_lookup()).is_none()
                || caller.is_multiple_of(PAGE as u64)
                    && space.region_at(caller).is_some_and(|region| region.binary.is_none())
            {
                break;
            }
            if walk.addresses.len() == 1 {
                // Where a frame pointer would point, whether or not the function keeps one.
                walk.place = Place {
                    frame_base: registers.sp().wrapping_sub(16),
                    return_address: caller,
                    ..walk.place
                };
            }
            walk.addresses.push(next.address_for_lookup());
            frame = next;
        }
        walk
    }

    /// Says whether the region is a binary's.
    fn load(&mut self, region: &Region, tables: &mut UnwindTables) -> bool {
        let Some(binary) = &region.binary else { return false };
        let range = &region.mapping.range;
        self.modules.entry(range.start).or_insert_with(|| {
            self.unwinder.add_module(Module::new(
                binary.name.clone(),
                range.clone(),
                region.bias,
                tables.of(binary),
            ));
            (range.clone(), binary.id)
        });
        true
    }
}
