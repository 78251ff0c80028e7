//! Uprobes in one process, by whichever mechanism the kernel has.

use std::{
    ffi::CString,
    io,
    num::NonZeroI32,
    os::{
        fd::{AsFd, OwnedFd},
        unix::ffi::OsStringExt,
    },
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
    time::Duration,
};

use gcprobe_common::Site;

use super::{Kernel, Mechanism, Prices, bpf, perf};
use crate::{
    binary::Binary,
    runtime::{Ending, TimedFunction},
};

static CLOSING: AtomicUsize = AtomicUsize::new(0);

/// The probes stay for as long as this is held.
#[derive(Default)]
pub struct Links(Vec<OwnedFd>);

/// A file offset and what the program is told there.
type Point = (u64, Site);

impl Links {
    /// `common` gives the slot, and the flags and bits of the id that all the sites share.
    pub(super) fn add_timed<'a>(
        &mut self,
        kernel: &Kernel,
        pid: i32,
        binary: &Binary,
        functions: impl Iterator<Item = &'a TimedFunction>,
        common: Site,
        prices: &Prices,
    ) -> io::Result<()> {
        let (mut entries, mut returns) = (Vec::new(), Vec::new());
        for function in functions {
            let site = |flags: u8, price_ns: u64, extent: u16| Site {
                id: common.id | function.operation as u8,
                flags: common.flags | flags,
                price_ns: price_ns.try_into().unwrap_or(u16::MAX),
                extent,
                ..common
            };
            let (mut flags, mut price_ns) =
                (function.size_arguments << Site::FIRST_SIZE_BIT, prices.hit_ns(function.emulated));
            if !function.emulated {
                flags |= Site::STEPPED;
            }
            match &function.ending {
                Ending::ReturnProbe if common.slot != Site::NO_SLOT => {
                    flags |= Site::RETURNS;
                    price_ns += prices.return_ns;
                    returns.push((function.offset, common));
                }
                Ending::Instructions(offsets) => {
                    flags |= Site::RETURNS | Site::AT_RET;
                    entries.extend(
                        offsets.iter().map(|&ret| (ret, site(Site::AT_RET, prices.hit_ns(false), 0))),
                    );
                }
                _ => {}
            }
            entries.push((function.offset, site(flags, price_ns, function.extent)));
            if let Some(distance) = function.restart_after {
                entries.push((
                    function.offset + u64::from(distance),
                    site(Site::RESTART, prices.entry_ns, distance),
                ));
            }
        }
        // Entries first: a return must never be seen without the entry that clears an abandoned call.
        self.add(kernel, &kernel.programs.call_entered, pid, binary, &entries, false)?;
        self.add(kernel, &kernel.programs.call_returned, pid, binary, &returns, true)
    }

    pub(super) fn add(
        &mut self,
        kernel: &Kernel,
        program: &OwnedFd,
        pid: i32,
        binary: &Binary,
        points: &[Point],
        on_return: bool,
    ) -> io::Result<()> {
        if points.is_empty() {
            return Ok(());
        }
        let path = CString::new(binary.path().into_os_string().into_vec())?;
        let points: Vec<(u64, u64)> =
            points.iter().map(|&(offset, site)| (offset, bytemuck::cast(site))).collect();
        match kernel.mechanism {
            Mechanism::UprobeMulti => {
                let pid = NonZeroI32::new(pid).ok_or(io::ErrorKind::InvalidInput)?;
                self.0.push(bpf::link_uprobes(program.as_fd(), &path, &points, pid, on_return)?);
            }
            Mechanism::PerfEvents(event_type) => {
                for (offset, cookie) in points {
                    let event = perf::uprobe(event_type, pid, &path, offset, on_return)?;
                    self.0.push(bpf::link_perf_event(program.as_fd(), event.as_fd(), cookie)?);
                }
            }
        }
        Ok(())
    }
}

/// Closing a link lifts its breakpoints and then blocks for a grace period, so each gets a thread.
impl Drop for Links {
    fn drop(&mut self) {
        for link in self.0.drain(..) {
            let closing = (link, Closing::begin());
            // Without a thread to be had, the closure is dropped here, which closes the link as well.
            let _ =
                thread::Builder::new().name("close".into()).stack_size(64 << 10).spawn(move || drop(closing));
        }
    }
}

struct Closing;

impl Closing {
    fn begin() -> Self {
        CLOSING.fetch_add(1, SeqCst);
        Self
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        CLOSING.fetch_sub(1, SeqCst);
    }
}

/// Perf-event uprobes go on trapping while they are being closed, with no program there to count it.
#[derive(Default)]
pub(super) struct Lingering(bool);

impl Lingering {
    pub fn after_closing(kernel: &Kernel) -> Self {
        Self(kernel.mechanism != Mechanism::UprobeMulti)
    }

    pub fn goes_on(&self) -> bool {
        self.0
    }

    /// For how much of the time since the last call they trapped.
    pub fn within(&mut self, elapsed: Duration) -> Duration {
        let went_on = self.0;
        self.0 &= are_closing();
        // The breakpoints stay for about half of the time that closing takes.
        if went_on { elapsed / 2 } else { Duration::ZERO }
    }
}

fn are_closing() -> bool {
    CLOSING.load(SeqCst) > 0
}

/// Returns once every dropped probe is out of its process.
pub fn wait_until_lifted() {
    while are_closing() {
        thread::sleep(Duration::from_millis(1));
    }
}
