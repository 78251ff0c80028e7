//! What is kept, and what is not.

use std::fs;

use gcprobe_tests::{
    Jdk, Running,
    tuning::{EXAMPLE_RULES, Tunable, succeed},
};

use crate::{CAPACITY, PLAIN, assert_has, by_score};

#[test]
fn the_example_works_as_written_and_its_summary_is_true() {
    let mut program = Tunable::start(&Jdk::system(), "maps", &[]);
    let mut tuning = Running::spawn(&mut program.tune(EXAMPLE_RULES));
    tuning.await_error_line("gcprobe: waiting for");
    assert!(!program.has_agent());
    fs::write(program.scratch.path("PROF"), "start\n").unwrap();
    let output: String = std::iter::repeat_with(|| tuning.line() + "\n")
        .take_while(|line| !line.starts_with("Objective"))
        .collect();
    let ended = tuning.finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
    assert_has(&output, &["java.util.HashMap.DEFAULT_INITIAL_CAPACITY: 16 -> 64\n"]);
    let tables = fs::read_to_string(program.scratch.path("method.log")).unwrap();
    let header = |line: &&str| line.split_whitespace().eq(["count", "bp", "ret", "addr", "name"]);
    assert_eq!(tables.lines().filter(header).count(), 3, "{tables}");
    assert_has(&tables, &["java.util.HashMap.resize"]);
    let kept =
        ended.output.lines().filter(|row| row.contains("INITIAL_CAPACITY") && row.ends_with(" kept")).count();
    assert_eq!(program.look(["table"]), [16.0 * 4_f64.powi(kept as i32)], "{}", ended.output);
}

/// All three knobs lower the plain ratio, and only `stride` makes the program faster.
#[test]
fn the_default_objective_keeps_a_gain_and_no_change_that_lowers_throughput() {
    let options = [&PLAIN[..], &["-XX:-Inline"]].concat();
    let mut program = Tunable::start(&Jdk::system(), "requests", &options);
    let rules = ["deferral", "patience", "stride"]
        .map(|knob| format!("tune: Tunable.fill Tunable$I^{knob} x16<16\n"));
    let output = succeed(
        &mut program.tune(&format!("sample_duration=2\nsettle=0\nsample_top=99\n{}", rules.concat())),
    );
    assert_has(&output, &["deferral: 1 -> 16", "patience: 1 -> 16", "the time moved to Tunable.scan"]);
    assert_eq!(program.look(["deferral", "patience", "stride"]), [1.0, 1.0, 16.0], "{output}");
}

#[test]
fn a_harmful_rule_is_reverted_and_so_is_one_that_only_seemed_to_help() {
    let mut program = Tunable::start(&Jdk::system(), "hoard", &PLAIN);
    let harmful = by_score(&format!("tune: * {CAPACITY} /4>1"));
    assert_has(&succeed(&mut program.tune(&harmful)), &["16 -> 4", "reverted: worse", "No change was kept"]);
    let rules = format!("sample_duration=0.1\nsettle=0\ntune: * {CAPACITY} x4<1024");
    let warming_up = succeed(program.tune(&rules).args(["--objective", "echo >>calls; wc -l <calls"]));
    assert_has(&warming_up, &["reverted: on a second look, worse"]);
    assert_has(
        &succeed(program.tune(&rules).args(["--objective", "echo 7"])),
        &["reverted: within the noise"],
    );
    assert_eq!(program.look(["table"]), [16.0]);
}

#[test]
fn a_figure_of_the_report_can_be_the_objective() {
    let mut program = Tunable::start(&Jdk::system(), "requests", &[&PLAIN[..], &["-XX:-Inline"]].concat());
    let rules = "sample_duration=2\nsettle=0\ntune_n=1\ntune: * Tunable$I^stride x64<64";
    let output = succeed(program.tune(rules).args(["--objective", "cpu.methods[Tunable.fill].self"]));
    assert_has(&output, &["Objective: cpu.methods[Tunable.fill].self; lower is better"]);
    assert_eq!(program.look(["stride"]), [64.0], "{output}");
}
