//! Block parameters. Those of a block with very many predecessors are passed in memory, because the time
//! that Cranelift's register allocator takes for them grows with the square of that number. A parameter that only carries a selector to
//! a `rethrow` is left out: the unwinder does not need it, and it would take a saved register across every clean-up.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Edge, Op, SecondaryMap, Type, Value, ValueDef, dense_map};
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

/// In a function that rethrows, the `i32` parameters whose values reach no operand but the selector of a `rethrow`.
pub(super) fn idle_selectors(body: &Body, cfg: &Cfg) -> SecondaryMap<Value, Option<u32>> {
    if !cfg.order().iter().any(|&block| body[body.terminator(block)].op == Op::Rethrow) {
        return SecondaryMap::new();
    }
    // The position of each that has no known use yet.
    let mut idle = dense_map::<Value, Option<u32>>(body.values.len());
    for &block in &cfg.order()[1..] {
        for (&param, position) in body[block].params.iter().zip(0..) {
            idle[param] = (body.ty(param) == Type::I32).then_some(position);
        }
    }
    let mut worklist = Vec::new();
    for &inst in cfg.order().iter().flat_map(|&block| &body[block].insts) {
        let data = &body[inst];
        worklist.extend(if data.op == Op::Rethrow { &data.args[..1] } else { &data.args[..] });
        while let Some(value) = worklist.pop() {
            if let Some(position) = idle[value].take()
                && let ValueDef::Param(block) = body.values[value].def
            {
                let passed = |&edge| body.edge(edge).args[position as usize];
                worklist.extend(cfg.incoming(block).iter().map(passed));
            }
        }
    }
    idle
}

impl Lowering<'_> {
    /// `values` has one value for each of the block's parameters. This drops those of the parameters that are left out.
    fn for_kept_params(&self, block: Block, values: &[Value]) -> SmallVec<[Value; 8]> {
        let pairs = self.body[block].params.iter().zip(values);
        pairs
            .filter(|&(&param, _)| self.idle_selectors[param].is_none())
            .map(|(_, &it)| it)
            .collect()
    }

    pub(super) fn declare_params(&mut self, block: Block) -> Lowered {
        let params = self.for_kept_params(block, &self.body[block].params);
        let is_crowded = self.cfg.incoming(block).len() > MOST_EDGES_WITH_REGISTERS;
        if is_crowded && !params.is_empty() || params.len() > MOST_PARAMS {
            let area = self.new_area((params.len() * STRIDE) as u64, STRIDE as u64)?;
            self.params_in_memory.insert(block, area);
            return Ok(());
        }
        for param in params {
            let ty = machine_type(self.body.ty(param));
            self.values[param] = self.add_param(self.block(block), ty).into();
        }
        Ok(())
    }

    pub(super) fn enter(&mut self, block: Block) {
        self.switch_to(self.block(block));
        if let Some(&area) = self.params_in_memory.get(&block) {
            let start = self.area_address(area, 0);
            let params = self.for_kept_params(block, &self.body[block].params);
            for (param, offset) in params.into_iter().zip((0..).step_by(STRIDE)) {
                self.values[param] = self.load(self.body.ty(param), (start, offset)).into();
            }
        }
    }

    /// The destination of the only edge from the current block to `edge.block`. Arguments that are passed in memory
    /// are stored here.
    pub(super) fn destination(&mut self, edge: &Edge) -> Destination {
        let mut args = self.values(&self.for_kept_params(edge.block, &edge.args));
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
        self.own_block_for(edge)
    }

    /// The same for a `brif`. An edge from cold code back into the usual path gets a cold block too, because
    /// Cranelift would put its moves in the middle of that path.
    pub(super) fn two_way_destination(&mut self, edge: &Edge) -> Destination {
        let layout = &self.cursor.func.layout;
        match layout.is_cold(self.current_block()) && !layout.is_cold(self.block(edge.block)) {
            true => self.own_block_for(edge),
            false => self.branch_destination(edge),
        }
    }

    fn own_block_for(&mut self, edge: &Edge) -> Destination {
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
