//! The command line, with one module for each verb.

mod daemon;
mod diff;
mod doctor;
mod manuals;
mod options;
mod output;
mod profile;
mod readiness;
mod report;
mod run;
mod signals;
mod start_when;
mod top;
mod trace;
mod tune;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{Parser, error::ErrorKind};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use self::options::{Cli, Verb};
use crate::view::printable;

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let level =
        std::env::var("GCPROBE_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::WARN);
    let own_messages =
        Targets::new().with_target("gcprobe", level).with_default(level.min(LevelFilter::WARN));
    tracing_subscriber::registry()
        .with(fmt::layer().with_writer(io::stderr).with_timer(fmt::time::uptime()))
        .with(own_messages)
        .init();
    let result = match cli.verb {
        Some(Verb::Doctor { pid }) => doctor::run(pid),
        Some(Verb::Trace(options)) => trace::run(&options),
        Some(Verb::Report(options)) => report::run(&options),
        Some(Verb::Diff(options)) => diff::run(&options),
        Some(Verb::Top(options)) => top::run(&options),
        Some(Verb::Daemon(options)) => daemon::run(&options),
        Some(Verb::Manuals { share }) => manuals::write(&share),
        Some(Verb::Tune(options)) => tune::run(&options),
        None => profile::run(&cli.profile),
    };
    result.map_or_else(
        |error| {
            say(&format!("{error:#}"));
            ExitCode::FAILURE
        },
        ExitCode::from,
    )
}

/// For wrong usage that shows only in several arguments together.
fn misuse(message: &str) -> ! {
    clap::Error::raw(ErrorKind::ArgumentConflict, format!("{message}\n")).exit()
}

/// A message on standard error. That it cannot be written is no reason to lose a report.
fn say(message: &str) {
    let _ = io::stderr().write_all(format!("gcprobe: {}\n", printable(message)).as_bytes());
}
