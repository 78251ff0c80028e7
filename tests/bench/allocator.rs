//! What timing an allocator costs, and how true the times are.

use gcprobe_tests::{Gcprobe, Report, Running, Scratch};

use crate::{
    figures::{percent_over, repeat, show},
    peers::{Peer, private_libc},
    twins::{Trial, Twins},
};

fn per_second(report: &Report, count: f64) -> f64 {
    count * 1e9 / report.number("/duration_ns")
}

pub fn tight_loop() {
    let scratch = Scratch::default();
    let mut twins = Twins::new(&[scratch.compile("native/churn.c", &[]), "5".into()]);
    let [cost, claimed, timed, free] = repeat(8, || {
        let Trial { cost, report, .. } = twins.trial(&[]);
        let timed = report.rows("/allocator/operations").iter().map(|row| row.number("/timed")).sum();
        [
            cost,
            100.0 * report.number("/probe/cost"),
            per_second(&report, timed),
            report.operation("free").number("/p50_ns"),
        ]
    });
    show("slowdown by default, %", format!("{cost:.2}"));
    show("cost that gcprobe reports, %", format!("{claimed:.2}"));
    show("calls timed a second", timed);
    show("median reported for free, ns", free);
}

pub fn every_call() {
    let scratch = Scratch::default();
    let (libc, with_libc) = private_libc(&scratch);
    let mut workload =
        Running::ready(&[with_libc, [scratch.compile("native/churn.c", &[]), "0.5".into()]].concat());
    let [alone, own, own_free, funclatency, funclatency_free, bpftrace, bpftrace_free] = repeat(7, || {
        let alone = workload.round()[0];
        let probe = Gcprobe::attach(workload.pid(), &["--exact"]);
        let (own, own_free) = (workload.round()[0], probe.interrupt().operation("free").number("/p50_ns"));
        let [[first, first_free], [second, second_free]] = Peer::ALL.map(|peer| {
            let [malloc, free] =
                ["malloc", "free"].map(|function| peer.time(workload.pid(), &libc, function));
            let pair_ns = workload.round()[0];
            malloc.typical_ns();
            [pair_ns, free.typical_ns()]
        });
        [alone, own, own_free, first, first_free, second, second_free]
    });
    show("malloc and free with no probe, ns", format!("{alone:.1}"));
    show("gcprobe --exact, ns a pair", &own);
    show("gcprobe --exact, median for free, ns", own_free);
    for (peer, (pair, free)) in
        Peer::ALL.into_iter().zip([(funclatency, funclatency_free), (bpftrace, bpftrace_free)])
    {
        show(&format!("{}, ns a pair", peer.name()), &pair);
        show(&format!("{}, reading for free, ns", peer.name()), free);
        show(
            &format!("gcprobe's cost as a share of {}'s", peer.name()),
            format!("{:.2}", own.median() / pair.median()),
        );
    }
}

pub fn known_times() {
    let scratch = Scratch::default();
    let allocator = scratch.compile("native/slow_allocator.c", &["-shared"]);
    let (preload, program) = (format!("LD_PRELOAD={allocator}"), scratch.compile("native/paced.c", &[]));
    for micros in [5, 20, 50] {
        let words = ["env", &preload, &program, &micros.to_string(), &(500_000 / micros).to_string(), "0"];
        let error = |ns: f64| percent_over(ns, 1e3 * f64::from(micros));
        let [bpftrace, default, exact] = repeat(3, || {
            let own = |options| error(Gcprobe::watch(options, &words).operation("malloc").number("/p50_ns"));
            let mut workload = Running::ready(&words);
            let timing = Peer::Bpftrace.time(workload.pid(), &allocator, "malloc");
            workload.round();
            [error(timing.typical_ns()), own(&[]), own(&["--exact"])]
        });
        for (tool, readings) in [("gcprobe", default), ("gcprobe --exact", exact), ("bpftrace", bpftrace)] {
            show(&format!("{tool}, error on a call of {micros} us, %"), format!("{:+.1}", readings.median()));
        }
    }
}

pub fn switching_server() {
    let scratch = Scratch::default();
    let mut twins = Twins::new(&[scratch.compile("native/server.c", &[]), "10".into(), "10000".into()]);
    let [switches, cost, claimed, samples] = repeat(4, || {
        let Trial { cost, item_cpu_ns, report, .. } = twins.trial(&[]);
        // Two switches a request, in half of the CPU's time.
        [
            1e9 / item_cpu_ns,
            cost,
            100.0 * report.number("/probe/cost"),
            per_second(&report, report.number("/cpu/samples")),
        ]
    });
    show("thread switches a second", switches);
    show("slowdown by default, %", format!("{cost:.2}"));
    show("cost that gcprobe reports, %", format!("{claimed:.2}"));
    show("CPU samples a second", samples);
}
