//! Checks the formatting and the scripts' types, and runs clippy on everything.

use std::process::Command;

use anyhow::{Context, Result};

use crate::{
    apt,
    commands::{Run, is_on_path},
    ebpf::cargo_for_ebpf,
    workspace::{cargo, root},
};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

pub fn lint() -> Result<()> {
    cargo().args(["fmt", "--all", "--check"]).run().context("format the code with `cargo fmt --all`")?;
    if !is_on_path("tsc") {
        apt::install_missing(&["nodejs", "node-typescript"])?;
    }
    Command::new("tsc").arg("--project").arg(root().join("gcprobe/src/view/jsconfig.json")).run()?;
    cargo().args(["clippy", "--locked", "--all-targets"]).args(DENY_WARNINGS).run()?;
    cargo_for_ebpf("clippy")?.args(DENY_WARNINGS).run()
}
