//! Runs the benchmark, which measures gcprobe beside its peers.

use std::ffi::OsString;

use anyhow::Result;

use crate::{
    commands::{Run, as_root},
    runtimes,
    workspace::{build_gcprobe, build_release},
};

const PEERS: &[&str] = &["bpftrace", "libbpf-tools"];

pub fn bench(args: &[OsString]) -> Result<()> {
    runtimes::install(PEERS)?;
    build_gcprobe()?;
    let benchmark = build_release(&["--package", "gcprobe-tests", "--bin", "gcprobe-bench"])?;
    as_root()?.arg(benchmark).args(args).hand_over()
}
