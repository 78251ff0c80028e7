//! Reads the records that the eBPF programs write, and puts together those that come in parts.

use std::{
    collections::VecDeque,
    os::fd::{AsFd, BorrowedFd},
};

use aya::maps::{MapData, RingBuf};
use bytemuck::Pod;
use gcprobe_common::{Call, Hit, PAGE, Piece, Sample};

use crate::runtime::{CopiedStack, Copies, Observation};

pub(super) type Logger = aya_log::EbpfLogger<&'static dyn log::Log>;

/// One drain takes at most this many records, so that a busy target cannot keep it from ending.
/// No ring holds more.
const MOST_RECORDS: usize = 1 << 22;
/// Parts wait only for other CPUs' records, unless their own last one was lost.
const MOST_UNFINISHED: usize = 256;

pub enum Record<'a> {
    Hit(Observation),
    Call(&'a Call),
    Stack(CopiedStack),
}

impl Record<'_> {
    pub fn slot(&self) -> u16 {
        match self {
            Self::Hit(observation) => observation.hit.header.slot,
            Self::Call(call) => call.header.slot,
            Self::Stack(stack) => stack.sample.header.slot,
        }
    }
}

#[derive(Default)]
struct Parts {
    copies: Copies,
    stack: Option<CopiedStack>,
}

/// By thread and time.
#[derive(Default)]
struct Unfinished(VecDeque<((u32, u64), Parts)>);

impl Unfinished {
    fn take(&mut self, key: (u32, u64)) -> Parts {
        let index = self.0.iter().rposition(|(other, _)| *other == key);
        index.and_then(|index| self.0.remove(index)).map(|(_, parts)| parts).unwrap_or_default()
    }

    fn keep(&mut self, key: (u32, u64), parts: Parts) {
        if self.0.len() == MOST_UNFINISHED {
            self.0.pop_front();
        }
        self.0.push_back((key, parts));
    }

    fn complete<'a>(&mut self, bytes: &'a [u8]) -> Option<Record<'a>> {
        match *bytes.first()? {
            Call::KIND => Some(Record::Call(split(bytes)?.0)),
            Hit::KIND => {
                let hit: Hit = *split(bytes)?.0;
                let Parts { copies, stack } = self.take((hit.thread, hit.time_ns));
                Some(Record::Hit(Observation { hit, copies, stack }))
            }
            Piece::KIND => {
                let (piece, contents): (&Piece, _) = split(bytes)?;
                let key = (piece.header.detail, piece.time_ns);
                let mut parts = self.take(key);
                parts.copies.set(
                    piece.header.id.into(),
                    piece.address,
                    contents.get(..piece.length as usize)?,
                );
                self.keep(key, parts);
                None
            }
            kind => {
                let (&sample, pages): (&Sample, _) = split(bytes)?;
                let key = (sample.header.detail, sample.time_ns);
                let bytes = pages.get(..sample.pages as usize * PAGE)?.to_vec();
                let stack = CopiedStack { sample, bytes, copies: self.take(key).copies };
                if kind != Sample::OF_HIT {
                    return Some(Record::Stack(stack));
                }
                self.keep(key, Parts { stack: Some(stack), ..Parts::default() });
                None
            }
        }
    }
}

fn split<Head: Pod>(bytes: &[u8]) -> Option<(&Head, &[u8])> {
    let (head, rest) = bytes.split_at_checked(size_of::<Head>())?;
    Some((bytemuck::try_from_bytes(head).ok()?, rest))
}

pub struct EventRing {
    ring: RingBuf<MapData>,
    logger: Option<Logger>,
    unfinished: Unfinished,
}

impl EventRing {
    pub(super) fn new(ring: RingBuf<MapData>, logger: Option<Logger>) -> Self {
        Self { ring, logger, unfinished: Unfinished::default() }
    }

    pub fn drain(&mut self, mut handle: impl FnMut(Record)) {
        for _ in 0..MOST_RECORDS {
            let Some(item) = self.ring.next() else { break };
            if let Some(record) = self.unfinished.complete(&item) {
                handle(record);
            }
        }
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
    }
}

impl AsFd for EventRing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }
}
