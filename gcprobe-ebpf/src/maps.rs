//! The maps, and the rules for writing to the rings.

use core::sync::atomic::AtomicI64;

use aya_ebpf::{
    Global,
    bindings::{BPF_F_MMAPABLE, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    macros::map,
    maps::{Array, LruHashMap, RingBuf},
};
use gcprobe_common::{Config, Control, Meter, PLANS, Plan, SLOTS, ThreadCalls};

use crate::kernel;

#[unsafe(no_mangle)]
// SAFETY: `Config` is plain data; the loader writes the real value.
pub static CONFIG: Global<Config> = Global::new(unsafe { core::mem::zeroed() });

/// The loader sets the size.
#[map]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(4096, 0);

/// Rung when an account of the allocator's probes runs out.
#[map]
pub static ALARMS: RingBuf = RingBuf::with_byte_size(4096, 0);

/// The same for rationed hooks.
#[map]
pub static RATION_ALARMS: RingBuf = RingBuf::with_byte_size(4096, 0);

#[map]
pub static PLAN_TABLE: Array<Plan> = Array::with_max_entries(PLANS as u32, 0);

#[map]
pub static CONTROL: Array<Control> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
pub static METERS: Array<Meter> = Array::with_max_entries(SLOTS as u32, BPF_F_MMAPABLE);

/// The loader sets the size.
#[map]
pub static THREADS: LruHashMap<u32, ThreadCalls> = LruHashMap::with_max_entries(1, 0);

pub const WAKE: u64 = BPF_RB_FORCE_WAKEUP as u64;
const SILENT: u64 = BPF_RB_NO_WAKEUP as u64;

#[inline(always)]
pub fn pay(account: &AtomicI64, cost_ns: u64, alarms: &RingBuf) {
    if (0..cost_ns as i64).contains(&kernel::withdraw(account, cost_ns as i64)) {
        // A full ring has rung already.
        let _ = alarms.output::<u64>(0, WAKE);
    }
}

/// The submit flags for a record of `size` bytes, or `None` if it must not be written.
///
/// Waking the reader costs the target an interrupt, so it happens only as the ring passes a quarter.
/// The last quarter is kept for `essential` records, so that a flood of calls cannot crowd out a pause.
#[inline(always)]
pub fn admit(size: usize, essential: bool) -> Option<u64> {
    let quarter = CONFIG.load().ring_bytes / 4;
    let before = EVENTS.query(BPF_RB_AVAIL_DATA.into());
    // The ring puts eight bytes before each record.
    let after = before + size as u64 + 8;
    if !essential && after > 3 * quarter {
        return None;
    }
    Some(if before < quarter && after >= quarter { WAKE } else { SILENT })
}

#[inline(always)]
pub fn is_half_full() -> bool {
    EVENTS.query(BPF_RB_AVAIL_DATA.into()) > CONFIG.load().ring_bytes / 2
}

/// Writes a small record, and says whether there was room.
#[inline(always)]
pub fn publish<T: 'static>(record: T, flags: Option<u64>) -> bool {
    let Some(flags) = flags else { return false };
    let Some(mut entry) = EVENTS.reserve::<T>(0) else { return false };
    entry.write(record);
    entry.submit(flags);
    true
}
