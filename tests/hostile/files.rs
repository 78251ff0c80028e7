//! Libraries that change while gcprobe has them open, or are built to stall it.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
};

use gcprobe_tests::{Gcprobe, Report, Running, Scratch};

use crate::SAMPLING;

fn run(words: &[&str]) {
    let ended = Running::start(words).finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
}

fn library(scratch: &Scratch, flags: &[&str]) -> String {
    scratch.compile("hostile/spinning.c", &[&["-shared"], flags].concat())
}

/// The library is changed after so many rounds, and two more follow.
fn profile(scratch: &Scratch, library: &str, rounds_before: usize, change: impl FnOnce(&File)) -> Report {
    let mut workload = Running::ready(&[&scratch.compile("hostile/calling.c", &[]), library]);
    let probe = Gcprobe::attach(workload.pid(), &SAMPLING);
    (0..rounds_before).for_each(|_| drop(workload.round()));
    change(&File::options().write(true).open(library).unwrap());
    (0..2).for_each(|_| drop(workload.round()));
    assert_eq!(workload.finish().status, 0);
    probe.report()
}

/// Where the part that is never loaded starts, with the symbols. The target needs none of it.
fn unloaded_part(library: &str) -> u64 {
    let bytes = fs::read(library).unwrap();
    let comment = bytes.windows(5).position(|window| window == b"GCC: ").unwrap() as u64;
    comment.next_multiple_of(4096)
}

#[test]
fn names_outlast_a_library_that_is_cut_short() {
    let scratch = Scratch::default();
    let library = library(&scratch, &[]);
    let start = unloaded_part(&library);
    // Its symbols have been read by then.
    let report = profile(&scratch, &library, 4, |file| file.set_len(start).unwrap());
    assert!(report.share("early") > 0.5 && report.share("late") > 0.1, "{}", report["cpu"]);
}

#[test]
fn a_library_that_changes_before_its_symbols_are_read_gives_no_wrong_names() {
    for is_cut in [true, false] {
        let scratch = Scratch::default();
        let library = library(&scratch, &[]);
        let start = unloaded_part(&library);
        let renamed = "wrong\0".repeat(100);
        let names =
            fs::read(&library).unwrap().windows(11).rposition(|name| name == b"crtstuff.c\0").unwrap();
        let report = profile(&scratch, &library, 0, |file| match is_cut {
            true => file.set_len(start).unwrap(),
            false => file.write_all_at(renamed.as_bytes(), names as u64).unwrap(),
        });
        assert!(report.share("[libspinning.so]") > 0.8, "{}", report["cpu"]);
    }
}

#[test]
fn an_unwind_rule_that_never_ends_is_not_run() {
    let scratch = Scratch::default();
    let report = profile(&scratch, &library(&scratch, &["-DENDLESS_RULE"]), 0, |_| {});
    assert!(report.share("early") > 0.8, "{}", report["cpu"]);
}

#[test]
fn embedded_symbols_are_used_unless_they_unpack_to_too_much() {
    for (length, name) in [(None, "early"), (Some(129 << 20), "[libspinning.so]")] {
        let scratch = Scratch::default();
        let (library, symbols) = (library(&scratch, &[]), scratch.path("symbols"));
        run(&["objcopy", "--only-keep-debug", &library, &symbols]);
        if let Some(length) = length {
            File::options().write(true).open(&symbols).unwrap().set_len(length).unwrap();
        }
        run(&["xz", "-0", &symbols]);
        run(&["objcopy", "--strip-all", "--add-section", &format!(".gnu_debugdata={symbols}.xz"), &library]);
        let report = profile(&scratch, &library, 0, |_| {});
        assert!(report.share(name) > 0.8, "{}", report["cpu"]);
    }
}
