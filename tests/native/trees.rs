use std::fs;

use gcprobe_tests::{Gcprobe, Scratch};

#[test]
fn every_compiler_of_a_build_is_reported() {
    const FILES: usize = 100;
    let scratch = Scratch::default();
    fs::write(scratch.path("unit.c"), "int next(int x) { return x + 1; }").unwrap();
    let build = format!(
        "read go; cd \"$0\" && seq {FILES} | xargs -P 4 -I N gcc -S unit.c -o N.s && test -s {FILES}.s"
    );
    let report = Gcprobe::launch(&[], &["sh", "-c", &build, &scratch.path("")]);
    let processes = report.rows("/processes");
    for name in ["gcc", "cc1"] {
        assert_eq!(
            processes.iter().filter(|process| process["target"]["command"] == name).count(),
            FILES,
            "{name}"
        );
    }
    assert_eq!(
        processes.iter().map(|process| process.number("/cpu/samples")).sum::<f64>(),
        report.number("/cpu/samples")
    );
    assert!(report.number("/cpu/samples") > 0.0);
    assert!(!report.has_note("not measured"), "{}", report["notes"]);
}
