//! Allocation sites, triggers, and the thread that holds a safepoint up.

use gcprobe_tests::{Gcprobe, Jdk, OTHER_JDKS, Report, Running, Scratch, checks::*, gcprobe, source};

/// With the bytes that the JVM says were allocated.
fn allocate(jdk: &Jdk, class: &str, options: &[&str], arguments: &[&str]) -> (Report, f64) {
    let scratch = Scratch::default();
    let java =
        scratch.java(jdk, class, &[&["-XX:+UnlockExperimentalVMOptions", "-Xmx128m"], options].concat());
    let mut jvm = Running::ready(&[java, arguments.iter().map(|&word| word.into()).collect()].concat());
    let probe = Gcprobe::attach(jvm.pid(), &[]);
    let bytes = jvm.round()[0];
    (probe.interrupt(), bytes)
}

fn assert_split(report: &Report, case: &str) {
    for (list, most, rest) in [("types", "byte[]", "long[]"), ("sites", "Allocate.most", "Allocate.rest")] {
        let share = |name| {
            report.row(&format!("/allocations/{list}"), name).number("/bytes")
                / report.number("/allocations/bytes")
        };
        assert_about(&format!("{case}: {most}"), share(most), 0.75, 0.03);
        assert_about(&format!("{case}: {rest}"), share(rest), 0.25, 0.03);
    }
}

fn check_sites(jdk: &Jdk, collector: &str) {
    let case = format!("JDK {} {collector}", jdk.release);
    let options: Vec<_> =
        [collector].into_iter().chain((jdk.release == 8).then_some("-XX:-FastTLABRefill")).collect();
    let (report, bytes) = allocate(jdk, "Allocate", &options, &["1600", "4"]);
    assert!(!report.has_note("FastTLABRefill"), "{case}");
    assert_split(&report, &case);
    assert_near(&case, report.number("/allocations/bytes"), bytes, 0.05);
    let site = report.row("/allocations/sites", "Allocate.most");
    assert!(
        site["lines"][0]["line"] == line_of("jvm/Allocate.java", "// most")
            && site["caller"] == "Allocate.main",
        "{case}"
    );
    assert_eq!(site["stacks"][0]["frames"][1]["name"], "Allocate.main");
    let charged: f64 = report.rows("/gc/triggers").iter().map(|trigger| trigger.number("/count")).sum();
    assert_near(&case, charged, report.number("/gc/cycles"), 0.1);
}

#[test]
fn finds_a_known_split_between_phases_of_very_different_rates() {
    for collector in ["-XX:+UseG1GC", "-XX:+UseZGC"] {
        check_sites(&Jdk::system(), collector);
    }
}

#[test]
fn finds_it_on_other_versions() {
    OTHER_JDKS.into_iter().for_each(|release| check_sites(&Jdk::other(release), "-XX:+UseParallelGC"));
}

#[test]
fn buffers_that_compiled_code_takes_unseen_count_on_other_versions() {
    let options = ["-XX:+UseParallelGC", "-XX:TieredStopAtLevel=1"];
    let (report, bytes) = allocate(&Jdk::other(8), "Allocate", &options, &["1600", "0"]);
    assert_near("bytes", report.number("/allocations/bytes"), bytes, 0.02);
    assert!(
        report["allocations"]["sites"][0]["name"] == "[C1-compiled code]"
            && report.has_note("-XX:-FastTLABRefill")
    );
}

/// Too many for the budget. In a small heap, the pauses would leave little of it.
const SMALL_BUFFERS: [&str; 5] =
    ["-XX:+UseSerialGC", "-Xmx512m", "-Xmn400m", "-XX:-ResizeTLAB", "-XX:TLABSize=16k"];

fn assert_sampled_total(report: &Report, bytes: f64) {
    assert!(report.has_note("windows of time"), "{}", report["target"]);
    assert_near(&report["target"]["version"].to_string(), report.number("/allocations/bytes"), bytes, 0.02);
}

#[test]
fn buffers_too_many_for_the_budget_are_sampled_and_weighed() {
    let (report, bytes) = allocate(&Jdk::system(), "Allocate", &SMALL_BUFFERS, &["80000", "0"]);
    assert_sampled_total(&report, bytes);
    assert_split(&report, "small buffers");
}

#[test]
fn what_comes_after_the_last_window_of_a_command_counts() {
    let scratch = Scratch::default();
    let java = scratch.java(&Jdk::system(), "Allocate", &SMALL_BUFFERS);
    let report = Gcprobe::launch(&[], &[java, vec!["8192".into(), "0".into()]].concat());
    assert_sampled_total(&report, 8192.0 * 1024.0 * 1024.0);
    assert_eq!(report["allocations"]["types"][0]["name"], "byte[]");
}

#[test]
fn threads_that_live_between_windows_count_on_other_versions() {
    for jdk in OTHER_JDKS.into_iter().map(Jdk::other).chain([Jdk::system()]) {
        let (report, bytes) = allocate(&jdk, "Relay", &SMALL_BUFFERS, &["3000"]);
        assert_sampled_total(&report, bytes);
    }
}

#[test]
fn each_collection_is_charged_to_the_stack_that_asked_for_it() {
    let (report, _) = allocate(&Jdk::system(), "Allocate", &["-XX:+UseSerialGC", "-Xmn40m"], &["2000", "0"]);
    let count = |name| report.row("/gc/triggers", name).number("/count");
    assert_eq!(count("Allocate.most") + count("Allocate.rest"), report.number("/gc/cycles"));
    assert_within("more by most", count("Allocate.most") - count("Allocate.rest"), 1.0..);
    assert!(report["gc"]["longest"][0]["trigger"][0]["name"].as_str().unwrap().starts_with("Allocate."));
}

const LOOP_WITHOUT_SAFEPOINTS: [&str; 5] = [
    "-XX:+UseParallelGC",
    "-XX:-TieredCompilation",
    "-Xbatch",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,Holdup::spin",
];

#[test]
fn names_the_thread_and_method_that_held_everyone_up() {
    let scratch = Scratch::default();
    let report = Gcprobe::watch(&[], &scratch.java(&Jdk::system(), "Holdup", &LOOP_WITHOUT_SAFEPOINTS));
    let (longest, holdup) = (&report.rows("/gc/longest")[0], report.row("/gc/holdups", "Holdup.spin"));
    assert_within("waiting", longest.number("/time_to_safepoint_ns") / longest.number("/duration_ns"), 0.5..);
    assert!(
        longest["held_by"]["thread"] == "spinner" && longest["held_by"]["name"] == "Holdup.spin",
        "{}",
        **longest
    );
    // On a busy machine the spinner may not be in its loop yet when a collection is asked for.
    let slow = report
        .rows("/gc/longest")
        .iter()
        .filter(|pause| pause.number("/time_to_safepoint_ns") > 50e6)
        .count();
    assert!(holdup["thread"] == "spinner" && holdup["count"] == slow, "{} of {slow}", *holdup);
    assert_eq!(report.row("/gc/triggers", "Holdup.tidyUp")["count"], report["gc"]["cycles"]);
    assert_eq!(report["gc"]["mutator_utilisation"][1]["minimum"], 0.0);
}

#[test]
fn the_opening_sentences_name_the_worst_pause_and_its_code() {
    let scratch = Scratch::default();
    let mut run = Running::spawn(gcprobe().arg("--").args(scratch.java(
        &Jdk::system(),
        "Holdup",
        &LOOP_WITHOUT_SAFEPOINTS,
    )));
    run.go();
    let text = run.finish().output;
    let sentence = text.lines().find(|line| line.starts_with("The longest stop was")).expect(&text);
    let trigger = format!(
        "full (System.gc()), set off by Holdup.tidyUp (Holdup.java:{})",
        line_of("jvm/Holdup.java", "// explicit")
    );
    assert!(
        sentence.contains(&trigger) && sentence.contains("thread spinner to leave Holdup.spin"),
        "{sentence}"
    );
}

#[test]
fn javac_is_blamed_for_its_own_allocations_and_collections() {
    let (scratch, jdk) = (Scratch::default(), Jdk::system());
    let mut words = vec![
        jdk.tool("javac"),
        "-J-Xmn4m".into(),
        "-J-XX:+UseSerialGC".into(),
        "-d".into(),
        scratch.path(""),
    ];
    words.extend(
        ["Allocate", "Holdup", "Medley"]
            .map(|class| source(&format!("jvm/{class}.java")).display().to_string()),
    );
    let report = Gcprobe::launch(&[], &words);
    let triggers = report.rows("/gc/triggers");
    assert_eq!(triggers.iter().map(|site| site.number("/count")).sum::<f64>(), report.number("/gc/cycles"));
    let is_in_main =
        |site: &&Report| site["stacks"][0]["frames"].to_string().contains("com.sun.tools.javac.Main.main");
    let share: f64 =
        report.rows("/allocations/sites").iter().filter(is_in_main).map(|site| site.number("/share")).sum();
    assert_within("triggers", triggers.len() as f64, 3.0..);
    assert_within("below main", share, 0.8..);
}
