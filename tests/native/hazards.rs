//! Programs that other profilers' probes have killed, or have given false times for.

use gcprobe_tests::{Gcprobe, Report, Scratch, checks::assert_output_survives_kills};

const CALLS: u64 = 20;

fn leaving(way: &str) -> Report {
    let scratch = Scratch::default();
    let allocator = scratch.compile("native/calling_allocator.c", &["-shared", "-fexceptions"]);
    let program = scratch.compile("native/leaving.cpp", &[&allocator]);
    Gcprobe::watch(&["--exact"], &[&program, way, &CALLS.to_string()])
}

fn assert_later_calls_are_timed(report: &Report) {
    let calloc = report.operation("calloc");
    assert!(report.calls("calloc") >= CALLS && calloc["timed"] == calloc["count"], "{}", *calloc);
}

fn assert_counted_but_not_timed(report: &Report) {
    assert_eq!(report.calls("malloc"), CALLS);
    assert_eq!(report.operation("malloc")["timed"], 0);
    assert_later_calls_are_timed(report);
}

#[test]
fn an_exception_may_pass_through_an_allocator() {
    assert_counted_but_not_timed(&leaving("throw"));
}

#[test]
fn longjmp_may_leave_an_allocator() {
    assert_counted_but_not_timed(&leaving("longjmp"));
}

#[test]
fn a_coroutine_may_change_threads_inside_an_allocator() {
    let report = leaving("migrate");
    // The other thread knows nothing of the outer call, so glibc's inner one counts there.
    assert_eq!(
        (report.calls("malloc"), report.operation("malloc").number("/timed") as u64),
        (2 * CALLS, CALLS)
    );
    assert_later_calls_are_timed(&report);
}

#[test]
fn a_recursive_call_counts_once_with_its_whole_time() {
    let report = leaving("recurse");
    assert_eq!(report.calls("malloc"), CALLS);
    let malloc = report.operation("malloc");
    assert!(malloc["timed"] == CALLS && malloc.number("/p50_ns") > 29e6, "{}", *malloc);
}

#[test]
fn a_seccomp_filter_that_kills_by_default_sees_nothing_of_the_probes() {
    let scratch = Scratch::default();
    let words = [&scratch.compile("native/sandboxed.c", &[]), "100"];
    for report in [Gcprobe::watch(&[], &words), Gcprobe::launch(&[], &words)] {
        assert_eq!(report.calls("calloc"), 100);
    }
}

#[test]
fn a_command_that_blocks_signals_finds_none_waiting() {
    let scratch = Scratch::default();
    let library = scratch.compile("native/page_allocator.c", &["-shared"]);
    let report = Gcprobe::launch(&[], &[scratch.compile("native/masked.c", &[]), library]);
    assert_eq!(report["target"]["command"], "masked");
}

#[test]
fn kills_at_any_moment_leave_the_output_as_it_was() {
    let scratch = Scratch::default();
    assert_output_survives_kills(&[scratch.compile("native/digest.c", &[])], 20);
}
