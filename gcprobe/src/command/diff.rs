//! `gcprobe diff`.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, value_parser};

use super::{
    options::parse_time,
    output::Output,
    report::{cut_in_time, ensure_apart},
    say,
};
use crate::{
    compare::{Outcome, Rule, Side, compare},
    recording::is_recording,
    target::credentials::Invoker,
    view::{DEFAULT_TOP, DiffFormat, describe_ruling, write_diff},
};

const RULE_MET: u8 = 3;

#[derive(Args)]
pub struct DiffOptions {
    /// A recording, or a directory of recordings of repeated runs
    #[arg(value_name = "BEFORE", required_unless_present = "before", requires = "second")]
    first: Option<PathBuf>,

    /// The same, after the change
    #[arg(value_name = "AFTER")]
    second: Option<PathBuf>,

    /// Recordings of repeated runs, in place of BEFORE
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "after", conflicts_with = "first")]
    before: Vec<PathBuf>,

    /// Recordings of repeated runs, in place of AFTER
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "before", conflicts_with = "first")]
    after: Vec<PathBuf>,

    /// Exit with 3 on a change beyond both this and the noise, such as 'gc.pauses.p99_ns>+10%'; may be repeated
    #[arg(long, value_name = "RULE")]
    fail_on: Vec<Rule>,

    /// Leave out what came before this time of each run, such as its warm-up
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Duration>,

    /// Leave out what came after this time of each run
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Duration>,

    /// The comparison's format
    #[arg(long, default_value = "text")]
    format: DiffFormat,

    /// Rows in each list of the text
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP, value_parser = value_parser!(u32).range(1..))]
    top: u32,

    /// Write here instead of to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Returns the exit status.
pub fn run(options: &DiffOptions) -> Result<u8> {
    let cut = cut_in_time(options.from, options.to);
    let before = recordings(options.first.iter().chain(&options.before))?;
    let after = recordings(options.second.iter().chain(&options.after))?;
    before.iter().chain(&after).try_for_each(|path| ensure_apart(path, options.output.as_deref()))?;
    let output = Output::open(options.output.as_deref(), Invoker::find()?.as_ref())?;
    let (before, after) = thread::scope(|scope| {
        let (before, after) = (scope.spawn(|| Side::read(&before, &cut)), Side::read(&after, &cut));
        let before =
            before.join().map_err(|_| anyhow!("the thread that reads BEFORE has died; please report it"));
        anyhow::Ok((before??, after?))
    })?;
    let comparison = compare(&before, &after, &options.fail_on);
    output.write(|sink| write_diff(sink, &comparison, options.format, options.top as usize))?;
    let with = |outcome| comparison.rules.iter().filter(move |ruling| ruling.outcome == outcome);
    if options.output.is_some() || options.format != DiffFormat::Text {
        with(Outcome::Met)
            .chain(with(Outcome::TooLittleData))
            .for_each(|ruling| say(&describe_ruling(ruling)));
    }
    match (with(Outcome::Met).next(), with(Outcome::NotMeasured).next()) {
        (Some(_), _) => Ok(RULE_MET),
        (None, Some(ruling)) => bail!(describe_ruling(ruling)),
        (None, None) => Ok(0),
    }
}

/// A file that is named twice counts once, or it would pass for a second run with the same result.
fn recordings<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for path in paths {
        if path.is_dir() {
            let found = recordings_in(path).with_context(|| format!("cannot read the directory {path:?}"))?;
            ensure!(
                !found.is_empty(),
                "{path:?} holds no recordings; make them with `gcprobe --record FILE`"
            );
            all.extend(found);
        } else {
            all.push(path.clone());
        }
    }
    let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    all.sort_by_cached_key(real);
    all.dedup_by_key(|path| real(path));
    Ok(all)
}

/// Reports and logs may lie beside them.
fn recordings_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_file() && is_recording(&path).with_context(|| format!("cannot read {path:?}"))? {
            found.push(path);
        }
    }
    Ok(found)
}
