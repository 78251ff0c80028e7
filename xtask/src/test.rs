//! Runs the tests. They are built as this user, and run as root.

use std::ffi::OsString;

use anyhow::Result;
use serde_json::json;

use crate::{
    commands::{Run, as_root, words},
    runtimes::{self, OtherVersions},
    workspace::{build_gcprobe, cargo},
};

pub fn test(harness_args: &[OsString]) -> Result<()> {
    let other_versions = runtimes::install(&[])?;
    build_gcprobe()?;
    // A JSON list of strings is also one in TOML.
    let runner = format!("target.'cfg(unix)'.runner = {}", json!(words(&as_root()?)));
    let mut tests = cargo();
    tests.args(["test", "--release", "--locked", "--no-fail-fast", "--config", &runner]);
    // Tests that measure time would disturb each other.
    tests.args(["--", "--test-threads=1"]).args(harness_args);
    let OtherVersions::LeftOut(missing) = other_versions else { return tests.run() };
    let warn = || {
        eprintln!(
            "\nxtask: WARNING: the other_versions tests are LEFT OUT; install micromamba for {missing}\n"
        );
    };
    warn();
    let outcome = tests.args(["--skip", "other_versions"]).run();
    // The first warning has scrolled away.
    warn();
    outcome
}
