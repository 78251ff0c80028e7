use std::{fs, io::Write, os::unix::fs::FileExt};

use super::*;
use crate::fuzz;

/// A small file that has most kinds of section.
const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
const SEGMENT_COUNT: u64 = 0x38;
const SECTION_COUNT: u64 = 0x3c;

fn file_of(bytes: &[u8]) -> fs::File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    file
}

#[test]
fn fuzz_elf_headers() {
    let whole = fs::read(LOADER).unwrap();
    fuzz::run("ELF headers", 300, |random| {
        let mut bytes = whole.clone();
        fuzz::mutate(random, &mut bytes[..640], 256);
        fuzz::mutate(random, &mut bytes[whole.len() - 2048..], 64);
        let file = file_of(&bytes);
        let Ok(binary) = Binary::parse(file.try_clone().unwrap(), String::new()) else { return false };
        if random.u8(..4) == 0 {
            file.set_len(random.u64(..bytes.len() as u64)).unwrap();
        }
        let mut symbols = Vec::new();
        binary.for_each_symbol(Table::Dynamic, |_, symbol| symbols.push(symbol));
        assert!(symbols.len() <= bytes.len() / 24);
        for &symbol in symbols.iter().take(8) {
            let code = Code::of(&binary, symbol);
            assert!(code.entry_spot(Keep::Nothing).address.wrapping_sub(symbol.address) <= symbol.size);
            code.extent_with_tails(&binary);
            binary.function_around(symbol.address);
            binary.mapped_address(symbol.address);
            evaluate(&binary, symbol.address, 0);
        }
        Linkage::of(&binary);
        binary.debug_symbols();
        !call_sites(&binary, &symbols.iter().map(|symbol| symbol.address).collect::<Vec<_>>()).is_empty()
    });
}

#[test]
fn counts_that_only_a_sparse_file_can_hold_are_not_believed() {
    let whole = fs::read(LOADER).unwrap();
    let first_section = u64::from_le_bytes(*whole[0x28..].first_chunk().unwrap());
    // A count that is too large for the file's header lies in that of the first section.
    let claiming = |count_place, escape: u16, place| {
        let file = file_of(&whole);
        file.set_len(1 << 40).unwrap();
        file.write_all_at(&escape.to_le_bytes(), count_place).unwrap();
        file.write_all_at(&u32::MAX.to_le_bytes(), first_section + place).unwrap();
        Binary::parse(file, String::new())
    };
    assert!(claiming(SEGMENT_COUNT, u16::MAX, 44).is_err());
    assert!(claiming(SECTION_COUNT, 0, 32).unwrap().section_range(".text").is_none());
}
