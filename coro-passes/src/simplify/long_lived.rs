//! Finds the variables that are not worth promoting, because they are alive in many blocks and used in few.
//!
//! A value needs a parameter at each join that it passes, so many such variables would take quadratic time. No
//! register would hold them anyway.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body};

use crate::analysis::walk::{BlockSet, predecessors};

/// With fewer pairs of a variable and a block, even the worst case is quick.
const PAIRS_WORTH_A_LOOK: usize = 1 << 18;
const BLOCKS_PER_ACCESS: usize = 32;

/// How one variable is accessed.
#[derive(Clone, Default)]
pub(super) struct Accesses {
    count: usize,
    /// The blocks that read it before they write it, and those that write it.
    readers: Vec<Block>,
    writers: Vec<Block>,
}

impl Accesses {
    /// Accesses come block by block, and in order within each.
    pub fn add(&mut self, block: Block, is_write: bool) {
        self.count += 1;
        if is_write {
            self.writers.push(block);
        } else if self.writers.last() != Some(&block) {
            self.readers.push(block);
        }
    }
}

pub(super) fn may_exist(body: &Body, variables: usize) -> bool {
    body.blocks.len() * variables >= PAIRS_WORTH_A_LOOK
}

/// For each variable, whether it is wide.
pub(super) fn find(cfg: &Cfg, variables: &[Accesses]) -> Vec<bool> {
    let (mut writers, mut alive) = (BlockSet::default(), BlockSet::default());
    let is_wide = |accesses: &Accesses| {
        writers.fill(accesses.writers.iter().copied(), |_| None);
        let mut budget = 0..accesses.count * BLOCKS_PER_ACCESS;
        alive.fill(accesses.readers.iter().copied(), |block| {
            let ways_in = if budget.next().is_some() { usize::MAX } else { 0 };
            predecessors(cfg, block).take(ways_in).filter(|&from| !writers.contains(from))
        });
        budget.is_empty()
    };
    variables.iter().map(is_wide).collect()
}
