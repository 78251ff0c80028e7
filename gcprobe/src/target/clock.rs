//! The clock that samples are stamped with.

use std::time::Duration;

use nix::time::ClockId;

pub fn monotonic_ns() -> u64 {
    ClockId::CLOCK_MONOTONIC.now().map(Duration::from).unwrap_or_default().as_nanos() as u64
}
