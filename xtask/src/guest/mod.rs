//! What is tried in a Debian guest under QEMU: its kernel is older, and it has a systemd to itself.

mod machine;

use std::{fs, process::Command};

use anyhow::Result;
use gcprobe_tests::{Jdk, Scratch, cache_directory};

use crate::{
    commands::Run,
    package::package,
    runtimes,
    workspace::{build_gcprobe, cargo, executables_built_by, root},
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Trial {
    /// Install both packages, and try the service under systemd
    Service,
    /// Run the main end-to-end tests on the guest's kernel
    Tests,
}

pub fn check(trial: Trial) -> Result<()> {
    runtimes::install(&["e2fsprogs", "mmdebstrap"])?;
    let payload = Scratch::default();
    match trial {
        Trial::Service => {
            let packages = package()?;
            payload.java(&Jdk::system(), "Garbage", &[]);
            payload.compile("native/counted.c", &[]);
            Command::new("cp").args([packages.deb, packages.tarball]).arg(payload.path("")).run()?;
            machine::boot("service.sh", &payload)
        }
        Trial::Tests => {
            build_gcprobe()?;
            let suites = executables_built_by(cargo().args(["test", "--release", "--locked", "--no-run"]))?;
            let lines: String = suites.iter().map(|path| format!("{}\n", path.display())).collect();
            fs::write(payload.path("suites"), lines)?;
            fs::write(payload.path("checkout"), root().display().to_string())?;
            fs::write(payload.path("cache"), cache_directory().display().to_string())?;
            machine::boot("tests.sh", &payload)
        }
    }
}
