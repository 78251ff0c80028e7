//! Perf events, each scoped to one thread and so to its process.

use std::{
    ffi::CStr,
    fs, io,
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use gcprobe_common::Site;
use perf_event_open_sys::{
    bindings::{self as sys, perf_event_attr},
    ioctls, perf_event_open,
};

use crate::runtime::Watch;

fn attributes(event_type: u32) -> perf_event_attr {
    perf_event_attr { type_: event_type, size: size_of::<perf_event_attr>() as u32, ..Default::default() }
}

fn open(mut attributes: perf_event_attr, thread: i32) -> io::Result<OwnedFd> {
    if thread <= 0 {
        return Err(io::Error::from_raw_os_error(libc::ESRCH));
    }
    // SAFETY: the attributes state their own size, and any pointer in them outlives the call.
    let fd = checked(unsafe {
        perf_event_open(&mut attributes, thread, -1, -1, sys::PERF_FLAG_FD_CLOEXEC.into())
    })?;
    // SAFETY: the descriptor is new, and ours.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn set_program(event: &OwnedFd, program: BorrowedFd) -> io::Result<()> {
    // SAFETY: the request takes a descriptor by value.
    checked(unsafe { ioctls::SET_BPF(event.as_raw_fd(), program.as_raw_fd() as u32) }).map(drop)
}

/// Runs `program` after each `period_ns` of CPU time of the thread and of the threads that it starts.
pub fn cpu_clock(thread: i32, period_ns: u64, site: Site, program: BorrowedFd) -> io::Result<OwnedFd> {
    let mut attributes = attributes(sys::PERF_TYPE_SOFTWARE);
    attributes.config = sys::PERF_COUNT_SW_CPU_CLOCK.into();
    attributes.sample_period = period_ns;
    start(attributes, thread, true, site, program)
}

/// Runs `program` after each write by the thread.
pub fn watchpoint(thread: i32, watch: &Watch, site: Site, program: BorrowedFd) -> io::Result<OwnedFd> {
    start(
        breakpoint(sys::HW_BREAKPOINT_W, watch.address, watch.bytes),
        thread,
        watch.thread.is_none(),
        site,
        program,
    )
}

fn start(
    mut attributes: perf_event_attr,
    thread: i32,
    inherit: bool,
    site: Site,
    program: BorrowedFd,
) -> io::Result<OwnedFd> {
    attributes.set_inherit(inherit.into());
    attributes.set_inherit_thread(inherit.into());
    attributes.set_remove_on_exec(1);
    attributes.sig_data = bytemuck::cast(site);
    let event = open(attributes, thread)?;
    set_program(&event, program)?;
    Ok(event)
}

/// The first perf event on a thread waits for the kernel to turn on its scheduler hooks, which then stay on
/// for a second. This has that wait pass in the background.
pub fn warm_up() {
    let mut attributes = attributes(sys::PERF_TYPE_SOFTWARE);
    attributes.config = sys::PERF_COUNT_SW_DUMMY.into();
    attributes.set_disabled(1);
    let _ = std::thread::Builder::new()
        .spawn(move || open(attributes, rustix::thread::gettid().as_raw_pid()).map(drop));
}

/// Runs `program` once, when the thread is about to execute `address`.
pub fn one_shot_breakpoint(thread: i32, address: u64, program: BorrowedFd) -> io::Result<OwnedFd> {
    let event = disabled_breakpoint(thread, address)?;
    set_program(&event, program)?;
    // SAFETY: the request takes a count by value.
    checked(unsafe { ioctls::REFRESH(event.as_raw_fd(), 1) })?;
    Ok(event)
}

fn breakpoint(access: u32, address: u64, bytes: u64) -> perf_event_attr {
    let mut attributes = attributes(sys::PERF_TYPE_BREAKPOINT);
    attributes.bp_type = access;
    attributes.bp_addr = address;
    attributes.bp_len = bytes;
    attributes.sample_period = 1;
    attributes.set_exclude_kernel(1);
    attributes
}

fn disabled_breakpoint(thread: i32, address: u64) -> io::Result<OwnedFd> {
    let mut attributes = breakpoint(sys::HW_BREAKPOINT_X, address, size_of::<usize>() as u64);
    attributes.set_disabled(1);
    attributes.set_remove_on_exec(1);
    open(attributes, thread)
}

pub fn breakpoints_work() -> io::Result<()> {
    disabled_breakpoint(std::process::id() as i32, breakpoints_work as *const () as u64).map(drop)
}

/// The kernel's number for uprobe events, if it has them.
pub fn uprobe_event_type() -> io::Result<u32> {
    let text = fs::read_to_string("/sys/bus/event_source/devices/uprobe/type")?;
    text.trim().parse().map_err(io::Error::other)
}

/// The kernel matches it by address space, so it covers every thread of the process.
pub fn uprobe(event_type: u32, pid: i32, path: &CStr, offset: u64, on_return: bool) -> io::Result<OwnedFd> {
    let mut attributes = attributes(event_type);
    attributes.config = on_return.into();
    attributes.uprobe_path = path.as_ptr() as u64;
    attributes.probe_offset = offset;
    open(attributes, pid)
}
