//! The sums of one process, or of all.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use gcprobe_common::{MAX_STACK_PAGES, PAGE};

use super::{
    Totals,
    histogram::{Histogram, Summary},
    report::{Address, Allocator, Cpu, Gc, Line, Method, Named, OperationRow, Sections},
};
use crate::event::{Event, Location, Name, Operation, Place, Section, Stack};

#[derive(Default)]
pub struct Measurements {
    pub watched_ns: u64,
    by_address: bool,
    gc: Option<GcSums>,
    cpu: Option<CpuSums>,
    allocator: Option<AllocatorSums>,
}

impl Measurements {
    pub fn new(by_address: bool) -> Self {
        Self { by_address, ..Self::default() }
    }

    pub fn counts_addresses(&self) -> bool {
        self.by_address
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Watched { duration_ns } => self.watched_ns += duration_ns,
            Event::Measuring(Section::Gc) => drop(self.gc.get_or_insert_default()),
            Event::Measuring(Section::Alloc) => drop(self.allocator.get_or_insert_default()),
            Event::Measuring(Section::Cpu) => {
                let places = self.by_address.then(HashMap::new);
                self.cpu.get_or_insert_with(|| CpuSums { places, ..CpuSums::default() });
            }
            _ => {
                self.allocator.iter_mut().for_each(|sums| sums.add(event));
                self.gc.iter_mut().for_each(|sums| sums.add(event));
                self.cpu.iter_mut().for_each(|sums| sums.add(event));
            }
        }
    }

    pub fn totals(&self) -> Totals {
        Totals {
            samples: self.cpu.as_ref().map_or(0, |cpu| cpu.samples),
            pauses: self.gc.as_ref().map_or(0, |gc| gc.pauses.count),
            paused_ns: self.gc.as_ref().map_or(0, |gc| gc.pauses.sum_ns),
            calls: self
                .allocator
                .iter()
                .flat_map(|sums| sums.operations.values())
                .map(|sums| sums.calls)
                .sum(),
        }
    }

    pub fn sections(&self, gc_watched_ns: u64) -> Sections {
        let cpu_share = self
            .cpu
            .as_ref()
            .filter(|cpu| cpu.samples > 0)
            .map(|cpu| share(cpu.in_allocator_ns, cpu.weight_ns));
        Sections {
            gc: self.gc.as_ref().map(|sums| sums.section(gc_watched_ns)),
            cpu: self.cpu.as_ref().map(CpuSums::section),
            allocator: self.allocator.as_ref().map(|sums| sums.section(cpu_share)),
            allocations: None,
        }
    }

    pub fn notes(&self) -> Vec<String> {
        self.cpu.as_ref().map(CpuSums::notes).unwrap_or_default()
    }
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

#[derive(Default)]
struct GcSums {
    pauses: Histogram,
    causes: BTreeMap<(Name, Option<Name>), Histogram>,
    other_stops: BTreeMap<Name, Histogram>,
    kinds: BTreeMap<Name, Histogram>,
    phases: BTreeMap<Name, Histogram>,
}

impl GcSums {
    fn add(&mut self, event: &Event) {
        match event {
            Event::Pause { kind, cause, duration_ns } => {
                self.pauses.add(*duration_ns);
                self.causes.entry((kind.clone(), cause.clone())).or_default().add(*duration_ns);
            }
            Event::OtherStop { name, duration_ns } => {
                self.other_stops.entry(name.clone()).or_default().add(*duration_ns)
            }
            Event::Phase { name, duration_ns } => {
                self.phases.entry(name.clone()).or_default().add(*duration_ns)
            }
            Event::Collection { kind, paused_ns } => {
                self.kinds.entry(kind.clone()).or_default().add(*paused_ns)
            }
            _ => {}
        }
    }

    fn section(&self, watched_ns: u64) -> Gc {
        Gc {
            cycles: self.kinds.values().map(|kind| kind.count).sum(),
            pauses: self.pauses.summary(),
            paused_share: share(self.pauses.sum_ns, watched_ns),
            causes: longest_first(&self.causes, |(kind, cause)| match cause {
                Some(cause) => format!("{kind} ({cause})"),
                None => kind.to_string(),
            }),
            other_stops: longest_first(&self.other_stops, Name::to_string),
            kinds: longest_first(&self.kinds, Name::to_string),
            phases: longest_first(&self.phases, Name::to_string),
            triggers: None,
        }
    }
}

fn longest_first<Key>(rows: &BTreeMap<Key, Histogram>, name: impl Fn(&Key) -> String) -> Vec<Named> {
    let mut rows: Vec<Named> =
        rows.iter().map(|(key, row)| Named { name: name(key), summary: row.summary() }).collect();
    rows.sort_by_key(|row| Reverse(row.summary.sum_ns));
    rows
}

/// Samples are summed by the CPU time that each stands for, which changes when sampling is thinned.
#[derive(Default)]
struct CpuSums {
    samples: u64,
    weight_ns: u64,
    cut_ns: u64,
    in_allocator_ns: u64,
    used_ns: u64,
    methods: HashMap<Name, MethodSums>,
    places: Option<HashMap<(Place, Name), u64>>,
}

#[derive(Default)]
struct MethodSums {
    /// As the sampled function.
    own_ns: u64,
    own_ns_by_line: BTreeMap<Location, u64>,
    /// As any frame.
    total_ns: u64,
}

impl CpuSums {
    fn add(&mut self, event: &Event) {
        match event {
            Event::Samples { stack, count, weight_ns } => self.add_samples(stack, *count, *weight_ns),
            Event::CpuTime { duration_ns } => self.used_ns += duration_ns,
            _ => {}
        }
    }

    fn add_samples(&mut self, stack: &Stack, count: u64, weight_ns: u64) {
        let Some(leaf) = stack.frames.first() else { return };
        self.samples += count;
        self.weight_ns += weight_ns;
        self.cut_ns += weight_ns * u64::from(stack.cut);
        self.in_allocator_ns += weight_ns * u64::from(stack.in_allocator);
        let sampled = self.methods.entry(leaf.name.clone()).or_default();
        sampled.own_ns += weight_ns;
        if let Some(location) = &leaf.location {
            *sampled.own_ns_by_line.entry(location.clone()).or_default() += weight_ns;
        }
        for name in stack.frames.iter().map(|frame| &frame.name).collect::<HashSet<_>>() {
            self.methods.entry(name.clone()).or_default().total_ns += weight_ns;
        }
        if let Some(places) = &mut self.places {
            *places.entry((stack.place, leaf.name.clone())).or_default() += weight_ns;
        }
    }

    fn in_samples(&self, weight_ns: u64) -> u64 {
        (share(weight_ns, self.weight_ns) * self.samples as f64).round() as u64
    }

    fn method(&self, name: &Name, sums: &MethodSums) -> Method {
        let line = |(Location { file, line }, &own_ns): (&Location, &u64)| Line {
            file: file.clone(),
            line: *line,
            own: self.in_samples(own_ns),
        };
        let mut lines: Vec<Line> = sums.own_ns_by_line.iter().map(line).collect();
        lines.sort_by_key(|line| Reverse(line.own));
        Method {
            name: name.clone(),
            own: self.in_samples(sums.own_ns),
            total: self.in_samples(sums.total_ns),
            lines,
        }
    }

    fn section(&self) -> Cpu {
        let mut methods: Vec<Method> =
            self.methods.iter().map(|(name, sums)| self.method(name, sums)).collect();
        methods.sort_by_cached_key(|method| (Reverse((method.own, method.total)), method.name.clone()));
        let addresses = self.places.as_ref().map(|places| {
            let row = |((place, name), &weight_ns): (&(Place, Name), &u64)| Address {
                count: self.in_samples(weight_ns),
                bp: place.frame_base,
                ret: place.return_address,
                addr: place.address,
                name: name.clone(),
            };
            let mut rows: Vec<Address> = places.iter().map(row).collect();
            rows.sort_by_key(|row| (Reverse(row.count), row.addr, row.ret, row.bp));
            rows
        });
        Cpu { samples: self.samples, cut_stacks: self.in_samples(self.cut_ns), methods, addresses }
    }

    fn notes(&self) -> Vec<String> {
        const ENOUGH_TO_JUDGE_NS: u64 = 500_000_000;
        let mut notes = Vec::new();
        let (cut, covered) = (share(self.cut_ns, self.weight_ns), share(self.weight_ns, self.used_ns));
        if cut > 0.05 && self.in_samples(self.cut_ns) >= 5 {
            notes.push(format!(
                "{:.0}% of the stacks could not be walked to their root, so TOTAL is a lower bound; \
                 code without unwind tables needs frame pointers, and a stack of over {} KiB is cut.",
                100.0 * cut,
                MAX_STACK_PAGES * PAGE / 1024
            ));
        }
        if self.used_ns > ENOUGH_TO_JUDGE_NS && covered < 0.75 {
            notes.push(format!(
                "CPU samples stand for {:.0}% of the CPU time used, since a thread that runs for less than \
                 one sampling period is never sampled; raise --frequency.",
                100.0 * covered
            ));
        }
        notes
    }
}

#[derive(Default)]
struct AllocatorSums {
    names: BTreeSet<Name>,
    operations: BTreeMap<Operation, OperationSums>,
}

#[derive(Default)]
struct OperationSums {
    calls: u64,
    times: Histogram,
    sampled: bool,
    armed_ns: u64,
    out_of_ns: u64,
}

impl AllocatorSums {
    fn add(&mut self, event: &Event) {
        match *event {
            Event::Calls { operation, count } => self.operations.entry(operation).or_default().calls += count,
            Event::CallTime { operation, duration_ns } => {
                self.operations.entry(operation).or_default().times.add(duration_ns)
            }
            Event::Coverage { operation, exact, armed_ns, out_of_ns } => {
                let sums = self.operations.entry(operation).or_default();
                sums.sampled |= !exact;
                sums.armed_ns += armed_ns;
                sums.out_of_ns += out_of_ns;
            }
            Event::Allocator(ref name) => drop(self.names.insert(name.clone())),
            _ => {}
        }
    }

    fn section(&self, cpu_share: Option<f64>) -> Allocator {
        let row = |(operation, sums): (&Operation, &OperationSums)| {
            let times = sums.times.summary();
            OperationRow {
                name: operation.name(),
                exact: !sums.sampled,
                coverage: share(sums.armed_ns, sums.out_of_ns),
                timed: times.count,
                summary: Summary {
                    count: sums.calls,
                    sum_ns: times.sum_ns.filter(|_| times.count > 0),
                    ..times
                },
            }
        };
        let operations = self.operations.iter().filter(|(_, sums)| sums.calls > 0).map(row).collect();
        Allocator { names: self.names.iter().cloned().collect(), cpu_share, operations }
    }
}
