//! CPU samples.

use aya_ebpf::{macros::perf_event, programs::PerfEventContext};
use aya_log_ebpf::debug;
use gcprobe_common::{CONVINCING_LEAD, Sample, Site};

use crate::{
    kernel,
    maps::{CONTROL, METERS},
    registers_x86_64::Registers,
    stacks::{self, Occasion},
};

#[perf_event]
pub fn cpu_sample(context: PerfEventContext) -> u32 {
    let site = kernel::site_of_event(&context);
    let Some(meter) = METERS.get(site.slot.into()) else { return 0 };
    if is_own_overhead(site, Registers::at_trap(&context).ip) == Some(true) {
        return 0;
    }
    let (time_ns, weight) = (kernel::now_ns(), kernel::load(&meter.sample_weight_ns));
    if !stacks::copy(&Occasion { kind: Sample::OF_CPU, id: site.id, slot: site.slot, time_ns, weight }) {
        debug!(&context, "no room for a sample of slot {}", site.slot);
    }
    0
}

/// Restarting a timer at a context switch can take a virtual machine longer than the thread then runs, and
/// the timer counts that time. Such samples would all be charged to the call in which the thread had slept.
#[inline(always)]
fn is_own_overhead(site: Site, address: u64) -> Option<bool> {
    let control = CONTROL.get(0)?;
    let lead = kernel::load(&control.switch_in_lead);
    let is_elected = address == kernel::load(&control.switch_in_address);
    if !site.has(Site::SWITCHING) {
        return Some(is_elected && lead >= CONVINCING_LEAD);
    }
    if lead == 0 {
        kernel::store(&control.switch_in_address, address);
    }
    kernel::store(&control.switch_in_lead, if is_elected || lead == 0 { lead + 1 } else { lead - 1 });
    Some(true)
}
