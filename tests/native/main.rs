//! gcprobe on native programs whose calls and CPU time are known.

mod allocators;
mod budget;
mod hot_methods;
mod launch;
mod sites;
mod survival;
mod trees;
