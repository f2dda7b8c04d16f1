//! Sets of blocks, and the searches that fill them.

use coro_ir::cfg::Cfg;
pub(crate) use coro_ir::cfg::Point;
use coro_ir::{Block, Body, Edge, Op, SecondaryMap};

/// A set that is cleared in constant time, so that many small searches can share one.
pub(crate) struct BlockSet {
    stamps: SecondaryMap<Block, u32>,
    current: u32,
    members: Vec<Block>,
}

impl Default for BlockSet {
    fn default() -> Self {
        Self { stamps: SecondaryMap::new(), current: 1, members: Vec::new() }
    }
}

impl BlockSet {
    pub fn clear(&mut self) {
        self.current += 1;
        self.members.clear();
    }

    pub fn insert(&mut self, block: Block) -> bool {
        let is_new = std::mem::replace(&mut self.stamps[block], self.current) != self.current;
        if is_new {
            self.members.push(block);
        }
        is_new
    }

    pub fn contains(&self, block: Block) -> bool {
        self.stamps[block] == self.current
    }

    pub fn members(&self) -> &[Block] {
        &self.members
    }

    /// Becomes the starts and all that `next` leads to from them.
    pub fn fill<Next: IntoIterator<Item = Block>>(
        &mut self,
        starts: impl IntoIterator<Item = Block>,
        mut next: impl FnMut(Block) -> Next,
    ) {
        self.clear();
        for block in starts {
            self.insert(block);
        }
        let mut done = 0;
        while let Some(&block) = self.members.get(done) {
            done += 1;
            for block in next(block) {
                self.insert(block);
            }
        }
    }

    pub fn reached<Next: IntoIterator<Item = Block>>(
        starts: impl IntoIterator<Item = Block>,
        next: impl FnMut(Block) -> Next,
    ) -> Self {
        let mut set = Self::default();
        set.fill(starts, next);
        set
    }
}

pub(crate) fn successors(body: &Body, block: Block) -> impl Iterator<Item = Block> + '_ {
    body.edges(block).iter().map(|edge| edge.block)
}

/// The successors that one activation can go on to: at a suspend, only the suspended edge.
pub(crate) fn successors_now(body: &Body, block: Block) -> impl Iterator<Item = Block> + '_ {
    let is_suspend = matches!(body[body.terminator(block)].op, Op::Suspend { .. });
    successors(body, block).skip(if is_suspend { Edge::SUSPENDED } else { 0 })
}

pub(crate) fn predecessors(cfg: &Cfg, block: Block) -> impl Iterator<Item = Block> + '_ {
    cfg.incoming(block).iter().map(|edge| edge.from)
}

/// The reachable instructions, each after its dominators.
pub(crate) fn points<'a>(
    body: &'a Body,
    cfg: &'a Cfg,
) -> impl Iterator<Item = (Point, coro_ir::Inst)> + 'a {
    let in_block = |&block: &Block| {
        body[block]
            .insts
            .iter()
            .enumerate()
            .map(move |(index, &inst)| (Point { block, index }, inst))
    };
    cfg.order().iter().flat_map(in_block)
}
