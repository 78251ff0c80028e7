//! Waiting on a descriptor that something else owns.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use tokio::io::{Interest, unix::AsyncFd};

pub type Readiness = AsyncFd<OwnedFd>;

pub fn of(source: impl AsFd) -> io::Result<Readiness> {
    let copy = source.as_fd().try_clone_to_owned()?;
    // SAFETY: the copy is owned, so it stays open and unchanged for as long as it is registered.
    Ok(unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }?)
}
