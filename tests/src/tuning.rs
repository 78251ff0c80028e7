//! A JVM that tells what its maps, lists and knobs really are, and `gcprobe tune` on it.

use std::{fs, process::Command};

use crate::{Jdk, Running, Scratch, gcprobe};

/// The rules file that `docs/tune.md` opens with.
pub const EXAMPLE_RULES: &str = include_str!("../tune/example.rules");

/// In the order in which the workload prints them.
const SEEN: [&str; 13] = [
    "table",
    "loadFactor",
    "threshold",
    "list",
    "stride",
    "deferral",
    "patience",
    "ballast",
    "share",
    "weight",
    "MinHeapFreeRatio",
    "operations",
    "clock",
];

/// `gcprobe tune` with these rules, in the scratch directory.
pub fn tune(scratch: &Scratch, rules: &str) -> Command {
    fs::write(scratch.path("rules"), rules).expect("the scratch directory is writable");
    let mut command = gcprobe();
    command.current_dir(scratch.path("")).args(["tune", "--rules", "rules"]);
    command
}

/// Its standard output. It must succeed.
pub fn succeed(command: &mut Command) -> String {
    let ended = Running::spawn(command).finish();
    assert_eq!(ended.status, 0, "{}{}", ended.output, ended.errors);
    ended.output
}

/// Its standard error. It must fail.
pub fn fail(command: &mut Command) -> String {
    let ended = Running::spawn(command).finish();
    assert_eq!(ended.status, 1, "{}{}", ended.output, ended.errors);
    ended.errors
}

pub struct Tunable {
    pub jvm: Running,
    pub scratch: Scratch,
}

impl Tunable {
    pub fn words(scratch: &Scratch, jdk: &Jdk, work: &str, options: &[&str]) -> Vec<String> {
        let options = [&["--add-opens=java.base/java.util=ALL-UNNAMED", "-Xmx128m"], options].concat();
        [scratch.java(jdk, "tune/Tunable", &options), vec![work.into(), scratch.path("")]].concat()
    }

    pub fn start(jdk: &Jdk, work: &str, options: &[&str]) -> Self {
        let scratch = Scratch::default();
        Self { jvm: Running::ready(&Self::words(&scratch, jdk, work, options)), scratch }
    }

    pub fn tune(&self, rules: &str) -> Command {
        let mut command = tune(&self.scratch, rules);
        command.args(["--pid", &self.jvm.pid().to_string()]);
        command
    }

    pub fn revert(&self) -> Command {
        let mut command = gcprobe();
        command.args(["tune", "--revert", "--pid", &self.jvm.pid().to_string()]);
        command
    }

    pub fn look<const N: usize>(&mut self, names: [&str; N]) -> [f64; N] {
        let seen = self.jvm.round();
        names.map(|name| seen[SEEN.iter().position(|&known| known == name).expect("it prints that")])
    }

    pub fn has_agent(&self) -> bool {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.jvm.pid()));
        maps.expect("the JVM is running").contains("gcprobe-agent")
    }
}
