//! `gcprobe diff`.

use std::fs;

use gcprobe_tests::{Gcprobe, Report, Running, Scratch, gcprobe};

use crate::{
    errors::assert_fails,
    recordings::{record, service},
};

fn diff(arguments: &[&str]) -> (i32, Report) {
    let ended = Running::spawn(gcprobe().args(["diff", "--format", "json"]).args(arguments)).finish();
    (ended.status, Report::parse(&ended.output))
}

/// Makes calls that each take that long in the allocator.
fn record_calls(scratch: &Scratch, name: &str, [micros, calls]: [&str; 2]) -> String {
    let preload = format!("LD_PRELOAD={}", scratch.compile("native/slow_allocator.c", &["-shared"]));
    let mut workload =
        Running::ready(&["env", &preload, &scratch.compile("native/paced.c", &[]), micros, calls, "2000"]);
    record(&mut workload, &scratch.path(name), &["--exact"]);
    scratch.path(name)
}

#[test]
fn a_rule_fires_only_beyond_its_threshold_and_the_noise() {
    const FIGURE: &str = "allocator.operations[malloc].p50_ns";
    let scratch = Scratch::default();
    let [quick, again, slow, few] = [
        ("quick", ["500", "400"]),
        ("again", ["500", "400"]),
        ("slow", ["1000", "400"]),
        ("few", ["1000", "5"]),
    ]
    .map(|(name, load)| record_calls(&scratch, name, load));
    for (before, after, limit, status, outcome) in [
        (&quick, &slow, ">+30%", 3, "met"),
        (&quick, &slow, ">+250us", 3, "met"),
        (&slow, &quick, "<-30%", 3, "met"),
        (&quick, &slow, ">+200%", 0, "not_met"),
        (&slow, &quick, ">+30%", 0, "not_met"),
        (&quick, &again, ">+50%", 0, "not_met"),
        (&quick, &again, ">+0%", 0, "too_little_data"),
        (&quick, &few, ">+30%", 0, "too_little_data"),
    ] {
        let (ended, comparison) = diff(&[before, after, "--fail-on", &format!("{FIGURE}{limit}")]);
        assert!(ended == status && comparison["rules"][0]["outcome"] == outcome, "{}", comparison["rules"]);
    }
    let change =
        diff(&[&quick, &slow]).1.rows("/changes").into_iter().find(|row| row["figure"] == FIGURE).unwrap();
    assert!((change.number("/interval/0")..change.number("/interval/1")).contains(&500e3), "{}", *change);
    let rule = format!("{FIGURE}>+30%");
    assert_fails(gcprobe().args(["diff", &quick, &slow, "--fail-on", &rule]), 3, &["FAILED", "HIGHER"]);
    assert_fails(gcprobe().args(["diff", &quick, &few, "--fail-on", &rule]), 0, &["Too little data"]);
    assert_fails(
        gcprobe().args(["diff", &quick, &slow, "--fail-on", "gc.cycles>+1%"]),
        1,
        &["cannot be judged"],
    );
}

#[test]
fn sets_of_runs_are_compared_per_second() {
    let scratch = Scratch::default();
    let mut rates = Vec::new();
    for (side, load) in [("before", ["1", "500"]), ("after", ["0.7", "4000"])] {
        fs::create_dir(scratch.path(side)).unwrap();
        fs::write(scratch.path(&format!("{side}/log")), "not a recording").unwrap();
        let mut jvm = service(&scratch, load);
        jvm.round();
        let live = (0..5).map(|run| record(&mut jvm, &scratch.path(&format!("{side}/{run}")), &[]));
        rates.push(
            live.map(|run| 1e9 * run.number("/gc/cycles") / run.number("/duration_ns")).sum::<f64>() / 5.0,
        );
    }
    let (status, comparison) =
        diff(&[&scratch.path("before"), &scratch.path("after"), "--fail-on", "gc.cycles>+50%"]);
    assert!(status == 3 && comparison["before"]["count"] == 5, "{}", comparison["rules"]);
    for (side, rate) in ["before", "after"].into_iter().zip(rates) {
        assert!((comparison.number(&format!("/rules/0/change/{side}")) / rate - 1.0).abs() < 1e-9);
    }
    let figures: Vec<_> = comparison.rows("/changes").iter().map(|row| row["figure"].clone()).collect();
    for figure in
        ["gc.paused_share", "cpu.methods[Service.compute].self", "allocations.sites[Service.store].bytes"]
    {
        assert!(figures.contains(&figure.into()), "{figure}");
    }
    let [first, second] = ["before/0", "before/1"].map(|name| scratch.path(name));
    let (_, listed) = diff(&["--before", &first, &second, &first, "--after", &scratch.path("after")]);
    assert_eq!(listed["before"]["count"], 2);
}

#[test]
fn mistakes_are_named_and_names_stay_text() {
    let scratch = Scratch::default();
    let (path, script) =
        (scratch.path("run"), "printf '\\033[2Jname' > /proc/self/comm; echo ready; read line");
    let target = Running::ready(&["sh", "-c", script]);
    Gcprobe::attach(target.pid(), &["--record", &path, "--duration", "200ms"]).report();
    assert_fails(gcprobe().args(["diff", &path, &path]), 0, &["\\u{1b}[2Jname", "too little data"]);
    assert_fails(gcprobe().args(["diff", &path]), 2, &["AFTER"]);
    assert_fails(
        gcprobe().args(["diff", &path, &path, "--fail-on", "p99>+10%"]),
        2,
        &["gc.pauses.", "p99_ns"],
    );
    assert_fails(gcprobe().args(["diff", &path, &path, "--fail-on", "gc.cycles"]), 2, &["in quotes"]);
    fs::create_dir(scratch.path("empty")).unwrap();
    assert_fails(gcprobe().args(["diff", &path, &scratch.path("empty")]), 1, &["no recordings"]);
}
