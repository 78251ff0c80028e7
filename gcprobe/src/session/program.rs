//! One watched program: what it has loaded, and the probes in it. Nothing here outlives an `exec`.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use anyhow::{Context, Result};

use gcprobe_common::Plan;

use super::Instruments;
use crate::{
    binary::{Binary, BinaryId},
    event::{Event, Identity, Measure, ProcessKey, RuntimeIdentity},
    probe::{Hooks, Mechanism},
    runtime::{Decoder, Output, Probe, Subject, Survey},
    stack::Layout,
    target::{Process, monotonic_ns},
};

pub struct Program {
    pub slot: u16,
    pub key: ProcessKey,
    pub process: Arc<Process>,
    pub layout: Layout,
    /// With the runtime's file.
    pub decoder: Option<(Box<dyn Decoder>, Arc<Binary>)>,
    pub surveyed: Instant,
    /// Its main thread is held at each library load.
    pub is_traced: bool,
    pub has_forked: bool,
    /// A bit for each of its allocators that has been called.
    pub allocators_used: u64,
    /// As of the last hit that was decoded.
    pub lost_hits: u32,
    losses_told: u64,
    pub since: Instant,
    surveys: HashMap<BinaryId, Arc<Survey>>,
    /// `None` once the probes have been lifted for good.
    hooks: Option<Hooks>,
}

impl Program {
    pub(super) fn new(slot: u16, key: ProcessKey, process: Process, instruments: &Instruments) -> Self {
        let process = Arc::new(process);
        let hooks =
            Hooks::new(instruments.kernel.clone(), process.clone(), slot, instruments.calibration.prices);
        Self {
            slot,
            key,
            process,
            layout: Layout::default(),
            decoder: None,
            surveyed: Instant::now(),
            is_traced: false,
            has_forked: false,
            allocators_used: 0,
            lost_hits: 0,
            losses_told: 0,
            since: Instant::now(),
            surveys: HashMap::new(),
            hooks: Some(hooks),
        }
    }

    pub fn identity(&self) -> Identity {
        let runtime =
            self.layout.runtime.as_ref().map_or(RuntimeIdentity::native(), |(runtime, _)| runtime.identity());
        Identity { pid: self.process.pid(), command: self.process.command(), runtime }
    }

    pub fn bears_tracing(&self) -> bool {
        self.surveys.values().all(|survey| !survey.uses_ptrace)
            && self.layout.runtime.as_ref().is_none_or(|(runtime, _)| runtime.bears_tracing())
    }

    pub(super) fn attach(&mut self, instruments: &mut Instruments, late: bool) -> Result<()> {
        instruments.kernel.reset_meter(self.slot);
        instruments.kernel.start_stacks(self.slot, instruments.budget.is_none());
        instruments.stream.add_all(
            self.key,
            [Event::Identified(self.identity()), Event::Began { time_ns: monotonic_ns() }],
        );
        instruments.stacks.begin(self.slot, self.key, self.process.clone());
        if let Some(sampler) = &instruments.sampler {
            sampler.add(self.slot, self.process.clone()).context(
                "cannot sample its threads; allow perf_event_open and raise the limit on open files, \
                 or leave cpu out of --collect",
            )?;
            instruments.stream.add(self.key, Event::Measuring(Measure::Cpu));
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
        if let Some(own) = self.layout.runtime.as_ref().and_then(|(runtime, _)| runtime.allocator()) {
            let new = self.layout.allocators.split_off(known_allocators);
            self.layout.allocators.extend(new.into_iter().filter(|found| Arc::ptr_eq(found, &own)));
        }
        self.layout.space = space;
        instruments.stacks.set_layout(self.slot, self.layout.clone());
        result = result.and(self.place_planned(instruments));
        let new_allocators = &self.layout.allocators[known_allocators..];
        if let Some(governor) = instruments.governor.as_ref().filter(|_| !new_allocators.is_empty()) {
            instruments.stream.add(self.key, Event::Measuring(Measure::AllocatorCalls));
            if self.layout.runtime.is_none() {
                instruments.kernel.meter(self.slot).call_stacks.store(1, Relaxed);
                instruments.stream.add(self.key, Event::Measuring(Measure::CallStacks));
            }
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
            hooks.extend(runtime.exit_hook());
            // Its own objects say more than the allocator calls under them.
            instruments.kernel.meter(self.slot).call_stacks.store(0, Relaxed);
            events.push(Event::Unmeasured(Measure::CallStacks));
            let subject = Subject {
                process: self.process.clone(),
                bias,
                wishes: instruments.wishes.clone(),
                may_hook_returns: instruments.kernel.may_hook_returns(),
            };
            self.decoder = Some((runtime.clone().decoder(subject), binary.clone()));
        }
        if instruments.governor.is_some() && !survey.indirect_functions.is_empty() {
            events.push(Event::Note(format!(
                "Calls of {} in {} were not measured, since their code is chosen at load time.",
                survey.indirect_functions.join(", "),
                binary.name
            )));
        }
        instruments.stream.add_all(self.key, events);
        let hooks: Vec<_> = hooks.into_iter().map(|hook| (hook, Plan::default())).collect();
        let placed = self.hooks.iter_mut().try_for_each(|placed| placed.add(binary, &hooks).map(drop));
        placed.with_context(|| format!("cannot place a probe in {}", binary.name))
    }

    /// Places the probes that the decoder has newly asked for.
    fn place_planned(&mut self, instruments: &mut Instruments) -> Result<()> {
        let (Some((decoder, binary)), Some(placed)) = (&mut self.decoder, &mut self.hooks) else {
            return Ok(());
        };
        let (mut output, mut hooks) = (Output::default(), Vec::new());
        let mut probes = VecDeque::from(decoder.plan(&mut output));
        while let Some(probe) = probes.pop_front() {
            match probe {
                Probe::Code(hook, plan) => hooks.push((hook, plan)),
                // A failure is reported with the first watchpoint.
                Probe::MemorySoon => drop(instruments.kernel.watch_program()),
                Probe::WithStacks(plan) => placed.copy_with_stacks(&plan)?,
                Probe::Memory(watch, plan) => {
                    if let Err(error) = placed.watch(&watch, &plan) {
                        decoder.refused(error, &mut output);
                        probes.retain(|probe| !matches!(probe, Probe::Memory(..)));
                        probes.extend(decoder.plan(&mut output));
                    }
                }
            }
        }
        let failure = || format!("cannot place a probe in {}", binary.name);
        let rationed = placed.add(binary, &hooks).with_context(failure)?;
        if !rationed.is_empty() {
            instruments.rations.add(self.slot, rationed).with_context(failure)?;
        }
        self.pass_on(output, instruments);
        Ok(())
    }

    pub(super) fn plan(&mut self, instruments: &mut Instruments) {
        self.note_gaps(instruments);
        let result = self.place_planned(instruments);
        self.note_failure(result, instruments);
    }

    pub(super) fn settle(&mut self, instruments: &mut Instruments) {
        self.note_gaps(instruments);
        let mut output = Output::default();
        self.decoder.iter_mut().for_each(|(decoder, _)| decoder.settle(&mut output));
        self.pass_on(output, instruments);
    }

    fn note_gaps(&mut self, instruments: &Instruments) {
        if instruments.kernel.meter(self.slot).window.load(Relaxed) != 0 {
            self.decoder.iter_mut().for_each(|(decoder, _)| decoder.note_gaps());
        }
    }

    /// Reads what is still wanted from a held process whose memory is about to go.
    pub(super) fn catch_up(&mut self, instruments: &mut Instruments) {
        if self.decoder.is_some() {
            self.plan(instruments);
            self.settle(instruments);
            instruments.stacks.settle();
        }
    }

    pub(super) fn pass_on(&self, output: Output, instruments: &mut Instruments) {
        instruments.stream.add_all(self.key, output.events);
        for lookup in output.lookups {
            if !instruments.stacks.look_up(self.slot, lookup) {
                instruments.stream.add(self.key, Event::Lost(1));
            }
        }
    }

    pub(super) fn survey_or_note(&mut self, instruments: &mut Instruments, late: bool) {
        let result = self.survey(instruments, late);
        self.note_failure(result, instruments);
    }

    /// For what goes wrong in the middle of a run, which goes on.
    fn note_failure(&self, result: Result<()>, instruments: &mut Instruments) {
        if let Err(error) = result
            && !self.process.is_gone()
        {
            let note = format!("Part of {} was not measured: {error:#}.", self.process.command());
            instruments.stream.add(self.key, Event::Note(note));
        }
    }

    /// A forked child inherits the breakpoints and traps on them for nothing. With perf events the kernel takes
    /// each out at its first hit; otherwise only when a probe at the same place is closed.
    pub(super) fn sweep_children(&self, instruments: &Instruments) {
        if instruments.kernel.mechanism == Mechanism::UprobeMulti {
            self.hooks.iter().for_each(Hooks::sweep_children);
            instruments.rations.sweep_children(self.slot);
            instruments.governor.iter().for_each(|governor| governor.sweep_children(self.slot));
        }
    }

    pub(super) fn tell_losses(&mut self, instruments: &mut Instruments) {
        let meter = instruments.kernel.meter(self.slot);
        let losses = meter.lost_hits.load(Relaxed) + meter.lost_samples.load(Relaxed);
        let new = losses.saturating_sub(std::mem::replace(&mut self.losses_told, losses));
        instruments.stream.add_all(self.key, (new > 0).then_some(Event::Lost(new)));
    }

    pub(super) fn has_had_losses(&self) -> bool {
        self.losses_told > 0
    }

    pub(super) fn lift_probes(&mut self, instruments: &mut Instruments) -> Result<()> {
        self.hooks = None;
        let mut events = vec![Event::Watched { duration_ns: self.since.elapsed().as_nanos() as u64 }];
        if let Some(governor) = &instruments.governor {
            events.extend(governor.remove(self.slot)?);
        }
        if let Some(sampler) = &instruments.sampler {
            events.extend(sampler.remove(self.slot)?);
        }
        if instruments.rations.remove(self.slot)? {
            events.push(Event::Note(
                "The runtime's finer probes were too costly to stay armed, so their figures are estimated from \
                 windows of time; raise --budget for more."
                    .into(),
            ));
        }
        instruments.stream.add_all(self.key, events);
        Ok(())
    }

    /// Call this when its last records have been drained.
    pub(super) fn finish(mut self, instruments: &mut Instruments) {
        self.tell_losses(instruments);
        self.settle(instruments);
        let mut events = Vec::new();
        if let Some((mut decoder, _)) = self.decoder.take() {
            let mut output = Output::default();
            decoder.flush(&mut output);
            self.pass_on(output, instruments);
        }
        let is_alone = |survey: &Arc<Survey>| {
            survey.notices.is_empty() && survey.allocator.is_none() && survey.runtime.is_none()
        };
        if instruments.governor.is_some() && self.surveys.values().all(is_alone) {
            events.push(Event::Note(
                "No allocator was found in a program that is static and stripped, or is not x86-64; \
                 keep its symbols to see allocator times."
                    .into(),
            ));
        }
        instruments.stream.add_all(self.key, events);
        instruments.stacks.end(self.slot);
    }
}
