//! Collections and words against `Gc.quick_stat`.

use gcprobe_tests::{OTHER_OCAMLS, Ocaml, Report, Scratch, checks::*};

use crate::{native, watch_round};

fn assert_agreement(report: &Report, numbers: &[f64]) {
    let count = |kind| report.find("/gc/kinds", kind).map_or(0.0, |row| row.number("/count"));
    let words = |name| report.row("/gc/counters", name).number("/total");
    assert_eq!(report["lost_events"], 0);
    assert_eq!(["minor", "major", "compaction"].map(count), numbers[..3], "{}", report["target"]);
    assert!(numbers[..3].iter().all(|&count| count > 0.0));
    assert_eq!(report.number("/gc/cycles"), numbers[..3].iter().sum::<f64>());
    // Between the last collection and `Gc.quick_stat`, the workload reads a line.
    assert!(
        (words("minor words") - numbers[3]).abs() < 100.0,
        "{} against {numbers:?}",
        words("minor words")
    );
    assert_eq!(words("promoted words"), numbers[4]);
    let of_collections: f64 = report.rows("/gc/kinds").iter().map(|kind| kind.number("/sum_ns")).sum();
    assert_within("in collections", of_collections / report.number("/gc/pauses/sum_ns"), 0.9..1.02);
}

fn check_native_and_bytecode(ocaml: &Ocaml) {
    for (compiler, items) in [("ocamlopt", "200000"), ("ocamlc", "30000")] {
        let scratch = Scratch::default();
        let (report, numbers) =
            watch_round(&[ocaml.compile(&scratch, compiler, "garbage", &[]), items.into()], &[]);
        assert_agreement(&report, &numbers);
        assert_eq!(report["target"]["runtime"], "ocaml");
        assert_eq!(report["target"]["version"], ocaml.version());
        assert_eq!(report["gc"]["triggers"].is_null(), compiler == "ocamlc");
        assert_eq!(report.has_note("compile it with ocamlopt"), compiler == "ocamlc");
    }
}

#[test]
fn counts_equal_quick_stat() {
    check_native_and_bytecode(&Ocaml::system());
}

#[test]
fn counts_equal_it_on_other_versions() {
    OTHER_OCAMLS.iter().for_each(|version| check_native_and_bytecode(&Ocaml::other(version)));
}

#[test]
fn domains_are_told_apart_on_other_versions() {
    let scratch = Scratch::default();
    let (report, numbers) =
        watch_round(&native(&Ocaml::other("5.3"), &scratch, "domains", 10_000), &["--exact"]);
    assert_agreement(&report, &numbers);
    let (domains, overall_ns) = (report.rows("/gc/domains"), report.number("/gc/pauses/sum_ns"));
    assert!(domains.len() >= 3, "{}", report["gc"]["domains"]);
    for domain in &domains {
        assert!((1.0..=overall_ns).contains(&domain.number("/pauses/sum_ns")));
        assert!((1.0..domain.number("/pauses/sum_ns")).contains(&domain.number("/waited_ns")));
        assert_eq!(domain["waited_exact"], true);
    }
    assert!(domains.iter().map(|domain| domain.number("/pauses/sum_ns")).sum::<f64>() > overall_ns);
}

#[test]
fn the_tree_adds_up_and_says_when_it_is_an_estimate() {
    let scratch = Scratch::default();
    let words = native(&Ocaml::system(), &scratch, "garbage", 100_000);
    let (report, numbers) = watch_round(&words, &["--exact"]);
    let tree = report.rows("/gc/phase_tree");
    assert!(tree.iter().all(|row| row["exact"] == true));
    assert_eq!(
        tree.iter().map(|row| row.number("/self_ns")).sum::<f64>(),
        report.number("/gc/pauses/sum_ns")
    );
    for name in ["minor_gc", "minor_gc/local_roots", "minor_gc/remembered_set", "minor_gc/promote"] {
        assert_eq!(report.row("/gc/phases", name).number("/count"), numbers[0], "{name}");
    }

    let (report, numbers) = watch_round(&words, &["--budget", "0.01%"]);
    assert_agreement(&report, &numbers);
    assert_eq!(report.row("/gc/phase_tree", "minor_gc")["exact"], false);
    assert!(report.has_note("raise --budget"));
}

#[test]
fn a_finaliser_inside_a_slice_is_no_pause_on_other_versions() {
    let scratch = Scratch::default();
    let (report, _) = watch_round(&native(&Ocaml::other("5.3"), &scratch, "finalising", 0), &[]);
    assert!(report["gc"]["causes"].to_string().contains("(Gc.major_slice)"));
    // The finaliser takes 300 ms.
    assert!(report.number("/gc/pauses/max_ns") < 250e6, "{}", report["gc"]["pauses"]);
}
