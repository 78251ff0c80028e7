//! gcprobe on targets whose perf maps, files and memory are not what they should be.

mod files;
mod memory;
mod perf_maps;

const SAMPLING: [&str; 4] = ["--collect", "cpu", "--frequency", "999"];
