//! The names of the figures that can be compared: their paths in the JSON report.

use std::{
    fmt::{self, Display},
    str::FromStr,
};

use serde::{Serialize, Serializer};

use crate::event::Name;

pub const SUMMARY: [&str; 6] = ["count", "sum_ns", "mean_ns", "p50_ns", "p99_ns", "max_ns"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Table {
    Pauses,
    Gc,
    Kinds,
    Stalls,
    Allocator,
    Operations,
    Allocations,
    Sites,
    Types,
    Cpu,
    Methods,
}

impl Table {
    pub const ALL: [Self; 11] = {
        use Table::*;
        [Pauses, Gc, Kinds, Stalls, Allocator, Operations, Allocations, Sites, Types, Cpu, Methods]
    };

    /// Its path, whether its rows have names, and their fields.
    fn shape(self) -> (&'static str, bool, &'static [&'static str]) {
        match self {
            Self::Pauses => ("gc.pauses", false, &SUMMARY),
            Self::Gc => ("gc", false, &["cycles", "paused_share", "cpu_share", "allocation_rate"]),
            Self::Kinds => ("gc.kinds", true, &SUMMARY),
            Self::Stalls => ("gc.stalls", true, &SUMMARY),
            Self::Allocator => ("allocator", false, &["cpu_share"]),
            Self::Operations => ("allocator.operations", true, &SUMMARY),
            Self::Allocations => ("allocations", false, &["bytes"]),
            Self::Sites => ("allocations.sites", true, &["bytes", "share", "cpu_share"]),
            Self::Types => ("allocations.types", true, &["bytes"]),
            Self::Cpu => ("cpu", false, &["sampled_ns"]),
            Self::Methods => ("cpu.methods", true, &["self", "total"]),
        }
    }

    pub fn path(self) -> &'static str {
        self.shape().0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub table: Table,
    pub row: Option<Name>,
    pub field: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Ns,
    Share,
    PerSecond,
    NsPerSecond,
    BytesPerSecond,
}

impl Key {
    /// Among its row's fields.
    pub fn position(&self) -> Option<usize> {
        self.table.shape().2.iter().position(|&field| field == self.field)
    }

    pub fn unit(&self) -> Unit {
        match self.field {
            "count" | "cycles" => Unit::PerSecond,
            "sum_ns" | "sampled_ns" | "self" | "total" => Unit::NsPerSecond,
            "bytes" | "allocation_rate" => Unit::BytesPerSecond,
            field if field.ends_with("share") => Unit::Share,
            _ => Unit::Ns,
        }
    }
}

impl Display for Key {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        let row = self.row.as_ref().map(|row| format!("[{row}]")).unwrap_or_default();
        write!(output, "{}{row}.{}", self.table.path(), self.field)
    }
}

impl Serialize for Key {
    fn serialize<To: Serializer>(&self, serializer: To) -> Result<To::Ok, To::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (start, field) = text.rsplit_once('.').unwrap_or((text, ""));
        let named = start.strip_suffix(']').and_then(|start| start.split_once('['));
        let (path, row) = named.map_or((start, None), |(path, row)| (path, Some(Name::from(row))));
        let key = Table::ALL.into_iter().find_map(|table| {
            let (known, has_rows, fields) = table.shape();
            let field = *fields.iter().find(|&&known| known == field)?;
            (known == path && has_rows == row.is_some()).then(|| Self { table, row: row.clone(), field })
        });
        key.ok_or_else(|| {
            let all = Table::ALL.map(Table::shape).map(|(path, has_rows, fields)| {
                format!("\n  {path}{}.{}", if has_rows { "[NAME]" } else { "" }, fields.join("|"))
            });
            format!("there is no figure {text:?}; choose from{}", all.concat())
        })
    }
}
