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
}

impl Stream {
    pub fn new(profile: Profile, listeners: Vec<Box<dyn Listener>>) -> Self {
        Self { profile, listeners, processes: 0 }
    }

    pub fn add_process(&mut self, identity: Identity) -> ProcessKey {
        let key = ProcessKey(self.processes);
        self.processes += 1;
        self.add(key, Event::Identified(identity));
        key
    }

    pub fn add(&mut self, key: ProcessKey, event: Event) {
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
