//! Writes a run's events as they come, on a thread of its own, so that a slow disk holds up nothing else.

use std::{
    io::{self, Write},
    mem::take,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};

use super::{Entry, blocks::BlockWriter, is_momentary, wire::Dictionary};
use crate::{
    event::{Event, ProcessKey},
    profile::Listener,
};

/// About what a `kill -9` loses.
const WRITE_SPACING: Duration = Duration::from_millis(400);
const BLOCK_BYTES: usize = 1 << 20;
/// Events that would wait behind this many are counted as lost.
const MOST_QUEUED: usize = 100_000;

type Writer = (Sender<Vec<Entry>>, JoinHandle<Result<()>>);

pub struct Recorder {
    batch: Vec<Entry>,
    sent: Option<Instant>,
    left_out: u64,
    queued: Arc<AtomicUsize>,
    writer: Option<Writer>,
}

/// The entries of a run, from its first to its last.
pub struct Tape {
    first: Vec<Entry>,
    rest: Receiver<Vec<Entry>>,
    queued: Arc<AtomicUsize>,
}

impl Tape {
    /// Returns when the run is over, or a write has failed.
    pub fn write_to(self, sink: impl Write) -> io::Result<()> {
        let (mut blocks, mut dictionary) = (BlockWriter::start(sink)?, Dictionary::default());
        for batch in [self.first].into_iter().chain(self.rest) {
            let length = batch.len();
            for (index, entry) in batch.into_iter().enumerate() {
                dictionary.add(entry);
                if dictionary.block.len() >= BLOCK_BYTES || index + 1 == length {
                    blocks.write(&take(&mut dictionary.block))?;
                }
            }
            self.queued.fetch_sub(length, Relaxed);
        }
        Ok(())
    }
}

impl Recorder {
    /// `keep` is called on the writing thread, and not at all if the run fails before it has begun. When it
    /// fails the run goes on, and `finish` gives the error.
    pub fn start(keep: impl FnOnce(Tape) -> Result<()> + Send + 'static) -> io::Result<Self> {
        let ((batches, rest), queued) = (mpsc::channel(), Arc::<AtomicUsize>::default());
        let shared = queued.clone();
        let write = move || rest.recv().map_or(Ok(()), |first| keep(Tape { first, rest, queued: shared }));
        let writer = Some((batches, thread::Builder::new().name("recorder".into()).spawn(write)?));
        Ok(Self { batch: Vec::new(), sent: None, left_out: 0, queued, writer })
    }

    fn send(&mut self, last: Option<Entry>) {
        if self.left_out > 0 {
            let note = "The recording lacks events, as its disk was too slow; record to a faster one.";
            let events = [Event::Lost(take(&mut self.left_out)), Event::Note(note.into())];
            self.batch.extend(events.map(|event| Entry::Event(ProcessKey(0), event)));
        }
        self.batch.extend(last);
        self.queued.fetch_add(self.batch.len(), Relaxed);
        self.sent = Some(Instant::now());
        if let Some((batches, _)) = &self.writer {
            let _ = batches.send(take(&mut self.batch));
        }
    }

    fn join(&mut self) -> Result<()> {
        let Some((batches, writer)) = self.writer.take() else { return Ok(()) };
        drop(batches);
        writer
            .join()
            .map_err(|_| anyhow!("the thread that writes the recording has died; please report it"))?
    }
}

impl Listener for Recorder {
    fn hear(&mut self, key: ProcessKey, event: &Event) {
        if self.queued.load(Relaxed) > MOST_QUEUED && is_momentary(event) {
            self.left_out += 1;
        } else {
            self.batch.extend(Entry::heard(key, event));
        }
    }

    fn tick(&mut self) -> bool {
        let is_due = match self.sent {
            Some(sent) => sent.elapsed() >= WRITE_SPACING || self.batch.len() > MOST_QUEUED / 10,
            None => self.batch.iter().any(|entry| matches!(entry, Entry::Event(_, Event::Elapsed(_)))),
        };
        if is_due {
            self.send(None);
        }
        true
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.send(Some(Entry::End));
        self.join()
    }
}

/// A run that fails leaves what it had heard, as one that was cut short.
impl Drop for Recorder {
    fn drop(&mut self) {
        if self.sent.is_some() {
            self.send(None);
        }
        let _ = self.join();
    }
}
