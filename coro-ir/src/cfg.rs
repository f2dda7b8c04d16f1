//! The control-flow graph of a body, and edits that keep it well formed.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use crate::{Block, Body, Edge, Op, Type, ValueDef, Values};

/// One edge, named by the block that it leaves and its position there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EdgeId {
    pub from: Block,
    pub index: usize,
}

/// An instruction, by its block and its position there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Point {
    pub block: Block,
    pub index: usize,
}

const UNREACHED: u32 = u32::MAX;

/// The blocks that the entry reaches, and the edges between them.
pub struct Cfg {
    order: Vec<Block>,
    position: Vec<u32>,
    /// Where each block's runs of `successors` and of `incoming` start.
    starts: Vec<(u32, u32)>,
    successors: Vec<Block>,
    incoming: Vec<EdgeId>,
}

impl Cfg {
    pub fn new(body: &Body) -> Self {
        let count = body.blocks.len();
        // A search that read the terminators itself would wait for one cache miss after another.
        let (mut starts, mut successors) = (Vec::with_capacity(count + 2), Vec::new());
        for block in body.blocks.keys() {
            starts.push((successors.len() as u32, 0u32));
            successors.extend(body.edges(block).iter().map(|edge| edge.block));
        }
        starts.resize(count + 2, (successors.len() as u32, 0));

        let mut position = vec![UNREACHED; count];
        let mut order = Vec::with_capacity(count);
        let mut stack = SmallVec::<[(Block, u32); 32]>::new();
        stack.push((body.entry(), starts[1].0));
        position[0] = 0;
        // Taking the last edge first puts the first edge's block next in the order.
        while let Some((block, end)) = stack.last_mut() {
            if *end == starts[block.index()].0 {
                order.push(*block);
                stack.pop();
                continue;
            }
            *end -= 1;
            let next = successors[*end as usize];
            starts[next.index() + 2].1 += 1;
            if std::mem::replace(&mut position[next.index()], 0) == UNREACHED {
                stack.push((next, starts[next.index() + 1].0));
            }
        }
        order.reverse();

        for index in 2..starts.len() {
            starts[index].1 += starts[index - 1].1;
        }
        let mut incoming =
            vec![EdgeId { from: body.entry(), index: 0 }; starts[count + 1].1 as usize];
        for (place, &from) in order.iter().enumerate() {
            position[from.index()] = place as u32;
            let own = starts[from.index()].0 as usize..starts[from.index() + 1].0 as usize;
            for (index, to) in successors[own].iter().enumerate() {
                let next = &mut starts[to.index() + 1].1;
                incoming[*next as usize] = EdgeId { from, index };
                *next += 1;
            }
        }
        Self { order, position, starts, successors, incoming }
    }

    /// Reverse postorder: a block comes before those that it leads to, except along edges that close a cycle.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// A reachable block's place in [`Self::order`].
    #[inline]
    pub fn position(&self, block: Block) -> usize {
        self.position[block.index()] as usize
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.position.get(block.index()).is_some_and(|&position| position != UNREACHED)
    }

    /// The edges that lead to a block, in the order of the blocks that they leave.
    #[inline]
    pub fn incoming(&self, block: Block) -> &[EdgeId] {
        let (start, end) = (self.starts[block.index()].1, self.starts[block.index() + 1].1);
        &self.incoming[start as usize..end as usize]
    }

    #[inline]
    pub(crate) fn successors(&self, block: Block) -> &[Block] {
        let (start, end) = (self.starts[block.index()].0, self.starts[block.index() + 1].0);
        &self.successors[start as usize..end as usize]
    }

    /// Whether the reachable blocks of a body have just these edges.
    pub fn describes(&self, body: &Body) -> bool {
        let has_same_edges = |&block: &Block| {
            body.edges(block).iter().map(|edge| &edge.block).eq(self.successors(block))
        };
        self.position.len() == body.blocks.len() && self.order.iter().all(has_same_edges)
    }

    pub fn has_cycle(&self) -> bool {
        self.order.iter().any(|&block| self.closes_cycle(block))
    }

    /// Whether an edge leads here from this block or a later one. Every cycle has such a block.
    pub fn closes_cycle(&self, block: Block) -> bool {
        self.incoming(block)
            .last()
            .is_some_and(|edge| self.position(edge.from) >= self.position(block))
    }
}

impl Body {
    #[inline]
    pub fn edge(&self, id: EdgeId) -> &Edge {
        &self.edges(id.from)[id.index]
    }

    pub fn edge_mut(&mut self, id: EdgeId) -> &mut Edge {
        &mut self.edges_mut(id.from)[id.index]
    }

    pub fn is_landing_pad(&self, block: Block) -> bool {
        self[block].insts.first().is_some_and(|&inst| matches!(self[inst].op, Op::LandingPad(_)))
    }

    pub fn remove_unreachable_blocks(&mut self, cfg: &Cfg) {
        for (block, data) in self.blocks.iter_mut() {
            if !data.insts.is_empty() && !cfg.is_reachable(block) {
                *data = Default::default();
            }
        }
    }

    /// Moves the instructions from `at` on into a new block. The caller gives `block` a new terminator.
    pub fn split_block(&mut self, block: Block, at: usize) -> Block {
        let rest = self.add_block();
        self[rest].insts = self[block].insts.split_off(at);
        rest
    }

    /// Makes a landing pad's code reachable by plain jumps, and returns where it starts. That block takes the
    /// pad's parameters, the exception and the selector. A pad that is already this way stays as it is.
    pub fn open_landing_pad(&mut self, pad: Block) -> Block {
        let landing = self[pad].insts[0];
        let taken: Values =
            self[pad].params.iter().chain(&self[landing].results).copied().collect();
        if let [_, jump] = self[pad].insts[..]
            && self[jump].op == Op::Jump
            && self[jump].edges[0].args == taken
        {
            return self[jump].edges[0].block;
        }
        let code = self.split_block(pad, 1);
        let loc = self[landing].loc;
        let relanding = self.make_inst(self[landing].op.clone(), &[], &[Type::Ptr, Type::I32], loc);
        self[pad].insts[0] = relanding;
        let params = std::mem::take(&mut self[pad].params);
        let mut passed: Values =
            params.iter().map(|&param| self.add_param(pad, self.ty(param))).collect();
        passed.extend_from_slice(&self[relanding].results);
        for &value in &taken {
            self.values[value].def = ValueDef::Param(code);
        }
        self[code].params = taken;
        self.terminate(pad, Op::Jump, &[], vec![Edge::new(code, &passed)], loc);
        code
    }

    /// Puts a block of its own on an edge, and returns it. On an unwind edge that is a new landing pad.
    pub fn split_edge(&mut self, id: EdgeId) -> Block {
        let loc = self[self.terminator(id.from)].loc;
        let middle = self.add_block();
        let mut onward = std::mem::replace(self.edge_mut(id), middle.into());
        if self.is_landing_pad(onward.block) {
            let op = self[self[onward.block].insts[0]].op.clone();
            onward.block = self.open_landing_pad(onward.block);
            let landing = self.append(middle, op, &[], &[Type::Ptr, Type::I32], loc);
            onward.args.extend_from_slice(&self[landing].results);
        }
        self.terminate(middle, Op::Jump, &[], vec![onward], loc);
        middle
    }
}
