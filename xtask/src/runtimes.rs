//! Installs the runtimes and tools that the tests and the benchmark use.

use std::{env, path::Path};

use anyhow::{Result, ensure};
use gcprobe_tests::{Jdk, OTHER_JDKS};

use crate::{apt, commands::is_on_path, conda};

const PACKAGES: &[&str] = &[
    // Compilers and linkers for the workloads.
    "build-essential",
    "lld",
    "musl-tools",
    // Allocators.
    "libgoogle-perftools-dev",
    "libjemalloc-dev",
    "libmimalloc-dev",
    // Other users, namespaces and a terminal.
    "sudo",
    "tmux",
    "util-linux",
    // `go tool pprof`, and a font for the browser.
    "fonts-dejavu-core",
    "golang-go",
];

#[derive(PartialEq)]
pub enum OtherJdks {
    Installed,
    LeftOut,
}

pub fn install(further_packages: &[&str]) -> Result<OtherJdks> {
    let mut packages = [PACKAGES, further_packages].concat();
    if !Path::new("/usr/bin/javac").exists() {
        packages.push("default-jdk-headless");
    }
    if !(is_on_path("chromium") && is_on_path("chromedriver")) {
        packages.extend(["chromium", "chromium-driver"]);
    }
    apt::install_missing(&packages)?;
    install_other_jdks()
}

fn install_other_jdks() -> Result<OtherJdks> {
    let is_missing = |&release: &u32| !Jdk::home_of(release).join("bin/java").exists();
    let missing: Vec<_> = OTHER_JDKS.into_iter().filter(is_missing).collect();
    if !missing.is_empty() && !conda::is_available() {
        ensure!(
            env::var_os("CI").is_none(),
            "CI may skip no test, and JDKs {missing:?} come from conda-forge; install micromamba"
        );
        return Ok(OtherJdks::LeftOut);
    }
    for release in missing {
        conda::install(&Jdk::home_of(release), &format!("openjdk={release}"), &[])?;
    }
    Ok(OtherJdks::Installed)
}
