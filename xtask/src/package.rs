//! Builds a .deb, and a tarball of the same files for /usr/local.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{
    apt,
    commands::Run,
    workspace::{build_gcprobe, root},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// From the workspace, to below the prefix.
const FILES: &[(&str, &str)] = &[
    ("packaging/gcprobe.service", "lib/systemd/system/gcprobe.service"),
    ("packaging/sysusers.conf", "lib/sysusers.d/gcprobe.conf"),
    ("packaging/config.toml", "share/gcprobe/config.toml"),
    ("packaging/alerts.yml", "share/gcprobe/alerts.yml"),
    ("packaging/grafana-dashboard.json", "share/gcprobe/grafana-dashboard.json"),
    ("README.md", "share/doc/gcprobe/README.md"),
    ("docs", "share/doc/gcprobe/docs"),
    ("LICENSE-APACHE", "share/doc/gcprobe/LICENSE-APACHE"),
    ("LICENSE-MIT", "share/doc/gcprobe/LICENSE-MIT"),
];

pub struct Packages {
    pub deb: PathBuf,
    pub tarball: PathBuf,
}

pub fn package() -> Result<Packages> {
    apt::install_missing(&["binutils", "dpkg-dev"])?;
    let program = build_gcprobe()?;
    let directory = root().join("target/dist");
    let tree = directory.join("tree");
    Command::new("rm").arg("-rf").arg(&tree).run()?;

    let prefix = tree.join("usr");
    copy(&program, &prefix.join("bin/gcprobe"))?;
    Command::new("strip").arg(prefix.join("bin/gcprobe")).run()?;
    FILES.iter().try_for_each(|(from, to)| copy(&root().join(from), &prefix.join(to)))?;
    Command::new(program).arg("manuals").arg(prefix.join("share")).run()?;
    Command::new("gzip").args(["--recursive", "--best", "--no-name"]).arg(prefix.join("share/man")).run()?;
    copy(&root().join("packaging/config.toml"), &tree.join("etc/gcprobe/config.toml"))?;
    copy(&root().join("packaging/debian"), &tree.join("DEBIAN"))?;
    Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(&tree).run()?;

    let packages = Packages { deb: deb(&directory, &tree)?, tarball: tarball(&directory, &prefix)? };
    println!("{}\n{}", packages.deb.display(), packages.tarball.display());
    Ok(packages)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    Command::new("cp").arg("-rT").args([from, to]).run()
}

fn deb(directory: &Path, tree: &Path) -> Result<PathBuf> {
    // dpkg-shlibdeps insists on a source package.
    fs::create_dir_all(directory.join("debian"))?;
    fs::write(
        directory.join("debian/control"),
        "Source: gcprobe\n\nPackage: gcprobe\nArchitecture: amd64\n",
    )?;
    let libraries = Command::new("dpkg-shlibdeps")
        .arg("-O")
        .arg(tree.join("usr/bin/gcprobe"))
        .current_dir(directory)
        .read()?;
    fs::remove_dir_all(directory.join("debian"))?;
    let libraries = libraries.trim_start_matches("shlibs:Depends=");
    let usage = Command::new("du").args(["-sk", "."]).current_dir(tree).read()?;
    let kilobytes = usage.trim_end_matches(['.', '\t']);

    let control = tree.join("DEBIAN/control");
    let fixed = fs::read_to_string(&control)?;
    fs::write(
        control,
        format!("{fixed}Version: {VERSION}\nDepends: {libraries}, passwd\nInstalled-Size: {kilobytes}\n"),
    )?;
    let deb = directory.join(format!("gcprobe_{VERSION}_amd64.deb"));
    Command::new("dpkg-deb").args(["--root-owner-group", "-Zgzip", "--build"]).args([tree, &deb]).read()?;
    Ok(deb)
}

fn tarball(directory: &Path, prefix: &Path) -> Result<PathBuf> {
    let name = format!("gcprobe-{VERSION}-x86_64-linux");
    let tarball = directory.join(format!("{name}.tar.gz"));
    Command::new("tar")
        .args(["--create", "--gzip", "--owner=root", "--group=root", "--sort=name", "--file"])
        .arg(&tarball)
        .args([&format!("--transform=s,^,{name}/,"), "bin", "lib", "share"])
        .current_dir(prefix)
        .run()?;
    Ok(tarball)
}
