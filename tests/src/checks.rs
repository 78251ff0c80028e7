//! What must hold for any runtime. A workload here prints its own count of collections first.

use std::{
    collections::{BTreeSet, HashMap},
    fmt::Debug,
    ops::{RangeBounds, RangeFrom},
    panic::Location,
    thread,
    time::Duration,
};

use nix::sys::signal::Signal;

use crate::{Daemon, Gcprobe, Report, Running, Scratch, eventually, gcprobe};

/// Any figure above zero.
pub const SOME: RangeFrom<f64> = f64::MIN_POSITIVE..;

/// Attaches for one round, and gives the workload's numbers too.
pub fn one_round(options: &[&str], words: &[String]) -> (Report, Vec<f64>) {
    let mut workload = Running::ready(words);
    let probe = Gcprobe::attach(workload.pid(), options);
    let numbers = workload.round();
    (probe.interrupt(), numbers)
}

/// The lines of `trace` for one round, and the workload's numbers.
pub fn traced_round(words: &[String]) -> (Vec<Report>, Vec<f64>) {
    let (lines, printed) = output_of_round(&mut Running::ready(words), &["trace", "--format", "jsonl"]);
    (
        lines.lines().map(Report::parse).collect(),
        printed.iter().map(|line| line.parse().expect("a number")).collect(),
    )
}

/// For a figure that chance or the machine moves. `--show-output` tells how much room each has.
#[track_caller]
pub fn assert_within(what: &str, figure: f64, range: impl RangeBounds<f64> + Debug) {
    println!("{}: {what}: {figure:.4} in {range:.4?}", Location::caller());
    assert!(range.contains(&figure), "{what}: {figure} is not in {range:?}");
}

#[track_caller]
pub fn assert_about(what: &str, figure: f64, expected: f64, tolerance: f64) {
    assert_within(what, figure, expected - tolerance..expected + tolerance);
}

/// The tolerance is a share of the runtime's own figure.
#[track_caller]
pub fn assert_near(what: &str, measured: f64, own: f64, tolerance: f64) {
    assert_about(&format!("{what} ({measured:.0} against {own:.0})"), measured / own, 1.0, tolerance);
}

/// Of pauses as measured and by the runtime's own clock, in nanoseconds. The tenth that differ most are left out: a
/// thread can lose its CPU between a probe and that clock.
#[track_caller]
pub fn assert_pauses_near(measured: impl IntoIterator<Item = f64>, own: &[f64], tolerance: f64) {
    let measured = Vec::from_iter(measured);
    assert_eq!(measured.len(), own.len());
    let mut pairs: Vec<_> = measured.iter().zip(own).collect();
    pairs.sort_by_key(|&(measured, own)| (measured - own).abs() as u64);
    let (measured, own): (Vec<f64>, Vec<f64>) = pairs[..pairs.len() * 9 / 10].iter().copied().unzip();
    assert_near("paused, ns", measured.iter().sum(), own.iter().sum(), tolerance);
}

pub fn assert_recording_gives_the_same_report(words: &[String]) {
    let scratch = Scratch::default();
    let (live, own) = one_round(&["--record", &scratch.path("run")], words);
    let later = Running::spawn(gcprobe().args(["report", "--format", "json", &scratch.path("run")])).finish();
    let later = Report::parse(&later.output);
    assert_eq!(later.number("/gc/cycles"), own[0]);
    for section in ["target", "gc", "cpu", "allocations"] {
        assert_eq!(live[section], later[section], "{section}");
    }
}

/// The command line must hold the path of `garbage` in the scratch directory, by which the daemon selects it.
pub fn assert_daemon_and_diff_serve(runtime: &str, scratch: &Scratch, words: &[String]) {
    let mut workload = Running::ready(words);
    let mut daemon =
        Daemon::start(scratch, &format!("[[watch]]\nname = 'one'\ncommand = '{}'", scratch.path("garbage")));
    daemon.await_attached(workload.pid());
    let (cycles, label) = (workload.round()[0], format!("runtime=\"{runtime}\""));
    eventually("its collections", || daemon.metric("gcprobe_gc_collections_total", &[&label]) == cycles);
    daemon.reload("", "reloaded");
    assert_eq!(daemon.report_of(workload.pid()).number("/gc/cycles"), cycles);
    let recording = &daemon.files(".gcprobe")[0];
    let changes = Running::spawn(gcprobe().args(["diff", "--format", "json", recording, recording])).finish();
    let changes = Report::parse(&changes.output).rows("/changes");
    let pauses = changes.iter().find(|change| change["figure"] == "gc.pauses.count").expect("the pauses");
    assert!(pauses.number("/before") > 0.0 && pauses["change"] == 0.0, "{}", **pauses);
}

/// Runs two at once, below a shell.
pub fn assert_a_tree_is_reported_whole(runtime: &str, words: &[String]) {
    let shell = ["sh", "-c", "read go; echo | \"$@\" & echo | \"$@\"; wait", "sh"].map(String::from);
    let report = Gcprobe::launch(&[], &[&shell, words].concat());
    let mut processes = report.rows("/processes");
    processes.retain(|process| process["target"]["runtime"] == runtime);
    let cycles: Vec<f64> = processes.iter().map(|process| process.number("/gc/cycles")).collect();
    assert!(cycles.len() == 2 && cycles.iter().all(|&cycles| cycles > 0.0), "{cycles:?}");
    assert_eq!(report.number("/gc/cycles"), cycles.iter().sum::<f64>());
    let bytes = |part: &Report| Some(part["gc"]["allocation_rate"].as_f64()? * part.number("/duration_ns"));
    if let Some(whole) = bytes(&report) {
        assert_near("bytes by the rates", whole, processes.iter().filter_map(bytes).sum(), 0.01);
    }
}

/// The names that `trace --format phases` begins in one round, which must be nested and have `pausetimes` too.
pub fn phase_names(words: &[String]) -> BTreeSet<String> {
    let (scratch, mut workload) = (Scratch::default(), Running::ready(words));
    let options = ["trace", "--format", "phases", "--record", &scratch.path("run")];
    let log = output_of_round(&mut workload, &options).0;
    assert_nested(&log);
    let times = Running::spawn(gcprobe().args(["report", "--format", "pausetimes", &scratch.path("run")]));
    assert!(Report::parse(&times.finish().output).number("/max_latency") > 0.0);
    log.lines().filter_map(|line| Some(line.split_once("ev_begin: ")?.1.to_owned())).collect()
}

/// Runs gcprobe beside one round. Gives its output, and the lines that the workload printed.
pub fn output_of_round(workload: &mut Running, words: &[&str]) -> (String, Vec<String>) {
    let mut tool = Running::spawn(gcprobe().args(words).args(["--pid", &workload.pid().to_string()]));
    tool.await_error_line("gcprobe: attached");
    workload.go();
    let printed = workload.await_ready();
    tool.signal(Signal::SIGINT);
    let ended = tool.finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
    (ended.output, printed)
}

pub fn assert_nested(log: &str) {
    let mut open: HashMap<&str, Vec<&str>> = HashMap::new();
    for line in log.lines() {
        let (domain, text) = line.split_once("] ").unwrap_or_else(|| panic!("no domain in {line:?}"));
        let open = open.entry(domain).or_default();
        open.extend(text.strip_prefix("ev_begin: "));
        text.strip_prefix("ev_end: ").into_iter().for_each(|name| assert_eq!(open.pop(), Some(name)));
    }
    assert!(!open.is_empty() && open.values().all(Vec::is_empty), "{open:?}");
}

/// Kills gcprobe at several points of a round, with every probe armed.
pub fn assert_survives_kill_9(words: &[String]) {
    let mut workload = Running::ready(words);
    for delay_ms in [5, 40, 120] {
        let probe = Gcprobe::attach(workload.pid(), &["--exact", "--frequency", "2000"]);
        workload.go();
        thread::sleep(Duration::from_millis(delay_ms));
        drop(probe);
        assert!(workload.numbers()[0] > 0.0);
    }
    let ended = workload.finish();
    assert_eq!((ended.status, ended.errors.as_str()), (0, ""));
}

/// For a workload that prints the same in every round. Some kills come while the probes are being placed.
pub fn assert_output_survives_kills(words: &[String], kills: usize) {
    let (mut workload, mut random) = (Running::ready(words), fastrand::Rng::with_seed(1));
    let output = workload.round();
    for kill in 0..kills {
        let options: &[&str] = if random.bool() { &["--exact"] } else { &[] };
        let mut probe = Running::spawn(gcprobe().args(options).args(["--pid", &workload.pid().to_string()]));
        if random.u8(..4) > 0 {
            probe.await_error_line("gcprobe: attached");
        }
        workload.go();
        thread::sleep(Duration::from_millis(random.u64(..60)));
        drop(probe);
        assert_eq!(workload.numbers(), output, "after kill {kill}");
    }
    let ended = workload.finish();
    assert_eq!((ended.status, ended.errors.as_str()), (0, ""));
}

/// The names of the frames of a row's heaviest stack, the innermost first.
pub fn heaviest_stack(row: &Report) -> Vec<String> {
    row.rows("/stacks/0/frames")
        .iter()
        .map(|frame| frame["name"].as_str().expect("a name").to_owned())
        .collect()
}

/// The number of the workload's line that ends in a comment.
pub fn line_of(workload: &str, comment: &str) -> usize {
    let text = std::fs::read_to_string(crate::source(workload)).expect("the workload's source");
    text.lines().position(|line| line.ends_with(comment)).expect("the comment") + 1
}
