//! Runs gcprobe as a user would, and reads its JSON report.

use std::{env, ffi::OsStr, fs, ops::Deref, process::Command};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::Running;

/// The release build that lies beside the running test or `xtask`.
pub fn gcprobe() -> Command {
    let own = env::current_exe().expect("this program's path");
    let built =
        own.ancestors().map(|directory| directory.join("release/gcprobe")).find(|path| path.is_file());
    assert!(nix::unistd::geteuid().is_root(), "eBPF needs root; `cargo xtask test` uses sudo");
    let mut command = Command::new(built.expect("gcprobe is not built; `cargo xtask test` builds it"));
    command.env_remove("SUDO_UID").env_remove("SUDO_GID");
    command
}

pub struct Gcprobe(pub Running);

impl Gcprobe {
    /// Returns when the probes are live.
    pub fn attach(pid: i32, options: &[&str]) -> Self {
        Self::attach_with(&mut gcprobe(), pid, options)
    }

    pub fn attach_with(command: &mut Command, pid: i32, options: &[&str]) -> Self {
        let mut running =
            Running::spawn(command.args(["--format", "json", "--pid", &pid.to_string()]).args(options));
        running.await_error_line("gcprobe: attached");
        Self(running)
    }

    /// Launches a workload, lets it run one round, and expects it to succeed.
    pub fn launch(options: &[&str], words: &[impl AsRef<OsStr>]) -> Report {
        let mut running =
            Running::spawn(gcprobe().args(["--format", "json"]).args(options).arg("--").args(words));
        running.await_error_line("gcprobe: attached");
        running.go();
        Self(running).report()
    }

    /// Attaches to a waiting workload, which is to run once and exit.
    pub fn watch(options: &[&str], words: &[impl AsRef<OsStr>]) -> Report {
        let mut workload = Running::ready(words);
        let probe = Self::attach(workload.pid(), options);
        workload.go();
        let ended = workload.finish();
        assert_eq!(ended.status, 0, "the workload failed: {}", ended.errors);
        probe.report()
    }

    /// Whether calls of `calloc` in the process are being probed for it.
    pub fn watches(&self, pid: i32) -> bool {
        let descriptions =
            fs::read_dir(format!("/proc/{}/fdinfo", self.0.pid())).expect("gcprobe is running");
        let links = descriptions.flatten().filter_map(|entry| fs::read_to_string(entry.path()).ok());
        links
            .filter(|link| link.contains("uretprobe_multi") && link.contains(&format!("pid:\t{pid}\n")))
            .count()
            >= 8
    }

    pub fn interrupt(self) -> Report {
        self.0.signal(Signal::SIGINT);
        self.report()
    }

    /// Waits for the run to end by itself.
    pub fn report(self) -> Report {
        let ended = self.0.finish();
        assert_eq!(ended.status, 0, "{}", ended.errors);
        Report::parse(&ended.output)
    }
}

pub struct Report(Value);

impl Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Report {
    pub fn parse(text: &str) -> Self {
        Self(serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text:?}")))
    }

    /// `path` is a JSON pointer, such as `/gc/pauses/count`.
    pub fn number(&self, path: &str) -> f64 {
        self.pointer(path)
            .and_then(Value::as_f64)
            .unwrap_or_else(|| panic!("no number at {path} in {}", self.0))
    }

    pub fn rows(&self, path: &str) -> Vec<Report> {
        let rows = self
            .pointer(path)
            .and_then(Value::as_array)
            .unwrap_or_else(|| panic!("no list at {path} in {}", self.0));
        rows.iter().cloned().map(Report).collect()
    }

    pub fn find(&self, path: &str, name: &str) -> Option<Report> {
        self.rows(path).into_iter().find(|row| row["name"] == name)
    }

    pub fn row(&self, path: &str, name: &str) -> Report {
        self.find(path, name)
            .unwrap_or_else(|| panic!("no {name} in {:?}; notes: {}", self.pointer(path), self.0["notes"]))
    }

    pub fn operation(&self, name: &str) -> Report {
        self.row("/allocator/operations", name)
    }

    /// The number of calls, which must be exact.
    pub fn calls(&self, name: &str) -> u64 {
        let operation = self.operation(name);
        assert_eq!(operation["exact"], true, "{name} was sampled");
        operation.number("/count") as u64
    }

    /// The share of the samples that struck in a method.
    pub fn share(&self, method: &str) -> f64 {
        self.row("/cpu/methods", method).number("/self") / self.number("/cpu/samples")
    }

    /// The share of the samples that struck in a method or in what it called.
    pub fn total_share(&self, method: &str) -> f64 {
        self.row("/cpu/methods", method).number("/total") / self.number("/cpu/samples")
    }

    pub fn has_note(&self, words: &str) -> bool {
        self.0["notes"].to_string().contains(words)
    }
}
