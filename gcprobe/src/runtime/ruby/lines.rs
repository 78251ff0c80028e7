//! From a position in a method's instructions to its line.
//!
//! A bit is set for each position at which an entry starts, and Ruby keeps their running count beside them.

use super::values::Values;

/// In the description of a method's entries.
const ENTRIES: u64 = 0;
const COUNT: u64 = 16;
const RANKS: u64 = 24;
const ENTRY_BYTES: u64 = 12;

/// The first positions have their counts spelt out, in seven bits each and nine to a word.
const SPELT_OUT: u64 = 54;
/// A block for each 512 others: a count, seven more of nine bits, and the bits.
const BLOCK_BYTES: u64 = 80;

pub fn line(values: &Values, description: u64, position: u64) -> Option<u32> {
    let count = u64::from(values.word(description, COUNT)? as u32);
    let index = match count {
        1 => 0,
        _ => {
            let ranks = values.word(description, RANKS)?;
            rank(|offset| values.word(ranks, offset), position)?.checked_sub(1)?
        }
    };
    let entries = values.word(description, ENTRIES).filter(|_| index < count)?;
    let line: i32 = values.memory.read(entries.wrapping_add(index * ENTRY_BYTES))?;
    Some(line.max(0) as u32)
}

/// How many entries start at or before the position.
fn rank(word: impl Fn(u64) -> Option<u64>, position: u64) -> Option<u64> {
    let Some(later) = position.checked_sub(SPELT_OUT) else {
        return Some(word(position / 9 * 8)? >> (position % 9 * 7) & 0x7f);
    };
    let (block, part) = (SPELT_OUT / 9 * 8 + later / 512 * BLOCK_BYTES, later % 512 / 64);
    let before_part = if part == 0 { 0 } else { word(block + 8)? >> ((part - 1) * 9) & 0x1ff };
    let in_part = (word(block + 16 + 8 * part)? << (63 - later % 64)).count_ones();
    Some(u64::from(word(block)? as u32) + before_part + u64::from(in_part))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    #[test]
    fn fuzz_rubys_line_tables() {
        fuzz::run("Ruby's line tables", 20_000, |random| {
            let words = [(); 32].map(|()| fuzz::number(random));
            let position = fuzz::number(random) as u32;
            rank(|offset| words.get(offset as usize / 8).copied(), position.into()).is_some()
        });
    }
}
