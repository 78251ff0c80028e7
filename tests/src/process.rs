//! A process that is talked to by lines, and killed when dropped.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    os::unix::{fs::FileExt, process::ExitStatusExt},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    time::clock_getcpuclockid,
    unistd::Pid,
};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

pub struct Running {
    child: Child,
    output: Receiver<String>,
    errors: Receiver<String>,
}

pub struct Ended {
    /// As a shell would give it.
    pub status: i32,
    /// What had not been read yet.
    pub output: String,
    pub errors: String,
}

fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        let mut lines = BufReader::new(stream).split(b'\n').map_while(Result::ok);
        lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    });
    lines
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let (output, errors) = (child.stdout.take().expect("piped"), child.stderr.take().expect("piped"));
        Self { child, output: lines_of(output), errors: lines_of(errors) }
    }

    pub fn start(words: &[impl AsRef<OsStr>]) -> Self {
        Self::spawn(Command::new(&words[0]).args(&words[1..]))
    }

    /// Starts a workload, and returns when it waits for [`go`](Self::go).
    pub fn ready(words: &[impl AsRef<OsStr>]) -> Self {
        let mut workload = Self::start(words);
        workload.await_ready();
        workload
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn go(&mut self) {
        writeln!(self.child.stdin.as_ref().expect("open")).expect("the process takes input");
    }

    pub fn line(&mut self) -> String {
        let line = self.output.recv_timeout(PATIENCE);
        line.unwrap_or_else(|_| {
            panic!("the output ended; errors: {:?}", self.errors.try_iter().collect::<Vec<_>>())
        })
    }

    /// Returns the lines before "ready".
    pub fn await_ready(&mut self) -> Vec<String> {
        std::iter::repeat_with(|| self.line()).take_while(|line| line != "ready").collect()
    }

    /// Has a workload run once, and returns the numbers that it printed.
    pub fn round(&mut self) -> Vec<f64> {
        self.go();
        self.numbers()
    }

    /// What a workload prints until it is ready again.
    pub fn numbers(&mut self) -> Vec<f64> {
        self.await_ready()
            .iter()
            .map(|line| line.parse().unwrap_or_else(|_| panic!("{line:?} is no number")))
            .collect()
    }

    pub fn await_error_line(&mut self, start: &str) -> String {
        let mut earlier = Vec::new();
        while earlier.last().is_none_or(|line: &String| !line.starts_with(start)) {
            earlier.push(
                self.errors.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("no {start:?} in {earlier:?}")),
            );
        }
        earlier.pop().expect("the line")
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid()), signal).expect("the process is there");
    }

    /// A line of `/proc/PID/status`, without its name.
    pub fn status(&self, name: &str) -> String {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("the process is there");
        status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
            .expect(name)
            .trim()
            .to_owned()
    }

    /// What each of its descriptors leads to.
    pub fn descriptors(&self) -> Vec<String> {
        let entries =
            fs::read_dir(format!("/proc/{}/fd", self.pid())).expect("the process is there").flatten();
        entries.filter_map(|entry| Some(fs::read_link(entry.path()).ok()?.display().to_string())).collect()
    }

    pub fn peak_megabytes(&self) -> f64 {
        self.megabytes("VmHWM")
    }

    pub fn megabytes(&self, name: &str) -> f64 {
        self.status(name).trim_end_matches(" kB").parse::<f64>().expect("a size") / 1024.0
    }

    pub fn cpu_ns(&self) -> f64 {
        let time = clock_getcpuclockid(Pid::from_raw(self.pid())).and_then(|clock| clock.now());
        Duration::from(time.expect("the process is there")).as_nanos() as f64
    }

    /// Closes its input and waits for it to end.
    pub fn finish(mut self) -> Ended {
        drop(self.child.stdin.take());
        eventually("a process to end", || self.child.try_wait().expect("it is a child").is_some());
        let status = self.child.wait().expect("it has ended");
        let rest = |lines: &Receiver<String>| {
            std::iter::from_fn(|| lines.recv_timeout(PATIENCE).ok()).map(|line| line + "\n").collect()
        };
        let status =
            status.code().or(status.signal().map(|signal| 128 + signal)).expect("a status or a signal");
        Ended { status, output: rest(&self.output), errors: rest(&self.errors) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // A JVM that was killed leaves this in the way of another user's that gets its id.
        let _ = fs::remove_file(format!("/tmp/.java_pid{}", self.pid()));
    }
}

/// The C library's code as a process sees it, with any breakpoints.
pub fn code_of(pid: i32) -> Vec<u8> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).expect("the process is there");
    let line =
        maps.lines().find(|line| line.contains(" r-xp ") && line.contains("/libc.so")).expect("a C library");
    let mut bounds = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16).expect("an address"));
    let (start, end) = bounds.next().zip(bounds.next()).expect("a range");
    let mut code = vec![0; (end - start) as usize];
    let memory = File::open(format!("/proc/{pid}/mem")).expect("its memory");
    memory.read_exact_at(&mut code, start).expect("its code");
    code
}
