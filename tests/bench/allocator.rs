//! What timing an allocator costs, and how true the times are.

use gcprobe_tests::{Gcprobe, Running, Scratch};

use crate::{
    figures::{percent_over, repeat, show},
    peers::{Peer, private_libc},
};

/// Returns the loop, and the copy of the C library that it uses.
fn churn(scratch: &Scratch, seconds: &str) -> (Running, String) {
    let (libc, with_libc) = private_libc(scratch);
    (
        Running::ready(&[&with_libc[..], &[scratch.compile("native/churn.c", &[]), seconds.into()]].concat()),
        libc,
    )
}

pub fn tight_loop() {
    let scratch = Scratch::default();
    let (mut workload, _) = churn(&scratch, "4");
    let [plain, interruptions, claimed, timed, free] = repeat(7, || {
        let alone = workload.round();
        let probe = Gcprobe::attach(workload.pid(), &[]);
        let probed = workload.round();
        let report = probe.interrupt();
        let timed: f64 = report.rows("/allocator/operations").iter().map(|row| row.number("/timed")).sum();
        [
            percent_over(probed[0], alone[0]),
            // A probe delays few batches, so the median batch tells the machine's speed in the same round.
            percent_over(probed[0] / probed[1], alone[0] / alone[1]),
            100.0 * report.number("/probe/cost"),
            timed * 1e9 / report.number("/duration_ns"),
            report.operation("free").number("/p50_ns"),
        ]
    });
    show("slowdown by default, %", format!("{plain:.1}"));
    show("the same with the machine's drift taken out, %", format!("{interruptions:.2}"));
    show("cost that gcprobe reports, %", format!("{claimed:.2}"));
    show("calls timed a second", timed);
    show("median reported for free, ns", free);
}

pub fn every_call() {
    let scratch = Scratch::default();
    let (mut workload, libc) = churn(&scratch, "1");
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
    // On one CPU, since waking another costs a virtual machine more, and less evenly, than any probe.
    let mut server =
        Running::ready(&["taskset", "-c", "0", &scratch.compile("native/server.c", &[]), "3", "10000"]);
    let [switches, plain, interruptions, claimed, samples] = repeat(9, || {
        let alone = server.round();
        let probe = Gcprobe::attach(server.pid(), &[]);
        let probed = server.round();
        let report = probe.interrupt();
        [
            2e9 / alone[0],
            percent_over(probed[0], alone[0]),
            percent_over(probed[0] / probed[1], alone[0] / alone[1]),
            100.0 * report.number("/probe/cost"),
            report.number("/cpu/samples") * 1e9 / report.number("/duration_ns"),
        ]
    });
    show("thread switches a second", switches);
    show("slowdown by default, %", format!("{plain:.1}"));
    show("the same with the machine's drift taken out, %", format!("{interruptions:.2}"));
    show("cost that gcprobe reports, %", format!("{claimed:.2}"));
    show("CPU samples a second", samples);
}
