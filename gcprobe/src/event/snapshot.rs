//! A runtime's own figures, as they stood at one moment of a collection.

use super::Name;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Moment {
    Start,
    EndMark,
    EndSweep,
    Enter,
    Exit,
    Newobj,
    Freeobj,
}

impl Moment {
    pub fn name(self) -> &'static str {
        ["start", "end_mark", "end_sweep", "enter", "exit", "newobj", "freeobj"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub moment: Moment,
    pub time_ns: u64,
    /// The heap's figures, and those of the latest collection; named and ordered as by the runtime.
    pub heap: Vec<(Name, Reading)>,
    pub collection: Vec<(Name, Reading)>,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Number(u64),
    Word(Name),
}

/// What a whole process has used so far: those figures of `getrusage` that Linux keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub user_us: u64,
    pub system_us: u64,
    pub most_resident_kib: u64,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub blocks_read: u64,
    pub blocks_written: u64,
    pub voluntary_switches: u64,
    pub involuntary_switches: u64,
}
