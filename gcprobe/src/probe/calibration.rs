//! Measures what probes cost, and how much of that they read as part of a call, by probing gcprobe itself.

use std::{collections::VecDeque, hint::black_box, sync::atomic::Ordering::Relaxed, time::Instant};

use anyhow::{Context, Result, ensure};
use gcprobe_common::{Call, Site};

use super::{EventRing, Kernel, Links, Record, requirements, stubs_x86_64 as stubs};
use crate::{
    binary::{AddressSpace, Binaries},
    event::Operation,
    runtime::{Ending, TimedFunction},
    target::Process,
};

pub const CALIBRATION_SLOT: u16 = 0;

/// The machine's speed drifts, so only this many of the latest readings count.
const READINGS_KEPT: usize = 512;
const FINEST_RESOLUTION_NS: u64 = 32;

/// What the target pays for one probe.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prices {
    pub entry_ns: u64,
    pub return_ns: u64,
    /// On top of the entry, where the instruction is single-stepped.
    pub step_ns: u64,
}

impl Prices {
    pub fn hit_ns(&self, emulated: bool) -> u64 {
        if emulated { self.entry_ns } else { self.entry_ns + self.step_ns }
    }
}

pub struct Calibration {
    pub prices: Prices,
    /// Times below this cannot be told from zero.
    pub resolution_ns: u64,
    /// By [`way_of`].
    blanks: [Blank; 2],
    _probes: Links,
}

/// What the probes read for a function that does nothing.
struct Blank {
    stub: extern "C" fn(),
    readings: VecDeque<u64>,
    median_ns: u64,
    /// Since the last refresh.
    was_used: bool,
}

impl Blank {
    fn of(stub: extern "C" fn()) -> Self {
        Self { stub, readings: VecDeque::new(), median_ns: 0, was_used: false }
    }

    fn quartile(&self, which: usize) -> u64 {
        quantile(self.readings.iter().copied().collect(), which, 4)
    }
}

/// How its end was seen.
fn way_of(call: &Call) -> usize {
    (call.header.detail & Call::AT_RET != 0).into()
}

impl Calibration {
    pub fn measure(kernel: &Kernel, ring: &mut EventRing, binaries: &mut Binaries) -> Result<Self> {
        let probes = probe_stubs(kernel, binaries).context("cannot place a uprobe in gcprobe itself")?;
        kernel.meter(CALIBRATION_SLOT).recording.store(Operation::Malloc.bit(), Relaxed);
        let timed_ns = cost_of_calling(stubs::timed, 20);
        let at_ret_ns = cost_of_calling(stubs::timed_at_ret, 3);
        // Last, as a timed call from the same place would pass for its tail.
        let entry_ns = cost_of_calling(stubs::counted, 20);
        let prices = Prices {
            entry_ns,
            return_ns: timed_ns.saturating_sub(entry_ns),
            step_ns: at_ret_ns.saturating_sub(2 * entry_ns),
        };
        kernel.control().return_price_ns.store(prices.return_ns, Relaxed);
        let blanks = [Blank::of(stubs::timed), Blank::of(stubs::timed_at_ret)];
        let mut calibration = Self { prices, resolution_ns: 0, blanks, _probes: probes };
        ring.drain(|record| {
            if let Record::Call(call) = record {
                calibration.add_reading(call);
            }
        });
        calibration.blanks.iter_mut().for_each(|blank| blank.median_ns = blank.quartile(2));
        let [usual, at_ret] = &calibration.blanks;
        ensure!(!at_ret.readings.is_empty(), "uprobes do not fire on this kernel; please report it");
        // The target runs on another core and with other cache contents, which a tight loop here hides.
        let doubt_ns = (usual.quartile(3) - usual.quartile(1)).max(usual.median_ns / 8);
        calibration.resolution_ns = doubt_ns.next_power_of_two().max(FINEST_RESOLUTION_NS);
        Ok(calibration)
    }

    /// While calls are being timed: takes in the readings so far, and causes a few more.
    pub fn refresh(&mut self) {
        for blank in self.blanks.iter_mut().filter(|blank| blank.was_used) {
            (blank.median_ns, blank.was_used) = (blank.quartile(2), false);
            (0..32).for_each(|_| black_box(blank.stub)());
        }
    }

    /// Takes a record of [`CALIBRATION_SLOT`].
    pub fn add_reading(&mut self, call: &Call) {
        let readings = &mut self.blanks[way_of(call)].readings;
        readings.extend((call.header.detail & Call::TIMED != 0).then_some(call.elapsed_ns));
        if readings.len() > READINGS_KEPT {
            readings.pop_front();
        }
    }

    /// A call's own time.
    pub fn corrected_ns(&mut self, call: &Call) -> u64 {
        let blank = &mut self.blanks[way_of(call)];
        blank.was_used = true;
        let step_ns = if call.header.detail & Call::STEPPED != 0 { self.prices.step_ns } else { 0 };
        call.elapsed_ns.saturating_sub(blank.median_ns + step_ns)
    }
}

fn probe_stubs(kernel: &Kernel, binaries: &mut Binaries) -> Result<Links> {
    let own = Process::open(std::process::id() as i32)?;
    let space = AddressSpace::default().refreshed(&own, binaries)?;
    let region = space.region_at(stubs::timed as *const () as u64).context("its code is not mapped")?;
    let binary = region.binary.as_ref().context("its file cannot be read")?;
    let offset = |stub: extern "C" fn()| {
        stub as usize as u64 - region.mapping.range.start + region.mapping.file_offset
    };
    let function = |stub, operation, ending| TimedFunction {
        operation,
        offset: offset(stub),
        emulated: true,
        ending,
        extent: 0,
        size_arguments: 0,
        restart_after: None,
    };
    // gcprobe may be under a seccomp filter too.
    let usual = requirements::return_probes().map_or(Ending::Unseen, |()| Ending::ReturnProbe);
    let functions = [
        function(stubs::timed, Operation::Malloc, usual),
        function(stubs::counted, Operation::New, Ending::Unseen),
        function(
            stubs::timed_at_ret,
            Operation::Malloc,
            Ending::Instructions(vec![offset(stubs::timed_at_ret) + stubs::RET_OFFSET]),
        ),
    ];
    let mut links = Links::default();
    let common = Site { slot: CALIBRATION_SLOT, ..Site::default() };
    links.add_timed(kernel, own.pid(), binary, functions.iter(), common, &Prices::default())?;
    Ok(links)
}

fn cost_of_calling(stub: extern "C" fn(), calls: u32) -> u64 {
    typical_ns(15, || (0..calls).for_each(|_| black_box(stub)())) / u64::from(calls)
}

/// The time of `work` in its quicker rounds, since other processes and interrupts only ever add to it.
pub(super) fn typical_ns(rounds: usize, mut work: impl FnMut()) -> u64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_nanos() as u64
    };
    quantile((0..rounds).map(time).collect(), 1, 3)
}

/// The value that has `parts` in `whole` of the others below it.
pub(super) fn quantile(mut values: Vec<u64>, parts: usize, whole: usize) -> u64 {
    values.sort_unstable();
    values.get(values.len() * parts / whole).copied().unwrap_or(0)
}
