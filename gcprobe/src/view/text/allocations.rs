//! The tables of who allocated what.

use std::io::{self, Write};

use super::Page;
use crate::{
    profile::{Allocations, Amount, Class, Site},
    view::words::{bytes, percent, printable},
};

impl<Output: Write> Page<'_, Output> {
    pub(super) fn allocations(&mut self, allocations: &Allocations) -> io::Result<()> {
        self.sites(
            if allocations.bytes.is_some() { "ALLOCATION SITES" } else { "CALLERS OF THE ALLOCATOR" },
            &allocations.sites,
        )?;
        let row = |class: &Class| [printable(&class.name), bytes(class.bytes), percent(class.share)];
        self.table(["ALLOCATED TYPES", "BYTES", "SHARE"], allocations.types.iter().map(row))
    }

    pub(super) fn sites(&mut self, title: &str, sites: &[Site]) -> io::Result<()> {
        let amount = |site: &Site| match site.amount {
            Amount::Bytes { bytes: amount } => ("BYTES", bytes(amount)),
            Amount::Count { count } => ("COUNT", count.to_string()),
            Amount::Samples { samples, .. } => ("SAMPLES", samples.to_string()),
        };
        let row = |site: &Site| {
            let line =
                site.lines.first().map_or("-".into(), |at| format!("{}:{}", printable(&at.file), at.line));
            [
                printable(&site.name),
                amount(site).1,
                percent(site.share),
                line,
                printable(site.caller.as_deref().unwrap_or("-")),
            ]
        };
        let unit = sites.first().map_or("", |site| amount(site).0);
        self.table([title, unit, "SHARE", "LINE", "CALLED BY"], sites.iter().map(row))
    }
}
