//! `gcprobe daemon`: watches the selected processes, keeps their runs, and serves them and the metrics.

mod audience;
mod config;
mod finder;
mod http;
mod keeper;
mod log;
mod metrics;
mod pages;
mod run;
mod store;
mod targets;
mod watch;

use std::{
    collections::BTreeMap,
    net::TcpListener,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use clap::Args;
use nix::sys::signal::Signal;
use sd_notify::NotifyState;
use tokio::time::{Interval, MissedTickBehavior, interval, sleep, sleep_until};

use self::{
    config::Config,
    finder::Finder,
    metrics::Metrics,
    store::{RunId, Store},
    targets::Targets,
};
use super::{
    readiness,
    run::TICK,
    signals::{Blocked, Received, Signals},
};
use crate::{probe::requirements, view::count};

const SPLIT_SPACING: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(5);
const TIDYING_SPACING: Duration = Duration::from_secs(30);
/// Records wait while processes are looked at, so that is done for this long at a time.
const LOOKING_TURN: Duration = Duration::from_millis(5);
/// For the last stacks to be named.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct DaemonOptions {
    /// The configuration, which SIGHUP reads again
    #[arg(long, short, value_name = "FILE", default_value = "/etc/gcprobe/config.toml")]
    config: PathBuf,

    /// Only say whether the configuration is valid; needs no root
    #[arg(long)]
    check: bool,
}

/// What the threads that watch, save and serve have in common.
struct Shared {
    config: Mutex<Arc<Config>>,
    store: Arc<Store>,
    metrics: Metrics,
    /// With the program that each is of.
    open_runs: Mutex<BTreeMap<RunId, Option<String>>>,
    heartbeat: Mutex<Instant>,
}

impl Shared {
    fn config(&self) -> Arc<Config> {
        locked(&self.config).clone()
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the exit status.
pub fn run(options: &DaemonOptions) -> Result<u8> {
    let config = Config::read(&options.config, None)?;
    if options.check {
        log::info(&format!("{} is valid, with {}", options.config.display(), describe_watches(&config)));
        return Ok(0);
    }
    requirements::all()?;
    let blocked = Blocked::new()?.with(Signal::SIGHUP)?;
    let listen = config.fixed.listen;
    let listener = TcpListener::bind(listen)
        .with_context(|| format!("cannot listen on {listen} (set another `listen`)"))?;
    let shared = Arc::new(Shared {
        store: Arc::new(Store::open(&config.fixed.state_dir)?),
        config: Mutex::new(Arc::new(config)),
        metrics: Metrics::new()?,
        open_runs: Mutex::default(),
        heartbeat: Mutex::new(Instant::now()),
    });
    let targets = Targets::start(shared.clone())?;
    let address = listener.local_addr()?;
    http::start(listener, shared.clone())?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (signals, finder) = (blocked.listen()?, Finder::start());
        log::info(&format!("listening on http://{address}/, with {}", describe_watches(&shared.config())));
        notify(&[NotifyState::Ready]);
        let mut daemon = Daemon { path: &options.config, shared, targets, finder };
        let served = daemon.serve(&signals).await;
        notify(&[NotifyState::Stopping]);
        let stopped = daemon.stop().await;
        daemon.targets.finish();
        served.and(stopped).map(|()| 0)
    })
}

struct Daemon<'a> {
    path: &'a Path,
    shared: Arc<Shared>,
    targets: Targets,
    finder: Finder,
}

impl Daemon<'_> {
    async fn serve(&mut self, signals: &Signals) -> Result<()> {
        let [records, exits] = self.targets.probes.alarms().map(readiness::of);
        let (records, exits) = (records?, exits?);
        let heartbeat = sd_notify::watchdog_enabled().map_or(HEARTBEAT, |limit| HEARTBEAT.min(limit / 3));
        let [mut ticks, mut splits, mut beats, mut tidyings] =
            [TICK, SPLIT_SPACING, heartbeat, TIDYING_SPACING].map(every);
        loop {
            self.look_at_due_processes()?;
            let is_busy = !self.targets.probes.is_idle();
            let next_look = self.finder.next_due();
            let wake = self.targets.probes.attend_to_forks().map_or(next_look, |sweep| sweep.min(next_look));
            tokio::select! {
                received = signals.next() => match received? {
                    Received::End { signal: Signal::SIGHUP, .. } => self.reload()?,
                    Received::End { signal: Signal::SIGINT | Signal::SIGTERM | Signal::SIGQUIT, .. } => return Ok(()),
                    // Stopping would leave probes armed with nobody to end their bursts.
                    _ => {}
                },
                () = self.finder.listen() => {}
                ready = records.readable() => {
                    ready?.clear_ready();
                    self.targets.probes.drain();
                    self.targets.deliver();
                }
                ready = exits.readable() => {
                    ready?.clear_ready();
                    self.targets.attend_to_gone()?;
                }
                _ = ticks.tick(), if is_busy => self.targets.tick()?,
                _ = splits.tick(), if is_busy => self.targets.split_long_runs()?,
                _ = beats.tick() => self.beat(),
                _ = tidyings.tick() => self.targets.probes.close_unused_files(),
                () = sleep_until(wake.into()) => {}
            }
        }
    }

    fn look_at_due_processes(&mut self) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < LOOKING_TURN
            && let Some(look) = self.finder.take_due()
        {
            self.targets.consider(look.pid, look.has_just_started)?;
        }
        Ok(())
    }

    fn beat(&self) {
        *locked(&self.shared.heartbeat) = Instant::now();
        let status = format!("Watching {}", count(self.targets.count() as u64, "target"));
        notify(&[NotifyState::Watchdog, NotifyState::Status(&status)]);
    }

    fn reload(&mut self) -> Result<()> {
        notify(&[NotifyState::Reloading, NotifyState::monotonic_usec_now()?]);
        let config = Config::read(self.path, Some(&self.shared.config().fixed));
        self.shared.metrics.config_is_current.set(config.is_ok().into());
        match config {
            Ok(config) => {
                *locked(&self.shared.config) = Arc::new(config);
                self.targets.follow_config()?;
                self.finder.look_at_all();
                log::info(&format!("reloaded, with {}", describe_watches(&self.shared.config())));
            }
            Err(error) => log::error(&format!("the old configuration stays in force: {error:#}")),
        }
        notify(&[NotifyState::Ready]);
        Ok(())
    }

    async fn stop(&mut self) -> Result<()> {
        self.targets.end_all()?;
        let deadline = Instant::now() + STOP_PATIENCE;
        while !self.targets.probes.is_idle() && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
            self.targets.tick()?;
        }
        Ok(())
    }
}

fn every(period: Duration) -> Interval {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

/// Does nothing outside systemd.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        log::warning(&format!("cannot reach systemd; check NOTIFY_SOCKET: {error}"));
    }
}

fn describe_watches(config: &Config) -> String {
    match config.watches.iter().map(|watch| &*watch.name).collect::<Vec<_>>()[..] {
        [] => "no [[watch]], so nothing is attached to".into(),
        [name] => format!("the watch {name}"),
        ref names => format!("the watches {}", names.join(", ")),
    }
}
