//! Every watch here selects by a marker, or a cgroup, that only the test's own processes have.

mod config;
mod http;
mod runs;
mod selection;

use gcprobe_tests::{Daemon, Jdk, Running, Scratch};

/// Makes 50 calls of `calloc` when told to, and exits.
fn counted(scratch: &Scratch, marker: &str) -> Vec<String> {
    let built = Some(scratch.path("counted")).filter(|path| std::path::Path::new(path).exists());
    let program = built.unwrap_or_else(|| scratch.compile("native/counted.c", &[]));
    vec![program, "50".into(), "2000".into(), scratch.marker(marker)]
}

fn garbage(scratch: &Scratch, options: &[&str], marker: &str) -> Vec<String> {
    let options = [&["-XX:+UseSerialGC", "-Xmx96m"], options].concat();
    [scratch.java(&Jdk::system(), "Garbage", &options), vec!["0.6".into(), scratch.marker(marker)]].concat()
}

fn behind(wrapper: &[&str], words: Vec<String>) -> Vec<String> {
    wrapper.iter().map(|&word| word.into()).chain(words).collect()
}

/// Has a waiting workload run once and exit, and returns its pid.
fn complete(mut workload: Running) -> i32 {
    let pid = workload.pid();
    workload.go();
    assert_eq!(workload.finish().status, 0);
    pid
}

fn run_watched(daemon: &mut Daemon, words: &[String]) -> i32 {
    let workload = Running::ready(words);
    daemon.await_attached(workload.pid());
    complete(workload)
}
