//! Each kind of knob really changes the program, and really changes back.

use std::process::Command;

use gcprobe_tests::{
    Jdk, Running, Scratch,
    tuning::{Tunable, fail, succeed},
};

use crate::{CAPACITY, LIST_CAPACITY, LOAD_FACTOR, PLAIN, assert_has, by_score};

const COLLECTIONS: [&str; 4] = ["table", "loadFactor", "threshold", "list"];

fn constants_change_real_tables_and_lists(jdk: &Jdk) {
    // The JDK's own classes are not verified unless that is asked for.
    let mut program = Tunable::start(jdk, "hoard", &[&PLAIN[..], &["-Xverify:all"]].concat());
    let rules = format!(
        "tune: * {CAPACITY} x16<300\ntune: * {LIST_CAPACITY} x20<200\ntune: * {LOAD_FACTOR} -0.25>0.2\n"
    );
    let output = succeed(&mut program.tune(&by_score(&rules)));
    assert_has(
        &output,
        &["16 -> 256", "10 -> 200", "0.75 -> 0.5", "new HashMap<>(256)", "new ArrayList<>(200)"],
    );
    assert_eq!(program.look(COLLECTIONS), [256.0, 0.5, 128.0, 200.0], "JDK {}: {output}", jdk.release);
    assert_has(&succeed(&mut program.revert()), &["256 -> 16", "200 -> 10", "0.5 -> 0.75"]);
    assert_eq!(program.look(COLLECTIONS), [16.0, 0.75, 12.0, 10.0], "JDK {}", jdk.release);
    assert_eq!(program.jvm.finish().status, 0);
}

#[test]
fn the_jdks_constants_change() {
    constants_change_real_tables_and_lists(&Jdk::system());
}

#[test]
fn the_constants_of_other_versions_change() {
    [11, 21, 25].into_iter().for_each(|release| constants_change_real_tables_and_lists(&Jdk::other(release)));
}

#[test]
fn static_fields_change_in_another_users_jvm_and_stop_at_their_caps() {
    let scratch = Scratch::default();
    let nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"].map(String::from);
    let words = [&nobody[..], &Tunable::words(&scratch, &Jdk::system(), "hoard", &PLAIN)].concat();
    let mut program = Tunable { jvm: Running::ready(&words), scratch };
    let rules = "tune_n=5\ntune: * Tunable$I^stride x4<10\ntune: * Tunable$F^share +0.1<0.6\ntune: * Tunable$D^weight x3<0.3";
    let output = succeed(&mut program.tune(&by_score(rules)));
    assert_has(
        &output,
        &["1 -> 4", "4 -> 10", "no hot rule's knob has room", "in Tunable, set stride to 10"],
    );
    assert_eq!(program.look(["stride", "share", "weight"]), [10.0, 0.6, 0.3]);
    succeed(&mut program.revert());
    assert_eq!(program.look(["stride", "share", "weight"]), [1.0, 0.5, 0.1]);
}

#[test]
fn a_flag_changes_with_no_agent_and_a_dry_run_changes_nothing() {
    let mut program = Tunable::start(&Jdk::system(), "hoard", &PLAIN);
    for (rule, said) in
        [(format!("{CAPACITY} x4<64"), "16 -> 64"), ("Tunable$I^stride x2<4".into(), "stride")]
    {
        let output = succeed(program.tune(&by_score(&format!("tune: * {rule}"))).arg("--dry-run"));
        assert_has(&output, &[said, "dry run"]);
    }
    let rules = format!("tune_n=2\ntune: Cold.method {CAPACITY} x4<64\ntune: * -XX:MinHeapFreeRatio +20<100");
    let output = succeed(&mut program.tune(&by_score(&rules)));
    // The JVM holds it below MaxHeapFreeRatio, which is 70.
    assert_has(&output, &["40 -> 60", "60 -> 80", "refused: ", "start java with -XX:MinHeapFreeRatio=60"]);
    assert_eq!(program.look(["MinHeapFreeRatio", "table", "stride"]), [60.0, 16.0, 1.0]);
    succeed(&mut program.revert());
    assert_eq!(program.look(["MinHeapFreeRatio"]), [40.0]);
    assert!(!program.has_agent());
}

#[test]
fn a_knob_that_would_have_no_effect_is_refused_before_any_change() {
    let mut program = Tunable::start(&Jdk::system(), "hoard", &PLAIN);
    for (knob, reason) in [
        ("Tunable$I^CONSTANT", "compile-time constant"),
        ("java.util.HashMap$I^TREEIFY_THRESHOLD", "compile-time constant"),
        ("Tunable$I^perObject", "not static"),
        ("Tunable$I^share", "type is F, not I"),
        ("Tunable$I^strides", "no such field"),
        ("Tuneable$I^stride", "no such class"),
        ("-XX:MaxGCPauseMillis", "cannot change while the JVM runs"),
        ("-XX:Faster", "no flag Faster"),
        ("GOGC", "by relaunch"),
    ] {
        let rules = format!("tune: * Tunable$I^stride x2<4\ntune: * {knob} x2<99");
        assert_has(&fail(&mut program.tune(&rules)), &["rules, line 2", reason]);
    }
    assert_eq!(program.look(["stride"]), [1.0]);
}

#[test]
fn a_class_with_other_bytecode_is_left_alone() {
    let forged = Scratch::default();
    let words = Tunable::words(&forged, &Jdk::system(), "forge", &PLAIN);
    succeed(Command::new(&words[0]).args(&words[1..]));
    let patch = format!("--patch-module=java.base={}", forged.path(""));
    let mut program = Tunable::start(&Jdk::system(), "hoard", &[&PLAIN[..], &[&patch]].concat());
    let output = succeed(&mut program.tune(&by_score(&format!("tune: * {LIST_CAPACITY} x2<2048"))));
    assert_has(
        &output,
        &["refused: the class's bytecode is not what the recipe expects", "No change was kept"],
    );
    assert_eq!(program.look(["list"]), [12.0]);
}
