//! Finds the variables that SROA should leave in memory, because they are live in many blocks and accessed in few.
//!
//! An SSA value may need a parameter at each join that it passes, so many such variables would take quadratic time. No
//! register would hold them anyway. Each gets a backward liveness search, which stops when its budget runs out.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body};

use crate::analysis::walk::{BlockSet, predecessors};

/// With fewer pairs of a variable and a block, even the worst case is quick.
const MIN_VARIABLE_BLOCK_PAIRS: usize = 1 << 18;
/// A variable is long-lived if it is live in this many blocks for each of its accesses.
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

/// Whether the function is large enough for the search to be worth its time.
pub(super) fn may_exist(body: &Body, variables: usize) -> bool {
    body.blocks.len() * variables >= MIN_VARIABLE_BLOCK_PAIRS
}

/// For each variable, whether it is long-lived.
pub(super) fn find(cfg: &Cfg, variables: &[Accesses]) -> Vec<bool> {
    let (mut writers, mut live) = (BlockSet::default(), BlockSet::default());
    let is_long_lived = |accesses: &Accesses| {
        writers.fill(accesses.writers.iter().copied(), |_| None);
        live.fill(accesses.readers.iter().copied(), |_| None);
        for visited in 0..accesses.count * BLOCKS_PER_ACCESS {
            let Some(&block) = live.members().get(visited) else { return false };
            for from in predecessors(cfg, block).filter(|&from| !writers.contains(from)) {
                live.insert(from);
            }
        }
        true
    };
    variables.iter().map(is_long_lived).collect()
}
