//! gcprobe: a GC and allocator profiler. `docs/architecture.md` shows how the modules fit together.

mod binary;
pub mod command;
mod compare;
mod event;
#[cfg(test)]
mod fuzz;
mod probe;
mod profile;
mod recording;
mod runtime;
mod session;
mod stack;
mod target;
mod view;
