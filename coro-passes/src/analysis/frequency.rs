//! Which blocks a usual run of a function reaches.
//!
//! A usual run takes no cold block, is never destroyed early, and goes round each loop that it comes to. So the
//! graph is changed to make a loop's exits leave from its back edges. The likely blocks are then those that
//! dominate the function's end.

use coro_ir::cfg::Cfg;
use coro_ir::cold::cold_blocks;
use coro_ir::dominators::{Dominators, immediate_dominators};
use coro_ir::{Block, Body, Edge, EntityRef, Module, Op, SecondaryMap};

use super::loops::Loops;

pub(crate) fn likely_blocks(module: &Module, body: &Body, cfg: &Cfg) -> SecondaryMap<Block, bool> {
    let cold = cold_blocks(module, body, cfg);
    let dominators = Dominators::new(body, cfg);
    let Loops { loops, innermost } = Loops::new(cfg, &dominators);
    // The nodes are the blocks, then one for leaving each loop, then the end.
    let leaving = |index: usize| body.blocks.len() + index;
    let end = leaving(loops.len());
    let mut depths = vec![0; loops.len()];
    for (index, this) in loops.iter().enumerate().rev() {
        depths[index] = 1 + this.parent.map_or(0, |parent| depths[parent]);
    }
    let outermost_left = |from: Block, to: Block| {
        let (mut inside, mut target, mut left) = (innermost[from], innermost[to], None);
        let depth = |index: Option<usize>| index.map_or(0, |index| depths[index]);
        while inside != target {
            if depth(inside) >= depth(target) {
                (left, inside) = (inside, loops[inside?].parent);
            } else {
                target = loops[target?].parent;
            }
        }
        left
    };

    let mut successors = vec![Vec::new(); end + 1];
    for &from in cfg.order().iter().filter(|&&block| !cold[block]) {
        let edges = match body[body.terminator(from)].op {
            Op::Suspend { is_final: false } => &body.edges(from)[Edge::RESUME..=Edge::RESUME],
            Op::Suspend { is_final: true } => &[],
            _ => body.edges(from),
        };
        if edges.is_empty() {
            successors[from.index()].push(end);
        }
        for to in edges.iter().map(|edge| edge.block).filter(|&to| !cold[to]) {
            let source = outermost_left(from, to).map_or(from.index(), leaving);
            let repeated = innermost[to]
                .filter(|&index| loops[index].header == to && dominators.dominates(to, from));
            successors[source].push(repeated.map_or(to.index(), leaving));
        }
    }
    let mut predecessors = vec![Vec::new(); end + 1];
    for (from, targets) in successors.iter_mut().enumerate() {
        let is_endless_loop = targets.is_empty() && (leaving(0)..end).contains(&from);
        if is_endless_loop {
            targets.push(end);
        }
        for &to in &*targets {
            predecessors[to].push(from);
        }
    }

    let parents = immediate_dominators(
        end + 1,
        body.entry().index(),
        |node| successors[node].iter().copied(),
        |node| predecessors[node].iter().copied(),
    );
    let mut likely = SecondaryMap::new();
    let above_end = std::iter::successors(parents[end], |&node| parents[node as usize]);
    for node in above_end.filter(|&node| (node as usize) < body.blocks.len()) {
        likely[Block::from_u32(node)] = true;
    }
    likely
}
