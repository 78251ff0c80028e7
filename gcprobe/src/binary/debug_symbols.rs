//! Where distributions keep the symbols that they strip.

use std::{
    fs::File,
    io::{self, Read},
};

use rustix::fs::{MemfdFlags, memfd_create};
use xz2::{bufread::XzDecoder, stream::Stream};

use super::Binary;

const LONGEST_BUILD_ID: usize = 64;
/// Of the embedded file, and of the memory for unpacking it.
const MOST_UNPACKED_BYTES: u64 = 128 << 20;

impl Binary {
    /// A file of the same addresses that has the full table.
    pub fn debug_symbols(&self) -> Option<Self> {
        Self::parse(self.installed_debug_file().or_else(|| self.embedded_debug_file())?, self.name.clone())
            .ok()
    }

    fn installed_debug_file(&self) -> Option<File> {
        let (_, note) = self.section(".note.gnu.build-id")?;
        // Three words of header and the name "GNU" come first.
        let (first, rest) = note.get(16..).filter(|id| id.len() <= LONGEST_BUILD_ID)?.split_first()?;
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        File::open(format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug")).ok()
    }

    /// Fedora's MiniDebugInfo.
    fn embedded_debug_file(&self) -> Option<File> {
        let (_, packed) = self.section(".gnu_debugdata")?;
        let stream = Stream::new_stream_decoder(MOST_UNPACKED_BYTES, 0).ok()?;
        let mut unpacked = XzDecoder::new_stream(&packed[..], stream).take(MOST_UNPACKED_BYTES);
        let mut file = File::from(memfd_create("debug-symbols", MemfdFlags::CLOEXEC).ok()?);
        (io::copy(&mut unpacked, &mut file).ok()? < MOST_UNPACKED_BYTES).then_some(file)
    }
}
