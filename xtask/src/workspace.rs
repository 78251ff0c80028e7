//! Runs cargo on this workspace, and finds what it built.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::commands::Run;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

pub fn cargo() -> Command {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(root());
    cargo
}

/// Runs a `cargo build` of one executable, and returns its path.
pub fn built_by(build: &mut Command) -> Result<PathBuf> {
    executables_built_by(build)?.pop().context("cargo built no executable")
}

pub fn executables_built_by(build: &mut Command) -> Result<Vec<PathBuf>> {
    let messages = build.arg("--message-format=json-render-diagnostics").read()?;
    let executable_in = |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    Ok(messages.lines().filter_map(executable_in).collect())
}

/// `selection` names one executable, in cargo's options.
pub fn build_release(selection: &[&str]) -> Result<PathBuf> {
    built_by(cargo().args(["build", "--release", "--locked"]).args(selection))
}

pub fn build_gcprobe() -> Result<PathBuf> {
    build_release(&["--package", "gcprobe", "--bin", "gcprobe"])
}
