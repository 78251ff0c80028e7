//! How a knob's value changes, and how far it may go. Values stay text, so that an old one is restored exactly.

use anyhow::{Context, Result, bail, ensure};

use super::{Constant, Knob};

/// Up to here a float holds every whole number.
const LARGEST_WHOLE: f64 = (1_u64 << 53) as f64;

pub enum Step {
    Switch(bool),
    /// To `old * factor + addend`, and no further than `bound`.
    Move {
        factor: f64,
        addend: f64,
        bound: f64,
        rises: bool,
    },
}

/// With `k`, `m` or `g` for powers of 1024, as the runtimes take them.
pub fn number(text: &str) -> Option<f64> {
    let suffixes = [['k', 'K'], ['m', 'M'], ['g', 'G']].into_iter().zip(1..);
    let scaled = suffixes.into_iter().find_map(|(suffix, power)| Some((text.strip_suffix(suffix)?, power)));
    let (digits, power) = scaled.unwrap_or((text, 0));
    digits.parse().ok().map(|number: f64| number * 1024_f64.powi(power)).filter(|number| number.is_finite())
}

impl Step {
    pub fn parse(words: &[&str]) -> Result<Self> {
        const FORM: &str = "a step is x, *, /, + or - with a number, then <CAP or >FLOOR, such as x4<1024";
        let text = words.join(" ");
        let mut letters = text.chars();
        let (operator, rest) = (letters.next().context(FORM)?, letters.as_str());
        let (operand, limit) = rest.split_at(rest.find(['<', '>']).unwrap_or(rest.len()));
        let number =
            |text: &str| number(text.trim()).with_context(|| format!("{text:?} is not a number; {FORM}"));
        let (factor, addend) = match operator {
            'x' | 'X' | '*' => (number(operand)?, 0.0),
            '/' => (number(operand)?.recip(), 0.0),
            '+' => (1.0, number(operand)?),
            '-' => (1.0, -number(operand)?),
            _ => bail!("{FORM}"),
        };
        ensure!(factor > 0.0 && factor.is_finite(), "the factor in {text} must be above zero");
        ensure!(factor != 1.0 || addend != 0.0, "{text} changes nothing");
        let rises = factor > 1.0 || addend > 0.0;
        let bound = match rises {
            true => limit.strip_prefix('<').with_context(|| format!("{text} rises, so it needs a cap: <CAP")),
            false => {
                limit.strip_prefix('>').with_context(|| format!("{text} falls, so it needs a floor: >FLOOR"))
            }
        };
        Ok(Self::Move { factor, addend, bound: number(bound?)?, rises })
    }

    /// `None` if the knob has no room.
    pub fn next(&self, knob: &Knob, text: &str) -> Result<Option<String>> {
        let (factor, addend, bound, rises) = match *self {
            Self::Move { factor, addend, bound, rises } => (factor, addend, bound, rises),
            Self::Switch(is_on) => {
                let was_on: bool =
                    text.parse().ok().with_context(|| format!("{knob} is no switch; give it a step"))?;
                return Ok((was_on != is_on).then(|| is_on.to_string()));
            }
        };
        let old =
            number(text).with_context(|| format!("{knob} is {text:?}, which is no number to step from"))?;
        let (is_whole, least, most) = match (knob, knob.constant()) {
            (_, Some(Constant::LoadFactor)) => (false, 0.05, 16.0),
            (_, Some(_)) => (true, 1.0, 65_536.0),
            (Knob::Field { kind: 'I', .. }, _) => (true, i32::MIN.into(), i32::MAX.into()),
            (Knob::Field { kind, .. }, _) => (*kind == 'J', -LARGEST_WHOLE, LARGEST_WHOLE),
            _ => (!text.contains('.'), -LARGEST_WHOLE, LARGEST_WHOLE),
        };
        // Twelve figures hide the error of binary fractions, by which 0.75 - 0.05 is not 0.7.
        let exact = old * factor + addend;
        let is_power_of_two = knob.constant() == Some(Constant::MapCapacity);
        let (below, above) = if is_power_of_two { (old / 2.0, old * 2.0) } else { (old - 1.0, old + 1.0) };
        // A small step must not be rounded away.
        let wanted = match is_whole {
            true if exact > old => exact.round().max(above),
            true if exact < old => exact.round().min(below),
            _ => format!("{exact:.11e}").parse()?,
        };
        let (least, most) = if rises { (least, bound.min(most)) } else { (bound.max(least), most) };
        let toward_old = if rises { f64::floor } else { f64::ceil };
        let new = match wanted.min(most).max(least) {
            new if is_power_of_two => toward_old(new.log2()).exp2(),
            new if is_whole => toward_old(new),
            new => new,
        };
        let has_moved = exact != old && if rises { new > old } else { new < old };
        let has_room = has_moved && (least..=most).contains(&new);
        Ok(has_room.then(|| if is_whole { new.to_string() } else { format!("{new:?}") }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(knob: &str, start: &str, step: &str) -> Vec<String> {
        let (knob, step) = (knob.parse().unwrap(), Step::parse(&[step]).unwrap());
        let values = std::iter::successors(Some(start.to_owned()), |old| step.next(&knob, old).unwrap());
        values.skip(1).take(100).collect()
    }

    #[test]
    fn values_suit_their_knobs() {
        const CAPACITY: &str = "java.util.HashMap$I^DEFAULT_INITIAL_CAPACITY";
        assert_eq!(walk(CAPACITY, "16", "x4<1024"), ["64", "256", "1024"]);
        assert_eq!(walk(CAPACITY, "16", "x5<200"), ["64", "128"]);
        assert_eq!(walk(CAPACITY, "16", "/4>0"), ["4", "1"]);
        assert_eq!(walk(CAPACITY, "16", "x1.5<100"), ["32", "64"]);
        assert_eq!(walk(CAPACITY, "16", "-1>3"), ["8", "4"]);
        assert_eq!(walk("A$I^B", "2", "x1.1<4"), ["3", "4"]);
        assert_eq!(walk("A$F^B", "0.75", "-0.05>0.58"), ["0.7", "0.65", "0.6", "0.58"]);
        assert_eq!(walk("A$I^B", "1g", "x4<1e12"), ["2147483647"]);
        assert_eq!(walk("OCAMLRUNPARAM.s", "256k", "x2<1M"), ["524288", "1048576"]);
        assert_eq!(walk("FACTOR", "1.5", "+0.5<2.5"), ["2.0", "2.5"]);
        assert!(walk("GOGC", "900", "x2<800").is_empty() && walk("GOGC", "0", "x2<800").is_empty());
    }

    #[test]
    fn no_step_passes_its_bound() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..2000 {
            let knobs = ["A$I^B", "A$D^B", "java.util.HashMap$I^DEFAULT_INITIAL_CAPACITY"];
            let (operator, sign) = random.choice([('x', '<'), ('+', '<'), ('/', '>'), ('-', '>')]).unwrap();
            let bound = 90.0 * random.f64() - 10.0;
            let step = format!("{operator}{}{sign}{bound}", 1.01 + 9.0 * random.f64());
            for value in walk(random.choice(knobs).unwrap(), "16", &step) {
                let value = number(&value).unwrap();
                assert!(if sign == '<' { value <= bound } else { value >= bound }, "{step} gave {value}");
            }
        }
    }
}
