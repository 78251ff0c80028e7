//! A distribution as DTrace's `quantize` prints it.

use std::io::{self, Write};

use crate::profile::Summary;

const BAR: u64 = 40;

pub fn write(output: &mut impl Write, title: &str, summary: &Summary) -> io::Result<()> {
    let (Some(&(first, _)), Some(&(last, _))) = (summary.buckets.first(), summary.buckets.last()) else {
        return Ok(());
    };
    let total: u64 = summary.buckets.iter().map(|(_, count)| count).sum();
    writeln!(output, "  {title}")?;
    writeln!(output, "{:>16}  ------------- Distribution ------------- count", "value")?;
    let next = |bound: i128| if bound < 1 { bound + 1 } else { 2 * bound };
    let mut bound = if first < 2 { i128::from(first) - 1 } else { i128::from(first) / 2 };
    while bound <= next(last.into()) {
        let count = summary
            .buckets
            .iter()
            .find(|&&(known, _)| i128::from(known) == bound)
            .map_or(0, |&(_, count)| count);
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
        let buckets = vec![(4096, 5452), (8192, 8)];
        let summary = Summary {
            count: 5460,
            sum_ns: None,
            mean_ns: None,
            p50_ns: None,
            p99_ns: None,
            max_ns: None,
            buckets,
        };
        let mut text = Vec::new();
        write(&mut text, "malloc", &summary).unwrap();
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
