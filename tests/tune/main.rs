//! `gcprobe tune` on real programs, which say themselves what has become of their knobs.

mod judging;
mod knobs;
mod relaunch;
mod safety;

const CAPACITY: &str = "java.util.HashMap$I^DEFAULT_INITIAL_CAPACITY";
const LOAD_FACTOR: &str = "java.util.HashMap$F^DEFAULT_LOAD_FACTOR";
const LIST_CAPACITY: &str = "java.util.ArrayList$I^DEFAULT_CAPACITY";
/// For tests that are not about the JIT or the collector.
const PLAIN: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmn8m"];

/// Short rounds, judged by a number that rises with every knob and has no noise. The command waits for a number
/// that was worked out after it started.
fn by_score(rules: &str) -> String {
    let fresh = "for _ in 1 2; do rm score; until [ -e score ]; do sleep 0.01; done; done";
    format!("sample_duration=0.1\nsettle=0\nobjective={fresh}; cat score\n{rules}")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
