//! The knobs of a command that is run again. All are set through its environment, which passes through scripts.

use std::{collections::BTreeMap, env};

use crate::command::tune::rules::Knob;

/// Unlike `JAVA_TOOL_OPTIONS`, it overrides the command line.
const JAVA_OPTIONS: &str = "_JAVA_OPTIONS";

/// As the runtimes document them. A value with a point steps in fractions.
const DEFAULTS: [(&str, &str); 14] = [
    ("GOGC", "100"),
    ("OCAMLRUNPARAM.s", "256k"),
    ("OCAMLRUNPARAM.o", "120"),
    ("RUBY_GC_HEAP_INIT_SLOTS", "10000"),
    ("RUBY_GC_HEAP_FREE_SLOTS", "4096"),
    ("RUBY_GC_HEAP_GROWTH_FACTOR", "1.8"),
    ("RUBY_GC_HEAP_FREE_SLOTS_MIN_RATIO", "0.2"),
    ("RUBY_GC_HEAP_FREE_SLOTS_GOAL_RATIO", "0.4"),
    ("RUBY_GC_HEAP_FREE_SLOTS_MAX_RATIO", "0.65"),
    ("RUBY_GC_HEAP_OLDOBJECT_LIMIT_FACTOR", "2.0"),
    ("RUBY_GC_MALLOC_LIMIT", "16777216"),
    ("RUBY_GC_MALLOC_LIMIT_MAX", "33554432"),
    ("RUBY_GC_OLDMALLOC_LIMIT", "16777216"),
    ("RUBY_GC_OLDMALLOC_LIMIT_MAX", "134217728"),
];

/// Knobs and their values, in the order of their first change.
#[derive(Clone, Default)]
pub struct Settings(Vec<(Knob, String)>);

/// The value that a variable has in gcprobe's own environment.
pub fn inherited(name: &str, key: Option<&str>) -> Option<String> {
    let value = env::var(name).ok().filter(|value| !value.is_empty())?;
    let Some(key) = key else { return Some(value) };
    value.rsplit(',').find_map(|entry| entry.strip_prefix(key)?.strip_prefix('=')).map(String::from)
}

pub fn default(knob: &Knob) -> Option<String> {
    // Since Ruby 3.3 each heap has its own, as in RUBY_GC_HEAP_0_INIT_SLOTS.
    let name =
        (0..5).fold(knob.to_string(), |name, heap| name.replace(&format!("_HEAP_{heap}_INIT"), "_HEAP_INIT"));
    DEFAULTS.iter().find(|&&(known, _)| known == name).map(|&(_, value)| value.into())
}

impl Settings {
    pub fn get(&self, wanted: &Knob) -> Option<String> {
        self.0.iter().find(|(knob, _)| knob == wanted).map(|(_, value)| value.clone())
    }

    pub fn with(&self, changed: &Knob, value: &str) -> Self {
        let others = self.0.iter().filter(|(knob, _)| knob != changed).cloned();
        Self(others.chain([(changed.clone(), value.into())]).collect())
    }

    /// In a list, a later entry overrides an earlier one.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        for (knob, value) in &self.0 {
            let (name, separator, entry) = match knob {
                Knob::Variable { name, key: None } => (name.as_str(), None, value.clone()),
                Knob::Variable { name, key: Some(key) } => {
                    (name.as_str(), Some(','), format!("{key}={value}"))
                }
                _ => (JAVA_OPTIONS, Some(' '), knob.setting(value)),
            };
            let list = separator.zip(variables.remove(name).or_else(|| inherited(name, None)));
            let start = list.map(|(separator, list)| format!("{list}{separator}")).unwrap_or_default();
            variables.insert(name.to_owned(), start + &entry);
        }
        variables
    }

    pub fn advice(&self) -> Vec<String> {
        let flags = self.0.iter().filter(|(knob, _)| matches!(knob, Knob::Flag { .. }));
        let options = flags.map(|(knob, value)| format!("  start java with {}", knob.setting(value)));
        let variables = self.variables().into_iter().filter(|(name, _)| name != JAVA_OPTIONS);
        let mut lines: Vec<String> =
            options.chain(variables.map(|(name, value)| format!("  export {name}={value}"))).collect();
        if !lines.is_empty() {
            lines.insert(0, "To make the kept changes permanent:".into());
        }
        lines
    }
}
