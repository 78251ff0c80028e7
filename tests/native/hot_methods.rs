//! CPU samples and their names.

use std::fs;

use gcprobe_tests::{Gcprobe, Report, Running, Scratch, checks::*, gcprobe};

const SAMPLING: [&str; 4] = ["--collect", "cpu", "--frequency", "999"];

#[test]
fn finds_a_known_split_on_a_thread_that_starts_later() {
    let scratch = Scratch::default();
    let report =
        Gcprobe::watch(&SAMPLING, &[&scratch.compile("native/split.c", &["-fomit-frame-pointer"]), "5"]);
    assert_about("most", report.share("most"), 0.75, 0.04);
    assert_about("rest", report.share("rest"), 0.25, 0.04);
    let samples = report.number("/cpu/samples");
    // A virtual machine's timer runs on while the host has taken the CPU, so only the clock bounds it above.
    assert_within("samples", samples, 4500.0..report.number("/duration_ns") / 1e6);
    assert_within("whole", report.total_share("work"), 0.99..);
    assert_within("cut", report.number("/cpu/cut_stacks") / samples, ..0.01);
    assert!(report["allocator"].is_null() && report["gc"].is_null());
}

#[test]
fn addresses_lie_in_the_sampled_function_and_its_caller() {
    let scratch = Scratch::default();
    let program = scratch.compile("native/split.c", &["-no-pie"]);
    let symbols = Running::start(&["nm", "-S", &program]).finish().output;
    let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
    let range = |name: &str| {
        let words: Vec<_> =
            symbols.lines().find(|line| line.ends_with(&format!(" T {name}"))).unwrap().split(' ').collect();
        hex(words[0])..hex(words[0]) + hex(words[1])
    };
    let mut run = Running::spawn(gcprobe().args(SAMPLING).args(["--addresses", "--", &program, "0.5"]));
    run.go();
    let text = run.finish().output;
    let mut rows = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|row| *row == ["count", "bp", "ret", "addr", "name"]).expect(&text);
    let row = rows.next().unwrap();
    assert!(range("work").contains(&hex(row[2])) && range(row[4]).contains(&hex(row[3])), "{text}");
}

fn run_jit(wrapper: &[&str], steps: &[&str]) -> Report {
    let scratch = Scratch::default();
    let program = scratch.compile("native/jit.c", &[]);
    let mut workload = Running::ready(&[wrapper, &[&program], steps].concat());
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", workload.pid())).unwrap();
    let pid = children.trim().parse().unwrap_or(workload.pid());
    let probe = Gcprobe::attach(pid, &SAMPLING);
    workload.go();
    let report = probe.report();
    let _ = fs::remove_file(format!("/tmp/perf-{pid}.map"));
    report
}

fn assert_equal_shares(report: &Report, names: &[&str]) {
    for name in names {
        assert_about(name, report.share(name), 1.0 / names.len() as f64, 0.06);
    }
}

#[test]
fn a_map_that_grows_overlaps_or_is_torn_gives_the_right_names() {
    let steps = ["=@0 200 both\n", "1", "+@1 10 torn in", "0", "+ two\n", "1", "1"];
    let report = run_jit(&[], &steps);
    assert_equal_shares(&report, &["both", "torn in two"]);
    assert_within("whole", report.total_share("run_piece"), 0.95..);
}

#[test]
fn a_rewritten_map_renames_only_what_follows() {
    assert_equal_shares(&run_jit(&[], &["=@0 10 old\n", "0", "=@0 10 new\n", "0"]), &["old", "new"]);
}

#[test]
fn the_map_is_found_in_the_targets_own_namespaces() {
    let private_tmp = "mount -t tmpfs none /tmp && exec \"$0\" \"$@\"";
    let wrapper = ["unshare", "--pid", "--mount", "--fork", "--kill-child", "sh", "-c", private_tmp];
    assert_equal_shares(&run_jit(&wrapper, &["=@0 10 contained\n", "0"]), &["contained"]);
}

#[test]
fn code_with_no_map_is_said_to_have_no_names() {
    let report = run_jit(&[], &["0"]);
    assert!(report.share("[generated code]") > 0.9 && report.has_note("perf-PID.map"), "{}", *report);
}
