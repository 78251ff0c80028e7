//! How long the formats take to write, and the HTML report to answer, on a small run and a large one.

use std::{fs, time::Instant};

use gcprobe_tests::{Browser, Recorded, keys};

use crate::figures::{repeat, show};

fn milliseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

pub fn writing_and_showing() {
    let browser = Browser::start();
    for pauses in [1_000, 100_000] {
        let run = Recorded::with_pauses(pauses);
        show("pauses", run.report.number("/gc/pauses/count"));
        for format in ["json", "html", "folded", "svg", "pprof", "perfetto"] {
            let kilobytes = fs::metadata(run.write(format, &[])).expect("it was written").len() / 1000;
            let [ms] = repeat(3, || [milliseconds(|| drop(run.write(format, &[])))]);
            show(&format!("{format} from the recording ({kilobytes} kB), ms"), ms);
        }
        let page = run.write("html", &[]);
        let key = |key| {
            milliseconds(|| {
                browser.press(key);
                browser.await_frame()
            })
        };
        let [open, step, redraw] = repeat(5, || {
            let open = milliseconds(|| browser.open(&page));
            browser.evaluate("$('#timeline canvas').focus()");
            browser.await_frame();
            [open, key(keys::RIGHT), key(keys::ESCAPE)]
        });
        show("html, opened and drawn without a GPU, ms", open);
        show("html, from a key to the next pause, ms", step);
        show("html, from a key to the whole time line redrawn, ms", redraw);
    }
}
