//! A thread that owns some state, does timed work on it, and runs requests in between.

use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
    sync::{
        Arc,
        mpsc::{self, Sender, TryRecvError},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

/// The wait of a thread that has no process to look after; a request ends it.
pub const IDLE: Duration = Duration::from_secs(3600);

pub trait Duties: Send + 'static {
    /// Whether the thread must run at once when it wakes, also on a busy machine.
    const URGENT: bool = false;

    /// Does what is due, and says how long the rest can wait.
    fn step(&mut self) -> Duration;

    /// Ends the wait early by becoming readable.
    fn alarm(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

type Request<State> = Box<dyn FnOnce(&mut State) + Send>;

pub struct Worker<State> {
    requests: Sender<Request<State>>,
    bell: Arc<OwnedFd>,
}

impl<State: Duties> Worker<State> {
    pub fn spawn(name: &str, mut state: State) -> io::Result<Self> {
        let (requests, inbox) = mpsc::channel::<Request<State>>();
        let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let worker = Self { requests, bell: bell.clone() };
        thread::Builder::new().name(name.into()).spawn(move || {
            if State::URGENT {
                take_real_time_priority();
            }
            loop {
                let wait = state.step();
                match inbox.try_recv() {
                    Ok(request) => request(&mut state),
                    Err(TryRecvError::Disconnected) => return,
                    Err(TryRecvError::Empty) => {
                        let mut fds = vec![PollFd::new(&bell, PollFlags::IN)];
                        fds.extend(state.alarm().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
                        let _ = poll(&mut fds, Timespec::try_from(wait).ok().as_ref());
                        let _ = rustix::io::read(&bell, &mut [0; 8]);
                    }
                }
            }
        })?;
        Ok(worker)
    }

    pub fn tell(&self, request: impl FnOnce(&mut State) + Send + 'static) {
        if self.requests.send(Box::new(request)).is_ok() {
            let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
        }
    }

    pub fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = mpsc::channel();
        self.tell(move |state| drop(reply.send(request(state))));
        answer.recv().context("a thread of gcprobe has died; please report it")
    }
}

/// Threads that the caller starts inherit it. Where it is refused, the highest ordinary priority serves.
pub fn take_real_time_priority() {
    // SAFETY: the parameter outlives the call, which changes the calling thread only.
    if unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &libc::sched_param { sched_priority: 1 }) } != 0
    {
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -20);
    }
}
