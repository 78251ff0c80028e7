//! The builds of Go, Node and Python, and the words that run a workload on one.

use std::{path::PathBuf, process::Command};

use crate::{Scratch, builds::run, cache_directory, source};

pub const SYSTEM_GO: &str = "/usr/bin/go";
pub const SYSTEM_NODE: &str = "/usr/bin/node";
pub const SYSTEM_PYTHON: &str = "/usr/bin/python3";

pub const NEWEST_GO: Package = Package { name: "go-nocgo", version: "1.26", program: "bin/go" };
pub const NEWEST_NODE: Package = Package { name: "nodejs", version: "26", program: "bin/node" };
pub const OTHER_PYTHONS: [Package; 3] = [python("3.12"), python("3.13"), python("3.14")];
/// The first releases of 3.14 have another collector.
pub const INCREMENTAL_PYTHON: Package = python("3.14.3");

const fn python(version: &'static str) -> Package {
    Package { name: "python", version, program: "bin/python3" }
}

/// One of conda-forge's, tested beside the distribution's own.
#[derive(Clone, Copy)]
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
    pub program: &'static str,
}

impl Package {
    pub fn prefix(self) -> PathBuf {
        cache_directory().join(format!("{}-{}", self.name, self.version))
    }

    pub fn path(self) -> String {
        let path = self.prefix().join(self.program);
        assert!(
            path.exists(),
            "{} is missing; `cargo xtask test` installs it with micromamba",
            path.display()
        );
        path.display().to_string()
    }
}

/// The words that have an interpreter, with its options, run the workload `RUNTIME/FILE`.
pub fn script(interpreter: &[&str], workload: &str, arguments: &[&str]) -> Vec<String> {
    let source = source(workload).display().to_string();
    [interpreter, &[&source], arguments].concat().into_iter().map(String::from).collect()
}

impl Scratch {
    /// Compiles `go/NAME.go`, and returns the program's path.
    pub fn go(&self, go: &str, name: &str, flags: &[&str]) -> String {
        let program = self.path(name);
        run(Command::new(go)
            .envs([("CGO_ENABLED", "1"), ("CC", "gcc"), ("GOTOOLCHAIN", "local")])
            .args(["build", "-o", &program])
            .args(flags)
            .arg(source(&format!("go/{name}.go"))));
        program
    }
}
