//! Stacks that share their outer frames, so that each costs a few bytes.

use foldhash::HashMap;

use crate::event::Frame;

/// Past this, a new stack keeps only its innermost frames. Past twice as many, it keeps none.
const MOST_NODES: usize = 100_000;
const FRAMES_KEPT_WHEN_FULL: usize = 2;
const CUT: &str = "[cut]";

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node(u32);

impl Node {
    /// Its place among [`CallTree::nodes`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Default)]
pub struct CallTree {
    /// In place of [`MOST_NODES`].
    limit: Option<usize>,
    frames: Vec<Frame>,
    frame_ids: HashMap<Frame, u32>,
    /// Each node's caller and frame.
    nodes: Vec<(Option<Node>, u32)>,
    node_ids: HashMap<(Option<Node>, u32), Node>,
}

impl CallTree {
    pub fn up_to(nodes: usize) -> Self {
        Self { limit: Some(nodes), ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.nodes.len() >= self.limit()
    }

    fn limit(&self) -> usize {
        self.limit.unwrap_or(MOST_NODES)
    }

    /// Each one's caller, which comes before it, and its frame.
    pub fn nodes(&self) -> impl Iterator<Item = (Option<Node>, &Frame)> {
        self.nodes.iter().map(|&(caller, frame)| (caller, &self.frames[frame as usize]))
    }

    /// `frames` has the innermost first. A stack that is cut gets a root that says so.
    pub fn add(&mut self, frames: &[Frame], cut: bool) -> Option<Node> {
        let innermost = &frames[..frames.len().min(FRAMES_KEPT_WHEN_FULL)];
        self.descend(frames, cut, !self.is_full())
            .or_else(|| self.descend(innermost, true, self.nodes.len() < 2 * self.limit()))
            .or_else(|| self.descend(&[], true, true))
    }

    fn descend(&mut self, frames: &[Frame], cut: bool, may_grow: bool) -> Option<Node> {
        let root = cut.then(|| Frame::native(CUT.into()));
        let mut node = None;
        for frame in root.iter().chain(frames.iter().rev()) {
            let key = (node, self.frame_id(frame, may_grow)?);
            node = Some(match self.node_ids.get(&key) {
                Some(&known) => known,
                None if may_grow => {
                    self.nodes.push(key);
                    *self.node_ids.entry(key).or_insert(Node(self.nodes.len() as u32 - 1))
                }
                None => return None,
            });
        }
        node
    }

    fn frame_id(&mut self, frame: &Frame, may_grow: bool) -> Option<u32> {
        self.frame_ids.get(frame).copied().or_else(|| {
            may_grow.then(|| {
                self.frames.push(frame.clone());
                *self.frame_ids.entry(frame.clone()).or_insert(self.frames.len() as u32 - 1)
            })
        })
    }

    /// The innermost first.
    pub fn frames(&self, node: Node) -> impl Iterator<Item = &Frame> {
        let entry = |node: Node| self.nodes[node.0 as usize];
        std::iter::successors(Some(entry(node)), move |&(caller, _)| caller.map(entry))
            .map(|(_, frame)| &self.frames[frame as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(tree: &mut CallTree, names: &[&str], cut: bool) -> Vec<String> {
        let frames: Vec<Frame> = names.iter().map(|&name| Frame::native(name.into())).collect();
        let node = tree.add(&frames, cut).unwrap();
        tree.frames(node).map(|frame| frame.name.to_string()).collect()
    }

    #[test]
    fn a_full_tree_keeps_known_stacks_whole_and_new_ones_short() {
        let mut tree = CallTree::default();
        assert_eq!(round_trip(&mut tree, &["c", "b", "a"], false), ["c", "b", "a"]);
        assert_eq!(round_trip(&mut tree, &["c"], true), ["c", CUT]);
        round_trip(&mut tree, &vec!["again"; MOST_NODES], false);
        assert_eq!(round_trip(&mut tree, &["c", "b", "a"], false), ["c", "b", "a"]);
        assert_eq!(round_trip(&mut tree, &["d", "c", "b", "a"], false), ["d", "c", CUT]);
    }

    #[test]
    fn endless_new_names_stop_taking_room() {
        let mut tree = CallTree::up_to(10);
        let stacks =
            (0..100).map(|index| round_trip(&mut tree, &[&format!("f{index}"), &format!("g{index}")], false));
        assert_eq!(stacks.last().unwrap(), [CUT]);
        assert!(tree.nodes.len() <= 22 && tree.frames.len() <= 22);
    }
}
