//! gcprobe on real JVMs, against their own logs.

mod names;
mod pauses;
mod stacks;
mod survival;
