//! A program whose names are markup.

use gcprobe_tests::{Browser, Recorded, Running, Scratch, keys::ENTER};

const FUNCTION: &str = "</script><img/src/onerror>]]>&\"';";

#[test]
fn a_browser_shows_them_as_text() {
    let scratch = Scratch::default();
    let (built, program) = (scratch.compile("native/split.c", &[]), scratch.path("<i id=name>"));
    let renaming = format!("most={FUNCTION}");
    assert_eq!(
        Running::start(&["objcopy", "--redefine-sym", &renaming, &built, &program]).finish().status,
        0
    );
    let (run, browser) = (
        Recorded::new(scratch, &["--collect", "cpu", "--frequency", "999"], &[&program, "0.5"]),
        Browser::start(),
    );

    browser.open(&run.write("html", &[]));
    assert!(browser.text("title").starts_with("<i id=name>") && browser.text("h1").contains(FUNCTION));
    browser.press(&["/<img", ENTER].concat());
    assert_eq!(browser.text("#flames .readout b"), FUNCTION);
    assert_eq!(browser.evaluate("$$('img, #name').length"), 0);
    browser.assert_quiet();

    browser.open(&run.write("svg", &[]));
    assert!(browser.text("#boxes text").contains(FUNCTION));
    assert_eq!(browser.evaluate("$$('img, #name, parsererror').length"), 0);
    browser.assert_quiet();
}
