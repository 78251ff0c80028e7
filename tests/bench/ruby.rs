//! What gcprobe costs a Ruby program, and a build of many short processes.

use std::{fs, process::Command, time::Instant};

use gcprobe_tests::{Ruby, Running, Scratch, gcprobe};

use crate::{
    figures::{repeat, show},
    twins::{Trial, Twins},
};

fn slowdown(steps: &str, trials: usize) {
    let mut twins = Twins::new(&Ruby::system().workload("steady", &["3", steps]));
    twins.warm_up();
    let [in_gc, pauses, cost, claimed, own_cpu] = repeat(trials, || {
        let Trial { cost, own_cpu, report, .. } = twins.trial(&[]);
        // Each twin has half of the CPU, and so half of the rate.
        let pauses = 2e9 * report.number("/gc/pauses/count") / report.number("/duration_ns");
        [100.0 * report.number("/gc/cpu_share"), pauses, cost, 100.0 * report.number("/probe/cost"), own_cpu]
    });
    show("CPU time in GC, %", format!("{in_gc:.1}"));
    show("pauses in a second of CPU time", pauses);
    show("slowdown with everything on, %", format!("{cost:.2}"));
    show("cost that gcprobe reports, %", format!("{claimed:.2}"));
    show("gcprobe's own CPU, % of a core", format!("{own_cpu:.2}"));
}

pub fn usual() {
    slowdown("3600", 10);
}

pub fn gc_bound() {
    slowdown("0", 5);
}

pub fn build() {
    const FILES: usize = 100;
    let scratch = Scratch::default();
    fs::write(scratch.path("unit.c"), "int next(int x) { return x + 1; }").expect("a source file");
    let script = format!("cd \"$0\" && seq {FILES} | xargs -P 2 -I N gcc -S unit.c -o N.s");
    let seconds = |command: &mut Command| {
        let start = Instant::now();
        assert_eq!(Running::spawn(command.args(["sh", "-c", &script, &scratch.path("")])).finish().status, 0);
        start.elapsed().as_secs_f64()
    };
    let [alone, all, without_alloc] = repeat(3, || {
        let alone = seconds(&mut Command::new("env"));
        let added_ms = |options: &[&str]| {
            1e3 * (seconds(gcprobe().args(options).arg("--")) - alone) / (2 * FILES) as f64
        };
        [alone, added_ms(&[]), added_ms(&["--collect", "cpu,gc"])]
    });
    show("200 processes alone, s", format!("{alone:.2}"));
    show("added for each process, ms", format!("{all:.1}"));
    show("with --collect cpu,gc, ms", format!("{without_alloc:.1}"));
}
