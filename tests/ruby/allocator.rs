use gcprobe_tests::{Gcprobe, Ruby, Scratch};

use crate::other_rubies;

const ROUNDS: u64 = 2000;

fn check_calls(ruby: Ruby) {
    let scratch = Scratch::default();
    let script =
        format!("$stdout.sync = true; GC.disable; puts 'ready'; gets; call_allocator({ROUNDS}); exit!(0)");
    let words = ruby.words(&["-r", &ruby.extension(&scratch, "listener"), "-e", &script]);
    let report = Gcprobe::watch(&["--exact"], &words);
    for name in ["register_address", "unregister_address"] {
        assert_eq!(report.calls(name), ROUNDS, "{ruby:?}");
    }
    for (name, each_round) in [("malloc", 2), ("calloc", 1), ("realloc", 3), ("free", 3)] {
        // Ruby makes a few calls of its own.
        let extra = report.calls(name).checked_sub(each_round * ROUNDS);
        assert!(extra.is_some_and(|extra| extra < 50), "{ruby:?}: {extra:?} more of {name}");
        assert!(report.operation(name).number("/sum_ns") > 0.0);
    }
}

#[test]
fn calls_are_counted_at_rubys_own_layer() {
    check_calls(Ruby::system());
}

#[test]
fn so_they_are_on_other_versions() {
    other_rubies().for_each(check_calls);
}

#[test]
fn an_error_that_leaves_a_probed_call_does_no_harm() {
    let script = "gets; 100.times do String.new(capacity: 2**60); exit 1; rescue NoMemoryError; end";
    let report = Gcprobe::launch(&["--exact"], &Ruby::system().words(&["-e", script]));
    assert!(report.calls("malloc") > 0);
}
