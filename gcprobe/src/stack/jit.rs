//! Names generated code from the process's perf map, and holds samples back until the map has caught up.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};

use super::{blame::Occurrence, perf_map::PerfMap};
use crate::{
    event::{Event, Frame, Place, Stack},
    runtime::Runtime,
    target::{Entry, Process, TempDir, monotonic_ns},
};

const UNNAMED: &str = "[generated code]";
const MOST_WAITING: usize = 5_000;
/// A runtime is asked again this soon if samples lack names, and in any case this late.
const SOONEST_REQUEST: Duration = Duration::from_millis(200);
const LATEST_REQUEST: Duration = Duration::from_secs(10);
/// Writing a map is work for the target, so it may take one part in this many of the time.
const REQUEST_SPACING: u32 = 300;
/// The kernel knows a process's start only to a tick.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
/// A map that took longer to read is left alone for a multiple of that, or rewriting it could take all the time.
const SLOW_READ: Duration = Duration::from_millis(50);
const READ_SPACING: u32 = 4;

pub enum Found {
    Named(Frame),
    Generated(u64),
}

pub struct Unnamed {
    pub frames: Vec<Found>,
    pub cut: bool,
    /// How many of the innermost frames are the allocator's.
    pub allocator_depth: usize,
    pub place: Place,
}

pub struct JitNames {
    pub runtime: Option<(Arc<dyn Runtime>, u64)>,
    /// Set once the runtime's code is known to have no other source of names.
    pub may_ask: bool,
    process: Arc<Process>,
    source: Result<(Arc<TempDir>, SystemTime)>,
    map: PerfMap,
    /// Since the last tick.
    fresh: Vec<(Unnamed, Occurrence)>,
    waiting: Vec<(Unnamed, Occurrence)>,
    /// The process keeps a map of its own, so it is never asked for one.
    has_own_map: bool,
    next_read: Option<Instant>,
    request: Option<JoinHandle<Result<Duration>>>,
    asked: Option<Instant>,
    spacing: Duration,
    has_strangers: bool,
    trouble: Option<String>,
    unnamed_samples: u64,
}

impl JitNames {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            runtime: None,
            may_ask: false,
            source: TempDir::of(&process).and_then(|directory| Ok((Arc::new(directory), process.started()?))),
            process,
            map: PerfMap::default(),
            fresh: Vec::new(),
            waiting: Vec::new(),
            has_own_map: false,
            next_read: None,
            request: None,
            asked: None,
            spacing: SOONEST_REQUEST,
            has_strangers: false,
            trouble: None,
            unnamed_samples: 0,
        }
    }

    pub fn add(&mut self, stack: Unnamed, occurrence: Occurrence, events: &mut Vec<Event>) {
        if stack.frames.iter().all(|frame| matches!(frame, Found::Named(_))) {
            events.push(self.named(stack, occurrence));
        } else {
            self.fresh.push((stack, occurrence));
        }
    }

    pub fn tick(&mut self, events: &mut Vec<Event>) {
        if self.request.as_ref().is_some_and(JoinHandle::is_finished) {
            self.take_snapshot(events);
        }
        if self.fresh.is_empty() && self.waiting.is_empty() {
            return;
        }
        let start = Instant::now();
        if self.request.is_none() && self.next_read.is_none_or(|next| next <= start) {
            self.follow_own_map(events);
            let took = start.elapsed();
            self.next_read = (took > SLOW_READ).then(|| Instant::now() + took * READ_SPACING);
        }
        for (stack, occurrence) in std::mem::take(&mut self.fresh) {
            let is_known = self.knows(&stack);
            // A snapshot says nothing of what was compiled after it, perhaps in the place of older code.
            let is_settled = if self.has_own_map { is_known } else { self.remedy().is_some() };
            if is_settled || self.waiting.len() >= MOST_WAITING {
                events.push(self.named(stack, occurrence));
            } else {
                self.has_strangers |= !is_known;
                self.waiting.push((stack, occurrence));
            }
        }
        let wait = if self.has_strangers { self.spacing } else { self.spacing.max(LATEST_REQUEST) };
        if self.asked.is_none_or(|asked| asked.elapsed() >= wait) {
            self.ask();
        }
    }

    pub fn finish(mut self, events: &mut Vec<Event>) {
        self.take_snapshot(events);
        (self.asked, self.next_read) = (None, None);
        self.tick(events);
        self.take_snapshot(events);
        self.release(events, |_, _| true);
        if self.unnamed_samples > 0 {
            let remedy = self.remedy();
            let reason = match (self.trouble, self.has_own_map, self.runtime) {
                (Some(trouble), ..) => trouble,
                (None, false, _) if let Some(remedy) = remedy => format!("there is no perf map; {remedy}"),
                (None, true, _) => {
                    "its perf map does not list them; if the map is out of date, delete it".into()
                }
                (None, false, Some(_)) => {
                    "they could not be read in time, as at the very start or end of a process".into()
                }
                (None, false, None) => "the process has no /tmp/perf-PID.map; have its JIT write one".into(),
            };
            events.push(Event::Note(format!("Samples in {UNNAMED} have no names: {reason}.")));
        }
    }

    fn remedy(&self) -> Option<&'static str> {
        self.runtime.as_ref()?.0.perf_map_remedy()
    }

    fn follow_own_map(&mut self, events: &mut Vec<Event>) {
        let Ok((directory, started)) = self.source.as_ref().cloned() else { return };
        let name = directory.perf_map_name();
        let mut follow = || -> io::Result<()> {
            let entry = directory.entry(&name)?;
            // One that is older than the process was left by another of the same id.
            if self.map.is_current(&entry.metadata) || entry.metadata.modified()? < started - CLOCK_SLACK {
                return Ok(());
            }
            self.has_own_map = true;
            self.name_those_before(&entry.metadata, events);
            self.map.update(&open_map(&directory, &entry)?)?;
            self.trouble = None;
            self.release(events, Self::knows);
            Ok(())
        };
        if let Err(error) = follow()
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
        {
            // Whatever is there, a runtime must not be made to write through it.
            self.has_own_map = true;
            self.trouble = Some(format!("/tmp/{name} was not read, as {error}; remove it"));
        }
    }

    /// Samples from before the map changed belong to the code that it listed then.
    fn name_those_before(&mut self, change: &Metadata, events: &mut Vec<Event>) {
        let age = change.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
        let changed_ns = u128::from(monotonic_ns()).saturating_sub(age.as_nanos()) as u64;
        for (stack, occurrence) in std::mem::take(&mut self.fresh) {
            if occurrence.time_ns < changed_ns && self.knows(&stack) {
                events.push(self.named(stack, occurrence));
            } else {
                self.fresh.push((stack, occurrence));
            }
        }
    }

    fn ask(&mut self) {
        let (Some((runtime, bias)), Ok((directory, _))) = (self.runtime.clone(), &self.source) else {
            return;
        };
        if !self.may_ask
            || self.has_own_map
            || self.request.is_some()
            || self.waiting.is_empty()
            || self.process.is_gone()
        {
            return;
        }
        let (process, directory) = (self.process.clone(), directory.clone());
        (self.asked, self.has_strangers) = (Some(Instant::now()), false);
        self.request = thread::Builder::new()
            .name("perf-map".into())
            .spawn(move || runtime.request_perf_map(&process, bias, &directory))
            .ok();
    }

    /// Waits for the request, if there is one. The file goes once it is read, so that no stale one is left.
    fn take_snapshot(&mut self, events: &mut Vec<Event>) {
        let (Some(request), Ok((directory, _))) = (self.request.take(), self.source.as_ref().cloned()) else {
            return;
        };
        let Ok(outcome) = request.join() else { return };
        let name = directory.perf_map_name();
        let read = directory.entry(&name).and_then(|entry| self.map.overlay(&open_map(&directory, &entry)?));
        if read.is_ok() {
            let _ = directory.remove(&name);
        }
        match outcome.and_then(|took| read.map(|()| took).context("it could not write to its /tmp")) {
            Ok(took) => {
                (self.spacing, self.trouble) = (SOONEST_REQUEST.max(took * REQUEST_SPACING), None);
                // Those that the snapshot lacks get one more chance, at the end.
                self.release(events, Self::knows);
            }
            Err(_) if self.process.is_gone() => {}
            Err(error) => {
                (self.spacing, self.has_strangers) = ((self.spacing * 2).min(LATEST_REQUEST), true);
                self.trouble = Some(format!("there is no perf map, and {error:#}"));
            }
        }
    }

    fn knows(&self, stack: &Unnamed) -> bool {
        stack
            .frames
            .iter()
            .all(|frame| !matches!(frame, Found::Generated(address) if self.map.name(*address).is_none()))
    }

    fn release(&mut self, events: &mut Vec<Event>, is_ready: impl Fn(&Self, &Unnamed) -> bool) {
        let mut waiting = std::mem::take(&mut self.waiting);
        let ready: Vec<_> = waiting.extract_if(.., |(stack, _)| is_ready(self, stack)).collect();
        self.waiting = waiting;
        events.extend(ready.into_iter().map(|(stack, occurrence)| self.named(stack, occurrence)));
    }

    fn named(&mut self, stack: Unnamed, occurrence: Occurrence) -> Event {
        let listed = |name| Frame { name, location: None, managed: true };
        let name = |found: Found| match found {
            Found::Named(frame) => frame,
            Found::Generated(address) => match (self.map.name(address), &self.runtime) {
                (Some(entry), Some((runtime, _))) => listed(runtime.method_name(entry).into()),
                (Some(entry), None) => listed(entry.clone()),
                (None, _) => Frame::native(UNNAMED.into()),
            },
        };
        let Unnamed { frames, cut, allocator_depth, place } = stack;
        let frames: Vec<Frame> = frames.into_iter().map(name).collect();
        // Where a map is the only source of names, callers miss it as much as the sampled function.
        let depth = if self.remedy().is_some() && !self.has_own_map { frames.len() } else { 1 };
        if frames.iter().take(depth).any(|frame| *frame.name == *UNNAMED) {
            self.unnamed_samples += 1;
        }
        let stack = Stack {
            frames,
            cut,
            site: allocator_depth,
            in_allocator: allocator_depth > 0,
            in_collector: false,
            place,
        };
        occurrence.event(stack, self.runtime.as_ref().map(|(runtime, _)| &**runtime))
    }
}

/// The target can move or mount a file of root's into place without being allowed to read it.
fn open_map(directory: &TempDir, entry: &Entry) -> io::Result<File> {
    if entry.metadata.uid() == directory.owner.uid {
        return entry.open_regular_file();
    }
    directory.owner.act(|| entry.open_regular_file()).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => io::Error::other("the process's user may not read it"),
        _ => error,
    })
}
