//! gcprobe's eBPF programs. They know nothing of any runtime: a site's cookie says what to record.
#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![allow(internal_features, reason = "core offers no stable atomic add on this target")]

mod calls;
mod hits;
mod kernel;
mod maps;
mod reads;
mod registers_x86_64;
mod samples;
mod stacks;

// The kernel keeps the memory-reading helpers for programs with a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses this loop, so a program that could panic does not load.
    loop {}
}
