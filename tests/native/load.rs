//! More threads, stacks and calls than gcprobe has room for at once.

use gcprobe_tests::{Gcprobe, Running, Scratch, checks::assert_within, gcprobe};
use nix::sys::signal::Signal;

fn check_crowd(waiting: u64, fleeting: u64) {
    let scratch = Scratch::default();
    let words = [scratch.compile("native/crowd.c", &[]), waiting.to_string(), fleeting.to_string()];
    let report = Gcprobe::watch(&["--exact", "--frequency", "499"], &words);
    assert_eq!(report.calls("valloc"), waiting + fleeting);
    assert_eq!(report["lost_events"], 0);
    // Each computes for half a second.
    for name in ["early", "late"] {
        assert_within(name, report.row("/cpu/methods", name).number("/total"), 200.0..375.0);
    }
}

#[test]
fn two_thousand_threads_are_all_seen() {
    check_crowd(2000, 0);
}

#[test]
fn a_thousand_new_threads_a_second_are_all_seen() {
    // More than the kernel's table of threads holds.
    check_crowd(1, 6000);
}

#[test]
fn every_sample_is_in_the_stacks_when_nearly_all_differ() {
    let scratch = Scratch::default();
    let (program, recording) = (scratch.compile("native/paths.c", &[]), scratch.path("run"));
    let options = ["--collect", "cpu", "--frequency", "5000", "--record", &recording];
    let report = Gcprobe::watch(&options, &[&program, "2"]);
    let folded = Running::spawn(gcprobe().args(["report", "--format", "folded", &recording])).finish().output;
    let counts: Vec<f64> =
        folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    assert_within("stacks", counts.len() as f64, 5001.0..);
    assert_eq!(counts.iter().sum::<f64>(), report.number("/cpu/samples"));
}

#[test]
fn with_a_stalled_reader_the_calls_kept_and_lost_add_up() {
    const ROUNDS: u64 = 150_000;
    let scratch = Scratch::default();
    let mut workload = Running::ready(&[scratch.compile("native/counted.c", &[]), ROUNDS.to_string()]);
    let probe = Gcprobe::attach(workload.pid(), &["--exact", "--collect", "alloc"]);
    probe.0.signal(Signal::SIGSTOP);
    workload.go();
    assert_eq!(workload.finish().status, 0);
    probe.0.signal(Signal::SIGCONT);
    let report = probe.report();
    let counts = ["malloc", "calloc", "free"].map(|name| report.calls(name));
    assert_eq!(counts, [3, 1, 7].map(|calls| calls * ROUNDS));
    let operations = report.rows("/allocator/operations");
    let untimed: f64 = operations.iter().map(|row| row.number("/count") - row.number("/timed")).sum();
    // The stacks of some calls are lost too.
    assert!(untimed > 0.0 && report.number("/lost_events") >= untimed, "{}", report["lost_events"]);
}
