//! Natural loops. A cycle with several entries is not one.

use coro_ir::cfg::Cfg;
use coro_ir::dominators::Dominators;
use coro_ir::{Block, SecondaryMap};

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
        // For each loop, one around it, on the way to the outermost that has been found.
        let mut outer: Vec<usize> = Vec::new();
        for &header in cfg.order().iter().rev().filter(|&&block| cfg.closes_cycle(block)) {
            let mut pending: Vec<Block> = predecessors(cfg, header)
                .filter(|&from| dominators.dominates(header, from))
                .collect();
            if pending.is_empty() {
                continue;
            }
            let index = loops.len();
            loops.push(Loop { header, parent: None, own_blocks: Vec::new() });
            outer.push(index);
            innermost[header] = Some(index);
            while let Some(mut block) = pending.pop() {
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
                pending.extend(predecessors(cfg, block));
            }
        }
        for &block in cfg.order() {
            innermost[block].into_iter().for_each(|index| loops[index].own_blocks.push(block));
        }
        Self { loops, innermost }
    }
}
