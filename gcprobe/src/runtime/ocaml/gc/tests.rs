use gcprobe_common::Hit;

use super::{
    Mark, Step,
    tracker::Tracker,
    vocabulary::{LEADER, Phase, Role, phase},
};
use crate::{
    event::{Event, Span},
    runtime::Output,
};

const HANDLER: Phase = phase("handler", Role::Follow);
const SLICE: Phase = phase("slice", Role::Major);
const OUTER: Phase = phase("outer", Role::Detail);
const INNER: Phase = phase("inner", Role::Detail);

fn mark(time_ns: u64, thread: u32, window: u32, step: Step) -> Mark {
    Mark { domain: thread, ..Mark::of(&Hit { time_ns, thread, window, ..Hit::default() }, step) }
}

/// `None` stands for lost hits.
fn events(marks: impl IntoIterator<Item = Option<Mark>>) -> Vec<Event> {
    let (mut tracker, mut output) = (Tracker::new(false), Output::default());
    for mark in marks.into_iter().chain([None]) {
        match mark {
            Some(mark) => tracker.add(&mark, None, &mut output),
            None => tracker.flush(&mut output),
        }
    }
    output.events
}

fn pauses(events: &[Event]) -> Vec<Span> {
    events
        .iter()
        .filter_map(|event| if let Event::Pause(pause) = event { Some(pause.span) } else { None })
        .collect()
}

#[test]
fn overlapping_stops_are_one_pause_and_one_collection() {
    let marks = [
        Mark { minors: Some(7), ..mark(10, 0, 0, Step::Begin(LEADER)) },
        mark(12, 1, 0, Step::Begin(HANDLER)),
        Mark { minors: Some(8), ..mark(20, 0, 0, Step::End(LEADER)) },
        mark(25, 1, 0, Step::End(HANDLER)),
    ];
    let events = events(marks.map(Some));
    assert_eq!(pauses(&events), [Span::between(10, 25)]);
    let paused = |event: &Event| if let Event::Collection(one) = event { Some(one.paused_ns) } else { None };
    assert_eq!(events.iter().filter_map(paused).collect::<Vec<_>>(), [15]);
}

#[test]
fn a_fine_phase_across_a_gap_is_left_out() {
    let marks = [
        mark(10, 0, 1, Step::Begin(SLICE)),
        mark(11, 0, 1, Step::Begin(OUTER)),
        mark(12, 0, 1, Step::Begin(INNER)),
        mark(13, 0, 1, Step::End(INNER)),
        mark(18, 0, 2, Step::End(OUTER)),
        mark(20, 0, 2, Step::End(SLICE)),
    ];
    let Event::Phases(tree) = &events(marks.map(Some))[0] else { panic!("no tree") };
    let phases: Vec<_> = tree.phases.iter().map(|phase| (&*phase.name, phase.depth)).collect();
    assert_eq!((tree.whole, phases), (false, vec![("slice", 0), ("inner", 1)]));
}

#[test]
fn no_pause_covers_time_in_which_the_program_ran_whatever_is_lost() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..500 {
        // The program runs in the second half of each hundred.
        let round = |round: u64| {
            let steps = [
                (0, Step::Begin(SLICE)),
                (0, Step::Begin(OUTER)),
                (0, Step::Begin(LEADER)),
                (1, Step::Begin(HANDLER)),
                (0, Step::End(LEADER)),
                (0, Step::End(OUTER)),
                (0, Step::End(SLICE)),
                (1, Step::End(HANDLER)),
            ];
            steps
                .into_iter()
                .zip(100 * round..)
                .map(|((thread, step), time_ns)| mark(time_ns, thread, 1, step))
        };
        let attached = (0..20).flat_map(round).skip(random.usize(..8));
        let pauses = pauses(&events(attached.map(|mark| (random.u8(..20) > 0).then_some(mark))));
        assert!(!pauses.is_empty() && pauses.iter().all(|pause| pause.duration_ns < 8), "{pauses:?}");
        assert!(pauses.windows(2).all(|pair| pair[0].end_ns() <= pair[1].start_ns));
    }
}
