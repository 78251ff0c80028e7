//! gcprobe on native programs whose calls and CPU time are known.

mod allocators;
mod budget;
mod hazards;
mod hot_methods;
mod launch;
mod load;
mod sites;
mod surroundings;
mod survival;
mod trees;
