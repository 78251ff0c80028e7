//! `gcprobe top`.

use std::fs;

use gcprobe_tests::{Running, Scratch, eventually, gcprobe};

use crate::{errors::assert_fails, recordings::service, terminal::Terminal};

fn assert_given_back(terminal: &Terminal) {
    let screen = terminal.await_screen(&["status"]);
    assert!(screen.contains("status 0") && screen.contains("gcprobe: attached"), "{screen}");
    assert!(!screen.contains("q quit") && !screen.contains("-icanon"), "{screen}");
    assert_eq!(terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
}

#[test]
fn it_shows_a_jvms_last_seconds_and_obeys_keys() {
    let scratch = Scratch::default();
    let mut jvm = service(&scratch, ["4", "2000"]);
    let terminal = Terminal::run(&format!("top --window 3s --pid {}", jvm.pid()));
    terminal.await_screen(&["HotSpot", "probe cost", "no pauses"]);
    jvm.go();
    terminal.await_screen(&[
        "young (allocation failure)",
        "█",
        "Service.compute",
        "ALLOCATION SITES",
        "MiB/s",
    ]);
    terminal.press("Space");
    let frozen = terminal.await_screen(&["FROZEN"]);
    jvm.await_ready();
    assert_eq!(terminal.await_screen(&[]), frozen);
    for (key, words) in [("4", "byte[]"), ("Left", "▾SELF"), ("s", "▾TOTAL"), ("2", "time to safepoint")]
    {
        terminal.press(key);
        terminal.await_screen(&[words]);
    }
    terminal.tmux(&["resize-window", "-x", "30", "-y", "5"]);
    terminal.await_screen(&["Make the terminal"]);
    terminal.tmux(&["resize-window", "-x", "160", "-y", "40"]);
    terminal.press("Space");
    terminal.await_screen(&["no pauses", "paused 0%"]);
    terminal.press("q");
    assert_given_back(&terminal);
}

#[test]
fn it_shows_an_allocator_and_ends_with_its_target() {
    let scratch = Scratch::default();
    let churn = scratch.path("\x1b[2Jchurn");
    fs::rename(scratch.compile("native/churn.c", &[]), &churn).unwrap();
    let mut workload = Running::ready(&[&churn, "600"]);
    let terminal = Terminal::run(&format!("top --pid {} --record {}", workload.pid(), scratch.path("run")));
    workload.go();
    terminal.await_screen(&["\\u{1b}[2Jchurn", "ALLOCATOR (sampled)", "malloc", "CALLERS OF THE ALLOCATOR"]);
    drop(workload);
    assert_given_back(&terminal);
    assert_fails(gcprobe().args(["report", &scratch.path("run")]), 0, &["ELAPSED TIME DISTRIBUTION"]);
}

#[test]
fn it_ends_on_ctrl_c_and_when_the_terminal_goes() {
    let (scratch, target) = (Scratch::default(), Running::ready(&["sh", "-c", "echo ready; read line"]));
    let terminal = Terminal::run(&format!("top --pid {}", target.pid()));
    terminal.await_screen(&["q quit"]);
    terminal.press("C-c");
    assert_given_back(&terminal);

    let terminal = Terminal::run(&format!("top --pid {} --output {}", target.pid(), scratch.path("report")));
    terminal.await_screen(&["q quit"]);
    drop(terminal);
    eventually("the report", || fs::read_to_string(scratch.path("report")).unwrap().contains("probe cost"));
    assert_fails(gcprobe().args(["top", "--pid", &target.pid().to_string()]), 1, &["needs a terminal"]);
    assert_fails(gcprobe().args(["top", "--", "true"]), 2, &["--pid"]);
}
