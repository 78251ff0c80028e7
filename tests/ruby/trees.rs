use gcprobe_tests::{Gcprobe, Report, Ruby, Running, gcprobe};

const WORKERS: usize = 4;

/// `lines` are those in which the workers told their ids and collections.
fn check_workers(report: &Report, lines: &str) {
    let processes = report.rows("/processes");
    assert_eq!(processes.len(), 1 + WORKERS);
    let told = lines.lines().filter_map(|line| line.split_once(' '));
    let told: Vec<(i32, f64)> =
        told.filter_map(|(pid, count)| pid.parse().ok().zip(count.parse().ok())).collect();
    assert_eq!(told.len(), WORKERS, "{lines}");
    for (pid, count) in told {
        let worker = processes.iter().find(|process| process["target"]["pid"] == pid).expect("a worker");
        assert!(count > 0.0);
        assert_eq!(worker.number("/gc/cycles"), count);
    }
    assert_eq!(
        processes.iter().map(|process| process.number("/gc/cycles")).sum::<f64>(),
        report.number("/gc/cycles")
    );
    report.row("/gc/triggers", "block (2 levels) in Object#serve");
}

fn server() -> Vec<String> {
    Ruby::system().workload("server", &[&WORKERS.to_string()])
}

#[test]
fn a_launched_servers_workers_are_each_reported() {
    let mut running = Running::spawn(gcprobe().args(["--format", "json", "--"]).args(server()));
    running.go();
    let ended = running.finish();
    check_workers(&Report::parse(&ended.output), &ended.errors);
}

#[test]
fn so_are_those_of_a_running_one_with_follow() {
    let mut server = Running::ready(&server());
    let probe = Gcprobe::attach(server.pid(), &["--follow"]);
    server.go();
    let lines = server.await_ready().join("\n");
    check_workers(&probe.interrupt(), &lines);
}
