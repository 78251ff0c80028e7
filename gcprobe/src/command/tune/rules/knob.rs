//! What a rule turns.

use std::{
    fmt::{self, Display},
    str::FromStr,
};

use anyhow::{Error, Result, bail, ensure};

/// The short options for sizes, and the flags that they set.
const SHORT_OPTIONS: [(&str, &str); 3] =
    [("-Xms", "InitialHeapSize"), ("-Xmx", "MaxHeapSize"), ("-Xmn", "NewSize")];
const LONGEST_KNOB: usize = 800;

#[derive(Clone, Debug, PartialEq)]
pub enum Knob {
    /// `prefix` is what the value follows on a command line.
    Flag { name: String, prefix: String },
    /// `kind` is as in a class file.
    Field { class: String, name: String, kind: char },
    /// With a `key`, one entry of a list such as `OCAMLRUNPARAM`.
    Variable { name: String, key: Option<String> },
}

/// The compile-time constants for which the agent has a recipe.
#[derive(Clone, Copy, PartialEq)]
pub enum Constant {
    MapCapacity,
    LoadFactor,
    ListCapacity,
}

impl Constant {
    pub fn original(self) -> &'static str {
        match self {
            Self::MapCapacity => "16",
            Self::LoadFactor => "0.75",
            Self::ListCapacity => "10",
        }
    }
}

impl Knob {
    pub fn constant(&self) -> Option<Constant> {
        let Self::Field { class, name, .. } = self else { return None };
        match (class.as_str(), name.as_str()) {
            ("java.util.HashMap", "DEFAULT_INITIAL_CAPACITY") => Some(Constant::MapCapacity),
            ("java.util.HashMap", "DEFAULT_LOAD_FACTOR") => Some(Constant::LoadFactor),
            ("java.util.ArrayList", "DEFAULT_CAPACITY") => Some(Constant::ListCapacity),
            _ => None,
        }
    }

    /// As people write it.
    pub fn name(&self) -> String {
        match self {
            Self::Field { class, name, .. } => format!("{class}.{name}"),
            _ => self.to_string(),
        }
    }

    /// How to give it this value for good: an option, an assignment, or what to write in the source.
    pub fn setting(&self, value: &str) -> String {
        match (self, self.constant()) {
            (_, Some(Constant::MapCapacity)) => {
                format!("where the hot code makes its maps, write new HashMap<>({value})")
            }
            (_, Some(Constant::LoadFactor)) => {
                format!("where the hot code makes its maps, write new HashMap<>(capacity, {value}f)")
            }
            (_, Some(Constant::ListCapacity)) => {
                format!("where the hot code makes its lists, write new ArrayList<>({value})")
            }
            (Self::Field { class, name, .. }, _) => format!("in {class}, set {name} to {value}"),
            (Self::Flag { name, prefix }, _) => match value.parse() {
                Ok(true) => format!("-XX:+{name}"),
                Ok(false) => format!("-XX:-{name}"),
                Err(_) => format!("{prefix}{value}"),
            },
            (Self::Variable { name, key: Some(key) }, _) => format!("{name}={key}={value}"),
            (Self::Variable { name, key: None }, _) => format!("{name}={value}"),
        }
    }
}

impl Display for Knob {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Flag { prefix, .. } => write!(output, "{}", prefix.trim_end_matches('=')),
            Self::Field { class, name, kind } => write!(output, "{class}${kind}^{name}"),
            Self::Variable { name, key: Some(key) } => write!(output, "{name}.{key}"),
            Self::Variable { name, key: None } => write!(output, "{name}"),
        }
    }
}

fn is_name(text: &str, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || others.contains(letter))
}

impl FromStr for Knob {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(text.len() <= LONGEST_KNOB, "a knob's name may have {LONGEST_KNOB} bytes at most");
        if let Some((prefix, name)) = SHORT_OPTIONS.into_iter().find(|&(option, _)| option == text) {
            return Ok(Self::Flag { name: name.into(), prefix: prefix.into() });
        }
        if let Some(name) = text.strip_prefix("-XX:").filter(|name| is_name(name, "_")) {
            return Ok(Self::Flag { name: name.into(), prefix: format!("{text}=") });
        }
        if let Some(((class, kind), name)) =
            text.split_once('^').and_then(|(typed, name)| Some((typed.rsplit_once('$')?, name)))
        {
            let Ok(kind @ ('I' | 'J' | 'F' | 'D')) = kind.parse() else {
                bail!("the type in {text} must be I, J, F or D, for int, long, float or double");
            };
            ensure!(
                is_name(class, "_$./") && is_name(name, "_$"),
                "{text} does not name a class and a field"
            );
            let knob = Self::Field { class: class.replace('/', "."), name: name.into(), kind };
            let actual =
                knob.constant().map_or(kind, |known| if known == Constant::LoadFactor { 'F' } else { 'I' });
            ensure!(kind == actual, "the field's type is {actual}, not {kind}");
            return Ok(knob);
        }
        match text.split_once('.') {
            None if is_name(text, "_") => Ok(Self::Variable { name: text.into(), key: None }),
            Some((name @ "OCAMLRUNPARAM", key)) if is_name(key, "") => {
                Ok(Self::Variable { name: name.into(), key: Some(key.into()) })
            }
            _ => bail!(
                "{text} is no knob; write Class$I^FIELD, -XX:Flag, -Xmn, -Xms, -Xmx, a variable such as GOGC, or \
                 OCAMLRUNPARAM.s"
            ),
        }
    }
}
