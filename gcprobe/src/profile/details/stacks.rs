//! Whole stacks with whole-numbered amounts that add up to the report's total.

use std::collections::BTreeMap;

use crate::{
    event::{Frame, Name},
    profile::{
        sites::Sites,
        tree::{CallTree, Node},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum StackKind {
    /// Where the CPU time went
    Cpu,
    /// What allocated
    Alloc,
    /// What set off collections
    Triggers,
}

impl StackKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Alloc => "Allocation",
            Self::Triggers => "GC triggers",
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Alloc => "allocation",
            Self::Triggers => "GC trigger",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Samples,
    Bytes,
    Collections,
}

pub struct Stacks {
    pub kind: StackKind,
    pub unit: Unit,
    pub total: u64,
    tree: CallTree,
    /// With its amount, and its weight as measured.
    leaves: Vec<(Node, u64, f64)>,
}

pub struct WeighedStack<'a> {
    /// The innermost first.
    pub frames: Vec<&'a Frame>,
    pub amount: u64,
    /// Where the unit is samples.
    pub cpu_ns: Option<u64>,
}

/// A function as called along one path, whatever the line.
#[derive(Debug, PartialEq)]
pub struct FlameBox<'a> {
    pub name: &'a Name,
    pub managed: bool,
    pub depth: usize,
    /// The amount of all that lies to its left.
    pub start: u64,
    pub own: u64,
    pub total: u64,
}

impl Stacks {
    pub(super) fn new(kind: StackKind, sites: &Sites, unit: Unit, total: u64) -> Self {
        let weights: BTreeMap<Node, f64> =
            sites.weights.iter().map(|(&node, &weight)| (node, weight)).collect();
        let whole: f64 = weights.values().sum();
        // Rounding the running sum loses nothing, however many stacks weigh less than one unit.
        let (mut weighed, mut given) = (0.0, 0);
        let leaf = |(node, weight): (Node, f64)| {
            weighed += weight;
            let amount = ((weighed / whole * total as f64).round() as u64).clamp(given, total) - given;
            given += amount;
            (node, amount, weight)
        };
        let leaves = weights.into_iter().map(leaf).collect();
        Self { kind, unit, total: given, tree: sites.tree.clone(), leaves }
    }

    pub fn each(&self) -> impl Iterator<Item = WeighedStack<'_>> {
        self.leaves.iter().map(|&(node, amount, weight)| WeighedStack {
            frames: self.tree.frames(node).collect(),
            amount,
            cpu_ns: (self.unit == Unit::Samples).then_some(weight as u64),
        })
    }

    /// Each box comes before its callees, and those by name.
    pub fn flame(&self) -> Vec<FlameBox<'_>> {
        // Index 0 stands for the root, and a caller's index is below its callees'.
        let mut callees: Vec<BTreeMap<&Name, usize>> = vec![BTreeMap::new()];
        let (mut callers, mut is_managed, mut index_of_node) = (vec![0], vec![false], Vec::new());
        for (caller, frame) in self.tree.nodes() {
            let (caller, next) = (caller.map_or(0, |caller| index_of_node[caller.index()]), callees.len());
            let index = *callees[caller].entry(&frame.name).or_insert(next);
            if index == next {
                callees.push(BTreeMap::new());
                callers.push(caller);
                is_managed.push(frame.managed);
            }
            index_of_node.push(index);
        }
        let mut own = vec![0; callees.len()];
        self.leaves.iter().for_each(|&(node, amount, _)| own[index_of_node[node.index()]] += amount);
        let mut totals = own.clone();
        (1..totals.len()).rev().for_each(|index| totals[callers[index]] += totals[index]);

        let (mut boxes, mut path) = (Vec::new(), vec![(callees[0].iter(), 0)]);
        while let Some((siblings, next_start)) = path.last_mut() {
            let Some((&name, &index)) = siblings.find(|&(_, &index)| totals[index] > 0) else {
                path.pop();
                continue;
            };
            let (start, total, managed) = (*next_start, totals[index], is_managed[index]);
            *next_start += total;
            boxes.push(FlameBox { name, managed, depth: path.len() - 1, start, own: own[index], total });
            path.push((callees[index].iter(), start));
        }
        boxes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Location, Stack};

    #[test]
    fn lines_merge_and_light_stacks_are_not_rounded_away() {
        let frame = |name: &str, line| Frame {
            location: Some(Location { file: "f".into(), line }),
            ..Frame::native(name.into())
        };
        let stack = |frames| Stack { frames, ..Stack::default() }.into();
        let mut sites = Sites::default();
        (0..30)
            .for_each(|line| sites.add_whole(&stack([frame("light", line), frame("main", 1)].into()), 1.0));
        sites.add_whole(&stack([frame("heavy", 1), frame("main", 2)].into()), 60.0);
        sites.add_whole(&stack([frame("main", 3)].into()), 10.0);
        let stacks = Stacks::new(StackKind::Cpu, &sites, Unit::Samples, 10);
        let flame = stacks.flame();
        let rows: Vec<_> =
            flame.iter().map(|one| (&**one.name, one.depth, one.start, one.own, one.total)).collect();
        assert_eq!(rows, [("main", 0, 0, 1, 10), ("heavy", 1, 0, 6, 6), ("light", 1, 6, 3, 3)]);
    }
}
