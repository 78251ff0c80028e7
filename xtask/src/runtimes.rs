//! Installs the runtimes and tools that the tests and the benchmark use.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use gcprobe_tests::{
    Jdk, OTHER_JDKS, OTHER_OCAMLS, OTHER_RUBIES, Ocaml, Ruby,
    languages::{INCREMENTAL_PYTHON, NEWEST_GO, NEWEST_NODE, OTHER_PYTHONS},
    unpacked,
};

use crate::{apt, commands::is_on_path, conda};

const PACKAGES: &[&str] = &[
    // Compilers and linkers for the workloads.
    "build-essential",
    "lld",
    "musl-tools",
    "ocaml",
    "ocaml-dune",
    // Allocators.
    "libgoogle-perftools-dev",
    "libjemalloc-dev",
    "libmimalloc-dev",
    // Ruby, with the headers for an extension.
    "ruby",
    "ruby-dev",
    // Node and Python, each with a real program, and Python's library.
    "node-typescript",
    "nodejs",
    "python3-dev",
    "python3-pip",
    // Other users, namespaces and a terminal.
    "sudo",
    "tmux",
    "util-linux",
    "xz-utils",
    // Go, also for `go tool pprof`, and a font for the browser.
    "fonts-dejavu-core",
    "golang-go",
];

pub enum OtherVersions {
    Installed,
    /// For want of these packages.
    LeftOut(String),
}

pub fn install(further_packages: &[&str]) -> Result<OtherVersions> {
    let mut packages = [PACKAGES, further_packages].concat();
    if !Path::new("/usr/bin/javac").exists() {
        packages.push("default-jdk-headless");
    }
    if !(is_on_path("chromium") && is_on_path("chromedriver")) {
        packages.extend(["chromium", "chromium-driver"]);
    }
    apt::install_missing(&packages)?;
    // Installing it would start a server that listens on every address.
    if !unpacked("prometheus", "promtool").exists() {
        apt::unpack("prometheus")?;
    }
    install_other_versions()
}

/// Each package with its prefix, and a program that is there once it is installed.
fn other_versions() -> impl Iterator<Item = (String, PathBuf, &'static str)> {
    let jdks = OTHER_JDKS.map(|release| (format!("openjdk={release}"), Jdk::home_of(release), "bin/java"));
    let ocamls =
        OTHER_OCAMLS.map(|version| (format!("ocaml={version}"), Ocaml::home_of(version), "bin/ocamlopt"));
    let rubies = OTHER_RUBIES.map(|release| (format!("ruby={release}"), Ruby::home_of(release), "bin/ruby"));
    let others = [NEWEST_GO, NEWEST_NODE, INCREMENTAL_PYTHON].into_iter().chain(OTHER_PYTHONS);
    let others =
        others.map(|other| (format!("{}={}", other.name, other.version), other.prefix(), other.program));
    jdks.into_iter().chain(ocamls).chain(rubies).chain(others)
}

fn install_other_versions() -> Result<OtherVersions> {
    let missing: Vec<_> =
        other_versions().filter(|(_, prefix, program)| !prefix.join(program).exists()).collect();
    if !missing.is_empty() && !conda::is_available() {
        let names = missing.iter().map(|(package, ..)| package.as_str()).collect::<Vec<_>>().join(", ");
        ensure!(
            env::var_os("CI").is_none(),
            "CI may skip no test, and {names} come from conda-forge; install micromamba"
        );
        return Ok(OtherVersions::LeftOut(names));
    }
    for (package, prefix, _) in missing {
        conda::install(&prefix, &package, &[])?;
    }
    Ok(OtherVersions::Installed)
}
