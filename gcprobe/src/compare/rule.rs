//! A rule of `--fail-on`, such as `gc.pauses.p99_ns>+10%`.

use std::str::FromStr;

use serde::Serialize;

use super::{Change, Key, Unit};

#[derive(Clone, Debug)]
pub struct Rule {
    text: String,
    pub(super) key: Key,
    /// 1 for a rise, -1 for a fall.
    direction: f64,
    threshold: Threshold,
}

/// The size of a change, in the rule's direction.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Threshold {
    Share(f64),
    Ns(f64),
}

#[derive(Serialize)]
pub struct Ruling {
    pub rule: String,
    pub outcome: Outcome,
    /// `None` if the figure was not measured.
    pub change: Option<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The change is beyond the threshold and the noise.
    Met,
    /// The whole interval is short of the threshold.
    NotMet,
    TooLittleData,
    NotMeasured,
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write a figure and a change, in quotes: 'gc.pauses.p99_ns>+10%', \
                            'gc.pauses.max_ns>+2ms' or 'gc.allocation_rate<-20%'";
        // Names of methods have these signs too.
        let (figure, limit) = text.split_at(text.rfind(['>', '<']).ok_or(FORM)?);
        let (key, (comparison, limit)) = (figure.trim().parse::<Key>()?, limit.split_at(1));
        let (direction, sign) = if comparison == ">" { (1.0, '+') } else { (-1.0, '-') };
        let (limit, size) = (limit.trim(), limit.trim().strip_prefix(sign).map(str::trim));
        let threshold = if limit.ends_with('%') {
            // Without its sign, `paused_share>5%` reads as a level.
            let size = size.or((direction > 0.0 && key.unit() != Unit::Share).then_some(limit));
            let percent = size.and_then(|size| size.strip_suffix('%')?.trim().parse::<f64>().ok());
            percent
                .filter(|percent| (0.0..1e9).contains(percent))
                .map(|percent| Threshold::Share(percent / 100.0))
        } else {
            let time = size.filter(|_| matches!(key.unit(), Unit::Ns | Unit::NsPerSecond));
            let time = time.and_then(|time| humantime::parse_duration(time).ok());
            time.map(|time| Threshold::Ns(time.as_nanos() as f64))
        };
        Ok(Self { text: text.trim().into(), key, direction, threshold: threshold.ok_or(FORM)? })
    }
}

impl Rule {
    pub(super) fn judge(&self, change: Option<Change>) -> Ruling {
        let outcome = change.as_ref().map_or(Outcome::NotMeasured, |change| {
            let Some((low, high)) = change.interval else { return Outcome::TooLittleData };
            let (least, most) = if self.direction > 0.0 { (low, high) } else { (-high, -low) };
            let threshold = match self.threshold {
                Threshold::Share(share) => share * change.before,
                Threshold::Ns(ns) => ns,
            };
            if self.direction * (change.after - change.before) > threshold && least > 0.0 {
                Outcome::Met
            } else if most <= threshold {
                Outcome::NotMet
            } else {
                Outcome::TooLittleData
            }
        });
        Ruling { rule: self.text.clone(), outcome, change }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Verdict, *};
    use crate::fuzz;

    #[test]
    fn a_rule_is_a_figure_and_a_change() {
        let parse = |text: &str| {
            text.parse().ok().map(|rule: Rule| (rule.key.to_string(), rule.direction, rule.threshold))
        };
        for (text, key, direction, threshold) in [
            ("gc.pauses.p99_ns>+10%", "gc.pauses.p99_ns", 1.0, Threshold::Share(0.1)),
            (" gc.cycles > 50 % ", "gc.cycles", 1.0, Threshold::Share(0.5)),
            ("gc.kinds[full].max_ns>+1.5ms", "gc.kinds[full].max_ns", 1.0, Threshold::Ns(1.5e6)),
            (
                "cpu.methods[A<B[]>.<init>].self<-25%",
                "cpu.methods[A<B[]>.<init>].self",
                -1.0,
                Threshold::Share(0.25),
            ),
        ] {
            assert_eq!(parse(text), Some((key.into(), direction, threshold)));
        }
        let limits = ["", ">", ">10", ">-10%", "<10%", "<+10%", ">+1,5%", ">+NaN%", ">2ms", ">=+10%"];
        let others = ["gc.cycles>+2ms", "gc.paused_share>5%", "gc.pauses>+1%", "cpu.methods.self>+1%"];
        for text in
            limits.map(|limit| format!("gc.pauses.p99_ns{limit}")).into_iter().chain(others.map(String::from))
        {
            assert_eq!(parse(&text), None, "{text}");
        }
    }

    #[test]
    fn it_is_met_only_beyond_both_the_threshold_and_the_noise() {
        let outcome = |limit: &str, difference: f64, margin: f64| {
            let rule: Rule = format!("gc.pauses.mean_ns{limit}").parse().unwrap();
            let change = Change {
                key: rule.key.clone(),
                unit: Unit::Ns,
                before: 100.0,
                after: 100.0 + difference,
                change: None,
                interval: Some((difference - margin, difference + margin)),
                confidence: 0.95,
                verdict: Verdict::WithinNoise,
            };
            rule.judge(Some(change)).outcome
        };
        assert_eq!(outcome(">+10%", 30.0, 25.0), Outcome::Met);
        assert_eq!(outcome(">+10%", 30.0, 35.0), Outcome::TooLittleData);
        assert_eq!(outcome(">+10%", 8.0, 4.0), Outcome::TooLittleData);
        assert_eq!(outcome(">+10%", 8.0, 1.0), Outcome::NotMet);
        assert_eq!(outcome(">+10%", -30.0, 5.0), Outcome::NotMet);
        assert_eq!(outcome("<-20ns", -30.0, 5.0), Outcome::Met);
    }

    #[test]
    fn fuzz_rules_and_keys() {
        let rules = [
            "gc.kinds[f\u{fc}ll].max_ns>+1.5ms",
            "cpu.methods[A<B[]>.<init>].self<-25%",
            "gc.pauses.p99_ns>+99999999999y 1ns",
        ];
        fuzz::run("rules and keys", 20_000, |random| {
            let whole = random.choice(rules).unwrap();
            let text = fuzz::garbled(random, whole.as_bytes());
            let Ok(rule) = String::from_utf8_lossy(&text).parse::<Rule>() else { return false };
            assert_eq!(rule.key.to_string().parse(), Ok(rule.key));
            true
        });
    }
}
