//! Node, against `--trace-gc` and `v8.GCProfiler`.

use std::{collections::BTreeMap, fs};

use gcprobe_tests::{
    Gcprobe, Report, Running, Scratch,
    checks::*,
    gcprobe,
    languages::{NEWEST_NODE, SYSTEM_NODE, script},
};

fn garbage(node: &str, options: &[&str], workers: &str) -> Vec<String> {
    batches_of_garbage(node, options, ["150", workers])
}

fn batches_of_garbage(node: &str, options: &[&str], arguments: [&str; 2]) -> Vec<String> {
    let options =
        [&[node, "--expose-gc", "--max-semi-space-size=4", "--no-logfile-per-isolate"], options].concat();
    script(&options, "node/garbage.js", &arguments)
}

/// Of `[7:0x5f0] 31 ms: Scavenge 4.5 (5.0) -> 3.9 (6.0) MB, 0.55 / 0.00 ms (average mu = 1.0, ...) task; `.
struct Logged {
    isolate: String,
    label: String,
    mebibytes: [f64; 2],
    paused_ns: f64,
}

fn logged(line: &str) -> Option<Logged> {
    let (isolate, rest) = line.split_once(']')?;
    let rest = rest.split_once(" ms: ")?.1.trim_start_matches("Incremental ");
    let number_before = |mark| rest.split_once(mark)?.0.rsplit(' ').find_map(|word| word.parse::<f64>().ok());
    let reason = rest.rsplit_once("current mu = ")?.1.split_once(") ")?.1.split(';').next()?;
    Some(Logged {
        isolate: isolate.into(),
        label: format!("{} ({reason})", rest.split(' ').next()?.to_lowercase()),
        mebibytes: [number_before(" -> ")?, number_before(" MB,")?],
        paused_ns: number_before(" / ")? * 1e6,
    })
}

fn launch(verb: &[&str], words: &[String]) -> (String, Vec<Logged>) {
    let mut run = Running::spawn(gcprobe().args(verb).arg("--").args(words));
    run.go();
    let ended = run.finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
    (ended.output, ended.errors.lines().filter_map(logged).collect())
}

/// The TypeScript compiler, on a file that needs its whole library.
fn check_compiler(node: &str) {
    let scratch = Scratch::default();
    fs::write(scratch.path("main.ts"), "const title: string = document.title;\n").unwrap();
    let words = [node, "--trace-gc", "/usr/bin/tsc", "--noEmit", &scratch.path("main.ts")];
    let (output, log) = launch(&["trace", "--format", "jsonl"], &words.map(String::from));
    let pauses: Vec<_> = output.lines().map(Report::parse).filter(|line| line["event"] == "pause").collect();
    assert_within("collections", log.len() as f64, 5.0..);
    assert_eq!(pauses.len(), log.len());
    for (pause, own) in pauses.iter().zip(&log) {
        assert_eq!(
            format!("{} ({})", pause["kind"].as_str().unwrap(), pause["cause"].as_str().unwrap()),
            own.label
        );
        for (field, own) in ["/heap_before", "/heap_after"].into_iter().zip(own.mebibytes) {
            assert!(
                (pause.number(field) / f64::from(1 << 20) - own).abs() < 0.051,
                "{} against {own}",
                **pause
            );
        }
    }
    let own: Vec<f64> = log.iter().map(|own| own.paused_ns).collect();
    assert_pauses_near(pauses.iter().map(|pause| pause.number("/duration_ns")), &own, 0.05);
}

#[test]
fn the_typescript_compiler_is_traced_as_it_logs_itself() {
    check_compiler(SYSTEM_NODE);
}

#[test]
fn the_compiler_on_other_versions() {
    check_compiler(&NEWEST_NODE.path());
}

fn check_isolates(node: &str) {
    let (output, log) = launch(&["--format", "json"], &garbage(node, &["--trace-gc"], "2"));
    let report = Report::parse(&output);
    assert_eq!(report["gc"]["cycles"], log.len());
    let mut by_isolate = BTreeMap::<_, u32>::new();
    log.iter().for_each(|own| *by_isolate.entry(&own.isolate).or_default() += 1);
    let isolates = report.rows("/gc/domains");
    let mut counts = [
        isolates.iter().map(|row| row.number("/pauses/count") as u32).collect(),
        by_isolate.into_values().collect::<Vec<_>>(),
    ];
    counts.iter_mut().for_each(|counts| counts.sort_unstable());
    assert!(counts[0].len() == 3 && counts[0] == counts[1], "{counts:?}");
    let paused_ns = isolates.iter().map(|row| row.number("/pauses/sum_ns")).sum();
    assert_near("paused, ns", paused_ns, log.iter().map(|own| own.paused_ns).sum(), 0.1);
    // Those that overlap are one.
    assert!(report.number("/gc/pauses/sum_ns") <= paused_ns);
    assert!(report.has_note("--perf-basic-prof"), "{}", report["notes"]);
}

#[test]
fn each_isolate_has_its_own_pauses_and_a_note_asks_for_a_map() {
    check_isolates(SYSTEM_NODE);
}

#[test]
fn isolates_on_other_versions() {
    check_isolates(&NEWEST_NODE.path());
}

fn check_names(node: &str) {
    let scratch = Scratch::default();
    let log = format!("--logfile={}", scratch.path("log"));
    let mut workload = Running::ready(&batches_of_garbage(
        node,
        &["--perf-basic-prof", "--interpreted-frames-native-stack", &log],
        ["500", "0"],
    ));
    let probe = Gcprobe::attach(workload.pid(), &["--frequency", "500"]);
    let own = workload.round();
    let report = probe.interrupt();
    fs::remove_file(format!("/tmp/perf-{}.map", workload.pid())).unwrap();
    let version = Running::start(&[node, "--version"]).finish().output;
    assert!(report["target"]["runtime"] == "node" && report["target"]["version"] == version.trim()[1..]);
    assert_eq!(report.number("/gc/cycles"), own[0]);
    assert_eq!(report.row("/gc/kinds", "mark-compact").number("/count"), own[1]);
    let sum = |list, field, function: &str| {
        let is_its = |row: &Report| row["name"].as_str().unwrap().starts_with(&format!("{function} /"));
        report.rows(list).into_iter().filter(is_its).map(|row| row.number(field)).sum::<f64>()
    };
    let triggered = |function| sum("/gc/triggers", "/count", function);
    // The optimiser may inline one in the other.
    assert_within("triggered", (triggered("allocate") + triggered("work")) / own[0], 0.7..);
    assert_within("below main", sum("/cpu/methods", "/total", "main"), SOME);
    assert_within("collecting", report.number("/gc/cpu_share"), SOME);
    assert!(!report.has_note("--perf-basic-prof"));
}

#[test]
fn functions_are_named_from_the_perf_map() {
    check_names(SYSTEM_NODE);
}

#[test]
fn names_on_other_versions() {
    check_names(&NEWEST_NODE.path());
}

#[test]
fn doctor_says_how_to_get_a_map() {
    let workload = Running::ready(&garbage(SYSTEM_NODE, &[], "0"));
    let findings =
        Running::spawn(gcprobe().args(["doctor", "--pid", &workload.pid().to_string()])).finish().output;
    assert!(findings.contains("--perf-basic-prof") && findings.contains("with reasons"), "{findings}");
}

#[test]
fn a_recording_gives_the_same_report() {
    assert_recording_gives_the_same_report(&garbage(SYSTEM_NODE, &[], "0"));
}

#[test]
fn a_program_survives_kill_9_while_it_collects() {
    assert_survives_kill_9(&garbage(SYSTEM_NODE, &[], "1"));
}

#[test]
fn the_daemon_diff_trees_and_phases_serve_it() {
    let (scratch, mut words) = (Scratch::default(), garbage(SYSTEM_NODE, &[], "0"));
    let script = words.iter_mut().find(|word| word.ends_with("garbage.js")).unwrap();
    std::fs::copy(std::mem::replace(script, scratch.path("garbage.js")), &script).unwrap();
    assert_daemon_and_diff_serve("node", &scratch, &words);
    assert_a_tree_is_reported_whole("node", &words);
    assert!(phase_names(&words).contains("scavenge"));
}
