//! An ELF file in memory that holds nothing but a table of functions.
//!
//! blazesym maps what it reads, so a target that cut its own file short would end gcprobe with SIGBUS.

use std::{
    fs::File,
    io::{self, Write},
};

use object::{
    LittleEndian as LE, U16, U32, U64,
    elf::{self, FileHeader64, SectionHeader64, Sym64},
    pod::{Pod, bytes_of, bytes_of_slice, from_bytes},
};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::binary::Symbol;

/// One table of strings serves for sections and functions.
const SECTION_NAMES: &[u8] = b"\0.symtab\0.strtab\0";
const STRINGS: u16 = 2;

pub struct SymbolFile {
    functions: Vec<Sym64<LE>>,
    strings: Vec<u8>,
}

fn zeroed<Header: Pod>() -> Header {
    *from_bytes(&[0; 64]).expect("no ELF header is longer, and none is aligned").0
}

impl Default for SymbolFile {
    fn default() -> Self {
        Self { functions: Vec::new(), strings: SECTION_NAMES.into() }
    }
}

impl SymbolFile {
    pub fn add(&mut self, name: &[u8], function: Symbol) {
        self.functions.push(Sym64 {
            st_name: U32::new(LE, self.strings.len() as u32),
            st_info: elf::STT_FUNC,
            st_other: 0,
            st_shndx: U16::new(LE, elf::SHN_ABS),
            st_value: U64::new(LE, function.address),
            st_size: U64::new(LE, function.range().end - function.address),
        });
        // blazesym refuses other names.
        self.strings.extend_from_slice(String::from_utf8_lossy(name).as_bytes());
        self.strings.push(0);
    }

    pub fn write(self) -> io::Result<File> {
        let (mut header, mut sections) = (zeroed::<FileHeader64<LE>>(), [zeroed::<SectionHeader64<LE>>(); 3]);
        (header.e_ident.magic, header.e_ident.class) = (elf::ELFMAG, elf::ELFCLASS64);
        header.e_shoff.set(LE, size_of_val(&header) as u64);
        header.e_shnum.set(LE, sections.len() as u16);
        header.e_shstrndx.set(LE, STRINGS);
        let contents = [bytes_of_slice(&self.functions), &self.strings];
        let mut offset = size_of_val(&header) + size_of_val(&sections);
        for (index, (section, bytes)) in sections[1..].iter_mut().zip(contents).enumerate() {
            section.sh_name.set(LE, 1 + 8 * index as u32);
            section.sh_offset.set(LE, offset as u64);
            section.sh_size.set(LE, bytes.len() as u64);
            offset += bytes.len();
        }
        let mut file = File::from(memfd_create("symbols", MemfdFlags::CLOEXEC)?);
        let mut parts = [bytes_of(&header), bytes_of_slice(&sections)].into_iter().chain(contents);
        parts.try_for_each(|bytes| file.write_all(bytes))?;
        Ok(file)
    }
}
