//! Real runtimes whose memory turns to garbage while they are sampled.

use gcprobe_tests::{
    Gcprobe, Jdk, Ocaml, Report, Ruby, Running, Scratch,
    checks::assert_within,
    languages::{SYSTEM_PYTHON, script},
};

/// `frame` starts the name of a function in which the workload waits.
fn assert_bears_garbage(scratch: &Scratch, words: &[String], frame: &str) {
    let preload = format!(
        "LD_PRELOAD={}",
        scratch.compile("hostile/scrambling.c", &["-shared", "-fno-stack-protector"])
    );
    let mut workload = Running::ready(&[&["env".into(), preload], words].concat());
    let probe = Gcprobe::attach(workload.line().parse().unwrap(), &["--frequency", "249"]);
    workload.go();
    assert_eq!(workload.line(), "the copy ended with 0");
    let report = probe.report();
    let methods = report.rows("/cpu/methods");
    let is_its_own = |method: &&Report| method["name"].as_str().unwrap().starts_with(frame);
    let whole = methods.iter().find(is_its_own).unwrap_or_else(|| panic!("no {frame} in {}", *report));
    // It is named before the damage and not in the last eighth of the spinning, and no sample is lost for that.
    let unnamed = report.number("/cpu/samples") - whole.number("/total");
    let spinning = report.row("/cpu/methods", "spin").number("/self");
    assert_within("unnamed", unnamed / spinning, 0.05..);
    assert_eq!(report["lost_events"], 0);
}

#[test]
fn a_jvm() {
    let scratch = Scratch::default();
    let java = scratch.java(&Jdk::system(), "Steady", &["-Xmx16m"]);
    assert_bears_garbage(&scratch, &[java, vec!["1".into(); 2]].concat(), "Steady.main");
}

#[test]
fn python() {
    let words = script(&[SYSTEM_PYTHON], "python/steady.py", &["1", "1"]);
    assert_bears_garbage(&Scratch::default(), &words, "steady.<module>");
}

#[test]
fn ruby() {
    assert_bears_garbage(
        &Scratch::default(),
        &Ruby::system().workload("steady", &["1", "1"]),
        "Object#await_go",
    );
}

#[test]
fn ocaml() {
    let scratch = Scratch::default();
    let words = [Ocaml::system().compile(&scratch, "ocamlopt", "garbage", &[]), "1".into()];
    assert_bears_garbage(&scratch, &words, "Rounds.");
}
