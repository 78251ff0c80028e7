//! What the user can type.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Parser, Subcommand, value_parser};

use super::{
    daemon::DaemonOptions, diff::DiffOptions, report::ReportOptions, start_when::StartWhen, top::TopOptions,
    tune::TuneOptions,
};
use crate::{
    runtime::Wishes,
    session::{Section, Settings},
    view::{TraceFormat, TsvOptions, View},
};

pub const DEFAULT_BUDGET: f64 = 0.01;

/// Tells when memory management stopped a program, for how long, and which code is to blame.
#[derive(Parser)]
#[command(
    name = "gcprobe",
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true,
    override_usage = "gcprobe --pid <PID> [OPTIONS]\n       gcprobe [OPTIONS] -- <CMD>...\n       gcprobe trace [OPTIONS] (--pid <PID> | -- <CMD>...)\n       gcprobe top --pid <PID> [OPTIONS]\n       gcprobe report [OPTIONS] <RECORDING>\n       gcprobe diff [OPTIONS] <BEFORE> <AFTER>\n       gcprobe tune --rules <FILE> (--pid <PID> | -- <CMD>...)\n       gcprobe daemon [--config <FILE>] [--check]\n       gcprobe doctor [--pid <PID>]"
)]
pub struct Cli {
    #[command(subcommand)]
    pub verb: Option<Verb>,
    #[command(flatten)]
    pub profile: ProfileOptions,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Print a line for each GC event, as it happens
    Trace(TraceOptions),
    /// Show the last seconds of a process, live, on the whole terminal
    Top(TopOptions),
    /// Report on a recording, in any format, without root
    Report(ReportOptions),
    /// Show what changed between recordings, and fail a build on a regression
    Diff(DiffOptions),
    /// Watch the processes that a configuration selects, keep their runs, and serve metrics
    Daemon(DaemonOptions),
    /// Write the manual pages and the shells' completions, for packagers
    #[command(hide = true)]
    Manuals { share: PathBuf },
    /// Sample, change a knob, measure again, and keep or revert the change
    Tune(TuneOptions),
    /// Say what works on this kernel and this target, and how to get the rest
    Doctor {
        /// Also look at this process, without touching it
        #[arg(long, short, value_parser = value_parser!(i32).range(1..))]
        pid: Option<i32>,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).args(["pid", "command"])))]
pub struct RunOptions {
    /// Profile this running process, until Ctrl-C, --duration or its exit
    #[arg(long, short, value_parser = value_parser!(i32).range(1..))]
    pub pid: Option<i32>,

    /// Start this command, profile it from its start, and exit with its status
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,

    /// Stop measuring after this long, such as 10s, 500ms or 2m
    #[arg(long, short, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,

    /// The share of one core that probes may take from the target [default: 1%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_budget, conflicts_with = "exact")]
    budget: Option<f64>,

    /// No budget: see every call, however much that slows the target
    #[arg(long)]
    exact: bool,

    /// Wait until TEXT appears in FILE, to skip a warm-up
    #[arg(long, value_name = "FILE%TEXT")]
    pub start_when: Option<StartWhen>,

    /// With --pid, take in the process's children too; a command's always are
    #[arg(long)]
    pub follow: bool,

    /// Write here instead of to standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Also keep a recording, for `gcprobe report` and `gcprobe diff`
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
}

impl RunOptions {
    pub fn collecting(&self, sections: &[Section]) -> Settings {
        Settings::collecting(sections.into(), (!self.exact).then(|| self.budget.unwrap_or(DEFAULT_BUDGET)))
    }
}

#[derive(Args)]
pub struct ProfileOptions {
    #[command(flatten)]
    pub run: RunOptions,

    /// CPU samples a second for each busy thread [default: 99]
    #[arg(long, value_name = "HZ", value_parser = value_parser!(u32).range(1..=10_000))]
    frequency: Option<u32>,

    /// What to measure
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "cpu,gc,alloc")]
    collect: Vec<Section>,

    /// Show hot rows as `count bp ret addr name`
    #[arg(long)]
    addresses: bool,

    #[command(flatten)]
    pub view: View,
}

impl ProfileOptions {
    pub fn settings(&self) -> Settings {
        Settings {
            frequency: self.frequency,
            budget_outranks_frequency: self.frequency.is_none() || self.run.budget.is_some(),
            by_address: self.addresses,
            details: self.view.format.needs_details(),
            ..self.run.collecting(&self.collect)
        }
    }
}

#[derive(Args)]
pub struct TraceOptions {
    #[command(flatten)]
    pub run: RunOptions,

    /// The format of the lines
    #[arg(long, default_value = "text")]
    pub format: TraceFormat,

    #[command(flatten)]
    pub tsv: TsvOptions,
}

impl TraceOptions {
    pub fn settings(&self) -> Settings {
        let is_tsv = self.format == TraceFormat::Tsv;
        let snapshots = if is_tsv { self.tsv.events.clone() } else { Vec::new() };
        let usage = is_tsv && self.tsv.needs_usage();
        let phases = self.format == TraceFormat::Phases;
        let wishes = Wishes { pauses: true, phases, snapshots, usage, ..Wishes::default() };
        Settings { wishes, ..self.run.collecting(&[Section::Gc]) }
    }
}

pub fn parse_time(text: &str) -> Result<Duration, String> {
    const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    (seconds.or_else(|| humantime::parse_duration(text).ok()))
        .filter(|time| *time <= A_YEAR)
        .ok_or_else(|| "give a time from zero up to a year, such as 10s, 500ms or 2m".into())
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    (parse_time(text).ok().filter(|duration| !duration.is_zero()))
        .ok_or_else(|| "give a time above zero and up to a year, such as 10s, 500ms or 2m".into())
}

/// The sign is required, since `0.5` could mean either half a percent or half a core.
pub fn parse_budget(text: &str) -> Result<f64, String> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    (percent.filter(|percent| (0.01..=10_000.0).contains(percent)).map(|percent| percent / 100.0))
        .ok_or_else(|| "give a percentage of one core from 0.01% to 10000%, with its sign, such as 1%".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_seconds_unless_it_has_a_unit() {
        let millis = |text| parse_duration(text).map(|duration| duration.as_millis()).ok();
        assert_eq!(["2", "1.5s", "250ms", "1m 30s"].map(millis), [2000, 1500, 250, 90_000].map(Some));
        assert_eq!(["0", "-1", "soon", "inf", "1e18", ""].map(millis), [None; 6]);
    }

    #[test]
    fn a_budget_needs_its_sign() {
        assert_eq!(["1%", "0.5 %", "200%"].map(|text| parse_budget(text).ok()), [0.01, 0.005, 2.0].map(Some));
        assert_eq!(["0.5", "0%", "NaN%", "1,5%"].map(|text| parse_budget(text).ok()), [None; 4]);
    }
}
