//! What the formats refuse, and where they write.

use std::fs;

use gcprobe_tests::{Running, Scratch, gcprobe};

#[test]
fn a_binary_format_is_refused_on_a_terminal_before_the_command_starts() {
    let scratch = Scratch::default();
    let (ran, piped) = (scratch.path("ran"), scratch.path("piped"));
    let on_terminal = |redirection: &str| {
        let line =
            format!("{} --format pprof {redirection} -- touch {ran}", gcprobe().get_program().display());
        Running::start(&["script", "--quiet", "--return", "--command", &line, "/dev/null"]).finish()
    };
    for redirection in ["", "--output /dev/tty"] {
        let ended = on_terminal(redirection);
        assert!(ended.status == 1 && ended.output.contains("give --output FILE"), "{}", ended.output);
        assert!(!fs::exists(&ran).unwrap());
    }
    assert_eq!(on_terminal(&format!("> {piped}")).status, 0);
    assert!(fs::read(piped).unwrap().starts_with(&[0x1f, 0x8b]));
}

#[test]
fn stacks_that_cannot_be_had_are_an_error_that_spares_the_file() {
    let scratch = Scratch::default();
    let path = scratch.path("earlier");
    fs::write(&path, "earlier").unwrap();
    for (options, remedy) in [
        ("--format html --stacks cpu", "add --format folded, svg or pprof"),
        ("--format svg --stacks alloc --collect cpu", "add alloc to --collect"),
        ("--format folded --stacks triggers", "no GC trigger stacks were measured"),
    ] {
        let ended =
            Running::spawn(gcprobe().args(options.split(' ')).args(["-o", &path, "--", "true"])).finish();
        assert!(ended.status == 1 && ended.errors.contains(remedy), "{options}: {}", ended.errors);
        assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");
    }
}
