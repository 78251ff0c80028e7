//! What the graphical formats need beyond the sums: single pauses, phases and whole stacks.

mod chronicle;
mod counters;
mod latencies;
mod longest;
mod rates;
mod spread;
mod stacks;
mod tracks;

pub use chronicle::{History, Reading, Stop};
pub use latencies::Latencies;
pub use rates::Rate;
pub use spread::{Bin, Spread};
pub use stacks::{FlameBox, StackKind, Stacks, Unit};
pub use tracks::{Owner, Role, Slice};

use self::{chronicle::Chronicle, latencies::LatencySums, spread::SpreadSums};
use super::{Report, measurements::Measurements, sites::Sites};
use crate::event::{Event, ProcessKey, Purpose, StackSeen};

/// Higher than for sites, since a sample may strike on any line.
const MOST_CPU_NODES: usize = 500_000;

/// Times are from the start of the run.
pub struct Details {
    /// In the order of the report's processes.
    pub histories: Vec<History>,
    /// The end of the run, or of its last event.
    pub end_ns: u64,
    pub spread: Spread,
    pub latencies: Latencies,
    /// Those that were measured.
    pub stacks: Vec<Stacks>,
    /// What was left out to stay within the limits.
    pub notes: Vec<String>,
}

impl Details {
    pub fn stacks(&self, kind: StackKind) -> Option<&Stacks> {
        self.stacks.iter().find(|stacks| stacks.kind == kind)
    }
}

pub(super) struct DetailSums {
    chronicle: Chronicle,
    spread: SpreadSums,
    latencies: LatencySums,
    cpu: Sites,
}

impl DetailSums {
    pub fn new() -> Self {
        Self {
            chronicle: Chronicle::new(),
            spread: SpreadSums::default(),
            latencies: LatencySums::default(),
            cpu: Sites::up_to(MOST_CPU_NODES),
        }
    }

    pub fn add(&mut self, key: ProcessKey, event: &Event) {
        self.chronicle.add(key, event);
        self.latencies.add(key, event);
        match event {
            Event::Pause(pause) => self.spread.add(pause),
            Event::Stack(StackSeen { purpose: Purpose::Cpu, stack, weight, .. }) => {
                self.cpu.add_whole(stack, *weight)
            }
            _ => {}
        }
    }

    pub fn details(&self, report: &Report, whole: &Measurements, began_ns: u64) -> Details {
        let cpu = report.sections.cpu.as_ref().map(|cpu| (&self.cpu, Unit::Samples, cpu.samples));
        let allocations = report.sections.allocations.as_ref().and_then(|_| whole.allocations.stacks());
        let triggers = whole.triggers().map(|sites| (sites, Unit::Collections, sites.total.round() as u64));
        let sources =
            [(StackKind::Cpu, cpu), (StackKind::Alloc, allocations), (StackKind::Triggers, triggers)];
        let (mut stacks, mut notes) = (Vec::new(), self.chronicle.notes());
        for (kind, source) in sources {
            let Some((sites, unit, total)) = source else { continue };
            stacks.push(Stacks::new(kind, sites, unit, total));
            notes.extend(sites.tree.is_full().then(|| {
                format!(
                    "There were too many different {} stacks to keep, so later ones have only their innermost \
                     frames, under [cut]; profile a shorter time.",
                    kind.noun()
                )
            }));
        }
        let histories = self.chronicle.histories(&report.processes, began_ns);
        Details {
            end_ns: histories.iter().map(History::end_ns).fold(report.duration_ns, u64::max),
            spread: self.spread.finish(report, self.chronicle.has_every_pause().then_some(&histories)),
            latencies: self.latencies.finish(),
            histories,
            stacks,
            notes,
        }
    }
}
