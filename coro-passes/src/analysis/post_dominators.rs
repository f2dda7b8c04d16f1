//! Post-dominance in a flow graph with any number of exits, by one node or by a set of nodes together.
//!
//! A set *post-dominates* a node if every path from that node to an exit passes a member of the set. A path that never
//! comes to an exit does not count.
//!
//! **Algorithm.** The post-dominator tree is the dominator tree of the reversed graph, and answers for one node in
//! constant time. Where no member is enough alone, as with one destroy for a return and another for an exception, a
//! forward bit-vector search runs from the start and stops at the members. It answers a batch of questions at once.
//!
//! **Invariant.** Once the search has settled, a node has a question's bit exactly if some path leads to it from that
//! question's start and passes no member. So the answer is yes if no exit, other than a member, has the bit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use coro_ir::block_masks::{BATCH, Mask, bits};
use coro_ir::dominators::immediate_dominators;
use smallvec::SmallVec;

/// All searches together visit each node at most this often.
const VISITS_PER_NODE: usize = 64;

/// A position in the graph's nodes. The search is quickest if they are in reverse postorder.
pub(crate) type NodeId = usize;

#[derive(Clone, Default)]
pub(crate) struct Node {
    pub successors: SmallVec<[NodeId; 2]>,
    /// Control may leave here, and may also go on to a successor.
    pub is_exit: bool,
    /// An [`Answer`] says whether a path passes such a node.
    pub is_marked: bool,
}

/// Whether `members` together post-dominate the node after `origin`, which is `start`. Coming back to `origin` counts
/// as an exit.
pub(crate) struct Question {
    pub origin: NodeId,
    pub start: NodeId,
    pub members: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    /// `passes_mark` says that some path comes to a marked node before it comes to a member.
    Yes { passes_mark: bool },
    /// No, or the budget ran out.
    Unproven,
}

/// A node's place in the post-dominator tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parent {
    Node(NodeId),
    /// No node lies on every path to an exit.
    Exit,
    /// No path leads to an exit.
    None,
}

pub(crate) struct PostDominators {
    nodes: Vec<Node>,
    parents: Vec<Option<u32>>,
    /// Each node's number in a preorder of the tree, and the size of its subtree.
    subtrees: Vec<(usize, usize)>,
}

impl PostDominators {
    pub fn new(nodes: Vec<Node>) -> Self {
        let exit = nodes.len();
        let onward = |id: NodeId| {
            let node = nodes.get(id).into_iter();
            node.flat_map(move |node| {
                node.successors.iter().copied().chain(node.is_exit.then_some(exit))
            })
        };
        let mut predecessors = vec![SmallVec::<[NodeId; 2]>::new(); exit + 1];
        for id in 0..exit {
            for next in onward(id) {
                predecessors[next].push(id);
            }
        }
        let parents =
            immediate_dominators(exit + 1, exit, |id| predecessors[id].iter().copied(), onward);
        let subtrees = number_subtrees(&parents, exit);
        Self { nodes, parents, subtrees }
    }

    pub fn is_marked(&self, node: NodeId) -> bool {
        self.nodes[node].is_marked
    }

    pub fn parent(&self, node: NodeId) -> Parent {
        match self.parents[node].map(|parent| parent as NodeId) {
            Some(parent) if parent < self.nodes.len() => Parent::Node(parent),
            Some(_) => Parent::Exit,
            None => Parent::None,
        }
    }

    /// Whether an exit can be reached from `below`, and only through `above`. A node post-dominates itself.
    pub fn post_dominates(&self, above: NodeId, below: NodeId) -> bool {
        let (first, size) = self.subtrees[above];
        self.parents[below].is_some() && (first..first + size).contains(&self.subtrees[below].0)
    }

    /// One answer for each question.
    pub fn search(&self, questions: &[Question]) -> Vec<Answer> {
        let mut search = Search {
            nodes: &self.nodes,
            masks: vec![Masks::default(); self.nodes.len()],
            visits_left: VISITS_PER_NODE * self.nodes.len(),
        };
        questions.chunks(BATCH).flat_map(|batch| search.answer(batch)).collect()
    }
}

fn number_subtrees(parents: &[Option<u32>], root: NodeId) -> Vec<(usize, usize)> {
    let mut children = vec![SmallVec::<[NodeId; 2]>::new(); parents.len()];
    for (child, parent) in parents.iter().enumerate() {
        if let Some(parent) = *parent {
            children[parent as usize].push(child);
        }
    }
    let (mut preorder, mut stack) = (Vec::new(), vec![root]);
    while let Some(node) = stack.pop() {
        preorder.push(node);
        stack.extend(&children[node]);
    }
    let mut subtrees = vec![(0, 0); parents.len()];
    for (number, &node) in preorder.iter().enumerate().rev() {
        let below: usize = children[node].iter().map(|&child| subtrees[child].1).sum();
        subtrees[node] = (number, 1 + below);
    }
    subtrees
}

/// Sets of the questions in a batch, for one node.
#[derive(Clone, Copy, Default)]
struct Masks {
    reached: Mask,
    /// Those of `reached` that have not yet been passed on.
    pending: Mask,
    is_member: Mask,
    is_origin: Mask,
}

struct Search<'a> {
    nodes: &'a [Node],
    masks: Vec<Masks>,
    visits_left: usize,
}

impl Search<'_> {
    fn answer(&mut self, batch: &[Question]) -> Vec<Answer> {
        let mut touched = Vec::new();
        let mut worklist = BinaryHeap::new();
        for (position, question) in batch.iter().enumerate() {
            self.masks[question.origin].is_origin |= 1 << position;
            for &member in &question.members {
                self.masks[member].is_member |= 1 << position;
            }
            touched.extend(question.members.iter().chain([&question.origin]));
            self.arrive(question.start, 1 << position, &mut worklist);
        }
        let (mut failed, mut marked): (Mask, Mask) = (0, 0);
        while let Some(Reverse(id)) = worklist.pop() {
            touched.push(id);
            let (node, masks) = (&self.nodes[id], &mut self.masks[id]);
            let arriving = std::mem::take(&mut masks.pending) & !masks.is_member;
            let is_over = self.visits_left == 0;
            self.visits_left = self.visits_left.saturating_sub(1);
            failed |= arriving & if node.is_exit || is_over { Mask::MAX } else { masks.is_origin };
            if node.is_marked {
                marked |= arriving;
            }
            for &next in &node.successors {
                self.arrive(next, arriving & !failed, &mut worklist);
            }
        }
        for id in touched {
            self.masks[id] = Masks::default();
        }
        let mut answers = vec![Answer::Unproven; batch.len()];
        for position in bits(!failed).take_while(|&position| position < batch.len()) {
            answers[position] = Answer::Yes { passes_mark: marked >> position & 1 != 0 };
        }
        answers
    }

    fn arrive(&mut self, id: NodeId, questions: Mask, worklist: &mut BinaryHeap<Reverse<NodeId>>) {
        let masks = &mut self.masks[id];
        let new = questions & !masks.reached;
        if new != 0 && masks.pending == 0 {
            worklist.push(Reverse(id));
        }
        masks.reached |= new;
        masks.pending |= new;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 0 → 1 → {2, 3}; 2 → {0, 4}; 3 and 4 are exits, and 2 is marked.
    fn graph() -> PostDominators {
        let node = |successors: &[NodeId]| Node {
            successors: successors.into(),
            is_exit: successors.is_empty(),
            is_marked: successors.contains(&0),
        };
        PostDominators::new([&[1][..], &[2, 3], &[0, 4], &[], &[]].map(node).into())
    }

    #[test]
    fn the_tree_has_only_nodes_that_suffice_alone() {
        let graph = graph();
        assert_eq!([0, 1].map(|node| graph.parent(node)), [Parent::Node(1), Parent::Exit]);
        assert!(graph.post_dominates(1, 0) && !graph.post_dominates(3, 0));
    }

    #[test]
    fn a_set_has_to_cut_every_exit_and_the_way_back() {
        let sets = [&[2, 3][..], &[3, 4], &[2], &[0, 3, 4]];
        let ask = |members: &[NodeId]| Question { origin: 0, start: 1, members: members.into() };
        let expected = [
            Answer::Yes { passes_mark: false },
            Answer::Unproven,
            Answer::Unproven,
            Answer::Yes { passes_mark: true },
        ];
        // Enough copies to fill several batches.
        let questions: Vec<Question> =
            sets.iter().cycle().take(3 * BATCH).map(|set| ask(set)).collect();
        assert!(graph().search(&questions).chunks(4).all(|answers| answers == expected));
    }
}
