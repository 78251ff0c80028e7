mod html;
mod names;
mod perfetto;
mod stacks;
mod usage;

use gcprobe_tests::{Jdk, Ocaml, Recorded, Scratch};

/// A JVM with young and full collections.
fn garbage(collector: &str) -> Recorded {
    let scratch = Scratch::default();
    let words = scratch.java(&Jdk::system(), "Garbage", &[&format!("-XX:+Use{collector}GC"), "-Xmx128m"]);
    Recorded::new(scratch, &["--budget", "20%", "--frequency", "499"], &[words, vec!["1".into()]].concat())
}

/// An OCaml program with several domains.
fn domains() -> Recorded {
    let scratch = Scratch::default();
    let program = Ocaml::other("5.3").compile(&scratch, "ocamlopt", "domains", &[]);
    Recorded::new(scratch, &["--exact"], &[&program, "10000"])
}
