//! Weights by the program's innermost frame, with the lines and the stacks behind each.

use std::{collections::BTreeMap, hash::Hash, sync::Arc};

use foldhash::HashMap;

use super::{
    memo::Memo,
    report::{Amount, Site, SiteLine, SiteStack},
    tree::{CallTree, Node},
};
use crate::event::{Frame, Name, Stack};

const STACKS_SHOWN: usize = 3;

#[derive(Clone, Default)]
pub struct Sites {
    pub tree: CallTree,
    pub weights: HashMap<Node, f64>,
    pub total: f64,
    pub stacks_seen: u64,
    nodes: Memo<Option<Node>>,
}

/// Sums by key, the heaviest first.
pub fn ranked<Key: Ord + Hash>(weights: impl IntoIterator<Item = (Key, f64)>) -> Vec<(Key, f64)> {
    let mut sums = BTreeMap::new();
    weights.into_iter().for_each(|(key, weight)| *sums.entry(key).or_default() += weight);
    let mut sums: Vec<(Key, f64)> = sums.into_iter().collect();
    sums.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    sums
}

impl Sites {
    pub fn up_to(nodes: usize) -> Self {
        Self { tree: CallTree::up_to(nodes), ..Self::default() }
    }

    /// Adds the program's part.
    pub fn add(&mut self, stack: &Arc<Stack>, weight: f64) {
        let node = *self.nodes.get(stack, || match stack.of_program() {
            [] => self.tree.add(&[Frame::native("[unknown caller]".into())], stack.cut),
            frames => self.tree.add(frames, stack.cut),
        });
        self.weigh(node, weight);
    }

    /// For a stack that has been counted as seen.
    pub fn add_again(&mut self, stack: &Arc<Stack>, weight: f64) {
        let stacks_seen = self.stacks_seen;
        self.add(stack, weight);
        self.stacks_seen = stacks_seen;
    }

    /// In place of `add`, never beside it.
    pub fn add_whole(&mut self, stack: &Arc<Stack>, weight: f64) {
        let node = *self.nodes.get(stack, || self.tree.add(&stack.frames, stack.cut));
        self.weigh(node, weight);
    }

    fn weigh(&mut self, node: Option<Node>, weight: f64) {
        if let Some(node) = node {
            *self.weights.entry(node).or_default() += weight;
            self.total += weight;
            self.stacks_seen += 1;
        }
    }

    /// The heaviest first. `amount` is given a site's share of the whole.
    pub fn rows(&self, amount: impl Fn(f64) -> Amount) -> Vec<Site> {
        let mut by_name: BTreeMap<&Name, Vec<(Node, f64)>> = BTreeMap::new();
        for (node, weight) in ranked(self.weights.iter().map(|(&node, &weight)| (node, weight))) {
            if let Some(site) = self.tree.frames(node).next() {
                by_name.entry(&site.name).or_default().push((node, weight / self.total));
            }
        }
        let mut rows: Vec<Site> =
            by_name.into_iter().map(|(name, stacks)| self.row(name, &stacks, &amount)).collect();
        rows.sort_by(|one, other| other.share.total_cmp(&one.share));
        rows
    }

    fn row(&self, name: &Name, stacks: &[(Node, f64)], amount: impl Fn(f64) -> Amount) -> Site {
        let share = stacks.iter().map(|(_, share)| share).sum();
        let at_depth = |depth| {
            stacks.iter().filter_map(move |&(node, share)| Some((self.tree.frames(node).nth(depth)?, share)))
        };
        let lines = ranked(at_depth(0).filter_map(|(frame, share)| Some((frame.location.as_ref()?, share))));
        let callers = ranked(at_depth(1).map(|(frame, share)| (&frame.name, share)));
        let stack = |&(node, share): &(Node, f64)| SiteStack {
            share,
            frames: self.tree.frames(node).map(Into::into).collect(),
        };
        Site {
            name: name.clone(),
            amount: amount(share),
            share,
            caller: callers.first().map(|(name, _)| Name::clone(name)),
            lines: lines
                .into_iter()
                .map(|(at, share)| SiteLine { file: at.file.clone(), line: at.line, share })
                .collect(),
            stacks: stacks.iter().take(STACKS_SHOWN).map(stack).collect(),
        }
    }
}
