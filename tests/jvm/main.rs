//! gcprobe on real JVMs, against their own logs.

mod blame;
mod details;
mod names;
mod pauses;
mod stacks;
mod survival;
