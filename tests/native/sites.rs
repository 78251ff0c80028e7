//! Sizes, and the stacks behind the allocator's calls.

use gcprobe_tests::{Gcprobe, Scratch, checks::*};
use serde_json::json;

#[test]
fn exact_calls_give_sizes_and_bytes_by_stack() {
    let scratch = Scratch::default();
    let report = Gcprobe::watch(&["--exact"], &[&scratch.compile("native/sites.c", &[]), "50000", "100"]);
    assert_eq!(report["allocations"]["bytes"], 200_000_000);
    assert_eq!(report.operation("malloc")["sizes"], json!([[512, 150_000]]));
    assert_eq!(report.operation("calloc")["sizes"], json!([[512, 50_000]]));
    let most = report.row("/allocations/sites", "most");
    assert_about("most", most.number("/bytes") / 200e6, 0.75, 0.03);
    assert_eq!(most["caller"], "main");
}

#[test]
fn few_calls_are_all_traced() {
    let scratch = Scratch::default();
    let report = Gcprobe::watch(&[], &[&scratch.compile("native/sites.c", &[]), "10", "0"]);
    let bytes = ["most", "rest"].map(|site| report.row("/allocations/sites", site).number("/bytes"));
    assert_eq!(bytes, [30_000.0, 10_000.0]);
}

#[test]
fn sampled_calls_rank_stacks_by_cpu_and_give_no_bytes() {
    let scratch = Scratch::default();
    let report = Gcprobe::watch(&[], &[&scratch.compile("native/sites.c", &[]), "20000000", "0"]);
    assert!(report["allocations"]["bytes"].is_null());
    for name in ["most", "rest"] {
        let site = report.row("/allocations/sites", name);
        assert!(site["bytes"].is_null(), "{}", *site);
        assert_within(name, site.number("/samples"), SOME);
    }
}
