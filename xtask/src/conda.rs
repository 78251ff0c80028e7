//! Installs conda-forge's packages with micromamba.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};

use crate::commands::{Run, is_on_path};

pub fn is_available() -> bool {
    is_on_path("micromamba")
}

/// Replaces `prefix` by a new environment that holds `package`.
pub fn install(prefix: &Path, package: &str, options: &[&str]) -> Result<()> {
    eprintln!("xtask: installing {package} from conda-forge into {}", prefix.display());
    // micromamba refuses what an interrupted run left behind.
    if prefix.exists() {
        fs::remove_dir_all(prefix).with_context(|| format!("cannot clear {}", prefix.display()))?;
    }
    Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(options)
        .arg(package)
        .run()
        .with_context(|| format!("cannot install {package}; check that conda-forge can be reached"))
}
