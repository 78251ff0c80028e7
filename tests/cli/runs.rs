//! How a run starts, shows itself and ends.

use std::fs;

use gcprobe_tests::{Gcprobe, Jdk, Running, Scratch, eventually, gcprobe};
use nix::sys::signal::Signal;

use crate::terminal::Terminal;

fn idle() -> Running {
    Running::ready(&["sh", "-c", "echo ready; read line"])
}

#[test]
fn a_signal_or_the_duration_ends_a_run_with_a_whole_report() {
    let target = idle();
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let probe = Gcprobe::attach(target.pid(), &[]);
        probe.0.signal(signal);
        assert_eq!(probe.report()["target"]["pid"], target.pid());
    }
    let report = Gcprobe::attach(target.pid(), &["--duration", "300ms"]).report();
    assert!(report.number("/duration_ns") >= 300e6);
    assert!(
        report["gc"].is_null()
            && report["cpu"]["samples"] == 0
            && report.number("/probe/resolution_ns") > 0.0
    );
}

#[test]
fn start_when_leaves_out_the_warm_up() {
    let scratch = Scratch::default();
    let mut workload = Running::ready(&[&scratch.compile("native/churn.c", &[]), "0.1"]);
    let condition = format!("{}%warm now", scratch.path("log"));
    let options = ["--format", "json", "--start-when", &condition, "--pid", &workload.pid().to_string()];
    let mut probe = Running::spawn(gcprobe().args(options));
    probe.await_error_line("gcprobe: waiting");
    fs::write(scratch.path("log"), "not warm yet\n").unwrap();
    workload.round();
    fs::write(scratch.path("log"), "it is warm now\n").unwrap();
    probe.await_error_line("gcprobe: attached");
    let callocs = workload.round()[2];
    assert_eq!(Gcprobe(probe).interrupt().calls("calloc"), callocs as u64);
}

#[test]
fn doctor_describes_the_machine_and_a_jvm() {
    let scratch = Scratch::default();
    let jvm = Running::ready(&[scratch.java(&Jdk::system(), "Garbage", &[]), vec!["1".into()]].concat());
    let ended = Running::spawn(gcprobe().args(["doctor", "--pid", &jvm.pid().to_string()])).finish();
    assert_eq!(ended.status, 0, "{}", ended.output);
    for words in [
        "ok      eBPF",
        "ok      GC pauses",
        "ok      JIT names        read from its memory",
        "HotSpot",
        "glibc",
    ] {
        assert!(ended.output.contains(words), "{}", ended.output);
    }
}

#[test]
fn a_terminal_shows_progress_and_then_only_the_report() {
    let target = idle();
    let terminal = Terminal::run(&format!("--pid {}", target.pid()));
    terminal.await_screen(&["0 samples, 0 calls, cost"]);
    terminal.press("C-c");
    let last = terminal.await_screen(&["status"]);
    assert!(
        last.contains("status 0") && last.contains("probe cost") && !last.contains("0 calls, cost"),
        "{last}"
    );
}

#[test]
fn a_targets_name_cannot_drive_the_terminal() {
    let script = "printf '\\033[2Jname' > /proc/self/comm; echo ready; read line";
    let target = Running::ready(&["sh", "-c", script]);
    let ended =
        Running::spawn(gcprobe().args(["--duration", "50ms", "--pid", &target.pid().to_string()])).finish();
    let said = ended.output + &ended.errors;
    assert!(said.contains("[2Jname") && !said.contains('\x1b'), "{said:?}");
}

#[test]
fn a_hang_up_reaches_the_command_when_gcprobe_leads_the_session() {
    let scratch = Scratch::default();
    let (program, report) = (gcprobe().get_program().display().to_string(), scratch.path("report"));
    let terminal = Terminal::of_script(&format!("exec {program} --output {report} -- sleep 200"));
    terminal.await_screen(&["attached"]);
    drop(terminal);
    eventually("the report", || fs::read_to_string(&report).unwrap().contains("probe cost"));
}
