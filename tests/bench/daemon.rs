//! The daemon with no target, with many, and after very many.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use gcprobe_tests::{Daemon, Jdk, Running, Scratch};

use crate::figures::{Readings, repeat, show};

const JVMS: usize = 50;
const SHORT_LIVED: usize = 2000;
const SIDE_BY_SIDE: usize = 10;

/// In percent of a core.
fn cpu_during(daemon: &Daemon, work: impl FnOnce()) -> f64 {
    let (start, before_ns) = (Instant::now(), daemon.running.cpu_ns());
    work();
    100.0 * (daemon.running.cpu_ns() - before_ns) / start.elapsed().as_nanos() as f64
}

pub fn idle() {
    let scratch = Scratch::default();
    let mut daemon = Daemon::start(&scratch, &scratch.watch("one"));
    sleep(Duration::from_secs(1));
    // As long as its slowest rhythm.
    show(
        "CPU with no target, % of a core",
        format!("{:.3}", cpu_during(&daemon, || sleep(Duration::from_secs(30)))),
    );
    show("memory with no target, MB", format!("{:.1}", daemon.running.megabytes("VmRSS")));

    let counted = scratch.compile("native/counted.c", &[]);
    let [attached] = repeat(21, || {
        sleep(Duration::from_millis(150));
        let start = Instant::now();
        let target = Running::start(&[&counted, "1", "0", &scratch.marker("one")]);
        daemon.await_attached(target.pid());
        [start.elapsed().as_secs_f64() * 1e3]
    });
    show("from a process's start to attached, ms", format!("{attached:.1}"));
}

pub fn many_jvms() {
    let scratch = Scratch::default();
    let java = scratch.java(&Jdk::system(), "Garbage", &["-XX:+UseSerialGC", "-Xmx64m"]);
    let words = [java, vec!["0.2".into(), scratch.marker("one")]].concat();
    let mut daemon = Daemon::start(&scratch, &scratch.watch("one"));
    let mut jvms = Vec::new();
    let attached: Readings = (0..JVMS)
        .map(|_| {
            let (start, mut jvm) = (Instant::now(), Running::start(&words));
            daemon.await_attached(jvm.pid());
            let attached_ms = start.elapsed().as_secs_f64() * 1e3;
            jvm.await_ready();
            jvms.push(jvm);
            attached_ms
        })
        .collect();
    let working = cpu_during(&daemon, || jvms.iter_mut().for_each(|jvm| drop(jvm.round())));
    let waiting = cpu_during(&daemon, || sleep(Duration::from_secs(3)));
    show("JVMs watched", daemon.metric("gcprobe_targets", &[]));
    show("from a JVM's start to attached, ms", format!("{attached:.1}"));
    show("CPU while one at a time allocates, % of a core", format!("{working:.1}"));
    show("CPU while all wait, % of a core", format!("{waiting:.1}"));
    let pids: Vec<i32> = jvms.drain(..).map(|jvm| jvm.pid()).collect();
    daemon.await_idle();
    show("peak memory, MB", format!("{:.0}", daemon.running.peak_megabytes()));
    let has_pauses = |&&pid: &&i32| daemon.report_of(pid).number("/gc/pauses/count") > 0.0;
    show("reports with pauses", pids.iter().filter(has_pauses).count());
    show("lost events", daemon.metric("gcprobe_lost_events_total", &[]));
}

pub fn short_lived() {
    let scratch = Scratch::default();
    let words = [scratch.compile("native/counted.c", &[]), "1".into(), "0".into(), scratch.marker("one")];
    let mut daemon = Daemon::start(&scratch, &scratch.watch("one"));
    let mut held_after = |count: usize| {
        for _ in 0..count / SIDE_BY_SIDE {
            let mut targets: Vec<_> = (0..SIDE_BY_SIDE).map(|_| Running::start(&words)).collect();
            let mut waiting: Vec<i32> = targets.iter().map(Running::pid).collect();
            while !waiting.is_empty() {
                let attached = daemon.attached();
                waiting.retain(|&pid| pid != attached);
            }
            targets.iter_mut().for_each(Running::go);
            targets.into_iter().for_each(|target| drop(target.finish()));
        }
        daemon.await_idle();
        sleep(Duration::from_secs(3));
        let [descriptors, bpf_objects] =
            [daemon.running.descriptors().len(), daemon.bpf_objects()].map(|count| count as f64);
        [
            daemon.metric("gcprobe_runs_total", &[]),
            daemon.running.megabytes("VmRSS"),
            descriptors,
            bpf_objects,
        ]
    };
    let readings = [SHORT_LIVED; 4].map(&mut held_after);
    for (index, what) in
        ["runs saved", "memory then, MB", "descriptors then", "BPF objects then"].iter().enumerate()
    {
        show(what, readings.map(|reading| format!("{:.1}", reading[index]).replace(".0", "")).join(", "));
    }
}
