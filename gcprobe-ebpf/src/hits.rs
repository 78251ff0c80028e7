//! Hooks and watchpoints: a time stamp and what the plan reads, each time a thread passes.

use aya_ebpf::{
    macros::{perf_event, uprobe},
    programs::{PerfEventContext, ProbeContext},
};
use gcprobe_common::{HOLD_SIGNAL, Header, Hit, Meter, Plan, Sample, Site, StackRule};

use crate::{
    kernel,
    maps::{self, CONTROL, METERS, PLAN_TABLE},
    reads,
    stacks::{self, Occasion},
};

/// Where windows are this rare, only some hits may bring a stack, or stacks would take up all of a window.
const RARE_WINDOW_SCALE: u64 = 1000;
const HITS_PER_STACK: u64 = 4;

#[uprobe]
pub fn hook_hit(context: ProbeContext) -> u32 {
    observe(kernel::now_ns(), kernel::site(&context));
    0
}

#[perf_event]
pub fn watch_hit(context: PerfEventContext) -> u32 {
    observe(kernel::now_ns(), kernel::site_of_event(&context));
    0
}

#[inline(always)]
fn observe(time_ns: u64, site: Site) -> Option<()> {
    let meter = METERS.get(site.slot.into())?;
    let control = CONTROL.get(0)?;
    tell(time_ns, site, meter);
    let cost_ns = cost_since(time_ns, site);
    if site.has(Site::RATIONED) {
        kernel::add(&meter.rationed_spent_ns, cost_ns);
        maps::pay(&control.ration_credit, cost_ns, &maps::RATION_ALARMS);
    } else {
        kernel::add(&control.hooks_spent_ns, cost_ns);
        kernel::add(&meter.other_spent_ns, cost_ns);
    }
    None
}

#[inline(always)]
fn cost_since(time_ns: u64, site: Site) -> u64 {
    u64::from(site.price_ns) + kernel::work_since(time_ns)
}

#[inline(always)]
fn tell(time_ns: u64, site: Site, meter: &Meter) -> Option<()> {
    let (gaps, window_scale) = (kernel::load(&meter.window) as u32, kernel::load(&meter.window_scale));
    let window = if window_scale == 0 { 0 } else { gaps.wrapping_add(1) };
    let scale = if site.has(Site::RATIONED) { Some(window_scale).filter(|&scale| scale != 0)? } else { 0 };
    let holds = site.has(Site::HOLD) || site.has(Site::PACED) && maps::is_half_full();
    // The thread takes the signal only when this program has ended.
    if holds
        && kernel::load(&meter.may_hold) != 0
        && kernel::is_main_thread()
        && kernel::signal_thread(HOLD_SIGNAL)
    {
        kernel::set_bits(&meter.held, site.flags.into());
        if site.has(Site::HOLD) {
            return None;
        }
    }
    // SAFETY: threads that race for `previous` at worst take or pass over one stack.
    let plan = unsafe { &mut *PLAN_TABLE.get_ptr_mut(site.extent.into())? };
    let lost = kernel::load(&meter.lost_hits) as u32;
    let mut hit = Hit {
        header: Header { kind: Hit::KIND, id: site.id, slot: site.slot, detail: lost },
        time_ns,
        thread: kernel::visible_thread(),
        window,
        scale,
        cost_ns: 0,
        values: Default::default(),
    };
    reads::values(plan, &mut hit.values);
    copy_stack(meter, plan, &hit);
    // Without its blocks a hit is still worth having; user space sees that they are missing.
    if !reads::copy_blocks(plan, time_ns) {
        kernel::add(&meter.lost_samples, 1);
    }
    if scale != 0 {
        hit.cost_ns = cost_since(time_ns, site);
    }
    let flags =
        if site.has(Site::URGENT) { Some(maps::WAKE) } else { maps::admit(size_of::<Hit>(), scale == 0) };
    if !maps::publish(hit, flags) {
        // Losing a rationed hit is one more gap among its like, and must not cost a pause that is half seen.
        kernel::add(if scale == 0 { &meter.lost_hits } else { &meter.lost_samples }, 1);
        kernel::add(&meter.window, (scale != 0).into());
    }
    None
}

#[inline(always)]
fn copy_stack(meter: &Meter, plan: &mut Plan, hit: &Hit) {
    let rule = &plan.stack;
    let previous = core::mem::replace(&mut plan.previous, hit.values[0]);
    if hit.values[0] & rule.mask != rule.bits || rule.on_change != 0 && previous & rule.mask == rule.bits {
        return;
    }
    // A hit in a window is chosen by all that it stands for, or the windows would bring too few stacks.
    let own = reads::follow(&rule.weight);
    let times = (hit.scale / StackRule::PARTS).min(stacks::MOST_WEIGHT / HITS_PER_STACK / own.max(1)).max(1);
    let one_in = if times > RARE_WINDOW_SCALE { HITS_PER_STACK } else { 1 };
    if !kernel::random().is_multiple_of(one_in) {
        return;
    }
    let weight = stacks::thin(meter, rule.pool, own * times * one_in) / times;
    if weight != 0 {
        let Header { id, slot, .. } = hit.header;
        stacks::copy(&Occasion { kind: Sample::OF_HIT, id, slot, time_ns: hit.time_ns, weight });
    }
}
