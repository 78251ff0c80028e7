//! What each run leaves behind, and for how long.

use std::{
    fs::{self, File},
    os::unix::{fs::MetadataExt, net::UnixDatagram},
    process::Command,
    time::{Duration, SystemTime},
};

use gcprobe_tests::{
    Daemon, Jdk, Report, Running, Scratch,
    checks::*,
    code_of, eventually, gcprobe,
    safepoint_log::{self, Log},
};
use nix::sys::signal::Signal;

use crate::{behind, complete, counted, garbage, run_watched};

#[test]
fn jvms_side_by_side_each_get_their_own_pauses_whatever_a_third_does() {
    let scratch = Scratch::default();
    let [one, two, bad] = ["one", "two", "bad"].map(|name| {
        let logging = safepoint_log::options(&Jdk::system(), &scratch.path(name));
        let young = if name == "one" { "-Xmn16m" } else { "-Xmn48m" };
        let options: Vec<&str> = logging.iter().map(String::as_str).chain([young]).collect();
        Running::ready(&garbage(&scratch, &options, name))
    });
    let mut daemon = Daemon::start(&scratch, &["one", "two", "bad"].map(|name| scratch.watch(name)).concat());
    let mut jvms = [one, two, bad];
    for _ in &jvms {
        daemon.attached();
    }
    let on_jvm = |target: &&String| target.ends_with("libjvm.so");
    assert!(
        daemon.running.descriptors().iter().filter(on_jvm).count() < jvms.len(),
        "the JVM's file is shared"
    );
    jvms.iter_mut().for_each(Running::go);
    let [one, two, bad] = jvms;
    bad.signal(Signal::SIGSTOP);
    for (name, mut jvm) in [("one", one), ("two", two)] {
        jvm.await_ready();
        let pid = jvm.pid();
        assert_eq!(jvm.finish().status, 0);
        let (report, logged) = (daemon.report_of(pid), Log::read(&scratch.path(name), 0).gc_stops());
        assert_eq!(report.number("/gc/pauses/count"), logged.len() as f64);
        assert!(report.number("/probe/cost") > 0.0 && report["lost_events"] == 0);
        assert_eq!(report.rows("/processes").len(), 1);

        let label = format!("watch=\"{name}\"");
        assert_eq!(daemon.metric("gcprobe_gc_pause_seconds_count", &[&label, "jvm"]), logged.len() as f64);
        let sum_ns = 1e9 * daemon.metric("gcprobe_gc_pause_seconds_sum", &[&label]);
        assert!((sum_ns - report.number("/gc/pauses/sum_ns")).abs() < 10.0);
        assert_eq!(
            daemon.metric("gcprobe_allocated_bytes_total", &[&label]),
            report.number("/allocations/bytes")
        );

        let recording = format!("{}/{}.gcprobe", daemon.state_dir, daemon.run_of(pid));
        let replayed = Running::spawn(gcprobe().args(["report", "--format", "json", &recording])).finish();
        assert_eq!(*Report::parse(&replayed.output), *report);
    }
    bad.signal(Signal::SIGKILL);
    assert_eq!(daemon.report_of(bad.pid())["target"]["runtime"], "jvm");
    assert_eq!(fs::metadata(&daemon.state_dir).unwrap().mode() & 0o777, 0o750);
    assert!(daemon.files("").iter().all(|path| fs::metadata(path).unwrap().mode() & 0o777 == 0o640));
}

#[test]
fn the_heaps_growth_tells_allocation_where_objects_are_not_counted() {
    const EDEN: f64 = (16 << 20) as f64;
    let scratch = Scratch::default();
    let jvm = Running::ready(&garbage(&scratch, &["-Xmn20m"], "one"));
    let mut daemon = Daemon::start(&scratch, &format!("collect = ['gc']\n{}", scratch.watch("one")));
    daemon.attached();
    let gaps = daemon.report_of(complete(jvm)).number("/gc/pauses/count") - 1.0;
    let edens = daemon.metric("gcprobe_allocated_bytes_total", &[]) / EDEN;
    assert_within("gaps", gaps, 3.0..);
    assert_within("edens a gap", edens / gaps, 0.8..1.05);
}

#[test]
fn the_units_capabilities_reach_another_users_jvm_and_its_perf_map() {
    let unit = include_str!("../../packaging/gcprobe.service");
    let granted = unit.lines().filter_map(|line| line.strip_prefix("CapabilityBoundingSet="));
    let granted: String =
        granted.flat_map(str::split_whitespace).map(|name| name.replace("CAP_", ",+")).collect();
    let mut confined = Command::new("setpriv");
    confined.arg(format!("--bounding-set=-all{}", granted.to_lowercase())).arg(gcprobe().get_program());

    let scratch = Scratch::default();
    let java = scratch.java(
        &Jdk::system().unknown_copy(&scratch),
        "Garbage",
        &["-XX:+UseSerialGC", "-Xmx512m", "-Xmn400m"],
    );
    let words = [java, vec!["1.5".into(), scratch.marker("one")]].concat();
    let mut jvm =
        Running::ready(&behind(&["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"], words));
    // It may be asked for a map only once, so its code must be compiled by then.
    jvm.round();
    let mut daemon = Daemon::start_with(&mut confined, &scratch, &scratch.watch("one"));
    daemon.attached();
    let report = daemon.report_of(complete(jvm));
    assert!(report.has_note("perf map") && report.number("/gc/pauses/count") >= 1.0);
    assert_within("samples", report.row("/cpu/methods", "Garbage.allocate").number("/total"), SOME);
}

#[test]
fn old_and_surplus_runs_go_and_other_files_stay() {
    let scratch = Scratch::default();
    fs::create_dir(scratch.path("state")).unwrap();
    let names = ["notes.json", "20200101T000000.000Z-a-1.gcprobe", "20200102T000000.000Z-a-2.gcprobe"];
    let names = [&names[..], &["20200102T000000.000Z-a-2.json", "20200103T000000.000Z-a-3.gcprobe"]].concat();
    let paths: Vec<_> = names.iter().map(|name| scratch.path(&format!("state/{name}"))).collect();
    for (path, hours) in paths.iter().zip([90, 50, 3, 3, 2]) {
        let file = File::create(path).unwrap();
        file.set_len(100_000).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
    }
    let await_only = |daemon: &Daemon, kept: &[usize]| {
        eventually("rotation", || daemon.files("").iter().eq(kept.iter().map(|&index| &paths[index])));
    };
    let mut daemon = Daemon::start(&scratch, "max_age = '2days'");
    await_only(&daemon, &[2, 3, 4, 0]);
    daemon.reload("max_size = '250kB'", "reloaded");
    await_only(&daemon, &[4, 0]);
    eventually("the size to be told", || daemon.metric("gcprobe_state_bytes", &[]) == 100_000.0);
}

#[test]
fn a_long_process_is_split_into_runs_and_a_stop_saves_the_last() {
    let scratch = Scratch::default();
    let workload = Running::ready(&counted(&scratch, "one"));
    let untouched = code_of(workload.pid());
    let socket = UnixDatagram::bind(scratch.path("systemd")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let await_state = |state: &str| {
        let mut message = [0; 256];
        while !socket
            .recv(&mut message)
            .map(|length| message[..length].starts_with(state.as_bytes()))
            .unwrap()
        {}
    };
    let settings = format!("split_after = '500ms'\n{}", scratch.watch("one"));
    let daemon =
        Daemon::start_with(gcprobe().env("NOTIFY_SOCKET", scratch.path("systemd")), &scratch, &settings);
    await_state("READY=1");
    await_state("WATCHDOG=1");
    eventually("two runs", || daemon.files(".json").len() >= 2);
    daemon.running.signal(Signal::SIGTERM);
    await_state("STOPPING=1");
    eventually("the daemon to end", || daemon.running.status("State").starts_with('Z'));
    assert!(
        daemon.files(".json").len() >= 3 && daemon.files(".json").len() == daemon.files(".gcprobe").len()
    );
    assert_eq!(daemon.running.finish().status, 0);
    assert!(code_of(workload.pid()) == untouched);
    complete(workload);
}

#[test]
fn a_killed_daemons_run_is_still_shown() {
    let scratch = Scratch::default();
    let workload = Running::ready(&counted(&scratch, "one"));
    let daemon = Daemon::start(&scratch, &scratch.watch("one"));
    eventually("a recording", || {
        daemon.files(".gcprobe").iter().any(|path| fs::metadata(path).unwrap().len() > 100)
    });
    drop(daemon);
    complete(workload);
    let daemon = Daemon::start(&scratch, "");
    let page = daemon.get("/").text();
    let link = page.split('"').find(|word| word.ends_with("report.json")).unwrap();
    assert!(page.contains("cut short"));
    assert!(Report::parse(&daemon.get(&format!("/{link}")).text()).has_note("without the run's end"));
}

#[test]
fn a_directory_that_cannot_be_written_costs_only_the_files() {
    let scratch = Scratch::default();
    let words = counted(&scratch, "one");
    let mut daemon = Daemon::start(&scratch, &scratch.watch("one"));
    fs::remove_dir(&daemon.state_dir).unwrap();
    run_watched(&mut daemon, &words);
    eventually("both failures", || daemon.metric("gcprobe_failures_total", &["write"]) == 2.0);
    fs::create_dir(&daemon.state_dir).unwrap();
    let pid = run_watched(&mut daemon, &words);
    daemon.report_of(pid);
}

#[test]
fn short_lived_targets_leave_nothing_open() {
    let scratch = Scratch::default();
    let words = counted(&scratch, "one");
    let mut daemon = Daemon::start(&scratch, &scratch.watch("one"));
    let held = |daemon: &Daemon| {
        daemon.running.descriptors().iter().filter(|target| !target.starts_with('/')).count()
    };
    // Its loop opens two more just after it has said that it listens, and only the loop answers this.
    daemon.reload(&scratch.watch("one"), "reloaded");
    let before = held(&daemon);
    for index in 0..40 {
        // Every other one may die at any step of being attached to.
        let workload = Running::start(&words);
        if index % 2 == 0 {
            daemon.await_attached(workload.pid());
        } else {
            std::thread::sleep(Duration::from_micros(index * 200));
        }
    }
    daemon.await_idle();
    eventually("descriptors to be closed", || held(&daemon) <= before);
    assert!(daemon.files(".json").len() >= 20);
    assert_eq!(daemon.metric("gcprobe_failures_total", &[]), 0.0);
}
