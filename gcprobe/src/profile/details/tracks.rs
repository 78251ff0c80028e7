//! Spans of time, laid out so that those of one track nest.

use std::cmp::Reverse;

use crate::event::{Name, Span};

/// No runtime overlaps this much. The last one takes whatever a damaged stream has beyond that.
const MOST_TRACKS_A_THREAD: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A collection during which the program ran.
    Cycle,
    OtherStop,
    Stall,
    DomainPause,
    Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Process,
    Domain(u32),
    Thread(u32),
}

#[derive(Clone)]
pub struct Slice {
    pub role: Role,
    pub name: Name,
    pub span: Span,
    /// How many slices of its track enclose it.
    pub depth: usize,
    /// What came of it.
    pub remark: Option<Name>,
}

impl Slice {
    pub fn new(role: Role, name: &Name, span: Span) -> Self {
        Self { role, name: name.clone(), span, depth: 0, remark: None }
    }
}

pub struct Track {
    pub name: Name,
    pub owner: Owner,
    /// By start, the outer before the inner.
    pub slices: Vec<Slice>,
}

/// One track, and further ones for slices that overlap others without lying within them.
pub fn nest(name: &Name, owner: Owner, mut slices: Vec<Slice>) -> Vec<Track> {
    // Between equal spans, the depth that the runtime gave decides.
    slices
        .sort_by_key(|slice| (slice.span.start_ns, Reverse(slice.span.duration_ns), slice.role, slice.depth));
    let mut tracks = Vec::new();
    while !slices.is_empty() {
        let is_last = tracks.len() + 1 == MOST_TRACKS_A_THREAD;
        let (mut open_ends, mut nested) = (Vec::new(), Vec::new());
        for slice in std::mem::take(&mut slices) {
            while open_ends.pop_if(|end_ns| *end_ns <= slice.span.start_ns).is_some() {}
            if is_last || open_ends.last().is_none_or(|&end_ns| slice.span.end_ns() <= end_ns) {
                let depth = open_ends.len();
                open_ends.push(slice.span.end_ns());
                nested.push(Slice { depth, ..slice });
            } else {
                slices.push(slice);
            }
        }
        tracks.push(Track { name: name.clone(), owner, slices: nested });
    }
    tracks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_nest_gets_another_track() {
        let slice = |(from, to)| Slice::new(Role::Phase, &"phase".into(), Span::between(from, to));
        let slices = [(2, 3), (0, 4), (4, 9), (8, 12), (0, 10), (10, 11)].map(slice).into();
        let layout = |track: &Track| -> Vec<_> {
            track.slices.iter().map(|slice| (slice.span.start_ns, slice.depth)).collect()
        };
        let tracks: Vec<_> = nest(&"main".into(), Owner::Process, slices).iter().map(layout).collect();
        assert_eq!(tracks, [vec![(0, 0), (0, 1), (2, 2), (4, 1), (10, 0)], vec![(8, 0)]]);
    }
}
