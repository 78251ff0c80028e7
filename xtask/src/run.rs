//! Runs gcprobe, on a bundled demo unless told otherwise.

use std::{ffi::OsString, process::Command};

use anyhow::Result;

use crate::{
    commands::{Run, as_root},
    workspace::{build_gcprobe, build_release, root},
};

const FIRST_JAVA_TO_LAUNCH_SOURCE: u32 = 11;

pub fn run(args: Vec<OsString>) -> Result<()> {
    let gcprobe = build_gcprobe()?;
    let args = if args.is_empty() { demo_args()? } else { args };
    as_root()?.arg(gcprobe).args(args).hand_over()
}

fn demo_args() -> Result<Vec<OsString>> {
    if java_launches_source() {
        eprintln!(
            "xtask: profiling the Java demo; `cargo xtask run -- --help` shows how to profile your own"
        );
        return Ok(vec!["--".into(), "java".into(), root().join("xtask/demo/Demo.java").into()]);
    }
    let demo = build_release(&["--package", "xtask", "--example", "demo"])?;
    eprintln!(
        "xtask: profiling the native demo; with JDK {FIRST_JAVA_TO_LAUNCH_SOURCE} or later on PATH, \
         a Java demo shows GC pauses"
    );
    Ok(vec!["--".into(), demo.into()])
}

fn java_launches_source() -> bool {
    let Ok(modules) = Command::new("java").arg("--list-modules").output() else { return false };
    let release_of =
        |module: &str| module.strip_prefix("jdk.compiler@")?.split(['.', '-']).next()?.parse().ok();
    let compiler_release: Option<u32> = String::from_utf8_lossy(&modules.stdout).lines().find_map(release_of);
    compiler_release.is_some_and(|release| release >= FIRST_JAVA_TO_LAUNCH_SOURCE)
}
