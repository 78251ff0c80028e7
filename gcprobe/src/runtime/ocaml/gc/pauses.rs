//! Merges the stops of a process's threads into pauses, and shares their time out among collections.

use crate::{
    event::{Collection, Event, Name, Pause, Purpose, Span},
    runtime::{CopiedStack, Output},
};

/// What has happened since the first of the threads that now stand still stopped.
#[derive(Default)]
pub struct Happenings {
    pub minors: Vec<Span>,
    /// When each ended.
    pub cycles: Vec<u64>,
    pub compactions: Vec<Span>,
    pub has_major_work: bool,
    pub cause: Option<Name>,
    /// With the number of collections that each set off.
    pub triggers: Vec<(CopiedStack, u64)>,
    /// Minor, promoted and major.
    pub words: [u64; 3],
    pub thread: u32,
}

#[derive(Default)]
pub struct Pauses {
    pub now: Happenings,
    stopped_threads: usize,
    /// As far as threads have resumed; `None` until one has.
    span: Option<Span>,
    last_end_ns: u64,
    /// `None` until a cycle is seen to end.
    cycle_start_ns: Option<u64>,
    cycle_paused_ns: u64,
}

impl Pauses {
    pub fn thread_stopped(&mut self, thread: u32) {
        if self.stopped_threads == 0 {
            self.now.thread = thread;
        }
        self.stopped_threads += 1;
    }

    pub fn thread_resumed(&mut self, stop: Span, output: &mut Output) {
        let known = self.span.unwrap_or(stop);
        self.span = Some(Span::between(known.start_ns.min(stop.start_ns), known.end_ns().max(stop.end_ns())));
        self.thread_lost(output);
    }

    /// Nobody knows when its stop ended, so that counts for nothing.
    pub fn thread_lost(&mut self, output: &mut Output) {
        self.stopped_threads = self.stopped_threads.saturating_sub(1);
        if self.stopped_threads == 0 {
            self.finish(output);
        }
    }

    fn finish(&mut self, output: &mut Output) {
        let now = std::mem::take(&mut self.now);
        let Some(span) = self.span.take() else { return };
        // Hits of different CPUs may pass each other on their way.
        let span = Span::between(span.start_ns.max(self.last_end_ns), span.end_ns());
        self.last_end_ns = span.end_ns();
        let kind = match (now.compactions.is_empty(), now.minors.is_empty(), now.has_major_work) {
            (false, ..) => "compaction",
            (_, false, true) => "minor and major",
            (_, true, true) => "major",
            (_, false, false) => "minor",
            (_, true, false) => "rendezvous",
        };
        let (cause, thread) = (now.cause.clone(), now.thread);
        output.push(Event::Pause(Pause { kind: kind.into(), cause, span, thread, ..Pause::default() }));
        self.share_out(&now, span, output);

        let [minor, promoted, major] = now.words;
        for (name, amount) in [("minor words", minor), ("promoted words", promoted), ("major words", major)] {
            if amount > 0 || !now.minors.is_empty() {
                output.push(Event::Counted { name: name.into(), amount, time_ns: span.end_ns() });
            }
        }
        for (stack, count) in now.triggers {
            output.walk(stack, Purpose::Trigger { pause_ns: Some(span.start_ns) }, count as f64);
        }
    }

    fn share_out(&mut self, now: &Happenings, pause: Span, output: &mut Output) {
        let mut collected = |kind: &str, span, paused_ns, concurrent| {
            let (kind, cause) = (kind.into(), now.cause.clone());
            output.push(Event::Collection(Collection {
                kind,
                cause,
                span,
                paused_ns,
                concurrent,
                heap: None,
            }));
        };
        let minors = now.minors.iter().map(|span| ("minor", *span));
        let parts: Vec<_> = minors.chain(now.compactions.iter().map(|span| ("compaction", *span))).collect();
        let mut rest_ns =
            parts.iter().fold(pause.duration_ns, |ns, (_, span)| ns.saturating_sub(span.duration_ns));
        // The rest is the major cycle's, unless it is only other domains finishing the same collections.
        for (index, &(kind, span)) in parts.iter().enumerate() {
            let more_ns = if now.has_major_work { 0 } else { rest_ns / (parts.len() - index) as u64 };
            rest_ns -= more_ns;
            collected(kind, span, span.duration_ns + more_ns, false);
        }
        self.cycle_paused_ns += rest_ns;
        for (index, &end_ns) in now.cycles.iter().enumerate() {
            let paused_ns = self.cycle_paused_ns / (now.cycles.len() - index) as u64;
            self.cycle_paused_ns -= paused_ns;
            let start_ns = self.cycle_start_ns.replace(end_ns);
            let span = Span::between(start_ns.unwrap_or(pause.start_ns), end_ns);
            collected("major", span, paused_ns, span.start_ns < pause.start_ns);
        }
    }
}
