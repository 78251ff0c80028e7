//! The `bpf` calls that aya 0.14 does not offer, or not quickly enough.

use std::{
    ffi::CStr,
    io,
    ops::Deref,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    ptr::{self, NonNull},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use aya::maps::MapData;
use aya_obj::generated::{bpf_attach_type, bpf_cmd, bpf_insn, bpf_prog_type};
use gcprobe_common::{Control, Meter};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

const UPROBE_MULTI: u32 = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;

#[derive(Clone, Copy)]
pub enum ProgramKind {
    PerfEvent,
    Uprobe,
    UprobeMulti,
}

#[repr(C)]
struct CreateMap {
    map_type: u32,
    key_size: u32,
    value_size: u32,
    max_entries: u32,
    flags: u32,
    unused: [u32; 2],
    name: [u8; 16],
}

#[repr(C)]
#[derive(Default)]
struct LoadProgram {
    program_type: u32,
    instruction_count: u32,
    instructions: u64,
    license: u64,
    log_level: u32,
    log_size: u32,
    log: u64,
    kernel_version: u32,
    flags: u32,
    name: [u8; 16],
    interface: u32,
    expected_attach_type: u32,
}

#[repr(C)]
struct CreateLink<Details> {
    program: u32,
    target: u32,
    attach_type: u32,
    flags: u32,
    details: Details,
}

#[repr(C)]
struct UprobeMulti {
    path: u64,
    offsets: u64,
    semaphore_offsets: u64,
    cookies: u64,
    count: u32,
    flags: u32,
    pid: i32,
    unused: u32,
}

/// # Safety
/// `arguments` must be laid out as the command expects, with no padding, and its pointers must be valid.
unsafe fn bpf<T>(command: bpf_cmd, arguments: &mut T) -> io::Result<i32> {
    // SAFETY: left to the caller.
    match unsafe { libc::syscall(libc::SYS_bpf, command as u32, ptr::from_mut(arguments), size_of::<T>()) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

/// # Safety
/// As for [`bpf`], and the command must return a new descriptor.
unsafe fn bpf_new_fd<T>(command: bpf_cmd, arguments: &mut T) -> io::Result<OwnedFd> {
    // SAFETY: left to the caller.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(command, arguments)?)) }
}

/// aya's own way first probes the kernel for all its features, which takes longer than attaching.
pub fn create_map(name: &str, definition: &aya_obj::Map) -> Result<MapData> {
    let mut arguments = CreateMap {
        map_type: definition.map_type(),
        key_size: definition.key_size(),
        value_size: definition.value_size(),
        max_entries: definition.max_entries(),
        flags: definition.map_flags(),
        unused: [0; 2],
        name: object_name(name),
    };
    // SAFETY: the layout is that of `BPF_MAP_CREATE`, with no pointers.
    Ok(MapData::from_fd(unsafe { bpf_new_fd(bpf_cmd::BPF_MAP_CREATE, &mut arguments) }?)?)
}

fn object_name(name: &str) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes.iter_mut().take(15).zip(name.bytes()).for_each(|(place, byte)| *place = byte);
    bytes
}

/// Fills the one entry of a section's map and freezes it, so that the verifier can drop dead code.
pub fn set_constants(map: &MapData, value: &[u8]) -> Result<()> {
    ensure!(map.info()?.value_size() as usize == value.len(), "the constants do not fit their map");
    let (mut fd, key) = (map.fd().as_fd().as_raw_fd() as u64, 0_u32);
    let mut update = [fd, &raw const key as u64, value.as_ptr() as u64];
    // SAFETY: both commands start with the map; an update adds a key and a value, of the map's sizes.
    unsafe {
        bpf(bpf_cmd::BPF_MAP_UPDATE_ELEM, &mut update).and_then(|_| bpf(bpf_cmd::BPF_MAP_FREEZE, &mut fd))?
    };
    Ok(())
}

/// With a `log`, the verifier explains itself there.
pub fn load_program(
    kind: ProgramKind,
    name: &str,
    instructions: &[bpf_insn],
    license: &CStr,
    log: &mut [u8],
) -> io::Result<OwnedFd> {
    let (program_type, expected_attach_type) = match kind {
        ProgramKind::PerfEvent => (bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT, 0),
        ProgramKind::Uprobe => (bpf_prog_type::BPF_PROG_TYPE_KPROBE, 0),
        ProgramKind::UprobeMulti => (bpf_prog_type::BPF_PROG_TYPE_KPROBE, UPROBE_MULTI),
    };
    let mut arguments = LoadProgram {
        program_type: program_type as u32,
        instruction_count: instructions.len() as u32,
        instructions: instructions.as_ptr() as u64,
        license: license.as_ptr() as u64,
        name: object_name(name),
        expected_attach_type,
        ..Default::default()
    };
    if !log.is_empty() {
        (arguments.log_level, arguments.log_size, arguments.log) =
            (1, log.len() as u32, log.as_mut_ptr() as u64);
    }
    // SAFETY: the layout is that of `BPF_PROG_LOAD`, and the borrowed buffers outlive the call.
    unsafe { bpf_new_fd(bpf_cmd::BPF_PROG_LOAD, &mut arguments) }
}

/// `points` are file offsets with their cookies. A `pid` of zero would mean every process.
pub fn link_uprobes(
    program: BorrowedFd,
    path: &CStr,
    points: &[(u64, u64)],
    pid: std::num::NonZeroI32,
    on_return: bool,
) -> io::Result<OwnedFd> {
    let (offsets, cookies): (Vec<u64>, Vec<u64>) = points.iter().copied().unzip();
    let details = UprobeMulti {
        path: path.as_ptr() as u64,
        offsets: offsets.as_ptr() as u64,
        semaphore_offsets: 0,
        cookies: cookies.as_ptr() as u64,
        count: points.len() as u32,
        flags: on_return.into(),
        pid: pid.get(),
        unused: 0,
    };
    let program = program.as_raw_fd() as u32;
    let mut arguments = CreateLink { program, target: 0, attach_type: UPROBE_MULTI, flags: 0, details };
    // SAFETY: the layout is that of `BPF_LINK_CREATE`, and both arrays hold `count` words.
    unsafe { bpf_new_fd(bpf_cmd::BPF_LINK_CREATE, &mut arguments) }
}

/// The link keeps the event open.
pub fn link_perf_event(program: BorrowedFd, event: BorrowedFd, cookie: u64) -> io::Result<OwnedFd> {
    let mut arguments = CreateLink {
        program: program.as_raw_fd() as u32,
        target: event.as_raw_fd() as u32,
        attach_type: bpf_attach_type::BPF_PERF_EVENT as u32,
        flags: 0,
        details: cookie,
    };
    // SAFETY: the layout is that of `BPF_LINK_CREATE`, with no pointers.
    unsafe { bpf_new_fd(bpf_cmd::BPF_LINK_CREATE, &mut arguments) }
}

/// # Safety
/// The type must consist of 64-bit atomic integers only, since the kernel writes to it at any time.
pub unsafe trait Counters: Sync {}
// SAFETY: see the definition.
unsafe impl Counters for Control {}
// SAFETY: see the definition.
unsafe impl Counters for Meter {}

/// An array map as memory.
pub struct Mapped<T: Counters>(NonNull<[T]>);

// SAFETY: it only hands out shared references to `Sync` values.
unsafe impl<T: Counters> Send for Mapped<T> {}
// SAFETY: as above.
unsafe impl<T: Counters> Sync for Mapped<T> {}

impl<T: Counters> Mapped<T> {
    pub fn new(map: BorrowedFd, length: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice; it refuses one longer than the map.
        let start =
            unsafe { mmap(ptr::null_mut(), length * size_of::<T>(), access, MapFlags::SHARED, map, 0)? };
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self(NonNull::slice_from_raw_parts(start, length)))
    }

    pub fn clear(&self, index: usize) {
        let start = ptr::from_ref(&self[index]).cast::<AtomicU64>();
        // SAFETY: a `Counters` value is such words and nothing else.
        let words = unsafe { std::slice::from_raw_parts(start, size_of::<T>() / size_of::<AtomicU64>()) };
        words.iter().for_each(|word| word.store(0, Relaxed));
    }
}

impl<T: Counters> Deref for Mapped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: mapped until dropped, and any bytes are valid `Counters`.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Counters> Drop for Mapped<T> {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and no reference outlives `self`.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), self.0.len() * size_of::<T>()) };
    }
}
