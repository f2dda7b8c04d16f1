//! Natural loops and their nesting. A cycle with several entries is not one.
//!
//! A header is a block that dominates one of its predecessors, and its loop is what reaches that back edge without
//! passing the header. Headers are visited in postorder, so inner loops come first. The backward search of an outer loop
//! steps over each inner one by a union-find structure, so every block is claimed once and the time is nearly linear.

use super::call_graph::components;
use super::walk::successors;
use coro_ir::cfg::Cfg;
use coro_ir::dominators::Dominators;
use coro_ir::{Block, Body, EntityRef, SecondaryMap};

use super::walk::predecessors;

pub(crate) struct Loop {
    pub header: Block,
    pub parent: Option<usize>,
    /// In reverse postorder, without the blocks of inner loops.
    pub own_blocks: Vec<Block>,
}

/// Each loop comes before the one that holds it.
pub(crate) struct Loops {
    pub loops: Vec<Loop>,
    pub innermost: SecondaryMap<Block, Option<usize>>,
}

impl Loops {
    pub fn new(cfg: &Cfg, dominators: &Dominators) -> Self {
        let mut loops: Vec<Loop> = Vec::new();
        let mut innermost = SecondaryMap::<Block, Option<usize>>::new();
        // The union-find parents. The root of a loop is the outermost loop around it that has been found so far.
        let mut outer: Vec<usize> = Vec::new();
        for &header in cfg.order().iter().rev().filter(|&&block| cfg.closes_cycle(block)) {
            let mut worklist: Vec<Block> = predecessors(cfg, header)
                .filter(|&from| dominators.dominates(header, from))
                .collect();
            if worklist.is_empty() {
                continue;
            }
            let index = loops.len();
            loops.push(Loop { header, parent: None, own_blocks: Vec::new() });
            outer.push(index);
            innermost[header] = Some(index);
            while let Some(mut block) = worklist.pop() {
                if let Some(mut inner) = innermost[block] {
                    while outer[inner] != inner {
                        outer[inner] = outer[outer[inner]];
                        inner = outer[inner];
                    }
                    if inner == index {
                        continue;
                    }
                    (loops[inner].parent, outer[inner]) = (Some(index), index);
                    block = loops[inner].header;
                } else {
                    innermost[block] = Some(index);
                }
                worklist.extend(predecessors(cfg, block));
            }
        }
        for &block in cfg.order() {
            if let Some(index) = innermost[block] {
                loops[index].own_blocks.push(block);
            }
        }
        Self { loops, innermost }
    }
}

/// For each block that is on a cycle, a number for the largest such cycle.
pub(crate) fn cycles(body: &Body, cfg: &Cfg) -> SecondaryMap<Block, Option<u32>> {
    let mut cycles = SecondaryMap::new();
    if !cfg.has_cycle() {
        return cycles;
    }
    let edges = cfg
        .order()
        .iter()
        .flat_map(|&from| successors(body, from).map(move |to| (from.index(), to.index())));
    for (members, number) in components(body.blocks.len(), edges).into_iter().zip(0..) {
        let first = Block::new(members[0]);
        if members.len() > 1
            || (cfg.is_reachable(first) && successors(body, first).any(|next| next == first))
        {
            for member in members {
                cycles[Block::new(member)] = Some(number);
            }
        }
    }
    cycles
}
