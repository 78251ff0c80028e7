//! The figures for Prometheus. No label takes more than a fixed number of values for each watch.

use std::{collections::HashSet, sync::Mutex};

use anyhow::Result;
use prometheus::{
    CounterVec, Gauge, HistogramOpts, HistogramVec, IntGauge, Opts, Registry, TextEncoder, core::Collector,
};

use super::locked;
use crate::event::{CallSeen, Elapsed, Event, Measure, Name, Purpose, StackSeen};

/// Some runtimes' names for collections are read from the target.
const MOST_KINDS: usize = 24;
const LONGEST_KIND: usize = 40;
const PAUSE_BOUNDS: [f64; 16] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
const CALL_BOUNDS: [f64; 10] = [64e-9, 128e-9, 256e-9, 512e-9, 1e-6, 4e-6, 16e-6, 1e-4, 1e-3, 1e-2];

pub struct Metrics {
    registry: Registry,
    pub config_is_current: IntGauge,
    pub state_bytes: Gauge,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let metrics = Self {
            registry: Registry::new(),
            config_is_current: IntGauge::new(
                "gcprobe_config_last_reload_successful",
                "Whether the configuration that was last read is in force.",
            )?,
            state_bytes: Gauge::new(
                "gcprobe_state_bytes",
                "Size of the recordings and reports that are kept.",
            )?,
        };
        metrics.config_is_current.set(1);
        metrics.registry.register(Box::new(metrics.config_is_current.clone()))?;
        metrics.registry.register(Box::new(metrics.state_bytes.clone()))?;
        Ok(metrics)
    }

    pub fn add_watch(&self, name: &str) -> Result<WatchMetrics> {
        let watch = WatchMetrics::new(name)?;
        watch.collectors().try_for_each(|collector| self.registry.register(collector))?;
        Ok(watch)
    }

    pub fn remove_watch(&self, watch: &WatchMetrics) -> Result<()> {
        Ok(watch.collectors().try_for_each(|collector| self.registry.unregister(collector))?)
    }

    pub fn text(&self) -> Result<String> {
        Ok(TextEncoder::new().encode_to_string(&self.registry.gather())?)
    }
}

#[derive(Clone, Copy)]
pub enum Step {
    Attach,
    Write,
}

pub struct WatchMetrics {
    pub targets: IntGauge,
    pauses: HistogramVec,
    calls: HistogramVec,
    runs: CounterVec,
    failures: CounterVec,
    collections: CounterVec,
    watched: CounterVec,
    cpu: CounterVec,
    allocated: CounterVec,
    cost: CounterVec,
    lost: CounterVec,
    kinds: Mutex<HashSet<Name>>,
}

impl WatchMetrics {
    fn new(watch: &str) -> Result<Self> {
        let options =
            |name: &str, help| Opts::new(format!("gcprobe_{name}"), help).const_label("watch", watch);
        let counter = |name, labels: &[&str], help| CounterVec::new(options(name, help), labels);
        let histogram = |name, labels: &[&str], bounds: &[f64], help| {
            HistogramVec::new(HistogramOpts::from(options(name, help)).buckets(bounds.to_vec()), labels)
        };
        let metrics = Self {
            targets: IntGauge::with_opts(options("targets", "Processes that are watched now."))?,
            pauses: histogram(
                "gc_pause_seconds",
                &["runtime", "kind"],
                &PAUSE_BOUNDS,
                "Stops that GC caused.",
            )?,
            calls: histogram(
                "allocator_call_seconds",
                &["runtime", "operation"],
                &CALL_BOUNDS,
                "Allocator calls that were timed. They may be a sample, so the count is no call rate.",
            )?,
            runs: counter("runs_total", &[], "Runs that have ended and were saved.")?,
            failures: counter(
                "failures_total",
                &["step"],
                "Targets not probed in full, and files not written.",
            )?,
            collections: counter(
                "gc_collections_total",
                &["runtime", "kind"],
                "Collections that have ended.",
            )?,
            watched: counter("watched_seconds_total", &["runtime"], "Time watched, summed over targets.")?,
            cpu: counter("cpu_seconds_total", &["runtime", "part"], "CPU time, estimated from samples.")?,
            allocated: counter(
                "allocated_bytes_total",
                &["runtime"],
                "Bytes of a runtime's objects, estimated.",
            )?,
            cost: counter(
                "probe_cost_seconds_total",
                &["runtime"],
                "Time that probes took from targets, estimated.",
            )?,
            lost: counter("lost_events_total", &[], "Events that gcprobe could not keep up with.")?,
            kinds: Mutex::default(),
        };
        // Prometheus sees no increase in a series that it has not seen at zero.
        [&metrics.runs, &metrics.lost].into_iter().for_each(|counter| add(counter, &[], 0.0));
        ["attach", "write"].into_iter().for_each(|step| add(&metrics.failures, &[step], 0.0));
        Ok(metrics)
    }

    fn collectors(&self) -> impl Iterator<Item = Box<dyn Collector>> {
        fn boxed(collector: &(impl Collector + Clone + 'static)) -> Box<dyn Collector> {
            Box::new(collector.clone())
        }
        let Self { runs, failures, collections, watched, cpu, allocated, cost, lost, .. } = self;
        let counters = [runs, failures, collections, watched, cpu, allocated, cost, lost].map(boxed);
        counters.into_iter().chain([boxed(&self.targets), boxed(&self.pauses), boxed(&self.calls)])
    }

    pub fn count_run(&self) {
        add(&self.runs, &[], 1.0);
    }

    pub fn count_failure(&self, step: Step) {
        let step = match step {
            Step::Attach => "attach",
            Step::Write => "write",
        };
        add(&self.failures, &[step], 1.0);
    }

    fn kind<'a>(&self, kind: &'a Name) -> &'a str {
        let mut kinds = locked(&self.kinds);
        if kinds.len() < MOST_KINDS && kind.len() <= LONGEST_KIND {
            kinds.insert(kind.clone());
        }
        if kinds.contains(kind) { kind } else { "other" }
    }

    /// `before` is how far the event's run had come. Where it does not count objects, the heap's growth between
    /// pauses stands for them, as in the report's allocation rate.
    pub fn hear(&self, runtime: &str, before: Elapsed, counts_objects: bool, event: &Event) {
        match event {
            Event::Pause(pause) => {
                let labels = [runtime, self.kind(&pause.kind)];
                self.pauses.with_label_values(&labels).observe(seconds(pause.span.duration_ns));
                if !counts_objects && let Some((bytes, _)) = pause.heap.and_then(|heap| heap.growth) {
                    add(&self.allocated, &[runtime], bytes as f64);
                }
            }
            Event::Collection(one) => add(&self.collections, &[runtime, self.kind(&one.kind)], 1.0),
            Event::Call(CallSeen { operation, duration_ns: Some(ns), .. }) => {
                self.calls.with_label_values(&[runtime, operation.name()]).observe(seconds(*ns));
            }
            Event::Stack(StackSeen { purpose: Purpose::Cpu, stack, weight, .. }) => {
                let part = match (stack.in_collector, stack.in_allocator) {
                    (true, _) => "collector",
                    (false, true) => "allocator",
                    (false, false) => "program",
                };
                add(&self.cpu, &[runtime, part], weight / 1e9);
            }
            Event::Measuring(Measure::Objects) => add(&self.allocated, &[runtime], 0.0),
            Event::Allocated { bytes, .. } => add(&self.allocated, &[runtime], *bytes as f64),
            Event::Elapsed(now) => {
                add(&self.watched, &[runtime], seconds(now.measured_ns.saturating_sub(before.measured_ns)));
                add(&self.cost, &[runtime], seconds(now.cost_ns.saturating_sub(before.cost_ns)));
            }
            Event::Lost(count) => add(&self.lost, &[], *count as f64),
            _ => {}
        }
    }
}

fn add(counter: &CounterVec, labels: &[&str], amount: f64) {
    counter.with_label_values(labels).inc_by(amount);
}

fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Pause;

    #[test]
    fn a_target_cannot_make_series_without_end() {
        let metrics = Metrics::new().unwrap();
        let watch = metrics.add_watch("orders").unwrap();
        for number in 0..1000 {
            let pause = Pause { kind: format!("\"{number}\n").into(), ..Pause::default() };
            watch.hear("ruby", Elapsed::default(), false, &Event::Pause(pause));
        }
        let text = metrics.text().unwrap();
        assert_eq!(text.matches("gcprobe_gc_pause_seconds_count{").count(), MOST_KINDS + 1);
        assert!(text.contains(r#"_count{kind="other",runtime="ruby",watch="orders"} 976"#), "{text}");
        assert!(text.contains(r#"kind="\"7\n""#), "{text}");
    }
}
