//! One target's run: its profile, its recording and its part of the metrics.

use std::{
    fs,
    io::{BufWriter, Write},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;

use super::{
    Shared, locked, log,
    metrics::{Step, WatchMetrics},
    store::{DRAFT, RECORDING, REPORT, RunId},
};
use crate::{
    event::{Elapsed, Event, Identity, Measure, Name, ProcessKey},
    profile::{Listener, Probe, Profile},
    recording::Recorder,
    view::describe_runtime,
};

pub struct Run {
    pub id: RunId,
    pub watch: Name,
    pub metrics: Arc<WatchMetrics>,
    shared: Arc<Shared>,
    profile: Profile,
    /// `None` if it could not be started; the report and the metrics do without.
    recorder: Option<Recorder>,
    identity: Option<Identity>,
    elapsed: Elapsed,
    counts_objects: bool,
}

impl Run {
    pub fn start(shared: Arc<Shared>, watch: Name, metrics: Arc<WatchMetrics>, pid: i32) -> Self {
        let id = RunId::new(&watch, pid);
        locked(&shared.open_runs).insert(id.clone(), None);
        let (store, run, failures) = (shared.store.clone(), id.clone(), metrics.clone());
        let recorder = Recorder::start(move |tape| {
            let written = store.create(&run, RECORDING).and_then(|file| tape.write_to(file));
            // Said at once, as the run may go on for long.
            written.context("its recording ends early; make room in state_dir").inspect_err(|error| {
                failures.count_failure(Step::Write);
                log::error(&format!("run {run}: {error:#}"));
            })
        });
        let recorder = recorder.inspect_err(|error| {
            metrics.count_failure(Step::Write);
            log::error(&format!("run {id}: it has no recording; raise the limit on threads: {error}"));
        });
        let (profile, identity, elapsed, counts_objects) = Default::default();
        Self {
            recorder: recorder.ok(),
            id,
            watch,
            metrics,
            shared,
            profile,
            identity,
            elapsed,
            counts_objects,
        }
    }

    pub fn hear(&mut self, event: Event) {
        let runtime = self.identity.as_ref().map_or("native", |identity| &identity.runtime.name);
        self.metrics.hear(runtime, self.elapsed, self.counts_objects, &event);
        match &event {
            Event::Elapsed(elapsed) => self.elapsed = *elapsed,
            Event::Began { .. } => self.counts_objects = false,
            Event::Measuring(Measure::Objects) => self.counts_objects = true,
            Event::Identified(identity) => {
                self.identity = Some(identity.clone());
                locked(&self.shared.open_runs).insert(self.id.clone(), Some(self.describe()));
            }
            _ => {}
        }
        self.recorder.iter_mut().for_each(|recorder| recorder.hear(ProcessKey(0), &event));
        self.profile.add(ProcessKey(0), event);
    }

    pub fn tick(&mut self) {
        self.recorder.as_mut().map(Recorder::tick);
    }

    pub fn describe(&self) -> String {
        let describe =
            |identity: &Identity| format!("{} ({})", identity.command, describe_runtime(&identity.runtime));
        self.identity.as_ref().map(describe).unwrap_or_default()
    }

    pub fn is_over(&self, longest: Duration, most_bytes: u64) -> bool {
        let recording = || fs::metadata(self.shared.store.path(&self.id, RECORDING));
        u128::from(self.elapsed.measured_ns) >= longest.as_nanos()
            || recording().is_ok_and(|recording| recording.len() > most_bytes)
    }

    /// Waits for the disk.
    pub fn save(mut self) {
        if self.recorder.take().is_some_and(|recorder| Box::new(recorder).finish().is_err()) {
            let note = "The recording ends early, as it could not be written; make room in state_dir.";
            self.profile.add(ProcessKey(0), Event::Note(note.into()));
        }
        let written = self.write_report();
        locked(&self.shared.open_runs).remove(&self.id);
        match written {
            Ok(()) => {
                self.metrics.count_run();
                log::info(&format!("saved {}", self.shared.store.path(&self.id, REPORT).display()));
            }
            Err(error) => {
                self.metrics.count_failure(Step::Write);
                log::error(&format!(
                    "run {}: cannot write its report; make room in state_dir: {error}",
                    self.id
                ));
                let _ = fs::remove_file(self.shared.store.path(&self.id, DRAFT));
            }
        }
    }

    fn write_report(&self) -> std::io::Result<()> {
        let (store, report) =
            (&self.shared.store, self.profile.report(self.elapsed.measured_ns, Probe::from(self.elapsed)));
        let mut file = BufWriter::new(store.create(&self.id, DRAFT)?);
        serde_json::to_writer(&mut file, &report)?;
        writeln!(file).and_then(|()| file.flush())?;
        fs::rename(store.path(&self.id, DRAFT), store.path(&self.id, REPORT))
    }
}
