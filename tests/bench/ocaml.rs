//! What gcprobe's defaults cost an OCaml program, by how often it collects.

use gcprobe_tests::{Ocaml, Running, Scratch};

use crate::{
    figures::{repeat, show},
    twins::Twins,
};

const FIRST_HEAP_WORDS: f64 = 65536.0;

pub fn four() {
    collecting(&Ocaml::system());
}

pub fn five() {
    collecting(&Ocaml::other("5.3"));
}

fn collecting(ocaml: &Ocaml) {
    let scratch = Scratch::default();
    let program = ocaml.compile(&scratch, "ocamlopt", "steady", &["-I", "+unix", "unix.cmxa"]);
    let words =
        |heap_words: f64, seconds: &str| [program.clone(), format!("{heap_words:.0}"), seconds.into()];
    for rate in [2_000.0, 30_000.0] {
        // A twin has half of a CPU, so it must collect twice as often in its own time.
        let corrected =
            |heap_words, _| heap_words * Running::ready(&words(heap_words, "0.3")).round()[2] / (2.0 * rate);
        let mut twins = Twins::new(&words((0..2).fold(FIRST_HEAP_WORDS, corrected), "5"));
        let [cost, estimate, minors] = repeat(4, || {
            let trial = twins.trial(&[]);
            let minors = 1e9 * trial.report.row("/gc/kinds", "minor").number("/count")
                / trial.report.number("/duration_ns");
            [trial.cost, 100.0 * trial.report.number("/probe/cost"), minors]
        });
        show(&format!("OCaml {}, minor collections a second", ocaml.version()), minors);
        show("slowdown, %", format!("{cost:.2}"));
        show("as gcprobe estimates it, %", format!("{estimate:.2}"));
    }
}
