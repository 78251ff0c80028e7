//! Installs what compiling for eBPF takes beside stable Rust: the source of `core`, and a linker.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use gcprobe_tests::cache_directory;

use crate::{
    apt,
    commands::{Run, path_led_by},
    conda,
    workspace::{cargo, root},
};

/// Exact, since the linker generates the object's code.
const LINKER_VERSION: &str = "0.13.0";
const LLVM_RELEASE: u32 = 22;

/// Within a sysroot, and within conda-forge's package.
const SOURCES: &str = "lib/rustlib/src";

fn ask_rustc(question: &str) -> Result<String> {
    Command::new("rustc").current_dir(root()).arg(question).read()
}

/// Such as `1.95.0`.
pub fn rust_version() -> Result<String> {
    Ok(ask_rustc("--version")?.split(' ').nth(1).context("rustc gives no version")?.to_owned())
}

fn holds_sources(prefix: &Path) -> bool {
    prefix.join(SOURCES).join("rust/library/Cargo.lock").is_file()
}

pub fn install_rust_src() -> Result<()> {
    let sysroot = PathBuf::from(ask_rustc("--print=sysroot")?);
    if holds_sources(&sysroot) {
        return Ok(());
    }
    let link = sysroot.join(SOURCES);
    // It leads into a cache that has been cleared.
    if link.is_symlink() {
        fs::remove_file(&link)
            .with_context(|| format!("cannot remove the broken link {}", link.display()))?;
    }
    eprintln!("xtask: installing rust-src with rustup");
    let Err(error) = Command::new("rustup").current_dir(root()).args(["component", "add", "rust-src"]).run()
    else {
        return Ok(());
    };
    eprintln!("xtask: {error:#}");
    ensure!(
        conda::is_available(),
        "rust-src is missing; install it, or micromamba to get it from conda-forge"
    );
    let version = rust_version()?;
    let prefix = cache_directory().join(format!("rust-src-{version}"));
    if !holds_sources(&prefix) {
        conda::install(&prefix, &format!("rust-src={version}"), &["--no-deps"])?;
    }
    // Outside the sysroot, its path would enter the crate hashes that mangled names hold.
    eprintln!("xtask: linking {} to rust-src in {}", link.display(), prefix.display());
    symlink(prefix.join(SOURCES), &link)
        .with_context(|| format!("cannot create {}; use a toolchain that you own", link.display()))
}

/// Returns the directory that holds `bpf-linker`.
pub fn install_linker() -> Result<PathBuf> {
    let llvm = format!("llvm-{LLVM_RELEASE}");
    apt::install_missing(&[&format!("{llvm}-dev"), &format!("libpolly-{LLVM_RELEASE}-dev"), "libzstd-dev"])?;
    let prefix = cache_directory().join("bpf-linker");
    let directory = prefix.join("bin");
    let installed = Command::new(directory.join("bpf-linker")).arg("--version").read();
    if !installed.is_ok_and(|version| version.split_whitespace().any(|word| word == LINKER_VERSION)) {
        eprintln!("xtask: installing bpf-linker {LINKER_VERSION} into {}", prefix.display());
        cargo()
            .args(["install", "bpf-linker", "--version", LINKER_VERSION, "--locked", "--force"])
            .args(["--no-default-features", "--features", &llvm, "--root"])
            .arg(&prefix)
            .env("PATH", path_led_by(format!("/usr/lib/{llvm}/bin")))
            .run()?;
    }
    Ok(directory)
}
