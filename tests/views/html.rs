//! The HTML report, in Chromium.

use gcprobe_tests::{Browser, Recorded, Scratch, keys::*};

use crate::{domains, garbage};

const IN_VIEW: &str = "#timeline .readout b";
const FLAME: &str = "#flames .readout > *";

fn opened(run: &Recorded) -> Browser {
    let browser = Browser::start();
    browser.open(&run.write("html", &[]));
    browser
}

fn pauses_in_view(browser: &Browser) -> f64 {
    browser.text(IN_VIEW).split(' ').next().unwrap().parse().unwrap()
}

/// How many pixels of a canvas have exactly one of the page's colours.
fn pixels(browser: &Browser, canvas: &str, colour: &str) -> u64 {
    let count = format!(
        "((canvas, sample) => {{
            sample.style.color = 'var(--{colour})';
            const wanted = getComputedStyle(sample).color.match(/\\d+/g).map(Number);
            const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
            copy.drawImage(canvas, 0, 0);
            const all = copy.getImageData(0, 0, canvas.width, canvas.height).data;
            const isNear = (at) => wanted.every((part, index) => Math.abs(all[at + index] - part) < 3);
            return all.filter((_, at) => at % 4 === 0 && isNear(at)).length;
        }})($({canvas:?}), $('footer'))"
    );
    browser.evaluate(&count).as_u64().unwrap()
}

#[test]
fn shows_the_reports_figures_and_draws_every_chart_in_light_and_dark() {
    let run = garbage("G1");
    let (browser, text) = (opened(&run), run.text("text", &[]));
    assert!(browser.text("h1").starts_with("GC stopped") && text.contains(&browser.text("h1")));
    assert_eq!(pauses_in_view(&browser), run.report.number("/gc/pauses/count"));
    let by_kind = browser.evaluate("$$('#distribution dd').reduce((sum, one) => sum + +one.textContent, 0)");
    assert_eq!(by_kind, run.report["gc"]["pauses"]["count"]);
    for one in run.report.rows("/gc/mutator_utilisation").iter().filter(|one| !one["minimum"].is_null()) {
        let curve =
            format!("new Map(JSON.parse($('#data').textContent).utilisation).get({})", one["window_ns"]);
        assert!((browser.evaluate(&curve).as_f64().unwrap() - one.number("/minimum")).abs() < 1e-9);
    }
    assert!(browser.text("#longest .phases th").contains("time to safepoint"));
    assert!(browser.text("#longest .stack li").contains("Garbage.main Garbage.java:"));
    assert!(browser.text("#tables th").contains("byte[]"));

    let charts = [
        ("#timeline canvas", "series-0"),
        ("#timeline canvas", "heap"),
        ("#timeline canvas", "rate"),
        ("#distribution canvas", "series-0"),
        ("#percentiles canvas", "accent"),
        ("#utilisation canvas", "accent"),
        ("#flames canvas", "flame-5"),
    ];
    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let [light, dark] = ["light", "dark"].map(|scheme| {
        browser.prefer(scheme);
        for (canvas, colour) in charts {
            assert!(pixels(&browser, canvas, colour) > 20, "{canvas} has no {colour} when {scheme}");
        }
        background()
    });
    browser.click("#theme");
    assert!(light != dark && background() == light);
    browser.assert_quiet();
}

#[test]
fn the_keyboard_reaches_everything() {
    let run = garbage("Serial");
    let browser = opened(&run);
    let all = pauses_in_view(&browser);
    browser.tab_to("#timeline canvas");
    browser.press(UP);
    let (longest, readout) =
        (browser.text("#longest details[open] .length"), browser.text("#timeline .readout"));
    assert_eq!(browser.text(IN_VIEW), longest);
    browser.press(&[LEFT, RIGHT, RIGHT, END, UP, "+++"].concat());
    assert_eq!(browser.text(IN_VIEW), longest);
    assert!(readout.contains("heap") && browser.evaluate("$('#timeline .reset').disabled") == false);
    browser.press(ESCAPE);
    assert_eq!(pauses_in_view(&browser), all);

    browser.tab_to("#distribution canvas");
    browser.press(RIGHT);
    assert!(browser.text("#distribution .readout").contains("pause"));
    browser.tab_to(".locate");
    browser.press(ENTER);
    assert_eq!(browser.text(IN_VIEW), longest);

    browser.tab_to("#flames canvas");
    let root = browser.text(FLAME);
    assert_eq!(root, format!("all | {} samples, 100%", run.report["cpu"]["samples"]));
    browser.press(DOWN);
    assert_ne!(browser.text(FLAME), root);
    browser.press(UP);
    assert_eq!(browser.text(FLAME), root);
    browser.press(&["/garbage.ALLOCATE", ENTER].concat());
    let total = &run.report.row("/cpu/methods", "Garbage.allocate").number("/total");
    let matched: f64 = browser.text("#flames output").split(' ').nth(2).unwrap().parse().unwrap();
    assert!((matched - total).abs() <= 0.05 * total + 2.0, "{matched} of {total}");
    assert!(browser.text(FLAME).starts_with("Garbage.allocate |"));
    assert!(pixels(&browser, "#flames canvas", "match") > 10_000);
    browser.tab_to("#flames canvas");
    browser.press(ESCAPE);
    assert_eq!(browser.text(FLAME), root);

    browser.tab_to(".expand");
    let hidden = || browser.evaluate("$$('tr').filter((row) => !row.checkVisibility()).length").as_u64();
    let before = hidden();
    browser.press(ENTER);
    assert!(hidden() < before);
    browser.assert_quiet();
}

#[test]
fn holds_a_hundred_thousand_pauses_and_zooms_by_mouse() {
    let run = Recorded::with_pauses(100_000);
    let (browser, all) = (opened(&run), run.report.number("/gc/pauses/count"));
    assert!(all >= 100_000.0 && pauses_in_view(&browser) == all, "{all}");
    assert!(browser.evaluate("$$('*').length").as_u64().unwrap() < 10_000);
    browser.click(".legend button");
    assert!((1.0..all / 10.0).contains(&pauses_in_view(&browser)));
    browser.click(".legend button");
    browser.drag("#timeline canvas", 0, 100);
    assert!((1.0..all / 2.0).contains(&pauses_in_view(&browser)));
    browser.click("#timeline .reset");
    assert_eq!(pauses_in_view(&browser), all);

    browser.click(".tabs button:last-child");
    assert!(browser.text(FLAME).contains("collections, 100%"));
    browser.click("#flames canvas");
    assert_eq!(browser.evaluate("$('#flames .reset').disabled"), false);
    browser.assert_quiet();
}

#[test]
fn a_run_in_which_nothing_happened_has_no_empty_charts() {
    let browser =
        opened(&Recorded::new(Scratch::default(), &["--collect", "gc"], &["sh", "-c", "read line"]));
    assert_eq!(browser.text("h1"), "Nothing was measured.");
    assert_eq!(browser.evaluate("$$('canvas, nav a').length"), 0);
    browser.assert_quiet();
}

#[test]
fn shows_domains_phases_and_counters_on_other_versions() {
    let browser = opened(&domains());
    assert!(browser.text("#longest caption").contains("Phases on Domain"));
    let tables = browser.text("#tables th");
    assert!(
        ["Pauses by domain", "Phases", "minor words"].iter().all(|words| tables.contains(words)),
        "{tables}"
    );
    assert!(pixels(&browser, "#timeline canvas", "rate") > 20);
    browser.assert_quiet();
}
