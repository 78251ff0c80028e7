//! `gcprobe report`, and the recorder that `--record` starts.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::Args;

use super::{misuse, options::parse_time, output::Output, say};
use crate::{
    profile::{Listener, Profile},
    recording::{self, Cut, Recorder, Replay, Threads},
    target::credentials::Invoker,
    view::View,
};

#[derive(Args)]
pub struct ReportOptions {
    /// A file that --record wrote
    recording: PathBuf,

    /// Leave out what came before this time of the run, such as 30s or 2m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Duration>,

    /// Leave out what came after this time of the run
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Duration>,

    /// Only this thread's stacks: an id, a name, or the start of names and a `*`; may be repeated
    #[arg(long, value_name = "THREAD")]
    thread: Vec<String>,

    /// Show hot rows as `count bp ret addr name`
    #[arg(long)]
    addresses: bool,

    #[command(flatten)]
    view: View,

    /// Write here instead of to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Returns the exit status.
pub fn run(options: &ReportOptions) -> Result<u8> {
    let (path, view) = (&options.recording, &options.view);
    let mut cut = cut_in_time(options.from, options.to);
    ensure_apart(path, options.output.as_deref())?;
    let output = Output::open(options.output.as_deref(), Invoker::find()?.as_ref())?.for_view(view)?;
    if !options.thread.is_empty() {
        cut.threads = Some(Threads::find(path, &options.thread)?);
    }
    let profile = Profile::new(options.addresses).with_details(view.format.needs_details());
    let mut replay = Replay::new(profile, cut);
    recording::read(path, options.addresses, |entry| replay.add(entry))?;
    replay.check_cut(path)?;
    output.write_report(view, &replay.report()).map(|()| 0)
}

pub fn cut_in_time(from: Option<Duration>, to: Option<Duration>) -> Cut {
    let (from_ns, to_ns) = (from.unwrap_or_default().as_nanos() as u64, to.map(|to| to.as_nanos() as u64));
    if to_ns.is_some_and(|to_ns| to_ns <= from_ns) {
        misuse("--to must be later than --from; both count from the start of the run");
    }
    Cut { from_ns, to_ns, threads: None }
}

/// Refuses an output that would overwrite the recording.
pub fn ensure_apart(recording: &Path, output: Option<&Path>) -> Result<()> {
    let identity = |path: &Path| {
        fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
    };
    let output = identity(output.unwrap_or(Path::new("/dev/stdout")));
    ensure!(
        output.is_none() || output != identity(recording),
        "the output would overwrite the recording {recording:?}; choose another --output"
    );
    Ok(())
}

pub fn start_recorder(output: Output) -> Result<Box<dyn Listener>> {
    Ok(Box::new(Recorder::start(|tape| {
        output.write(|sink| tape.write_to(sink)).map_err(|error| {
            say(&format!("{error:#}; the run goes on without a recording"));
            error.context("the recording ends early; make room, or choose another --record")
        })
    })?))
}
