//! Hot functions are sampled, and the report says so.

use gcprobe_tests::{Gcprobe, Running, Scratch, checks::*, gcprobe};

#[test]
fn a_hot_loop_is_sampled_while_a_rare_call_stays_exact() {
    let scratch = Scratch::default();
    let mut workload = Running::ready(&[&scratch.compile("native/churn.c", &[]), "3"]);
    let probe = Gcprobe::attach(workload.pid(), &[]);
    let callocs = workload.round()[2];
    let report = probe.interrupt();
    assert_eq!(report.calls("calloc"), callocs as u64);
    for name in ["malloc", "free"] {
        let operation = report.operation(name);
        assert_eq!(operation["exact"], false);
        assert_within("timed", operation.number("/timed"), SOME);
        assert_within("coverage", operation.number("/coverage"), ..0.2);
    }
    assert_within("allocating", report.number("/allocator/cpu_share"), 0.5..);
}

#[test]
fn the_text_gives_no_totals_for_sampled_calls() {
    let scratch = Scratch::default();
    let mut run = Running::spawn(gcprobe().args(["--", &scratch.compile("native/churn.c", &[]), "1"]));
    run.go();
    let text = run.finish().output;
    let row = text.lines().find(|line| line.starts_with("malloc  ") && line.contains("seen")).expect(&text);
    let row: Vec<&str> = row.split_whitespace().collect();
    assert!(row[1] == "sampled" && row.contains(&"-"), "{text}");
    assert!(text.contains("ELAPSED TIME DISTRIBUTION") && text.contains("of the CPU samples"), "{text}");
}

#[test]
fn a_call_that_outlasts_its_burst_is_timed_whole() {
    let scratch = Scratch::default();
    let preload = format!("LD_PRELOAD={}", scratch.compile("native/slow_allocator.c", &["-shared"]));
    let program = scratch.compile("native/paced.c", &[]);
    // Another thread's calls use each burst up within a few milliseconds.
    let report = Gcprobe::watch(&[], &["env", &preload, &program, "20000", "150", "0", "busy"]);
    let malloc = report.operation("malloc");
    assert_eq!(malloc["exact"], false);
    assert_eq!(report["lost_events"], 0);
    assert!(malloc.number("/max_ns") > 10e6, "{}", *malloc);
}

#[test]
fn threads_that_switch_often_are_still_sampled() {
    let scratch = Scratch::default();
    let mut workload = Running::ready(&[&scratch.compile("native/server.c", &[]), "9", "40000"]);
    let probe = Gcprobe::attach(workload.pid(), &["--collect", "cpu"]);
    workload.round();
    let report = probe.interrupt();
    assert!(report.has_note("switch too often"), "{}", *report);
    assert_within("handling", report.share("handle_request"), 0.3..);
}
