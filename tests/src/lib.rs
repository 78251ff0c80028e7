//! Builds and drives the workloads, and runs gcprobe on them. Shared by the tests and the benchmark.
//!
//! Everything here panics on failure, with what it was doing.

mod builds;
mod gcprobe;
mod process;
pub mod safepoint_log;

pub use builds::{Jdk, OTHER_JDKS, Scratch, cache_directory, library, source};
pub use gcprobe::{Gcprobe, Report, gcprobe};
pub use process::{Running, code_of, eventually};
