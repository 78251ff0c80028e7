//! Runs a diagnostic command through HotSpot's attach socket.
//!
//! The JVM opens that socket when it gets SIGQUIT. Sent at the wrong time or to the wrong JVM, the signal
//! kills it or makes it print a thread dump, so it is sent only when every sign is right.

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::{
    net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt::socket_peercred},
    process::Signal,
};

use super::build::HotSpot;
use crate::target::{Entry, Process, TempDir};

const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_REPLY: usize = 64 << 20;
const LONGEST_QUOTE: usize = 1000;

/// The way to one JVM's socket.
pub struct Attach<'a> {
    pub jvm: &'a HotSpot,
    pub process: &'a Process,
    pub bias: u64,
    pub temp_dir: &'a TempDir,
    /// What the user can do if this JVM cannot be asked.
    pub instead: &'a str,
}

impl Attach<'_> {
    /// Whether a command can be run without risk. Does nothing to the JVM.
    pub fn check(&self) -> Result<()> {
        if self.is_listening() { Ok(()) } else { check_that_signal_is_safe(self) }
    }

    /// A JVM that forbids attaching leaves in place the socket of a dead one that had its id.
    fn is_listening(&self) -> bool {
        !socket_entry(self.temp_dir).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
            && !self.flag(self.jvm.attach_flags.attach_disabled).unwrap_or(false)
    }

    fn flag(&self, address: Option<u64>) -> Result<bool> {
        let address = address.with_context(|| {
            format!("a stripped JVM cannot be checked before it is asked; {}", self.instead)
        })?;
        Ok(self.process.read::<u8>(address.wrapping_add(self.bias)).context("the JVM has exited")? != 0)
    }

    /// Returns how long the command took.
    pub fn run_command(&self, command: &str) -> Result<Duration> {
        self.request("jcmd", [command, "", ""], PATIENCE).map(|(_, duration)| duration)
    }

    /// Returns the answer, and how long it took.
    pub fn request(
        &self,
        operation: &str,
        arguments: [&str; 3],
        patience: Duration,
    ) -> Result<(String, Duration)> {
        let mut socket = if self.is_listening() {
            connect(self.process, self.temp_dir).context("its attach socket cannot be used")?
        } else {
            check_that_signal_is_safe(self)?;
            start_listener(self.process, self.temp_dir)?
        };
        let start = Instant::now();
        // The protocol's version comes first.
        socket.write_all(format!("1\0{operation}\0{}\0", arguments.join("\0")).as_bytes())?;
        let reply = read_reply(&mut socket, start + patience).context("the JVM did not answer in time")?;
        let reply = String::from_utf8_lossy(&reply);
        let answer = reply.strip_prefix("0\n").with_context(|| {
            format!("the JVM answered {:?}", reply[..reply.floor_char_boundary(LONGEST_QUOTE)].trim())
        })?;
        Ok((answer.to_owned(), start.elapsed()))
    }
}

/// The deadline is for all of it, or a peer that sends a byte now and then would be waited for without end.
fn read_reply(socket: &mut UnixStream, deadline: Instant) -> io::Result<Vec<u8>> {
    let (mut reply, mut piece) = (Vec::new(), [0; 1 << 14]);
    while reply.len() < LONGEST_REPLY {
        let left = deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        socket.set_read_timeout(Some(left))?;
        match socket.read(&mut piece) {
            Ok(0) => break,
            Ok(length) => reply.extend_from_slice(&piece[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(reply)
}

fn socket_entry(temp_dir: &TempDir) -> io::Result<Entry> {
    temp_dir.entry(&format!(".java_pid{}", temp_dir.inner_pid))
}

/// As the JVM's own user, which is the one that it always accepts.
fn connect(process: &Process, temp_dir: &TempDir) -> io::Result<UnixStream> {
    let entry = socket_entry(temp_dir)?;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let socket = UnixStream::from(socket);
    // It also ends the wait for a listener that never accepts.
    socket.set_write_timeout(Some(PATIENCE))?;
    temp_dir.owner.act(|| Ok(net::connect(&socket, &SocketAddrUnix::new(entry.path())?)?))?;
    if socket_peercred(&socket)?.pid.as_raw_pid() != process.pid() {
        return Err(io::Error::other("the attach socket is another process's"));
    }
    Ok(socket)
}

fn check_that_signal_is_safe(attach @ &Attach { jvm, process, instead, .. }: &Attach) -> Result<()> {
    let flag = |address| attach.flag(address);
    let flags = &jvm.attach_flags;
    ensure!(
        !flag(flags.attach_disabled)?,
        "the JVM runs with -XX:+DisableAttachMechanism; drop that, or {instead}"
    );
    ensure!(!flag(flags.signals_reduced)?, "the JVM runs with -Xrs and has no attach socket; {instead}");
    // Another program that embeds a JVM may have its own use for the signal.
    let has_launcher = process.executable_mappings()?.iter().any(|mapping| mapping.name == "libjli.so");
    ensure!(has_launcher, "the JVM is embedded in another program; give it -XX:+StartAttachListener");
    let status = process.status()?;
    let catches_signal = status.sigcgt >> (libc::SIGQUIT - 1) & 1 != 0;
    let has_dispatcher =
        process.threads().into_iter().any(|thread| process.thread_name(thread) == "Signal Dispatch");
    ensure!(
        flag(flags.started)? && catches_signal && has_dispatcher,
        "the JVM was still starting; profile it for longer"
    );
    ensure!(!status.state.starts_with('T'), "the JVM is stopped; continue it");
    Ok(())
}

fn start_listener(process: &Process, temp_dir: &TempDir) -> Result<UnixStream> {
    let trigger = format!(".attach_pid{}", temp_dir.inner_pid);
    // Without a trigger file that it trusts, the JVM takes the signal as a request for a thread dump.
    match temp_dir.owner.act(|| temp_dir.create_empty(&trigger)) {
        Ok(_) => process.signal(Signal::QUIT)?,
        // A signal is on its way already, and a second would also give a thread dump.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error).context("its /tmp cannot be written to; make it writable"),
    }
    let deadline = Instant::now() + PATIENCE;
    loop {
        thread::sleep(Duration::from_millis(2));
        let socket = connect(process, temp_dir);
        if socket.is_ok() || process.is_gone() {
            let _ = temp_dir.remove(&trigger);
            return socket.context("the JVM has exited");
        }
        // The trigger stays, since the JVM may yet get to the signal.
        ensure!(
            Instant::now() < deadline,
            "the JVM did not open its attach socket; remove /tmp/{trigger} and try again"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_drips_is_given_up() {
        let (mut ours, mut theirs) = UnixStream::pair().unwrap();
        thread::spawn(move || {
            while theirs.write_all(b"0").is_ok() {
                thread::sleep(Duration::from_millis(1));
            }
        });
        assert!(read_reply(&mut ours, Instant::now() + Duration::from_millis(50)).is_err());
    }
}
