//! Heap sizes, cycles and stalls against the JVM's own log, as `gcprobe trace` gives them.

use std::fs;

use gcprobe_tests::{Gcprobe, Jdk, OTHER_JDKS, Report, Running, Scratch, checks::*, gcprobe};
use nix::sys::signal::Signal;

const MIB: f64 = 1024.0 * 1024.0;

fn garbage(scratch: &Scratch, jdk: &Jdk, collector: &str, heap: &str) -> Vec<String> {
    let log = match jdk.release {
        8 => format!("-Xloggc:{}", scratch.path("log")),
        _ => format!("-Xlog:gc,gc+stats:file={}:none:filecount=0", scratch.path("log")),
    };
    let options = ["-XX:+UnlockExperimentalVMOptions", &format!("-XX:+Use{collector}GC"), heap, &log];
    [scratch.java(jdk, "Garbage", &options), vec!["0.5".into()]].concat()
}

/// Returns the lines of one kind, and the JVM's log.
fn trace(jdk: &Jdk, collector: &str, heap: &str) -> (impl Fn(&str) -> Vec<Report> + use<>, String) {
    let scratch = Scratch::default();
    let mut run = Running::spawn(
        gcprobe().args(["trace", "--format", "jsonl", "--"]).args(garbage(&scratch, jdk, collector, heap)),
    );
    run.go();
    let ended = run.finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
    let lines = move |event: &str| {
        ended.output.lines().map(Report::parse).filter(|line| line["event"] == event).collect()
    };
    (lines, fs::read_to_string(scratch.path("log")).unwrap())
}

/// From `25M->3M(92M)` or `25600K->3072K(94208K)`, in MiB.
fn logged_heap(line: &str) -> Option<[f64; 2]> {
    let (before, after) = line.split_once("->")?;
    let size = |text: &str| match text.split_at(text.find(['M', 'K'])?) {
        (number, unit) if unit.starts_with('K') => Some(number.parse::<f64>().ok()? / 1024.0),
        (number, _) => number.parse().ok(),
    };
    Some([size(before.rsplit(' ').next()?)?, size(after)?])
}

fn check_heap(jdk: &Jdk) {
    let (lines, log) = trace(jdk, "Parallel", "-Xmx512m");
    let (pauses, logged) = (lines("pause"), log.lines().filter_map(logged_heap).collect::<Vec<_>>());
    // One pause may hold two collections, which the log gives a line each.
    let mut logged = logged.iter().peekable();
    for pause in &pauses {
        let [before, after] = ["/heap_before", "/heap_after"].map(|field| pause.number(field) / MIB);
        let mut expected = *logged.next().expect(&log);
        if let Some(second) =
            logged.next_if(|next| pause["kind"] == "full" && (next[0] - expected[1]).abs() < 1.0)
        {
            expected[1] = second[1];
        }
        assert!(
            (before - expected[0]).abs() < 1.5 && (after - expected[1]).abs() < 1.5,
            "{} in {log}",
            **pause
        );
    }
    assert!(pauses.len() > 2 && logged.next().is_none() && pauses[1].number("/allocation_rate") > MIB);
}

fn check_zgc(jdk: &Jdk) {
    let (lines, log) = trace(jdk, "Z", "-Xmx128m");
    let stall_ms = |line: &str| {
        line.strip_prefix("Allocation Stall (")?.rsplit(' ').next()?.strip_suffix("ms")?.parse().ok()
    };
    let logged: Vec<f64> = log.lines().filter_map(stall_ms).collect();
    let stalls: Vec<f64> = lines("stall")
        .iter()
        .filter(|stall| stall["kind"] == "allocation stall")
        .map(|stall| stall.number("/duration_ns") / 1e6)
        .collect();
    let case = format!("stalls on JDK {}", jdk.release);
    assert_within(&case, logged.len() as f64, 1.0..);
    assert_eq!(stalls.len(), logged.len(), "{case}: {stalls:?} against {logged:?}");
    assert_near(&case, stalls.iter().sum(), logged.iter().sum(), 0.01);
    let finished = log
        .lines()
        .filter(|line| line.starts_with("GC(") && line.contains("Collection (") && line.contains("->"))
        .count();
    let cycles = lines("cycle");
    assert_eq!(
        cycles.iter().filter(|cycle| cycle["heap_after"].is_u64()).count(),
        finished,
        "JDK {}",
        jdk.release
    );
    assert!(cycles[0].number("/duration_ns") > cycles[0].number("/paused_ns"));
}

#[test]
fn heap_sizes_cycles_and_stalls_equal_the_log() {
    check_heap(&Jdk::system());
    check_zgc(&Jdk::system());
}

#[test]
fn they_equal_it_on_other_versions() {
    for jdk in OTHER_JDKS.map(Jdk::other) {
        check_heap(&jdk);
        if jdk.release > 8 {
            check_zgc(&jdk);
        }
    }
}

#[test]
fn shenandoahs_pacing_equals_its_statistics() {
    let (lines, log) = trace(&Jdk::system(), "Shenandoah", "-Xmx64m");
    // Such as `12 of 345 ms ( 3.5%): main`, after each cycle, with the part of a millisecond rounded.
    let own: Vec<f64> = log
        .lines()
        .filter(|line| line.ends_with("): main"))
        .map(|line| line.split_whitespace().next().unwrap().parse().unwrap())
        .collect();
    let last_cycle = lines("cycle").into_iter().rfind(|cycle| cycle["heap_after"].is_u64()).unwrap();
    let end_ns = |line: &Report| line.number("/time_ns") + line.number("/duration_ns");
    let is_logged = |wait: &&Report| end_ns(wait) < end_ns(&last_cycle);
    let (own_ms, seen_ms) = (
        own.iter().sum::<f64>(),
        lines("stall").iter().filter(is_logged).map(|wait| wait.number("/duration_ns") / 1e6).sum::<f64>(),
    );
    assert_within("paced, ms", own_ms, 10.0..);
    assert_near("paced, ms", seen_ms, own_ms, 0.15 + 12.0 / own_ms);
}

#[test]
fn a_line_comes_while_the_program_runs() {
    let (scratch, jdk) = (Scratch::default(), Jdk::system());
    let mut jvm = Running::ready(&garbage(&scratch, &jdk, "G1", "-Xmx64m"));
    let mut tracer = Running::spawn(gcprobe().args(["trace", "--pid", &jvm.pid().to_string()]));
    tracer.await_error_line("gcprobe: attached");
    jvm.go();
    let line = std::iter::repeat_with(|| tracer.line()).find(|line| line.contains("pause")).unwrap();
    assert!(["young (", "to safepoint", "heap ", " -> "].iter().all(|words| line.contains(words)), "{line}");
    tracer.signal(Signal::SIGINT);
    assert_eq!(tracer.finish().status, 0);
}

#[test]
fn the_collectors_share_of_the_cpu_follows_its_pauses() {
    let scratch = Scratch::default();
    let report =
        Gcprobe::watch(&["--frequency", "999"], &garbage(&scratch, &Jdk::system(), "Serial", "-Xmx64m"));
    // One thread runs at a time, apart from the compilers.
    let (paused, cpu) = (report.number("/gc/paused_share"), report.number("/gc/cpu_share"));
    assert_within("paused", paused, 0.2..);
    assert_about("CPU less paused", cpu - paused, 0.0, 0.2);
}
