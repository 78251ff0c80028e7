//! What `gcprobe tune` does for a program that fills maps, by that program's own clock.

use std::{fs, thread, time::Duration};

use gcprobe_tests::{
    Jdk,
    tuning::{EXAMPLE_RULES, Tunable, succeed},
};

use crate::figures::{percent_over, repeat, show};

/// In thousands of maps a second.
fn speed(program: &mut Tunable) -> f64 {
    thread::sleep(Duration::from_secs(1));
    let [speeds] = repeat(7, || {
        let [done, clock_ns] = program.look(["operations", "clock"]);
        thread::sleep(Duration::from_millis(300));
        let [more, later_ns] = program.look(["operations", "clock"]);
        [1e8 * (more - done) / (later_ns - clock_ns)]
    });
    speeds.median()
}

pub fn filling_maps() {
    let mut program = Tunable::start(&Jdk::system(), "maps", &[]);
    fs::write(program.scratch.path("PROF"), "start").expect("the scratch directory is writable");
    let before = speed(&mut program);
    let output = succeed(&mut program.tune(EXAMPLE_RULES));
    let ([slots], tuned) = (program.look(["table"]), speed(&mut program));
    succeed(&mut program.revert());
    let reverted = speed(&mut program);
    output.lines().skip_while(|line| !line.starts_with("Objective")).for_each(|line| println!("  {line}"));
    show("slots of a new table", slots);
    show(
        "thousands of maps a second: before, tuned, reverted",
        format!("{before:.0}, {tuned:.0}, {reverted:.0}"),
    );
    show(
        "gain over the better of before and reverted, %",
        format!("{:.0}", percent_over(tuned, before.max(reverted))),
    );
}
