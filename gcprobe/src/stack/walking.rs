//! Gets a process's walker from its runtime, once that has started.

use std::sync::Arc;

use gcprobe_common::Sample;

use crate::{
    event::Event,
    runtime::{Runtime, Walker},
    target::{Process, monotonic_ns},
};

pub struct Walking {
    process: Arc<Process>,
    state: State,
}

enum State {
    Waiting { tried_ns: u64 },
    Ready(Box<dyn Walker>),
    Impossible,
}

impl Walking {
    pub fn new(process: Arc<Process>) -> Self {
        Self { process, state: State::Waiting { tried_ns: 0 } }
    }

    /// The walker, made ready for this sample.
    pub fn begin(
        &mut self,
        runtime: &dyn Runtime,
        bias: u64,
        sample: &Sample,
        events: &mut Vec<Event>,
    ) -> Option<&mut (dyn Walker + 'static)> {
        if matches!(self.state, State::Waiting { tried_ns } if tried_ns < sample.time_ns) {
            let tried_ns = monotonic_ns();
            self.state = match runtime.walker(&self.process, bias) {
                Ok(walker) => walker.map_or(State::Waiting { tried_ns }, State::Ready),
                Err(reason) => {
                    events.push(Event::Note(format!(
                        "Generated code is named from a perf map, without inlined methods or lines, and is \
                         walked only where it keeps frame pointers, since {reason:#}; try a newer gcprobe."
                    )));
                    State::Impossible
                }
            };
        }
        let State::Ready(walker) = &mut self.state else { return None };
        walker.begin(sample);
        Some(walker.as_mut())
    }

    pub fn is_impossible(&self) -> bool {
        matches!(self.state, State::Impossible)
    }
}
