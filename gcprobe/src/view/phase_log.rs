//! `trace --format phases`: the debug log of OCaml's multicore runtime, for any runtime.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    io::Write,
};

use super::words::{bytes, printable};
use crate::{
    event::{Collection, Event, Interval, Measure, NestedPhase, Pause, ProcessKey, Span},
    profile::label,
};

/// Phases whose pause never comes are forgotten beyond this many.
const MOST_WAITING: usize = 4096;

#[derive(Default)]
pub struct PhaseLog {
    /// Processes that nest their phases themselves. For the others, each pause is an outermost phase.
    nesting: HashSet<ProcessKey>,
    waiting: HashMap<ProcessKey, Vec<Interval>>,
    last_speaker: Option<ProcessKey>,
}

impl PhaseLog {
    /// `pid` is given once there are several processes.
    pub fn write(&mut self, output: &mut Vec<u8>, key: ProcessKey, pid: Option<i32>, event: &Event) {
        let mut lines = Vec::new();
        let mut domain = 0;
        match event {
            Event::Measuring(Measure::NestedPhases) => drop(self.nesting.insert(key)),
            Event::Phases(tree) => (domain, lines) = (tree.domain.unwrap_or(0), lines_of(&tree.phases)),
            Event::Watched { .. } => drop(self.waiting.remove(&key)),
            _ if self.nesting.contains(&key) => {}
            Event::Phase(phase) => {
                let waiting = self.waiting.entry(key).or_default();
                waiting.extend((waiting.len() < MOST_WAITING).then(|| phase.clone()));
            }
            Event::Pause(pause) => {
                lines = lines_of(&nested(pause, self.waiting.remove(&key).unwrap_or_default()))
            }
            Event::Collection(Collection { kind, cause, heap, .. }) => {
                let heap = heap.map(|heap| format!(", heap {} -> {}", bytes(heap.before), bytes(heap.after)));
                lines.push(format!(
                    "Collection completed: {}{}",
                    label(kind, cause.as_ref()),
                    heap.unwrap_or_default()
                ));
            }
            _ => {}
        }
        // Writing to memory cannot fail.
        if let Some(pid) = pid.filter(|_| !lines.is_empty() && self.last_speaker.replace(key) != Some(key)) {
            let _ = writeln!(output, "# pid {pid}");
        }
        lines.iter().for_each(|line| drop(writeln!(output, "[{domain:02}] {}", printable(line))));
    }
}

fn lines_of(phases: &[NestedPhase]) -> Vec<String> {
    let (mut lines, mut open) = (Vec::new(), Vec::<&NestedPhase>::new());
    for next in phases.iter().map(Some).chain([None]) {
        while let Some(phase) = open.pop_if(|phase| next.is_none_or(|next| phase.depth >= next.depth)) {
            lines.push(format!("ev_end: {}", phase.name));
            lines.extend_from_slice(&phase.remarks);
        }
        lines.extend(next.map(|phase| format!("ev_begin: {}", phase.name)));
        open.extend(next);
    }
    lines
}

/// The pause and its parts, each named by the way to it.
fn nested(pause: &Pause, mut parts: Vec<Interval>) -> Vec<NestedPhase> {
    // Others ran beside the program.
    parts.retain(|part| {
        part.span.start_ns >= pause.span.start_ns && part.span.end_ns() <= pause.span.end_ns()
    });
    let stopping =
        pause.stopping_ns.map(|duration_ns| ("time to safepoint".into(), Span { duration_ns, ..pause.span }));
    let mut parts: Vec<_> =
        stopping.into_iter().chain(parts.into_iter().map(|part| (part.name, part.span))).collect();
    parts.sort_by_key(|(_, span)| (span.start_ns, Reverse(span.duration_ns)));
    let mut phases: Vec<NestedPhase> = Vec::new();
    let mut open: Vec<NestedPhase> = Vec::new();
    for (name, span) in [(pause.kind.clone(), pause.span)].into_iter().chain(parts) {
        let is_left = |outer: &mut NestedPhase| outer.depth > 0 && outer.span.end_ns() < span.end_ns();
        while open.pop_if(is_left).is_some() {}
        let way = open.last().map(|outer| format!("{}/", outer.name)).unwrap_or_default();
        let name = (way + &name.replace(' ', "_")).into();
        let phase = NestedPhase { name, depth: open.len() as u32, span, remarks: Vec::new() };
        phases.push(phase.clone());
        open.push(phase);
    }
    phases
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_holds_its_parts() {
        let part = |name: &str, start_ns, end_ns| {
            Event::Phase(Interval { name: name.into(), span: Span::between(start_ns, end_ns), thread: 1 })
        };
        let pause = Pause { kind: "full".into(), span: Span::between(0, 9), ..Pause::default() };
        let (mut log, mut output) = (PhaseLog::default(), Vec::new());
        for event in
            [part("roots", 1, 2), part("mark\x1b", 1, 5), part("lazy sweep", 5, 9), Event::Pause(pause)]
        {
            log.write(&mut output, ProcessKey(0), None, &event);
        }
        let expected = [
            "begin: full",
            "begin: full/mark\\u{1b}",
            "begin: full/mark\\u{1b}/roots",
            "end: full/mark\\u{1b}/roots",
            "end: full/mark\\u{1b}",
            "begin: full/lazy_sweep",
            "end: full/lazy_sweep",
            "end: full",
        ];
        assert_eq!(
            String::from_utf8(output).unwrap(),
            expected.map(|line| format!("[00] ev_{line}\n")).concat()
        );
    }
}
