//! Each runtime's readers, decoder and walker, on a real process whose files and memory arrive damaged.

mod garbage;
mod specimen_x86_64;

use std::sync::Arc;

use fastrand::Rng;
use gcprobe_tests::{
    Jdk, Ocaml, Ruby, Running, Scratch, eventually,
    languages::{NEWEST_GO, OTHER_PYTHONS, SYSTEM_GO, SYSTEM_NODE, SYSTEM_PYTHON, script},
};
use nix::sys::signal::Signal;

use self::{garbage::Garbage, specimen_x86_64::Specimen};
use super::{Layout, process::ProcessStacks, symbols::Symbols, unwind_x86_64::UnwindTables};
use crate::{
    event::{Elapsed, Event, Frame, Identity, ProcessKey, Purpose},
    fuzz,
    profile::Profile,
    runtime::{Lookup, Output, Probe, Runtime, Survey},
    target::monotonic_ns,
};

/// Those of the native walk, of its last step's inlined calls, and of an interpreter.
const MOST_FRAMES: usize = 2500;

/// What is kept of files.
#[derive(Default)]
struct Files(UnwindTables, Symbols);

/// With its walker made, by a look at each thread as it is.
fn stacks_of(
    specimen: &Specimen,
    runtime: &Arc<dyn Runtime>,
    files: &mut Files,
    events: &mut Vec<Event>,
) -> ProcessStacks {
    let mut stacks = ProcessStacks::new(specimen.subject.process.clone());
    let runtime = Some((runtime.clone(), specimen.subject.bias));
    stacks.set_layout(Layout { space: specimen.space.clone(), allocators: Vec::new(), runtime });
    for mut stack in specimen.stacks.iter().cloned() {
        stack.sample.time_ns = monotonic_ns();
        stacks.look_up(Lookup::Stack(stack.into(), Purpose::Cpu, 1.0), &mut files.0, &mut files.1, events);
    }
    stacks
}

fn has_frame(events: &[Event], is_wanted: impl Fn(&Frame) -> bool) -> bool {
    events.iter().any(|event| matches!(event, Event::Stack(seen) if seen.stack.frames.iter().any(&is_wanted)))
}

/// From plans through hits and stacks to the events that they give.
fn events_of(
    garbage: &Garbage,
    runtime: &Arc<dyn Runtime>,
    files: &mut Files,
    random: &mut Rng,
) -> Vec<Event> {
    let (mut decoder, mut output) =
        (runtime.clone().decoder(garbage.specimen.subject.clone()), Output::default());
    let (probes, mut stacks) = fuzz::with_noise(random, |_| {
        (decoder.plan(&mut output), stacks_of(garbage.specimen, runtime, files, &mut Vec::new()))
    });
    let site = |probe| match probe {
        Probe::Code(hook, plan) => Some((hook.id, plan)),
        Probe::Memory(watch, plan) => Some((watch.id, plan)),
        Probe::MemorySoon | Probe::WithStacks(_) => None,
    };
    // Without some, states last that those would end.
    let sites: Vec<_> = probes.into_iter().filter_map(site).filter(|_| random.u8(..4) > 0).collect();
    fuzz::with_noise(random, |random| {
        for _ in 0..200 {
            let Some((id, plan)) = random.choice(&sites) else { break };
            decoder.decode(garbage.hit(random, *id, plan), &mut output);
        }
        decoder.plan(&mut output);
        decoder.flush(&mut output);
        let samples = (0..50).map(|_| Lookup::Stack(garbage.stack(random).into(), Purpose::Cpu, 1.0));
        for lookup in output.lookups.into_iter().chain(samples) {
            stacks.look_up(lookup, &mut files.0, &mut files.1, &mut output.events);
        }
        output.events
    })
}

fn assert_gives_a_report(runtime: &Arc<dyn Runtime>, events: &[Event]) {
    let mut profile = Profile::new(true).with_details(true);
    let identity = Identity { pid: 1, command: String::new(), runtime: runtime.identity() };
    for event in [Event::Identified(identity)].iter().chain(events) {
        assert!(!matches!(event, Event::Stack(seen) if seen.stack.frames.len() > MOST_FRAMES));
        profile.add(ProcessKey(0), event.clone());
    }
    assert_eq!(profile.report(1, Elapsed::default().into()).processes.len(), 1);
}

/// `frame` starts the name of a function that the workload is in.
fn assert_bears_damage(what: &str, start: impl Fn() -> Running, frame: &str) {
    let is_wanted = |found: &Frame| found.name.starts_with(frame);
    let is_walked = |specimen: &Specimen| {
        let mut events = Vec::new();
        stacks_of(specimen, &specimen.runtime, &mut Files::default(), &mut events);
        has_frame(&events, is_wanted)
    };
    // A thread can be caught where it cannot be walked.
    let specimen = &(0..5).map(|_| Specimen::of(start())).find(is_walked).expect(frame);
    let (garbage, mut files) = (&Garbage::of(specimen), Files::default());
    let case = |runtime: &Arc<dyn Runtime>, files: &mut Files, random: &mut Rng| {
        let events = events_of(garbage, runtime, files, random);
        assert_gives_a_report(runtime, &events);
        has_frame(&events, |found| found.managed || is_wanted(found))
    };
    stacks_of(specimen, &specimen.runtime, &mut files, &mut Vec::new());
    fuzz::run(&format!("{what}, memory"), 40, |random| case(&specimen.runtime, &mut files, random));
    fuzz::run(&format!("{what}, files"), 16, |random| {
        let runtime = fuzz::with_noise(random, |_| Survey::of(&specimen.binary).runtime);
        runtime.is_some_and(|runtime| case(&runtime, &mut Files::default(), random))
    });
}

fn fuzz_waiting(what: &str, words: &[String], frame: &str) {
    assert_bears_damage(what, || Running::ready(words), frame);
}

fn fuzz_jvm(what: &str, jdk: &Jdk, scratch: &Scratch) {
    fuzz_waiting(what, &[scratch.java(jdk, "Steady", &[]), vec!["1".into(); 2]].concat(), "Steady.main");
}

fn fuzz_go(what: &str, go: &str) {
    let scratch = Scratch::default();
    fuzz_waiting(what, &[scratch.go(go, "steady", &[]), "1".into(), "1".into()], "main.main");
}

fn fuzz_python(what: &str, python: &str) {
    fuzz_waiting(what, &script(&[python], "python/steady.py", &["1", "1"]), "steady.<module>");
}

fn fuzz_ruby(what: &str, ruby: &Ruby) {
    fuzz_waiting(what, &ruby.workload("steady", &["1", "1"]), "Object#await_go");
}

/// It is stopped at work, since a thread of OCaml 5 that waits has no way to its fibers.
fn fuzz_ocaml(what: &str, ocaml: &Ocaml) {
    let scratch = Scratch::default();
    let program = ocaml.compile(&scratch, "ocamlopt", "garbage", &[]);
    let start = || {
        let mut workload = Running::ready(&[&program, "1000000000"]);
        let before_ns = workload.cpu_ns();
        workload.go();
        eventually("the workload to work", || workload.cpu_ns() > before_ns + 1e7);
        workload.signal(Signal::SIGSTOP);
        workload
    };
    assert_bears_damage(what, start, "Garbage.");
}

#[test]
fn fuzz_the_distributions_runtimes() {
    fuzz_jvm("JVM", &Jdk::system(), &Scratch::default());
    fuzz_go("Go", SYSTEM_GO);
    fuzz_python("Python", SYSTEM_PYTHON);
    fuzz_ruby("Ruby", &Ruby::system());
    fuzz_ocaml("OCaml 4", &Ocaml::system());
    fuzz_waiting("Node", &script(&[SYSTEM_NODE], "node/steady.js", &["1", "1"]), "node::");
}

#[test]
fn fuzz_a_jvm_that_has_only_its_counters() {
    let scratch = Scratch::default();
    fuzz_jvm("stripped JVM", &Jdk::system().stripped_copy(&scratch), &scratch);
}

#[test]
fn fuzz_other_versions() {
    fuzz_jvm("JDK 25", &Jdk::other(25), &Scratch::default());
    fuzz_go("newest Go", &NEWEST_GO.path());
    fuzz_python("Python 3.14", &OTHER_PYTHONS[2].path());
    fuzz_ruby("Ruby 4.0", &Ruby::other("4.0"));
    fuzz_ocaml("OCaml 5", &Ocaml::other("5.3"));
}
