//! Runs `gcprobe daemon` on a configuration and a directory of its own, and asks it things over HTTP.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    process::Command,
};

use nix::sys::signal::Signal;

use crate::{Report, Running, Scratch, eventually, gcprobe};

pub struct Daemon {
    pub running: Running,
    pub address: String,
    pub state_dir: String,
    config: String,
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }
}

/// `request` is the method and the path; `headers` are whole lines.
pub fn ask(address: &str, request: &str, headers: &[&str]) -> Answer {
    let mut stream = TcpStream::connect(address).expect("the server listens");
    let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
    stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n").as_bytes()).expect("the server reads");
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).expect("an answer");
    let body = bytes.split_off(bytes.windows(4).position(|four| four == b"\r\n\r\n").expect("a head") + 4);
    let head = String::from_utf8(bytes).expect("a head of text");
    Answer { status: head[9..12].parse().expect("a status"), head, body }
}

impl Scratch {
    /// A word that no command line holds unless a test has put it there.
    pub fn marker(&self, name: &str) -> String {
        self.path(&format!("marker-{name}"))
    }

    /// A watch of the processes whose last argument is the marker of that name.
    pub fn watch(&self, name: &str) -> String {
        format!("[[watch]]\nname = '{name}'\ncommand = ' {}$'\n", self.marker(name))
    }
}

impl Daemon {
    /// `settings` follow two lines that give the address and the directory.
    pub fn start(scratch: &Scratch, settings: &str) -> Self {
        Self::start_with(&mut gcprobe(), scratch, settings)
    }

    pub fn start_with(command: &mut Command, scratch: &Scratch, settings: &str) -> Self {
        let (config, state_dir) = (scratch.path("config.toml"), scratch.path("state"));
        write_config(&config, &state_dir, settings);
        let mut running = Running::spawn(command.args(["daemon", "--config", &config]));
        let line = running.await_error_line("gcprobe: listening");
        Self { running, address: line.split('/').nth(2).expect("an address").into(), state_dir, config }
    }

    /// Returns the answer that starts so.
    pub fn reload(&mut self, settings: &str, answer: &str) -> String {
        write_config(&self.config, &self.state_dir, settings);
        self.running.signal(Signal::SIGHUP);
        self.running.await_error_line(&format!("gcprobe: {answer}"))
    }

    /// Returns the pid of the next process that it attaches to.
    pub fn attached(&mut self) -> i32 {
        let line = self.running.await_error_line("gcprobe: attached");
        line.rsplit(", ").nth(1).and_then(|words| words.strip_prefix("pid ")?.parse().ok()).expect("a pid")
    }

    pub fn await_attached(&mut self, pid: i32) {
        while self.attached() != pid {}
    }

    pub fn get(&self, path: &str) -> Answer {
        ask(&self.address, &format!("GET {path}"), &[&format!("Host: {}", self.address)])
    }

    /// The sum of the series of that name which have all of these labels.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let text = self.get("/metrics").text();
        let series = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        let chosen = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        chosen
            .map(|line| line.rsplit(' ').next().and_then(|value| value.parse::<f64>().ok()).expect(line))
            .sum()
    }

    /// The paths in its directory that end so, in order.
    pub fn files(&self, ending: &str) -> Vec<String> {
        let entries = fs::read_dir(&self.state_dir).expect("its directory").flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path().display().to_string()).collect();
        paths.retain(|path| path.ends_with(ending));
        paths.sort();
        paths
    }

    /// Waits for the process's first run to be saved, and returns its name.
    pub fn run_of(&self, pid: i32) -> String {
        let ending = format!("-{pid}.json");
        eventually("a report", || !self.files(&ending).is_empty());
        Path::new(&self.files(&ending)[0]).file_stem().expect("a name").display().to_string()
    }

    pub fn report_of(&self, pid: i32) -> Report {
        Report::parse(
            &fs::read_to_string(format!("{}/{}.json", self.state_dir, self.run_of(pid))).expect("its report"),
        )
    }

    pub fn await_idle(&self) {
        eventually("every run to be saved", || {
            self.metric("gcprobe_targets", &[]) == 0.0 && self.get("/").text().contains("None now")
        });
    }

    pub fn bpf_objects(&self) -> usize {
        self.running.descriptors().iter().filter(|target| target.starts_with("anon_inode:bpf")).count()
    }
}

fn write_config(path: &str, state_dir: &str, settings: &str) {
    let text = format!("listen = '127.0.0.1:0'\nstate_dir = '{state_dir}'\n{settings}");
    fs::write(path, text).expect("the configuration is written");
}
