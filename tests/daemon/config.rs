//! `--check`, and reloads.

use std::fs;

use gcprobe_tests::{Daemon, Running, Scratch, gcprobe};

use crate::{complete, counted, run_watched};

fn check(text: &str) -> (i32, String) {
    let scratch = Scratch::default();
    fs::write(scratch.path("config"), text).unwrap();
    let ended =
        Running::spawn(gcprobe().args(["daemon", "--check", "--config", &scratch.path("config")])).finish();
    (ended.status, ended.errors)
}

#[test]
fn each_fault_is_told_with_its_line_and_cause() {
    let cases = [
        ("\nlisten = 9477", "line 2", "expected a string"),
        ("listen = 'everywhere'", "line 1", "an IP address and a port"),
        ("\n\nstate_dir = 'here'", "line 3", "starts with /"),
        ("max_size = '5'", "line 1", "such as 500MB"),
        ("max_age = 'old'", "line 1", "max_age"),
        ("max_age = '30'", "line 1", "with its unit"),
        ("hosts = [\n'box:9477']", "line 2", "a bare name"),
        ("collect = [\n'gc',\n'heap']", "line 3", "cpu, gc and alloc"),
        ("\n[[watch]]\nname = 'a'", "line 2", "selects nothing"),
        ("[[watch]]\ncommand = 'a'", "line 1", "no name"),
        ("[[watch]]\nname = '../a'\ncommand = 'a'", "line 2", "ASCII letters"),
        ("[[watch]]\nname = 'a'\ncomand = 'a'", "line 3", "unknown field `comand`"),
        ("[[watch]]\nname = 'a'\ncommand = 'a('", "line 3", "no regular expression"),
        ("[[watch]]\nname = 'a'\ncommand = 'java|'", "line 3", "matches every process"),
        ("[[watch]]\nname = 'a'\nuser = 'no such user'", "line 3", "no such user"),
        ("[[watch]]\nname = 'a'\nuser = 7\n[[watch]]\nname = 'a'\nuser = 8", "line 5", "earlier watch"),
        ("[[watch]]\nname = 'a\n", "line 2", "string"),
    ];
    for (text, line, cause) in cases {
        let (status, errors) = check(text);
        assert!(
            status == 1 && errors.contains(&format!("{line}:")) && errors.contains(cause),
            "{text}: {errors}"
        );
    }
}

#[test]
fn the_example_watches_nothing_and_its_comments_are_valid() {
    let example = include_str!("../../packaging/config.toml");
    let (status, errors) = check(example);
    assert!(status == 0 && errors.contains("nothing is attached to"), "{errors}");
    let uncommented =
        example.replace("\n# ", "\n## ").replace("\n#", "\n").replace("\"bench\"", "\"nobody\"");
    let (status, errors) = check(&format!("\u{feff}{}", uncommented.replace('\n', "\r\n")));
    assert!(status == 0 && errors.contains("the watch orders"), "{errors}");
}

#[test]
fn a_reload_takes_effect_unless_it_is_bad() {
    let scratch = Scratch::default();
    let [one, two] = ["one", "two"].map(|marker| Running::ready(&counted(&scratch, marker)));
    let mut daemon = Daemon::start(&scratch, "");
    assert!(daemon.get("/").text().contains("None now"));
    daemon.reload(&scratch.watch("one"), "reloaded");
    assert_eq!(daemon.attached(), one.pid());

    for (bad, cause) in
        [(scratch.watch("two") + "oops", "line 6"), ("budget = '5%'".into(), "line 3: a reload cannot")]
    {
        let refusal = daemon.reload(&bad, "the old configuration stays");
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(daemon.metric("gcprobe_config_last_reload_successful", &[]), 0.0);
    let pid = run_watched(&mut daemon, &counted(&scratch, "one"));
    daemon.run_of(pid);

    daemon.reload(&scratch.watch("two"), "reloaded");
    assert_eq!(daemon.attached(), two.pid());
    assert_eq!(daemon.report_of(one.pid())["target"]["command"], "counted");
    assert!(!daemon.get("/metrics").text().contains(r#"watch="one""#));
    assert_eq!(daemon.metric("gcprobe_config_last_reload_successful", &[]), 1.0);
    complete(one);
}

#[test]
fn a_second_daemon_is_refused_the_same_directory() {
    let scratch = Scratch::default();
    let _first = Daemon::start(&scratch, "");
    let second =
        Running::spawn(gcprobe().args(["daemon", "--config", &scratch.path("config.toml")])).finish();
    assert!(second.status == 1 && second.errors.contains("another daemon"), "{}", second.errors);
}
