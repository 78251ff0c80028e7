//! The peers, on private copies of libraries: bpftrace probes every process that maps a file.

use std::{fs, process::Command};

use gcprobe_tests::{Running, Scratch, library};
use nix::sys::signal::Signal;

/// Returns the copy's path, and the words that have a program use it.
pub fn private_libc(scratch: &Scratch) -> (String, [String; 2]) {
    let copy = scratch.path("libc.so.6");
    fs::copy(library("libc.so.6"), &copy).expect("the C library can be copied");
    (copy, ["env".into(), format!("LD_LIBRARY_PATH={}", scratch.path(""))])
}

#[derive(Clone, Copy)]
pub enum Peer {
    Funclatency,
    Bpftrace,
}

impl Peer {
    pub const ALL: [Self; 2] = [Self::Funclatency, Self::Bpftrace];

    pub fn name(self) -> &'static str {
        match self {
            Self::Funclatency => "funclatency",
            Self::Bpftrace => "bpftrace",
        }
    }

    /// Returns when the function's calls are being timed.
    pub fn time(self, pid: i32, private_library: &str, function: &str) -> Timing {
        let place = format!("{private_library}:{function}");
        Timing(match self {
            Self::Funclatency => {
                // It takes `c` for the `libc.so.6` that the process has mapped.
                let name = private_library.rsplit("/lib").next().and_then(|file| file.split('.').next());
                let place = format!("{}:{function}", name.expect("a library's name"));
                let mut running = Running::start(&[
                    "stdbuf",
                    "-oL",
                    "/usr/sbin/funclatency",
                    "-p",
                    &pid.to_string(),
                    &place,
                ]);
                while !running.line().starts_with("Tracing") {}
                running
            }
            Self::Bpftrace => bpftrace(
                pid,
                &format!(
                    "uprobe:{place} {{ @start[tid] = nsecs; }} \
                     uretprobe:{place} /@start[tid]/ {{ @avg = avg(nsecs - @start[tid]); }}"
                ),
            ),
        })
    }
}

/// Returns when the probes are live.
pub fn bpftrace(pid: i32, script: &str) -> Running {
    const ATTACHED: &str = "__BPFTRACE_NOTIFY_PROBES_ATTACHED";
    let mut running = Running::spawn(Command::new("bpftrace").env(ATTACHED, "1").args([
        "-p",
        &pid.to_string(),
        "-e",
        script,
    ]));
    running.await_error_line(ATTACHED);
    running
}

pub struct Timing(Running);

impl Timing {
    /// bpftrace's mean, or the lower bound of funclatency's fullest bucket: it gives nothing finer.
    pub fn typical_ns(self) -> f64 {
        self.0.signal(Signal::SIGINT);
        let output = self.0.finish().output;
        let mean = output.lines().find_map(|line| line.strip_prefix("@avg: ")?.parse().ok());
        let bucket = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [bound, "->", _, ":", count, ..] => {
                Some((count.parse::<u64>().ok()?, bound.parse::<u64>().ok()?))
            }
            _ => None,
        };
        let fullest = output.lines().filter_map(bucket).max().map(|(_, bound)| bound as f64);
        mean.or(fullest).unwrap_or_else(|| panic!("no times in {output}"))
    }
}
