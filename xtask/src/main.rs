//! Builds, runs, tests and benchmarks gcprobe, and installs what that takes.

mod apt;
mod bench;
mod commands;
mod conda;
mod ebpf;
mod ebpf_toolchain;
mod guest;
mod lint;
mod package;
mod run;
mod runtimes;
mod test;
mod workspace;

use std::{ffi::OsString, process::ExitCode};

use clap::Parser;

/// Builds, runs, tests and benchmarks gcprobe, and installs what that takes.
#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Build gcprobe and run it as root; with no arguments, profile a bundled demo
    Run {
        /// Passed on to gcprobe
        #[arg(last = true)]
        args: Vec<OsString>,
    },
    /// Install the runtimes that the tests need, and run the tests as root
    Test {
        /// Passed on to the test harness, such as parts of test names
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Install the runtimes and gcprobe's peers, and run the benchmark as root
    Bench {
        /// Passed on to the benchmark
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Build a .deb and a tarball in target/dist
    Package,
    /// Boot Debian's own kernel and systemd under QEMU, and try gcprobe there; takes minutes
    Guest { trial: guest::Trial },
    /// Check the formatting, and run clippy on the host and eBPF code
    Lint,
    /// Rebuild the checked-in eBPF object from its source
    Ebpf {
        /// Write nothing, and fail if the object differs from its source
        #[arg(long)]
        check: bool,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Run { args } => run::run(args),
        Task::Test { args } => test::test(&args),
        Task::Bench { args } => bench::bench(&args),
        Task::Package => package::package().map(drop),
        Task::Guest { trial } => guest::check(trial),
        Task::Lint => lint::lint(),
        Task::Ebpf { check: true } => ebpf::check(),
        Task::Ebpf { check: false } => ebpf::regenerate(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
