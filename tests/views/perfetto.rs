//! The trace, against the JSON report of the same run.

use std::collections::HashMap;

use gcprobe_tests::{Recorded, Report};

use crate::{domains, garbage};

fn ns(event: &Report, field: &str) -> u64 {
    (event.number(field) * 1e3).round() as u64
}

/// Checks that every slice is on a named track and nests there. Gives each with its track's name and its depth.
fn slices(run: &Recorded) -> Vec<(Report, String, usize)> {
    let events = Report::parse(&run.text("perfetto", &[])).rows("/traceEvents");
    let mut tracks: HashMap<String, (String, Vec<u64>)> = HashMap::new();
    let mut slices = Vec::new();
    for event in events {
        let id = format!("{} {}", event["pid"], event["tid"]);
        if event["name"] == "thread_name" {
            assert!(
                tracks.insert(id, (event["args"]["name"].as_str().unwrap().into(), Vec::new())).is_none()
            );
        } else if event["ph"] == "X" {
            let (name, open_ends) = tracks.get_mut(&id).unwrap();
            let end = ns(&event, "/ts") + ns(&event, "/dur");
            open_ends.retain(|&open_end| open_end > ns(&event, "/ts"));
            assert!(open_ends.iter().all(|&open_end| end <= open_end), "{} sticks out", *event);
            slices.push((event, name.clone(), open_ends.len()));
            open_ends.push(end);
        }
    }
    slices
}

fn count_and_sum(slices: &[(Report, String, usize)], category: &str) -> (f64, f64) {
    let chosen = slices.iter().filter(|(event, ..)| event["cat"] == category);
    chosen.fold((0.0, 0.0), |(count, sum), (event, ..)| (count + 1.0, sum + ns(event, "/dur") as f64))
}

#[test]
fn holds_every_pause_and_cycle_of_a_concurrent_collector() {
    let run = garbage("Z");
    let slices = slices(&run);
    let pauses = (run.report.number("/gc/pauses/count"), run.report.number("/gc/pauses/sum_ns"));
    assert_eq!(count_and_sum(&slices, "pause"), pauses);
    for (category, path) in [("cycle", "/gc/concurrent_cycles"), ("stall", "/gc/stalls")] {
        let sum = |field| run.report.rows(path).iter().map(|row| row.number(field)).sum::<f64>();
        assert_eq!(count_and_sum(&slices, category), (sum("/count"), sum("/sum_ns")));
    }
    assert!(slices.iter().any(|(event, _, depth)| event["name"] == "time to safepoint" && *depth == 1));
    assert!(slices.iter().any(|(_, track, _)| track == "Concurrent cycles"));
    let text = run.text("perfetto", &[]);
    assert!(text.contains(r#""ph":"C","name":"Heap""#) && text.contains("bytes/s"));
}

#[test]
fn each_domain_has_a_track_of_nested_phases_on_other_versions() {
    let run = domains();
    let slices = slices(&run);
    let domains = run.report.rows("/gc/domains");
    assert!(domains.len() >= 3);
    for domain in domains {
        let name = format!("Domain {}", domain["id"]);
        let own = || slices.iter().filter(|(_, track, _)| *track == name);
        let pauses = own().filter(|(event, ..)| event["cat"] == "domain_pause");
        assert_eq!(pauses.count() as f64, domain.number("/pauses/count"));
        assert!(own().any(|(event, _, depth)| event["cat"] == "phase" && *depth >= 2), "{name}");
    }
}
