//! What HotSpot's class names mean, and the words that the report uses for them.

use crate::event::{Frame, Name};

pub const CONCURRENT: &str = "concurrent";
pub const YOUNG: &str = "young";
pub const MAJOR: &str = "major";
pub const SYSTEM_GC: &str = "System.gc()";
pub const ALLOCATION_STALL: &str = "allocation stall";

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
        "DefNewTracer" => (Some("Serial"), YOUNG, false),
        // Also used by CMS, and by JDK 8's G1.
        "SerialOldTracer" => (None, "full", false),
        "ParallelScavengeTracer" => (Some("Parallel"), YOUNG, false),
        "ParallelOldTracer" => (Some("Parallel"), "full", false),
        "G1NewTracer" => (Some("G1"), YOUNG, false),
        "G1FullGCTracer" => (Some("G1"), "full", false),
        "G1OldTracer" => (Some("G1"), CONCURRENT, true),
        "ParNewTracer" => (Some("CMS"), YOUNG, false),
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

/// From the names of its counters, such as `PSScavenge` or `G1 young collection pauses`.
pub fn collector_of_counters(names: &str) -> Option<&'static str> {
    let signs = [
        ("Shenandoah", "Shenandoah"),
        ("Z", "ZGC"),
        ("G1", "G1"),
        ("CMS", "CMS"),
        ("PS", "Parallel"),
        ("Parallel", "Parallel"),
        ("Copy", "Serial"),
        ("Serial", "Serial"),
    ];
    signs.into_iter().find(|(sign, _)| names.contains(sign)).map(|(_, collector)| collector)
}

/// The VM thread does other work too, but little; JDK 8 gives its GC threads no names.
pub fn is_collecting(thread_name: &str, frames: &[Frame]) -> bool {
    const THREADS: [&str; 11] = [
        "GC Thread",
        "GC task thread",
        "G1 ",
        "ZWorker",
        "XWorker",
        "ZDriver",
        "XDriver",
        "ZDirector",
        "XDirector",
        "Shenandoah",
        "VM Thread",
    ];
    const FIRST_FUNCTIONS: [&str; 5] =
        ["GCTaskThread::run", "GangWorker::loop", "ConcurrentMark", "ConcurrentG1Refine", "VMThread::run"];
    let is_first = |frame: &Frame| FIRST_FUNCTIONS.iter().any(|name| frame.name.starts_with(name));
    THREADS.iter().any(|name| thread_name.starts_with(name)) || frames.iter().rev().take(6).any(is_first)
}

/// `_ZL29ZCriticalPhaseAllocationStall` gives `allocation stall`.
pub fn stall(symbol: &[u8]) -> Option<Name> {
    let name = str::from_utf8(symbol.strip_suffix(b"Stall")?).ok()?.split_once("CriticalPhase")?.1;
    matches!(name, "Allocation" | "Relocation").then(|| format!("{} stall", words(name)).into())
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
