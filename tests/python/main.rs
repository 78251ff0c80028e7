//! CPython, against `gc.get_stats()` and `gc.callbacks`.

use std::{fs, process::Command};

use gcprobe_tests::{
    Gcprobe, Report, Running, Scratch,
    checks::*,
    gcprobe,
    languages::{INCREMENTAL_PYTHON, OTHER_PYTHONS, SYSTEM_PYTHON, script},
};

fn garbage(python: &str, steps: &str, threaded: &str) -> Vec<String> {
    script(&[python], "python/garbage.py", &["150", steps, threaded])
}

fn check_collections(python: &str, threaded: &str) -> Report {
    let (report, own) = one_round(&["--frequency", "1500"], &garbage(python, "30000", threaded));
    assert_eq!(report["target"]["runtime"], "python");
    assert_eq!(report.number("/gc/cycles"), own[0]);
    assert_eq!(report.number("/gc/pauses/count"), own[0]);
    assert_eq!(report.row("/gc/counters", "objects collected").number("/total"), own[1]);
    for generation in 0..3 {
        assert_eq!(
            report.row("/gc/kinds", &format!("generation {generation}")).number("/count"),
            own[2 + generation]
        );
    }

    let trigger = report.row("/gc/triggers", "garbage.tie");
    assert_within("triggered", trigger.number("/count") / own[0], 0.8..);
    let stack = heaviest_stack(&trigger);
    let callers = [&["garbage.tie"][..], &["garbage.descend"; 4], &["garbage.work"]].concat();
    let root = if threaded == "1" { "threading.Thread._bootstrap" } else { "garbage.<module>" };
    assert!(stack[..callers.len()] == callers && stack.last().unwrap() == root, "{stack:?}");
    // From 3.12 on, a collection waits for the end of the loop's body.
    let line = trigger.number("/lines/0/line") as usize - line_of("python/garbage.py", "# tie");
    assert!(line <= 1, "{}", trigger["lines"]);
    // One is a generator, and the other runs without the GIL.
    assert_within("generating", report.share("garbage.größe"), 0.1..);
    assert_within("compressing", report.total_share("garbage.compress"), 0.01..);
    assert_within("working", report.total_share("garbage.work"), 0.9..);
    assert_within("collecting", report.number("/gc/cpu_share"), SOME);
    report
}

fn check_pause_time(python: &str) {
    let (lines, own) = traced_round(&garbage(python, "0", "0"));
    let pauses = lines.iter().filter(|line| line["event"] == "pause").map(|line| line.number("/duration_ns"));
    assert_eq!(own[5..].len() as f64, own[0]);
    assert_pauses_near(pauses, &own[5..], 0.05);
}

fn check_build(python: &str) {
    check_pause_time(python);
    let version = Running::start(&[python, "--version"]).finish().output;
    for threaded in ["0", "1"] {
        assert_eq!(
            check_collections(python, threaded)["target"]["version"],
            version.trim().trim_start_matches("Python ")
        );
    }
}

#[test]
fn collections_and_frames_are_the_runtimes_own() {
    check_build(SYSTEM_PYTHON);
}

#[test]
fn collections_and_frames_on_other_versions() {
    OTHER_PYTHONS.into_iter().for_each(|python| check_build(&python.path()));
}

#[test]
fn a_program_that_embeds_the_library_is_the_same() {
    let scratch = Scratch::default();
    let flags =
        Running::start(&["/usr/bin/python3-config", "--embed", "--includes", "--libs"]).finish().output;
    check_collections(
        &scratch.compile("python/embedding.c", &flags.split_whitespace().collect::<Vec<_>>()),
        "1",
    );
}

fn check_pip(python: &str) {
    let words = script(&[python], "python/counted.py", &["--disable-pip-version-check", "list"]);
    let ended = Running::spawn(gcprobe().args(["trace", "--format", "jsonl", "--"]).args(&words)).finish();
    let own = |errors: &str| {
        errors.lines().find_map(|line| line.strip_prefix("collections ")?.parse::<usize>().ok())
    };
    let pauses = ended.output.lines().map(Report::parse).filter(|line| line["event"] == "pause").count();
    assert!(
        ended.status == 0 && pauses > 10 && Some(pauses) == own(&ended.errors),
        "{pauses}: {}",
        ended.errors
    );
    let report = Gcprobe::launch(&["--frequency", "500"], &words);
    assert_within("importing", report.total_share("importlib._bootstrap._find_and_load"), 0.2..);
}

#[test]
fn pip_is_measured_from_its_start() {
    check_pip(SYSTEM_PYTHON);
}

#[test]
fn pip_on_other_versions() {
    OTHER_PYTHONS.into_iter().for_each(|python| check_pip(&python.path()));
}

#[test]
fn a_build_with_neither_symbols_nor_probes_has_frames_and_a_note() {
    let scratch = Scratch::default();
    let python = scratch.path("python3");
    fs::copy(SYSTEM_PYTHON, &python).unwrap();
    assert!(
        Command::new("strip").args(["--remove-section=.note.stapsdt", &python]).status().unwrap().success()
    );
    let (report, _) = one_round(&[], &garbage(&python, "30000", "0"));
    assert!(report["gc"].is_null() && report.has_note("neither symbols nor USDT probes"));
    assert_within("generating", report.share("garbage.größe"), 0.1..);
}

#[test]
fn a_recording_gives_the_same_report() {
    assert_recording_gives_the_same_report(&garbage(SYSTEM_PYTHON, "0", "0"));
}

#[test]
fn a_program_survives_kill_9_while_it_collects() {
    assert_survives_kill_9(&garbage(SYSTEM_PYTHON, "10000", "1"));
}

#[test]
fn the_daemon_diff_trees_and_phases_serve_it() {
    let (scratch, mut words) = (Scratch::default(), garbage(SYSTEM_PYTHON, "0", "0"));
    fs::copy(std::mem::replace(&mut words[1], scratch.path("garbage.py")), &words[1]).unwrap();
    assert_daemon_and_diff_serve("python", &scratch, &words);
    assert_a_tree_is_reported_whole("python", &words);
    assert_eq!(Vec::from_iter(phase_names(&words)), ["generation_0", "generation_1", "generation_2"]);
}

#[test]
fn marking_that_counts_as_no_collection_is_a_pause_on_other_versions() {
    let (report, own) = one_round(&[], &script(&[&INCREMENTAL_PYTHON.path()], "python/growing.py", &[]));
    assert_eq!([report.number("/gc/cycles"), report.number("/gc/pauses/count")], own[..]);
    assert_eq!(report.row("/gc/causes", "marking").number("/count"), own[1] - own[0]);
}
