//! Dominator trees by the Semi-NCA algorithm, without recursion.

use cranelift_entity::EntityRef;

use crate::cfg::Cfg;
use crate::{Block, Body};

const NONE: u32 = u32::MAX;

/// Each node's immediate dominator in a graph of `count` nodes. The root, and what it does not reach, have none.
pub fn immediate_dominators<Next, Previous>(
    count: usize,
    root: usize,
    successors: impl Fn(usize) -> Next,
    predecessors: impl Fn(usize) -> Previous,
) -> Vec<Option<u32>>
where
    Next: Iterator<Item = usize>,
    Previous: Iterator<Item = usize>,
{
    // Below, a node goes by its number in depth-first preorder.
    let mut number = vec![NONE; count];
    let (mut nodes, mut parent) = (Vec::with_capacity(count), Vec::with_capacity(count));
    let mut stack = vec![(root, 0)];
    while let Some((node, from)) = stack.pop() {
        if number[node] == NONE {
            number[node] = nodes.len() as u32;
            stack.extend(successors(node).map(|next| (next, nodes.len())));
            nodes.push(node);
            parent.push(from);
        }
    }

    let mut semi: Vec<usize> = (0..nodes.len()).collect();
    let (mut least, mut ancestor) = (semi.clone(), parent.clone());
    let mut path = Vec::new();
    for current in (1..nodes.len()).rev() {
        for previous in predecessors(nodes[current]).filter(|&previous| number[previous] != NONE) {
            let start = number[previous] as usize;
            let mut top = start;
            while ancestor[top] > current {
                path.push(top);
                top = ancestor[top];
            }
            while let Some(below) = path.pop() {
                least[below] = least[below].min(least[top]);
                ancestor[below] = ancestor[top];
                top = below;
            }
            semi[current] = semi[current].min(least[start]);
        }
        least[current] = semi[current];
    }

    // A skew-binary jump pointer for each node keeps the climb logarithmic.
    let (mut depth, mut jump) = (vec![0usize; nodes.len()], vec![0usize; nodes.len()]);
    let mut result = vec![None; count];
    for current in 1..nodes.len() {
        let mut above = parent[current];
        while above > semi[current] {
            above = if jump[above] > semi[current] { jump[above] } else { parent[above] };
        }
        parent[current] = above;
        depth[current] = depth[above] + 1;
        let (near, far) = (jump[above], jump[jump[above]]);
        jump[current] =
            if depth[above] - depth[near] == depth[near] - depth[far] { far } else { above };
        result[nodes[current]] = Some(nodes[above] as u32);
    }
    result
}

/// The dominator tree of a body's reachable blocks.
pub struct Dominators {
    parent: Vec<Option<u32>>,
    /// Each block's place in `preorder`, and the size of its subtree.
    spans: Vec<(u32, u32)>,
    preorder: Vec<Block>,
}

impl Dominators {
    pub fn new(body: &Body, cfg: &Cfg) -> Self {
        let parent = immediate_dominators(
            body.blocks.len(),
            0,
            |block| cfg.successors(Block::new(block)).iter().map(|next| next.index()),
            |block| cfg.incoming(Block::new(block)).iter().map(|edge| edge.from.index()),
        );
        let mut spans = vec![(NONE, 0); parent.len()];
        for block in cfg.order().iter().rev() {
            spans[block.index()].1 += 1;
            if let Some(above) = parent[block.index()] {
                spans[above as usize].1 += spans[block.index()].1;
            }
        }
        let mut next_free = vec![0; parent.len()];
        let mut preorder = cfg.order().to_vec();
        for &block in cfg.order() {
            let size = spans[block.index()].1;
            let start = parent[block.index()].map_or(0, |above| {
                next_free[above as usize] += size;
                next_free[above as usize] - size
            });
            spans[block.index()].0 = start;
            next_free[block.index()] = start + 1;
            preorder[start as usize] = block;
        }
        Self { parent, spans, preorder }
    }

    pub fn parent(&self, block: Block) -> Option<Block> {
        self.parent[block.index()].map(Block::from_u32)
    }

    /// Whether every path from the entry to `below` passes `above`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (start, size) = self.spans[above.index()];
        self.spans[below.index()].0.wrapping_sub(start) < size
    }

    /// The blocks, each followed at once by all those that it dominates.
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// The places in [`Self::preorder`] of the blocks that a reachable block dominates.
    pub fn subtree(&self, block: Block) -> std::ops::Range<usize> {
        let (start, size) = self.spans[block.index()];
        start as usize..(start + size) as usize
    }
}
