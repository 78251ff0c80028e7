//! Whatever happens to gcprobe, the target runs on with its own code.

use gcprobe_tests::{Gcprobe, Running, Scratch, code_of, eventually, gcprobe};
use nix::sys::signal::Signal;

#[test]
fn the_target_survives_kill_9_in_the_middle_of_its_calls() {
    let scratch = Scratch::default();
    let mut workload = Running::ready(&[&scratch.compile("native/churn.c", &[]), "0.3", "3"]);
    let clean = code_of(workload.pid());
    for _ in 0..5 {
        let probe = Gcprobe::attach(workload.pid(), &["--exact"]);
        assert!(code_of(workload.pid()) != clean, "no probe is in the code");
        workload.go();
        eventually("the workload's threads", || workload.status("Threads") == "3");
        drop(probe);
        assert_eq!(workload.await_ready().len(), 3);
        eventually("the probes to go", || code_of(workload.pid()) == clean);
    }
    assert_eq!(workload.finish().status, 0);
}

#[test]
fn a_launched_command_survives_kill_9() {
    let scratch = Scratch::default();
    let script = "\"$0\" 0.1; echo status $?";
    let mut run =
        Running::spawn(gcprobe().args(["--", "sh", "-c", script, &scratch.compile("native/churn.c", &[])]));
    run.await_ready();
    run.signal(Signal::SIGKILL);
    assert_eq!(run.round().len(), 3);
    assert_eq!(run.finish().output, "status 0\n");
}

#[test]
fn ctrl_z_lifts_the_probes_before_gcprobe_stops() {
    let scratch = Scratch::default();
    let mut workload = Running::ready(&[&scratch.compile("native/churn.c", &[]), "0.1"]);
    let clean = code_of(workload.pid());
    let probe = Gcprobe::attach(workload.pid(), &["--exact"]);
    probe.0.signal(Signal::SIGTSTP);
    eventually("gcprobe to stop", || probe.0.status("State").starts_with('T'));
    assert!(code_of(workload.pid()) == clean, "a probe is still in the code");
    workload.round();
    probe.0.signal(Signal::SIGCONT);
    eventually("the probes to return", || code_of(workload.pid()) != clean);
    workload.round();
    let report = probe.interrupt();
    let malloc = report.operation("malloc");
    assert!(malloc["exact"] == false && malloc.number("/count") > 0.0 && report.has_note("was stopped"));
}

#[test]
fn another_process_of_the_same_program_is_not_touched() {
    let scratch = Scratch::default();
    let words = [&scratch.compile("native/counted.c", &[]), "10"];
    let (target, mut bystander) = (Running::ready(&words), Running::ready(&words));
    let clean = code_of(bystander.pid());
    let probe = Gcprobe::attach(target.pid(), &["--exact"]);
    assert!(code_of(bystander.pid()) == clean);
    bystander.go();
    bystander.finish();
    assert!(probe.interrupt().rows("/allocator/operations").is_empty());
}
