//! What even a stripped file tells of its code: its USDT probes, and where its functions start.

use std::ops::Range;

use super::Binary;

/// A version, then the encodings of a pointer, of the count, and of a table of offsets from the section.
const UNWIND_INDEX_HEADER: &[u8] = &[1, 0x1b, 0x03, 0x3b];

impl Binary {
    /// The address of the counter that a probe's site tests.
    pub fn usdt_semaphore(&self, provider: &str, name: &str) -> Option<u64> {
        let (_, notes) = self.section(".note.stapsdt")?;
        // A note holds the addresses of the site, of a base and of the semaphore, and then the names.
        let names = memchr::memmem::find(&notes, format!("{provider}\0{name}\0").as_bytes())?;
        Some(u64::from_le_bytes(*notes[..names].last_chunk()?)).filter(|&address| address != 0)
    }

    /// From the start of the function that holds an address to that of the next, by the index of unwind tables.
    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        let (range, index) = self.section(".eh_frame_hdr")?;
        let (entries, _) = index.strip_prefix(UNWIND_INDEX_HEADER)?.get(8..)?.as_chunks::<8>();
        let start =
            |entry: &[u8; 8]| range.start.wrapping_add_signed(i64::from(i64::from_le_bytes(*entry) as i32));
        let next = entries.partition_point(|entry| start(entry) <= address);
        Some(start(entries.get(next.checked_sub(1)?)?)..start(entries.get(next)?))
    }
}
