//! Files, ids and namespaces that are not what they seem.

use std::{fs, process::Command};

use gcprobe_tests::{Gcprobe, Report, Running, Scratch, eventually, gcprobe, library};

#[test]
fn a_library_that_was_upgraded_under_the_process_is_the_one_probed() {
    let scratch = Scratch::default();
    let [used, upgrade] = ["liballocator.so", "upgrade"].map(|name| scratch.path(name));
    fs::copy(library("libjemalloc.so.2"), &used).unwrap();
    fs::copy(library("libmimalloc.so"), &upgrade).unwrap();
    let program = scratch.compile("native/counted.c", &[]);
    let mut workload = Running::ready(&["env", &format!("LD_PRELOAD={used}"), &program, "30"]);
    fs::rename(upgrade, used).unwrap();
    let probe = Gcprobe::attach(workload.pid(), &["--exact"]);
    workload.go();
    let report = probe.report();
    assert!(report.calls("calloc") == 30 && report["allocator"]["names"][0] == "jemalloc", "{}", *report);
}

#[test]
fn the_default_version_is_counted_and_a_function_chosen_at_load_time_gets_a_note() {
    let scratch = Scratch::default();
    fs::write(scratch.path("versions"), "OLD {}; GLIBC_2.2.5 {};").unwrap();
    let script = format!("-Wl,--version-script={}", scratch.path("versions"));
    let preload = format!("LD_PRELOAD={}", scratch.compile("native/odd_symbols.c", &["-shared", &script]));
    let program = scratch.compile("native/counted.c", &[]);
    let report = Gcprobe::watch(&["--exact"], &["env", &preload, &program, "30"]);
    assert_eq!(report.calls("posix_memalign"), 30);
    assert!(report.find("/allocator/operations", "calloc").is_none() && report.has_note("Calls of calloc"));
}

#[test]
fn samples_after_an_exec_are_named_by_the_new_program() {
    let scratch = Scratch::default();
    let script = "echo ready; read go; exec \"$0\" 1";
    let mut workload = Running::ready(&["sh", "-c", script, &scratch.compile("native/split.c", &[])]);
    let probe = Gcprobe::attach(workload.pid(), &["--collect", "cpu", "--frequency", "999"]);
    workload.round();
    eventually("the new program to be read", || {
        probe.0.descriptors().iter().any(|path| path.ends_with("/split"))
    });
    workload.go();
    let report = probe.report();
    assert!(report.share("most") + report.share("rest") > 0.9 && report["target"]["command"] == "split");
}

#[test]
fn in_a_container_of_its_own_a_reused_id_is_another_process() {
    let scratch = Scratch::default();
    // The counter is that of the new namespace alone.
    let script = "for rounds in 10 20; do echo 5000 >/proc/sys/kernel/ns_last_pid; \"$0\" $rounds; done";
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork", "--mount-proc", "--kill-child"]).arg(gcprobe().get_program());
    command.args(["--exact", "--format", "json", "--", "sh", "-c", script]);
    let ended = Running::spawn(command.arg(scratch.compile("native/counted.c", &[]))).finish();
    let mut processes = Report::parse(&ended.output).rows("/processes");
    processes.retain(|process| process["target"]["command"] == "counted");
    let seen: Vec<_> = processes.iter().map(|one| (one.number("/target/pid"), one.calls("calloc"))).collect();
    assert_eq!(seen, [(5001.0, 10), (5001.0, 20)]);
}
