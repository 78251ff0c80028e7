use minicbor::Encoder;

use super::{blocks::BlockWriter, wire::Dictionary, *};
use crate::{
    event::{Identity, Pause, Span},
    fuzz,
};

fn any_entries(seed: u64, count: usize) -> Vec<Entry> {
    let mut random = fastrand::Rng::with_seed(seed);
    let first = Entry::Event(ProcessKey(0), Event::Identified(Identity::any(&mut random)));
    let entry = |_| match random.u8(..10) {
        0 => Entry::Clock(u64::any(&mut random)),
        _ => Entry::Event(ProcessKey::any(&mut random), Event::any(&mut random)),
    };
    [first].into_iter().chain((0..count).map(entry)).chain([Entry::End]).collect()
}

fn file_of(blocks: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = BlockWriter::start(&mut file).unwrap();
    blocks.into_iter().for_each(|block| writer.write(&block).unwrap());
    file
}

fn encode(entries: &[Entry]) -> Vec<Vec<u8>> {
    let mut dictionary = Dictionary::default();
    let block = |entries: &[Entry]| {
        entries.iter().for_each(|entry| dictionary.add(entry.clone()));
        std::mem::take(&mut dictionary.block)
    };
    entries.chunks(10).map(block).collect()
}

fn decode(file: &[u8]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    read_from(file, true, |entry| entries.push(entry)).map(|()| entries)
}

#[test]
fn every_event_comes_back_the_same() {
    let entries = any_entries(1, 5000);
    assert!(decode(&file_of(encode(&entries))).unwrap() == entries);
}

#[test]
fn names_are_defined_anew_when_they_grow_too_many() {
    let name = |index: usize| format!("{}{}", index % 70, " ".repeat(1 << 20)).into();
    let entries: Vec<_> =
        (0..80).map(|index| Entry::Event(ProcessKey(0), Event::Collector(name(index)))).collect();
    let blocks = encode(&entries);
    assert!(blocks.iter().map(Vec::len).sum::<usize>() > 80 << 20);
    assert!(decode(&file_of(blocks)).unwrap() == entries);
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_blocks() {
    let entries = any_entries(2, 60);
    let (blocks, mut most) = (encode(&entries), 0);
    let (file, first_end) = (file_of(blocks.clone()), file_of([blocks[0].clone()]).len());
    assert!((0..first_end).all(|length| decode(&file[..length]).is_err()));
    for length in first_end..=file.len() {
        let read = decode(&file[..length]).unwrap();
        assert!(entries.starts_with(&read) && read.len() >= most);
        most = read.len();
    }
    assert_eq!(most, entries.len());
}

#[test]
fn a_changed_bit_never_gives_other_events() {
    let entries = any_entries(3, 40);
    let file = file_of(encode(&entries));
    for index in 0..file.len() {
        let mut changed = file.clone();
        changed[index] ^= 1 << (index % 8);
        assert!(decode(&changed).map_or(true, |read| read == entries), "byte {index}");
    }
}

#[test]
fn missing_fields_have_defaults_and_unknown_ones_are_passed_over() -> Result<()> {
    let mut block = Encoder::new(Vec::new());
    for event in [200, 9] {
        block.array(2)?.u8(0)?.map(1)?.u8(1)?.array(2)?.u8(event)?.map(1)?.u8(0)?;
        block.map(2)?.u8(200)?.array(1)?.str("later")?.u8(2)?.map(1)?.u8(1)?.u8(7)?;
    }
    let pause = Pause { span: Span { start_ns: 0, duration_ns: 7 }, ..Pause::default() };
    let note = "1 events of a newer gcprobe were left out; upgrade to see them.";
    let expected =
        [Event::Pause(pause), Event::Note(note.into())].map(|event| Entry::Event(ProcessKey(0), event));
    assert_eq!(decode(&file_of([block.into_writer()]))?, expected);
    Ok(())
}

#[test]
fn fuzz_recordings() {
    let blocks = encode(&any_entries(4, 100)).concat();
    let file = file_of([blocks.clone()]);
    fuzz::run("recordings", 500, |random| {
        // Half of them have good checksums.
        let file = if random.bool() {
            file_of([fuzz::garbled(random, &blocks)])
        } else {
            fuzz::garbled(random, &file)
        };
        let Ok(mut read) = decode(&file) else { return false };
        // A note on unknown events may follow the end, so that goes last here.
        read.retain(|entry| *entry != Entry::End);
        read.push(Entry::End);
        assert_eq!(decode(&file_of(encode(&read))).unwrap().len(), read.len());
        true
    });
}
