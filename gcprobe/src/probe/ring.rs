//! Reads the records that the eBPF programs write.

use std::os::fd::{AsFd, BorrowedFd};

use aya::maps::{MapData, RingBuf};
use gcprobe_common::{Call, Hit, PAGE, Sample};

pub(super) type Logger = aya_log::EbpfLogger<&'static dyn log::Log>;

/// One drain takes at most this many records, so that a busy target cannot keep it from ending.
/// No ring holds more.
const MOST_RECORDS: usize = 1 << 22;

pub enum Record<'a> {
    Hit(&'a Hit),
    Call(&'a Call),
    /// With the stack from the start of the page that holds `sp`.
    Sample(&'a Sample, &'a [u8]),
}

impl<'a> Record<'a> {
    pub fn slot(&self) -> u16 {
        match self {
            Self::Hit(Hit { header, .. })
            | Self::Call(Call { header, .. })
            | Self::Sample(Sample { header, .. }, _) => header.slot,
        }
    }

    fn parse(bytes: &'a [u8]) -> Option<Self> {
        Some(match *bytes.first()? {
            Hit::KIND => Self::Hit(bytemuck::try_from_bytes(bytes).ok()?),
            Call::KIND => Self::Call(bytemuck::try_from_bytes(bytes).ok()?),
            Sample::KIND => {
                let (sample, stack) = bytes.split_at_checked(size_of::<Sample>())?;
                let sample: &Sample = bytemuck::try_from_bytes(sample).ok()?;
                Self::Sample(sample, stack.get(..sample.pages as usize * PAGE)?)
            }
            _ => return None,
        })
    }
}

pub struct EventRing {
    ring: RingBuf<MapData>,
    logger: Option<Logger>,
}

impl EventRing {
    pub(super) fn new(ring: RingBuf<MapData>, logger: Option<Logger>) -> Self {
        Self { ring, logger }
    }

    pub fn drain(&mut self, mut handle: impl FnMut(Record)) {
        for _ in 0..MOST_RECORDS {
            let Some(item) = self.ring.next() else { break };
            if let Some(record) = Record::parse(&item) {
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
