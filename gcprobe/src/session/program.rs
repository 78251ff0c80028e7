//! One watched program: what it has loaded, and the probes in it. Nothing here outlives an `exec`.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use anyhow::{Context, Result};

use super::Instruments;
use crate::{
    binary::{Binary, BinaryId},
    event::{Event, Identity, ProcessKey, RuntimeIdentity, Section},
    probe::Links,
    runtime::{Decoder, Survey},
    stack::Layout,
    target::Process,
};

pub struct Program {
    pub slot: u16,
    pub key: ProcessKey,
    pub process: Arc<Process>,
    pub layout: Layout,
    pub decoder: Option<Box<dyn Decoder>>,
    pub surveyed: Instant,
    /// Its main thread is held at each library load.
    pub is_traced: bool,
    pub has_forked: bool,
    pub has_made_calls: bool,
    /// A bit for each of its allocators that has been called.
    pub allocators_used: u64,
    /// As of the last hit that was decoded.
    pub lost_hits: u32,
    /// By hook id.
    pub hook_prices_ns: HashMap<u8, u64>,
    since: Instant,
    surveys: HashMap<BinaryId, Arc<Survey>>,
    /// `None` once the probes have been lifted for good.
    hooks: Option<Links>,
}

impl Program {
    pub fn new(slot: u16, key: ProcessKey, process: Process) -> Self {
        Self {
            slot,
            key,
            process: Arc::new(process),
            layout: Layout::default(),
            decoder: None,
            surveyed: Instant::now(),
            is_traced: false,
            has_forked: false,
            has_made_calls: false,
            allocators_used: 0,
            lost_hits: 0,
            hook_prices_ns: HashMap::new(),
            since: Instant::now(),
            surveys: HashMap::new(),
            hooks: Some(Links::default()),
        }
    }

    pub fn identity(&self) -> Identity {
        let runtime =
            self.layout.runtime.as_ref().map_or(RuntimeIdentity::NATIVE, |(runtime, _)| runtime.identity());
        Identity { pid: self.process.pid(), command: self.process.command(), runtime }
    }

    pub fn uses_ptrace(&self) -> bool {
        self.surveys.values().any(|survey| survey.uses_ptrace)
    }

    pub(super) fn attach(&mut self, instruments: &mut Instruments, late: bool) -> Result<()> {
        instruments.kernel.reset_meter(self.slot);
        instruments.profile.add(self.key, Event::Identified(self.identity()));
        if let Some((sampler, stacks)) = &instruments.sampling {
            stacks.begin(self.slot, self.key, self.process.clone());
            sampler.add(self.slot, self.process.clone()).context(
                "cannot sample its threads; allow perf_event_open and raise the limit on open files, \
                 or leave cpu out of --collect",
            )?;
            instruments.profile.add(self.key, Event::Measuring(Section::Cpu));
        }
        self.survey(instruments, late)?;
        // A library may have been loaded before the loader's hook was in place.
        self.survey(instruments, late)?;
        self.since = Instant::now();
        Ok(())
    }

    /// Looks at what is mapped now, and probes what is new.
    pub(super) fn survey(&mut self, instruments: &mut Instruments, late: bool) -> Result<()> {
        self.surveyed = Instant::now();
        let space = self.layout.space.refreshed(&self.process, &mut instruments.binaries);
        if self.process.is_gone() || self.hooks.is_none() {
            return Ok(());
        }
        let space = Arc::new(space?);
        let known_allocators = self.layout.allocators.len();
        let mut result = Ok(());
        for (binary, bias) in space.binaries() {
            if !self.surveys.contains_key(&binary.id) {
                result = result.and(self.take_in(instruments, binary, bias));
            }
        }
        self.layout.space = space;
        if let Some((_, stacks)) = &instruments.sampling {
            stacks.set_layout(self.slot, self.layout.clone());
        }
        let new_allocators = &self.layout.allocators[known_allocators..];
        if let Some(governor) = instruments.governor.as_ref().filter(|_| !new_allocators.is_empty()) {
            instruments.profile.add(self.key, Event::Measuring(Section::Alloc));
            let added = governor.add(self.slot, self.process.clone(), new_allocators.to_vec(), late);
            result = result.and(added.context("cannot probe its allocator"));
        }
        result
    }

    fn take_in(&mut self, instruments: &mut Instruments, binary: &Arc<Binary>, bias: u64) -> Result<()> {
        let survey =
            instruments.surveys.entry(binary.id).or_insert_with(|| Arc::new(Survey::of(binary))).clone();
        self.surveys.insert(binary.id, survey.clone());
        self.layout.allocators.extend(survey.allocator.clone());
        let mut hooks = survey.notices.clone();
        let mut events = Vec::new();
        if let Some(runtime) = survey.runtime.as_ref().filter(|_| self.layout.runtime.is_none()) {
            self.layout.runtime = Some((runtime.clone(), bias));
            events.push(Event::Identified(self.identity()));
            hooks.extend(runtime.exit_hook().filter(|_| instruments.sampling.is_some()));
            match runtime.gc_hooks() {
                _ if !instruments.collects_gc => {}
                Ok(gc_hooks) => {
                    hooks.extend(gc_hooks);
                    self.decoder = Some(runtime.clone().decoder(bias));
                    events.push(Event::Measuring(Section::Gc));
                }
                Err(reason) => events.push(Event::Note(format!("GC pauses were not measured: {reason}."))),
            }
        }
        if instruments.governor.is_some() && !survey.indirect_functions.is_empty() {
            events.push(Event::Note(format!(
                "Calls of {} in {} were not measured, since their code is chosen at load time.",
                survey.indirect_functions.join(", "),
                binary.name
            )));
        }
        let prices = instruments.calibration.prices;
        self.hook_prices_ns.extend(hooks.iter().map(|hook| (hook.id, prices.hit_ns(hook.is_emulated()))));
        if let Some(links) = &mut self.hooks {
            let placed = links.add_hooks(&instruments.kernel, self.process.pid(), self.slot, binary, &hooks);
            placed.with_context(|| format!("cannot place a probe in {}", binary.name))?;
        }
        events.into_iter().for_each(|event| instruments.profile.add(self.key, event));
        Ok(())
    }

    /// For what goes wrong in the middle of a run, which goes on.
    pub(super) fn survey_or_note(&mut self, instruments: &mut Instruments, late: bool) {
        if let Err(error) = self.survey(instruments, late)
            && !self.process.is_gone()
        {
            instruments
                .profile
                .add_note(format!("Part of {} was not measured: {error:#}.", self.process.command()));
        }
    }

    pub(super) fn lift_probes(&mut self, instruments: &mut Instruments) -> Result<()> {
        self.hooks = None;
        let mut events = vec![Event::Watched { duration_ns: self.since.elapsed().as_nanos() as u64 }];
        if let Some(governor) = &instruments.governor {
            events.extend(governor.remove(self.slot)?);
        }
        if let Some((sampler, _)) = &instruments.sampling {
            events.extend(sampler.remove(self.slot)?);
        }
        events.into_iter().for_each(|event| instruments.profile.add(self.key, event));
        Ok(())
    }

    /// Call this when its last records have been drained.
    pub(super) fn finish(mut self, instruments: &mut Instruments) {
        let mut events = vec![Event::Lost(instruments.kernel.meter(self.slot).lost_hits.load(Relaxed))];
        if let Some(decoder) = &mut self.decoder {
            decoder.flush(&mut events);
        }
        let is_alone = |survey: &Arc<Survey>| survey.notices.is_empty() && survey.allocator.is_none();
        if instruments.governor.is_some() && self.surveys.values().all(is_alone) {
            events.push(Event::Note(
                "No allocator was found in a program that is static and stripped, or is not x86-64; \
                 keep its symbols to see allocator times."
                    .into(),
            ));
        }
        events.into_iter().for_each(|event| instruments.profile.add(self.key, event));
        if let Some((_, stacks)) = &instruments.sampling {
            stacks.end(self.slot);
        }
    }
}
