//! What HotSpot's class names mean, and the words that the report uses for them.

use crate::event::Name;

pub const CONCURRENT: &str = "concurrent";
pub const MAJOR: &str = "major";

/// What a collection's tracer says about it.
#[derive(Clone, Copy)]
pub struct Tracer {
    pub collector: Option<&'static str>,
    pub kind: &'static str,
    /// It runs beside the program, with pauses of its own.
    pub concurrent: bool,
    /// G1 reports whatever cause the heap holds when its cycle begins, which is another collection's.
    pub has_cause: bool,
}

pub fn tracer(class: &str) -> Tracer {
    let (collector, kind, concurrent) = match class {
        "DefNewTracer" => (Some("Serial"), "young", false),
        // Also used by CMS, and by JDK 8's G1.
        "SerialOldTracer" => (None, "full", false),
        "ParallelScavengeTracer" => (Some("Parallel"), "young", false),
        "ParallelOldTracer" => (Some("Parallel"), "full", false),
        "G1NewTracer" => (Some("G1"), "young", false),
        "G1FullGCTracer" => (Some("G1"), "full", false),
        "G1OldTracer" => (Some("G1"), CONCURRENT, true),
        "ParNewTracer" => (Some("CMS"), "young", false),
        "CMSTracer" => (Some("CMS"), CONCURRENT, true),
        "ZTracer" | "XTracer" => (Some("ZGC"), CONCURRENT, true),
        "ZMinorTracer" => (Some("ZGC"), "minor", true),
        "ZMajorTracer" => (Some("ZGC"), MAJOR, true),
        "ShenandoahTracer" => (Some("Shenandoah"), CONCURRENT, true),
        _ => (None, "unknown", false),
    };
    Tracer { collector, kind, concurrent, has_cause: class != "G1OldTracer" }
}

#[derive(Debug, PartialEq)]
pub enum Purpose {
    /// A pause of a concurrent collection, with its name.
    Phase(Name),
    /// Shenandoah gave up on concurrency; with the collection's new kind.
    Fallback(&'static str),
    /// Meant to collect; it may find that there is no more need.
    Collect,
    Other,
}

/// `operation` is a class name without its `VM_`.
pub fn purpose(operation: &str) -> Purpose {
    let phase =
        ["G1Pause", "Shenandoah", "CMS_", "Z", "X"].iter().find_map(|prefix| operation.strip_prefix(prefix));
    match (operation, phase) {
        ("ShenandoahFullGC", _) => Purpose::Fallback("full"),
        ("ShenandoahDegeneratedGC", _) => Purpose::Fallback("degenerated"),
        ("CGC_Operation", _) => Purpose::Phase("remark or cleanup".into()),
        ("ZOperation", _) => Purpose::Phase("mark or relocate".into()),
        _ if operation.ends_with("Events") => Purpose::Other,
        (_, Some(phase)) if phase.starts_with(char::is_uppercase) => Purpose::Phase(words(phase).into()),
        _ if operation.contains("Collect")
            || operation.starts_with("G1")
            || operation.starts_with("ParallelGC") =>
        {
            Purpose::Collect
        }
        _ => Purpose::Other,
    }
}

fn words(camel_case: &str) -> String {
    let mut words = String::new();
    for character in camel_case.chars().filter(|&character| character != '_') {
        if character.is_uppercase() && !words.is_empty() {
            words.push(' ');
        }
        words.push(character.to_ascii_lowercase());
    }
    words
}

/// `G1 Evacuation Pause` becomes `G1 evacuation pause`; `System.gc()` stays.
pub fn cause(text: &str) -> Option<Name> {
    let lower = |word: &str| {
        let is_plain = word.len() > 1 && word.chars().skip(1).all(|character| character.is_ascii_lowercase());
        if is_plain { word.to_lowercase() } else { word.to_owned() }
    };
    (text != "No GC" && !text.starts_with("unknown"))
        .then(|| text.split(' ').map(lower).collect::<Vec<_>>().join(" ").into())
}
