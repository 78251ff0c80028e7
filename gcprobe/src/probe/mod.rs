//! The kernel's side: loading the programs, placing probes, and keeping their cost within the budget.

mod accounts;
mod bpf;
mod btf;
mod calibration;
mod duty;
mod governor;
mod hooks;
mod kernel;
mod links;
mod perf;
mod plans;
mod rations;
pub mod requirements;
mod ring;
mod sampler;
mod sampling_prices;
mod stragglers;
mod stubs_x86_64;
mod timed;
mod worker;

pub use accounts::Spending;
pub use calibration::{CALIBRATION_SLOT, Calibration, Prices};
pub use duty::SamplingPolicy;
pub use governor::Governor;
pub use hooks::Hooks;
pub use kernel::{Kernel, Loaded, Mechanism};
pub use links::{Links, wait_until_lifted};
pub use perf::{breakpoints_work, warm_up};
pub use rations::Rations;
pub use ring::{EventRing, Record};
pub use sampler::Sampler;
