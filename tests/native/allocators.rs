//! Exact counts and true times, in each allocator and each way of linking it.

use gcprobe_tests::{Gcprobe, Report, Running, Scratch, checks::assert_near, gcprobe, library};

const ROUNDS: u64 = 200;

fn assert_counts(report: &Report, allocator: &str) {
    let aligned =
        ["aligned_alloc", "memalign"].iter().filter_map(|name| report.find("/allocator/operations", name));
    assert_eq!(aligned.map(|row| row.number("/count") as u64).sum::<u64>(), ROUNDS);
    let counts = ["malloc", "calloc", "realloc", "posix_memalign", "free"].map(|name| report.calls(name));
    assert_eq!(counts, [3, 1, 2, 1, 7].map(|calls| calls * ROUNDS));
    assert_eq!(report["allocator"]["names"][0], allocator);
    assert_eq!(report["lost_events"], 0);
}

fn check(compiler: &str, flags: &[&str], preload: Option<&str>, allocator: &str) {
    let scratch = Scratch::default();
    let program = scratch.compile_with(compiler, "native/counted.c", flags);
    let preload = format!("LD_PRELOAD={}", preload.map(library).unwrap_or_default().display());
    assert_counts(
        &Gcprobe::watch(&["--exact"], &["env", &preload, &program, &ROUNDS.to_string()]),
        allocator,
    );
}

#[test]
fn glibc_in_each_kind_of_program() {
    for flags in [&[][..], &["-no-pie"], &["-static"], &["-static-pie"], &["-fuse-ld=lld"], &["-s"]] {
        check("gcc", flags, None, "glibc");
    }
}

#[test]
fn musl_linked_and_static() {
    check("musl-gcc", &[], None, "musl");
    check("musl-gcc", &["-static"], None, "musl");
}

#[test]
fn jemalloc_linked_preloaded_and_static() {
    check("gcc", &["-ljemalloc"], None, "jemalloc");
    check("gcc", &[], Some("libjemalloc.so.2"), "jemalloc");
    check("g++", &["-l:libjemalloc_pic.a", "-fuse-ld=lld"], None, "jemalloc");
}

#[test]
fn tcmalloc_linked_preloaded_and_static() {
    check("gcc", &["-ltcmalloc"], None, "tcmalloc");
    check("gcc", &[], Some("libtcmalloc_minimal.so.4"), "tcmalloc");
    check("g++", &["-l:libtcmalloc_minimal.a"], None, "tcmalloc");
}

#[test]
fn mimalloc_linked_and_preloaded() {
    check("gcc", &["-lmimalloc"], None, "mimalloc");
    check("gcc", &[], Some("libmimalloc.so"), "mimalloc");
}

#[test]
fn calls_that_fit_the_budget_are_exact_with_no_option() {
    let scratch = Scratch::default();
    let program = scratch.compile("native/counted.c", &[]);
    assert_counts(&Gcprobe::watch(&[], &[&program, &ROUNDS.to_string(), "15000"]), "glibc");
}

#[test]
fn the_probes_of_older_kernels_count_the_same() {
    let scratch = Scratch::default();
    let mut workload = Running::ready(&[&scratch.compile("native/counted.c", &[]), &ROUNDS.to_string()]);
    let probe =
        Gcprobe::attach_with(gcprobe().env("GCPROBE_UPROBES", "perf-event"), workload.pid(), &["--exact"]);
    workload.go();
    assert_counts(&probe.report(), "glibc");
}

#[test]
fn new_is_counted_once_and_may_throw() {
    let scratch = Scratch::default();
    for flags in [&[][..], &["-static"], &["-ljemalloc"], &["-ltcmalloc_minimal"]] {
        let program = scratch.compile("native/operators.cpp", flags);
        let report = Gcprobe::watch(&["--exact"], &[&program, "50"]);
        assert_eq!(report.calls("new"), 4 * 50, "{flags:?}");
        // Each exception is one more block from malloc.
        let exceptions = report.calls("malloc");
        assert!((50..=100).contains(&exceptions), "{flags:?}: {exceptions}");
        assert_eq!(report.calls("free"), 2 * 50 + exceptions, "{flags:?}");
    }
}

#[test]
fn a_call_of_known_length_reads_within_five_percent() {
    let scratch = Scratch::default();
    let preload = format!("LD_PRELOAD={}", scratch.compile("native/slow_allocator.c", &["-shared"]));
    let program = scratch.compile("native/paced.c", &[]);
    let report = Gcprobe::watch(&["--exact"], &["env", &preload, &program, "50", "2000", "0"]);
    assert_near("median, ns", report.operation("malloc").number("/p50_ns"), 50e3, 0.05);
}

#[test]
fn a_program_with_no_symbols_gets_a_note_and_no_zero() {
    let scratch = Scratch::default();
    let report = Gcprobe::watch(&[], &[&scratch.compile("native/counted.c", &["-static", "-s"]), "10"]);
    assert!(report["allocator"].is_null() && report.has_note("keep its symbols"), "{}", *report);
}
