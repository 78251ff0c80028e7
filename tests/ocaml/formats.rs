//! `trace --format phases` and `--format pausetimes`.

use gcprobe_tests::{
    Jdk, OTHER_OCAMLS, Ocaml, Report, Running, Scratch,
    checks::{assert_nested, output_of_round, phase_names},
    gcprobe,
};

use crate::native;

/// With the lines that the workload printed.
pub fn trace_round(workload: &mut Running, options: &[&str]) -> (String, Vec<String>) {
    output_of_round(workload, &[&["trace"], options].concat())
}

fn check_log(ocaml: &Ocaml) {
    let scratch = Scratch::default();
    let mut workload = Running::ready(&native(ocaml, &scratch, "garbage", 30_000));
    let (log, numbers) = trace_round(&mut workload, &["--format", "phases", "--exact"]);
    assert_nested(&log);
    let lines: Vec<&str> = log.lines().collect();
    let after = |end: &'static str| lines.windows(2).filter(move |pair| pair[0] == end).map(|pair| pair[1]);
    let promoted = |line: &str| -> u64 {
        let figures = line.strip_prefix("[00] Minor collection of domain 0 completed: ").expect(line);
        assert!(figures.split_once('%').unwrap().0.parse::<u32>().unwrap() <= 100, "{line}");
        figures.rsplit(' ').nth(1).unwrap().parse().unwrap()
    };
    let promoted: Vec<u64> = after("[00] ev_end: minor_gc").map(promoted).collect();
    assert_eq!(promoted.len().to_string(), numbers[0]);
    assert_eq!((promoted.iter().sum::<u64>() / 8).to_string(), numbers[4]);
    assert_eq!(log.matches("] GC cycle ").count().to_string(), numbers[1]);
    assert_eq!(log.matches("[00] ev_begin: minor_gc/remembered_set\n").count(), promoted.len());
    let slices: Vec<&str> = after("[00] ev_end: major_gc/slice").collect();
    assert!(
        slices.len() > 10 && slices.iter().all(|line| line.starts_with("[00] Major slice: ")),
        "{slices:?}"
    );
    assert!(
        slices.iter().any(|line| !line.contains(" 0 sweep"))
            && slices.iter().any(|line| !line.ends_with(" 0 mark"))
    );
}

#[test]
fn the_log_tells_of_each_collection() {
    check_log(&Ocaml::system());
}

#[test]
fn it_does_on_other_versions() {
    OTHER_OCAMLS.iter().for_each(|version| check_log(&Ocaml::other(version)));
}

fn check_pause_times(workload: &mut Running, name: &str) {
    let times = Report::parse(&output_of_round(workload, &["--format", "pausetimes"]).0);
    let distribution: Vec<f64> = times.rows("/distr_latency").iter().map(|at| at.number("")).collect();
    assert_eq!((times["name"].as_str(), times.as_object().unwrap().len()), (Some(name), 4));
    assert!(
        distribution.len() == 12 && distribution[0] > 1e3 && distribution.is_sorted(),
        "{distribution:?}"
    );
    assert!(distribution[11] <= times.number("/max_latency"));
    assert!((1e3..=times.number("/max_latency")).contains(&times.number("/mean_latency")));
}

#[test]
fn pause_times_are_as_sandmark_writes_them() {
    let scratch = Scratch::default();
    let words = native(&Ocaml::system(), &scratch, "garbage", 30_000);
    check_pause_times(&mut Running::ready(&words), "garbage");
    let ended = Running::spawn(gcprobe().args(["--format", "pausetimes", "--", "true"])).finish();
    assert!(ended.status == 1 && ended.errors.contains("no GC was measured"), "{}", ended.errors);
}

#[test]
fn both_formats_serve_a_jvm() {
    let scratch = Scratch::default();
    let words =
        [scratch.java(&Jdk::system(), "Garbage", &["-XX:+UseSerialGC", "-Xmx64m"]), vec!["0.5".into()]];
    let mut jvm = Running::ready(&words.concat());
    let (log, _) = trace_round(&mut jvm, &["--format", "phases"]);
    assert_nested(&log);
    assert!(log.contains("[00] ev_begin: young\n[00] ev_begin: young/time_to_safepoint\n"), "{log}");
    check_pause_times(&mut jvm, "java");
}

#[test]
fn a_concurrent_collectors_phases_lie_in_their_own_pauses() {
    let scratch = Scratch::default();
    let names = phase_names(
        &[scratch.java(&Jdk::system(), "Garbage", &["-XX:+UseG1GC", "-Xmx64m"]), vec!["1".into()]].concat(),
    );
    assert!(names.contains("concurrent/remark") && !names.contains("young/remark"), "{names:?}");
}

#[test]
fn an_idle_domain_has_no_share_of_its_heap_live_on_other_versions() {
    let scratch = Scratch::default();
    let mut workload = Running::ready(&native(&Ocaml::other("5.3"), &scratch, "domains", 5000));
    let (log, _) = trace_round(&mut workload, &["--format", "phases", "--exact"]);
    let shares = log.lines().filter_map(|line| line.split_once("completed: ")?.1.split_once('%'));
    let shares: Vec<u64> = shares.map(|(share, _)| share.parse().unwrap()).collect();
    assert!(!shares.is_empty() && shares.iter().all(|&share| share <= 100), "{shares:?}");
}
