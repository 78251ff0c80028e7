//! `gcprobe tune`: sample, change a knob, measure again, and keep or revert the change.

mod host;
mod live;
mod objective;
mod relaunch;
mod rounds;
mod rules;
mod summary;

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use clap::{ArgGroup, Args, value_parser};

use self::{
    host::{Host, Interrupted},
    live::Live,
    objective::{Better, Objective},
    relaunch::Relaunch,
    rounds::Rounds,
    rules::Rules,
};
use super::say;

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).args(["pid", "command"])))]
pub struct TuneOptions {
    /// Tune this running JVM
    #[arg(long, short, value_parser = value_parser!(i32).range(1..))]
    pid: Option<i32>,

    /// Tune this command by running it again and again
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,

    /// Which knobs to turn, when, and how far
    #[arg(long, value_name = "FILE", required_unless_present = "revert")]
    rules: Option<PathBuf>,

    /// A command that prints the program's throughput, or a figure such as gc.pauses.p99_ns
    #[arg(long, value_name = "COMMAND|FIGURE")]
    objective: Option<Objective>,

    /// Which way the objective should go [default: higher for a command, lower for a figure]
    #[arg(long, value_name = "WAY")]
    better: Option<Better>,

    /// Sample once, say what would be tried, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Undo all that tune has changed in the process, in any run
    #[arg(long, conflicts_with_all = ["command", "rules", "objective", "better", "dry_run"])]
    revert: bool,
}

/// Returns the exit status.
pub fn run(options: &TuneOptions) -> Result<u8> {
    let Some(path) = &options.rules else {
        return options.pid.map_or(Ok(()), live::revert).map(|()| 0);
    };
    let mut rules = Rules::read(path)?;
    if let Some(objective) = &options.objective {
        (rules.objective, rules.better) = (Some(objective.clone()), None);
    }
    let better = match &rules.objective {
        Some(Objective::Command(_)) => options.better.or(rules.better).unwrap_or(Better::Higher),
        Some(Objective::Figure(_)) => options.better.or(rules.better).unwrap_or(Better::Lower),
        None => {
            anyhow::ensure!(
                options.better.or(rules.better).is_none(),
                "`better` needs an objective; give one"
            );
            Better::Lower
        }
    };
    let host = Host::new()?;
    let rounds = Rounds::new(&rules, &host, options.dry_run)?;
    let outcome = match options.pid {
        Some(pid) => Live::open(pid, &rules, better, &host, options.dry_run).and_then(|jvm| rounds.run(jvm)),
        None => {
            Relaunch::open(&options.command, &rules, better, &host).and_then(|command| rounds.run(command))
        }
    };
    match outcome {
        Err(error) if error.is::<Interrupted>() => say("interrupted"),
        outcome => outcome?,
    }
    Ok(0)
}
