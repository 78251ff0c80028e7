//! What even a stripped file tells of its code: its USDT probes, and where its functions start.

use super::Binary;

impl Binary {
    /// The address of the counter that a probe's site tests.
    pub fn usdt_semaphore(&self, provider: &str, name: &str) -> Option<u64> {
        let (_, notes) = self.section(".note.stapsdt")?;
        // A note holds the addresses of the site, of a base and of the semaphore, and then the names.
        let names = memchr::memmem::find(&notes, format!("{provider}\0{name}\0").as_bytes())?;
        Some(u64::from_le_bytes(*notes[..names].last_chunk()?)).filter(|&address| address != 0)
    }
}
