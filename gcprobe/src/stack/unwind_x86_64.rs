//! Walks a copied stack by `.eh_frame`, by the runtime's walker, and by frame pointers where neither serves.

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
use gimli::BaseAddresses;

use super::endless::may_be_endless;
use crate::{
    binary::{AddressSpace, Binary, BinaryId, Region},
    event::{Frame, Place},
    runtime::{Caller, Position, StackCopy, Walker},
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
            let (text_svma, got_svma) = (binary.section_range(".text"), binary.section_range(".got"));
            let start = |section: &Option<Range<u64>>| section.as_ref().map_or(0, |range| range.start);
            let bases = BaseAddresses::default()
                .set_eh_frame(start(&eh_frame_svma))
                .set_eh_frame_hdr(start(&eh_frame_hdr_svma))
                .set_text(start(&text_svma))
                .set_got(start(&got_svma));
            let eh_frame = eh_frame.filter(|table| !may_be_endless(table, eh_frame_hdr.as_deref(), &bases));
            let tables = ExplicitModuleSectionInfo {
                base_svma: 0,
                text_svma,
                text: None,
                stubs_svma: None,
                stub_helper_svma: None,
                got_svma,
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

pub enum Step {
    /// The sampled address, or one inside a call instruction.
    Address(u64),
    /// As the runtime's walker named it.
    Frame(Frame),
}

pub struct Walk {
    /// The sampled function first.
    pub steps: Vec<Step>,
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
        mut walker: Option<&mut (dyn Walker + 'static)>,
        sample: &Sample,
        stack: StackCopy,
    ) -> Walk {
        let place = Place { frame_base: sample.bp, return_address: 0, address: sample.ip };
        let mut walk = Walk { steps: Vec::new(), cut: true, place };
        let mut position = Position { ip: sample.ip, sp: sample.sp, bp: sample.bp, is_top: true };
        let mut frames = Vec::new();
        for _ in 0..MOST_FRAMES {
            let caller = if let Some(walker) = walker.as_mut().filter(|walker| walker.owns(position.ip)) {
                let caller = walker.step(position, stack, &mut frames);
                if caller.is_none() && frames.is_empty() {
                    walk.steps.push(Step::Address(position.address()));
                }
                walk.steps.extend(frames.drain(..).map(Step::Frame));
                walk.cut = caller != Some(Caller::NONE);
                caller.filter(|_| walk.cut)
            } else {
                let told = walker.as_mut().and_then(|walker| walker.assist(position, stack, &mut frames));
                walk.steps.extend(frames.is_empty().then(|| Step::Address(position.address())));
                walk.steps.extend(frames.drain(..).map(Step::Frame));
                let is_native =
                    space.region_at(position.address()).is_some_and(|region| self.load(region, tables));
                let caller = match told {
                    Some(Caller::NONE) => Ok(None),
                    Some(caller) => Ok(Some(caller)),
                    None => self.step(position, stack, tables),
                };
                // Generated code may use the frame pointer's register for anything, zero included.
                walk.cut = !(is_native && matches!(caller, Ok(None)));
                caller.ok().flatten()
            };
            let is_code = |caller: &Caller| {
                walker.as_ref().is_some_and(|walker| walker.owns(caller.ip))
                    || is_return_address(space, caller.ip)
            };
            let Some(caller) = caller.filter(is_code).filter(|_| walk.steps.len() < MOST_FRAMES) else {
                break;
            };
            if position.is_top {
                walk.place = Place { frame_base: caller.callee_base, return_address: caller.ip, ..place };
            }
            position = Position { ip: caller.ip, sp: caller.sp, bp: caller.bp, is_top: false };
        }
        walk
    }

    /// `None` at the thread's first function.
    fn step(
        &self,
        position: Position,
        stack: StackCopy,
        tables: &mut UnwindTables,
    ) -> Result<Option<Caller>, framehop::Error> {
        let frame = FrameAddress::from_return_address(position.ip).filter(|_| !position.is_top);
        let frame = frame.unwrap_or(FrameAddress::from_instruction_pointer(position.ip));
        let mut registers = UnwindRegsX86_64::new(position.ip, position.sp, position.bp);
        let mut read = |address| stack.word(address).ok_or(());
        let ip = self.unwinder.unwind_frame(frame, &mut registers, &mut tables.rules, &mut read)?;
        Ok(ip.map(|ip| Caller::new(ip, registers.sp(), registers.bp())))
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

fn is_return_address(space: &AddressSpace, address: u64) -> bool {
    // The kernel's trampoline stands in for the caller of a probed function.
    let is_trampoline = address.is_multiple_of(PAGE as u64)
        && space.region_at(address).is_some_and(|region| region.binary.is_none());
    !is_trampoline && space.region_at(address.wrapping_sub(1)).is_some()
}
