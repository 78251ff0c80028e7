//! Builds and drives the workloads, and runs gcprobe on them. Shared by the tests and the benchmark.
//!
//! Everything here panics on failure, with what it was doing.

mod browser;
mod builds;
pub mod checks;
mod daemon;
mod gcprobe;
pub mod languages;
mod ocaml;
mod process;
mod recorded;
mod rubies;
pub mod safepoint_log;
pub mod tuning;

pub use browser::{Browser, keys};
pub use builds::{Jdk, OTHER_JDKS, Scratch, cache_directory, library, source, unpacked};
pub use daemon::{Answer, Daemon, ask};
pub use gcprobe::{Gcprobe, Report, gcprobe};
pub use ocaml::{OTHER_OCAMLS, Ocaml};
pub use process::{Ended, Running, code_of, eventually};
pub use recorded::Recorded;
pub use rubies::{OTHER_RUBIES, Ruby};

/// The id of that user, and of its group.
pub const NOBODY: u32 = 65534;
