//! gcprobe on a JVM.

use std::time::Instant;

use gcprobe_tests::{Gcprobe, Jdk, Running, Scratch};
use nix::sys::signal::Signal;

use crate::{
    figures::{repeat, show},
    peers::bpftrace,
    twins::{Trial, Twins},
};

/// A script that measures the pauses, and no more.
fn pause_script(library: &str) -> String {
    let symbols = Running::start(&["nm", library]).finish().output;
    let [begin, end] = ["22record_safepoint_beginE", "20record_safepoint_endE"].map(|name| {
        symbols
            .split_whitespace()
            .find(|word| word.contains(name))
            .expect("the JVM has its symbols")
            .to_owned()
    });
    format!(
        "uprobe:{library}:{begin} {{ @start = nsecs; }} uprobe:{library}:{end} /@start/ {{ @ns = hist(nsecs - @start); }}"
    )
}

pub fn attaching() {
    let scratch = Scratch::default();
    let (jdk, library) = Jdk::system().private_copy(&scratch);
    let mut jvm = Running::ready(&[scratch.java(&jdk, "Garbage", &["-Xmx256m"]), vec!["1".into()]].concat());
    let script = pause_script(&library);
    let [own_ms, own_mb, peer_ms, peer_mb] = repeat(9, || {
        let mut measure = |attach: &dyn Fn(i32) -> Running| {
            let start = Instant::now();
            let tool = attach(jvm.pid());
            let attached_ms = start.elapsed().as_secs_f64() * 1e3;
            jvm.round();
            let peak = tool.peak_megabytes();
            tool.signal(Signal::SIGINT);
            tool.finish();
            (attached_ms, peak)
        };
        let (own, peer) =
            (measure(&|pid| Gcprobe::attach(pid, &[]).0), measure(&|pid| bpftrace(pid, &script)));
        [own.0, own.1, peer.0, peer.1]
    });
    for (what, own, peer) in
        [("start to attached, ms", own_ms, peer_ms), ("peak memory, MB", own_mb, peer_mb)]
    {
        show(&format!("gcprobe, {what}"), &own);
        show(&format!("bpftrace, {what}"), &peer);
        show("gcprobe's as a share of bpftrace's", format!("{:.2}", own.median() / peer.median()));
    }
}

pub fn allocating() {
    let scratch = Scratch::default();
    let java = scratch.java(&Jdk::system(), "Steady", &["-XX:+UseG1GC", "-Xms256m", "-Xmx256m"]);
    // Each twin has half of the CPU, and so half of the rate.
    let mut twins = Twins::new(&[java, vec!["4".into(), "1e9".into()]].concat());
    twins.warm_up();
    let [rate, cost, claimed, own_cpu, peak] = repeat(10, || {
        let Trial { cost, own_cpu, peak_megabytes, report, .. } = twins.trial(&[]);
        [
            report.number("/gc/allocation_rate") / 1e9,
            cost,
            100.0 * report.number("/probe/cost"),
            own_cpu,
            peak_megabytes,
        ]
    });
    show("allocation rate, GB/s", format!("{rate:.2}"));
    show("slowdown with everything on, %", format!("{cost:.2}"));
    show("cost that gcprobe reports, %", format!("{claimed:.2}"));
    show("gcprobe's own CPU, % of a core", format!("{own_cpu:.2}"));
    show("gcprobe's peak memory, MB", peak);
}
