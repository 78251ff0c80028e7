//! A line for each stack: its functions from the outermost, joined by semicolons, and its amount.

use std::io::{self, Write};

use super::words::printable;
use crate::profile::Stacks;

pub fn write(output: &mut impl Write, stacks: &Stacks) -> io::Result<()> {
    let mut path = Vec::new();
    for one in stacks.flame() {
        path.truncate(one.depth);
        // The format has no escape for its separator.
        path.push(printable(one.name).replace(';', ":"));
        if one.own > 0 {
            writeln!(output, "{} {}", path.join(";"), one.own)?;
        }
    }
    Ok(())
}
