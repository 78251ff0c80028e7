//! Makes a long recording of a short one, going only by the format in `docs/recordings.md`.

use minicbor::{Decoder, Encoder, data::Type};

const HEADER_BYTES: usize = 16;
/// The numbers of items, and of events.
const EVENT: u8 = 0;
const CLOCK: u8 = 1;
const END: u8 = 2;
const NAME: u8 = 3;
const STACK: u8 = 4;
const WATCHED: u8 = 6;
const ELAPSED: u8 = 7;

/// The head of an array or a map, or a plain value; with that value if it is a whole number.
type Token<'a> = (&'a [u8], Option<u64>);
type Item<'a> = Vec<Token<'a>>;

fn tokens(item: &[u8]) -> Item<'_> {
    let mut input = Decoder::new(item);
    let next = || {
        let start = input.position();
        let number = match input.datatype().ok()? {
            Type::Array => input.array().map(|_| None),
            Type::Map => input.map().map(|_| None),
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => input.u64().map(Some),
            _ => input.skip().map(|()| None),
        };
        Some((&item[start..input.position()], number.expect("CBOR")))
    };
    std::iter::from_fn(next).collect()
}

fn blocks(mut rest: &[u8]) -> Vec<Vec<u8>> {
    let mut blocks = Vec::new();
    while let Some((length, _)) = rest.split_first_chunk() {
        let (frame, later) = rest[8..].split_at(u32::from_le_bytes(*length) as usize);
        blocks.push(zstd::decode_all(frame).expect("a block"));
        rest = later;
    }
    blocks
}

fn items(block: &[u8]) -> Vec<Item<'_>> {
    let (mut input, mut items) = (Decoder::new(block), Vec::new());
    while input.position() < block.len() {
        let start = input.position();
        input.skip().expect("an item");
        items.push(tokens(&block[start..input.position()]));
    }
    items
}

fn is_item(item: &Item, kind: u8) -> bool {
    item[1].1 == Some(kind.into())
}

fn is_event(item: &Item, kind: u8) -> bool {
    is_item(item, EVENT) && item[7].1 == Some(kind.into())
}

pub fn stretch(file: &[u8], times: u64) -> Vec<u8> {
    let blocks = blocks(&file[HEADER_BYTES..]);
    let blocks: Vec<Vec<Item>> = blocks.iter().map(|block| items(block)).collect();
    let last = |is_wanted: &dyn Fn(&Item) -> bool, token: usize| {
        blocks.iter().flatten().rfind(|item| is_wanted(item)).expect("a whole run")[token].1.expect("a time")
    };
    let (end_ns, length_ns) =
        (last(&|item| is_item(item, CLOCK), 4), last(&|item| is_event(item, ELAPSED), 12));
    let moments = end_ns - length_ns - 1_000_000_000..=end_ns;
    let mut long = file[..HEADER_BYTES].to_vec();
    for (round, block) in (0..times).flat_map(|round| blocks.iter().map(move |block| (round, block))) {
        let mut output = Encoder::new(Vec::new());
        for item in block {
            let is_definition = is_item(item, NAME) || is_item(item, STACK);
            let is_last = is_item(item, END) || is_event(item, WATCHED);
            if is_definition && round > 0 || is_last && round + 1 < times {
                continue;
            }
            let duration = [(ELAPSED, 12), (WATCHED, 10)].into_iter().find(|&(kind, _)| is_event(item, kind));
            for (index, (bytes, number)) in item.iter().enumerate() {
                let is_time = |ns: &u64| moments.contains(ns) || duration.is_some_and(|(_, at)| at == index);
                match number.filter(is_time) {
                    Some(ns) => drop(output.u64(ns + round * length_ns)),
                    None => output.writer_mut().extend_from_slice(bytes),
                }
            }
        }
        let mut compressor = zstd::bulk::Compressor::new(0).expect("memory");
        let frame = compressor
            .include_checksum(true)
            .and_then(|()| compressor.compress(output.writer()))
            .expect("memory");
        let length = frame.len() as u32;
        long.extend([&length.to_le_bytes()[..], &(!length).to_le_bytes(), &frame].concat());
    }
    long
}
