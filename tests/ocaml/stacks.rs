//! Names, lines and whole stacks, for hot methods and triggers.

use gcprobe_tests::{OTHER_OCAMLS, Ocaml, Scratch, checks::*};

use crate::{native, watch_round};

fn check_garbage(ocaml: &Ocaml) {
    let scratch = Scratch::default();
    let (report, _) =
        watch_round(&native(ocaml, &scratch, "garbage", 900_000), &["--frequency", "499", "--budget", "20%"]);
    assert_within("cut", report.number("/cpu/cut_stacks") / report.number("/cpu/samples"), ..0.05);
    // Most samples strike in the collector, which they must be walked out of.
    assert_within("whole", report.total_share("Rounds.next"), 0.9..);
    assert_within("below the call", report.total_share("caml_call_gc"), 0.2..);
    assert_within("collecting", report.number("/gc/cpu_share"), 0.2..);

    let cell = report.row("/gc/triggers", "Garbage.cell");
    assert_eq!(heaviest_stack(&cell)[..3], ["Garbage.cell", "Garbage.many", "Garbage.churn"]);
    assert_eq!((cell["lines"][0]["file"].as_str(), cell.number("/lines/0/line")), (Some("garbage.ml"), 5.0));
    assert_about(
        "set off by a quarter",
        report.row("/gc/triggers", "Garbage.few").number("/share"),
        0.25,
        0.15,
    );
    let blamed: f64 = report.rows("/gc/triggers").iter().map(|site| site.number("/count")).sum();
    assert_near("blamed", blamed, report.number("/gc/cycles"), 0.3);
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
    let frames = heaviest_stack(&report.row("/gc/triggers", "Domains.allocate"));
    let own: Vec<_> = frames.iter().filter(|name| name.starts_with("Domains.")).collect();
    assert_eq!(own[..3], ["Domains.allocate", "Domains.in_fiber", "Domains.schedule"], "{frames:?}");
    assert_within(
        "cross",
        report.total_share("Domains.schedule") / report.total_share("Domains.in_fiber"),
        0.9..,
    );
}
