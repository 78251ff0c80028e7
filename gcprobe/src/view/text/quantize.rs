//! A distribution as DTrace's `quantize` prints it.

use std::io::{self, Write};

const BAR: u64 = 40;

pub fn write(output: &mut impl Write, title: &str, buckets: &[(u64, u64)]) -> io::Result<()> {
    let (Some(&(first, _)), Some(&(last, _))) = (buckets.first(), buckets.last()) else {
        return Ok(());
    };
    let total: u64 = buckets.iter().map(|(_, count)| count).sum();
    writeln!(output, "  {title}")?;
    writeln!(output, "{:>16}  ------------- Distribution ------------- count", "value")?;
    let next = |bound: i128| if bound < 1 { bound + 1 } else { 2 * bound };
    let mut bound = if first < 2 { i128::from(first) - 1 } else { i128::from(first) / 2 };
    while bound <= next(last.into()) {
        let count =
            buckets.iter().find(|&&(known, _)| i128::from(known) == bound).map_or(0, |&(_, count)| count);
        let bar = "@".repeat(((count * BAR + total / 2) / total) as usize);
        writeln!(output, "{bound:>16} |{bar:<width$} {count}", width = BAR as usize)?;
        bound = next(bound);
    }
    writeln!(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn has_an_empty_row_at_each_end() {
        let buckets = [(4096, 5452), (8192, 8)];
        let mut text = Vec::new();
        write(&mut text, "malloc", &buckets).unwrap();
        let expected = "  malloc
           value  ------------- Distribution ------------- count
            2048 |                                         0
            4096 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@ 5452
            8192 |                                         8
           16384 |                                         0

";
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }
}
