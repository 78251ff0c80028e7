//! Builds the eBPF object, which is checked in so that `cargo install` needs stable Rust alone.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    commands::path_led_by,
    ebpf_toolchain::{install_linker, install_rust_src, rust_version},
    workspace::{built_by, cargo, root},
};

const OBJECT: &str = "gcprobe/src/probe/programs.bpf.o";
const RUST_RELEASE: &str = env!("CARGO_PKG_RUST_VERSION");
const RUSTFLAGS: [&str; 2] = [r#"--cfg=bpf_target_arch="x86_64""#, "-Ctarget-cpu=v3"];

pub fn regenerate() -> Result<()> {
    let object = build()?;
    // Writing the same bytes again would make cargo rebuild gcprobe.
    if is_checked_in(&object) {
        eprintln!("xtask: {OBJECT} is up to date");
    } else {
        fs::write(root().join(OBJECT), object).with_context(|| format!("cannot write {OBJECT}"))?;
        eprintln!("xtask: wrote {OBJECT}");
    }
    Ok(())
}

pub fn check() -> Result<()> {
    ensure!(
        is_checked_in(&build()?),
        "{OBJECT} differs from its source; run `cargo xtask ebpf` and commit it"
    );
    eprintln!("xtask: {OBJECT} matches its source");
    Ok(())
}

/// A cargo command on the eBPF crate, for its target.
pub fn cargo_for_ebpf(subcommand: &str) -> Result<Command> {
    install_rust_src()?;
    let mut cargo = cargo();
    cargo
        .args([subcommand, "--locked", "--package", "gcprobe-ebpf", "--features", "bpf", "--profile", "ebpf"])
        .args(["--target", "bpfel-unknown-none", "-Zbuild-std=core"])
        .env("RUSTC_BOOTSTRAP", "1")
        // This form outranks any flags that the user has set.
        .env("CARGO_ENCODED_RUSTFLAGS", RUSTFLAGS.join("\x1f"));
    Ok(cargo)
}

fn build() -> Result<Vec<u8>> {
    let version = rust_version()?;
    ensure!(
        version.starts_with(&format!("{RUST_RELEASE}.")),
        "the eBPF object differs between Rust releases and is built with {RUST_RELEASE}, but rustc is {version}; \
         run `rustup toolchain install {RUST_RELEASE}`, then `cargo +{RUST_RELEASE} xtask ebpf`"
    );
    let path = path_led_by(install_linker()?);
    read(&built_by(cargo_for_ebpf("build")?.env("PATH", path))?)
}

fn is_checked_in(object: &[u8]) -> bool {
    read(&root().join(OBJECT)).is_ok_and(|checked_in| checked_in == object)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
