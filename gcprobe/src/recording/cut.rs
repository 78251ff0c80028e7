//! Which events belong to a stretch of a run, or to some of its threads.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};

use super::{Entry, read};
use crate::event::{Collection, DomainPause, Event, Interval, Name, Pause, ProcessKey, Purpose, StackSeen};

/// The kernel keeps this much of a thread's name.
const NAME_BYTES: usize = 15;
const NAMES_SUGGESTED: usize = 30;

/// Times count from the start of the run.
#[derive(Clone, Default)]
pub struct Cut {
    pub from_ns: u64,
    pub to_ns: Option<u64>,
    pub threads: Option<Threads>,
}

impl Cut {
    pub fn is_in_time(&self) -> bool {
        self.from_ns > 0 || self.to_ns.is_some()
    }
}

/// When something happened, and in which thread.
pub struct Moment {
    /// `None` is at the latest clock.
    pub time_ns: Option<u64>,
    /// `None` for what concerns all threads.
    pub thread: Option<u32>,
}

/// Whether an event is one of many that happen at a time, as against a fact or a sum of the whole run.
pub fn is_momentary(event: &Event) -> bool {
    moment(event).is_some()
}

pub fn moment(event: &Event) -> Option<Moment> {
    let at = |time_ns: u64, thread: Option<u32>| Some(Moment { time_ns: Some(time_ns), thread });
    match *event {
        Event::Pause(Pause { span, .. })
        | Event::Collection(Collection { span, .. })
        | Event::OtherStop(Interval { span, .. })
        | Event::Phase(Interval { span, .. }) => at(span.start_ns, None),
        Event::Counted { time_ns, .. } => at(time_ns, None),
        Event::Snapshot(ref snapshot) => at(snapshot.time_ns, None),
        Event::Phases(ref tree) => at(tree.phases.first()?.span.start_ns, Some(tree.thread)),
        Event::Stall(Interval { span, thread, .. })
        | Event::DomainPause(DomainPause { span, thread, .. }) => at(span.start_ns, Some(thread)),
        Event::Stack(StackSeen { purpose: Purpose::Trigger { pause_ns: Some(time_ns) }, thread, .. })
        | Event::Stack(StackSeen { time_ns, thread, .. })
        | Event::Allocated { time_ns, thread, .. } => at(time_ns, Some(thread)),
        Event::Call(_) => Some(Moment { time_ns: None, thread: None }),
        Event::Identified(_)
        | Event::Collector(_)
        | Event::Allocator(_)
        | Event::Measuring(_)
        | Event::Unmeasured(_)
        | Event::Began { .. }
        | Event::Watched { .. }
        | Event::Elapsed(_)
        | Event::Thread { .. }
        | Event::CpuTime { .. }
        | Event::MoreCalls { .. }
        | Event::Coverage { .. }
        | Event::Lost(_)
        | Event::Note(_) => None,
    }
}

#[derive(Clone)]
pub struct Threads(HashSet<(ProcessKey, u32)>);

impl Threads {
    /// Each of `wanted` is an id, a thread's last name, or the start of such names and a `*`.
    pub fn find(recording: &Path, wanted: &[String]) -> Result<Self> {
        let mut names: HashMap<(ProcessKey, u32), Option<Name>> = HashMap::default();
        read(recording, false, |entry| match entry {
            Entry::Event(key, Event::Thread { thread, name }) => {
                drop(names.insert((key, thread), Some(name)))
            }
            Entry::Event(key, event) => {
                if let Some(thread) = moment(&event).and_then(|moment| moment.thread) {
                    names.entry((key, thread)).or_default();
                }
            }
            Entry::Clock(_) | Entry::End => {}
        })?;
        let mut chosen = HashSet::default();
        for wanted in wanted {
            let is_wanted = |&(&(_, id), name): &(&(ProcessKey, u32), &Option<Name>)| {
                wanted.trim().parse() == Ok(id) || name.as_ref().is_some_and(|name| is_named(name, wanted))
            };
            let mut found = names.iter().filter(is_wanted).map(|(&thread, _)| thread).peekable();
            ensure!(found.peek().is_some(), "no thread {wanted:?} was seen; {}", suggest(names.values()));
            chosen.extend(found);
        }
        Ok(Self(chosen))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, key: ProcessKey, thread: u32) -> bool {
        self.0.contains(&(key, thread))
    }
}

fn is_named(name: &str, wanted: &str) -> bool {
    let kept =
        |text: &str| String::from_utf8_lossy(&text.as_bytes()[..text.len().min(NAME_BYTES)]).into_owned();
    wanted.strip_suffix('*').map_or_else(|| name == kept(wanted), |start| name.starts_with(&kept(start)))
}

fn suggest<'a>(names: impl Iterator<Item = &'a Option<Name>>) -> String {
    let names: BTreeSet<&Name> = names.flatten().collect();
    let first: Vec<String> = names.iter().take(NAMES_SUGGESTED).map(|name| format!("{name:?}")).collect();
    match names.len() {
        0 => "the recording has no stacks, so leave out --thread".into(),
        1..=NAMES_SUGGESTED => format!("choose from {}", first.join(", ")),
        _ => format!("choose from {} and more", first.join(", ")),
    }
}
