//! The rules file, which `docs/tune.md` describes.

mod knob;
mod step;

use std::{
    fs::File,
    io::Read,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
pub use knob::{Constant, Knob};
pub use step::{Step, number};

use super::objective::{Better, Objective};
use crate::command::{options::parse_time, start_when::StartWhen};

const LARGEST_FILE: u64 = 1 << 20;
/// A sample's events are kept in memory.
const SAMPLE_DURATIONS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(600);
const SETTINGS: &str = "sample_duration, sample_top, sample_method, tune_n, until, settle, objective, better, runs and memory_limit";

#[derive(Default)]
pub struct Rules {
    pub sample_duration: Option<Duration>,
    pub hot_rows: Option<usize>,
    pub table_file: Option<PathBuf>,
    pub rounds: Option<usize>,
    pub until: Option<StartWhen>,
    pub settle: Option<Duration>,
    pub objective: Option<Objective>,
    pub better: Option<Better>,
    pub runs: Option<usize>,
    pub memory_limit: Option<u64>,
    pub list: Vec<Rule>,
}

pub struct Rule {
    /// Such as `rules.txt, line 4`.
    pub place: String,
    /// `None` if the rule always applies.
    pub method: Option<String>,
    pub knob: Knob,
    /// The runtime's default, where the rule gives it.
    pub default: Option<String>,
    pub step: Step,
}

impl Rules {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read the rules in {path:?}"))?;
        ensure!(
            bytes.len() as u64 <= LARGEST_FILE,
            "{path:?} is over 1 MiB; check that it is the rules file"
        );
        Self::parse(&encoding_rs::UTF_8.decode(&bytes).0, &path.display().to_string())
    }

    fn parse(text: &str, name: &str) -> Result<Self> {
        let mut rules = Self::default();
        for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
            let place = format!("{name}, line {number}");
            rules.add(line.trim(), &place).context(place)?;
        }
        ensure!(!rules.list.is_empty(), "{name} has no rule; add a line `tune: METHOD KNOB STEP`");
        Ok(rules)
    }

    fn add(&mut self, whole: &str, place: &str) -> Result<()> {
        let line = without_comment(whole);
        let Some(end) = line.find([':', '=']) else {
            ensure!(
                line.is_empty(),
                "expected `NAME=VALUE` or `tune: METHOD KNOB STEP`; a comment starts with #"
            );
            return Ok(());
        };
        let (name, value) = (line[..end].trim(), unquoted(line[end + 1..].trim()));
        ensure!(!value.is_empty(), "{name} has no value");
        ensure!(!value.contains(char::REPLACEMENT_CHARACTER), "the line is not UTF-8; save the file as that");
        let time = || parse_time(value).map_err(|cause| anyhow!("{name} is {value:?}; {cause}"));
        let count = |range: RangeInclusive<usize>| {
            value.parse().ok().filter(|count| range.contains(count)).with_context(|| {
                format!("{name} is {value:?}; give a whole number from {} to {}", range.start(), range.end())
            })
        };
        let was_set = match name {
            "tune" => return Rule::parse(value, place).map(|rule| self.list.push(rule)),
            "sample_duration" => {
                ensure!(SAMPLE_DURATIONS.contains(&time()?), "{name} is {value:?}; give 0.1 to 600 seconds");
                self.sample_duration.replace(time()?).is_some()
            }
            "sample_top" => self.hot_rows.replace(count(1..=100_000)?).is_some(),
            "sample_method" => self.table_file.replace(value.into()).is_some(),
            "tune_n" => self.rounds.replace(count(1..=1000)?).is_some(),
            "until" => self.until.replace(value.parse().map_err(anyhow::Error::msg)?).is_some(),
            "settle" => self.settle.replace(time()?).is_some(),
            // A command may have a # in quotes, and the shell knows a comment.
            "objective" => match value.parse().map_err(anyhow::Error::msg)? {
                Objective::Command(_) => self.objective.replace(Objective::Command(whole[end + 1..].into())),
                figure => self.objective.replace(figure),
            }
            .is_some(),
            "better" => {
                let better = clap::ValueEnum::from_str(value, true).ok();
                self.better.replace(better.context("better is either higher or lower")?).is_some()
            }
            "runs" => self.runs.replace(count(2..=1000)?).is_some(),
            "memory_limit" => {
                let bytes = number(value).filter(|&bytes| bytes >= f64::from(1 << 20));
                self.memory_limit.replace(bytes.context("give 1m or more, such as 2g")? as u64).is_some()
            }
            _ => bail!("there is no setting {name:?}; there are {SETTINGS}, and a rule starts with `tune:`"),
        };
        ensure!(!was_set, "{name} is set twice; remove one");
        Ok(())
    }
}

/// Within a word, a # is part of a name.
fn without_comment(line: &str) -> &str {
    let starts_word = |&at: &usize| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    line.match_indices('#').map(|(at, _)| at).find(starts_word).map_or(line, |at| line[..at].trim_end())
}

/// Quotes would otherwise become part of a file's name, or of a text that then never appears.
fn unquoted(value: &str) -> &str {
    let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote).filter(|text| !text.contains(quote));
    within('"').or_else(|| within('\'')).unwrap_or(value)
}

impl Rule {
    fn parse(text: &str, place: &str) -> Result<Self> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let [method, knob, step @ ..] = &words[..] else {
            bail!("a rule is `tune: METHOD KNOB STEP`, such as `tune: * GOGC x2<800`");
        };
        let (knob, default) = knob.split_once('=').map_or((*knob, None), |(knob, value)| (knob, Some(value)));
        let (knob, step) = match (knob.strip_prefix("-XX:").and_then(|flag| flag.split_at_checked(1)), step) {
            (Some((sign @ ("+" | "-"), name)), []) => {
                (format!("-XX:{name}").parse()?, Step::Switch(sign == "+"))
            }
            (Some(("+" | "-", _)), _) => bail!("{knob} is a switch, which takes no step"),
            _ => (knob.parse()?, Step::parse(step)?),
        };
        if let Some(default) = default {
            ensure!(
                matches!(knob, Knob::Variable { .. }),
                "the JVM tells the value of {knob}; remove ={default}"
            );
            number(default).with_context(|| format!("{default:?} is not a number"))?;
        }
        let method = (*method != "*").then(|| method.to_string());
        Ok(Self { place: place.into(), method, knob, default: default.map(String::from), step })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_line_ends_and_comments_change_nothing() {
        for text in [
            "tune_n=2\ntune: a.B.c a.B$C$I^D x4<1024\nuntil=log#1%up now\n",
            "# rules\r\n\r\n tune_n = 2 # rounds\r\ntune:\ta.B.c\t\ta.B$C$I^D\t*4 < 1k\t#\r\nuntil=log#1%up now",
            "tune_n='2'\ntune: a.B.c a.B$C$I^D x4<1024\nuntil = \"log#1%up now\"",
        ] {
            let rules = Rules::parse(text, "rules").unwrap();
            let ([rule], Some(until)) = (&rules.list[..], &rules.until) else { panic!("{text}") };
            assert_eq!((rules.rounds, rule.method.as_deref()), (Some(2), Some("a.B.c")));
            assert_eq!((until.file.to_str(), &*until.text), (Some("log#1"), "up now"));
            assert_eq!(rule.knob, Knob::Field { class: "a.B$C".into(), name: "D".into(), kind: 'I' });
            assert_eq!(rule.step.next(&rule.knob, "512").unwrap().as_deref(), Some("1024"));
        }
    }

    #[test]
    fn a_mistake_gets_its_line_and_cause() {
        for (line, cause) in [
            ("tune_m=3", "no setting \"tune_m\""),
            ("tune_n=0", "from 1 to 1000"),
            ("runs=3", "set twice"),
            ("sample_duration=soon", "give a time"),
            ("until=PROF", "with % between"),
            ("objective=gc.pauses.p98_ns", "no figure"),
            ("tune: a.b", "METHOD KNOB STEP"),
            ("tune: a.b A$I^B", "a step is"),
            ("tune: a.b A$I^B x4", "needs a cap"),
            ("tune: a.b A$I^B x4>64", "needs a cap"),
            ("tune: a.b A$F^B -0,05>0.2", "\"0,05\" is not a number"),
            ("tune: a.b A$I^B x1<64", "changes nothing"),
            ("tune: a.b A$I^B x4<1 024", "a step is"),
            ("tune: a.b A$Z^B x4<64", "I, J, F or D"),
            ("tune: a.b A.B x4<64", "is no knob"),
            ("tune: a.b java.util.HashMap$I^DEFAULT_LOAD_FACTOR x2<4", "type is F"),
        ] {
            let error = format!("{:#}", Rules::parse(&format!("runs=2\r\n\n{line}"), "r").err().unwrap());
            assert!(error.starts_with("r, line 3: ") && error.contains(cause), "{line}: {error}");
        }
    }
}
