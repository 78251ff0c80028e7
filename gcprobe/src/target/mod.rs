//! The processes being profiled: identity, memory, files and launching. All of it is untrusted.

pub mod candidate;
mod clock;
mod counter_x86_64;
pub mod credentials;
pub mod descendants;
pub mod job;
pub mod launch;
pub mod news;
mod process;
mod temp_dir;
pub mod tracer;

pub use clock::monotonic_ns;
pub use counter_x86_64::read_counter;
pub use process::{Mapping, Process, open_at_once};
pub use temp_dir::{Entry, TempDir};
