//! The pages, who may read them, and the metrics as Prometheus sees them.

use std::{
    fs::{self, File},
    net::{TcpListener, TcpStream},
    os::unix::{fs::symlink, process::CommandExt},
    process::Command,
};

use gcprobe_tests::{Daemon, NOBODY, Report, Running, Scratch, ask, eventually, gcprobe, unpacked};
use nix::unistd::setfsuid;
use serde_json::{Value, json};

use crate::{counted, garbage, run_watched};

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/alerts.yml");

#[test]
fn the_page_leads_to_each_view_and_shows_names_as_text() {
    let scratch = Scratch::default();
    let mut words = garbage(&scratch, &[], "one");
    let java = std::mem::replace(&mut words[0], scratch.path("<b>java"));
    symlink(java, &words[0]).unwrap();
    let mut jvm = Running::ready(&words);
    let mut daemon = Daemon::start(&scratch, &scratch.watch("one"));
    let pid = daemon.attached();
    jvm.round();
    let live = daemon.get("/").text();
    jvm.finish();
    daemon.run_of(pid);
    daemon.await_idle();
    for page in [live, daemon.get("/").text()] {
        assert!(
            page.contains("&lt;b&gt;java") && !page.contains("<b>") && !page.contains("marker"),
            "{page}"
        );
        let links = page.split('"').filter(|word| word.starts_with("runs/"));
        let views: Vec<_> = links.map(|link| daemon.get(&format!("/{link}"))).collect();
        let [html, json, cpu, alloc] = &views[..] else { panic!("{page}") };
        assert!(
            html.text().contains("Garbage.allocate") && html.head.contains("text/html"),
            "{}",
            html.text()
        );
        assert_eq!(*Report::parse(&json.text()), *daemon.report_of(pid));
        assert!(
            [cpu, alloc].iter().all(|pprof| pprof.body.starts_with(b"\x1f\x8b")) && cpu.body != alloc.body
        );
    }
}

#[test]
fn only_reads_from_its_own_origin_are_answered() {
    let scratch = Scratch::default();
    let mut daemon = Daemon::start(&scratch, "hosts = ['box.test']");
    let _silent: Vec<_> = (0..20).map(|_| TcpStream::connect(&daemon.address).unwrap()).collect();
    fs::write(scratch.path("secret.json"), "{}").unwrap();
    symlink(scratch.path("secret.json"), scratch.path("state/20200101T000000.000Z-a-1.json")).unwrap();
    fs::hard_link(scratch.path("secret.json"), scratch.path("state/20200101T000000.000Z-a-2.json")).unwrap();
    let cases: [(&str, &[&str], u16); 12] = [
        ("GET /health", &[], 200),
        ("HEAD /", &["Host: localhost:1"], 200),
        ("GET /metrics", &["Host: Box.test:9477"], 200),
        ("GET /", &["Host: [::1]:9477", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"], 200),
        ("GET /metrics", &["Host: rebound.test:9477"], 403),
        ("GET /", &["Host: localhost:9477", "Origin: http://localhost:8000"], 403),
        ("GET /metrics", &["Host: localhost", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: script"], 403),
        ("POST /", &["Content-Length: 0"], 405),
        ("DELETE /runs/20200101T000000.000Z-a-1/report.json", &[], 405),
        ("GET /runs/../secret/report.json", &[], 404),
        ("GET /runs/20200101T000000.000Z-a-1/report.json", &[], 404),
        ("GET /runs/20200101T000000.000Z-a-2/report.json", &[], 404),
    ];
    for (request, headers, status) in cases {
        let answer = ask(&daemon.address, request, headers);
        assert_eq!(answer.status, status, "{request} {headers:?}");
        assert!(
            answer.head.contains("cross-origin-resource-policy: same-origin")
                && !answer.head.contains("access-control")
        );
    }
    daemon.reload("pages = 'nobody'", "reloaded");
    assert_eq!([daemon.get("/").status, daemon.get("/metrics").status], [403, 200]);
}

#[test]
fn runs_are_shown_only_to_those_who_may_read_their_files() {
    let statuses_for_nobody = |daemon: &Daemon| {
        // A socket belongs to the user that its thread acted as when it was made.
        let root = setfsuid(NOBODY.into());
        let statuses = ["/", "/metrics"].map(|path| daemon.get(path).status);
        setfsuid(root);
        statuses
    };
    let scratch = Scratch::default();
    let mut daemon = Daemon::start(&scratch, "");
    assert_eq!((daemon.get("/").status, statuses_for_nobody(&daemon)), (200, [403, 200]));
    daemon.reload("pages = 'local'", "reloaded");
    assert_eq!(statuses_for_nobody(&daemon), [200, 200]);
    for command in [gcprobe().gid(NOBODY), gcprobe().env("SUDO_UID", NOBODY.to_string())] {
        assert_eq!(statuses_for_nobody(&Daemon::start_with(command, &Scratch::default(), "")), [200, 200]);
    }
}

fn tool(name: &str) -> Command {
    let path = unpacked("prometheus", name);
    assert!(path.exists(), "{name} is missing; `cargo xtask test` fetches it");
    Command::new(path)
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [results, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {results}{errors}");
    results
}

#[test]
fn prometheus_scrapes_it_and_answers_the_dashboard_and_the_alerts() {
    let scratch = Scratch::default();
    let mut jvm = Running::ready(&garbage(&scratch, &[], "one"));
    let mut daemon = Daemon::start(&scratch, &scratch.watch("one"));
    daemon.attached();
    let scrape = json!({"job_name": "gcprobe", "static_configs": [{"targets": [daemon.address]}]});
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [ALERTS],
        "scrape_configs": [scrape],
    });
    fs::write(scratch.path("prometheus.yml"), config.to_string()).unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let (config, data) = (scratch.path("prometheus.yml"), scratch.path("data"));
    let _prometheus = Running::spawn(tool("prometheus").args([
        "--config.file",
        &config,
        "--storage.tsdb.path",
        &data,
        "--web.listen-address",
        &address,
    ]));
    eventually("Prometheus", || {
        TcpStream::connect(&address).is_ok() && ask(&address, "GET /-/ready", &[]).status == 200
    });
    let values = |query: &str| -> Vec<f64> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer = Report::parse(&ask(&address, &format!("GET /api/v1/query?query={escaped}"), &[]).text());
        answer
            .rows("/data/result")
            .iter()
            .map(|row| row["value"][1].as_str().unwrap().parse().unwrap())
            .collect()
    };
    for _ in 0..2 {
        jvm.round();
        run_watched(&mut daemon, &counted(&scratch, "one"));
        let pauses = r#"sum(gcprobe_gc_pause_seconds_count{watch="one",runtime="jvm"})"#;
        eventually("a scrape", || values(pauses) == [daemon.metric("gcprobe_gc_pause_seconds_count", &[])]);
    }
    jvm.round();

    let dashboard: Value =
        serde_json::from_str(include_str!("../../packaging/grafana-dashboard.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        let query =
            query.replace("$instance", ".*").replace("$watch", "one").replace("$__rate_interval", "5m");
        eventually(&query, || values(&query).iter().any(|value| value.is_finite()));
    }
    daemon.reload("oops", "the old configuration stays");
    eventually("an alert", || values(r#"ALERTS{alertname="GcprobeBadConfiguration"}"#) == [1.0]);

    let metrics = daemon.get("/metrics").text();
    assert!(!metrics.contains("marker") && !metrics.contains("Garbage"));
    let rules = fs::read_to_string(ALERTS).unwrap();
    let words = rules.split(|character: char| !character.is_alphanumeric() && character != '_');
    words
        .filter(|word| word.starts_with("gcprobe_"))
        .for_each(|name| assert!(metrics.contains(name), "{name}"));
    fs::write(scratch.path("metrics"), metrics).unwrap();
    output_of(
        tool("promtool").args(["check", "metrics"]).stdin(File::open(scratch.path("metrics")).unwrap()),
    );
    assert!(output_of(tool("promtool").args(["check", "rules", "--lint-fatal", ALERTS])).contains("7 rules"));
}
