//! Runs other programs, as this user or as root.

use std::{
    env,
    ffi::OsStr,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use gcprobe_tests::cache_directory;

pub trait Run {
    fn run(&mut self) -> Result<()>;

    /// Returns the standard output, trimmed.
    fn read(&mut self) -> Result<String>;

    /// Becomes the command, so that signals and the exit status need no relaying.
    fn hand_over(&mut self) -> Result<()>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output().with_context(|| cannot_start(self))?;
        ensure!(output.status.success(), "`{}` failed ({})", words(self).join(" "), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    fn hand_over(&mut self) -> Result<()> {
        Err(self.exec()).with_context(|| cannot_start(self))
    }
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

/// The program and its arguments.
pub fn words(command: &Command) -> Vec<String> {
    let all = [command.get_program()].into_iter().chain(command.get_args());
    all.map(|word| word.display().to_string()).collect()
}

fn path() -> String {
    env::var("PATH").unwrap_or_default()
}

pub fn is_on_path(program: &str) -> bool {
    env::split_paths(&path()).any(|directory| directory.join(program).is_file())
}

/// A value for PATH in which `directory` is searched first.
pub fn path_led_by(directory: impl AsRef<OsStr>) -> String {
    format!("{}:{}", directory.as_ref().display(), path())
}

/// `env`, run as root. Add assignments if need be, then a program and its arguments.
pub fn as_root() -> Result<Command> {
    if nix::unistd::geteuid().is_root() {
        return Ok(Command::new("env"));
    }
    ensure!(is_on_path("sudo"), "this needs root and sudo is not installed; install it, or run as root");
    let mut sudo = Command::new("sudo");
    // sudo resets PATH, and HOME, which the default cache directory follows.
    sudo.arg("env").arg(format!("PATH={}", path()));
    sudo.arg(format!("GCPROBE_DEV_CACHE={}", cache_directory().display()));
    let settings = ["CI", "GCPROBE_LOG", "GCPROBE_UPROBES", "RUST_BACKTRACE"];
    sudo.args(settings.iter().filter_map(|name| Some(format!("{name}={}", env::var(name).ok()?))));
    Ok(sudo)
}
