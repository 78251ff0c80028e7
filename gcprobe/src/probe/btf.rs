//! Offsets in the running kernel's structures.
//!
//! aya parses all of the kernel's BTF, which takes longer than the rest of attaching; this only indexes it.

use std::{fs::File, os::unix::fs::FileExt};

use anyhow::{Context, Result};
use gcprobe_common::TaskLayout;

pub const PATH: &str = "/sys/kernel/btf/vmlinux";
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const DEEPEST_NESTING: usize = 8;

/// The kernel hands the file out a page at a time, and what is wanted comes early in both of its parts.
const FIRST_TRY_BYTES: u32 = 256 << 10;

pub fn task_layout() -> Result<TaskLayout> {
    let file = File::open(PATH).with_context(|| format!("cannot open {PATH}"))?;
    let read = |offset: u32, length: u32| {
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, offset.into()).ok().map(|()| bytes)
    };
    let layout = |most: u32| {
        let header = read(0, 24)?;
        let part = |index| {
            read(word(&header, 1)?.checked_add(word(&header, index)?)?, word(&header, index + 1)?.min(most))
        };
        let (entries, strings) = (part(2)?, part(4)?);
        let types = Types::index(&entries, &strings);
        let (task, mm) = (types.find_struct("task_struct")?, types.find_struct("mm_struct")?);
        Some(TaskLayout {
            run_delay: types.offset(task, &["sched_info", "run_delay"]).unwrap_or(0),
            fs_base: types.offset(task, &["thread", "fsbase"])?,
            mm: types.offset(task, &["mm"])?,
            mm_start_stack: types.offset(mm, &["start_stack"])?,
            event_attr: types.offset(types.find_struct("perf_event")?, &["attr"])?,
            blocked_signals: types.offset(task, &["blocked"])?,
        })
    };
    (layout(FIRST_TRY_BYTES).filter(|layout| layout.run_delay != 0).or_else(|| layout(u32::MAX)))
        .with_context(|| format!("{PATH} does not describe tasks as gcprobe expects; please report it"))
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
    fn index(mut rest: &'a [u8], strings: &'a [u8]) -> Self {
        let next = || {
            let items = (word(rest, 1)? & 0xffff) as usize;
            let trailing_words = match kind(rest)? {
                1 | 14 | 17 => 1,
                3 => 3,
                STRUCT | UNION | 15 | 19 => 3 * items,
                6 | 13 => 2 * items,
                2 | 7..=12 | 16 | 18 => 0,
                // A newer kind, of unknown length.
                _ => return None,
            };
            rest.split_off(..4 * (3 + trailing_words))
        };
        Self { entries: std::iter::from_fn(next).collect(), strings }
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
        self.offset_within(id, path, DEEPEST_NESTING)
    }

    fn offset_within(&self, id: u32, path: &[&str], depth: usize) -> Option<u32> {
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
            Some(
                (word(member, 2)? & 0xff_ffff) / 8
                    + self.offset_within(word(member, 1)?, inside, depth.checked_sub(1)?)?,
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    #[test]
    fn fuzz_btf() {
        let whole = std::fs::read(PATH).unwrap();
        let part = |index| &whole[(word(&whole, 1).unwrap() + word(&whole, index).unwrap()) as usize..];
        fuzz::run("BTF", 200, |random| {
            let mut entries = part(2)[..FIRST_TRY_BYTES as usize].to_vec();
            let spacing = 1 << random.u32(6..14);
            fuzz::mutate(random, &mut entries, spacing);
            let types = Types::index(&entries, part(4));
            (1..=types.entries.len() as u32).filter_map(|id| types.offset(id, &["next"])).count() > 0
        });
    }
}
