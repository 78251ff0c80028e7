//! What depends on the order of one process's events: its worst pauses, who held them up, and its worst
//! windows of time.

use std::{cmp::Reverse, collections::VecDeque, sync::Arc};

use foldhash::HashMap;

use super::{
    report::{Holdup, LongPause, Utilisation, Worst},
    sites::ranked,
    utilisation::{WINDOWS_NS, WorstWindow},
};
use crate::event::{Event, Frame, Name, Pause, Purpose, Span, Stack, StackSeen};

const LONGEST_KEPT: usize = 20;
/// Stacks are named on another thread, so they come somewhat before or after their pause.
const SAMPLES_KEPT: usize = 2048;
const SLOW_STOPS_KEPT: usize = 64;
const MOST_THREAD_NAMES: usize = 4096;
/// Threads that are not to blame stop within this.
const SLOW_STOP_NS: u64 = 1_000_000;

/// A thread's name, and the frame that it was running.
type Suspect = (Name, Frame);

pub struct Timeline {
    /// The longest first.
    longest: Vec<Kept>,
    windows: [WorstWindow; WINDOWS_NS.len()],
    thread_names: HashMap<u32, Name>,
    /// Of managed code, with their times.
    samples: VecDeque<(u64, Suspect, bool)>,
    /// Those to which a sample may still come.
    slow_stops: VecDeque<SlowStop>,
    /// The count and the time of the others, by who held them up.
    holdups: HashMap<Suspect, (u64, u64)>,
}

struct Kept {
    pause: Pause,
    trigger: Option<Arc<Stack>>,
    held_by: Option<Suspect>,
}

struct SlowStop {
    stopping: Span,
    /// With whether it was in the frame itself, not in native code that the frame had called.
    suspects: Vec<(Suspect, bool)>,
}

impl SlowStop {
    /// Other threads have had time to stop by the later part.
    fn covers(&self, time_ns: u64) -> bool {
        let settled_ns = self.stopping.start_ns + self.stopping.duration_ns / 4;
        (settled_ns..self.stopping.end_ns()).contains(&time_ns)
    }

    /// A thread in native code holds no one up, so it is suspected only for want of another.
    fn culprit(&self) -> Option<&Suspect> {
        let votes =
            self.suspects.iter().map(|(suspect, is_sure)| (suspect, if *is_sure { 1.0 } else { 1e-6 }));
        ranked(votes).first().map(|&(suspect, _)| suspect)
    }
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            longest: Vec::new(),
            windows: WINDOWS_NS.map(WorstWindow::new),
            thread_names: HashMap::default(),
            samples: VecDeque::new(),
            slow_stops: VecDeque::new(),
            holdups: HashMap::default(),
        }
    }
}

impl Timeline {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Pause(pause) => self.add_pause(pause),
            Event::Thread { thread, name } if self.thread_names.len() < MOST_THREAD_NAMES => {
                drop(self.thread_names.insert(*thread, name.clone()))
            }
            Event::Stack(seen @ StackSeen { purpose: Purpose::Cpu, .. }) => self.add_sample(seen),
            Event::Stack(StackSeen {
                purpose: Purpose::Trigger { pause_ns: Some(start_ns) }, stack, ..
            }) => {
                if let Some(kept) = self.kept(*start_ns) {
                    kept.trigger = Some(stack.clone());
                }
            }
            _ => {}
        }
    }

    fn kept(&mut self, start_ns: u64) -> Option<&mut Kept> {
        self.longest.iter_mut().find(|kept| kept.pause.span.start_ns == start_ns)
    }

    fn add_pause(&mut self, pause: &Pause) {
        self.windows.iter_mut().for_each(|window| window.add(pause.span));
        let rank = self.longest.partition_point(|kept| kept.pause.span.duration_ns >= pause.span.duration_ns);
        if rank < LONGEST_KEPT {
            self.longest.insert(rank, Kept { pause: pause.clone(), trigger: None, held_by: None });
            self.longest.truncate(LONGEST_KEPT);
        }
        let Some(duration_ns) = pause.stopping_ns.filter(|&stopping_ns| stopping_ns > SLOW_STOP_NS) else {
            return;
        };
        let mut stop = SlowStop { stopping: Span { duration_ns, ..pause.span }, suspects: Vec::new() };
        let during = self.samples.iter().filter(|(time_ns, ..)| stop.covers(*time_ns));
        stop.suspects = during.map(|(_, suspect, is_sure)| (suspect.clone(), *is_sure)).collect();
        self.slow_stops.push_back(stop);
        if self.slow_stops.len() > SLOW_STOPS_KEPT
            && let Some(old) = self.slow_stops.pop_front()
            && let Some(culprit) = old.culprit()
        {
            charge(&mut self.holdups, culprit, old.stopping);
            self.kept(old.stopping.start_ns)
                .into_iter()
                .for_each(|kept| kept.held_by = Some(culprit.clone()));
        }
    }

    fn add_sample(&mut self, seen: &StackSeen) {
        let Some(frame) = seen.stack.of_program().first().filter(|frame| frame.managed) else { return };
        let thread =
            self.thread_names.get(&seen.thread).cloned().unwrap_or_else(|| seen.thread.to_string().into());
        let (suspect, is_sure) = ((thread, frame.clone()), seen.stack.site == 0);
        match self.slow_stops.iter_mut().rfind(|stop| stop.covers(seen.time_ns)) {
            Some(stop) => stop.suspects.push((suspect, is_sure)),
            None => self.samples.push_back((seen.time_ns, suspect, is_sure)),
        }
        if self.samples.len() > SAMPLES_KEPT {
            self.samples.pop_front();
        }
    }

    pub fn worst(&self, pid: i32, began_ns: u64, watched_ns: u64) -> Worst {
        let holdup = |(thread, frame): &Suspect, count, sum_ns| Holdup {
            thread: thread.clone(),
            frame: frame.into(),
            count,
            sum_ns,
        };
        let long_pause = |Kept { pause, trigger, held_by }: &Kept| {
            let open = self.slow_stops.iter().find(|stop| stop.stopping.start_ns == pause.span.start_ns);
            let culprit = open.and_then(SlowStop::culprit).or(held_by.as_ref());
            LongPause {
                pid,
                at_ns: pause.span.start_ns.saturating_sub(began_ns),
                duration_ns: pause.span.duration_ns,
                kind: pause.kind.clone(),
                cause: pause.cause.clone(),
                time_to_safepoint_ns: pause.stopping_ns,
                held_by: culprit.map(|culprit| holdup(culprit, 1, pause.stopping_ns.unwrap_or(0))),
                heap_before: pause.heap.map(|heap| heap.before),
                heap_after: pause.heap.map(|heap| heap.after),
                allocation_rate: pause.heap.and_then(|heap| heap.allocation_rate()),
                trigger: trigger.as_ref().map(|stack| stack.of_program().iter().map(Into::into).collect()),
            }
        };
        let mut holdups = self.holdups.clone();
        for (culprit, stop) in self.slow_stops.iter().filter_map(|stop| Some((stop.culprit()?, stop))) {
            charge(&mut holdups, culprit, stop.stopping);
        }
        let utilisation = |window: &WorstWindow| Utilisation {
            window_ns: window.length_ns,
            minimum: (watched_ns >= window.length_ns).then(|| window.utilisation()),
        };
        merged([&Worst {
            longest: self.longest.iter().map(long_pause).collect(),
            holdups: holdups
                .iter()
                .map(|(culprit, &(count, sum_ns))| holdup(culprit, count, sum_ns))
                .collect(),
            mutator_utilisation: self.windows.iter().map(utilisation).collect(),
        }])
    }
}

fn charge(holdups: &mut HashMap<Suspect, (u64, u64)>, culprit: &Suspect, stopping: Span) {
    let (count, sum_ns) = holdups.entry(culprit.clone()).or_default();
    (*count, *sum_ns) = (*count + 1, *sum_ns + stopping.duration_ns);
}

/// The worst of several processes.
pub fn merged<'a>(parts: impl IntoIterator<Item = &'a Worst>) -> Worst {
    let unknown = WINDOWS_NS.map(|window_ns| Utilisation { window_ns, minimum: None });
    let mut all = Worst { longest: Vec::new(), holdups: Vec::new(), mutator_utilisation: unknown.into() };
    for part in parts {
        all.longest.extend_from_slice(&part.longest);
        all.holdups.extend_from_slice(&part.holdups);
        for (least, one) in all.mutator_utilisation.iter_mut().zip(&part.mutator_utilisation) {
            least.minimum = least.minimum.into_iter().chain(one.minimum).reduce(f64::min);
        }
    }
    all.longest.sort_by_key(|pause| Reverse(pause.duration_ns));
    all.longest.truncate(LONGEST_KEPT);
    all.holdups.sort_by_key(|holdup| (Reverse(holdup.sum_ns), holdup.thread.clone()));
    all
}
