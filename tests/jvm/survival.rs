//! A JVM runs on, whenever gcprobe comes and however it goes.

use std::{fs, thread, time::Duration};

use gcprobe_tests::{Gcprobe, Jdk, Running, Scratch};

fn garbage(jdk: &Jdk, scratch: &Scratch, options: &[&str]) -> Vec<String> {
    [scratch.java(jdk, "Garbage", &[&["-Xmx128m"], options].concat()), vec!["0.4".into()]].concat()
}

fn assert_unharmed(jvm: Running) {
    let ended = jvm.finish();
    assert_eq!((ended.status, ended.output.as_str(), ended.errors.as_str()), (0, "", ""));
}

#[test]
fn a_jvm_that_is_still_starting_survives() {
    let scratch = Scratch::default();
    // Only one whose structures are unknown is ever signalled.
    let jdks = [Jdk::system(), Jdk::system().unknown_copy(&scratch)];
    for (jdk, delay_ms) in jdks.iter().flat_map(|jdk| [0, 2, 5, 10, 20].map(|delay_ms| (jdk, delay_ms))) {
        let mut jvm = Running::start(&garbage(jdk, &scratch, &["-Xshare:off"]));
        thread::sleep(Duration::from_millis(delay_ms));
        let probe = Gcprobe::attach(jvm.pid(), &["--frequency", "2000"]);
        assert!(jvm.await_ready().is_empty() && jvm.round().is_empty());
        assert!(probe.interrupt().number("/gc/pauses/count") > 0.0);
        assert_unharmed(jvm);
    }
}

#[test]
fn a_jvm_with_xrs_and_no_socket_survives() {
    let scratch = Scratch::default();
    let mut jvm = Running::ready(&garbage(&Jdk::system().unknown_copy(&scratch), &scratch, &["-Xrs"]));
    fs::remove_file(format!("/tmp/.java_pid{}", jvm.pid())).unwrap();
    let probe = Gcprobe::attach(jvm.pid(), &[]);
    jvm.round();
    assert!(probe.interrupt().number("/gc/pauses/count") > 0.0);
    assert_unharmed(jvm);
}

#[test]
fn a_jvm_survives_kill_9_while_it_collects() {
    let scratch = Scratch::default();
    let mut jvm = Running::ready(&garbage(&Jdk::system(), &scratch, &[]));
    for delay_ms in [10, 60, 150, 250] {
        let probe = Gcprobe::attach(jvm.pid(), &["--exact"]);
        jvm.go();
        thread::sleep(Duration::from_millis(delay_ms));
        drop(probe);
        assert!(jvm.await_ready().is_empty());
    }
    assert_unharmed(jvm);
}
