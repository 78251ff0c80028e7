//! An open ELF file. It is read, never mapped, since the target may cut it short at any time.

use std::{
    ffi::CStr,
    fs::File,
    ops::Range,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, MetadataExt},
    },
    path::PathBuf,
};

use anyhow::{Result, ensure};
use object::{
    LittleEndian as LE, ReadCache,
    elf::{self, FileHeader64, SectionHeader64, Sym64},
    read::elf::FileHeader,
};

/// A larger section is treated as absent.
const MAX_SECTION_BYTES: u64 = 1 << 30;
/// A sparse file can claim billions of each at no cost.
const MOST_SEGMENTS: usize = 1024;
const MOST_SECTIONS: usize = 1 << 14;
const MOST_SYMBOLS: u64 = 1 << 22;
/// Of all names in a table, since its symbols can share one long name.
const MOST_NAME_BYTES: usize = 512 << 20;
const LONGEST_NAME: usize = 4096;

/// Device, inode and time of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BinaryId(u64, u64, i64, i64);

impl BinaryId {
    pub(super) fn of(file: &File) -> Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self(metadata.dev(), metadata.ino(), metadata.mtime(), metadata.mtime_nsec()))
    }
}

pub struct Binary {
    pub id: BinaryId,
    pub name: String,
    /// Set for a program, static or not, and clear for a library.
    pub is_program: bool,
    /// How far below the thread pointer a program's thread-local variables start.
    pub thread_local_bytes: u64,
    file: File,
    length: u64,
    segments: Vec<Segment>,
    sections: Vec<(Vec<u8>, SectionHeader64<LE>)>,
}

struct Segment {
    address: u64,
    offset: u64,
    size: u64,
    executable: bool,
}

#[derive(Clone, Copy)]
pub enum Table {
    /// `.dynsym`, which survives stripping.
    Dynamic,
    /// `.symtab`.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SymbolKind {
    Function,
    /// A function whose body is chosen at load time; its address is only the chooser's.
    Indirect,
    Data,
    /// Its address is an offset among the file's thread-local variables.
    ThreadLocal,
    /// Of no stated kind, as assembly code has them.
    Label,
    Imported,
}

/// Addresses here and in all of [`Binary`] are the file's own, before relocation.
#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    pub kind: SymbolKind,
    pub address: u64,
    pub size: u64,
}

impl Symbol {
    pub fn range(self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

impl Binary {
    pub fn parse(file: File, name: String) -> Result<Self> {
        let length = file.metadata()?.len();
        let cache = ReadCache::new(&file);
        let header = FileHeader64::<LE>::parse(&cache)?;
        ensure!(header.e_machine(LE) == elf::EM_X86_64, "{name} is not x86-64 code");
        ensure!(header.phnum(LE, &cache)? <= MOST_SEGMENTS, "{name} has too many segments");
        let headers = header.program_headers(LE, &cache)?;
        let segments = (headers.iter())
            .filter(|segment| segment.p_type.get(LE) == elf::PT_LOAD)
            .map(|segment| Segment {
                address: segment.p_vaddr.get(LE),
                offset: segment.p_offset.get(LE),
                size: segment.p_filesz.get(LE).min(length),
                executable: segment.p_flags.get(LE) & elf::PF_X != 0,
            })
            .collect();
        let thread_local_bytes = (headers.iter().find(|segment| segment.p_type.get(LE) == elf::PT_TLS))
            .and_then(|segment| {
                segment.p_memsz.get(LE).checked_next_multiple_of(segment.p_align.get(LE).max(1))
            })
            .unwrap_or(0);
        let are_few = header.shnum(LE, &cache).is_ok_and(|count| count <= MOST_SECTIONS);
        let sections =
            are_few.then(|| header.sections(LE, &cache).ok()).flatten().map_or_else(Vec::new, |table| {
                let name = |section| table.section_name(LE, section).unwrap_or_default().to_vec();
                table.iter().map(|section| (name(section), *section)).collect()
            });
        let is_program = header.e_type(LE) == elf::ET_EXEC;
        drop(cache);
        let mut binary = Self {
            id: BinaryId::of(&file)?,
            name,
            is_program,
            thread_local_bytes,
            file,
            length,
            segments,
            sections,
        };
        binary.is_program |= binary.is_marked_as_pie();
        Ok(binary)
    }

    fn is_marked_as_pie(&self) -> bool {
        let Some((_, dynamic)) = self.section(".dynamic") else { return false };
        dynamic
            .chunks_exact(16)
            .map(bytemuck::pod_read_unaligned::<[i64; 2]>)
            .any(|[tag, value]| tag == elf::DT_FLAGS_1 && value & i64::from(elf::DF_1_PIE) != 0)
    }

    /// Names this very file for as long as it is held.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    pub fn file_offset(&self, address: u64) -> Option<u64> {
        let segment = self.segment_at(address)?;
        segment.offset.checked_add(address - segment.address)
    }

    /// The address that an executable mapping from `offset` starts at.
    pub(super) fn mapped_address(&self, offset: u64) -> Option<u64> {
        // A mapping starts on a page boundary, which may lie before the segment.
        let holds = |segment: &&Segment| {
            (segment.offset & !0xfff..segment.offset.saturating_add(segment.size)).contains(&offset)
        };
        let segment = self.segments.iter().filter(|segment| segment.executable).find(holds)?;
        Some(segment.address.wrapping_sub(segment.offset).wrapping_add(offset))
    }

    fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments
            .iter()
            .find(|segment| address.checked_sub(segment.address).is_some_and(|at| at < segment.size))
    }

    /// Up to `most` bytes; fewer at the end of a segment, and none outside one.
    pub fn read(&self, address: u64, most: u64) -> Vec<u8> {
        let read = || {
            let segment = self.segment_at(address)?;
            self.read_file(self.file_offset(address)?, most.min(segment.size - (address - segment.address)))
        };
        read().unwrap_or_default()
    }

    pub fn read_string(&self, address: u64, most: u64) -> Option<String> {
        Some(CStr::from_bytes_until_nul(&self.read(address, most)).ok()?.to_string_lossy().into_owned())
    }

    fn read_file(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        if size > MAX_SECTION_BYTES || offset.checked_add(size)? > self.length {
            return None;
        }
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        #[cfg(test)]
        crate::fuzz::add_noise(&mut bytes);
        Some(bytes)
    }

    fn header(&self, name: &str) -> Option<&SectionHeader64<LE>> {
        self.sections.iter().find(|(candidate, _)| candidate == name.as_bytes()).map(|(_, header)| header)
    }

    fn contents(&self, header: &SectionHeader64<LE>) -> Option<Vec<u8>> {
        self.read_file(header.sh_offset.get(LE), header.sh_size.get(LE))
    }

    pub fn section_range(&self, name: &str) -> Option<Range<u64>> {
        let header = self.header(name)?;
        let start = header.sh_addr.get(LE);
        Some(start..start.checked_add(header.sh_size.get(LE))?)
    }

    pub fn section(&self, name: &str) -> Option<(Range<u64>, Vec<u8>)> {
        Some((self.section_range(name)?, self.contents(self.header(name)?)?))
    }

    pub fn is_stripped(&self) -> bool {
        self.header(".symtab").is_none()
    }

    /// Whether it has been written to since it was opened.
    pub fn has_changed(&self) -> bool {
        BinaryId::of(&self.file).ok() != Some(self.id)
    }

    /// Passes each symbol of a table, with its mangled name, to `visit`.
    pub fn for_each_symbol(&self, table: Table, mut visit: impl FnMut(&[u8], Symbol)) {
        self.for_each_numbered_symbol(table, |_, name, symbol| visit(name, symbol));
    }

    /// Also passes its index in the table.
    pub(super) fn for_each_numbered_symbol(&self, table: Table, mut visit: impl FnMut(usize, &[u8], Symbol)) {
        let read = || {
            let header = self.header(match table {
                Table::Dynamic => ".dynsym",
                Table::Full => ".symtab",
            })?;
            let (_, names) = self.sections.get(header.sh_link.get(LE) as usize)?;
            let size = header.sh_size.get(LE).min(MOST_SYMBOLS * size_of::<Sym64<LE>>() as u64);
            Some((self.read_file(header.sh_offset.get(LE), size)?, self.contents(names)?))
        };
        let Some((entries, names)) = read() else { return };
        let mut name_bytes = 0;
        for (index, entry) in
            object::slice_from_all_bytes::<Sym64<LE>>(&entries).unwrap_or_default().iter().enumerate()
        {
            let kind = match entry.st_type() {
                _ if entry.st_shndx.get(LE) == elf::SHN_UNDEF => SymbolKind::Imported,
                elf::STT_FUNC => SymbolKind::Function,
                elf::STT_GNU_IFUNC => SymbolKind::Indirect,
                elf::STT_OBJECT => SymbolKind::Data,
                elf::STT_TLS => SymbolKind::ThreadLocal,
                elf::STT_NOTYPE => SymbolKind::Label,
                _ => continue,
            };
            let tail = names.get(entry.st_name.get(LE) as usize..).unwrap_or_default();
            // `.symtab` appends the version, as in `malloc@@GLIBC_2.2.5`.
            let end = memchr::memchr2(0, b'@', &tail[..tail.len().min(LONGEST_NAME)]);
            name_bytes += end.unwrap_or(LONGEST_NAME);
            if name_bytes > MOST_NAME_BYTES {
                return;
            }
            if let Some(end) = end {
                visit(
                    index,
                    &tail[..end],
                    Symbol { kind, address: entry.st_value.get(LE), size: entry.st_size.get(LE) },
                );
            }
        }
    }
}
