//! Names, lines and whole stacks, for hot methods and triggers.

use gcprobe_tests::{OTHER_OCAMLS, Ocaml, Report, Scratch};

use crate::{native, watch_round};

fn trigger_frames(site: &Report) -> Vec<String> {
    site.rows("/stacks/0/frames").iter().map(|frame| frame["name"].as_str().unwrap().to_owned()).collect()
}

fn check_garbage(ocaml: &Ocaml) {
    let scratch = Scratch::default();
    let (report, _) = watch_round(&native(ocaml, &scratch, "garbage", 300_000), &["--frequency", "499"]);
    let samples = report.number("/cpu/samples");
    let total = |name| report.row("/cpu/methods", name).number("/total") / samples;
    assert!(report.number("/cpu/cut_stacks") < 0.05 * samples, "{}", report["cpu"]);
    // Most samples strike in the collector, which they must be walked out of.
    assert!(
        total("Rounds.next") > 0.9 && total("caml_call_gc") > 0.2 && report.number("/gc/cpu_share") > 0.2
    );

    let cell = report.row("/gc/triggers", "Garbage.cell");
    assert_eq!(trigger_frames(&cell)[..3], ["Garbage.cell", "Garbage.many", "Garbage.churn"]);
    assert_eq!((cell["lines"][0]["file"].as_str(), cell.number("/lines/0/line")), (Some("garbage.ml"), 5.0));
    let few = report.row("/gc/triggers", "Garbage.few").number("/share");
    assert!((0.1..0.4).contains(&few), "a quarter of the garbage set off {few} of the collections");
    let blamed: f64 = report.rows("/gc/triggers").iter().map(|site| site.number("/count")).sum();
    assert!(
        (blamed / report.number("/gc/cycles") - 1.0).abs() < 0.3,
        "{blamed} of {}",
        report["gc"]["cycles"]
    );
}

#[test]
fn stacks_lead_from_the_collector_to_the_program() {
    check_garbage(&Ocaml::system());
}

#[test]
fn they_do_on_other_versions() {
    OTHER_OCAMLS.iter().for_each(|version| check_garbage(&Ocaml::other(version)));
}

#[test]
fn a_call_of_gc_is_blamed_on_its_caller() {
    let scratch = Scratch::default();
    let (report, numbers) = watch_round(&native(&Ocaml::system(), &scratch, "garbage", 0), &[]);
    assert!(numbers[2] > 0.0 && report.row("/gc/triggers", "Garbage.tidy").number("/count") > numbers[1]);
}

#[test]
fn stacks_cross_fibers_on_other_versions() {
    let scratch = Scratch::default();
    let words = native(&Ocaml::other("5.3"), &scratch, "domains", 20_000);
    let (report, _) = watch_round(&words, &["--frequency", "499"]);
    let frames = trigger_frames(&report.row("/gc/triggers", "Domains.allocate"));
    let own: Vec<_> = frames.iter().filter(|name| name.starts_with("Domains.")).collect();
    assert_eq!(own[..3], ["Domains.allocate", "Domains.in_fiber", "Domains.schedule"], "{frames:?}");
    let total = |name| report.row("/cpu/methods", name).number("/total");
    assert!(total("Domains.schedule") >= 0.9 * total("Domains.in_fiber"), "{}", report["cpu"]);
}
