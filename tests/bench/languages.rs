//! gcprobe on Go, Node and Python: at about 2,000 pauses a second, and on a program that only collects.

use gcprobe_tests::{
    Scratch,
    languages::{SYSTEM_GO, SYSTEM_NODE, SYSTEM_PYTHON, script},
};

use crate::{
    figures::{repeat, show},
    twins::{Trial, Twins},
};

const PAUSES_A_SECOND: f64 = 2000.0;
const ROUND_SECONDS: &str = "5";

pub fn go() {
    let scratch = Scratch::default();
    measure(&[scratch.go(SYSTEM_GO, "steady", &[])], 2.0);
}

pub fn node() {
    measure(&script(&[SYSTEM_NODE, "--expose-gc"], "node/steady.js", &[]), 1.0);
}

pub fn python() {
    measure(&script(&[SYSTEM_PYTHON], "python/steady.py", &[]), 1.0);
}

fn measure(program: &[String], pauses_an_item: f64) {
    let twins =
        |seconds: &str, steps: f64| Twins::new(&[program, &[seconds.into(), format!("{steps:.0}")]].concat());
    let [bare_ns, busy_ns] = [0.0, 1e5].map(|steps| twins("0.5", steps).warm_up());
    // A twin has half of a CPU, so it must collect twice as often in its own time.
    let steps =
        1e5 * (1e9 * pauses_an_item / (2.0 * PAUSES_A_SECOND) - bare_ns).max(0.0) / (busy_ns - bare_ns);
    for (case, steps, pairs) in [("paced", steps, 3), ("GC-bound", 0.0, 1)] {
        let mut twins = twins(ROUND_SECONDS, steps);
        twins.warm_up();
        let [rate, cost, claimed, own_cpu] = repeat(pairs, || {
            // Two interpreters can differ by a tenth for life, which cancels over a turn of each.
            let [Trial { cost, own_cpu, report, .. }, other] = [(); 2].map(|()| twins.trial(&[]));
            let cost = (cost + other.cost) / 2.0;
            let rate = 1e9 * report.number("/gc/pauses/count") / report.number("/duration_ns");
            [rate, cost, 100.0 * report.number("/probe/cost"), own_cpu]
        });
        show(&format!("{case}: pauses a second"), rate);
        show(&format!("{case}: slowdown with everything on, %"), format!("{cost:.2}"));
        show(&format!("{case}: cost that gcprobe reports, %"), format!("{claimed:.2}"));
        show(&format!("{case}: gcprobe's own CPU, % of a core"), format!("{own_cpu:.2}"));
    }
}
