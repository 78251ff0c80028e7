//! What a change is judged by.

use std::{
    process::{Command, ExitStatus, Stdio},
    str::FromStr,
    time::Duration,
};

use anyhow::{Result, bail, ensure};

use crate::{
    compare::{Difference, Key, Verdict},
    target::job::Job,
};

/// How much longer than it has to an objective's command may take.
pub const COMMAND_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub enum Objective {
    /// For the shell. It prints a number.
    Command(String),
    Figure(Key),
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Better {
    Higher,
    Lower,
}

impl FromStr for Objective {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_figure =
            ["gc.", "cpu.", "allocator.", "allocations."].iter().any(|start| text.starts_with(start));
        if is_figure { text.parse().map(Self::Figure) } else { Ok(Self::Command(text.into())) }
    }
}

impl Objective {
    pub fn describe(&self, better: Better) -> String {
        let way = if better == Better::Higher { "higher" } else { "lower" };
        match self {
            Self::Command(script) => format!("what `{}` prints; {way} is better", script.trim()),
            Self::Figure(key) => format!("{key}; {way} is better"),
        }
    }
}

impl Better {
    /// Why the change is not to be kept, if so.
    pub fn objection(self, difference: &Difference) -> Option<String> {
        let objection = match (difference.verdict(), self) {
            (Verdict::Higher, Self::Higher) | (Verdict::Lower, Self::Lower) => return None,
            (Verdict::Higher | Verdict::Lower, _) => "worse",
            (Verdict::WithinNoise, _) => "within the noise",
            (Verdict::TooLittleData, _) => "too little data; sample for longer",
        };
        Some(objection.into())
    }
}

pub fn shell(script: &str, input: impl Into<Stdio>) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).stdin(input);
    command
}

/// What an objective's command has printed.
pub fn reading(job: &Job, status: ExitStatus) -> Result<f64> {
    ensure!(status.success(), "the objective's command failed ({status}): {}", job.last_error_line());
    only_number(&job.last_output_line())
}

fn only_number(line: &str) -> Result<f64> {
    let words = line.split(|letter: char| letter.is_whitespace() || letter == '=');
    let numbers: Vec<f64> = words.filter_map(|word| word.parse().ok()).collect();
    match numbers[..] {
        [number] if number.is_finite() => Ok(number),
        _ => bail!(
            "the objective's command printed {line:?}; make its last line hold one number, such as 1250.5"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_is_never_guessed() {
        let read = |line| only_number(line).ok();
        assert_eq!(["12.5", "Requests/sec: 12.5", "ops=1.25e1 p99"].map(read), [Some(12.5); 3]);
        assert_eq!(["", "1,250", "12 of 13", "NaN", "12ms"].map(read), [None; 5]);
    }
}
