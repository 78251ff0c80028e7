//! Every format, on events that no well-behaved runtime would send.

use std::{io::Read, sync::Arc};

use serde_json::Value;

use super::*;
use crate::{
    event::*,
    profile::{Probe, Profile},
};

const NASTY: &str = "</script><!--<img src=x>]]>&\"';\n\x1b[2J\u{202e}\u{ffff}";

fn report_of(events: impl IntoIterator<Item = Event>, duration_ns: u64) -> Report {
    let runtime = RuntimeIdentity { version: Some(NASTY.into()), ..RuntimeIdentity::native() };
    let identity = Event::Identified(Identity { pid: 7, command: NASTY.into(), runtime });
    let measures = [Measure::Cpu, Measure::Gc, Measure::Triggers, Measure::Objects].map(Event::Measuring);
    let mut profile = Profile::new(false).with_details(true);
    let all = [identity, Event::Watched { duration_ns }].into_iter().chain(measures).chain(events);
    all.for_each(|event| profile.add(ProcessKey(0), event));
    profile.report(duration_ns, Probe { cost: 0.0, resolution_ns: 1 })
}

fn written(report: &Report, format: Format) -> String {
    let mut bytes = Vec::new();
    View { format, top: 10, stacks: None }.write(&mut bytes, report).unwrap();
    if format.is_binary() {
        flate2::read::GzDecoder::new(&std::mem::take(&mut bytes)[..]).read_to_end(&mut bytes).unwrap();
    }
    String::from_utf8_lossy(&bytes).into()
}

fn stack(purpose: Purpose, frames: Vec<Frame>) -> Event {
    let stack = Arc::new(Stack { frames, ..Stack::default() });
    Event::Stack(StackSeen { purpose, stack, time_ns: 1, thread: 8, weight: 1.0 })
}

fn one_of_each(span: Span, amount: u64) -> Vec<Event> {
    let name = || Name::from(NASTY);
    let frame = Frame { location: Some(Location { file: name(), line: 1 }), ..Frame::native(name()) };
    let heap = Some(Heap { before: amount, after: 0, growth: Some((amount, span.duration_ns)) });
    let interval = Interval { name: name(), span, thread: 8 };
    let phases = vec![NestedPhase { name: name(), depth: 0, span, remarks: vec![NASTY.into()] }];
    let purposes = [Purpose::Cpu, Purpose::Allocation, Purpose::Trigger { pause_ns: Some(span.start_ns) }];
    let events = [
        Event::Note(NASTY.into()),
        Event::Collector(name()),
        Event::Thread { thread: 8, name: name() },
        Event::Pause(Pause { kind: name(), cause: Some(name()), span, heap, ..Pause::default() }),
        Event::Collection(Collection { kind: name(), span, concurrent: true, ..Collection::default() }),
        Event::Phases(PhaseTree { thread: 8, phases, ..PhaseTree::default() }),
        Event::Stall(interval.clone()),
        Event::OtherStop(interval),
        Event::Counted { name: name(), amount, time_ns: span.start_ns },
        Event::Allocated { class: name(), bytes: amount, time_ns: span.start_ns, thread: 8 },
    ];
    events.into_iter().chain(purposes.map(|purpose| stack(purpose, vec![frame.clone()]))).collect()
}

#[test]
fn names_stay_text() {
    let report = report_of(one_of_each(Span::between(10, 20), 5), 100);
    for format in [Format::Html, Format::Svg, Format::Folded, Format::Pprof, Format::Perfetto] {
        let text = written(&report, format);
        assert!(text.contains("img src=x"), "{format:?}");
        assert!(!text.contains("\x1b[") && !text.contains(['\u{202e}', '\u{ffff}']), "{format:?}");
        if matches!(format, Format::Html | Format::Svg) {
            assert!(!text.contains("<img") && !text.contains("<!--"), "{format:?}");
        }
    }
    let folded = written(&report, Format::Folded);
    assert!(folded.lines().count() == 1 && !folded.contains(';'), "{folded}");
}

#[test]
fn no_figure_is_too_odd_to_write() {
    let edges = [0, 1, u64::MAX / 2, u64::MAX];
    let mut random = fastrand::Rng::with_seed(9);
    let mut edge = || edges[random.usize(..edges.len())];
    for _ in 0..40 {
        let events: Vec<_> = (0..3)
            .flat_map(|_| one_of_each(Span { start_ns: edge(), duration_ns: edge() }, edge()))
            .collect();
        let report = report_of(events, edge());
        for &format in Format::value_variants() {
            assert!(!written(&report, format).is_empty());
        }
    }
}

#[test]
fn a_very_deep_stack_is_written_whole() {
    let report = report_of([stack(Purpose::Cpu, vec![Frame::native("again".into()); 50_000])], 1);
    assert_eq!(written(&report, Format::Folded).split(';').count(), 50_000);
}

#[test]
fn each_domain_has_a_track_with_its_phases_inside_its_pause() {
    let of_domain = |domain: u32| {
        let span = Span::between(1000 * u64::from(domain), 9000);
        let phase = |name: &str, depth| NestedPhase { name: name.into(), depth, span, remarks: Vec::new() };
        let phases = vec![phase("minor", 0), phase("a", 1)];
        [
            Event::Phases(PhaseTree { thread: 8, domain: Some(domain), whole: true, phases }),
            Event::DomainPause(DomainPause { domain, thread: 8, span, waited_ns: None }),
        ]
    };
    let report = report_of([0, 1].into_iter().flat_map(of_domain), 10_000);
    let trace: Value = serde_json::from_str(&written(&report, Format::Perfetto)).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    for (track, start_us) in [("Domain 0", 0.0), ("Domain 1", 1.0)] {
        let tid = &events.iter().find(|event| event["args"]["name"] == track).unwrap()["tid"];
        let slices = events.iter().filter(|event| event["ph"] == "X" && event["tid"] == *tid);
        let slices: Vec<_> =
            slices.map(|one| (one["name"].as_str().unwrap(), one["ts"].as_f64().unwrap())).collect();
        assert_eq!(slices, ["pause", "minor", "a"].map(|name| (name, start_us)));
    }
}

#[test]
fn past_the_limit_the_time_line_keeps_the_longest_and_says_so() {
    let pause = |index: u64| Pause {
        span: Span { start_ns: 2000 * index, duration_ns: index % 1000 },
        ..Pause::default()
    };
    let report = report_of((0..600_000).map(|index| Event::Pause(pause(index))), 1_200_000_000);
    let details = report.details.as_ref().unwrap();
    let kept = &details.histories[0].pauses;
    assert!(kept.len() <= 500_000);
    assert_eq!(kept.iter().filter(|stop| stop.pause.span.duration_ns == 999).count(), 600);
    assert!(notes(&report).any(|note| note.contains(&format!("leaves out the {}", 600_000 - kept.len()))));
    let summed = &report.sections.gc.as_ref().unwrap().worst.mutator_utilisation[0];
    assert_eq!(details.spread.utilisation[0], (summed.window_ns, summed.minimum.unwrap()));
}
