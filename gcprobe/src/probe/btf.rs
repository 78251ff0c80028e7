//! Offsets in the running kernel's structures.
//!
//! aya parses all of the kernel's BTF, which takes longer than the rest of attaching; this only indexes it.

use std::fs;

use anyhow::{Context, Result};
use gcprobe_common::TaskLayout;

pub const PATH: &str = "/sys/kernel/btf/vmlinux";
const STRUCT: u32 = 4;
const UNION: u32 = 5;

pub fn task_layout() -> Result<TaskLayout> {
    let bytes = fs::read(PATH).with_context(|| format!("cannot read {PATH}"))?;
    let layout = || {
        let types = Types::index(&bytes)?;
        let (task, mm) = (types.find_struct("task_struct")?, types.find_struct("mm_struct")?);
        Some(TaskLayout {
            run_delay: types.offset(task, &["sched_info", "run_delay"]).unwrap_or(0),
            fs_base: types.offset(task, &["thread", "fsbase"])?,
            mm: types.offset(task, &["mm"])?,
            mm_start_stack: types.offset(mm, &["start_stack"])?,
        })
    };
    layout().with_context(|| format!("{PATH} does not describe tasks as gcprobe expects; please report it"))
}

/// The format is described in the kernel's `Documentation/bpf/btf.rst`.
struct Types<'a> {
    /// Each type's words: name, info, size, and for a structure three for each member. Ids start at one.
    entries: Vec<&'a [u8]>,
    strings: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(index * 4..)?.first_chunk()?))
}

fn kind(entry: &[u8]) -> Option<u32> {
    Some(word(entry, 1)? >> 24 & 0x1f)
}

impl<'a> Types<'a> {
    fn index(bytes: &'a [u8]) -> Option<Self> {
        let part = |index| {
            let start = (word(bytes, 1)? + word(bytes, index)?) as usize;
            bytes.get(start..start + word(bytes, index + 1)? as usize)
        };
        let mut rest = part(2)?;
        let mut entries = Vec::new();
        while let Some(info) = word(rest, 1) {
            let items = (info & 0xffff) as usize;
            let trailing_words = match kind(rest)? {
                1 | 14 | 17 => 1,
                3 => 3,
                STRUCT | UNION | 15 | 19 => 3 * items,
                6 | 13 => 2 * items,
                2 | 7..=12 | 16 | 18 => 0,
                // A newer kind of unknown length; the structures wanted here come early.
                _ => break,
            };
            let (entry, after) = rest.split_at_checked(4 * (3 + trailing_words))?;
            entries.push(entry);
            rest = after;
        }
        Some(Self { entries, strings: part(4)? })
    }

    fn is_named(&self, item: &[u8], name: &str) -> bool {
        let text = word(item, 0).and_then(|start| self.strings.get(start as usize..));
        text.and_then(|text| text.strip_prefix(name.as_bytes())).is_some_and(|rest| rest.starts_with(&[0]))
    }

    fn find_struct(&self, name: &str) -> Option<u32> {
        let position =
            self.entries.iter().position(|entry| kind(entry) == Some(STRUCT) && self.is_named(entry, name));
        position.map(|index| index as u32 + 1)
    }

    fn offset(&self, id: u32, path: &[&str]) -> Option<u32> {
        let Some((name, deeper)) = path.split_first() else { return Some(0) };
        let entry = self.entries.get((id as usize).checked_sub(1)?)?;
        if !matches!(kind(entry)?, STRUCT | UNION) {
            return None;
        }
        entry[12..].chunks_exact(12).find_map(|member| {
            let inside = match () {
                () if self.is_named(member, name) => deeper,
                () if self.is_named(member, "") => path,
                () => return None,
            };
            Some((word(member, 2)? & 0xff_ffff) / 8 + self.offset(word(member, 1)?, inside)?)
        })
    }
}
