//! Whole stacks with inlined methods and lines, from the JVM's own structures.

use std::path::Path;

use gcprobe_tests::{Gcprobe, Jdk, OTHER_JDKS, Report, Running, Scratch, checks::*, gcprobe, source};

const SAMPLING: [&str; 6] = ["--collect", "cpu", "--frequency", "1999", "--budget", "20%"];
const INLINING: [&str; 6] = [
    "-Xbatch",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,Chain::leaf",
    "-XX:CompileCommand=inline,Chain::spin",
    "-XX:CompileCommand=inline,Chain::most",
    "-XX:CompileCommand=inline,Chain::rest",
];
const MODES: [&str; 3] = ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"];

/// Profiles one round. Also checks that the JVM was not asked for anything, and is unharmed.
fn profile(java: Vec<String>, arguments: &[&str], options: &[&str]) -> Report {
    let words: Vec<&str> = java.iter().map(String::as_str).chain(arguments.iter().copied()).collect();
    let mut jvm = Running::ready(&words);
    let socket = format!("/tmp/.java_pid{}", jvm.pid());
    // One may be left from a JVM that had this id and was killed.
    let _ = std::fs::remove_file(&socket);
    let probe = Gcprobe::attach(jvm.pid(), &[&SAMPLING, options].concat());
    assert!(jvm.round().is_empty());
    let report = probe.interrupt();
    assert!(!Path::new(&socket).exists() && !report.has_note("perf map"));
    let ended = jvm.finish();
    assert_eq!((ended.status, ended.output.as_str()), (0, ""));
    report
}

fn total(report: &Report, method: &str) -> f64 {
    report.row("/cpu/methods", method).number("/total")
}

/// Every cut stack is held against the Java thread, also those of the JVM's other threads.
fn assert_whole(report: &Report, root: &str, case: &str) {
    let (whole, cut) = (total(report, root), report.number("/cpu/cut_stacks"));
    assert_within(&format!("{case}: reach {root}"), whole, 101.0..);
    assert_within(&format!("{case}: cut short of {root}"), cut / whole, ..=0.02);
}

fn assert_medley_is_whole(jdk: &Jdk, scratch: &Scratch, options: &[&str]) {
    let case = format!("JDK {} {options:?}", jdk.release);
    let report =
        profile(scratch.java(jdk, "Medley", &[&["-Xmx256m"], options].concat()), &["1.2", "200"], &[]);
    assert_whole(&report, "Medley.main", &case);
    // A walk that went astray and still ended well would skip some of these.
    let working = total(&report, "Medley.work");
    for caller in ["Medley.descend", "Medley.main", "JavaMain"] {
        assert_within(&format!("{case}: {caller}"), working / total(&report, caller), 0.98..=1.0);
    }
    for callee in ["Medley.fibonacci", "java.util.HashMap.put", "Medley$Initialised$Late.<clinit>"] {
        assert_within(&format!("{case}: {callee}"), total(&report, callee), SOME);
    }
}

fn assert_chain_is_known(jdk: &Jdk, scratch: &Scratch, mode: &str) {
    let case = format!("JDK {} {mode}", jdk.release);
    let report = profile(scratch.java(jdk, "Chain", &[&INLINING[..], &[mode]].concat()), &["2"], &[]);
    assert_whole(&report, "Chain.main", &case);
    let share = |method: &str| total(&report, method) / total(&report, "Chain.both");
    let rows = report.rows("/cpu/methods");
    let mut names = rows.iter().filter_map(|row| row["name"].as_str());
    let lambda =
        names.find(|name| name.starts_with("Chain$$Lambda") && name.ends_with(".accept")).expect(&case);
    assert!(!lambda.contains("0x"), "{lambda}");
    let expected = [
        (lambda, 0.75),
        ("Chain.lambda$static$0", 0.75),
        ("Chain.most", 0.75),
        ("Chain.rest", 0.25),
        ("Chain.leaf", 1.0),
        ("Chain.spin", 1.0),
    ];
    for (method, expected) in expected {
        assert_about(&format!("{case}: {method}"), share(method), expected, 0.05);
    }
    let hottest = &report.row("/cpu/methods", "Chain.spin").rows("/lines")[0];
    assert_eq!((&hottest["file"], &hottest["line"]), (&"Chain.java".into(), &hot_line().into()), "{case}");
    assert_within(&case, hottest.number("/self") / total(&report, "Chain.both"), 0.95..);
}

fn hot_line() -> usize {
    line_of("jvm/Chain.java", "the hot line")
}

#[test]
fn deep_stacks_are_whole_in_every_mode_and_collector() {
    let scratch = Scratch::default();
    for option in MODES.into_iter().chain(["-XX:+UseG1GC", "-XX:+UseZGC", "-XX:+UseShenandoahGC"]) {
        assert_medley_is_whole(&Jdk::system(), &scratch, &[option]);
    }
}

#[test]
fn deep_stacks_are_whole_on_other_versions() {
    for release in OTHER_JDKS {
        let (jdk, scratch) = (Jdk::other(release), Scratch::default());
        assert_medley_is_whole(&jdk, &scratch, &[]);
        if release >= 21 {
            assert_medley_is_whole(&jdk, &scratch, &["-XX:+UseZGC"]);
        }
    }
}

#[test]
fn inlined_methods_and_lines_are_known() {
    let scratch = Scratch::default();
    MODES.into_iter().for_each(|mode| assert_chain_is_known(&Jdk::system(), &scratch, mode));
}

#[test]
fn inlined_methods_and_lines_are_known_on_other_versions() {
    for release in OTHER_JDKS {
        let (jdk, scratch) = (Jdk::other(release), Scratch::default());
        for mode in ["-Xint", "-XX:+TieredCompilation"] {
            assert_chain_is_known(&jdk, &scratch, mode);
        }
    }
}

#[test]
fn a_stripped_jvm_is_walked_as_well() {
    let scratch = Scratch::default();
    let jdk = Jdk::system().stripped_copy(&scratch);
    assert_medley_is_whole(&jdk, &scratch, &[]);
    assert_chain_is_known(&jdk, &scratch, "-XX:+TieredCompilation");
}

#[test]
fn javac_is_walked_from_its_start_to_its_exit() {
    let (jdk, scratch) = (Jdk::system(), Scratch::default());
    let sources =
        ["Chain", "Garbage", "Medley", "Split", "Tenants"].map(|class| source(&format!("jvm/{class}.java")));
    let mut javac = gcprobe();
    javac.args(SAMPLING).args(["--format", "json", "--", &jdk.tool("javac"), "-d", &scratch.path("")]);
    let report = Gcprobe(Running::spawn(javac.args(sources))).report();
    assert_whole(&report, "com.sun.tools.javac.Main.main", "javac");
    assert_within("attributing", total(&report, "com.sun.tools.javac.comp.Attr.attribClass"), SOME);
}

#[test]
fn a_stack_too_deep_to_copy_is_marked_as_cut() {
    let scratch = Scratch::default();
    let report = profile(scratch.java(&Jdk::system(), "Medley", &["-Xint"]), &["0.3", "3000"], &[]);
    assert!(report.number("/cpu/cut_stacks") >= total(&report, "Medley.work") && report.has_note("is cut"));
}

#[test]
fn a_class_is_not_named_after_the_next_at_its_address() {
    let scratch = Scratch::default();
    for mode in ["-Xint", "-Xmixed"] {
        let report =
            profile(scratch.java(&Jdk::system(), "Tenants", &["-XX:+UseSerialGC", mode]), &["6"], &[]);
        for index in 0..6 {
            assert_within(mode, total(&report, &format!("Tenants$Busy{index}.accept")), SOME);
            assert!(report.find("/cpu/methods", &format!("Tenants$Idle{index}.accept")).is_none(), "{mode}");
        }
    }
}

#[test]
fn addresses_tell_the_callers_of_compiled_code_apart() {
    let scratch = Scratch::default();
    // Inlined when main is compiled, the calls would move.
    let options = [&INLINING[..], &["-XX:CompileCommand=dontinline,Chain::both"]].concat();
    let report = profile(scratch.java(&Jdk::system(), "Chain", &options), &["2"], &["--addresses"]);
    let mut rows = report.rows("/cpu/addresses");
    rows.retain(|row| row["name"] == "Chain.spin");
    let count = |is_counted: &dyn Fn(&Report) -> bool| -> f64 {
        rows.iter().filter(|row| is_counted(row)).map(|row| row.number("/count")).sum()
    };
    let from_most = count(&|row| row["ret"] == rows[0]["ret"]) / count(&|_| true);
    assert_about("from most", from_most, 0.75, 0.05);
    // The compiled code keeps no frame pointer, so only the unwinder knows where one would be.
    assert!(rows.iter().all(|row| row["bp"].as_u64().is_some_and(|bp| bp > 1 << 40 && bp % 16 == 0)));
}

#[test]
fn the_text_report_shows_the_hottest_line() {
    let scratch = Scratch::default();
    let java = scratch.java(&Jdk::system(), "Chain", &INLINING);
    let mut run = Running::spawn(gcprobe().args(SAMPLING).arg("--").args(java).arg("0.5"));
    run.go();
    let text = run.finish().output;
    let line = format!(" Chain.java:{}", hot_line());
    assert!(text.lines().any(|row| row.starts_with("Chain.spin ") && row.ends_with(&line)), "{text}");
}
