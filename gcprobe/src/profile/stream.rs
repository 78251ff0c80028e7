//! Hands each event of a run to the profile, and to whatever else listens.

use anyhow::Result;

use super::Profile;
use crate::event::{Event, Identity, ProcessKey};

/// None of these may block, since the targets' records wait meanwhile.
pub trait Listener {
    fn hear(&mut self, key: ProcessKey, event: &Event);

    /// Called a few times a second. Says whether the run should go on.
    fn tick(&mut self) -> bool;

    /// This one may.
    fn finish(self: Box<Self>) -> Result<()>;
}

pub struct Stream {
    pub profile: Profile,
    listeners: Vec<Box<dyn Listener>>,
    processes: usize,
    diverted: Option<Vec<(ProcessKey, Event)>>,
}

impl Stream {
    pub fn new(profile: Profile, listeners: Vec<Box<dyn Listener>>) -> Self {
        Self { profile, listeners, processes: 0, diverted: None }
    }

    pub fn add_process(&mut self, identity: Identity) -> ProcessKey {
        let key = ProcessKey(self.processes);
        self.processes += 1;
        self.add(key, Event::Identified(identity));
        key
    }

    /// Has events wait for `take_diverted` from now on, and gives the notes so far.
    pub fn divert(&mut self) -> Vec<Event> {
        // The first key is also used for what concerns no process.
        (self.diverted, self.processes) = (Some(Vec::new()), 1);
        self.profile.notes.drain(..).map(Event::Note).collect()
    }

    pub fn take_diverted(&mut self) -> Vec<(ProcessKey, Event)> {
        self.diverted.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn add(&mut self, key: ProcessKey, event: Event) {
        if let Some(diverted) = &mut self.diverted {
            return diverted.push((key, event));
        }
        self.listeners.iter_mut().for_each(|listener| listener.hear(key, &event));
        self.profile.add(key, event);
    }

    pub fn add_all(&mut self, key: ProcessKey, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.add(key, event));
    }

    pub fn add_note(&mut self, note: String) {
        self.add(ProcessKey(0), Event::Note(note));
    }

    /// Says whether the run should go on.
    pub fn tick(&mut self) -> bool {
        self.listeners.iter_mut().fold(true, |all, listener| all & listener.tick())
    }

    /// Gives the profile even if a listener has failed.
    pub fn finish(self) -> (Profile, Result<()>) {
        let outcomes: Vec<_> = self.listeners.into_iter().map(Listener::finish).collect();
        (self.profile, outcomes.into_iter().collect())
    }
}
