//! Hooks: a time stamp and the arguments, each time a thread passes.

use aya_ebpf::{macros::uprobe, programs::ProbeContext};
use aya_log_ebpf::debug;
use gcprobe_common::{HOLD_SIGNAL, Header, Hit, Site};

use crate::{
    kernel,
    maps::{self, METERS},
    registers_x86_64::Registers,
};

#[uprobe]
pub fn hook_hit(context: ProbeContext) -> u32 {
    let time_ns = kernel::now_ns();
    let site = kernel::site(&context);
    let Some(meter) = METERS.get(site.slot.into()) else { return 0 };
    if site.has(Site::HOLD) && kernel::load(&meter.may_hold) != 0 && kernel::is_main_thread() {
        // The thread takes the signal only when this program has ended.
        if kernel::signal_thread(HOLD_SIGNAL) {
            kernel::set_bits(&meter.held, 1);
            return 0;
        }
    }
    let args = Registers::at_trap(&context).args;
    let lost = kernel::load(&meter.lost_hits) as u32;
    let hit = Hit {
        header: Header { kind: Hit::KIND, id: site.id, slot: site.slot, detail: lost },
        time_ns,
        args,
        pointee: if site.has(Site::POINTEE) { kernel::user_word(args[0]) } else { 0 },
    };
    let flags = if site.has(Site::URGENT) { Some(maps::WAKE) } else { maps::admit(size_of::<Hit>(), true) };
    if !maps::publish(hit, flags) {
        kernel::add(&meter.lost_hits, 1);
        debug!(&context, "no room for a hit of hook {}", site.id);
    }
    0
}
