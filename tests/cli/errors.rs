//! Each failure names its cause and its remedy.

use std::{fs, process::Command};

use gcprobe_tests::{Running, Scratch, gcprobe};

pub fn assert_fails(command: &mut Command, status: i32, words: &[&str]) {
    let ended = Running::spawn(command).finish();
    let said = ended.errors + &ended.output;
    assert!(
        ended.status == status && words.iter().all(|word| said.contains(word)),
        "{}: {said}",
        ended.status
    );
}

#[test]
fn no_such_process() {
    assert_fails(gcprobe().args(["--pid", "2147483647"]), 1, &["no such process", "pgrep"]);
}

#[test]
fn no_privilege() {
    let scratch = Scratch::default();
    fs::copy(gcprobe().get_program(), scratch.path("gcprobe")).unwrap();
    for arguments in [&["--", "true"][..], &["doctor"]] {
        let mut as_nobody = Command::new("setpriv");
        as_nobody.args(["--reuid=65534", "--regid=65534", "--clear-groups", &scratch.path("gcprobe")]);
        assert_fails(as_nobody.args(arguments), 1, &["no privilege", "sudo"]);
    }
}

#[test]
fn kernel_too_old() {
    let mut on_old_kernel = Command::new("setarch");
    on_old_kernel.arg("--uname-2.6").arg(gcprobe().get_program()).args(["--", "true"]);
    assert_fails(&mut on_old_kernel, 1, &["too old", "5.15 or newer"]);
}

#[test]
fn trace_says_at_once_that_a_process_has_no_collector() {
    let sleeper = Running::ready(&["sh", "-c", "echo ready; read line"]);
    let mut trace = Running::spawn(gcprobe().args(["trace", "--pid", &sleeper.pid().to_string()]));
    trace.await_error_line("gcprobe: it has no garbage collector");
    sleeper.finish();
    let ended = trace.finish();
    assert!(ended.status == 1 && ended.errors.contains("leave out `trace`"), "{}", ended.errors);
}

#[test]
fn wrong_usage_is_status_two() {
    for (arguments, word) in [
        (&[][..], "Usage"),
        (&["--pid", "0"], "--pid"),
        (&["--duration", "soon", "--", "true"], "such as 10s"),
        (&["--budget", "0.5", "--", "true"], "such as 1%"),
        (&["--budget", "2%", "--exact", "--", "true"], "--exact"),
        (&["--collect", "heap", "--", "true"], "cpu, gc, alloc"),
        (&["--start-when", "log", "--", "true"], "FILE%TEXT"),
    ] {
        assert_fails(gcprobe().args(arguments), 2, &[word]);
    }
}

#[test]
fn an_output_that_cannot_be_written_stops_the_command_from_running() {
    let scratch = Scratch::default();
    let arguments = ["--output", &scratch.path("missing/report"), "--", "touch", &scratch.path("ran")];
    assert_fails(gcprobe().args(arguments), 1, &["--output"]);
    assert!(!fs::exists(scratch.path("ran")).unwrap());
}

#[test]
fn a_failed_run_leaves_an_earlier_report() {
    let scratch = Scratch::default();
    fs::write(scratch.path("report"), "earlier").unwrap();
    assert_fails(
        gcprobe().args(["--output", &scratch.path("report"), "--", "/no/such"]),
        127,
        &["cannot run"],
    );
    assert_eq!(fs::read_to_string(scratch.path("report")).unwrap(), "earlier");
}
