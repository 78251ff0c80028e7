//! A real build, stripped programs, and attaching at any moment.

use std::{fs, process::Command};

use gcprobe_tests::{Gcprobe, Ocaml, Report, Running, Scratch, checks::assert_nested, gcprobe};
use nix::sys::signal::Signal;

use crate::{native, watch_round};

#[test]
fn a_dune_build_is_followed_into_its_compilers() {
    let scratch = Scratch::default();
    let write = |name: &str, text: &str| fs::write(scratch.path(name), text).unwrap();
    write("dune-project", "(lang dune 2.0)");
    write("dune", "(executable (name main))");
    for module in 0..4 {
        let function = |index| {
            format!("let f{index} l = List.map (fun (a, b) -> Printf.sprintf \"%d%s\" (a + {index}) b) l\n")
        };
        write(&format!("m{module}.ml"), &(0..300).map(function).collect::<String>());
    }
    write("main.ml", "let () = List.iter print_string (M0.f1 [1, \"\"] @ M1.f1 [] @ M2.f1 [] @ M3.f1 [])");
    let mut command = gcprobe();
    command.args([
        "--format",
        "json",
        "--",
        "dune",
        "build",
        "-j",
        "2",
        "--root",
        &scratch.path(""),
        "./main.exe",
    ]);
    let report = Gcprobe(Running::spawn(&mut command)).report();
    assert_eq!(Running::start(&[scratch.path("_build/default/main.exe")]).finish().output, "2\n");

    let collected = |process: &&Report| process["gc"]["cycles"].as_u64().is_some_and(|cycles| cycles > 0);
    let processes = report.rows("/processes");
    let is_compiler =
        |process: &&Report| process["target"]["command"].as_str().unwrap().starts_with("ocamlopt");
    assert!(processes.iter().filter(collected).filter(is_compiler).count() >= 4, "{}", report["notes"]);
    let cycles: f64 = processes.iter().filter(collected).map(|process| process.number("/gc/cycles")).sum();
    assert_eq!(cycles, report.number("/gc/cycles"));
    assert!(report.rows("/cpu/methods").iter().any(|method| method["name"] == "Optmaindriver.main"));
    assert!(!report.rows("/gc/triggers").is_empty());
}

fn stripped(ocaml: &Ocaml, scratch: &Scratch) -> [String; 2] {
    let words = native(ocaml, scratch, "garbage", 30_000);
    assert!(Command::new("strip").arg(&words[0]).status().unwrap().success());
    words
}

#[test]
fn a_stripped_program_is_measured_by_what_it_exports() {
    let scratch = Scratch::default();
    let (report, numbers) = watch_round(&stripped(&Ocaml::system(), &scratch), &[]);
    assert_eq!(report.row("/gc/kinds", "minor").number("/count"), numbers[0]);
    assert!(report.find("/gc/triggers", "Garbage.cell").is_some());
}

#[test]
fn one_that_exports_nothing_gets_a_note_on_other_versions() {
    let scratch = Scratch::default();
    let (report, _) = watch_round(&stripped(&Ocaml::other("5.3"), &scratch), &[]);
    assert!(report["gc"].is_null() && report["target"]["runtime"] == "ocaml" && report.has_note("-Wl,-E"));
}

#[test]
fn attaching_and_dying_amid_collections_do_no_harm_on_other_versions() {
    let scratch = Scratch::default();
    let mut workload = Running::ready(&native(&Ocaml::other("5.3"), &scratch, "domains", 2_000_000_000));
    workload.go();
    let pid = workload.pid().to_string();
    for _ in 0..3 {
        let probe = Gcprobe::attach(workload.pid(), &["--exact"]);
        probe.0.signal(Signal::SIGKILL);
        let words = ["trace", "--format", "phases", "--budget", "0.1%", "--duration", "0.5", "--pid", &pid];
        assert_nested(&Running::spawn(gcprobe().args(words)).finish().output);
    }
    assert!(!workload.status("State").starts_with('Z'));
}
