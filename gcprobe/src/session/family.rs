//! Keeps the set of watched programs in step with the processes as they fork, exec and exit.

use std::{
    collections::HashSet,
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use gcprobe_common::{HOLD_SIGNAL, Site};

use super::{Session, program::Program};
use crate::{
    event::{Event, Identity, Operation},
    probe::wait_until_lifted,
    target::{
        Process,
        descendants::Descendants,
        tracer::{Stop, Tracer},
    },
};

/// The hook fires as a fork begins; the child is there about this much later.
const FORK_TIME: Duration = Duration::from_millis(1);

/// A process in an uninterruptible wait is let go later.
const RELEASE_PATIENCE: Duration = Duration::from_millis(200);

pub struct Family {
    root: i32,
    tracer: Tracer,
    /// `None` unless children are followed.
    descendants: Option<Descendants>,
    /// Cleared while stopped by job control, and when the measuring is over.
    measuring: bool,
    /// Traced processes whose program has gone, and whose stop should come before the next tick.
    awaited: HashSet<i32>,
    /// Slots whose process has forked, and when to sweep their children.
    sweeps: Vec<(u16, Instant)>,
    /// The root's, if it is gcprobe's child and has ended.
    pub exit_status: Option<u8>,
}

impl Family {
    pub fn new(root: i32, follow: bool) -> Self {
        Self {
            root,
            tracer: Tracer::default(),
            descendants: follow.then(Descendants::default),
            measuring: false,
            awaited: HashSet::new(),
            sweeps: Vec::new(),
            exit_status: None,
        }
    }

    /// For a root that is about to exec the command: it will be held there.
    pub fn trace_root(&mut self) -> Result<()> {
        self.measuring = true;
        self.tracer.seize(self.root)
    }

    /// For a root that is running.
    pub fn attach(&mut self, session: &mut Session, root: Process) -> Result<()> {
        self.measuring = true;
        session.watch(root, false).with_context(|| format!("cannot attach to process {}", self.root))?;
        self.descendants = self.descendants.take().map(|_| Descendants::default());
        self.find_children(session, false);
        Ok(())
    }

    /// `None` until its probes are live.
    pub fn root_identity(&self, session: &mut Session) -> Option<Identity> {
        Some(session.program(self.root)?.identity())
    }

    /// Lifts every probe, and lets traced processes go.
    pub fn detach(&mut self, session: &mut Session) -> Result<()> {
        self.measuring = false;
        for program in session.programs.values() {
            session.instruments.kernel.meter(program.slot).may_hold.store(0, Relaxed);
        }
        let pids: Vec<i32> = session.programs.values().map(|program| program.process.pid()).collect();
        pids.into_iter().try_for_each(|pid| session.unwatch(pid))?;
        self.tracer.release_all();
        let deadline = Instant::now() + RELEASE_PATIENCE;
        while self.reap(None).map(|()| !self.tracer.is_idle())? && Instant::now() < deadline {
            thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }

    /// As `detach`, for a run that will go on after a gap.
    pub fn suspend(&mut self, session: &mut Session) -> Result<()> {
        let keys: Vec<_> = session.programs.values().map(|program| program.key).collect();
        self.detach(session)?;
        wait_until_lifted();
        for (key, operation) in
            keys.into_iter().flat_map(|key| Operation::ALL.map(|operation| (key, operation)))
        {
            session.stream().add(key, Event::Coverage { operation, exact: false, armed_ns: 0, out_of_ns: 0 });
        }
        session
            .stream()
            .add_note("The time for which gcprobe was stopped is left out of every figure.".into());
        Ok(())
    }

    /// Attends to the processes that have stopped or exited.
    pub fn reap(&mut self, mut session: Option<&mut Session>) -> Result<()> {
        while let Some((pid, stop)) = self.tracer.next_stop() {
            if let Stop::Exited(status) = stop
                && pid == self.root
            {
                self.exit_status = Some(status);
            }
            match session.as_deref_mut().filter(|_| self.measuring) {
                Some(session) => {
                    let (since, holds_child) =
                        (Instant::now(), pid != self.root && !matches!(stop, Stop::Exited(_)));
                    let is_first = pid == self.root
                        && matches!(stop, Stop::NewProgram)
                        && session.program(pid).is_none();
                    self.attend(session, pid, stop)?;
                    session.children_held += if holds_child { since.elapsed() } else { Duration::ZERO };
                    // The caller must see that the command has begun, or a short one could come and go in this loop.
                    if is_first {
                        break;
                    }
                }
                None if matches!(stop, Stop::HoldSignal) => self.tracer.pass_signal(pid, HOLD_SIGNAL as i32),
                None => self.tracer.resume(pid),
            }
        }
        Ok(())
    }

    fn attend(&mut self, session: &mut Session, pid: i32, stop: Stop) -> Result<()> {
        self.awaited.remove(&pid);
        match stop {
            Stop::Exited(_) => return forget(session, pid),
            Stop::NewProgram => {
                session.unwatch(pid)?;
                watch_or_note(session, pid, false);
            }
            Stop::Exiting => {
                session.drain();
                let Session { programs, instruments, .. } = session;
                if let Some(program) = programs.values_mut().find(|program| program.process.pid() == pid) {
                    program.catch_up(instruments);
                    // Once it is reaped, the kernel no longer tells how much CPU time it used.
                    if program.process.threads().len() == 1 {
                        session.unwatch(pid)?;
                    }
                }
            }
            Stop::HoldSignal => {
                session.drain();
                let Session { programs, instruments, .. } = session;
                let program = programs.values_mut().find(|program| program.process.pid() == pid);
                let flags =
                    |program: &&mut Program| instruments.kernel.meter(program.slot).held.swap(0, Relaxed);
                match (program.as_ref().map_or(0, flags) as u8, program) {
                    (flags, Some(program)) if flags & Site::LAST != 0 => program.catch_up(instruments),
                    (1.., Some(program)) => program.survey_or_note(instruments, false),
                    _ => {
                        self.tracer.pass_signal(pid, HOLD_SIGNAL as i32);
                        return Ok(());
                    }
                }
            }
        }
        if session.program(pid).is_some_and(|program| !program.bears_tracing()) {
            self.tracer.release_on_resume(pid);
        }
        self.allow_holding(session);
        self.tracer.resume(pid);
        Ok(())
    }

    fn allow_holding(&self, session: &mut Session) {
        for program in session.programs.values_mut() {
            program.is_traced = self.tracer.is_tracing(program.process.pid());
            session.instruments.kernel.meter(program.slot).may_hold.store(program.is_traced.into(), Relaxed);
        }
    }

    /// Call this regularly. Says whether the run should go on.
    pub fn tick(&mut self, session: &mut Session) -> Result<bool> {
        let goes_on = session.tick();
        self.reap(Some(session))?;
        self.allow_holding(session);
        let Session { programs, instruments, .. } = &mut *session;
        let mut gone = Vec::new();
        for program in programs.values_mut() {
            if program.process.is_gone() {
                gone.push(program.process.clone());
            } else if !program.is_traced && instruments.kernel.meter(program.slot).held.swap(0, Relaxed) != 0
            {
                // It was let go just as it was to be held.
                program.survey_or_note(instruments, true);
            }
        }
        for process in gone {
            let pid = process.pid();
            if self.tracer.is_tracing(pid) && self.awaited.insert(pid) {
                continue;
            }
            session.unwatch(pid)?;
            if process.has_exited() {
                session.keys.remove(&pid);
            } else {
                watch_or_note(session, pid, true);
            }
        }
        self.find_children(session, true);
        Ok(goes_on)
    }

    /// Deals with the forks that hooks have told of, and says when to call again.
    pub fn attend_to_forks(&mut self, session: &mut Session) -> Option<Instant> {
        let now = Instant::now();
        for program in session.programs.values_mut().filter(|program| program.has_forked) {
            program.has_forked = false;
            // Copying a large process takes longer, so there are later sweeps too.
            for due in [1, 20, 400].map(|factor| now + FORK_TIME * factor) {
                let is_covered = |&(slot, other): &(u16, Instant)| {
                    slot == program.slot && other >= now + (due - now) / 2 && other <= due
                };
                if !self.sweeps.iter().any(is_covered) {
                    self.sweeps.push((program.slot, due));
                }
            }
        }
        let due: HashSet<u16> =
            self.sweeps.extract_if(.., |(_, due)| *due <= now).map(|(slot, _)| slot).collect();
        if self.descendants.is_none() {
            let forkers = due.iter().filter_map(|slot| session.programs.get(slot));
            forkers.for_each(|program| program.sweep_children(&session.instruments));
        } else if !due.is_empty() {
            self.find_children(session, true);
        }
        self.sweeps.iter().map(|&(_, due)| due).min()
    }

    fn find_children(&mut self, session: &mut Session, late: bool) {
        let Some(descendants) = &mut self.descendants else { return };
        let watched: HashSet<i32> = session.programs.values().map(|program| program.process.pid()).collect();
        for pid in descendants.find_new(|pid| watched.contains(&pid)) {
            watch_or_note(session, pid, late);
        }
    }
}

fn forget(session: &mut Session, pid: i32) -> Result<()> {
    session.unwatch(pid)?;
    session.keys.remove(&pid);
    Ok(())
}

/// A process that ends before it can be watched is no fault.
fn watch_or_note(session: &mut Session, pid: i32, late: bool) {
    let Ok(process) = Process::open(pid) else { return };
    if let Err(error) = session.watch(process, late).map(drop)
        && session.program(pid).is_none_or(|program| !program.process.is_gone())
    {
        session.stream().add_note(format!("A process was not measured in full: {error:#}."));
    }
}
