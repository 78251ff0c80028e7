//! Phases and pauses against the same process's runtime-events ring.

use std::{collections::BTreeMap, process::Command};

use gcprobe_tests::{Ocaml, Running, Scratch, checks::*};
use serde_json::Value;

use crate::{formats::trace_round, native};

struct Edge {
    domain: u32,
    begins: bool,
    name: String,
    time_ns: f64,
}

/// Traces one round, and gives what the ring took in meanwhile.
fn trace_and_ring(workload: &str, items: u32, options: &[&str]) -> (String, Vec<Edge>) {
    let (ocaml, scratch) = (Ocaml::other("5.3"), Scratch::default());
    let reader =
        ocaml.compile(&scratch, "ocamlopt", "ring", &["-I", "+runtime_events", "runtime_events.cmxa"]);
    let mut command = Command::new("nice");
    // Being preempted between a probe and the ring's own clock would set the two apart.
    command.args(["-n", "-20"]).args(native(&ocaml, &scratch, workload, items));
    command.env("OCAML_RUNTIME_EVENTS_START", "1").env("OCAML_RUNTIME_EVENTS_DIR", scratch.path(""));
    let mut workload = Running::spawn(command.env("OCAMLRUNPARAM", "e=20,d=8"));
    workload.await_ready();
    let words = [reader, scratch.path(""), workload.pid().to_string()];
    let read = || {
        let ended = Running::start(&words).finish();
        assert_eq!(ended.status, 0, "{}", ended.errors);
        let edge = |line: &str| {
            let [domain, edge, name, time] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let (domain, time_ns) = (domain.parse().unwrap(), time.parse().unwrap());
            Edge { domain, begins: edge == "begin", name: name.into(), time_ns }
        };
        ended.output.lines().map(edge).filter(|edge| edge.name != "domain_condition_wait").collect::<Vec<_>>()
    };
    let earlier_ns = read().iter().map(|edge| edge.time_ns).fold(0.0, f64::max);
    let (trace, _) = trace_round(&mut workload, options);
    (trace, read().into_iter().filter(|edge| edge.time_ns > earlier_ns).collect())
}

/// The ring's name for one of the log's.
fn ring_name(name: &str) -> String {
    let name = match name {
        "dispatch_major_slice" => "major",
        "handle_remote_interrupt" => "interrupt_remote",
        "major_gc/roots" => "major_mark_roots",
        "major_gc/final_update_first" => "finalise_update_first",
        "major_gc/final_update_last" => "finalise_update_last",
        "major_gc/stw" | "major_gc/cycle_domains" | "major_gc/phase_change" => return name.replace('/', "_"),
        name if name.starts_with("compact") => &name.replacen("compact", "compaction", 1),
        name => name,
    };
    name.replace("minor_gc", "minor").replace("major_gc", "major").replace('/', "_")
}

#[test]
fn the_same_phases_come_in_the_same_order_on_other_versions() {
    for (workload, items) in [("garbage", 30_000), ("domains", 5_000)] {
        let (trace, ring) = trace_and_ring(workload, items, &["--format", "phases", "--exact"]);
        let [mut traced, mut recorded]: [BTreeMap<u32, Vec<(bool, String)>>; 2] = Default::default();
        ring.into_iter()
            .for_each(|edge| recorded.entry(edge.domain).or_default().push((edge.begins, edge.name)));
        for line in trace.lines() {
            if let Some((edge, name)) = line[4..].strip_prefix(" ev_").and_then(|rest| rest.split_once(": "))
            {
                traced
                    .entry(line[1..3].parse().unwrap())
                    .or_default()
                    .push((edge == "begin", ring_name(name)));
            }
        }
        // The ring lacks this end where a finaliser has raised an exception.
        let edges = traced.values_mut().chain(recorded.values_mut());
        edges.for_each(|edges| edges.retain(|(begins, name)| *begins || name != "explicit_gc_full_major"));
        assert!(recorded[&0].len() > 100 && traced.keys().eq(recorded.keys()));
        for (domain, recorded) in &recorded {
            let differs =
                traced[domain].iter().zip(recorded).enumerate().find(|(_, (ours, theirs))| ours != theirs);
            assert_eq!(
                (differs, traced[domain].len()),
                (None, recorded.len()),
                "{workload}, domain {domain}"
            );
        }
    }
}

#[test]
fn pauses_are_as_long_as_the_ring_says_on_other_versions() {
    let (trace, ring) = trace_and_ring("garbage", 300_000, &["--format", "jsonl"]);
    let (mut starts, mut recorded) = (Vec::new(), Vec::new());
    for edge in ring.iter().filter(|edge| ["major", "stw_leader"].contains(&&*edge.name)) {
        if edge.begins {
            starts.push(edge.time_ns);
        } else {
            recorded
                .extend(starts.pop().filter(|_| starts.is_empty()).map(|start_ns| edge.time_ns - start_ns));
        }
    }
    let lines = trace.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let traced: Vec<f64> = lines
        .filter(|line| line["event"] == "pause")
        .map(|line| line["duration_ns"].as_f64().unwrap())
        .collect();
    assert_eq!(traced.len(), recorded.len());
    let (traced, recorded): (Vec<f64>, Vec<f64>) =
        traced.into_iter().zip(recorded).filter(|&(_, ns)| ns > 50e3).unzip();
    assert_within("pauses over 50 us", traced.len() as f64, 101.0..);
    assert_near("paused, ns", traced.iter().sum(), recorded.iter().sum(), 0.05);
}
