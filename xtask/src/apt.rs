//! Installs the distribution's packages.

use std::process::Command;

use anyhow::{Context, Result};

use crate::commands::{Run, as_root};

pub fn install_missing(packages: &[&str]) -> Result<()> {
    let statuses = Command::new("dpkg-query")
        .args(["--show", "--showformat=${Package} ${db:Status-Status}\n"])
        .read()
        .with_context(|| format!("this task needs Debian or Ubuntu, to install {}", packages.join(" ")))?;
    let installed: Vec<_> = statuses.lines().filter_map(|line| line.strip_suffix(" installed")).collect();
    let missing: Vec<_> = packages.iter().copied().filter(|package| !installed.contains(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    eprintln!("xtask: installing with apt: {names}");
    apt_get()?
        .arg("update")
        .run()
        .context("cannot refresh apt's lists; check the network and its sources")?;
    apt_get()?
        .args(["install", "--yes", "--no-install-recommends", "--no-remove"])
        .args(missing)
        .run()
        .with_context(|| format!("cannot install {names}; add an apt source that has them"))
}

fn apt_get() -> Result<Command> {
    let mut command = as_root()?;
    // A machine that has just booted may still be installing updates.
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "-oDPkg::Lock::Timeout=300"]);
    Ok(command)
}
