//! Byte offsets in CPython's structures, which stay as they are within a minor release.

use anyhow::{Result, bail, ensure};

/// From 3.13 on, the runtime's state starts with a table of offsets for debuggers.
pub const PUBLISHED_BYTES: u64 = 1024;
const COOKIE: &[u8] = b"xdebugpy";
const IS_FREE_THREADED: usize = 16;

/// The collector keeps three counts for each of three generations.
pub const STATISTICS_BYTES: u64 = 72;

#[derive(Clone, Copy)]
pub struct Layout {
    /// In the runtime's state: the newest interpreter, which the main one follows; the key of threads' states.
    pub interpreters: u64,
    pub thread_key: u64,
    /// In an interpreter.
    pub statistics: u64,
    /// In a thread's state. Before 3.13, the current frame is in a record on the C stack that it points to.
    pub c_frame: Option<u64>,
    pub current_frame: u64,
    pub handled_exception: u64,
    pub chunk: u64,
    /// In a frame.
    pub code: u64,
    pub previous: u64,
    pub owner: u64,
    /// Before 3.12, a flag marks the first frame of a call from C; since then, a frame of its own does.
    pub is_entry: Option<u64>,
    /// In a code object.
    pub first_line: u64,
    pub instructions: u64,
    /// Where the characters of a string start, if it is ASCII. Those of others are further on.
    pub ascii: u64,
    pub wide: u64,
}

const OF_3_11: Layout = Layout {
    interpreters: 40,
    thread_key: 592,
    statistics: 776,
    c_frame: Some(56),
    current_frame: 8,
    handled_exception: 120,
    chunk: 296,
    code: 32,
    previous: 48,
    owner: 69,
    is_entry: Some(68),
    first_line: 72,
    instructions: 184,
    ascii: 48,
    wide: 72,
};
const OF_3_12: Layout = Layout {
    thread_key: 1544,
    statistics: 240,
    current_frame: 0,
    handled_exception: 104,
    chunk: 232,
    code: 0,
    previous: 8,
    owner: 70,
    is_entry: None,
    first_line: 68,
    instructions: 192,
    ascii: 40,
    wide: 56,
    ..OF_3_11
};
const OF_3_13: Layout = Layout {
    thread_key: 2160,
    c_frame: None,
    current_frame: 72,
    handled_exception: 120,
    instructions: 200,
    ..OF_3_12
};
const OF_3_14: Layout = Layout { thread_key: 2336, owner: 74, instructions: 208, ..OF_3_13 };

impl Layout {
    pub fn of(minor: u8, published: &[u8]) -> Result<Self> {
        match minor {
            11 => Ok(OF_3_11),
            12 => Ok(OF_3_12),
            13 => OF_3_13.amended(published, [40, 80, 576]),
            14 => OF_3_14.amended(published, [40, 88, 656]),
            _ => bail!("Python 3.{minor} is unknown; use 3.11 to 3.14, or try a newer gcprobe"),
        }
    }

    /// `places` are those of the offsets of the interpreters, of the collector, and of the flag after its counts.
    fn amended(self, published: &[u8], places: [usize; 3]) -> Result<Self> {
        let is_whole = published.len() == PUBLISHED_BYTES as usize && published.starts_with(COOKIE);
        ensure!(is_whole, "this Python does not publish its offsets; try a newer gcprobe");
        let word =
            |place: usize| u64::from(bytemuck::pod_read_unaligned::<u32>(&published[place..place + 4]));
        ensure!(word(IS_FREE_THREADED) == 0, "this Python is free-threaded; use a build with the GIL");
        let [interpreters, collector, flag] = places.map(word);
        Ok(Self { interpreters, statistics: (collector + flag).wrapping_sub(STATISTICS_BYTES), ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn builds_of_another_layout_are_refused() {
        let mut published = [COOKIE, &[0; PUBLISHED_BYTES as usize - COOKIE.len()]].concat();
        assert!(Layout::of(13, &published).is_ok());
        assert!(Layout::of(15, &published).is_err() && Layout::of(13, &published[..100]).is_err());
        published[IS_FREE_THREADED] = 1;
        assert!(Layout::of(14, &published).is_err());
    }
}
