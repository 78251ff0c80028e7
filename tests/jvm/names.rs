//! Names of compiled methods, from a perf map that a JVM with unknown structures is asked for.

use std::path::Path;

use gcprobe_tests::{Gcprobe, Jdk, Report, Running, Scratch, checks::*};

/// Also checks that the JVM lives on, has printed nothing, and is left with no file.
fn profile_split(wrapper: &[&str], options: &[&str]) -> Report {
    let scratch = Scratch::default();
    let options = [&["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Split::*"], options].concat();
    let java = scratch.java(&Jdk::system().unknown_copy(&scratch), "Split", &options);
    let words: Vec<&str> =
        wrapper.iter().copied().chain(java.iter().map(String::as_str)).chain(["1.5"]).collect();
    let mut jvm = Running::ready(&words);
    jvm.round();
    let probe = Gcprobe::attach(jvm.pid(), &["--frequency", "1999", "--budget", "20%"]);
    assert!(jvm.round().is_empty());
    let report = probe.interrupt();
    assert!(report.has_note("structures are unknown: it does not describe CodeHeap::_log2_segment_size"));
    assert!(!Path::new(&format!("/tmp/perf-{}.map", jvm.pid())).exists());
    let ended = jvm.finish();
    assert_eq!((ended.status, ended.output.as_str()), (0, ""));
    report
}

fn assert_split(report: &Report) {
    assert_about("most", report.share("Split.most"), 0.75, 0.05);
    assert_about("rest", report.share("Split.rest"), 0.25, 0.05);
}

#[test]
fn finds_a_known_split() {
    assert_split(&profile_split(&[], &[]));
}

#[test]
fn another_users_jvm_is_asked_as_that_user() {
    assert_split(&profile_split(&["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"], &[]));
}

#[test]
fn a_jvm_that_sigquit_would_kill_is_asked_through_its_socket() {
    assert_split(&profile_split(&[], &["-Xrs"]));
}

#[test]
fn a_jvm_that_forbids_attaching_is_left_alone() {
    for options in [&["-XX:+DisableAttachMechanism"][..], &["-XX:+DisableAttachMechanism", "-Xrs"]] {
        let report = profile_split(&[], options);
        assert_within("unnamed", report.share("[generated code]"), 0.9..);
        assert!(report.has_note("DisableAttachMechanism"));
    }
}
