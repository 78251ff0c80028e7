//! OCaml's phases, pauses and collections.
//!
//! Each version's hits become [`Mark`]s. These are nested thread by thread, and the stops of all threads are
//! then merged into pauses.

mod events;
mod messages;
mod nest;
mod pauses;
#[cfg(test)]
mod tests;
mod tracker;
mod vocabulary;

use std::{io, sync::Arc};

use anyhow::Result;
use gcprobe_common::{Hit, Site};

use self::{events::EventSites, messages::MessageSites, tracker::Tracker, vocabulary::Phase};
use super::{
    build::{Ocaml, Symbols},
    stacks,
};
use crate::{
    binary::Binary,
    event::{Event, Measure},
    runtime::{Decoder, Observation, Output, Probe, Subject},
};

pub enum Sites {
    Events(EventSites),
    Messages(MessageSites),
}

impl Sites {
    pub fn find(binary: &Binary, symbols: &Symbols) -> Result<Self> {
        match symbols.has_domains() {
            true => EventSites::find(binary, symbols).map(Self::Events),
            false => MessageSites::find(binary, symbols).map(Self::Messages),
        }
    }
}

#[derive(Clone, Copy)]
enum Step {
    Begin(Phase),
    End(Phase),
    /// In words, for the thread's latest slice.
    SliceDone {
        sweep: u64,
        mark: u64,
    },
}

#[derive(Clone, Copy)]
pub struct Mark {
    step: Step,
    time_ns: u64,
    thread: u32,
    window: u32,
    /// Known at a beginning.
    domain: u32,
    /// The domain's minor, promoted and major words so far.
    words: Option<[u64; 3]>,
    minors: Option<u64>,
    /// Only where no phase stands for the end of a cycle.
    cycles: Option<u64>,
    /// Known at the end of a cycle.
    cycle_number: u64,
}

impl Mark {
    fn of(&Hit { time_ns, thread, window, .. }: &Hit, step: Step) -> Self {
        Self {
            step,
            time_ns,
            thread,
            window,
            domain: 0,
            words: None,
            minors: None,
            cycles: None,
            cycle_number: 0,
        }
    }
}

pub fn decoder(ocaml: Arc<Ocaml>, subject: Subject) -> Box<dyn Decoder> {
    let by_domain = matches!(&ocaml.sites, Ok(Sites::Events(sites)) if sites.counts_minors_by_domain());
    Box::new(OcamlDecoder { ocaml, subject, is_planned: false, tracker: Tracker::new(by_domain) })
}

struct OcamlDecoder {
    ocaml: Arc<Ocaml>,
    subject: Subject,
    is_planned: bool,
    tracker: Tracker,
}

impl Decoder for OcamlDecoder {
    fn plan(&mut self, output: &mut Output) -> Vec<Probe> {
        if std::mem::replace(&mut self.is_planned, true) {
            return Vec::new();
        }
        let Subject { bias, wishes, .. } = &self.subject;
        let mut probes = Vec::from_iter(stacks::fibers(&self.ocaml).map(Probe::WithStacks));
        let with_triggers = wishes.triggers && !self.ocaml.is_bytecode;
        let hooks = match &self.ocaml.sites {
            _ if !wishes.pauses => return probes,
            Ok(Sites::Events(sites)) => sites.probes(*bias, with_triggers),
            Ok(Sites::Messages(sites)) => sites.probes(*bias, with_triggers),
            Err(reason) => {
                output.push(Event::Note(format!("OCaml's GC was not measured: {reason}.")));
                return probes;
            }
        };
        output.events.extend([Measure::Gc, Measure::NestedPhases].map(Event::Measuring));
        if with_triggers {
            output.push(Event::Measuring(Measure::Triggers));
        } else if wishes.triggers {
            output.push(Event::Note(
                "Functions in OCaml bytecode have no names here, so its collections have no triggers; \
                 compile it with ocamlopt to see them."
                    .into(),
            ));
        }
        let wished = hooks.into_iter().filter(|(hook, _)| wishes.phases || hook.flags & Site::RATIONED == 0);
        probes.extend(wished.map(|(hook, plan)| Probe::Code(hook, plan)));
        probes
    }

    fn refused(&mut self, _: io::Error, _: &mut Output) {}

    fn decode(&mut self, Observation { hit, mut stack, .. }: Observation, output: &mut Output) {
        let marks = match &self.ocaml.sites {
            Ok(Sites::Events(sites)) => [sites.mark(&hit), None],
            Ok(Sites::Messages(sites)) => sites.marks(&hit),
            Err(_) => return,
        };
        marks.into_iter().flatten().for_each(|mark| self.tracker.add(&mark, stack.take(), output));
    }

    fn flush(&mut self, output: &mut Output) {
        self.tracker.flush(output);
    }
}
