//! gcprobe on real Rubies, against their own figures.

mod allocator;
mod cycles;
mod frames;
mod trace;
mod trees;

use gcprobe_tests::{OTHER_RUBIES, Report, Ruby};

fn other_rubies() -> impl Iterator<Item = Ruby> {
    OTHER_RUBIES.into_iter().map(Ruby::other)
}

fn objects(report: &Report, what: &str) -> f64 {
    report.row("/gc/counters", &format!("objects {what}")).number("/total")
}
