//! Checks the formatting, and runs clippy on everything.

use anyhow::{Context, Result};

use crate::{commands::Run, ebpf::cargo_for_ebpf, workspace::cargo};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

pub fn lint() -> Result<()> {
    cargo().args(["fmt", "--all", "--check"]).run().context("format the code with `cargo fmt --all`")?;
    cargo().args(["clippy", "--locked", "--all-targets"]).args(DENY_WARNINGS).run()?;
    cargo_for_ebpf("clippy")?.args(DENY_WARNINGS).run()
}
