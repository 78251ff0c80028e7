//! Makes pauses of the hits in CPython. Its own counts tell the generation, and whether it collected at all.

use std::{io, sync::Arc};

use gcprobe_common::{Hit, Path, Plan, StackRule};

use super::{Build, Python, frames, hooks_x86_64::COLLECTION_BEGINS, layout::STATISTICS_BYTES};
use crate::{
    event::{Collection, Event, Measure, Name, Pause, Purpose, Span},
    runtime::{CopiedStack, Decoder, Hook, Observation, Output, Probe, Subject},
};

/// Calls that have begun and not ended, in all threads.
const MOST_OPEN: usize = 256;
/// So many calls that change no count, and none that does, show that the counts are elsewhere.
const MOST_IDLE_CALLS: u64 = 16;

/// A hit holds the collections of each generation, and then the objects that they collected.
const GENERATIONS: usize = 3;

pub struct Collections {
    python: Arc<Python>,
    subject: Subject,
    has_planned: bool,
    /// The key under which threads keep their states, as far as it is known, and whether that is for sure.
    thread_key: Option<(u32, bool)>,
    /// A finaliser may ask for a collection inside one, in vain.
    open: Vec<Begun>,
    /// Of the last that was reported.
    ended_ns: u64,
    idle_calls: u64,
    has_noted_interpreters: bool,
}

struct Begun {
    hit: Hit,
    stack: Option<CopiedStack>,
}

impl Collections {
    pub fn new(python: Arc<Python>, subject: Subject) -> Self {
        Self {
            python,
            subject,
            has_planned: false,
            thread_key: None,
            open: Vec::new(),
            ended_ns: 0,
            idle_calls: 0,
            has_noted_interpreters: false,
        }
    }

    fn hooks(&self, output: &mut Output) -> Vec<Probe> {
        let Subject { bias, wishes, .. } = &self.subject;
        let (build, collector) =
            match self.python.build().and_then(|build| Ok((build, self.python.collector()?))) {
                Ok(found) if wishes.pauses => found,
                Err(reason) if wishes.pauses || self.python.build.is_err() => {
                    let what =
                        if self.python.build.is_ok() { "GC was" } else { "GC and Python's frames were" };
                    output.push(Event::Note(format!("{what} not measured, since {reason}.")));
                    return Vec::new();
                }
                _ => return Vec::new(),
            };
        output.push(Event::Measuring(Measure::Gc));
        output.events.extend(wishes.triggers.then_some(Event::Measuring(Measure::Triggers)));
        let interpreters = Path::constant(bias.wrapping_add(build.state)).plus(build.layout.interpreters);
        let count = |index: usize| {
            let offset = STATISTICS_BYTES / GENERATIONS as u64 * (index % GENERATIONS) as u64
                + 8 * (index / GENERATIONS) as u64;
            interpreters.word_at(8).word_at(build.layout.statistics.wrapping_add(offset))
        };
        let plan = Plan::reading::<{ 2 * GENERATIONS }>(std::array::from_fn(count));
        let with_stack = if wishes.triggers { plan.with_stack(StackRule::trigger()) } else { plan };
        let probe =
            |&hook: &Hook| Probe::Code(hook, if hook.id == COLLECTION_BEGINS { with_stack } else { plan });
        collector.hooks.iter().map(probe).collect()
    }

    /// Until the runtime has made its key, it is taken to be the process's first, as it mostly is.
    fn frames(&mut self, build: &Build) -> Option<Probe> {
        if matches!(self.thread_key, Some((_, true))) {
            return None;
        }
        let Subject { process, bias, .. } = &self.subject;
        let address = bias.wrapping_add(build.state).wrapping_add(build.layout.thread_key);
        let [is_made, key] = process.read::<[u32; 2]>(address).ok()?;
        let key = if is_made == 1 { key } else { 0 };
        if self.thread_key.replace((key, is_made == 1)).is_some_and(|(known, _)| known == key) {
            return None;
        }
        let is_musl =
            process.executable_mappings().ok()?.iter().any(|mapping| mapping.name.starts_with("ld-musl"));
        Some(Probe::WithStacks(frames::plan(&build.layout, key, is_musl)))
    }

    /// For a call that changed none of the main interpreter's counts.
    fn explain_idle_call(&mut self, span: Span, thread: u32, output: &mut Output) {
        let (Subject { process, bias, .. }, Ok(build)) = (&self.subject, &self.python.build) else { return };
        if self.has_noted_interpreters {
            return;
        }
        self.idle_calls += 1;
        let interpreters =
            process.read::<[u64; 2]>(bias.wrapping_add(build.state).wrapping_add(build.layout.interpreters));
        self.has_noted_interpreters = interpreters.is_ok_and(|[newest, main]| newest != main);
        if self.has_noted_interpreters {
            let note = "Only the main interpreter's collections were measured; run subinterpreters as processes to see theirs.";
            output.push(Event::Note(note.into()));
        } else if build.collector.as_ref().is_some_and(|collector| collector.is_incremental) {
            if self.open.is_empty() && span.start_ns >= self.ended_ns {
                self.ended_ns = span.end_ns();
                output.push(Event::Pause(Pause { kind: "marking".into(), span, thread, ..Pause::default() }));
            }
        } else if self.ended_ns == 0 && self.idle_calls == MOST_IDLE_CALLS {
            let note = "GC was not measured, since this Python's counts are not where its release has them; use a standard build.";
            output.events.extend([Event::Unmeasured(Measure::Gc), Event::Note(note.into())]);
        }
    }

    fn end(&mut self, hit: Hit, output: &mut Output) {
        let Some(index) = self.open.iter().rposition(|begun| begun.hit.thread == hit.thread) else { return };
        let Begun { hit: Hit { time_ns: start_ns, thread, values, .. }, stack } = self.open.remove(index);
        let more = |index: usize| hit.values[index].wrapping_sub(values[index]);
        let span = Span::between(start_ns, hit.time_ns);
        // A call that waited while another thread collected has done nothing itself.
        let Some(generation) =
            (0..GENERATIONS).find(|&generation| more(generation) == 1 && start_ns >= self.ended_ns)
        else {
            return self.explain_idle_call(span, thread, output);
        };
        let kind = Name::from(format!("generation {generation}"));
        self.ended_ns = hit.time_ns;
        output.push(Event::Pause(Pause { kind: kind.clone(), span, thread, ..Pause::default() }));
        output.push(Event::Collection(Collection {
            kind,
            span,
            paused_ns: span.duration_ns,
            ..Collection::default()
        }));
        let amount = more(GENERATIONS + generation);
        output.push(Event::Counted { name: "objects collected".into(), amount, time_ns: hit.time_ns });
        stack
            .into_iter()
            .for_each(|stack| output.walk(stack, Purpose::Trigger { pause_ns: Some(start_ns) }, 1.0));
    }
}

impl Decoder for Collections {
    fn plan(&mut self, output: &mut Output) -> Vec<Probe> {
        let python = self.python.clone();
        let mut probes = Vec::from_iter(python.build.as_ref().ok().and_then(|build| self.frames(build)));
        if !std::mem::replace(&mut self.has_planned, true) {
            probes.extend(self.hooks(output));
        }
        probes
    }

    fn refused(&mut self, _: io::Error, _: &mut Output) {}

    fn decode(&mut self, Observation { hit, stack, .. }: Observation, output: &mut Output) {
        if hit.header.id != COLLECTION_BEGINS {
            return self.end(hit, output);
        }
        if self.open.len() == MOST_OPEN {
            self.open.remove(0);
        }
        self.open.push(Begun { hit, stack });
    }

    fn flush(&mut self, _: &mut Output) {
        self.open.clear();
    }
}
