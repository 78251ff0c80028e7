//! A runtime's probes in one process.

use std::{
    collections::HashSet,
    io,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use gcprobe_common::{Plan, Site};

use super::{Kernel, Links, Prices, perf, plans::PlanEntry};
use crate::{
    binary::Binary,
    runtime::{Hook, Watch},
    target::Process,
};

/// Hooks that are ready to be linked.
pub struct Batch {
    pid: i32,
    binary: Arc<Binary>,
    points: Vec<(u64, Site)>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    /// Returns come first, so that a call which is seen to begin is seen to end.
    pub(super) fn link(&self, kernel: &Kernel, links: &mut Links) -> io::Result<()> {
        [true, false].into_iter().try_for_each(|on_return| {
            let points = self.points.iter().copied().filter(|(_, site)| site.has(Site::RETURNS) == on_return);
            links.add(
                kernel,
                &kernel.programs.hook_hit,
                self.pid,
                &self.binary,
                &points.collect::<Vec<_>>(),
                on_return,
            )
        })
    }

    /// Opens and closes a probe that does nothing at each of its places.
    pub(super) fn sweep_children(&self, kernel: &Kernel) {
        let inert = Site { slot: Site::NO_SLOT, ..Site::default() };
        let points: Vec<_> = self.points.iter().map(|&(offset, _)| (offset, inert)).collect();
        // This fails when the process has just ended.
        let _ =
            Links::default().add(kernel, &kernel.programs.hook_hit, self.pid, &self.binary, &points, false);
    }
}

/// The probes stay for as long as this is held.
pub struct Hooks {
    kernel: Arc<Kernel>,
    process: Arc<Process>,
    slot: u16,
    prices: Prices,
    links: Links,
    linked: Vec<Batch>,
    watchpoints: Vec<OwnedFd>,
    plans: Vec<PlanEntry>,
}

impl Hooks {
    pub fn new(kernel: Arc<Kernel>, process: Arc<Process>, slot: u16, prices: Prices) -> Self {
        Self {
            kernel,
            process,
            slot,
            prices,
            links: Links::default(),
            linked: Vec::new(),
            watchpoints: Vec::new(),
            plans: Vec::new(),
        }
    }

    fn keep(&mut self, plan: &Plan) -> io::Result<u16> {
        let entry = self.kernel.plans.add(plan)?;
        let index = entry.index;
        self.plans.push(entry);
        Ok(index)
    }

    fn site(&mut self, id: u8, flags: u8, trap_ns: u64, plan: &Plan) -> io::Result<Site> {
        let price_ns = trap_ns.try_into().unwrap_or(u16::MAX);
        Ok(Site { slot: self.slot, id, flags, price_ns, extent: self.keep(plan)? })
    }

    /// Places the hooks, in their order, apart from the rationed ones, which it returns.
    pub fn add(&mut self, binary: &Arc<Binary>, hooks: &[(Hook, Plan)]) -> io::Result<Batch> {
        let mut points = Vec::new();
        for (hook, plan) in hooks {
            let is_return = hook.flags & Site::RETURNS != 0;
            let trap_ns =
                if is_return { self.prices.return_ns } else { self.prices.hit_ns(hook.is_emulated()) };
            points.push((hook.offset, self.site(hook.id, hook.flags, trap_ns, plan)?));
        }
        let (rationed, always) = points.into_iter().partition(|(_, site)| site.has(Site::RATIONED));
        let batch = |points| Batch { pid: self.process.pid(), binary: binary.clone(), points };
        let (always, rationed) = (batch(always), batch(rationed));
        always.link(&self.kernel, &mut self.links)?;
        self.linked.extend(Some(always).filter(|batch| !batch.is_empty()));
        Ok(rationed)
    }

    pub fn sweep_children(&self) {
        self.linked.iter().for_each(|batch| batch.sweep_children(&self.kernel));
    }

    /// Places it on all its threads, or on none. A thread that starts meanwhile may get it twice.
    pub fn watch(&mut self, watch: &Watch, plan: &Plan) -> io::Result<()> {
        // Like a single step, it is a debug trap.
        let site = self.site(watch.id, watch.flags, self.prices.hit_ns(false), plan)?;
        let (mut seen, mut opened) = (HashSet::new(), Vec::new());
        for _ in 0..4 {
            let threads = watch.thread.map_or_else(|| self.process.threads(), |thread| vec![thread]);
            for thread in threads.into_iter().filter(|&thread| seen.insert(thread)) {
                match perf::watchpoint(thread, watch, site, self.kernel.watch_program()?.as_fd()) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    watchpoint => opened.push(watchpoint?),
                }
            }
        }
        self.watchpoints.extend(opened);
        Ok(())
    }

    pub fn copy_with_stacks(&mut self, plan: &Plan) -> io::Result<()> {
        let index = self.keep(plan)?;
        self.kernel.meter(self.slot).stack_plan.store(index.into(), Relaxed);
        Ok(())
    }
}
