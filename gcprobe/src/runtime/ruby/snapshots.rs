//! `GC.stat` and `GC.latest_gc_info`, as a listener inside Ruby would have found them at an event.

use gcprobe_common::Plan;

use super::{
    calls::{Calls, LATEST_INFO, STAT},
    cycles::Flags,
    objspace::Objspace,
};
use crate::{
    event::{Event, Moment, Snapshot},
    runtime::{Copies, Observation, Subject, usage::UsageLog},
};

/// From 3.3, Ruby adds to these between telling of the end of marking and changing its mode.
const LATE_AT_END_OF_MARKING: [&str; 2] = ["time", "marking_time"];

pub struct Snapshots {
    wanted: Vec<Moment>,
    usage: Option<UsageLog>,
    /// As marking last began or went on.
    before_marking: Copies,
}

impl Snapshots {
    pub fn new(Subject { process, wishes, .. }: &Subject) -> Self {
        let usage = wishes.usage.then(|| UsageLog::new(process.clone()));
        Self { wanted: wishes.snapshots.clone(), usage, before_marking: Copies::default() }
    }

    pub fn wants(&self, moment: Moment) -> bool {
        self.wanted.contains(&moment)
    }

    /// Adds what they need to the plan of the watchpoint.
    pub fn extend(&self, plan: Plan, objspace: &Objspace) -> Plan {
        if self.wanted.is_empty() { plan } else { Plan { blocks: objspace.blocks, ..plan } }
    }

    pub fn tick(&mut self) {
        self.usage.iter_mut().for_each(UsageLog::read);
    }

    /// Ruby tells of each event just before it changes the mode, so `flags` are those before the hit.
    pub fn take(
        &mut self,
        moment: Moment,
        Observation { hit, copies, .. }: &Observation,
        flags: Option<Flags>,
        objspace: &Objspace,
        calls: &mut Calls,
    ) -> Option<Event> {
        if matches!(moment, Moment::Enter | Moment::Start) {
            self.before_marking.clone_from(copies);
        }
        self.wants(moment).then_some(())?;
        let [heap, collection] =
            [STAT, LATEST_INFO].map(|function| objspace.table(calls, function, copies, flags));
        let Some((mut heap, collection)) = heap.zip(collection) else { return Some(Event::Lost(1)) };
        if moment == Moment::EndMark
            && let Some(earlier) = objspace.table(calls, STAT, &self.before_marking, None)
        {
            let late =
                heap.iter_mut().zip(earlier).filter(|((key, _), _)| LATE_AT_END_OF_MARKING.contains(&&**key));
            late.for_each(|(entry, earlier)| *entry = earlier);
        }
        let (time_ns, usage) = (hit.time_ns, self.usage.as_mut().map(|log| log.at(hit.time_ns)));
        Some(Event::Snapshot(Snapshot { moment, time_ns, heap, collection, usage }))
    }
}
