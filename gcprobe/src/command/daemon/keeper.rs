//! The thread that saves runs and removes old ones, so that a slow disk holds up no target.

use std::{
    io,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{Shared, locked, log, run::Run};

const BUSY_SPACING: Duration = Duration::from_secs(1);
const IDLE_SPACING: Duration = Duration::from_secs(60);

pub struct Keeper {
    work: Sender<Option<Run>>,
    thread: JoinHandle<()>,
}

impl Keeper {
    pub fn start(shared: Arc<Shared>) -> io::Result<Self> {
        let (work, inbox) = mpsc::channel();
        Ok(Self {
            work,
            thread: thread::Builder::new().name("keeper".into()).spawn(move || keep(&shared, &inbox))?,
        })
    }

    pub fn save(&self, run: Run) {
        let _ = self.work.send(Some(run));
    }

    /// For when files have grown, or the limits have changed.
    pub fn rotate_soon(&self) {
        let _ = self.work.send(None);
    }

    pub fn is_alive(&self) -> bool {
        !self.thread.is_finished()
    }

    pub fn finish(self) {
        drop(self.work);
        let _ = self.thread.join();
    }
}

fn keep(shared: &Shared, inbox: &Receiver<Option<Run>>) {
    loop {
        let start = Instant::now();
        rotate(shared);
        // Listing very many runs takes time of its own.
        let [soon, mut due] = [(BUSY_SPACING, 100), (IDLE_SPACING, 5000)]
            .map(|(spacing, factor)| Instant::now() + spacing.max(start.elapsed() * factor));
        let age = shared.config().max_age;
        due = due.min(soon.max(Instant::now() + age / 4));
        while let Some(wait) = due.checked_duration_since(Instant::now()) {
            match inbox.recv_timeout(wait) {
                Ok(run) => run.into_iter().for_each(Run::save),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return rotate(shared),
            }
            due = soon;
        }
    }
}

fn rotate(shared: &Shared) {
    let config = shared.config();
    match shared
        .store
        .rotate(config.max_age, config.max_size, |run| locked(&shared.open_runs).contains_key(run))
    {
        Ok(bytes) => shared.metrics.state_bytes.set(bytes as f64),
        Err(error) => {
            log::error(&format!("cannot remove old runs; check that state_dir is writable: {error}"))
        }
    }
    // SAFETY: it takes no pointer. Without it, glibc would keep the memory of the runs that have ended.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}
