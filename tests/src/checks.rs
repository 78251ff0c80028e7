//! What must hold for any runtime. A workload here prints its own count of collections first.

use std::{thread, time::Duration};

use crate::{Gcprobe, Report, Running, Scratch, gcprobe};

/// Attaches for one round, and gives the workload's numbers too.
pub fn one_round(options: &[&str], words: &[String]) -> (Report, Vec<f64>) {
    let mut workload = Running::ready(words);
    let probe = Gcprobe::attach(workload.pid(), options);
    let numbers = workload.round();
    (probe.interrupt(), numbers)
}

/// The lines of `trace` for one round, and the workload's numbers.
pub fn traced_round(words: &[String]) -> (Vec<Report>, Vec<f64>) {
    let mut workload = Running::ready(words);
    let mut trace =
        Running::spawn(gcprobe().args(["trace", "--format", "jsonl", "--pid", &workload.pid().to_string()]));
    trace.await_error_line("gcprobe: attached");
    let numbers = workload.round();
    trace.signal(nix::sys::signal::Signal::SIGINT);
    (trace.finish().output.lines().map(Report::parse).collect(), numbers)
}

pub fn assert_near(what: &str, measured: f64, own: f64, tolerance: f64) {
    println!("{what}: {measured:.3} against {own:.3}");
    assert!((measured / own - 1.0).abs() <= tolerance, "{what}: {measured} against {own}");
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
