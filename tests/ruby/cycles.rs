use gcprobe_tests::{Gcprobe, Report, Ruby, Running, Scratch, checks::*, gcprobe};

use crate::{objects, other_rubies};

fn check_counts(ruby: Ruby) {
    let mut workload = Running::ready(&ruby.workload("garbage", &[]));
    let probe = Gcprobe::attach(workload.pid(), &[]);
    let [count, minor, major, allocated, freed, cpu_ms] = workload.round()[..] else { panic!("six numbers") };
    let report = probe.interrupt();
    assert_eq!(report["target"]["runtime"], "ruby");
    assert_eq!(report.number("/gc/cycles"), count, "{ruby:?}");
    assert_eq!(["minor", "major"].map(|kind| report.row("/gc/kinds", kind).number("/count")), [minor, major]);
    assert!(report.number("/gc/pauses/count") > count, "sweeping is lazy");
    report.row("/gc/causes", "minor (newobj)");
    report.row("/gc/causes", "major (method, force)");
    assert_eq!(objects(&report, "freed"), freed, "{ruby:?}");
    // It allocates a few more as it reads GC.stat and waits.
    assert!((objects(&report, "allocated") - allocated).abs() < 200.0, "{ruby:?}");
    let phases: f64 = ["marking", "sweeping", "compacting"]
        .map(|name| report.row("/gc/phases", name).number("/sum_ns"))
        .iter()
        .sum();
    assert!(phases <= report.number("/gc/pauses/sum_ns"));
    // Ruby counts CPU time from a little before each pause to a little after; pauses hold any wait for a CPU.
    let ratio = report.number("/gc/pauses/sum_ns") / 1e6 / cpu_ms;
    assert_within(&format!("{ruby:?}"), ratio, 0.75..2.5);
    assert_eq!(workload.finish().status, 0);
}

#[test]
fn each_phase_lies_in_its_own_pause() {
    let names = phase_names(&Ruby::system().workload("garbage", &[]));
    assert!(names.contains("major/compacting") && !names.contains("minor/compacting"), "{names:?}");
    assert!(names.contains("minor/marking") && names.contains("minor/sweeping"), "{names:?}");
}

#[test]
fn they_equal_gc_stat() {
    check_counts(Ruby::system());
}

#[test]
fn they_equal_it_on_other_versions() {
    other_rubies().for_each(check_counts);
}

#[test]
fn rdoc_is_measured_from_its_first_collection() {
    let (ruby, scratch) = (Ruby::system(), Scratch::default());
    let script =
        "RDoc::RDoc.new.document(ARGV); GC.disable; warn GC.count, GC.stat(:total_allocated_objects)";
    let [first, second] =
        ["optparse", "net/http"].map(|name| format!("{}/{name}.rb", ruby.setting("rubylibdir")));
    let words = ruby.words(&[
        "-rrubygems",
        "-rrdoc/rdoc",
        "-e",
        script,
        "--",
        "-q",
        "-o",
        &scratch.path("doc"),
        &first,
        &second,
    ]);
    let ended =
        Running::spawn(gcprobe().args(["--format", "json", "--frequency", "499", "--"]).args(words)).finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
    let own: Vec<f64> = ended.errors.lines().filter_map(|line| line.parse().ok()).collect();
    let report = Report::parse(&ended.output);
    assert_eq!(report.number("/gc/cycles"), own[0]);
    assert!((0.0..200.0).contains(&(objects(&report, "allocated") - own[1])));
    assert_within("documenting", report.total_share("RDoc::RDoc#document"), 0.5..);
    assert!(report.rows("/gc/triggers").iter().any(|row| row["name"].to_string().contains("RDoc::")));
}

#[test]
fn without_a_free_watchpoint_the_rest_is_measured() {
    let mut workload = Running::ready(&Ruby::system().workload("blame", &[]));
    let others = [(); 4].map(|()| Gcprobe::attach(workload.pid(), &["--collect", "gc"]));
    let probe = Gcprobe::attach(workload.pid(), &[]);
    workload.round();
    let report = probe.interrupt();
    assert!(report["gc"].is_null() && report.has_note("no hardware watchpoint"), "{}", report["notes"]);
    report.row("/cpu/methods", "Shop::Till#count");
    // One that is killed leaves the process as it was.
    drop(others);
    workload.round();
    assert_eq!(workload.finish().status, 0);
}
