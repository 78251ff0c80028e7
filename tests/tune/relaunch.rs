//! Options and variables, by running a command again.

use gcprobe_tests::{
    Jdk, Running, Scratch, eventually,
    tuning::{fail, succeed, tune},
};
use nix::sys::signal::Signal;

use crate::assert_has;

const FEWER: &str = "runs=2\ntune_n=1\nobjective=tail -n 1\nbetter=lower\n";

#[test]
fn a_jvm_option_overrides_the_command_line() {
    let scratch = Scratch::default();
    let java = scratch.java(&Jdk::system(), "tune/Batch", &["-XX:+UseSerialGC", "-Xmn2m", "-Xmx256m"]);
    let output = succeed(tune(&scratch, &format!("{FEWER}tune: * -Xmn x8<16m")).arg("--").args(&java));
    assert_has(&output, &["-Xmn: 2097152 -> 16777216", " kept\n", "start java with -Xmn16777216"]);
    // Two collectors cannot both be chosen.
    let rules = "runs=2\ntune_n=2\nobjective=gc.cycles\ntune: * -XX:+UseG1GC\ntune: * -Xmn x32<64m";
    let output = succeed(tune(&scratch, rules).arg("--").args(&java));
    assert_has(&output, &["false -> true", "reverted: the command failed"]);
    let row = output.lines().find(|line| line.trim_start().starts_with("2  -Xmn")).expect(&output);
    let rates: Vec<f64> =
        row.split_whitespace().skip(5).take(2).map(|cell| cell.parse().expect(row)).collect();
    assert!(rates[0] > rates[1] && rates[1] > 0.0, "{output}");
}

#[test]
fn ruby_and_ocaml_collect_less_by_their_own_counts() {
    let scratch = Scratch::default();
    let ruby = ["ruby", "--disable-gems", "-e", "300_000.times { Object.new }; puts GC.count"];
    let rules = format!("{FEWER}tune: * RUBY_GC_HEAP_FREE_SLOTS x64<1m");
    assert_has(
        &succeed(tune(&scratch, &rules).arg("--").args(ruby)),
        &["export RUBY_GC_HEAP_FREE_SLOTS=262144"],
    );
    let source = "for i = 1 to 2_000_000 do ignore (Sys.opaque_identity (ref i)) done;;\n\
                  print_int (Gc.quick_stat ()).minor_collections";
    std::fs::write(scratch.path("garbage.ml"), source).unwrap();
    let mut command = tune(&scratch, &format!("{FEWER}tune: * OCAMLRUNPARAM.s x8<8M"));
    let output = succeed(command.env("OCAMLRUNPARAM", "b,s=32k").args(["--", "ocaml", "garbage.ml"]));
    assert_has(&output, &["32k -> 262144", "export OCAMLRUNPARAM=b,s=32k,s=262144"]);
}

#[test]
fn wall_time_is_the_default_objective() {
    let scratch = Scratch::default();
    let script = "case ${GOGC:-100} in 100) sleep 1;; 400) sleep 1;; esac";
    let output = succeed(tune(&scratch, "runs=4\ntune: * GOGC x2<800").args(["--", "sh", "-c", script]));
    assert_has(&output, &["wall time", "100 -> 200", "200 -> 400", "reverted: ", "export GOGC=200"]);
}

#[test]
fn a_run_that_takes_too_much_memory_is_ended() {
    let scratch = Scratch::default();
    let script =
        "ruby -e 'size = ENV[\"MEGABYTES\"].to_i; held = \"x\" * (size << 20); sleep if size > 1'; true";
    let rules = "memory_limit=64m\ntune: * MEGABYTES=1 x100<100";
    let output = succeed(tune(&scratch, rules).args(["--", "sh", "-c", script]));
    assert_has(&output, &["reverted: the command took over 64 MiB of memory"]);
}

#[test]
fn an_interrupt_ends_the_command_and_a_failing_command_is_an_error() {
    let scratch = Scratch::default();
    let script = "[ -z $GOGC ] || { echo $$ >draft; mv draft pid; exec sleep 100; }";
    let tuning = Running::spawn(tune(&scratch, "tune: * GOGC x2<800").args(["--", "sh", "-c", script]));
    let pid = || std::fs::read_to_string(scratch.path("pid"));
    eventually("the trial", || pid().is_ok());
    tuning.signal(Signal::SIGINT);
    assert_has(&tuning.finish().output, &["reverted: interrupted"]);
    assert!(!std::fs::exists(format!("/proc/{}", pid().unwrap().trim())).unwrap());
    let failing = ["--", "sh", "-c", "echo no input >&2; exit 3"];
    assert_has(&fail(tune(&scratch, "tune: * GOGC x2<800").args(failing)), &["exit status: 3", "no input"]);
    assert_has(&fail(tune(&scratch, "tune: * SIZE x2<800").args(failing)), &["line 1", "SIZE=VALUE"]);
}
