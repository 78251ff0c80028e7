//! Runs that take minutes, and show what only time brings out.

use std::{fs, time::Instant};

use gcprobe_tests::{Gcprobe, Jdk, Running, Scratch, checks::assert_output_survives_kills};

use crate::figures::show;

pub fn a_thousand_kills() {
    let scratch = Scratch::default();
    let native = vec![scratch.compile("native/digest.c", &[])];
    for (name, words) in [("C", native), ("Java", scratch.java(&Jdk::system(), "Digest", &["-Xmx32m"]))] {
        assert_output_survives_kills(&words, 1000);
        show(&format!("{name}, after 1,000 attaches and kills"), "every round's output is unchanged");
    }
}

pub fn twenty_minutes() {
    let scratch = Scratch::default();
    let java = scratch.java(&Jdk::system(), "Steady", &["-Xmx64m"]);
    let mut jvm = Running::ready(&[java, vec!["60".into(), "5e8".into()]].concat());
    let (probe, start) = (Gcprobe::attach(jvm.pid(), &["--record", &scratch.path("run")]), Instant::now());
    for minute in 1..=20 {
        jvm.round();
        if [1, 5, 10, 15, 20].contains(&minute) {
            let files = fs::read_dir(format!("/proc/{}/fd", probe.0.pid())).expect("gcprobe runs").count();
            let what = format!("after {:.0} s", start.elapsed().as_secs_f64());
            show(&what, format!("{:.1} MB, {files} descriptors", probe.0.megabytes("VmRSS")));
        }
    }
    let report = probe.interrupt();
    show("pauses, lost events", format!("{}, {}", report["gc"]["pauses"]["count"], report["lost_events"]));
}
