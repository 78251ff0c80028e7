//! Pauses and cycles, from the changes of one byte.
//!
//! A cycle runs from the start of marking to the end of its lazy sweep, and does its work in many pauses.

use std::mem;

use crate::event::{Collection, Event, Interval, Moment, Name, Pause, Span};

/// Ruby also enters the collector just to find no work, and to run finalizers as it exits.
const NO_CYCLE: &str = "between cycles";
const PHASES: [&str; 3] = ["marking", "sweeping", "compacting"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flags(pub u8);

impl Flags {
    pub const MODE: u8 = 3;
    pub const MARKING: u8 = 1;
    pub const PAUSED: u8 = 1 << 5;
    const COMPACTS: u8 = 1 << 6;

    fn mode(self) -> u8 {
        self.0 & Self::MODE
    }

    pub fn is_paused(self) -> bool {
        self.0 & Self::PAUSED != 0
    }

    pub fn phase(self) -> Option<&'static str> {
        self.phase_index().map(|index| PHASES[index])
    }

    fn phase_index(self) -> Option<usize> {
        match self.mode() {
            0 => None,
            Self::MARKING => Some(0),
            _ => Some(if self.0 & Self::COMPACTS == 0 { 1 } else { 2 }),
        }
    }
}

/// As in `GC.latest_gc_info`.
#[derive(Clone, Default)]
pub struct Reason {
    pub gc_by: Option<Name>,
    pub major_by: Option<Name>,
}

/// The state just after a write.
#[derive(Clone, Copy)]
pub struct Write {
    pub flags: Flags,
    pub major_count: u64,
    pub time_ns: u64,
    pub thread: u32,
}

struct Cycle {
    /// `None` for one that was under way when watching began.
    start: Option<Write>,
    reason: Reason,
    is_major: bool,
    last_ns: u64,
    pauses: u64,
    paused_ns: u64,
}

struct OpenPause {
    start_ns: u64,
    /// The start and the length of each phase.
    phases: [Option<Span>; PHASES.len()],
}

#[derive(Default)]
pub struct Cycles {
    /// `None` after a gap.
    pub flags: Option<Flags>,
    written_ns: u64,
    cycle: Option<Cycle>,
    pause: Option<OpenPause>,
}

impl Cycle {
    fn label(&self) -> (Name, Option<Name>) {
        let Reason { gc_by, major_by } = &self.reason;
        let words: Vec<&str> =
            gc_by.iter().chain(major_by.iter().filter(|_| self.is_major)).map(|word| &**word).collect();
        (
            if self.is_major { "major" } else { "minor" }.into(),
            (!words.is_empty()).then(|| words.join(", ").into()),
        )
    }
}

impl Cycles {
    pub fn pause_start_ns(&self) -> Option<u64> {
        self.pause.as_ref().map(|pause| pause.start_ns)
    }

    /// Says which of Ruby's events the write was, if any.
    pub fn step(
        &mut self,
        write: Write,
        reason: impl FnOnce() -> Reason,
        events: &mut Vec<Event>,
    ) -> Option<Moment> {
        let (now, since_ns) = (write.flags, mem::replace(&mut self.written_ns, write.time_ns));
        let before = self.flags.replace(now).unwrap_or(now);
        if let Some((pause, index)) = self.pause.as_mut().zip(before.phase_index()) {
            let phase = pause.phases[index].get_or_insert(Span { start_ns: since_ns, duration_ns: 0 });
            phase.duration_ns += write.time_ns.saturating_sub(since_ns);
        }
        let moment = match (before.is_paused(), now.is_paused(), before.mode(), now.mode()) {
            (false, true, from, to) if from == to => Some(Moment::Enter),
            (true, false, ..) => Some(Moment::Exit),
            (_, true, 0, Flags::MARKING) => Some(Moment::Start),
            (_, true, Flags::MARKING, 2) => Some(Moment::EndMark),
            (_, true, 2.., 0) => Some(Moment::EndSweep),
            _ => None,
        };
        if moment == Some(Moment::Start) || self.cycle.is_none() && now.mode() != 0 {
            self.end_cycle(events);
            let (start, reason) = ((moment == Some(Moment::Start)).then_some(write), reason());
            let is_major = reason.major_by.is_some();
            self.cycle =
                Some(Cycle { start, reason, is_major, last_ns: write.time_ns, pauses: 0, paused_ns: 0 });
        } else if let Some(cycle) = self.cycle.as_mut().filter(|_| before.mode() != 0) {
            cycle.last_ns = write.time_ns;
            // A reason for a major collection is not enough where those are turned off.
            cycle.is_major =
                cycle.start.map_or(cycle.is_major, |start| start.major_count != write.major_count);
        }
        match moment {
            Some(Moment::Enter) => {
                self.pause = Some(OpenPause { start_ns: write.time_ns, phases: Default::default() })
            }
            Some(Moment::Exit) => self.end_pause(write, events),
            _ => {}
        }
        if now.mode() == 0 && !now.is_paused() {
            self.end_cycle(events);
        }
        moment
    }

    fn end_pause(&mut self, Write { time_ns, thread, .. }: Write, events: &mut Vec<Event>) {
        let Some(OpenPause { start_ns, phases }) = self.pause.take() else { return };
        let span = Span::between(start_ns, time_ns);
        let (kind, cause) = self.cycle.as_ref().map_or((NO_CYCLE.into(), None), Cycle::label);
        if let Some(cycle) = &mut self.cycle {
            (cycle.pauses, cycle.paused_ns, cycle.last_ns) =
                (cycle.pauses + 1, cycle.paused_ns + span.duration_ns, time_ns);
        }
        let phase = |(name, span): (&str, Option<Span>)| {
            Some(Event::Phase(Interval { name: name.into(), span: span?, thread }))
        };
        events.extend(PHASES.into_iter().zip(phases).filter_map(phase));
        events.push(Event::Pause(Pause { kind, cause, span, thread, ..Pause::default() }));
    }

    fn end_cycle(&mut self, events: &mut Vec<Event>) {
        let Some(cycle @ Cycle { start: Some(start), paused_ns, .. }) = self.cycle.take() else { return };
        let ((kind, cause), span) = (cycle.label(), Span::between(start.time_ns, cycle.last_ns));
        events.push(Event::Collection(Collection {
            kind,
            cause,
            span,
            paused_ns,
            concurrent: cycle.pauses > 1,
            heap: None,
        }));
    }

    /// Ruby counts a cycle as it starts, so an unfinished one counts here too.
    pub fn flush(&mut self, events: &mut Vec<Event>) {
        self.end_cycle(events);
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each write comes 10 ns after the one before, and the first is the state when watching began.
    fn run(writes: &[u8]) -> (Vec<&'static str>, Vec<Event>) {
        let (mut cycles, mut events) =
            (Cycles { flags: Some(Flags(writes[0])), ..Cycles::default() }, Vec::new());
        let step = |(&flags, index): (&u8, u64)| {
            let write = Write { flags: Flags(flags), major_count: 0, time_ns: 10 * index, thread: 1 };
            cycles.step(write, Reason::default, &mut events).map(Moment::name)
        };
        let moments = writes.iter().zip(0..).skip(1).filter_map(step).collect();
        cycles.flush(&mut events);
        (moments, events)
    }

    fn paused_ns(events: &[Event]) -> Vec<u64> {
        let paused =
            |event: &Event| if let Event::Collection(cycle) = event { Some(cycle.paused_ns) } else { None };
        events.iter().filter_map(paused).collect()
    }

    #[test]
    fn a_cycle_gathers_its_pauses() {
        let (moments, events) = run(&[0, 0x20, 0x21, 0x22, 0x22, 0x02, 0x0a, 0x22, 0x20, 0]);
        assert_eq!(moments, ["enter", "start", "end_mark", "exit", "enter", "end_sweep", "exit"]);
        assert_eq!(paused_ns(&events), [40 + 20]);
    }

    #[test]
    fn only_cycles_that_were_seen_to_start_count() {
        let (moments, events) = run(&[0x22, 0x02, 0x22, 0x20, 0, 0x20, 0x21, 0x01]);
        assert_eq!(moments, ["exit", "enter", "end_sweep", "exit", "enter", "start", "exit"]);
        assert_eq!(events.iter().filter(|event| matches!(event, Event::Pause(_))).count(), 2);
        assert_eq!(paused_ns(&events), [20]);
    }
}
