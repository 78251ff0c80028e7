//! `gcprobe trace`: a line for each GC event, as it happens.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Sender},
    },
    thread::{self, JoinHandle},
};

use anyhow::{Result, anyhow, bail};

use super::{
    options::TraceOptions,
    output::Output,
    run::{self, Destination},
    say,
};
use crate::{
    event::{Event, ProcessKey},
    profile::{Listener, Report},
    view::{TraceFormat, Tracing},
};

/// Lines that would wait behind this much for a slow reader are left out.
const MOST_QUEUED_BYTES: usize = 16 << 20;

struct Trace<'a> {
    options: &'a TraceOptions,
    output: Option<Output>,
}

/// Returns the exit status.
pub fn run(options: &TraceOptions) -> Result<u8> {
    run::run(&options.run, &options.settings(), |invoker| {
        Ok(Trace { options, output: Some(Output::open(options.run.output.as_deref(), invoker)?) })
    })
}

impl Destination for Trace<'_> {
    const NEEDS_COLLECTOR: bool = true;

    fn owns_stdout(&self) -> bool {
        self.options.format != TraceFormat::Text && self.options.run.output.is_none()
    }

    fn is_live(&self) -> bool {
        self.options.run.output.is_none()
    }

    fn listeners(&mut self) -> Result<Vec<Box<dyn Listener>>> {
        let start = |output| {
            Ok(Box::new(Printer::start(Tracing::new(self.options.format, self.options.tsv.clone()), output)?)
                as _)
        };
        self.output.take().into_iter().map(start).collect()
    }

    fn finish(self, report: &Report) -> Result<()> {
        report.notes.iter().for_each(|note| say(note));
        if report.sections.gc.is_none() && report.notes.is_empty() && self.options.run.pid.is_some() {
            bail!(
                "the process has no garbage collector that gcprobe knows; leave out `trace` to profile its allocator"
            );
        }
        if self.options.format == TraceFormat::Tsv {
            match report.processes.iter().filter(|process| *process.target.runtime == *"ruby").count() {
                0 if self.options.run.pid.is_some() => bail!("only Ruby has a tsv trace; use --format jsonl"),
                0 => say("no Ruby ran, and only Ruby has a tsv trace; use --format jsonl"),
                2.. if !self.options.tsv.pid_column => {
                    say("the rows are of several processes; add --pid-column to tell them apart")
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Writes on a thread of its own, so that a stalled reader holds up nothing else.
struct Printer {
    tracing: Tracing,
    lines: Vec<u8>,
    batches: Sender<Vec<u8>>,
    queued_bytes: Arc<AtomicUsize>,
    left_out: usize,
    writer: JoinHandle<Result<()>>,
}

impl Printer {
    fn start(tracing: Tracing, output: Output) -> Result<Self> {
        let ((batches, inbox), queued_bytes) = (mpsc::channel::<Vec<u8>>(), Arc::new(AtomicUsize::new(0)));
        let queued = queued_bytes.clone();
        let write = move || {
            // An earlier file stays as it is if the run fails before it has begun.
            let Ok(first) = inbox.recv() else { return Ok(()) };
            output.write(|sink| {
                [first].into_iter().chain(inbox).try_for_each(|batch| {
                    sink.write_all(&batch)?;
                    queued.fetch_sub(batch.len(), Relaxed);
                    sink.flush()
                })
            })
        };
        let writer = thread::Builder::new().name("trace".into()).spawn(write)?;
        Ok(Self { tracing, lines: Vec::new(), batches, queued_bytes, left_out: 0, writer })
    }
}

impl Listener for Printer {
    fn hear(&mut self, key: ProcessKey, event: &Event) {
        self.tracing.write(&mut self.lines, key, event);
    }

    fn tick(&mut self) -> bool {
        let lines = std::mem::take(&mut self.lines);
        if self.queued_bytes.load(Relaxed) > MOST_QUEUED_BYTES {
            self.left_out += memchr::memchr_iter(b'\n', &lines).count();
        } else if self.tracing.has_begun() {
            self.queued_bytes.fetch_add(lines.len(), Relaxed);
            let _ = self.batches.send(lines);
        }
        !self.writer.is_finished()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.tick();
        drop(self.batches);
        self.writer
            .join()
            .map_err(|_| anyhow!("the thread that writes lines has died; please report it"))??;
        if self.left_out > 0 {
            say(&format!("{} lines were left out, as their reader fell behind; use --output", self.left_out));
        }
        Ok(())
    }
}
