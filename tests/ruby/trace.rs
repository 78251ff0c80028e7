use std::{
    fs,
    time::{SystemTime, UNIX_EPOCH},
};

use gcprobe_tests::{Ended, Ruby, Running, Scratch, gcprobe};
use nix::sys::signal::Signal;

use crate::other_rubies;

fn rows(log: &str) -> Vec<Vec<&str>> {
    log.lines().map(|line| line.strip_suffix('\t').expect("a last tab").split('\t').collect()).collect()
}

fn trace(options: &[&str], words: &[String]) -> Ended {
    let ended =
        Running::spawn(gcprobe().args(["trace", "--format", "tsv"]).args(options).arg("--").args(words))
            .finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
    ended
}

fn column(log: &str, name: &str) -> Vec<u64> {
    let rows = rows(log);
    let index = rows[0].iter().position(|key| *key == name).expect(name);
    rows[1..].iter().map(|row| row[index].parse().unwrap()).collect()
}

fn check_rows(ruby: Ruby) {
    let scratch = Scratch::default();
    let mut workload = Running::ready(
        &ruby.workload("listened", &[&ruby.extension(&scratch, "listener"), &scratch.path("log")]),
    );
    let options =
        ["trace", "--format", "tsv", "--tick", "none", "--events", "start,end_mark,end_sweep,enter,exit"];
    let mut probe = Running::spawn(gcprobe().args(options).args(["--pid", &workload.pid().to_string()]));
    probe.await_error_line("gcprobe: attached");
    workload.round();
    probe.signal(Signal::SIGINT);
    let (ours, theirs) = (probe.finish().output, fs::read_to_string(scratch.path("log")).unwrap());
    let (ours, theirs) = (rows(&ours), rows(&theirs));
    assert!(theirs.len() > 100);
    assert_eq!((&ours[0], ours.len()), (&theirs[0], theirs.len()), "{ruby:?}");
    for (our_row, their_row) in ours.iter().zip(&theirs) {
        for ((key, ours), theirs) in theirs[0].iter().zip(our_row).zip(their_row) {
            // Ruby 4.0 adds the thread's latest bytes as it is asked, so the listener changes these.
            if key.ends_with("malloc_increase_bytes") && ours != theirs && ruby.setting("MAJOR") == "4" {
                assert!(ours.parse::<u64>().unwrap().abs_diff(theirs.parse().unwrap()) <= 8192);
            } else {
                assert_eq!(ours, theirs, "{key} at {} in {ruby:?}", our_row[0]);
            }
        }
    }
}

#[test]
fn every_field_is_what_a_listener_inside_sees() {
    check_rows(Ruby::system());
}

#[test]
fn so_it_is_on_other_versions() {
    other_rubies().for_each(check_rows);
}

/// Between two explicit collections: the rows of `newobj` and `freeobj`, each with Ruby's own count.
/// Then what gcprobe said.
fn object_events(ruby: &Ruby) -> ([(usize, usize); 2], String) {
    let words = ruby.words(&["-e", "GC.start; 10_000.times { Object.new }; GC.start"]);
    let Ended { output, errors, .. } = trace(&["--events", "end_sweep,newobj,freeobj"], &words);
    let rows = rows(&output);
    let rows = rows.get(1..).expect(&errors);
    let is_explicit = |&index: &usize| rows[index][0] == "end_sweep" && rows[index].contains(&"method");
    let [first, last] = (0..rows.len()).filter(is_explicit).collect::<Vec<_>>()[..] else {
        panic!("{errors}")
    };
    let counts =
        [("newobj", "total_allocated_objects"), ("freeobj", "total_freed_objects")].map(|(event, key)| {
            let totals = column(&output, key);
            (
                rows[first..last].iter().filter(|row| row[0] == event).count(),
                (totals[last] - totals[first]) as usize,
            )
        });
    (counts, errors)
}

#[test]
fn a_stripped_ruby_has_newobj_and_says_that_it_lacks_freeobj() {
    let ([(made, allocated), (freed, _)], errors) = object_events(&Ruby::system());
    assert!(made == allocated && made >= 10_000, "{made} of {allocated}");
    assert!(freed == 0 && errors.contains("no freeobj events"), "{errors}");
}

#[test]
fn other_versions_have_both() {
    for ruby in other_rubies() {
        let (counts, errors) = object_events(&ruby);
        assert!(counts.iter().all(|&(rows, own)| rows == own && own > 9000), "{ruby:?}: {counts:?} {errors}");
    }
}

#[test]
fn ticks_are_of_the_clocks_that_they_name() {
    let script = "sleep 0.1; warn Process.clock_gettime(1, :nanosecond); GC.start; sleep 0.2
                  warn Process.clock_gettime(1, :nanosecond), Process.clock_gettime(2, :microsecond); exit!(0)";
    let ticks = |options: &[&str]| {
        let ended = trace(
            &[options, &["--no-gc-stat", "--no-gc-latest-gc-info"]].concat(),
            &Ruby::system().words(&["-e", script]),
        );
        let own: Vec<u64> = ended.errors.lines().filter_map(|line| line.parse().ok()).collect();
        (*column(&ended.output, "tick").last().unwrap(), own, ended.output)
    };
    let now_us = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as u64;
    let (before_us, (tick, _, log)) = (now_us(), ticks(&[]));
    assert!((before_us..now_us()).contains(&tick));
    assert_eq!(rows(&log)[0], ["type", "tick"]);
    assert_eq!(
        rows(&log).iter().rev().take(3).map(|row| row[0]).collect::<Vec<_>>(),
        ["end_sweep", "end_mark", "start"]
    );

    let (tick, own, _) = ticks(&["--tick", "nano_time"]);
    assert!((own[0]..own[1]).contains(&tick));

    // SAFETY: the instruction touches no memory.
    let counter = || unsafe { std::arch::x86_64::_rdtsc() };
    let (before, (tick, ..)) = (counter(), ticks(&["--tick", "hw_counter"]));
    assert!((before..counter()).contains(&tick));

    let (tick, own, log) = ticks(&["--tick", "user_time", "--rusage"]);
    let last = |name| *column(&log, name).last().unwrap();
    assert_eq!((rows(&log)[0].len(), tick), (2 + 16, last("ru_utime")));
    assert!((own[2] / 4..own[2] + 20_000).contains(&(tick + last("ru_stime"))), "{log} {own:?}");
    assert!(last("ru_maxrss") > 1000 && last("ru_minflt") > 100);
}
