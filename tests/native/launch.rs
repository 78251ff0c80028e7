//! `gcprobe -- CMD`, and the children of `--follow`.

use std::{fs, os::unix::fs::MetadataExt};

use gcprobe_tests::{Gcprobe, NOBODY, Report, Running, Scratch, code_of, eventually, gcprobe};
use nix::sys::signal::Signal;

#[test]
fn the_first_call_is_seen_through_scripts_and_exec() {
    let scratch = Scratch::default();
    let program = scratch.compile("native/counted.c", &[]);
    for script in ["exec env \"$0\" 30", "sh -c '\"$0\" 30; true' \"$0\"; true"] {
        let report = Gcprobe::launch(&["--exact"], &["sh", "-c", script, &program]);
        assert_eq!(report.calls("posix_memalign"), 30, "{script}");
        let own = report.rows("/processes").into_iter().find(|one| one["target"]["command"] == "counted");
        assert_eq!(own.expect(script).calls("posix_memalign"), 30);
    }
}

#[test]
fn an_allocator_is_probed_before_dlopen_runs_its_code() {
    let scratch = Scratch::default();
    let library = scratch.compile("native/page_allocator.c", &["-shared", "-Wl,-Bsymbolic"]);
    let report = Gcprobe::launch(&["--exact"], &[scratch.compile("native/loading.c", &[]), library]);
    assert_eq!(report.calls("valloc"), 42);
}

#[test]
fn the_status_is_the_commands() {
    let status = |words: &[&str]| Running::spawn(gcprobe().arg("--").args(words)).finish().status;
    assert_eq!(status(&["sh", "-c", "exit 7"]), 7);
    assert_eq!(status(&["sh", "-c", "kill -KILL $$"]), 137);
    assert_eq!(status(&["/no/such/program"]), 127);
}

#[test]
fn signals_are_passed_on() {
    let script = "trap 'exit 5' TERM; echo ready; while :; do sleep 0.02; done";
    let mut run = Running::spawn(gcprobe().args(["--", "sh", "-c", script]));
    run.await_ready();
    run.signal(Signal::SIGTERM);
    let ended = run.finish();
    assert!(ended.status == 5 && ended.output.contains("probe cost"), "{}", ended.errors);
}

#[test]
fn the_commands_output_makes_way_for_json() {
    let ended = Running::spawn(gcprobe().args(["--format", "json", "--", "echo", "hello"])).finish();
    assert_eq!(Report::parse(&ended.output)["schema"], 1);
    assert!(ended.errors.contains("hello\n"));
}

#[test]
fn under_sudo_the_user_runs_the_command_and_owns_the_report() {
    let scratch = Scratch::default();
    let output = scratch.path("report.txt");
    let mut command = gcprobe();
    command.env("SUDO_UID", NOBODY.to_string()).env("SUDO_GID", NOBODY.to_string());
    let ended = Running::spawn(command.args(["--output", &output, "--", "sh", "-c", "id -u; id -ru; id -G"]))
        .finish();
    assert_eq!(ended.output, format!("{NOBODY}\n").repeat(3), "{}", ended.errors);
    assert_eq!(fs::metadata(&output).unwrap().uid(), NOBODY);
    assert!(fs::read_to_string(output).unwrap().contains("probe cost"));
}

#[test]
fn a_child_is_taken_in_with_follow_and_left_clean_without() {
    let scratch = Scratch::default();
    let program = scratch.compile("native/forking.c", &[]);
    for follow in [true, false] {
        let mut workload = Running::ready(&[&program]);
        let clean = code_of(workload.pid());
        let probe = Gcprobe::attach(workload.pid(), if follow { &["--follow"] } else { &[] });
        let child = workload.round()[0] as i32;
        if follow {
            eventually("the child to be watched", || probe.watches(child));
        } else {
            eventually("the child's code to be clean", || code_of(child) == clean);
        }
        workload.go();
        let report = probe.report();
        let callocs = report.find("/allocator/operations", "calloc").map(|row| row.number("/count"));
        assert_eq!(
            (report.rows("/processes").len(), callocs),
            if follow { (2, Some(100.0)) } else { (1, None) }
        );
    }
}
