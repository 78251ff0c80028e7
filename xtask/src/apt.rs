//! Installs the distribution's packages.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use gcprobe_tests::cache_directory;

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

/// Unpacks a package into the cache, with those that it needs and the machine lacks, and installs none.
pub fn unpack(package: &str) -> Result<()> {
    let tree = cache_directory().join(package);
    let downloads = tree.join("downloads");
    fs::create_dir_all(downloads.join("partial"))?;
    apt_get()?.arg("update").run()?;
    apt_get()?
        .args(["install", "--yes", "--download-only", "--reinstall", "--no-install-recommends", package])
        .arg(format!("-oDir::Cache::Archives={}", downloads.display()))
        .run()?;
    let files = fs::read_dir(downloads)?.flatten().map(|entry| entry.path());
    let mut packages = files.filter(|path| path.extension().is_some_and(|extension| extension == "deb"));
    packages.try_for_each(|path| Command::new("dpkg-deb").arg("--extract").args([&path, &tree]).run())
}

fn apt_get() -> Result<Command> {
    let mut command = as_root()?;
    // A machine that has just booted may still be installing updates.
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "-oDPkg::Lock::Timeout=300"]);
    Ok(command)
}
