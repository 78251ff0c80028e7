//! `gcprobe top`: the last seconds of a run, on the whole terminal.

use std::{
    io::{self, IsTerminal},
    mem::take,
    sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use ratatui::crossterm::event as keyboard;

use super::{
    misuse,
    options::{RunOptions, parse_duration},
    output::Output,
    run::{self, Destination},
    say,
};
use crate::{
    event::{Event, ProcessKey},
    profile::{Listener, Report},
    recording::{Entry, Recent, is_momentary},
    session::Section,
    view::{Screen, View, is_in_background},
};

const KEY_POLL: Duration = Duration::from_millis(30);
const REFRESH: Duration = Duration::from_millis(500);
/// While the terminal takes nothing, events past these many are left out.
const MOST_WAITING: usize = 100_000;

#[derive(Args)]
#[command(
    override_usage = "gcprobe top --pid <PID> [OPTIONS]",
    mut_arg("command", |command| command.hide(true)),
    mut_arg("output", |output| output.help("Write the whole run's text report here at the end"))
)]
pub struct TopOptions {
    #[command(flatten)]
    run: RunOptions,

    /// Show this much of the recent past
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    window: Duration,

    /// What to measure
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "cpu,gc,alloc")]
    collect: Vec<Section>,
}

struct Top {
    window: Duration,
    output: Option<Output>,
}

/// Returns the exit status.
pub fn run(options: &TopOptions) -> Result<u8> {
    if !options.run.command.is_empty() {
        misuse("top needs the terminal to itself; start the command elsewhere and give its --pid");
    }
    if !(1..=300).contains(&options.window.as_secs()) {
        misuse("give a --window from 1s to 5m; for a longer time use --record");
    }
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "top needs a terminal; leave out `top` for a report, or use `gcprobe trace` for lines"
    );
    run::run(&options.run, &options.run.collecting(&options.collect), |invoker| {
        let output = options.run.output.as_deref().map(|path| Output::open(Some(path), invoker));
        Ok(Top { window: options.window, output: output.transpose()? })
    })
}

impl Destination for Top {
    fn owns_stdout(&self) -> bool {
        true
    }

    fn is_live(&self) -> bool {
        true
    }

    fn listeners(&mut self) -> Result<Vec<Box<dyn Listener>>> {
        let (window, (batches, inbox)) = (self.window, mpsc::sync_channel(4));
        let painter = thread::Builder::new().name("top".into()).spawn(move || show(window, &inbox))?;
        Ok(vec![Box::new(Feed { batch: Vec::new(), left_out: 0, painter: Some((batches, painter)) })])
    }

    fn finish(self, report: &Report) -> Result<()> {
        report.notes.iter().for_each(|note| say(note));
        self.output.map_or(Ok(()), |output| output.write_report(&View::text(), report))
    }
}

type Painter = (SyncSender<Vec<Entry>>, JoinHandle<io::Result<()>>);

/// Hands events to the thread that draws, so that a stalled terminal holds up nothing else.
struct Feed {
    batch: Vec<Entry>,
    left_out: u64,
    painter: Option<Painter>,
}

impl Feed {
    fn join(&mut self) -> Result<()> {
        let Some((batches, painter)) = self.painter.take() else { return Ok(()) };
        drop(batches);
        // A hang-up in the middle of a look for keys makes that look endless.
        if !io::stdout().is_terminal() {
            return Ok(());
        }
        let shown =
            painter.join().map_err(|_| anyhow!("the thread that draws has died; please report it"))?;
        shown.context("cannot use the terminal")
    }
}

impl Listener for Feed {
    fn hear(&mut self, key: ProcessKey, event: &Event) {
        if self.batch.len() < MOST_WAITING || !is_momentary(event) {
            self.batch.extend(Entry::heard(key, event));
        } else {
            self.left_out += 1;
        }
    }

    fn tick(&mut self) -> bool {
        let Some((batches, painter)) = &self.painter else { return false };
        if self.left_out > 0 {
            self.batch.push(Entry::Event(ProcessKey(0), Event::Lost(take(&mut self.left_out))));
        }
        if let Err(TrySendError::Full(batch)) = batches.try_send(take(&mut self.batch)) {
            self.batch = batch;
        }
        !painter.is_finished() && io::stdout().is_terminal()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.join()
    }
}

/// The terminal is given back before an error is printed.
impl Drop for Feed {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

fn show(window: Duration, batches: &Receiver<Vec<Entry>>) -> io::Result<()> {
    let mut recent = Recent::new(window);
    // Until the probes are live, messages go to the ordinary screen.
    while recent.measured_ns() == 0 {
        let Ok(batch) = batches.recv() else { return Ok(()) };
        recent.extend(batch);
    }
    let shown = ratatui::try_init().and_then(|mut terminal| {
        let shown = attend(&mut terminal, recent, batches);
        if !io::stdout().is_terminal() {
            // It has hung up, and dropping it would panic on saying so.
            std::mem::forget(terminal);
        }
        shown
    });
    let restored = ratatui::try_restore();
    if io::stdout().is_terminal() { shown.and(restored) } else { Ok(()) }
}

fn attend(
    terminal: &mut ratatui::DefaultTerminal,
    mut recent: Recent,
    batches: &Receiver<Vec<Entry>>,
) -> io::Result<()> {
    let (mut screen, mut snapshot, mut due) = (Screen::default(), recent.snapshot(), Instant::now());
    while io::stdin().is_terminal() {
        let mut is_stale = Instant::now() >= due;
        if is_stale {
            let start = Instant::now();
            snapshot = if screen.is_frozen { snapshot } else { recent.snapshot() };
            // A long window is summed less often, so that this takes a twentieth of a core at most.
            due = start + REFRESH.max(20 * start.elapsed());
        }
        // Reading from the background would stop gcprobe while its probes are armed.
        while !is_in_background(io::stdin()) && keyboard::poll(Duration::ZERO)? {
            is_stale = true;
            if keyboard::read()?.as_key_press_event().is_some_and(|key| !screen.press(key)) {
                return Ok(());
            }
        }
        if is_stale {
            terminal.draw(|frame| screen.draw(frame, &snapshot))?;
        }
        match batches.recv_timeout(KEY_POLL) {
            Ok(batch) => recent.extend(batch),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(())
}
