//! The sums of CPU samples.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashSet};
use gcprobe_common::{MAX_STACK_PAGES, PAGE};

use super::{
    MOST_ROWS,
    memo::Memo,
    report::{Address, Cpu, Line, Method},
    row_name, share,
};
use crate::event::{Event, Location, Name, Place, Purpose, Stack, StackSeen};

/// Samples are summed by the CPU time that each stands for, which changes when sampling is thinned.
#[derive(Clone, Default)]
pub struct CpuSums {
    pub samples: u64,
    weight_ns: u64,
    cut_ns: u64,
    in_allocator_ns: u64,
    in_collector_ns: u64,
    used_ns: u64,
    methods: Vec<MethodSums>,
    /// In all methods.
    lines: usize,
    indices: HashMap<Name, usize>,
    /// The indices of a stack's methods, each once, and the sampled one first.
    stacks: Memo<Vec<usize>>,
    places: Option<HashMap<(Place, Name), u64>>,
}

#[derive(Clone, Default)]
struct MethodSums {
    /// As the sampled function.
    own_ns: u64,
    own_ns_by_line: BTreeMap<Location, u64>,
    /// As any frame.
    total_ns: u64,
}

impl CpuSums {
    pub fn new(by_address: bool) -> Self {
        Self { places: by_address.then(HashMap::default), ..Self::default() }
    }

    pub fn allocator_share(&self) -> Option<f64> {
        (self.samples > 0).then(|| share(self.in_allocator_ns, self.weight_ns))
    }

    pub fn collector_share(&self) -> Option<f64> {
        (self.samples > 0).then(|| share(self.in_collector_ns, self.weight_ns))
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Stack(StackSeen { purpose: Purpose::Cpu, stack, weight, .. }) => {
                self.add_sample(stack, *weight as u64)
            }
            Event::CpuTime { duration_ns } => self.used_ns += duration_ns,
            _ => {}
        }
    }

    fn add_sample(&mut self, stack: &Arc<Stack>, weight_ns: u64) {
        let Some(leaf) = stack.frames.first() else { return };
        self.samples += 1;
        self.in_collector_ns += weight_ns * u64::from(stack.in_collector);
        self.weight_ns += weight_ns;
        self.cut_ns += weight_ns * u64::from(stack.cut);
        self.in_allocator_ns += weight_ns * u64::from(stack.in_allocator);
        let indices = self.stacks.get(stack, || {
            let (mut seen, names) = (HashSet::default(), stack.frames.iter().map(|frame| &frame.name));
            let index = |name: &Name| {
                let next = self.indices.len();
                let name = row_name(name, next < MOST_ROWS || self.indices.contains_key(name));
                *self.indices.entry(name).or_insert(next)
            };
            names.map(index).filter(|&index| seen.insert(index)).collect()
        });
        self.methods.resize_with(self.indices.len(), MethodSums::default);
        let sampled = &mut self.methods[indices[0]];
        sampled.own_ns += weight_ns;
        if let Some(location) = &leaf.location {
            if let Some(own_ns) = sampled.own_ns_by_line.get_mut(location) {
                *own_ns += weight_ns;
            } else if self.lines < MOST_ROWS {
                sampled.own_ns_by_line.insert(location.clone(), weight_ns);
                self.lines += 1;
            }
        }
        indices.iter().for_each(|&index| self.methods[index].total_ns += weight_ns);
        if let Some(places) = &mut self.places {
            let has_room = places.len() < MOST_ROWS || places.contains_key(&(stack.place, leaf.name.clone()));
            let place = if has_room { stack.place } else { Place::default() };
            *places.entry((place, row_name(&leaf.name, has_room))).or_default() += weight_ns;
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

    pub fn section(&self) -> Cpu {
        let mut methods: Vec<Method> =
            self.indices.iter().map(|(name, &index)| self.method(name, &self.methods[index])).collect();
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
        Cpu {
            samples: self.samples,
            sampled_ns: self.weight_ns,
            cut_stacks: self.in_samples(self.cut_ns),
            methods,
            addresses,
        }
    }

    pub fn notes(&self) -> Vec<String> {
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
