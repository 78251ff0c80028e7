//! How quickly an hour's recording is reported on, and how well `diff` tells a regression from noise.

use std::{fs, time::Instant};

use gcprobe_tests::{Gcprobe, Jdk, Report, Running, Scratch, gcprobe};

use crate::{
    figures::{repeat, show},
    stretch::stretch,
};

const HOUR_NS: f64 = 3600e9;
/// The `Service` fills this young generation 100 times a second at 2,000 blocks a request.
const YOUNG: &str = "-Xmn3100k";

/// Records a JVM of its own, so that runs differ as they would in a build.
fn record(scratch: &Scratch, name: &str, arguments: [u32; 3]) -> Report {
    let options = ["-XX:+UseSerialGC", YOUNG, "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:-Inline"];
    let words =
        [scratch.java(&Jdk::system(), "Service", &options), arguments.map(|one| one.to_string()).into()];
    let mut jvm = Running::ready(&words.concat());
    let probe = Gcprobe::attach(jvm.pid(), &["--record", &scratch.path(name)]);
    jvm.round();
    probe.interrupt()
}

fn json(arguments: &[&str]) -> Report {
    Report::parse(&Running::spawn(gcprobe().args(arguments).args(["--format", "json"])).finish().output)
}

/// Ten real seconds are repeated to fill the hour.
pub fn an_hour() {
    let scratch = Scratch::default();
    let (live, hour) = (record(&scratch, "real", [10, 2000, 2000]), scratch.path("hour"));
    let times = (HOUR_NS / live.number("/duration_ns")).ceil();
    fs::write(&hour, stretch(&fs::read(scratch.path("real")).expect("the recording"), times as u64))
        .expect("room");
    let report = json(&["report", &hour]);
    assert_eq!(report.number("/gc/pauses/count"), times * live.number("/gc/pauses/count"));
    show("seconds recorded", (report.number("/duration_ns") / 1e9).round());
    for (what, path) in [
        ("pauses", "/gc/pauses/count"),
        ("CPU samples", "/cpu/samples"),
        ("allocation stacks", "/allocations/stacks_seen"),
    ] {
        show(what, report.number(path));
    }
    let megabytes = |path: &str| fs::metadata(path).expect("the recording").len() as f64 / 1e6;
    show("size, MB", format!("{:.0}", megabytes(&hour)));
    let seconds = |arguments: &[&str]| {
        let start = Instant::now();
        let ended = Running::spawn(gcprobe().args(arguments).args(["--output", "/dev/null"])).finish();
        assert_eq!(ended.status, 0, "{}", ended.errors);
        [start.elapsed().as_secs_f64()]
    };
    for (what, arguments) in [
        ("report on ten seconds, s", &["report", &scratch.path("real")][..]),
        ("report on the hour, s", &["report", &hour]),
        ("report on the hour in HTML, s", &["report", &hour, "--format", "html"]),
    ] {
        show(what, format!("{:.2}", repeat(3, || seconds(arguments))[0]));
    }
    show("diff of two such hours, s", format!("{:.2}", seconds(&["diff", &hour, &hour])[0]));
}

/// The changed program allocates 30% more for each request, and keeps 30% more alive.
pub fn regressions() {
    const FIGURES: [&str; 6] = [
        "gc.pauses.count",
        "allocations.sites[Service.store].bytes",
        "gc.paused_share",
        "gc.pauses.p50_ns",
        "gc.pauses.p99_ns",
        "cpu.methods[Service.compute].self",
    ];
    let runs = std::env::var("GCPROBE_BENCH_RUNS").map_or(20, |runs| runs.parse().expect("a number of runs"));
    let (scratch, mut random) = (Scratch::default(), fastrand::Rng::with_seed(1));
    let (mut same, mut worse) = (Vec::new(), Vec::new());
    for run in 0..runs.max(10) {
        for (paths, name, load) in
            [(&mut same, "same", [2, 2000, 800]), (&mut worse, "worse", [2, 2600, 1040])]
        {
            record(&scratch, &format!("{name}-{run}"), load);
            paths.push(scratch.path(&format!("{name}-{run}")));
        }
    }
    for size in [1, 3, 5] {
        const DRAWS: usize = 60;
        let (mut alarms, mut caught, mut changes) = ([0; 6], [0; 6], [0.0; 6]);
        for _ in 0..DRAWS {
            random.shuffle(&mut same);
            random.shuffle(&mut worse);
            let fired = |after: &[String]| {
                let mut arguments = vec!["diff", "--before"];
                arguments.extend(same[..size].iter().map(String::as_str).chain(["--after"]));
                let changes =
                    json(&[arguments, after.iter().map(String::as_str).collect()].concat()).rows("/changes");
                FIGURES.map(|figure| {
                    let change = changes.iter().find(|change| change["figure"] == figure).expect(figure);
                    (
                        change["verdict"] == "higher" && change.number("/change") > 0.1,
                        change.number("/change"),
                    )
                })
            };
            for (index, (false_alarm, real)) in
                fired(&same[size..2 * size]).into_iter().zip(fired(&worse[..size])).enumerate()
            {
                alarms[index] += usize::from(false_alarm.0);
                caught[index] += usize::from(real.0);
                changes[index] += 100.0 * real.1 / DRAWS as f64;
            }
        }
        println!("  {size} against {size} runs, {DRAWS} draws, beyond +10% and the noise");
        for (index, figure) in FIGURES.into_iter().enumerate() {
            let [alarms, caught] =
                [alarms[index], caught[index]].map(|count| 100.0 * count as f64 / DRAWS as f64);
            show(figure, format!("unchanged {alarms:.0}%; changed by {:+.0}%: {caught:.0}%", changes[index]));
        }
    }
}
