//! The processor's time stamp counter.

use super::monotonic_ns;

/// With the monotonic time of the reading.
pub fn read_counter() -> (u64, u64) {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    let read = || unsafe { std::arch::x86_64::_rdtsc() };
    // The tightest of a few, in case the thread loses its CPU between the clocks.
    let tries = [(); 4].map(|()| (read(), monotonic_ns(), read()));
    let (before, time_ns, after) =
        tries.into_iter().min_by_key(|&(before, _, after)| after.wrapping_sub(before)).unwrap_or_default();
    (before.midpoint(after), time_ns)
}
