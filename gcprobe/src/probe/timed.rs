//! The allocator probes of one process. Each operation is exact until it costs too much, then sampled.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use gcprobe_common::Site;

use super::{Kernel, Links, Prices, stragglers::Stragglers};
use crate::{
    event::{Event, Operation},
    runtime::Allocator,
    target::Process,
};

pub struct TimedProcess {
    kernel: Arc<Kernel>,
    process: Arc<Process>,
    slot: u16,
    prices: Prices,
    since: Instant,
    allocators: Vec<Arc<Allocator>>,
    operations: [OperationState; Operation::ALL.len()],
    /// A bit for each operation that some allocator here has, and for those that are sampled.
    present: u64,
    sampled: u64,
    burst: Option<Links>,
    stragglers: Stragglers,
}

#[derive(Default)]
struct OperationState {
    /// Its probes, while it is exact.
    links: Links,
    /// Calls were made before its probes were placed.
    late: bool,
    armed_since: Option<Instant>,
    armed: Duration,
    spent_ns: u64,
    /// Spending that fades with time.
    recent_ns: f64,
}

impl TimedProcess {
    pub fn new(kernel: Arc<Kernel>, process: Arc<Process>, slot: u16, prices: Prices) -> Self {
        Self {
            kernel,
            process,
            slot,
            prices,
            since: Instant::now(),
            allocators: Vec::new(),
            operations: Default::default(),
            present: 0,
            sampled: 0,
            burst: None,
            stragglers: Stragglers::default(),
        }
    }

    pub fn add(&mut self, allocators: Vec<Arc<Allocator>>, late: bool) -> io::Result<()> {
        let functions = allocators.iter().flat_map(|allocator| &allocator.functions);
        let offered = functions.fold(0, |bits, function| bits | function.operation.bit());
        let first = self.allocators.len();
        self.allocators.extend(allocators);
        // The usual hot ones last, so that they trap for the least time before the budget is watched.
        let (usual, rare) = Operation::ALL.split_at(Operation::Free as usize + 1);
        let order = rare.iter().chain(&usual[1..]).chain(&usual[..1]);
        let mut result = Ok(());
        for &operation in order.filter(|operation| offered & operation.bit() != 0) {
            let mut links = std::mem::take(&mut self.operations[operation as usize].links);
            let armed = self.link(&mut links, first, operation.bit() & !self.sampled, self.site(0));
            let state = &mut self.operations[operation as usize];
            state.links = links;
            state.late |= late || armed.is_err();
            result = result.and(armed);
        }
        if self.present == 0 {
            self.since = Instant::now();
        }
        self.present |= offered;
        self.start_recording(offered & !self.sampled);
        result
    }

    fn site(&self, flags: u8) -> Site {
        Site { slot: self.slot, flags, ..Site::default() }
    }

    /// Probes `operations` in the allocators from index `first` on.
    fn link(&self, links: &mut Links, first: usize, operations: u64, site: Site) -> io::Result<()> {
        self.allocators.iter().enumerate().skip(first).try_for_each(|(source, allocator)| {
            let common = Site { id: Site::id_of_source(source), ..site };
            let functions =
                allocator.functions.iter().filter(|function| operations & function.operation.bit() != 0);
            links.add_timed(
                &self.kernel,
                self.process.pid(),
                &allocator.binary,
                functions,
                common,
                &self.prices,
            )
        })
    }

    fn states(&mut self, operations: u64) -> impl Iterator<Item = &mut OperationState> {
        self.operations
            .iter_mut()
            .enumerate()
            .filter(move |(id, _)| operations >> id & 1 != 0)
            .map(|(_, state)| state)
    }

    fn start_recording(&mut self, operations: u64) {
        self.kernel.meter(self.slot).recording.fetch_or(operations, Relaxed);
        for state in self.states(operations) {
            state.armed_since.get_or_insert_with(Instant::now);
        }
    }

    fn stop_recording(&mut self, operations: u64) {
        self.kernel.meter(self.slot).recording.fetch_and(!operations, Relaxed);
        for state in self.states(operations) {
            state.armed += state.armed_since.take().map_or(Duration::ZERO, |since| since.elapsed());
        }
    }

    /// Reads the kernel's meters, and returns what was spent since the last reading.
    pub fn account(&mut self, elapsed: Duration) -> u64 {
        let fading = (-elapsed.as_secs_f64()).exp();
        let meters = &self.kernel.meter(self.slot).operations;
        let mut total_ns = 0;
        for (state, meter) in self.operations.iter_mut().zip(meters) {
            let new_ns = meter.spent_ns.load(Relaxed).saturating_sub(state.spent_ns);
            state.spent_ns += new_ns;
            state.recent_ns = state.recent_ns * fading + new_ns as f64;
            total_ns += new_ns;
        }
        self.stragglers.forget_finished(&self.kernel);
        total_ns
    }

    /// What each exact operation has cost of late.
    pub fn recent_costs(&self) -> impl Iterator<Item = (Operation, f64)> {
        let exact = Operation::ALL
            .into_iter()
            .filter(|operation| self.present & !self.sampled & operation.bit() != 0);
        exact.map(|operation| (operation, self.operations[operation as usize].recent_ns))
    }

    /// Operations that these call go with them, or their inner calls would be counted as the program's.
    pub fn demote(&mut self, mut operations: u64) {
        let meters = &self.kernel.meter(self.slot).operations;
        for _ in Operation::ALL {
            for outer in Operation::ALL {
                if operations & outer.bit() != 0 {
                    operations |= outer.may_call() | meters[outer as usize].inner.load(Relaxed);
                }
            }
        }
        operations &= self.present & !self.sampled;
        if operations == 0 {
            return;
        }
        tracing::debug!(pid = self.process.pid(), "operations {operations:#b} are now sampled");
        self.sampled |= operations;
        self.stop_recording(operations);
        self.stragglers.catch(&self.kernel, &self.process, self.slot, operations);
        self.states(operations).for_each(|state| state.links = Links::default());
    }

    pub fn wants_bursts(&self) -> bool {
        self.sampled != 0
    }

    pub fn start_burst(&mut self) {
        let mut links = Links::default();
        // This fails when the process has just ended.
        if self.link(&mut links, 0, self.sampled, self.site(Site::BURST)).is_ok() {
            self.start_recording(self.sampled);
            self.burst = Some(links);
        }
    }

    pub fn end_burst(&mut self) {
        if let Some(_links) = self.burst.take() {
            self.stop_recording(self.sampled);
            self.stragglers.catch(&self.kernel, &self.process, self.slot, self.sampled);
        }
    }

    pub fn sweep_children(&self) {
        let inert = Site { slot: Site::NO_SLOT, ..Site::default() };
        let _ = self.link(&mut Links::default(), 0, self.present & !self.sampled, inert);
    }

    /// Lifts the probes, and tells what they covered.
    pub fn finish(mut self) -> Vec<Event> {
        let out_of_ns = self.since.elapsed().as_nanos() as u64;
        self.stop_recording(self.present);
        let mut events = vec![Event::Lost(self.stragglers.lost)];
        for operation in Operation::ALL.into_iter().filter(|operation| self.present & operation.bit() != 0) {
            let state = &self.operations[operation as usize];
            let exact = self.sampled & operation.bit() == 0 && !state.late;
            let armed_ns = if exact { out_of_ns } else { out_of_ns.min(state.armed.as_nanos() as u64) };
            let dropped = self.kernel.meter(self.slot).operations[operation as usize].dropped.load(Relaxed);
            events.extend([
                Event::Coverage { operation, exact, armed_ns, out_of_ns },
                Event::MoreCalls { operation, count: dropped },
                Event::Lost(dropped),
            ]);
        }
        events
    }
}
