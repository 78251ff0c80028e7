//! A run's events in a file, and the same profile from them later. `docs/recordings.md` has the format.

mod blocks;
mod cut;
mod numbering;
mod recent;
mod recorder;
mod replay;
mod schema;
#[cfg(test)]
mod tests;
mod wire;

use std::{
    fs::File,
    io::{BufReader, Read},
    mem,
    panic::resume_unwind,
    path::Path,
    sync::mpsc,
    thread,
};

use anyhow::{Context, Result, bail, ensure};
pub use blocks::is_recording;
pub use cut::{Cut, Threads, is_momentary};
use minicbor::Decoder;
pub use recent::{Recent, Snapshot};
pub use recorder::Recorder;
pub use replay::Replay;

use self::{
    blocks::Blocks,
    wire::{Glossary, Item, Wire},
};
use crate::{
    event::{Event, ProcessKey},
    target::monotonic_ns,
};

const BATCH: usize = 768;

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Event(ProcessKey, Event),
    /// Dates the events after it that have no time of their own.
    Clock(u64),
    /// The run ended in order.
    End,
}

impl Entry {
    /// For an event that has just happened.
    pub fn heard(key: ProcessKey, event: &Event) -> impl Iterator<Item = Self> {
        let ends_now = matches!(event, Event::Elapsed(_) | Event::Watched { .. });
        ends_now.then(|| Self::Clock(monotonic_ns())).into_iter().chain([Self::Event(key, event.clone())])
    }
}

/// Hands on each entry of a recording. Without `with_places`, equal stacks are one `Arc`, which is quicker.
pub fn read(path: &Path, with_places: bool, mut take: impl FnMut(Entry)) -> Result<()> {
    let file = File::open(path).with_context(|| format!("cannot open the recording {path:?}"))?;
    let (sender, batches) = mpsc::sync_channel(4);
    // Decoding takes as long as what is done with the entries.
    let decode = move || {
        let mut batch = Vec::with_capacity(BATCH);
        let outcome = read_from(BufReader::new(file), with_places, |entry| {
            batch.push(entry);
            if batch.len() == BATCH {
                let _ = sender.send(mem::replace(&mut batch, Vec::with_capacity(BATCH)));
            }
        });
        let _ = sender.send(batch);
        outcome
    };
    thread::scope(|scope| {
        let decoder = thread::Builder::new().name("decode".into()).spawn_scoped(scope, decode)?;
        batches.into_iter().flatten().for_each(&mut take);
        decoder.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
    .with_context(|| format!("cannot read {path:?}"))
}

fn read_from(source: impl Read, with_places: bool, mut take: impl FnMut(Entry)) -> Result<()> {
    let (mut blocks, mut glossary) = (Blocks::open(source)?, Glossary::new(with_places));
    let (mut entries, mut unknown, mut has_ended) = (0_u64, 0_u64, false);
    while let Some(block) = blocks.next()? {
        let mut input = Decoder::new(block);
        while input.position() < block.len() {
            let start = input.position();
            let decoded = match Item::read(&mut input, &glossary) {
                Err(error) if error.is_unknown_variant() => {
                    unknown += 1;
                    input.set_position(start);
                    input.skip().map(|()| None)
                }
                item => item.and_then(|item| glossary.take_in(item)),
            };
            match decoded {
                Ok(None) => {}
                Ok(Some(_)) if has_ended => bail!(blocks.damaged("entries follow the run's end")),
                Ok(Some(entry)) => {
                    (entries, has_ended) = (entries + 1, matches!(entry, Entry::End));
                    take(entry);
                }
                Err(error) => bail!(blocks.damaged(error)),
            }
        }
    }
    ensure!(entries > 0, "it ends before its first event; record the run again");
    if unknown > 0 {
        let note = format!("{unknown} events of a newer gcprobe were left out; upgrade to see them.");
        take(Entry::Event(ProcessKey(0), Event::Note(note)));
    }
    Ok(())
}
