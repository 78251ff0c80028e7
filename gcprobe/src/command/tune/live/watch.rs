//! One session on the JVM for the whole of `tune`, so that its heap is never out of sight.

use std::{
    cell::RefCell,
    collections::HashMap,
    process::Stdio,
    rc::Rc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{heap::Ceiling, sample::Sample};
use crate::{
    command::tune::{
        host::Host,
        objective::{self, COMMAND_PATIENCE},
    },
    event::{Collection, Event, Pause, ProcessKey},
    profile::Listener,
    recording::{Entry, is_momentary},
    runtime::Wishes,
    session::{Family, Section, Session, Settings},
    target::{Process, monotonic_ns},
};

/// A sample is taken in so many parts, whose differences tell the noise.
pub const SLICES: u32 = 8;
/// Short samples need more than a profile's 99 a second, and both sides of a comparison bear the cost.
const FREQUENCY: u32 = 997;
const BUDGET: f64 = 0.05;
const POLL: Duration = Duration::from_millis(4);
const TICK: Duration = Duration::from_millis(50);
/// For the last stacks of a sample to be named.
const LAG: Duration = Duration::from_millis(200);
/// The JIT has settled when its threads are busy for under a tenth of such a time.
const QUIET: Duration = Duration::from_millis(300);
const LONGEST_SETTLING: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Heard {
    /// Facts that hold for every sample.
    standing: Vec<Entry>,
    /// `None` between samples.
    recent: Option<Vec<Entry>>,
    /// Bytes in use after the last collection, and the most since they were last looked at.
    heap: Option<u64>,
    unseen_peak: u64,
}

struct Ear(Rc<RefCell<Heard>>);

pub fn heap_after(event: &Event) -> Option<u64> {
    match event {
        Event::Pause(Pause { heap, .. }) | Event::Collection(Collection { heap, .. }) => {
            Some(heap.as_ref()?.after)
        }
        _ => None,
    }
}

impl Listener for Ear {
    fn hear(&mut self, key: ProcessKey, event: &Event) {
        let heard = &mut *self.0.borrow_mut();
        if let Some(bytes) = heap_after(event) {
            (heard.heap, heard.unseen_peak) = (Some(bytes), heard.unseen_peak.max(bytes));
        }
        let is_passing = is_momentary(event) || matches!(event, Event::Elapsed(_) | Event::Thread { .. });
        let list = if is_passing { heard.recent.as_mut() } else { Some(&mut heard.standing) };
        list.into_iter().for_each(|list| list.extend(Entry::heard(key, event)));
    }

    fn tick(&mut self) -> bool {
        true
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

pub struct Watch<'a> {
    host: &'a Host,
    process: Process,
    session: Session,
    family: Family,
    heard: Rc<RefCell<Heard>>,
    began: Instant,
    ticked: Instant,
    /// While there is one, waiting fails as soon as the heap passes it.
    pub ceiling: Option<Ceiling>,
}

impl<'a> Watch<'a> {
    pub fn start(pid: i32, host: &'a Host, with_allocations: bool) -> Result<Self> {
        let settings = Settings {
            sections: [Section::Cpu, Section::Gc]
                .into_iter()
                .chain(with_allocations.then_some(Section::Alloc))
                .collect(),
            wishes: Wishes { pauses: true, allocations: with_allocations, ..Wishes::default() },
            budget: Some(BUDGET),
            frequency: Some(FREQUENCY),
            budget_outranks_frequency: true,
            by_address: false,
            details: false,
        };
        let heard = Rc::<RefCell<Heard>>::default();
        let (mut session, mut family) =
            (Session::start(&settings, vec![Box::new(Ear(heard.clone()))])?, Family::new(pid, false));
        family.attach(&mut session, Process::open(pid)?)?;
        let (process, now) = (Process::open(pid)?, Instant::now());
        Ok(Self { host, process, session, family, heard, began: now, ticked: now, ceiling: None })
    }

    pub fn heap(&self) -> Option<u64> {
        self.heard.borrow().heap
    }

    /// Takes in what has happened, and fails if the run cannot go on.
    pub fn attend(&mut self) -> Result<()> {
        self.session.drain();
        if self.ticked.elapsed() >= TICK {
            self.ticked = Instant::now();
            self.session.announce(self.began.elapsed());
            self.session.tick();
        }
        self.host.check()?;
        ensure!(!self.process.is_gone(), "process {} has exited", self.process.pid());
        let peak = std::mem::take(&mut self.heard.borrow_mut().unseen_peak);
        self.ceiling.map_or(Ok(()), |ceiling| ceiling.check(peak))
    }

    fn wait(&mut self, time: Duration) -> Result<()> {
        let deadline = Instant::now() + time;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            thread::sleep(left.min(POLL));
            self.attend()?;
        }
        Ok(())
    }

    /// Waits for at least this long, and until the JIT has recompiled what a change has thrown away.
    pub fn settle(&mut self, least: Duration) -> Result<()> {
        let deadline = Instant::now() + least + LONGEST_SETTLING;
        self.wait(least.saturating_sub(QUIET))?;
        loop {
            let before = self.busy_ns();
            self.wait(QUIET)?;
            let is_compiler = |thread: &i32| self.process.thread_name(*thread).contains("CompilerThre");
            let compiling_ns: u64 = (self.busy_since(&before).into_iter())
                .filter_map(|(thread, ns)| (ns > 0 && is_compiler(&thread)).then_some(ns))
                .sum();
            if Duration::from_nanos(compiling_ns) < QUIET / 10 || Instant::now() > deadline {
                return Ok(());
            }
        }
    }

    fn busy_ns(&self) -> HashMap<i32, u64> {
        let busy = |thread| Some((thread, self.process.thread_busy_ns(thread)?));
        self.process.threads().into_iter().filter_map(busy).collect()
    }

    fn busy_since(&self, before: &HashMap<i32, u64>) -> HashMap<i32, u64> {
        let since =
            |(thread, ns): (i32, u64)| (thread, ns.saturating_sub(*before.get(&thread).unwrap_or(&0)));
        self.busy_ns().into_iter().map(since).collect()
    }

    /// The objective's command runs once in each slice, which lasts until it has ended: it may be the load.
    pub fn sample(&mut self, duration: Duration, command: Option<&str>) -> Result<Sample> {
        self.heard.borrow_mut().recent = Some(Vec::new());
        let mut sample = Sample::starting(monotonic_ns());
        for _ in 0..SLICES {
            let (busy, end) = (self.busy_ns(), Instant::now() + duration / SLICES);
            sample.readings.extend(command.map(|script| self.read(script, end)).transpose()?);
            self.wait(end.saturating_duration_since(Instant::now()))?;
            sample.end_slice(monotonic_ns(), self.busy_since(&busy));
        }
        self.wait(LAG)?;
        let heard = &mut *self.heard.borrow_mut();
        sample.entries =
            heard.standing.iter().cloned().chain(heard.recent.take().into_iter().flatten()).collect();
        Ok(sample)
    }

    fn read(&mut self, script: &str, end: Instant) -> Result<f64> {
        let mut command = objective::shell(script, Stdio::null());
        command.env("GCPROBE_PID", self.process.pid().to_string());
        let mut job = self.host.start(command)?;
        loop {
            if let Some(status) = job.wait(POLL)? {
                return objective::reading(&job, status);
            }
            // The change must not stay in force while the command takes its time to end.
            self.attend().inspect_err(|_| job.kill())?;
            ensure!(
                Instant::now() < end + COMMAND_PATIENCE,
                "the objective's command does not end; make it print and exit"
            );
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let _ = self.family.detach(&mut self.session);
    }
}
