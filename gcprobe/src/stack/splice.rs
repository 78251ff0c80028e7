//! Puts an interpreter's frames in their places in a native stack.

use super::unwind_x86_64::{Step, Walk};
use crate::{
    event::Frame,
    runtime::{COLLECTING, Interpreted, Role},
};

/// The outermost interpreted frame becomes the root, so that stacks agree however far the native walk came.
/// `role` gives `None` for generated code, beyond which that walk is a guess.
pub fn splice(walk: &mut Walk, interpreted: Interpreted, role: impl Fn(u64) -> Option<Role>) {
    let Interpreted { runs, errand, cut } = interpreted;
    let mut runs = runs.into_iter().peekable();
    let mut is_on_errand = errand.is_some();
    let native = std::mem::replace(&mut walk.steps, errand.into_iter().map(Step::Frame).collect());
    // Foreign frames wait for proof that the interpreter called them, and not they the interpreter.
    let mut foreign = Vec::new();
    let mut has_reached_interpreter = false;
    for step in native {
        let found = if let Step::Address(address) = step { role(address) } else { Some(Role::Foreign) };
        if found == Some(Role::Foreign) {
            foreign.extend((!is_on_errand).then_some(step));
            continue;
        }
        has_reached_interpreter = true;
        walk.steps.append(&mut foreign);
        if found == Some(Role::Collector) {
            walk.steps.push(Step::Frame(Frame::native(COLLECTING.into())));
        }
        if found == Some(Role::Loop) {
            walk.steps.extend(runs.next().into_iter().flatten().map(Step::Frame));
            is_on_errand = false;
        }
        if found.is_none() || runs.peek().is_none() {
            break;
        }
    }
    if !has_reached_interpreter {
        walk.steps.append(&mut foreign);
    }
    walk.steps.extend(runs.flatten().map(Step::Frame));
    walk.cut = cut;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Place;

    /// In `native`, `|` is the loop, `-` machinery, `?` generated code, and a digit a foreign function.
    fn spliced(native: &str, runs: &[&str], errand: Option<char>) -> String {
        let frame = |name: char| Frame::native(name.to_string().into());
        let steps = native.bytes().map(|byte| Step::Address(byte.into())).collect();
        let mut walk = Walk { steps, cut: true, place: Place::default() };
        let runs = runs.iter().map(|run| run.chars().map(frame).collect()).collect();
        splice(
            &mut walk,
            Interpreted { runs, errand: errand.map(frame), cut: false },
            |address| match address as u8 {
                b'|' => Some(Role::Loop),
                b'-' => Some(Role::Machinery),
                b'?' => None,
                _ => Some(Role::Foreign),
            },
        );
        assert!(!walk.cut);
        let show = |step: &Step| match step {
            Step::Address(address) => char::from(*address as u8).to_string(),
            Step::Frame(frame) => frame.name.to_string(),
        };
        walk.steps.iter().map(show).collect()
    }

    #[test]
    fn each_run_takes_the_place_of_its_loop() {
        assert_eq!(spliced("12--|-3-|--89", &["ab", "cd"], None), "12ab3cd");
        assert_eq!(spliced("1--|-3-|--89", &["ab", "cd"], Some('G')), "Gab3cd");
    }

    #[test]
    fn runs_that_the_native_walk_misses_follow_it() {
        assert_eq!(spliced("1-?7|8", &["ab", "cd"], None), "1abcd");
        assert_eq!(spliced("1----89", &["ab", "cd"], None), "1abcd");
        assert_eq!(spliced("12", &["ab"], None), "12ab");
    }
}
