//! Follows the marks of one process's threads, and tells what they stopped for.

use foldhash::HashMap;

use super::{
    Mark, Step,
    nest::{Nest, Open},
    pauses::Pauses,
    vocabulary::{MINOR, Phase, Role, SLICE},
};
use crate::{
    event::{DomainPause, Event, Name, Span},
    runtime::{CopiedStack, Output},
};

const WORD_BYTES: u64 = 8;
/// More in one step, or more domains, can only be read from a state that is not one.
const MOST_COLLECTIONS: u64 = 64;
const MOST_DOMAINS: u32 = 4096;
const MOST_IDLE_THREADS: usize = 1024;
/// A pause with more collections has a thread that will never resume.
const MOST_IN_A_PAUSE: usize = 1 << 12;

#[derive(Default)]
struct Thread {
    nest: Nest,
    domain: u32,
    /// Within its present stop.
    waited_ns: u64,
    /// `None` if it was thinned out.
    trigger: Option<CopiedStack>,
    collections: u64,
    /// What no remark has told yet: minor and promoted words, and how many cycles have ended.
    untold_words: [u64; 2],
    untold_cycles: u64,
}

#[derive(Default)]
pub struct Tracker {
    counts_minors_by_domain: bool,
    threads: HashMap<u32, Thread>,
    names: HashMap<&'static str, Name>,
    totals: Totals,
    pauses: Pauses,
}

/// The runtime's own, as last read.
#[derive(Default)]
struct Totals {
    minors: Option<u64>,
    cycles: Option<u64>,
    /// By domain.
    words: HashMap<u32, [u64; 3]>,
}

/// Readings may arrive out of order, so only a new highest one counts.
fn rise(known: &mut Option<u64>, reading: Option<u64>) -> u64 {
    let rise = known.zip(reading).map_or(0, |(known, reading)| reading.saturating_sub(known));
    *known = reading.max(*known);
    rise.min(MOST_COLLECTIONS)
}

fn slice_remark(sweep: u64, mark: u64) -> String {
    format!("Major slice: {} work, {sweep} sweep, {mark} mark", sweep.saturating_add(mark))
}

impl Tracker {
    pub fn new(counts_minors_by_domain: bool) -> Self {
        Self { counts_minors_by_domain, ..Self::default() }
    }

    pub fn add(&mut self, mark: &Mark, stack: Option<CopiedStack>, output: &mut Output) {
        let now = &self.pauses.now;
        if now.minors.len() + now.cycles.len() + now.compactions.len() > MOST_IN_A_PAUSE {
            self.flush(output);
        }
        if self.threads.len() > MOST_IDLE_THREADS && !self.threads.contains_key(&mark.thread) {
            self.threads.retain(|_, thread| !thread.nest.open.is_empty());
        }
        let Self { threads, totals, pauses, names, .. } = self;
        let thread = threads.entry(mark.thread).or_default();
        match mark.step {
            Step::Begin(phase) if phase.role == Role::NotGc || mark.domain >= MOST_DOMAINS => {}
            Step::Begin(phase) => {
                if thread.nest.is_stale(phase) {
                    std::mem::take(thread).abandon(pauses, output);
                }
                thread.nest.mind_gap(mark.window);
                // The stop that this lies in began unseen.
                if !phase.role.is_always_seen() && !thread.nest.is_in(Role::stops) {
                    return;
                }
                thread.domain = mark.domain;
                thread.read_totals(phase, mark, totals, pauses);
                if phase.role.leads() && (self.counts_minors_by_domain || totals.minors.is_none()) {
                    (totals.minors, totals.cycles) = (mark.minors, mark.cycles);
                }
                thread.begin(phase, mark, stack, pauses);
                thread.nest.begin(
                    phase,
                    names.entry(phase.name).or_insert_with(|| phase.name.into()).clone(),
                    mark,
                );
            }
            Step::End(phase) if thread.nest.open.iter().any(|open| open.phase == phase) => {
                thread.read_totals(phase, mark, totals, pauses);
                match thread.nest.end(phase, mark) {
                    Some(open) => thread.ended(&open, mark, pauses, output),
                    None if phase.role.is_always_seen() => std::mem::take(thread).abandon(pauses, output),
                    None => {}
                }
            }
            Step::End(_) => {}
            Step::SliceDone { sweep, mark: marked } => {
                thread.nest.remark_on_slice(mark.window, slice_remark(sweep, marked))
            }
        }
    }

    pub fn flush(&mut self, output: &mut Output) {
        self.threads.drain().for_each(|(_, thread)| thread.abandon(&mut self.pauses, output));
        (self.totals.minors, self.totals.cycles) = (None, None);
    }
}

impl Thread {
    fn abandon(self, pauses: &mut Pauses, output: &mut Output) {
        if self.nest.is_in(Role::stops) {
            pauses.thread_lost(output);
        }
    }

    fn read_totals(&mut self, phase: Phase, mark: &Mark, totals: &mut Totals, pauses: &mut Pauses) {
        if let Some(words) = mark.words.filter(|_| phase.role.stops() || self.nest.is_in(Role::stops)) {
            let before = totals.words.insert(self.domain, words).unwrap_or(words);
            // A domain that takes the place of another counts from zero.
            let before = if words[0] < before[0] { [0; 3] } else { before };
            let more = [0, 1, 2].map(|index| words[index].saturating_sub(before[index]));
            for (sum, more) in
                pauses.now.words.iter_mut().zip(more).chain(self.untold_words.iter_mut().zip(more))
            {
                *sum = sum.saturating_add(more);
            }
        }
        if !phase.role.is_always_seen() || !self.nest.is_in(Role::leads) {
            return;
        }
        // These phases empty the minor heaps before all else. In any other, the heaps have just been emptied.
        let innermost = self.nest.open.iter().rfind(|open| open.phase.role.is_always_seen());
        let start_ns = innermost
            .filter(|open| matches!(open.phase.role, Role::Lead | Role::Cycle))
            .map_or(mark.time_ns, |open| open.start_ns);
        let (minors, cycles) = (rise(&mut totals.minors, mark.minors), rise(&mut totals.cycles, mark.cycles));
        let starts = [start_ns].into_iter().chain(std::iter::repeat(mark.time_ns));
        pauses
            .now
            .minors
            .extend(starts.take(minors as usize).map(|start_ns| Span::between(start_ns, mark.time_ns)));
        pauses.now.cycles.extend((0..cycles).map(|_| mark.time_ns));
        self.collections += minors + cycles;
        self.untold_cycles += cycles;
    }

    fn begin(&mut self, phase: Phase, mark: &Mark, stack: Option<CopiedStack>, pauses: &mut Pauses) {
        if phase.role.stops() && !self.nest.is_in(Role::stops) {
            pauses.thread_stopped(mark.thread);
            self.waited_ns = 0;
            let explicit = self.nest.open.last().map_or(phase, |open| open.phase);
            if let Some(function) = explicit.name.strip_prefix("explicit/gc_") {
                pauses.now.cause = Some(format!("Gc.{function}").into());
            }
        }
        if self.is_outermost_lead(phase) {
            self.trigger = stack;
        }
        pauses.now.has_major_work |= phase.role.is_major();
    }

    /// For a phase that is not open itself. In OCaml 4 a compaction may have no leader around it.
    fn is_outermost_lead(&self, phase: Phase) -> bool {
        let is_alone = phase.role == Role::Compaction && self.nest.open.is_empty();
        is_alone || phase.role.leads() && !self.nest.is_in(Role::leads)
    }

    fn ended(&mut self, open: &Open, mark: &Mark, pauses: &mut Pauses, output: &mut Output) {
        let (phase, span) = (open.phase, Span::between(open.start_ns, mark.time_ns));
        // Every domain goes through a cycle's end or a compaction, and its leader counts it.
        let counts = self.nest.is_in(Role::leads) || self.is_outermost_lead(phase);
        match phase.role {
            Role::Wait => self.waited_ns += span.duration_ns,
            Role::Cycle if counts => {
                pauses.now.cycles.push(mark.time_ns);
                self.collections += 1;
                self.untold_cycles += 1;
            }
            Role::Compaction if counts => {
                pauses.now.compactions.push(span);
                self.collections += 1;
            }
            _ => {}
        }
        self.make_remarks(open, mark);
        if self.is_outermost_lead(phase) {
            let (trigger, count) = (self.trigger.take(), std::mem::take(&mut self.collections));
            pauses.now.triggers.extend(trigger.filter(|_| count > 0).map(|stack| (stack, count)));
        }
        let was_armed = open.window != 0 && open.window == mark.window;
        if self.nest.open.is_empty() {
            output.push(Event::Phases(self.nest.take_tree(mark.thread, self.domain, was_armed)));
        }
        if phase.role.stops() && !self.nest.is_in(Role::stops) {
            let waited_ns = was_armed.then_some(self.waited_ns);
            output.push(Event::DomainPause(DomainPause {
                domain: self.domain,
                thread: mark.thread,
                span,
                waited_ns,
            }));
            pauses.thread_resumed(span, output);
        }
    }

    /// Where the minor collection was not seen as a phase, the stop around it gets its remark.
    fn make_remarks(&mut self, open: &Open, mark: &Mark) {
        if open.phase.name == MINOR || open.phase.role.stops() && self.untold_words != [0; 2] {
            let [used, promoted] =
                std::mem::take(&mut self.untold_words).map(|words| words.saturating_mul(WORD_BYTES));
            let (live, kilobytes) =
                (100.0 * promoted as f64 / used.max(1) as f64, used.saturating_add(512) / 1024);
            // Domains share the remembered set, so an idle one promotes the others' objects.
            let heap = match promoted > used {
                true => format!("{kilobytes} KB used"),
                false => format!("{live:.0}% of {kilobytes} KB live"),
            };
            let domain = self.domain;
            self.nest.remark(
                open,
                format!("Minor collection of domain {domain} completed: {heap}, promoted {promoted} bytes"),
            );
        }
        // In OCaml 4 a slice that starts a cycle, or has nothing to do, sets itself no work.
        if open.phase.name == SLICE && open.phase.role.leads() && open.window == mark.window {
            self.nest.remark_on_slice(mark.window, slice_remark(0, 0));
        }
        if open.phase.role.is_always_seen() {
            for later in (0..std::mem::take(&mut self.untold_cycles)).rev() {
                let number = mark.cycle_number.saturating_sub(later);
                self.nest.remark(open, format!("GC cycle {number} completed (heap cycled)"));
            }
        }
    }
}
