//! Whatever goes wrong, the program ends up as it was.

use gcprobe_tests::{
    Jdk, Running, Scratch,
    tuning::{Tunable, fail, succeed, tune},
};
use nix::sys::signal::Signal;

use crate::{CAPACITY, PLAIN, assert_has, by_score};

/// Keeps a new `stride`, and returns during a trial of the capacity that would last for a minute.
fn in_trial(program: &mut Tunable) -> Running {
    let rules = by_score(&format!("tune: * Tunable$I^stride x2<2\ntune: * {CAPACITY} x4<1024"));
    let stalling = rules.replace("cat score", "[ $(cut -d. -f1 score) -lt 100 ] || exec sleep 60; cat score");
    let mut tuning = Running::spawn(&mut program.tune(&stalling));
    while !tuning.line().ends_with("16 -> 64") {}
    assert_eq!(program.look(["stride", "table"]), [2.0, 64.0]);
    tuning
}

#[test]
fn an_interrupt_reverts_the_trial_and_revert_undoes_the_rest_even_after_a_kill() {
    let mut program = Tunable::start(&Jdk::system(), "hoard", &PLAIN);
    let tuning = in_trial(&mut program);
    assert_has(&fail(&mut program.revert()), &["another gcprobe is tuning"]);
    tuning.signal(Signal::SIGINT);
    let ended = tuning.finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
    assert_has(&ended.output, &["reverted: interrupted", "set stride to 2"]);
    assert_eq!(program.look(["stride", "table"]), [2.0, 16.0]);
    succeed(&mut program.revert());

    let tuning = in_trial(&mut program);
    tuning.signal(Signal::SIGKILL);
    tuning.finish();
    assert_has(&succeed(&mut program.revert()), &["64 -> 16", "2 -> 1"]);
    assert_eq!(program.look(["stride", "table"]), [1.0, 16.0]);
    assert_has(&succeed(&mut program.revert()), &["no change to revert"]);
}

#[test]
fn the_next_run_reverts_a_killed_trial_and_does_not_recommend_it() {
    let mut program = Tunable::start(&Jdk::system(), "hoard", &PLAIN);
    let tuning = in_trial(&mut program);
    tuning.signal(Signal::SIGKILL);
    tuning.finish();
    let output = succeed(&mut program.tune(&by_score("tune_n=1\ntune: * Tunable$I^stride x2<2")));
    assert!(output.contains("set stride to 2") && !output.contains("new HashMap"), "{output}");
    assert_eq!(program.look(["stride", "table"]), [2.0, 16.0]);
}

#[test]
fn an_error_reverts_the_trial() {
    let mut program = Tunable::start(&Jdk::system(), "hoard", &PLAIN);
    let rules = by_score(&format!("tune: * {CAPACITY} x4<1024"));
    let failing = rules.replace("cat score", "[ $(cut -d. -f1 score) -lt 100 ] && cat score");
    assert_has(&fail(&mut program.tune(&failing)), &["the objective's command failed"]);
    assert!(program.has_agent());
    assert_eq!(program.look(["table"]), [16.0]);
}

#[test]
fn a_step_that_could_fill_the_heap_is_refused() {
    let mut program = Tunable::start(&Jdk::system(), "cache", &PLAIN);
    let output = succeed(&mut program.tune(&by_score(&format!("tune: * {CAPACITY} x64<1024"))));
    assert_has(&output, &["refused: it could add"]);
    assert!(!program.has_agent());
    assert_eq!(program.look(["table"]), [16.0]);
}

#[test]
fn a_step_that_fills_the_heap_is_reverted_in_time() {
    let rules = "sample_duration=2\nsettle=0\nobjective=cat score\ntune: * Tunable$J^ballast +60000<60000";
    for (options, reason) in [
        (["-XX:+UseG1GC", "-Xmx48m"], "reverted: the heap grew to"),
        (["-XX:+UseZGC", "-Xmx64m"], "reverted: the heap grew to"),
        (["-XX:+UseSerialGC", "-Xmx4g"], "reverted: the heap was still growing"),
    ] {
        let options = [&options[..], &["-XX:TieredStopAtLevel=1", "-Xmn8m"]].concat();
        let mut program = Tunable::start(&Jdk::system(), "hoard", &options);
        assert_has(&succeed(&mut program.tune(rules)), &[reason]);
        assert_eq!(program.look(["ballast"]), [0.0]);
        assert_eq!(program.jvm.finish().status, 0);
    }
}

#[test]
fn a_mistake_or_a_wrong_target_is_told_and_nothing_is_touched() {
    let (scratch, target) = (Scratch::default(), Running::start(&["cat"]));
    let on_target = |rules: &str| fail(tune(&scratch, rules).args(["--pid", &target.pid().to_string()]));
    assert_has(&on_target("\u{feff}tune_n=3\r\n\r\ntune: * A$I^b x4\r\n"), &["rules, line 3", "needs a cap"]);
    assert_has(&on_target("tune: * A$I^b x4<8"), &["runs no JVM"]);
    assert_eq!(target.finish().status, 0);
    let program = Tunable::start(&Jdk::system(), "hoard", &["-XX:+DisableAttachMechanism"]);
    assert_has(&fail(&mut program.tune("tune: * A$I^b x4<8")), &["DisableAttachMechanism", "by relaunch"]);
    assert_eq!(program.jvm.finish().output, "");
}
