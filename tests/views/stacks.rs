//! The formats that hold one kind of stacks, against the JSON report of the same run.

use gcprobe_tests::{Browser, Recorded, Running, Scratch, checks::*, keys::ESCAPE};

use crate::garbage;

/// The sum of the lines whose stack passes the test.
fn folded_sum(folded: &str, passes: impl Fn(&str) -> bool) -> f64 {
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.filter(|(stack, _)| passes(stack)).map(|(_, amount)| amount.parse::<u64>().unwrap() as f64).sum()
}

fn pprof(path: &str, options: &[&str]) -> String {
    let ended =
        Running::start(&[&["go", "tool", "pprof", "-nodefraction=0"], options, &[path]].concat()).finish();
    assert_eq!((ended.status, &*ended.errors), (0, ""));
    ended.output
}

fn split() -> Recorded {
    let scratch = Scratch::default();
    let program = scratch.compile("native/split.c", &[]);
    Recorded::new(scratch, &["--collect", "cpu", "--frequency", "999"], &[&program, "1"])
}

#[test]
fn folded_and_pprof_add_up_to_the_report() {
    let run = garbage("Serial");
    let report = &run.report;
    let triggers: f64 = report.rows("/gc/triggers").iter().map(|row| row.number("/count")).sum();
    let in_site = |path, field| report.row(path, "Garbage.allocate").number(field);
    let kinds = [
        ("cpu", report.number("/cpu/samples"), in_site("/cpu/methods", "/self"), "-sample_index=samples"),
        ("alloc", report.number("/allocations/bytes"), in_site("/allocations/sites", "/bytes"), "-unit=B"),
        ("triggers", triggers, in_site("/gc/triggers", "/count"), "-sample_index=collections"),
    ];
    for (kind, total, own, pprof_option) in kinds {
        let folded = run.text("folded", &["--stacks", kind]);
        let folded_own = folded_sum(&folded, |stack| stack.ends_with(";Garbage.main;Garbage.allocate"));
        assert!((folded_sum(&folded, |_| true) - total).abs() <= 1.0, "{kind}: {total} in\n{folded}");
        assert_within(kind, own, SOME);
        assert_about(kind, (folded_own - own) / total, 0.0, 0.02 + 2.0 / total);

        let path = run.write("pprof", &["--stacks", kind]);
        let top = pprof(&path, &["-top", pprof_option]).replace('B', "");
        assert!(top.contains(&format!("100% of {} total", folded_sum(&folded, |_| true))), "{kind}: {top}");
        let row = top.lines().find(|line| line.ends_with(" Garbage.allocate")).unwrap();
        let flat = folded_sum(&folded, |stack| stack.ends_with("Garbage.allocate"));
        assert_eq!(row.split_whitespace().next().unwrap(), flat.to_string(), "{kind}: {top}");
        assert!(pprof(&path, &["-top", "-lines"]).contains("Garbage.allocate Garbage.java:"), "{kind}");
    }
}

#[test]
fn pprof_gives_cpu_time_from_the_innermost_frame_out() {
    let run = split();
    let top = pprof(&run.write("pprof", &[]), &["-top", "-unit=ms"]);
    let columns = |name: &str| -> Vec<f64> {
        let row = top.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
        row.split_whitespace().filter_map(|word| word.trim_end_matches("ms").parse().ok()).collect()
    };
    let (most, work) = (columns("most"), columns("work"));
    // A sample stands for a millisecond.
    let expected_ms = run.report.row("/cpu/methods", "most").number("/self");
    assert!(top.contains("Type: cpu"), "{top}");
    assert_near("most, ms", most[0], expected_ms, 0.02);
    assert!(work[0] < most[0] / 10.0 && work[1] > most[1], "{top}");
}

#[test]
fn svg_is_in_proportion_and_zooms_and_searches() {
    let (run, browser) = (split(), Browser::start());
    browser.open(&run.write("svg", &[]));
    browser.evaluate("$$('#boxes > svg').find((box) => box.textContent.startsWith('most (')).id = 'most'");
    let width =
        || browser.evaluate("$('#most').width.baseVal.valueInSpecifiedUnits").as_f64().unwrap() / 100.0;
    let share = run.report.total_share("most");
    assert!((width() - share).abs() < 0.01, "{} against {share}", width());
    browser.click("#most rect");
    assert_eq!(width(), 1.0);
    browser.evaluate("window.prompt = () => 'MOST'");
    browser.press("/");
    assert!(browser.text(".match text").contains("most") && browser.text("#search").contains('%'));
    browser.press(ESCAPE);
    assert!(width() < 0.9 && browser.text(".match").is_empty());
    browser.assert_quiet();
}
