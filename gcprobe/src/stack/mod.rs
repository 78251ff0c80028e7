//! From a copy of a stack to named frames, on a thread of its own.

mod blame;
mod demangle;
mod endless;
mod jit;
mod perf_map;
mod process;
mod splice;
mod symbol_file;
mod symbols;
#[cfg(test)]
mod tests;
mod unwind_x86_64;
mod walking;

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

pub use process::Layout;

use self::{process::ProcessStacks, symbols::Symbols, unwind_x86_64::UnwindTables};
use crate::{
    event::{Event, ProcessKey},
    runtime::Lookup,
    target::Process,
};

/// Samples that would wait behind this much stack are counted as lost.
const MOST_QUEUED_BYTES: usize = 16 << 20;
/// So are those that have waited this long. A target can make each costly, and a run must still end.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// A process may be held for as long as [`Stacks::settle`] waits.
const SETTLING_PATIENCE: Duration = Duration::from_millis(500);

enum Work {
    Begin(u16, ProcessKey, Arc<Process>),
    Layout(u16, Layout),
    Lookup(u16, Lookup, Instant),
    Tick,
    Settle(Sender<()>),
    End(u16),
}

pub struct Stacks {
    work: Sender<Work>,
    queued_bytes: Arc<AtomicUsize>,
    events: Receiver<(ProcessKey, Event)>,
    thread: JoinHandle<()>,
}

impl Stacks {
    pub fn start() -> io::Result<Self> {
        let ((work, inbox), (outbox, events)) = (mpsc::channel(), mpsc::channel());
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let queued = queued_bytes.clone();
        let thread =
            thread::Builder::new().name("stacks".into()).spawn(move || run(&inbox, &queued, &outbox))?;
        Ok(Self { work, queued_bytes, events, thread })
    }

    fn send(&self, work: Work) {
        // A dead thread is reported by `finish`.
        let _ = self.work.send(work);
    }

    pub fn begin(&self, slot: u16, key: ProcessKey, process: Arc<Process>) {
        self.send(Work::Begin(slot, key, process));
    }

    /// Holds for the samples that follow.
    pub fn set_layout(&self, slot: u16, layout: Layout) {
        self.send(Work::Layout(slot, layout));
    }

    /// Says whether there was room.
    pub fn look_up(&self, slot: u16, lookup: Lookup) -> bool {
        // A class's lookup is small, and may stand for seconds of allocation.
        let reserve = if matches!(lookup, Lookup::Class { .. }) { MOST_QUEUED_BYTES / 4 } else { 0 };
        let has_room = self.queued_bytes.load(Relaxed) < MOST_QUEUED_BYTES + reserve;
        if has_room {
            self.queued_bytes.fetch_add(size(&lookup), Relaxed);
            self.send(Work::Lookup(slot, lookup, Instant::now()));
        }
        has_room
    }

    /// Call this regularly, after adding all samples taken so far.
    pub fn tick(&self) -> impl Iterator<Item = (ProcessKey, Event)> {
        self.send(Work::Tick);
        self.events.try_iter()
    }

    /// Waits until the lookups so far are done.
    pub fn settle(&self) {
        let _ = self.fence().recv_timeout(SETTLING_PATIENCE);
    }

    /// Disconnects when the work so far is done.
    pub fn fence(&self) -> Receiver<()> {
        let (done, waiting) = mpsc::channel();
        self.send(Work::Settle(done));
        waiting
    }

    pub fn end(&self, slot: u16) {
        self.send(Work::End(slot));
    }

    pub fn finish(self) -> anyhow::Result<impl Iterator<Item = (ProcessKey, Event)>> {
        drop(self.work);
        anyhow::ensure!(
            self.thread.join().is_ok(),
            "the thread that names stacks has died; please report it"
        );
        Ok(self.events.into_iter())
    }
}

fn size(lookup: &Lookup) -> usize {
    size_of::<Work>() + if let Lookup::Stack(stack, ..) = lookup { stack.size() } else { 0 }
}

fn run(inbox: &Receiver<Work>, queued_bytes: &AtomicUsize, outbox: &Sender<(ProcessKey, Event)>) {
    let mut processes: HashMap<u16, (ProcessKey, ProcessStacks)> = HashMap::new();
    let (mut symbols, mut tables) = (Symbols::default(), UnwindTables::default());
    let mut events = Vec::new();
    let publish = |key: ProcessKey, events: &mut Vec<Event>| {
        events.drain(..).for_each(|event| drop(outbox.send((key, event))))
    };
    for work in inbox {
        match work {
            Work::Begin(slot, key, process) => {
                drop(processes.insert(slot, (key, ProcessStacks::new(process))))
            }
            Work::Layout(slot, layout) => {
                processes.entry(slot).and_modify(|(_, stacks)| stacks.set_layout(layout));
            }
            Work::Lookup(slot, lookup, queued) => {
                queued_bytes.fetch_sub(size(&lookup), Relaxed);
                if let Some((key, stacks)) = processes.get_mut(&slot) {
                    if queued.elapsed() < LONGEST_WAIT {
                        stacks.look_up(lookup, &mut tables, &mut symbols, &mut events);
                    } else {
                        events.push(Event::Lost(1));
                    }
                    publish(*key, &mut events);
                }
            }
            Work::Tick => {
                for (key, stacks) in processes.values_mut() {
                    stacks.tick(&mut events);
                    publish(*key, &mut events);
                }
            }
            Work::Settle(done) => drop(done),
            Work::End(slot) => {
                if let Some((key, stacks)) = processes.remove(&slot) {
                    stacks.finish(&mut events);
                    publish(key, &mut events);
                }
                symbols.forget_unused();
                tables.forget_unused();
            }
        }
    }
}
