//! Measures gcprobe beside its peers, in one run. Arguments choose benchmarks by name.

mod allocator;
mod daemon;
mod endurance;
mod figures;
mod jvm;
mod languages;
mod ocaml;
mod peers;
mod recordings;
mod ruby;
mod stretch;
mod tune;
mod twins;
mod views;

use std::{env, process::ExitCode};

const BENCHMARKS: &[(&str, fn())] = &[
    ("loop", allocator::tight_loop),
    ("exact", allocator::every_call),
    ("accuracy", allocator::known_times),
    ("server", allocator::switching_server),
    ("jvm-attach", jvm::attaching),
    ("jvm", jvm::allocating),
    ("formats", views::writing_and_showing),
    ("ocaml4", ocaml::four),
    ("ocaml5", ocaml::five),
    ("go", languages::go),
    ("node", languages::node),
    ("python", languages::python),
    ("recording", recordings::an_hour),
    ("diff", recordings::regressions),
    ("ruby", ruby::usual),
    ("ruby-gc-bound", ruby::gc_bound),
    ("build", ruby::build),
    ("daemon-idle", daemon::idle),
    ("daemon-jvms", daemon::many_jvms),
    ("daemon-churn", daemon::short_lived),
    ("tune", tune::filling_maps),
];

/// These run only when they are named.
const LONG: &[(&str, fn())] = &[("kills", endurance::a_thousand_kills), ("soak", endurance::twenty_minutes)];

fn main() -> ExitCode {
    let chosen: Vec<String> = env::args().skip(1).collect();
    let names = BENCHMARKS.iter().chain(LONG).map(|&(name, _)| name).collect::<Vec<_>>();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no benchmark {unknown:?}; choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    let named = BENCHMARKS.iter().chain(LONG).filter(|(name, _)| chosen.iter().any(|wanted| wanted == name));
    for (name, run) in if chosen.is_empty() { BENCHMARKS.iter().collect() } else { named.collect::<Vec<_>>() }
    {
        println!("{name}");
        run();
    }
    ExitCode::SUCCESS
}
