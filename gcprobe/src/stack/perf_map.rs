//! A JIT's list of its code: lines of `START SIZE name`, the numbers in hex.

use std::{
    collections::BTreeMap,
    fs::{File, Metadata},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, MetadataExt},
};

use crate::event::Name;

pub const MAX_MAP_BYTES: u64 = 1 << 30;
/// Short lines take ten times their size in memory.
const MOST_LINES: u64 = 5_000_000;
/// A longer line is passed over.
const MAX_LINE_BYTES: u64 = 1 << 16;
/// A longer one shows that this is no map, as in a sparse file.
const MAX_SKIPPED_BYTES: u64 = 1 << 20;
/// A rewrite is told from growth by this much at each end of what was read.
const FINGERPRINT_BYTES: u64 = 1 << 16;

#[derive(Default)]
pub struct PerfMap {
    /// By start, with the end. They never overlap: a later line cuts into earlier ones.
    ranges: BTreeMap<u64, (u64, Name)>,
    /// Whole lines up to here have been read.
    consumed: u64,
    lines: u64,
    fingerprint: Vec<u8>,
    version: Option<Version>,
}

/// Inode, length and time of change.
type Version = (u64, u64, i64, i64);

fn version(metadata: &Metadata) -> Version {
    (metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

impl PerfMap {
    pub fn name(&self, address: u64) -> Option<&Name> {
        let (_, (end, name)) = self.ranges.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }

    pub fn is_current(&self, metadata: &Metadata) -> bool {
        self.version == Some(version(metadata))
    }

    /// Reads what has been appended, or starts afresh if the file was rewritten.
    pub fn update(&mut self, file: &File) -> io::Result<()> {
        let now = version(&file.metadata()?);
        let has_grown = self.version.is_some_and(|(inode, length, ..)| inode == now.0 && length < now.1);
        if !has_grown || fingerprint(file, self.consumed).ok().as_ref() != Some(&self.fingerprint) {
            *self = Self::default();
        }
        self.version = Some(now);
        self.consumed = self.read_from(file, self.consumed)?;
        self.fingerprint = fingerprint(file, self.consumed)?;
        Ok(())
    }

    /// Reads a whole snapshot over the earlier ones, whose code may since have been freed.
    pub fn overlay(&mut self, file: &File) -> io::Result<()> {
        if self.lines > MOST_LINES / 2 || self.consumed > MAX_MAP_BYTES / 2 {
            *self = Self::default();
        }
        self.consumed += self.read_from(file, 0)?;
        Ok(())
    }

    fn read_from(&mut self, mut file: &File, mut position: u64) -> io::Result<u64> {
        let length = file.metadata()?.len();
        if length > MAX_MAP_BYTES {
            return Err(io::Error::other("it is larger than 1 GiB"));
        }
        file.seek(SeekFrom::Start(position))?;
        let mut reader = BufReader::new(file.take(length.saturating_sub(position)));
        let mut line = Vec::new();
        loop {
            line.clear();
            let read = reader.by_ref().take(MAX_SKIPPED_BYTES).read_until(b'\n', &mut line)? as u64;
            if read == MAX_SKIPPED_BYTES {
                return Err(io::Error::other("it has a line of 1 MiB or more"));
            }
            if !line.ends_with(b"\n") {
                // The writer is in the middle of this line, and its name may be cut short.
                return Ok(position);
            }
            if self.lines == MOST_LINES {
                return Err(io::Error::other(format!("it has more than {MOST_LINES} lines")));
            }
            if read <= MAX_LINE_BYTES {
                self.add_line(&String::from_utf8_lossy(&line));
            }
            (self.lines, position) = (self.lines + 1, position + read);
        }
    }

    fn add_line(&mut self, line: &str) -> Option<()> {
        let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let (start, rest) = line.trim_start_matches(['\u{feff}', ' ', '\t']).split_once([' ', '\t'])?;
        let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
        let (start, name) = (number(start)?, name.trim());
        let end = start.checked_add(number(size)?)?;
        (end > start && !name.is_empty()).then(|| self.insert(start, end, name.into()))
    }

    fn insert(&mut self, start: u64, end: u64, name: Name) {
        while let Some((&old_start, (old_end, old_name))) = self.ranges.range(..end).next_back()
            && *old_end > start
        {
            let (old_end, old_name) = (*old_end, old_name.clone());
            self.ranges.remove(&old_start);
            if old_end > end {
                self.ranges.insert(end, (old_end, old_name.clone()));
            }
            if old_start < start {
                self.ranges.insert(old_start, (start, old_name));
            }
        }
        self.ranges.insert(start, (end, name));
    }
}

fn fingerprint(file: &File, length: u64) -> io::Result<Vec<u8>> {
    let part = length.min(FINGERPRINT_BYTES);
    let mut bytes = vec![0; 2 * part as usize];
    let (head, tail) = bytes.split_at_mut(part as usize);
    file.read_exact_at(head, 0)?;
    file.read_exact_at(tail, length - part)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::fuzz;

    struct Fixture(File, PerfMap);

    impl Fixture {
        fn new(text: &[u8]) -> Self {
            let mut fixture = Self(tempfile::tempfile().unwrap(), PerfMap::default());
            fixture.append(text);
            fixture
        }

        fn append(&mut self, text: &[u8]) {
            self.0.seek(SeekFrom::End(0)).unwrap();
            self.0.write_all(text).unwrap();
            self.1.update(&self.0).unwrap();
        }

        fn rewrite(&mut self, text: &[u8]) {
            self.0.set_len(0).unwrap();
            self.append(text);
        }

        fn name(&self, address: u64) -> Option<&str> {
            self.1.name(address).map(|name| &**name)
        }
    }

    #[test]
    fn reads_the_dialects_of_hotspot_node_and_hand_editing() {
        let map = Fixture::new(
            b"\xef\xbb\xbf0x1000 0x0040 void A.b(int, int)\n2000 10 JS:*f a.js:1\r\n  3000\t10   g \n",
        );
        assert_eq!(map.name(0x103f), Some("void A.b(int, int)"));
        assert_eq!(
            [map.name(0x1040), map.name(0x2000), map.name(0x3001)],
            [None, Some("JS:*f a.js:1"), Some("g")]
        );
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let long = [b"4000 10 ", &[b'x'; 70_000][..], b"\n"].concat();
        let map = Fixture::new(
            &[b"zz\n1000\nffffffffffffffff 10 over\n2000 10 \xff\n", &long[..], b"3000 10 good\n"].concat(),
        );
        assert_eq!(
            [map.name(0x2000), map.name(0x3000), map.name(0x4000)],
            [Some("\u{fffd}"), Some("good"), None]
        );
    }

    #[test]
    fn a_torn_line_waits_for_its_end() {
        let mut map = Fixture::new(b"1000 10 first\n2000 10 sec");
        assert_eq!(map.name(0x2000), None);
        map.append(b"ond\n");
        assert_eq!([map.name(0x1000), map.name(0x2000)], [Some("first"), Some("second")]);
    }

    #[test]
    fn a_rewrite_replaces_everything_whatever_its_length() {
        let mut map = Fixture::new(b"1000 10 aaa\n");
        for (text, at) in [
            (&b"2000 10 bbb\n"[..], 0x2000),
            (b"3000 10 bbb\n3100 10 c\n", 0x3000),
            (b"4000 1 bbb\n", 0x4000),
        ] {
            map.rewrite(text);
            assert_eq!([map.name(at - 0x1000), map.name(at)], [None, Some("bbb")]);
        }
    }

    #[test]
    fn the_latest_line_that_covers_an_address_wins() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let lines: Vec<(u64, u64)> = (0..12).map(|_| (random.u64(0..64), random.u64(0..24))).collect();
            let text: String = lines
                .iter()
                .enumerate()
                .map(|(id, (start, size))| format!("{start:x} {size:x} {id}\n"))
                .collect();
            let map = Fixture::new(text.as_bytes());
            for address in 0..90 {
                let latest =
                    lines.iter().rposition(|&(start, size)| (start..start + size).contains(&address));
                assert_eq!(
                    map.name(address),
                    latest.map(|id| id.to_string()).as_deref(),
                    "{lines:?} at {address}"
                );
            }
        }
    }

    #[test]
    fn fuzz_perf_maps() {
        let whole =
            b"0x1000 0x40 void A.b(int)\n1020 ffffffffffff0000 wide\r\n  1030\t8 \xc3\xa9\n1010 18 last\n";
        fuzz::run("perf maps", 2000, |random| {
            let text = fuzz::garbled(random, whole);
            let (first, rest) = text.split_at(random.usize(..=text.len()));
            let (mut grown, at_once) = (Fixture::new(first), Fixture::new(&text));
            grown.append(rest);
            assert_eq!(grown.1.ranges, at_once.1.ranges);
            assert!(grown.1.ranges.iter().flat_map(|(start, (end, _))| [start, end]).is_sorted());
            !grown.1.ranges.is_empty()
        });
    }
}
