//! Pauses against the JVM's own safepoint log.

use std::fs;

use gcprobe_tests::{
    Gcprobe, Jdk, OTHER_JDKS, Report, Running, Scratch,
    checks::*,
    eventually, gcprobe,
    safepoint_log::{self, Log},
};

fn collectors(jdk: &Jdk) -> &'static [&'static str] {
    match jdk.release {
        8 => &["Serial", "Parallel", "G1"],
        11 => &["Serial", "Parallel", "G1", "Z"],
        _ => &["Serial", "Parallel", "G1", "Z", "Shenandoah"],
    }
}

fn garbage(scratch: &Scratch, jdk: &Jdk, collector: &str) -> Vec<String> {
    let (choice, logging) =
        (format!("-XX:+Use{collector}GC"), safepoint_log::options(jdk, &scratch.path("log")));
    let mut options = vec!["-XX:+UnlockExperimentalVMOptions", &choice, "-Xmx192m", "-Xms192m"];
    options.extend(logging.iter().map(String::as_str));
    [scratch.java(jdk, "Garbage", &options), vec!["0.6".into()]].concat()
}

fn assert_agreement(report: &Report, log: &Log, case: &str) {
    let sum = |field| report.rows("/gc/other_stops").iter().map(|row| row.number(field)).sum::<f64>();
    let (mut count, mut sum_ns) = (report.number("/gc/pauses/count"), report.number("/gc/pauses/sum_ns"));
    let mut logged = log.gc_stops();
    if log.stops.iter().all(|(operation, _)| operation.is_empty()) {
        // This log does not say which stops were for GC.
        (count, sum_ns) = (count + sum("/count"), sum_ns + sum("/sum_ns"));
        logged = log.stops.iter().map(|&(_, stopped_ns)| stopped_ns).collect();
    }
    let logged_ns: f64 = logged.iter().sum();
    assert_within(case, count, 3.0..);
    assert_eq!(count, logged.len() as f64, "{case}");
    assert_near(case, sum_ns, logged_ns, 0.05);
    assert_eq!(report["lost_events"], 0);
}

fn check_collectors(jdk: &Jdk) {
    let scratch = Scratch::default();
    for &collector in collectors(jdk) {
        let case = format!("{collector} on JDK {}", jdk.release);
        let report = Gcprobe::launch(&[], &garbage(&scratch, jdk, collector));
        let log = Log::read(&scratch.path("log"), 0);
        assert_agreement(&report, &log, &case);
        assert_eq!(report.number("/gc/cycles"), log.collections as f64, "{case}");
        assert_eq!(report["target"]["runtime"], "jvm");
        assert!(report["target"]["collector"].as_str().unwrap().starts_with(collector), "{case}");
        assert!(report["gc"]["causes"].to_string().contains("(System.gc())"), "{case}: {}", report["gc"]);
        assert_eq!(report.row("/gc/other_stops", "ThreadDump")["count"], 1, "{case}");
    }
}

#[test]
fn every_pause_from_the_start_equals_the_log() {
    check_collectors(&Jdk::system());
}

#[test]
fn every_pause_equals_the_log_on_other_versions() {
    OTHER_JDKS.into_iter().for_each(|release| check_collectors(&Jdk::other(release)));
}

#[test]
fn a_running_jvm_gives_the_pauses_since_attaching() {
    let (scratch, jdk) = (Scratch::default(), Jdk::system());
    let mut jvm = Running::ready(&garbage(&scratch, &jdk, "Parallel"));
    jvm.round();
    let before = fs::read_to_string(scratch.path("log")).unwrap().len();
    let probe = Gcprobe::attach(jvm.pid(), &[]);
    jvm.round();
    let report = probe.interrupt();
    let log = Log::read(&scratch.path("log"), before);
    assert_agreement(&report, &log, "attached");
    let young = report.row("/gc/causes", "young (allocation failure)").number("/count") as usize;
    assert_eq!(2 * young, log.text.matches("Pause Young (Allocation Failure)").count());
    assert!(report["target"]["version"].as_str().unwrap().starts_with(&jdk.release.to_string()));
}

fn check_stripped(jdk: &Jdk) {
    let scratch = Scratch::default();
    let jdk = jdk.stripped_copy(&scratch);
    for &collector in collectors(&jdk) {
        let case = format!("{collector} on stripped JDK {}", jdk.release);
        let mut run = Running::spawn(
            gcprobe()
                .args(["--format", "json", "--collect", "gc,alloc", "--"])
                .args(garbage(&scratch, &jdk, collector)),
        );
        // Watchpoints are placed while the JVM starts, which on a loaded machine is a race.
        run.await_error_line("ready");
        let watchpoints = || run.descriptors().iter().filter(|target| target.contains("perf_event")).count();
        eventually("the watchpoints", || watchpoints() >= 2 + usize::from(collector == "Shenandoah"));
        run.go();
        let report = Gcprobe(run).report();
        assert_agreement(&report, &Log::read(&scratch.path("log"), 0), &case);
        assert!(report["target"]["collector"].as_str().unwrap().starts_with(collector), "{case}");
        assert!(report["gc"]["causes"].to_string().contains("(System.gc())"), "{case}: {}", report["gc"]);
        assert!(
            report.has_note("is stripped")
                && report["allocations"].is_null()
                && report["gc"]["triggers"].is_null()
        );
    }
}

#[test]
fn a_stripped_jvm_gives_the_same_pauses_by_watchpoints() {
    check_stripped(&Jdk::system());
}

#[test]
fn so_does_the_newest_of_the_other_versions() {
    check_stripped(&Jdk::other(25));
}
