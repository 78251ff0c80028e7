//! Go programs, against `runtime.MemStats` and `GODEBUG=gctrace=1`.

use std::fs;

use gcprobe_tests::{
    Gcprobe, Report, Running, Scratch,
    checks::*,
    gcprobe,
    languages::{NEWEST_GO, SYSTEM_GO},
};

const STRIPPED: &str = "-ldflags=-s -w";

fn garbage(scratch: &Scratch, go: &str, flags: &[&str], steps: &str) -> Vec<String> {
    vec![scratch.go(go, "garbage", flags), "200".into(), steps.into()]
}

fn check_cycles_and_sites(go: &str, flags: &[&str]) {
    let scratch = Scratch::default();
    let (report, own) = one_round(&["--exact", "--frequency", "999"], &garbage(&scratch, go, flags, "3000"));
    assert_eq!(report["target"]["runtime"], "go");
    let version = Running::start(&[go, "env", "GOVERSION"]).finish().output;
    assert_eq!(report["target"]["version"], version.trim().trim_start_matches("go"));
    assert_eq!(report.number("/gc/cycles"), own[0]);
    assert_eq!(report.row("/gc/phases", "concurrent mark").number("/count"), own[0]);
    assert_eq!(report.row("/gc/causes", "sweep termination (heap goal)").number("/count"), own[0] - 1.0);
    assert_eq!(report.row("/gc/causes", "sweep termination (runtime.GC)")["count"], 1);
    assert!(report.number("/gc/pauses/count") >= 2.0 * own[0]);
    // For the statistics, before and after.
    assert_eq!(report.rows("/gc/other_stops").iter().map(|row| row.number("/count")).sum::<f64>(), 2.0);

    assert_near("bytes", report.number("/allocations/bytes"), own[1], 0.05);
    let site = report.row("/allocations/sites", "main.inlined");
    assert_about("share", site.number("/share"), 0.75, 0.075);
    assert_eq!(site["lines"][0]["line"], line_of("go/garbage.go", "// most"));
    let whole =
        [&["main.inlined", "main.most"][..], &["main.descend"; 6], &["main.main", "runtime.main"]].concat();
    assert_eq!(heaviest_stack(&site), whole);
    let triggers = report.rows("/gc/triggers");
    assert!(triggers.iter().all(|row| row["name"].as_str().unwrap().starts_with("main.")));
    assert_near("triggers", triggers.iter().map(|row| row.number("/count")).sum(), own[0], 0.1);
    assert_within("computing", report.share("main.compute"), 0.1..);
    assert_within("collecting", report.number("/gc/cpu_share"), SOME);
}

#[test]
fn cycles_and_sites_equal_the_runtimes_own() {
    check_cycles_and_sites(SYSTEM_GO, &[]);
    check_cycles_and_sites(SYSTEM_GO, &[STRIPPED, "-buildmode=pie"]);
}

#[test]
fn cycles_and_sites_on_other_versions() {
    check_cycles_and_sites(&NEWEST_GO.path(), &[STRIPPED]);
    check_cycles_and_sites(&NEWEST_GO.path(), &["-buildmode=pie"]);
}

#[test]
fn allocations_too_many_for_the_budget_are_sampled_and_weighed() {
    let scratch = Scratch::default();
    let (report, own) = one_round(&[], &[scratch.go(SYSTEM_GO, "garbage", &[]), "6000".into(), "0".into()]);
    assert!(report.has_note("windows of time"));
    assert_eq!(report.number("/gc/cycles"), own[0]);
    assert_near("bytes", report.number("/allocations/bytes"), own[1], 0.3);
}

/// Of `gc 7 @0.1s 2%: 0.02+1.5+0.03 ms clock, 0.04+0.5/0.2/0+0.06 ms cpu, 9->10->5 MB, ...`: the two stops, the
/// mark and the assists in nanoseconds, and the heap before and after in MiB.
fn logged(line: &str) -> Option<[f64; 6]> {
    let figures = line.strip_prefix("gc ")?.split_once("%: ")?.1.split([' ', '+', '/', '-', '>']);
    let figures: Vec<f64> = figures.filter_map(|word| word.parse().ok()).collect();
    let [first, mark, second, _, assists, _, _, _, _, before, after] = *figures.first_chunk()?;
    Some([first * 1e6, second * 1e6, mark * 1e6, assists * 1e6, before, after])
}

/// Go's own compiler, on a large package that imports nothing.
fn check_compiler(go: &str) {
    let scratch = Scratch::default();
    let function = |index| {
        format!(
            "func F{index}(m map[int]string) (s string) {{ for k, v := range m {{ if k > {index} {{ s += v }} }}; return }}\n"
        )
    };
    fs::write(
        scratch.path("large.go"),
        (0..2500).map(function).fold("package large\n".to_owned(), |text, line| text + &line),
    )
    .unwrap();
    let compiler = Running::start(&[go, "env", "GOTOOLDIR"]).finish().output.trim().to_owned() + "/compile";
    let mut command = gcprobe();
    command
        .env("GODEBUG", "gctrace=1")
        .env("GOGC", "20")
        .args(["trace", "--format", "jsonl", "--", &compiler]);
    let ended = Running::spawn(command.args([
        "-p",
        "large",
        "-o",
        &scratch.path("large.a"),
        &scratch.path("large.go"),
    ]))
    .finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
    let lines: Vec<Report> = ended.output.lines().map(Report::parse).collect();
    let cycles: Vec<_> = lines.iter().filter(|line| line["kind"] == "mark and sweep").collect();
    let log: Vec<_> = ended.errors.lines().filter_map(logged).collect();
    // The program may exit between a cycle's end and its line.
    assert!(log.len() >= 5 && (log.len()..=log.len() + 1).contains(&cycles.len()), "{}", ended.errors);
    for (cycle, [.., before, after]) in cycles.iter().zip(&log) {
        let mebibytes = |field| (cycle.number(field) / f64::from(1 << 20)).floor();
        assert_eq!([mebibytes("/heap_before"), mebibytes("/heap_after")], [*before, *after]);
    }
    let (cycles, own) =
        (&cycles[..log.len()], |column: usize| log.iter().map(|row| row[column]).sum::<f64>());
    assert_near(
        "cycles, ns",
        cycles.iter().map(|cycle| cycle.number("/duration_ns")).sum(),
        own(0) + own(1) + own(2),
        0.1,
    );
    let end_ns = cycles[log.len() - 1].number("/time_ns") + cycles[log.len() - 1].number("/duration_ns");
    let assists =
        lines.iter().filter(|line| line["kind"] == "mark assist" && line.number("/time_ns") < end_ns);
    assert_near("assists, ns", assists.map(|line| line.number("/duration_ns")).sum(), own(3), 0.1);
}

#[test]
fn the_compiler_is_traced_as_it_logs_itself() {
    check_compiler(SYSTEM_GO);
}

#[test]
fn the_compiler_on_other_versions() {
    check_compiler(&NEWEST_GO.path());
}

fn check_pause_time(go: &str) {
    let scratch = Scratch::default();
    // Stops take longer the more processors they must deal with.
    let words = [vec!["env".into(), "GOMAXPROCS=512".into()], garbage(&scratch, go, &[], "0")].concat();
    let (lines, own) = traced_round(&words);
    let cycles = lines.iter().filter(|line| line["kind"] == "mark and sweep");
    assert_pauses_near(cycles.map(|cycle| cycle.number("/paused_ns")), &own[2..], 0.1);
}

#[test]
fn pauses_add_up_to_the_runtimes_own() {
    check_pause_time(SYSTEM_GO);
}

#[test]
fn pauses_add_up_on_other_versions() {
    check_pause_time(&NEWEST_GO.path());
}

fn check_cgo(go: &str, flags: &[&str]) {
    let scratch = Scratch::default();
    let words = [scratch.go(go, "foreign", flags)];
    let (report, own) = one_round(&["--exact", "--frequency", "500"], &words);
    assert_eq!(report.number("/gc/cycles"), own[0]);
    assert!(report.calls("calloc") >= 50 * 40 * 20);
    assert_within("reach Go", report.total_share("main.descend"), 0.3..);
    assert_survives_kill_9(&words);
}

#[test]
fn c_code_is_walked_through_and_its_allocator_timed_without_harm() {
    check_cgo(SYSTEM_GO, &[]);
}

#[test]
fn c_code_on_other_versions() {
    check_cgo(&NEWEST_GO.path(), &[STRIPPED, "-buildmode=pie"]);
}

#[test]
fn a_launched_program_gets_its_signals_without_gcprobe() {
    let scratch = Scratch::default();
    let program = scratch.go(SYSTEM_GO, "foreign", &[]);
    let mut run = Running::spawn(gcprobe().args(["--format", "json", "--", &program]));
    run.await_error_line("ready");
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", run.pid())).unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", children.trim())).unwrap();
    assert!(status.contains("TracerPid:\t0\n"), "{status}");
    run.go();
    assert_eq!(Gcprobe(run).report()["gc"]["cycles"], 50);
}

#[test]
fn a_recording_gives_the_same_report() {
    let scratch = Scratch::default();
    assert_recording_gives_the_same_report(&garbage(&scratch, SYSTEM_GO, &[], "0"));
}

#[test]
fn a_program_survives_kill_9_while_it_collects() {
    let scratch = Scratch::default();
    assert_survives_kill_9(&garbage(&scratch, SYSTEM_GO, &[], "0"));
}

#[test]
fn the_daemon_diff_trees_and_phases_serve_it() {
    let scratch = Scratch::default();
    let words = garbage(&scratch, SYSTEM_GO, &[], "0");
    assert_daemon_and_diff_serve("go", &scratch, &words);
    assert_a_tree_is_reported_whole("go", &words);
    assert_eq!(Vec::from_iter(phase_names(&words)), ["mark_termination", "sweep_termination"]);
}
