//! gcprobe on real OCaml programs.

mod counts;
mod formats;
mod programs;
mod ring;
mod stacks;

use gcprobe_tests::{Gcprobe, Ocaml, Report, Running, Scratch};

/// The words that run a workload for so many items.
fn native(ocaml: &Ocaml, scratch: &Scratch, name: &str, items: u32) -> [String; 2] {
    [ocaml.compile(scratch, "ocamlopt", name, &[]), items.to_string()]
}

/// Watches one round. The numbers are the rises in `Gc.quick_stat`.
fn watch_round(words: &[String], options: &[&str]) -> (Report, Vec<f64>) {
    let mut workload = Running::ready(words);
    let probe = Gcprobe::attach(workload.pid(), options);
    let numbers = workload.round();
    let report = probe.interrupt();
    assert_eq!(workload.finish().status, 0);
    (report, numbers)
}
