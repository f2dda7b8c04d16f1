//! Block parameters. Those of a block with very many predecessors are passed in memory, because the time
//! that Cranelift's register allocator takes for them grows with the square of that number.

use coro_ir::{Block, Edge};
use cranelift_codegen::ir::{self, BlockArg, InstBuilder};
use smallvec::SmallVec;

use super::{Lowered, Lowering};
use crate::abi::machine_type;

/// A block with more incoming edges gets its parameters in memory.
const MOST_EDGES_WITH_REGISTERS: usize = 512;
/// Cranelift counts a block's parameters in 16 bits, and a landing pad has two more.
const MOST_PARAMS: usize = u16::MAX as usize - 2;
/// Room for a value of any type.
const STRIDE: usize = 16;

/// A block with its arguments.
pub(super) struct Destination {
    pub block: ir::Block,
    pub args: SmallVec<[BlockArg; 4]>,
}

impl Lowering<'_> {
    pub(super) fn declare_params(&mut self, block: Block) -> Lowered {
        let params = &self.body[block].params;
        let is_crowded = self.cfg.incoming(block).len() > MOST_EDGES_WITH_REGISTERS;
        if is_crowded && !params.is_empty() || params.len() > MOST_PARAMS {
            let area = self.new_area((params.len() * STRIDE) as u64, STRIDE as u64)?;
            self.params_in_memory.insert(block, area);
            return Ok(());
        }
        for &param in params {
            let ty = machine_type(self.body.ty(param));
            self.values[param] = self.add_param(self.block(block), ty).into();
        }
        Ok(())
    }

    pub(super) fn enter(&mut self, block: Block) {
        self.switch_to(self.block(block));
        if let Some(&area) = self.params_in_memory.get(&block) {
            let start = self.area_address(area, 0);
            for (&param, offset) in self.body[block].params.iter().zip((0..).step_by(STRIDE)) {
                self.values[param] = self.load(self.body.ty(param), (start, offset)).into();
            }
        }
    }

    /// The destination of the only edge from the current block to `edge.block`. Arguments that are passed in memory
    /// are stored here.
    pub(super) fn destination(&mut self, edge: &Edge) -> Destination {
        let mut args = self.values(&edge.args);
        if let Some(&area) = self.params_in_memory.get(&edge.block) {
            let start = self.area_address(area, 0);
            for (value, offset) in args.drain(..).zip((0..).step_by(STRIDE)) {
                self.store_raw(value, (start, offset));
            }
        }
        Destination {
            block: self.block(edge.block),
            args: args.into_iter().map(Into::into).collect(),
        }
    }

    /// The destination of one of several edges, which may lead to the same block. Arguments that are passed in memory
    /// are stored in a new block on the edge.
    pub(super) fn branch_destination(&mut self, edge: &Edge) -> Destination {
        if !self.params_in_memory.contains_key(&edge.block) {
            return self.destination(edge);
        }
        let (from, block) = (self.current_block(), self.new_block());
        self.switch_to(block);
        self.jump(edge);
        self.switch_to(from);
        Destination { block, args: SmallVec::new() }
    }

    pub(super) fn jump(&mut self, edge: &Edge) {
        let to = self.destination(edge);
        self.ins().jump(to.block, &to.args);
    }
}
