//! The file around the entries: a header, then blocks that are each compressed and checked alone.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use anyhow::{Result, anyhow, ensure};
use zstd::bulk::{Compressor, Decompressor};

/// The first byte and the line ending show a transfer as text.
const MAGIC: &[u8; 12] = b"\x89gcprobe\r\n\x1a\n";
/// New fields and variants need no new version.
const VERSION: u32 = 1;
const MOST_BLOCK_BYTES: usize = 64 << 20;

pub fn is_recording(path: &Path) -> io::Result<bool> {
    Ok(up_to(&mut File::open(path)?, MAGIC.len())? == MAGIC)
}

/// Fewer bytes come only at the end of the file.
fn up_to(source: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    source.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub struct BlockWriter<Sink> {
    sink: Sink,
    compressor: Compressor<'static>,
}

impl<Sink: Write> BlockWriter<Sink> {
    pub fn start(mut sink: Sink) -> io::Result<Self> {
        sink.write_all(MAGIC)?;
        sink.write_all(&VERSION.to_le_bytes())?;
        let mut compressor = Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Self { sink, compressor })
    }

    pub fn write(&mut self, items: &[u8]) -> io::Result<()> {
        let frame = self.compressor.compress(items)?;
        let length = frame.len() as u32;
        self.sink.write_all(&[&length.to_le_bytes()[..], &(!length).to_le_bytes(), &frame].concat())?;
        self.sink.flush()
    }
}

pub struct Blocks<Source> {
    source: Source,
    /// Of the block in hand, and of the next.
    offset: usize,
    next_offset: usize,
    decompressor: Decompressor<'static>,
    items: Vec<u8>,
}

impl<Source: Read> Blocks<Source> {
    pub fn open(mut source: Source) -> Result<Self> {
        let header = up_to(&mut source, MAGIC.len() + size_of_val(&VERSION))?;
        ensure!(!header.is_empty(), "it is empty; make a recording with `gcprobe --record FILE`");
        let version = header.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok()).ok_or_else(|| {
            anyhow!(if memchr::memmem::find(&header, b"gcprobe").is_some() {
                "its header was changed or cut; copy the recording again, as a binary file"
            } else {
                "it is not a gcprobe recording; make one with `gcprobe --record FILE`"
            })
        })?;
        let version = u32::from_le_bytes(version);
        ensure!(
            (1..=VERSION).contains(&version),
            "it has format version {version}, and this gcprobe reads up to {VERSION}; upgrade gcprobe"
        );
        let (decompressor, items) = (Decompressor::new()?, Vec::with_capacity(MOST_BLOCK_BYTES));
        Ok(Self { source, offset: 0, next_offset: header.len(), decompressor, items })
    }

    /// A block that was not written to its end counts as the end of the file.
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        self.offset = self.next_offset;
        let header = up_to(&mut self.source, 8)?;
        let (&[length, inverse], _) = header.as_chunks() else { return Ok(None) };
        let (length, inverse) = (u32::from_le_bytes(length) as usize, u32::from_le_bytes(inverse));
        if length != !inverse as usize || length > MOST_BLOCK_BYTES {
            return Err(self.damaged("a block's length is wrong"));
        }
        let frame = up_to(&mut self.source, length)?;
        if frame.len() < length {
            return Ok(None);
        }
        self.next_offset += header.len() + length;
        match self.decompressor.decompress_to_buffer(&frame, &mut self.items) {
            Ok(_) => Ok(Some(&self.items)),
            Err(error) => Err(self.damaged(error)),
        }
    }

    pub fn damaged(&self, cause: impl Display) -> anyhow::Error {
        anyhow!(
            "it is damaged after byte {0} ({cause}); copy it again, or keep the part before with `head -c {0}`",
            self.offset
        )
    }
}
