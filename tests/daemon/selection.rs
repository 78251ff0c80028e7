//! Which processes the daemon attaches to.

use std::{fs, process::Command};

use gcprobe_tests::{Daemon, Running, Scratch, checks::*, eventually, gcprobe};

use crate::{behind, complete, counted, garbage, run_watched};

#[test]
fn running_and_later_processes_are_taken_and_no_others() {
    let scratch = Scratch::default();
    let [earlier, other] = ["one", "other"].map(|marker| Running::ready(&counted(&scratch, marker)));
    let mut daemon = Daemon::start(&scratch, &scratch.watch("one"));
    assert_eq!(daemon.attached(), earlier.pid());
    let later_other = Running::ready(&counted(&scratch, "other"));
    let later = Running::ready(&counted(&scratch, "one"));
    assert_eq!(daemon.attached(), later.pid());
    assert_eq!(daemon.metric("gcprobe_targets", &[]), 2.0);

    let [earlier, later, ..] = [earlier, later, other, later_other].map(complete);
    assert_eq!(daemon.report_of(earlier).calls("calloc"), 50);
    // Its start was missed, so its counts must not pass for whole.
    assert_eq!(daemon.report_of(later).operation("calloc")["exact"], false);
    daemon.await_idle();
    assert_eq!(daemon.files("").len(), 4);
}

#[test]
fn a_run_follows_an_exec_only_to_a_selected_program() {
    let scratch = Scratch::default();
    let mut daemon = Daemon::start(&scratch, &scratch.watch("one"));
    for (next, is_followed) in [("one", true), ("other", false)] {
        let script = format!("echo ready; read line; exec {}", counted(&scratch, next).join(" "));
        let mut shell = Running::ready(&["sh", "-c", &script, &scratch.marker("one")]);
        daemon.await_attached(shell.pid());
        shell.round();
        if is_followed {
            daemon.await_attached(shell.pid());
        } else {
            assert_eq!(daemon.report_of(shell.pid())["target"]["command"], "sh");
        }
        assert_eq!(daemon.metric("gcprobe_targets", &[]), f64::from(is_followed));
        complete(shell);
        daemon.await_idle();
    }
}

#[test]
fn a_forked_worker_has_a_run_of_its_own() {
    let scratch = Scratch::default();
    let mut daemon = Daemon::start(&scratch, &scratch.watch("one"));
    let script = "echo ready; read line; (read line); true";
    let mut shell = Running::ready(&["sh", "-c", script, &scratch.marker("one")]);
    daemon.await_attached(shell.pid());
    shell.go();
    let worker = daemon.attached();
    assert_ne!(worker, complete(shell));
    assert_eq!(daemon.report_of(worker).rows("/processes").len(), 1);
}

#[test]
fn a_user_narrows_a_watch() {
    let scratch = Scratch::default();
    let words = counted(&scratch, "one");
    let mut daemon = Daemon::start(&scratch, &(scratch.watch("one") + "user = 'nobody'"));
    let _of_root = Running::ready(&words);
    let of_nobody = Running::ready(&behind(&["setpriv", "--reuid=nobody"], words));
    assert_eq!(daemon.attached(), of_nobody.pid());
    assert_eq!(daemon.metric("gcprobe_targets", &[]), 1.0);
}

struct Cgroup(String);

impl Cgroup {
    fn new(name: &str) -> Self {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let root =
            mounts.lines().find(|line| line.contains(" cgroup2 ")).and_then(|line| line.split(' ').nth(1));
        let path = format!("{}/{name}", root.expect("cgroup2 is mounted"));
        fs::create_dir(&path).unwrap();
        Self(path)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
fn units_and_cgroups_select_what_is_in_them() {
    let scratch = Scratch::default();
    let (name, words) = (format!("gcprobe-test-{}", std::process::id()), counted(&scratch, "none"));
    let cgroups = [".service", "-box", "-other"].map(|ending| Cgroup::new(&format!("{name}{ending}")));
    let watches =
        format!("[[watch]]\nname = 'unit'\nunit = '{name}'\n[[watch]]\nname = 'box'\ncgroup = '/{name}-b*'");
    let mut daemon = Daemon::start(&scratch, &watches);
    let [in_unit, in_box, outside] = cgroups.each_ref().map(|cgroup| {
        let script = format!("echo $$ >{}/cgroup.procs; exec \"$@\"", cgroup.0);
        behind(&["sh", "-c", &script, "sh"], words.clone())
    });
    let outside = Running::ready(&outside);
    for (watch, words) in [("unit", in_unit), ("box", in_box)] {
        let pid = run_watched(&mut daemon, &words);
        assert!(daemon.run_of(pid).contains(watch));
    }
    let pid = complete(outside);
    daemon.await_idle();
    assert!(daemon.files(&format!("-{pid}.json")).is_empty());
}

#[test]
fn a_jvm_in_a_container_is_recorded() {
    let scratch = Scratch::default();
    let watch = format!("[[watch]]\nname = 'one'\ncommand = '^\\S*/java .* {}$'", scratch.marker("one"));
    let container = ["unshare", "--pid", "--kill-child", "--mount-proc", "--net", "sh", "-c"];
    let wrapper = [&container[..], &["mount -t tmpfs tmpfs /tmp && exec \"$@\"", "sh"]].concat();
    // In a small heap, the collector would have nearly all of the CPU samples.
    let words = behind(&wrapper, garbage(&scratch, &["-Xmx512m", "-Xmn400m"], "one"));
    let mut daemon = Daemon::start(&scratch, &watch);
    let jvm = Running::ready(&words);
    let pid = daemon.attached();
    eventually("the JVM to be known", || daemon.get("/").text().contains("HotSpot"));
    complete(jvm);
    let report = daemon.report_of(pid);
    assert!(report.number("/gc/pauses/count") >= 1.0);
    assert_within("samples", report.row("/cpu/methods", "Garbage.allocate").number("/total"), SOME);
}

#[test]
fn a_daemon_that_gets_no_news_looks_for_itself() {
    let scratch = Scratch::default();
    let words = counted(&scratch, "one");
    let mut isolated = Command::new("unshare");
    isolated.args(["--pid", "--kill-child", "--mount-proc"]).arg(gcprobe().get_program());
    let mut daemon = Daemon::start_with(&mut isolated, &scratch, &scratch.watch("one"));
    let namespace = format!("--pid=/proc/{}/ns/pid_for_children", daemon.running.pid());
    let workload = Running::ready(&behind(&["nsenter", &namespace], words));
    let pid = daemon.attached();
    complete(workload);
    assert_eq!(daemon.report_of(pid)["target"]["command"], "counted");
}
