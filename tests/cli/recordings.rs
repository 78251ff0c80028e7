//! `--record` and `gcprobe report`.

use std::{fs, process::Command};

use gcprobe_tests::{Gcprobe, Jdk, Report, Running, Scratch, checks::*, eventually, gcprobe};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::errors::assert_fails;

pub fn service(scratch: &Scratch, [seconds, blocks]: [&str; 2]) -> Running {
    let java =
        scratch.java(&Jdk::system(), "Service", &["-XX:+UseSerialGC", "-Xmn8m", "-Xmx512m", "-XX:-Inline"]);
    Running::ready(&[java, [seconds, blocks, "2000"].map(String::from).into()].concat())
}

/// Records one round, and gives the live report.
pub fn record(workload: &mut Running, path: &str, options: &[&str]) -> Report {
    let probe = Gcprobe::attach(workload.pid(), &[&["--record", path], options].concat());
    workload.round();
    probe.interrupt()
}

fn output_of(command: &mut Command) -> String {
    let ended = Running::spawn(command).finish();
    assert_eq!(ended.status, 0, "{}", ended.errors);
    ended.output
}

fn report(path: &str, options: &[&str]) -> Report {
    Report::parse(&output_of(gcprobe().args(["report", path, "--format", "json"]).args(options)))
}

#[test]
fn a_report_equals_the_live_one_without_root_or_the_binaries() {
    let (scratch, gone) = (Scratch::default(), Scratch::default());
    let (path, copy) = (scratch.path("run"), scratch.path("gcprobe"));
    let churn = gone.compile("native/churn.c", &[]);
    let both = format!("{churn} 0.3 </dev/null; echo | {churn} 0.3; exec \"$@\" 0.5");
    let words = [
        vec!["sh".into(), "-c".into(), both, "sh".into()],
        gone.java(&Jdk::system(), "Garbage", &["-Xmx64m"]),
    ];
    let live = Gcprobe::launch(&["--record", &path, "--addresses", "--frequency", "499"], &words.concat());
    assert!(live.number("/gc/pauses/count") > 0.0 && live.rows("/processes").len() > 2);
    drop(gone);
    fs::copy(gcprobe().get_program(), &copy).unwrap();
    let as_nobody = |options: &[&str]| {
        let nobody = ["--reuid=65534", "--regid=65534", "--clear-groups", &copy, "report", &path];
        output_of(Command::new("setpriv").args(nobody).args(options))
    };
    assert!(*Report::parse(&as_nobody(&["--format", "json", "--addresses"])) == *live);
    for format in ["text", "html", "folded", "svg"] {
        assert!(as_nobody(&["--format", format]).contains("Garbage.allocate"), "{format}");
    }
    assert!(as_nobody(&["--format", "perfetto"]).contains("System.gc()"));
    as_nobody(&["--format", "pprof", "--output", &scratch.path("pprof")]);
    assert!(fs::read(scratch.path("pprof")).unwrap().starts_with(b"\x1f\x8b"));
}

#[test]
fn a_format_with_details_equals_the_live_one() {
    let scratch = Scratch::default();
    let (path, mut jvm) = (scratch.path("run"), service(&scratch, ["0.5", "2000"]));
    let options = ["--format", "html", "--record", &path, "--pid", &jvm.pid().to_string()];
    let mut probe = Running::spawn(gcprobe().args(options));
    probe.await_error_line("gcprobe: attached");
    jvm.round();
    probe.signal(Signal::SIGINT);
    assert!(probe.finish().output == output_of(gcprobe().args(["report", &path, "--format", "html"])));
}

#[test]
fn cuts_by_time_and_by_thread_add_up_to_the_whole() {
    let scratch = Scratch::default();
    let path = scratch.path("run");
    let whole =
        record(&mut service(&scratch, ["2", "2000"]), &path, &["--budget", "20%", "--frequency", "999"]);
    let [early, late] = ["--to", "--from"].map(|option| report(&path, &[option, "1.5s"]));
    for figure in ["/gc/pauses/count", "/gc/pauses/sum_ns", "/gc/cycles", "/cpu/samples", "/duration_ns"] {
        assert!(late.number(figure) > 0.0, "{figure}");
        assert_eq!(early.number(figure) + late.number(figure), whole.number(figure), "{figure}");
    }
    assert!(early.rows("/gc/longest").iter().all(|pause| pause.number("/at_ns") < 1.5e9));
    assert!(early.number("/duration_ns") <= 1.5e9 && late.has_note("from 1.500 s to its end"));

    // The name is longer than the kernel keeps.
    let server = report(&path, &["--thread", "request-server-main"]);
    assert_within("serving", server.total_share("Service.serve"), 0.5..);
    assert!(server.number("/cpu/samples") < whole.number("/cpu/samples"));
    assert!(server["gc"]["pauses"] == whole["gc"]["pauses"] && server["allocator"].is_null());
    assert_eq!(report(&path, &["--thread", "*"])["cpu"], whole["cpu"]);
    let collector = report(&path, &["--thread", "VM Thread"]);
    assert!(collector.find("/cpu/methods", "Service.serve").is_none());
    assert_fails(
        gcprobe().args(["report", &path, "--thread", "none"]),
        1,
        &["no thread", "\"request-server-\""],
    );
    assert_fails(gcprobe().args(["report", &path, "--from", "1h"]), 1, &["--from", "its run took"]);
    assert_fails(gcprobe().args(["report", &path, "--from", "2", "--to", "1"]), 2, &["later than --from"]);
}

#[test]
fn a_killed_run_leaves_what_it_had_seen() {
    let scratch = Scratch::default();
    let (path, mut jvm) = (scratch.path("run"), service(&scratch, ["0.5", "2000"]));
    let (probe, witness) =
        (Gcprobe::attach(jvm.pid(), &["--record", &path]), Gcprobe::attach(jvm.pid(), &[]));
    jvm.round();
    let pauses = witness.interrupt().number("/gc/pauses/count");
    eventually("the pauses to be written", || report(&path, &[]).number("/gc/pauses/count") >= pauses);
    probe.0.signal(Signal::SIGKILL);
    assert_eq!(probe.0.finish().status, 137);
    let left = report(&path, &[]);
    assert!(
        pauses > 10.0 && left.number("/gc/pauses/count") == pauses && left.has_note("without the run's end")
    );
    let share = left.number("/gc/pauses/sum_ns") / left.number("/duration_ns");
    assert_about("paused share", left.number("/gc/paused_share") / share, 1.0, 0.05);
    assert!(
        left.rows("/allocator/operations")
            .iter()
            .all(|row| row["exact"] == false && row["coverage"].is_null())
    );
}

#[test]
fn a_full_disk_ends_the_recording_but_not_the_run() {
    let scratch = Scratch::default();
    let (disk, mut jvm) = (scratch.path("disk"), service(&scratch, ["60", "2000"]));
    let script = "mkdir $0 && mount -t tmpfs -o size=64k none $0 && trap : INT && \"$@\"; echo $? >&2; cp $0/run $0.run";
    let mut confined = Command::new("unshare");
    confined.args(["--mount", "sh", "-c", script, &disk]).arg(gcprobe().get_program());
    let mut probe = Gcprobe::attach_with(&mut confined, jvm.pid(), &["--record", &format!("{disk}/run")]).0;
    jvm.go();
    probe.await_error_line("gcprobe: cannot write");
    drop(jvm);
    let ended = probe.finish();
    assert!(ended.errors.contains("No space left") && ended.errors.ends_with("\n1\n"), "{}", ended.errors);
    let (live, left) = (Report::parse(&ended.output), report(&format!("{disk}.run"), &[]));
    assert!((1.0..=live.number("/gc/pauses/count")).contains(&left.number("/gc/pauses/count")));
    assert!(left.has_note("out of disk"));
}

#[test]
fn a_damaged_or_foreign_file_is_refused_and_no_recording_is_overwritten() {
    let scratch = Scratch::default();
    let (path, other) = (scratch.path("run"), scratch.path("other"));
    let live = Gcprobe::launch(&["--record", &path], &["sh", "-c", "read line"]);
    let good = fs::read(&path).unwrap();
    let with = |index: usize, byte: u8| [&good[..index], &[byte], &good[index + 1..]].concat();
    for (bytes, words) in [
        (Vec::new(), "it is empty"),
        (live.to_string().into_bytes(), "not a gcprobe recording"),
        (with(0, b'?'), "as a binary file"),
        (with(12, 2), "format version 2"),
        (with(good.len() - 1, !good[good.len() - 1]), "damaged after byte"),
        (good[..20].into(), "before its first event"),
    ] {
        fs::write(&other, bytes).unwrap();
        assert_fails(gcprobe().args(["report", &other]), 1, &[words]);
    }
    assert_fails(gcprobe().args(["report", &path, "--output", &path]), 1, &["overwrite"]);
    assert_fails(gcprobe().args(["--record", &path, "--output", &path, "--", "true"]), 1, &["overwrite"]);
    assert_fails(gcprobe().args(["--record", &path, "--", "/no/such"]), 127, &["cannot run"]);
    assert_fails(gcprobe().args(["--record", &scratch.path("no/run"), "--", "true"]), 1, &["--record"]);
    assert_eq!(fs::read(&path).unwrap(), good);
}

/// Later versions may add fields.
fn assert_holds(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(name, then)| assert_holds(&now[name], then, &format!("{path}/{name}")))
        }
        (Value::Array(rows), Value::Array(earlier)) if rows.len() == earlier.len() => {
            rows.iter().zip(earlier).for_each(|(now, then)| assert_holds(now, then, path))
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn a_recording_of_each_format_version_gives_the_figures_of_its_live_run() {
    let kept = |name: &str| format!("{}/cli/recordings/{name}", env!("CARGO_MANIFEST_DIR"));
    let live = Report::parse(&fs::read_to_string(kept("version-1.json")).unwrap());
    assert!(live.number("/gc/pauses/count") > 0.0);
    assert_holds(&report(&kept("version-1.gcprobe"), &[]), &live, "");
}
