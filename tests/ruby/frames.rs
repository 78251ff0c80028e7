use gcprobe_tests::{Gcprobe, Report, Ruby, Running, checks::*, source};

use crate::{objects, other_rubies};

fn assert_line(row: &Report, comment: &str) {
    assert_eq!(row["lines"][0]["file"], source("ruby/blame.rb").to_str().unwrap(), "{}", **row);
    assert_eq!(row["lines"][0]["line"], line_of("ruby/blame.rb", &format!("# {comment}")), "{}", **row);
}

fn check_frames(ruby: &Ruby, options: &[&str]) {
    let workload = source("ruby/blame.rb");
    let words = ruby.words(&[options, &[workload.to_str().unwrap()]].concat());
    let report = Gcprobe::launch(&["--frequency", "499", "--exact"], &words);
    println!("{ruby:?} {options:?}");
    // On the main thread, on another, and in a fiber. Each is due 125 samples.
    for name in ["Shop::Till#count", "Shop::Till.sort_coins", "Array#sort", "Shop::Till#make_points"] {
        assert_within(name, report.row("/cpu/methods", name).number("/total"), 100.0..);
    }
    assert_line(&report.row("/cpu/methods", "block in Shop::Till#count"), "counts");
    assert_within("collecting", report.number("/gc/cpu_share"), SOME);

    assert_line(&report.row("/gc/triggers", "Shop::Till#make_points"), "makes points");
    assert_line(&report.row("/gc/triggers", "Shop::Till#tidy"), "tidies");
    assert_eq!(report.row("/gc/triggers", "Object#long")["lines"][0]["line"], 402);

    let site = report.row("/allocations/sites", "Shop::Till#make_points");
    assert_line(&site, "makes points");
    assert_within("the site", site.number("/share"), 0.5..);
    assert_within("points", report.row("/allocations/types", "Point").number("/share"), 0.5..);
}

#[test]
fn allocation_in_rare_windows_adds_up_to_rubys_own_count() {
    let mut workload = Running::ready(&Ruby::system().workload("steady", &["2", "0"]));
    let probe = Gcprobe::attach(workload.pid(), &[]);
    workload.round();
    let report = probe.interrupt();
    // Each slot of this Ruby has 40 bytes.
    assert_near("bytes", report.number("/allocations/bytes"), 40.0 * objects(&report, "allocated"), 0.01);
    assert_eq!(report["allocations"]["types"][0]["name"], "String", "{}", report["allocations"]["types"]);
}

#[test]
fn time_objects_and_collections_are_blamed_on_lines() {
    check_frames(&Ruby::system(), &[]);
    check_frames(&Ruby::system(), &["--yjit"]);
}

#[test]
fn so_they_are_on_other_versions() {
    other_rubies().for_each(|ruby| check_frames(&ruby, &[]));
    // The build of 3.2 has no YJIT.
    other_rubies().skip(1).for_each(|ruby| check_frames(&ruby, &["--yjit"]));
}

#[test]
fn a_stack_of_any_depth_keeps_its_innermost_frames() {
    let script = "def deep(n) = n.zero? ? bottom : deep(n - 1); def bottom = GC.start; deep(5000)";
    let report =
        Gcprobe::launch(&["--collect", "gc"], &Ruby::system().words(&["-e", &format!("gets; {script}")]));
    let frames = report.row("/gc/triggers", "Object#bottom").rows("/stacks/0/frames");
    assert!(frames.len() > 500 && frames[1]["name"] == "Object#deep");
    assert_eq!(frames.last().unwrap()["name"], "[cut]");
}
