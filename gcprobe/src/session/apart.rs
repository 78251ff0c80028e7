//! Many runs in one session. They share the probes, the budget and the parsed files, and nothing else.

use std::{
    collections::HashMap,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::mpsc::{Receiver, TryRecvError},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use gcprobe_common::SLOTS;
use rustix::event::{Timespec, epoll};

use super::{Family, Session, Settings};
use crate::{
    event::{Elapsed, Event, ProcessKey},
    probe::CALIBRATION_SLOT,
    target::Process,
};

const ANNOUNCEMENT_SPACING: Duration = Duration::from_millis(500);

pub struct Apart {
    session: Session,
    /// It has no root, and only takes inherited breakpoints out of children.
    forks: Family,
    exits: OwnedFd,
    /// By pid.
    runs: HashMap<i32, Run>,
    /// Runs whose last stacks are being named.
    closing: Vec<(ProcessKey, Receiver<()>)>,
    /// What holds for every run.
    notes: Vec<Event>,
    announced: Instant,
}

struct Run {
    key: ProcessKey,
    since: Instant,
    slot: Option<u16>,
    /// Of the programs that the process has left behind.
    earlier_cost_ns: u64,
}

impl Apart {
    pub fn start(settings: &Settings) -> Result<Self> {
        let mut session = Session::start(settings, Vec::new())?;
        Ok(Self {
            notes: session.stream().divert(),
            session,
            forks: Family::new(0, false),
            exits: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            runs: HashMap::new(),
            closing: Vec::new(),
            announced: Instant::now(),
        })
    }

    /// The first is readable when `drain` is due, the second when `gone` is.
    pub fn alarms(&self) -> [BorrowedFd<'_>; 2] {
        [self.session.ring_fd(), self.exits.as_fd()]
    }

    pub fn is_idle(&self) -> bool {
        self.runs.is_empty() && self.closing.is_empty()
    }

    /// Begins a run, or goes on with the one whose program the process has replaced. What could not be
    /// probed is a note of that run, and also the inner error.
    pub fn watch(&mut self, process: Process, late: bool) -> Result<(ProcessKey, Result<()>)> {
        let pid = process.pid();
        ensure!(!self.session.free_slots.is_empty(), "only {} processes can be watched at once", SLOTS - 1);
        let once = epoll::EventFlags::IN | epoll::EventFlags::ONESHOT;
        epoll::add(&self.exits, process.exit_signal(), epoll::EventData::new_u64(0), once)?;
        let key = self.session.introduce(&process);
        self.session.stream().add_all(key, self.notes.clone());
        let mut outcome = self.session.watch(process, late).map(drop);
        let program = self.session.program(pid);
        let slot = program.as_ref().map(|program| program.slot);
        if program.is_some_and(|program| program.process.is_gone() || program.process.has_exited()) {
            outcome = Ok(());
        }
        if let Err(error) = &outcome {
            let note = format!("The process was not measured in full: {error:#}.");
            self.session.stream().add(key, Event::Note(note));
        }
        let run = Run { key, since: Instant::now(), slot, earlier_cost_ns: 0 };
        let run = self.runs.entry(pid).or_insert(run);
        run.slot = slot;
        run.announce(&mut self.session);
        Ok((key, outcome))
    }

    /// The processes whose program has ended, and whether each has exited. The caller is to `end` their runs
    /// or `watch` them again.
    pub fn gone(&mut self) -> Result<Vec<(i32, bool)>> {
        let mut told = [const { std::mem::MaybeUninit::uninit() }; 64];
        while !epoll::wait(&self.exits, &mut told, Some(&Timespec::default()))?.0.is_empty() {}
        let processes = self.session.programs.values().map(|program| program.process.clone());
        let gone: Vec<_> = processes.filter(|process| process.is_gone()).collect();
        gone.iter().try_for_each(|process| self.lift(process.pid()))?;
        Ok(gone.iter().map(|process| (process.pid(), process.has_exited())).collect())
    }

    fn lift(&mut self, pid: i32) -> Result<()> {
        self.session.unwatch(pid)?;
        if let Some(run) = self.runs.get_mut(&pid) {
            run.announce(&mut self.session);
            (run.earlier_cost_ns, run.slot) = (run.cost_ns(&self.session), None);
        }
        Ok(())
    }

    /// A later `tick` says when the run's last event has come.
    pub fn end(&mut self, pid: i32) -> Result<()> {
        self.lift(pid)?;
        self.session.keys.remove(&pid);
        let stacks = &self.session.instruments.stacks;
        self.closing.extend(self.runs.remove(&pid).map(|run| (run.key, stacks.fence())));
        Ok(())
    }

    pub fn drain(&mut self) {
        self.session.drain();
    }

    /// Says when to call again.
    pub fn attend_to_forks(&mut self) -> Option<Instant> {
        self.forks.attend_to_forks(&mut self.session)
    }

    /// Call this regularly unless idle. Gives the runs that have no events to come after the next `events`.
    pub fn tick(&mut self) -> Vec<ProcessKey> {
        let passed = |(_, fence): &mut (_, Receiver<()>)| fence.try_recv() != Err(TryRecvError::Empty);
        let over = self.closing.extract_if(.., passed).map(|(key, _)| key).collect();
        self.session.tick();
        if self.announced.elapsed() >= ANNOUNCEMENT_SPACING {
            self.announced = Instant::now();
            self.runs.values().for_each(|run| run.announce(&mut self.session));
        }
        over
    }

    pub fn events(&mut self) -> Vec<(ProcessKey, Event)> {
        self.session.stream().take_diverted()
    }

    /// Closes the files that no target maps, so that they can be deleted or unmounted.
    pub fn close_unused_files(&mut self) {
        self.session.instruments.close_unused_files();
        // The stacks thread lets go of its own whenever a slot ends.
        self.session.instruments.stacks.end(CALIBRATION_SLOT);
    }
}

impl Run {
    fn cost_ns(&self, session: &Session) -> u64 {
        self.earlier_cost_ns + self.slot.map_or(0, |slot| session.instruments.kernel.meter(slot).spent_ns())
    }

    fn announce(&self, session: &mut Session) {
        let elapsed = Elapsed {
            measured_ns: self.since.elapsed().as_nanos() as u64,
            cost_ns: self.cost_ns(session),
            resolution_ns: session.instruments.calibration.resolution_ns,
        };
        session.stream().add(self.key, Event::Elapsed(elapsed));
    }
}
