//! Numbers and names as people read them.

use crate::{
    event::RuntimeIdentity,
    profile::{Allocator, FrameRow, PhaseRow, Unit},
};

/// Text from a target, with whatever a terminal would obey or hide spelled out.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => safe.push(character),
            _ => safe.extend(character.escape_debug()),
        }
    }
    safe
}

pub fn duration(ns: u64) -> String {
    let (unit_ns, unit) = match ns {
        0..1_000 => return format!("{ns} ns"),
        1_000..999_500 => (1e3, "us"),
        999_500..999_500_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    rounded(ns as f64 / unit_ns, unit)
}

fn rounded(value: f64, unit: &str) -> String {
    format!("{value:.*} {unit}", usize::from(value < 9.95))
}

/// One that was measured by probes, or a dash.
pub fn time(ns: Option<u64>, resolution_ns: u64) -> String {
    match ns {
        None => "-".into(),
        Some(ns) if ns < resolution_ns => format!("below {resolution_ns} ns"),
        Some(ns) => duration(ns),
    }
}

pub fn bytes(bytes: u64) -> String {
    let scaled = ["KiB", "MiB", "GiB", "TiB"]
        .into_iter()
        .zip(1..)
        .map(|(unit, power)| (bytes as f64 / 1024_f64.powi(power), unit));
    scaled
        .take_while(|&(value, _)| value >= 1.0)
        .last()
        .map_or_else(|| format!("{bytes} B"), |(value, unit)| rounded(value, unit))
}

/// Such as `Main.count (Main.java:12)`.
pub fn frame(frame: &FrameRow) -> String {
    let place = frame.file.as_ref().zip(frame.line).map(|(file, line)| format!(" ({file}:{line})"));
    printable(&format!("{}{}", frame.name, place.unwrap_or_default()))
}

/// With a space before, or empty.
pub fn allocator_names(allocator: &Allocator) -> String {
    if allocator.names.is_empty() {
        String::new()
    } else {
        format!(" ({})", printable(&allocator.names.join(", ")))
    }
}

pub fn percent(share: f64) -> String {
    match 100.0 * share {
        0.0 => "0%".into(),
        ..0.05 => "under 0.1%".into(),
        percent => format!("{percent:.*}%", usize::from(percent < 9.95)),
    }
}

/// With a space before, or empty.
pub fn coverage(share: Option<f64>) -> String {
    share.map(|share| format!(" in {} of the run", percent(share))).unwrap_or_default()
}

pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// An estimate gets a tilde.
pub fn marked(figure: Option<String>, is_exact: bool) -> String {
    figure.map_or("-".into(), |figure| format!("{}{figure}", if is_exact { "" } else { "~" }))
}

/// Its count, total time and own time.
pub fn phase_figures(row: &PhaseRow) -> [String; 3] {
    let is_counted = row.exact || row.depth == 0;
    [
        marked(Some(row.count.to_string()), is_counted),
        marked(Some(duration(row.total_ns)), is_counted),
        marked(row.self_ns.map(duration), row.exact),
    ]
}

pub fn amount(amount: u64, unit: Unit) -> String {
    match unit {
        Unit::Samples => count(amount, "sample"),
        Unit::Bytes => bytes(amount),
        Unit::Collections => count(amount, "collection"),
    }
}

/// Such as `HotSpot 17.0.15`.
pub fn describe_runtime(runtime: &RuntimeIdentity) -> String {
    describe(&runtime.name, runtime.implementation.as_deref(), runtime.version.as_deref())
}

pub(super) fn describe(name: &str, implementation: Option<&str>, version: Option<&str>) -> String {
    printable(
        &[Some(implementation.unwrap_or(name)), version].into_iter().flatten().collect::<Vec<_>>().join(" "),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_two_or_three_figures() {
        let shown = [999, 1_700_000, 9_960_000, 431_000_000, 999_700_000, 125_000_000_000].map(duration);
        assert_eq!(shown, ["999 ns", "1.7 ms", "10 ms", "431 ms", "1.0 s", "125 s"]);
    }

    #[test]
    fn a_name_cannot_drive_the_terminal() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}b"), "a\\u{1b}[2J\\n\\u{9b}\\u{202e}b");
        assert_eq!(printable("größe<'a>(\"\\\")"), "größe<'a>(\"\\\")");
    }
}
