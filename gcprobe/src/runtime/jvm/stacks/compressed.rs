//! The variable-length numbers of HotSpot's debug information, and the line tables made of them.

const FIRST_WITHOUT_ZERO_BYTES: u32 = 20;
/// A byte from here up is followed by another.
const CONTINUES: u8 = 192;
const LONGEST_NUMBER: u32 = 5;
/// A method has no more bytes of code than this.
const MOST_LINES: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Encoding {
    lowest_byte: u8,
}

impl Encoding {
    /// The JVM's tables do not tell.
    pub fn of(release: u32) -> Self {
        Self { lowest_byte: u8::from(release >= FIRST_WITHOUT_ZERO_BYTES) }
    }

    pub fn unsigned(self, bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
        let mut sum = 0_u32;
        for place in 0..LONGEST_NUMBER {
            let byte = bytes.next()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.lowest_byte)?) << (6 * place));
            if byte < CONTINUES {
                break;
            }
        }
        Some(sum)
    }

    fn signed(self, bytes: &mut impl Iterator<Item = u8>) -> Option<i32> {
        self.unsigned(bytes).map(|folded| (folded >> 1) as i32 ^ -((folded & 1) as i32))
    }

    /// The line of the last entry that starts at or before a bytecode. Entries come in any order.
    pub fn line(self, mut table: impl Iterator<Item = u8>, bytecode_index: u32) -> Option<u32> {
        let (mut start, mut line, mut best) = (0_u32, 0_u32, None);
        for _ in 0..MOST_LINES {
            let (start_change, line_change) = match table.next()? {
                0 => return best.map(|(_, line)| line),
                0xff => (self.signed(&mut table)?, self.signed(&mut table)?),
                both => (i32::from(both >> 3), i32::from(both & 7)),
            };
            (start, line) = (start.wrapping_add_signed(start_change), line.wrapping_add_signed(line_change));
            if start == bytecode_index {
                return Some(line);
            }
            if start < bytecode_index && best.is_none_or(|(best_start, _)| start >= best_start) {
                best = Some((start, line));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    #[test]
    fn numbers_are_read_in_both_encodings() {
        let read = |release, bytes: &[u8]| Encoding::of(release).unsigned(&mut bytes.iter().copied());
        assert_eq!([read(17, &[0]), read(17, &[191]), read(17, &[232, 12])], [0, 191, 1000].map(Some));
        assert_eq!([read(21, &[1]), read(21, &[191]), read(21, &[233, 13])], [0, 190, 1000].map(Some));
        assert_eq!([read(21, &[0]), read(17, &[200])], [None; 2]);
        assert!(read(17, &[255; 5]).is_some());
    }

    #[test]
    fn a_line_table_may_run_backwards() {
        // Bytecode 0 is line 40, 4 is 41, 20 is 43, and 10 is 39.
        let table = [0xff, 0, 80, 4 << 3 | 1, 16 << 3 | 2, 0xff, 19, 7, 0];
        let line = |index| Encoding::of(17).line(table.into_iter(), index);
        assert_eq!([0, 3, 4, 9, 10, 19, 20, 500].map(line), [40, 40, 41, 41, 39, 39, 43, 43].map(Some));
    }

    #[test]
    fn a_line_table_without_an_end_gives_no_line() {
        assert_eq!(Encoding::of(17).line([9, 9].into_iter(), 100), None);
        assert_eq!(Encoding::of(17).line(std::iter::repeat(1), 100), None);
    }

    #[test]
    fn fuzz_hotspots_line_tables() {
        fuzz::run("HotSpot's line tables", 20_000, |random| {
            let table = fuzz::garbled(random, &[0xff, 1, 80, 33, 130, 0xff, 233, 13, 7, 0]);
            Encoding::of(random.u32(8..26)).line(table.into_iter(), fuzz::number(random) as u32).is_some()
        });
    }
}
