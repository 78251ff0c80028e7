//! Pause times as the sandmark benchmark suite counts them: each domain's pause on its own.

use std::collections::HashSet;

use serde::Serialize;

use crate::{
    event::{Event, ProcessKey},
    profile::histogram::Histogram,
};

const PARTS_PER_THOUSAND: [u64; 12] = [100, 200, 300, 400, 500, 600, 700, 800, 900, 950, 990, 999];

/// In nanoseconds. With no pauses all are zero, as in that suite.
#[derive(Serialize)]
pub struct Latencies {
    pub mean_latency: f64,
    pub max_latency: u64,
    pub distr_latency: [u64; PARTS_PER_THOUSAND.len()],
}

#[derive(Default)]
pub struct LatencySums {
    with_domains: HashSet<ProcessKey>,
    pauses: Histogram,
}

impl LatencySums {
    pub fn add(&mut self, key: ProcessKey, event: &Event) {
        match event {
            Event::DomainPause(pause) => {
                self.with_domains.insert(key);
                self.pauses.add(pause.span.duration_ns);
            }
            Event::Pause(pause) if !self.with_domains.contains(&key) => {
                self.pauses.add(pause.span.duration_ns)
            }
            _ => {}
        }
    }

    pub fn finish(&self) -> Latencies {
        let at = |parts_per_thousand: u64| self.pauses.quantile(1000 * parts_per_thousand).unwrap_or(0);
        Latencies {
            mean_latency: self.pauses.sum_ns as f64 / self.pauses.count.max(1) as f64,
            max_latency: at(1000),
            distr_latency: PARTS_PER_THOUSAND.map(at),
        }
    }
}
