//! The sums of nested phases, and of each domain's pauses.
//!
//! Outermost phases are always seen. What lies inside them is taken from those that were seen whole, and is
//! scaled up to all.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::{Summary, histogram::Histogram};
use crate::event::{DomainPause, Name, PhaseTree};

/// Phases deeper than this count as their parent's own time.
const MOST_DEPTH: usize = 32;

#[derive(Serialize)]
pub struct PhaseRow {
    pub name: Name,
    pub depth: usize,
    /// Not so for an estimate from bursts.
    pub exact: bool,
    pub count: u64,
    pub total_ns: u64,
    /// `None` if no burst covered it.
    pub self_ns: Option<u64>,
}

#[derive(Serialize)]
pub struct DomainRow {
    pub id: u32,
    pub pauses: Summary,
    /// For other domains, within those pauses. `None` if no burst covered one.
    pub waited_ns: Option<u64>,
    pub waited_exact: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Tally {
    count: u64,
    ns: u64,
}

impl Tally {
    fn add(&mut self, duration_ns: u64) {
        *self = Self { count: self.count + 1, ns: self.ns.saturating_add(duration_ns) };
    }
}

fn scaled(part: u64, all: u64, seen: u64) -> u64 {
    (u128::from(part) * u128::from(all) / u128::from(seen.max(1))).try_into().unwrap_or(u64::MAX)
}

#[derive(Clone, Default)]
struct Node {
    /// In trees that were seen whole.
    seen: Tally,
    children: BTreeMap<Name, Node>,
}

impl Node {
    /// `all` and `seen` are of its outermost phase.
    fn list(&self, name: &Name, depth: usize, (all, seen): (Tally, Tally), rows: &mut Vec<PhaseRow>) {
        let inner_ns = self.children.values().map(|child| child.seen.ns).fold(0, u64::saturating_add);
        let Tally { count, ns } = match depth {
            0 => all,
            _ => Tally {
                count: scaled(self.seen.count, all.count, seen.count),
                ns: scaled(self.seen.ns, all.ns, seen.ns),
            },
        };
        let self_ns =
            (seen.count > 0).then(|| scaled(self.seen.ns.saturating_sub(inner_ns), all.ns, seen.ns));
        rows.push(PhaseRow { name: name.clone(), depth, exact: all == seen, count, total_ns: ns, self_ns });
        let mut children: Vec<_> = self.children.iter().collect();
        children.sort_by_key(|(_, child)| Reverse(child.seen.ns));
        children.into_iter().for_each(|(name, child)| child.list(name, depth + 1, (all, seen), rows));
    }
}

#[derive(Clone, Default)]
struct Domain {
    pauses: Histogram,
    /// The pauses in which waits were watched.
    watched: Tally,
    waited_ns: u64,
}

#[derive(Clone, Default)]
pub struct PhaseSums {
    roots: BTreeMap<Name, (Tally, Node)>,
    domains: BTreeMap<u32, Domain>,
}

impl PhaseSums {
    pub fn add_tree(&mut self, tree: &PhaseTree) {
        let Some((outermost, inner)) = tree.phases.split_first() else { return };
        let (all, root) = self.roots.entry(outermost.name.clone()).or_default();
        all.add(outermost.span.duration_ns);
        if !tree.whole {
            return;
        }
        root.seen.add(outermost.span.duration_ns);
        let mut path: Vec<&Name> = Vec::new();
        for phase in inner.iter().filter(|phase| (1..=MOST_DEPTH).contains(&(phase.depth as usize))) {
            path.truncate(phase.depth as usize - 1);
            path.push(&phase.name);
            let node =
                path.iter().fold(&mut *root, |node, &name| node.children.entry(name.clone()).or_default());
            node.seen.add(phase.span.duration_ns);
        }
    }

    pub fn add_pause(&mut self, pause: &DomainPause) {
        let domain = self.domains.entry(pause.domain).or_default();
        domain.pauses.add(pause.span.duration_ns);
        if let Some(waited_ns) = pause.waited_ns {
            domain.watched.add(pause.span.duration_ns);
            domain.waited_ns = domain.waited_ns.saturating_add(waited_ns);
        }
    }

    /// Each phase is followed by those inside it, the longest first.
    pub fn tree(&self) -> Vec<PhaseRow> {
        let mut roots: Vec<_> = self.roots.iter().collect();
        roots.sort_by_key(|(_, (all, _))| Reverse(all.ns));
        let mut rows = Vec::new();
        roots.into_iter().for_each(|(name, (all, root))| root.list(name, 0, (*all, root.seen), &mut rows));
        rows
    }

    pub fn domains(&self) -> Vec<DomainRow> {
        let row = |(&id, Domain { pauses, watched, waited_ns }): (&u32, &Domain)| DomainRow {
            id,
            pauses: pauses.summary(),
            waited_ns: (watched.count > 0).then(|| scaled(*waited_ns, pauses.sum_ns, watched.ns)),
            waited_exact: watched.count == pauses.count,
        };
        self.domains.iter().map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{NestedPhase, Span};

    fn tree(whole: bool, phases: &[(&str, u32, u64)]) -> PhaseTree {
        let phase = |&(name, depth, duration_ns): &(&str, u32, u64)| NestedPhase {
            name: name.into(),
            depth,
            span: Span { start_ns: 0, duration_ns },
            remarks: Vec::new(),
        };
        PhaseTree { whole, phases: phases.iter().map(phase).collect(), ..PhaseTree::default() }
    }

    #[test]
    fn inner_phases_are_scaled_from_the_trees_seen_whole() {
        let mut sums = PhaseSums::default();
        let figures = |sums: &PhaseSums| -> Vec<_> {
            sums.tree()
                .iter()
                .map(|row| (row.depth, row.exact, row.count, row.total_ns, row.self_ns))
                .collect()
        };
        sums.add_tree(&tree(true, &[("a", 0, 100), ("b", 1, 60), ("c", 2, 10), ("d", 1, 30)]));
        assert_eq!(figures(&sums)[..2], [(0, true, 1, 100, Some(10)), (1, true, 1, 60, Some(50))]);
        sums.add_tree(&tree(false, &[("a", 0, 200), ("c", 1, 5)]));
        sums.add_tree(&tree(false, &[("e", 0, 7)]));
        let expected = [
            (0, false, 2, 300, Some(30)),
            (1, false, 2, 180, Some(150)),
            (2, false, 2, 30, Some(30)),
            (1, false, 2, 90, Some(90)),
            (0, false, 1, 7, None),
        ];
        assert_eq!(figures(&sums), expected);
    }
}
