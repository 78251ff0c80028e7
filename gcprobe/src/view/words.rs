//! Numbers and names as people read them.

use crate::event::RuntimeIdentity;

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
    let value = ns as f64 / unit_ns;
    format!("{value:.*} {unit}", usize::from(value < 9.95))
}

pub fn percent(share: f64) -> String {
    match 100.0 * share {
        0.0 => "0%".into(),
        ..0.05 => "under 0.1%".into(),
        percent => format!("{percent:.*}%", usize::from(percent < 9.95)),
    }
}

pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `HotSpot 17.0.15`.
pub fn describe_runtime(runtime: &RuntimeIdentity) -> String {
    describe(runtime.name, runtime.implementation, runtime.version.as_deref())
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
