//! Stacks as the gzipped protocol buffer that `profile.proto` of pprof defines.

use std::{
    io::{self, Write},
    iter,
};

use flate2::{Compression, write::GzEncoder};
use indexmap::IndexSet;
use prost::Message;

use super::{notes, text::headline, words::printable};
use crate::{
    event::Frame,
    profile::{Report, Stacks, Unit},
};

/// Strings are indices into `string_table`. Ids start at 1.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, repeated, tag = "13")]
    comment: Vec<u64>,
}

#[derive(Clone, Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// The innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    filename: u64,
    /// Keeps a reader from looking for the binary.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    filename: u64,
}

const MAPPING_ID: u64 = 1;

/// Readers show the last one unless told otherwise.
fn sample_types(unit: Unit) -> &'static [(&'static str, &'static str)] {
    match unit {
        Unit::Samples => &[("samples", "count"), ("cpu", "nanoseconds")],
        Unit::Bytes => &[("alloc_space", "bytes")],
        Unit::Collections => &[("collections", "count")],
    }
}

pub fn write(output: &mut impl Write, report: &Report, stacks: &Stacks) -> io::Result<()> {
    let (mut strings, mut functions, mut frames) =
        (IndexSet::new(), IndexSet::new(), IndexSet::<&Frame>::new());
    // pprof prints names to a terminal as they are.
    let mut string = |text: &str| strings.insert_full(printable(text)).0 as u64;
    string("");
    let sample = stacks.each().map(|stack| Sample {
        location_id: stack.frames.iter().map(|frame| frames.insert_full(frame).0 as u64 + 1).collect(),
        value: iter::once(stack.amount).chain(stack.cpu_ns).collect(),
    });
    let sample = sample.collect();
    let location = frames.into_iter().zip(1..).map(|(frame, id)| {
        let (file, line) = frame.location.as_ref().map_or(("", 0), |at| (&at.file, at.line));
        let function_id = functions.insert_full((string(&frame.name), string(file))).0 as u64 + 1;
        Location { id, mapping_id: MAPPING_ID, line: vec![Line { function_id, line }] }
    });
    let location = location.collect();
    let function =
        functions.into_iter().zip(1..).map(|((name, filename), id)| Function { id, name, filename });
    let value_type = |&(name, unit): &(&str, &str)| ValueType { name: string(name), unit: string(unit) };
    let sample_type: Vec<ValueType> = sample_types(stacks.unit).iter().map(value_type).collect();
    let profile = Profile {
        period_type: sample_type.last().cloned(),
        sample_type,
        sample,
        mapping: vec![Mapping {
            id: MAPPING_ID,
            filename: string(&report.target.command),
            has_functions: true,
        }],
        location,
        function: function.collect(),
        duration_nanos: report.duration_ns,
        comment: iter::once(headline(report)).chain(notes(report)).map(|line| string(&line)).collect(),
        string_table: strings.into_iter().collect(),
    };
    let mut zipped = GzEncoder::new(output, Compression::default());
    zipped.write_all(&profile.encode_to_vec())?;
    zipped.try_finish()
}
