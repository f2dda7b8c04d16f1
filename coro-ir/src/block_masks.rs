//! Bit-vector data flow for a batch of variables at once.
//!
//! A search for each variable on its own takes time in the sum of their live ranges, which is quadratic when many are
//! live together. Here a batch moves as one machine word, and only through the blocks where some bit is set. The
//! worklist follows reverse postorder, so without loops each block is visited once; with any loops, at most once for
//! each bit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::SecondaryMap;

use crate::Block;
use crate::cfg::Cfg;

/// A set of the variables in a batch, by their positions there.
pub type Mask = u128;

/// How many variables a batch holds.
pub const BATCH: usize = Mask::BITS as usize;

/// The positions of the bits that are set, lowest first.
pub fn bits(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lowest)
    })
}

/// A mask for each block. Clearing takes time only in the blocks whose mask is not empty.
#[derive(Default)]
pub struct BlockMasks {
    masks: SecondaryMap<Block, Mask>,
    members: Vec<Block>,
}

impl BlockMasks {
    pub fn clear(&mut self) {
        for block in self.members.drain(..) {
            self.masks[block] = 0;
        }
    }

    #[inline]
    pub fn get(&self, block: Block) -> Mask {
        self.masks[block]
    }

    /// Whether any of the bits is new.
    #[inline]
    pub fn add(&mut self, block: Block, mask: Mask) -> bool {
        let old = self.masks[block];
        if mask & !old == 0 {
            return false;
        }
        if old == 0 {
            self.members.push(block);
        }
        self.masks[block] = old | mask;
        true
    }

    /// The blocks whose mask is not empty.
    pub fn members(&self) -> &[Block] {
        &self.members
    }

    /// Adds each block's bits to its successors until nothing changes. `leaves` gives the bits that may leave a block.
    pub fn spread_forward(&mut self, cfg: &Cfg, leaves: impl Fn(Block) -> Mask) {
        let mut worklist: BinaryHeap<_> =
            self.members.iter().map(|&block| Reverse(cfg.position(block))).collect();
        while let Some(Reverse(position)) = pop_with_duplicates(&mut worklist) {
            let block = cfg.order()[position];
            let mask = self.masks[block] & leaves(block);
            for &next in cfg.successors(block) {
                if self.add(next, mask) {
                    worklist.push(Reverse(cfg.position(next)));
                }
            }
        }
    }

    /// Adds each block's bits to its predecessors until nothing changes. `enters` gives the bits that a block accepts.
    pub fn spread_backward(&mut self, cfg: &Cfg, enters: impl Fn(Block) -> Mask) {
        let mut worklist: BinaryHeap<_> =
            self.members.iter().map(|&block| cfg.position(block)).collect();
        while let Some(position) = pop_with_duplicates(&mut worklist) {
            let block = cfg.order()[position];
            let mask = self.masks[block];
            for edge in cfg.incoming(block) {
                if self.add(edge.from, mask & enters(edge.from)) {
                    worklist.push(cfg.position(edge.from));
                }
            }
        }
    }
}

fn pop_with_duplicates<T: Ord>(heap: &mut BinaryHeap<T>) -> Option<T> {
    let top = heap.pop()?;
    while heap.peek() == Some(&top) {
        heap.pop();
    }
    Some(top)
}
