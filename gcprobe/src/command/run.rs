//! One run on a process or a command, from attaching to the end, whichever verb wants it.

use std::{
    io::{self, IsTerminal},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use nix::{
    sys::signal::{Signal, kill, raise},
    unistd::Pid,
};
use tokio::time::{MissedTickBehavior, interval, sleep, sleep_until};

use super::{
    options::RunOptions,
    output::Output,
    readiness::{self, Readiness},
    report::{ensure_apart, start_recorder},
    say,
    signals::{Blocked, Received, Signals},
    start_when::StartWhen,
};
use crate::{
    event::{Identity, RuntimeIdentity},
    probe::requirements,
    profile::{Listener, Probe, Report},
    session::{Family, Session, Settings},
    target::{Process, credentials::Invoker, launch::Launch},
    view::{self, Progress},
};

pub const TICK: Duration = Duration::from_millis(50);
const FILE_POLL: Duration = Duration::from_millis(10);

/// Where a verb's results go, opened before the command is started.
pub trait Destination: Sized {
    /// Whether it has nothing to show of a program that has no garbage collector.
    const NEEDS_COLLECTOR: bool = false;

    /// Whether standard output holds something that the command's own output would spoil.
    fn owns_stdout(&self) -> bool;

    /// Whether a line of progress on the terminal would be in its way.
    fn is_live(&self) -> bool;

    /// Called once the command's process is there, so it may start threads.
    fn listeners(&mut self) -> Result<Vec<Box<dyn Listener>>>;

    fn finish(self, report: &Report) -> Result<()>;
}

/// Returns the exit status.
pub fn run<To: Destination>(
    options: &RunOptions,
    settings: &Settings,
    open: impl FnOnce(Option<&Invoker>) -> Result<To>,
) -> Result<u8> {
    let running = options.pid.map(Process::open).transpose()?;
    if options.pid == Some(std::process::id() as i32) {
        bail!("that is gcprobe's own process id; give the target's");
    }
    requirements::all()?;
    let blocked = Blocked::new()?;
    let invoker = Invoker::find()?;
    let mut destination = open(invoker.as_ref())?;
    let open_recording = |path: &Path| {
        let recording = Output::open_for("--record", path, invoker.as_ref())?;
        ensure_apart(path, options.output.as_deref()).map(|()| recording)
    };
    let recording = options.record.as_deref().map(open_recording).transpose()?;
    let (root, launch) = match running {
        Some(process) => (process, None),
        None => {
            let launch = Launch::prepare(
                &options.command,
                invoker.as_ref(),
                blocked.mask_before,
                destination.owns_stdout(),
            )?;
            (Process::open(launch.pid)?, Some(launch))
        }
    };
    let mut listeners = destination.listeners()?;
    listeners.extend(recording.map(start_recorder).transpose()?);
    let session = Session::start(settings, listeners)?;
    // The line would overwrite what the command prints.
    let shows_progress = !destination.is_live()
        && (launch.is_none() || !io::stdout().is_terminal() && !destination.owns_stdout());
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let run = Run {
            options,
            is_launched: launch.is_some(),
            needs_collector: To::NEEDS_COLLECTOR,
            signals: blocked.listen()?,
            exit: readiness::of(root.exit_signal())?,
            family: Family::new(root.pid(), options.follow || launch.is_some()),
            progress: Progress::default(),
            shows_progress,
            measured: Duration::ZERO,
            since: None,
            root,
        };
        run.run(session, launch, destination).await
    })
}

struct Run<'a> {
    options: &'a RunOptions,
    root: Process,
    is_launched: bool,
    needs_collector: bool,
    signals: Signals,
    exit: Readiness,
    family: Family,
    progress: Progress,
    shows_progress: bool,
    /// Up to `since`, which is `None` while no probe is live.
    measured: Duration,
    since: Option<Instant>,
}

impl Run<'_> {
    async fn run(
        mut self,
        mut session: Session,
        launch: Option<Launch>,
        destination: impl Destination,
    ) -> Result<u8> {
        let is_held = self.is_launched && self.options.start_when.is_none();
        if is_held {
            self.family.trace_root()?;
        }
        launch.map(Launch::start).transpose()?;
        let starts = match self.options.start_when.clone() {
            Some(condition) => self.wait_for(condition).await?,
            None => true,
        };
        if !starts {
            session.introduce(&self.root);
            session.stream().add_note("The text of --start-when had not appeared when the run ended.".into());
        } else {
            if !is_held && !self.attach(&mut session)? && !self.is_launched {
                bail!(
                    "process {} exited before gcprobe could attach; start it with `gcprobe -- CMD`",
                    self.root.pid()
                );
            }
            let result = self.measure(&mut session).await;
            self.progress.clear();
            self.stop_clock();
            result.and(self.family.detach(&mut session))?;
        }
        // A command that could not be run has said so, and there is nothing to report.
        if !starts || !self.measured.is_zero() {
            let (report, listeners) = session.finish(self.measured)?;
            destination.finish(&report).and(listeners)?;
        }
        self.wait_for_command().await
    }

    /// Says whether the text appeared before the run had to end.
    async fn wait_for(&mut self, mut condition: StartWhen) -> Result<bool> {
        say(&format!("waiting for {:?} to appear in {:?}", condition.text, condition.file));
        while !condition.has_appeared()? {
            tokio::select! {
                received = self.signals.next() => if self.obey(received?, None)? { return Ok(false) },
                _ = self.exit.readable() => match self.is_launched {
                    true => return Ok(false),
                    false => bail!("process {} exited before the text appeared; check --start-when", self.root.pid()),
                },
                () = sleep(FILE_POLL) => {}
            }
        }
        Ok(true)
    }

    async fn measure(&mut self, session: &mut Session) -> Result<()> {
        let ring = readiness::of(session.ring_fd())?;
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            if self.since.is_none()
                && let Some(identity) = self.family.root_identity(session)
            {
                if self.measured.is_zero() {
                    self.tell_of(&identity);
                }
                self.since = Some(Instant::now());
            }
            let deadline = self
                .since
                .zip(self.options.duration)
                .map(|(since, whole)| since + whole.saturating_sub(self.measured));
            if self.family.exit_status.is_some()
                || deadline.is_some_and(|deadline| deadline <= Instant::now())
            {
                return Ok(());
            }
            let wake = [deadline, self.family.attend_to_forks(session)].into_iter().flatten().min();
            tokio::select! {
                received = self.signals.next() => if self.obey(received?, Some(session))? { return Ok(()) },
                _ = self.exit.readable() => return Ok(()),
                ready = ring.readable() => {
                    ready?.clear_ready();
                    session.drain();
                }
                _ = ticks.tick() => if !self.tick(session)? { return Ok(()) },
                () = sleep_until(wake.unwrap_or_else(Instant::now).into()), if wake.is_some() => {}
            }
        }
    }

    fn tell_of(&self, Identity { command, pid, runtime }: &Identity) {
        // A command has not loaded its runtime yet.
        if self.is_launched {
            return say(&format!("attached to {command}, pid {pid}"));
        }
        say(&format!("attached to {command} ({}), pid {pid}", view::describe_runtime(runtime)));
        if self.needs_collector && !self.options.follow && *runtime == RuntimeIdentity::native() {
            say("it has no garbage collector that gcprobe knows; waiting for it to load one");
        }
    }

    /// Says whether the run should go on.
    fn tick(&mut self, session: &mut Session) -> Result<bool> {
        let goes_on = self.family.tick(session)?;
        if let Some(since) = self.since {
            let elapsed = self.measured + since.elapsed();
            let probe = Probe::from(session.announce(elapsed));
            if self.shows_progress {
                self.progress.show(elapsed, &session.stream().profile.totals(), probe.cost);
            }
        }
        Ok(goes_on)
    }

    /// Says whether the signal ends the run.
    fn obey(&mut self, received: Received, mut session: Option<&mut Session>) -> Result<bool> {
        match received {
            Received::Child => self.family.reap(session)?,
            Received::End { .. } if !self.is_launched => return Ok(true),
            Received::End { signal, from_terminal } => self.pass_on(signal, from_terminal),
            Received::Suspend { from_terminal } => {
                // Nobody would end a burst while gcprobe is stopped.
                self.progress.clear();
                self.stop_clock();
                session.iter_mut().try_for_each(|session| self.family.suspend(session))?;
                self.pass_on(Signal::SIGTSTP, from_terminal);
                raise(Signal::SIGSTOP)?;
                self.pass_on(Signal::SIGCONT, from_terminal);
                if let Some(session) = session {
                    return self.attach(session).map(|is_alive| !is_alive);
                }
            }
        }
        Ok(false)
    }

    /// Says whether the process was still there. It may be running another program by now.
    fn attach(&mut self, session: &mut Session) -> Result<bool> {
        match Process::open(self.root.pid()) {
            Ok(program) if !self.root.has_exited() => self.family.attach(session, program).map(|()| true),
            _ => Ok(false),
        }
    }

    fn pass_on(&self, signal: Signal, from_terminal: bool) {
        if self.is_launched && !from_terminal && self.family.exit_status.is_none() {
            // Until it is reaped, the id cannot be another process's.
            let _ = kill(Pid::from_raw(self.root.pid()), signal);
        }
    }

    fn stop_clock(&mut self) {
        self.measured += self.since.take().map_or(Duration::ZERO, |since| since.elapsed());
    }

    /// `--duration` ends the measuring, not the command.
    async fn wait_for_command(&mut self) -> Result<u8> {
        self.family.reap(None)?;
        while self.is_launched && self.family.exit_status.is_none() {
            let received = self.signals.next().await?;
            self.obey(received, None)?;
        }
        Ok(self.family.exit_status.unwrap_or(0))
    }
}
