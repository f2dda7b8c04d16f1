//! Gives unwind edges to the calls that have none.

use std::sync::Arc;

use crate::{
    BinaryOp, Block, Body, Clause, Edge, IntCond, Intrinsic, LandingPad, Loc, Module, Op, Type,
    Value,
};

impl Module {
    /// The positions of the calls from which an exception may leave the function, last first.
    pub(crate) fn unhandled_calls(&self, body: &Body, block: Block) -> Vec<usize> {
        let is_unhandled = |&position: &usize| {
            let inst = body[block].insts[position];
            matches!(body[inst].op, Op::Call(_) | Op::Intrinsic(_))
                && body[inst].edges.is_empty()
                && self.effects(body, inst).may_unwind()
        };
        (0..body[block].insts.len()).rev().filter(is_unhandled).collect()
    }
}

impl Body {
    /// Makes every exception that is thrown in these blocks run some code of the function, if only a `rethrow`.
    pub fn land_every_exception(&mut self, module: &Module, blocks: &[Block]) {
        let mut shared_pad = None;
        let pads: Vec<Block> = blocks
            .iter()
            .filter_map(|&block| self.edges(block).get(Edge::UNWIND))
            .map(|edge| edge.block)
            .collect();
        for &block in blocks {
            let last = self.terminator(block);
            for position in module.unhandled_calls(self, block) {
                let pad = *shared_pad.get_or_insert_with(|| {
                    let (pad, exception) = self.add_cleanup_pad(self[last].loc);
                    self.terminate(pad, Op::Rethrow, &exception, Vec::new(), self[last].loc);
                    pad
                });
                self.add_handler(block, position, pad);
            }
        }
        for pad in pads {
            let landing = self[pad].insts[0];
            if self.rethrow_unmatched(pad).is_some()
                && let Op::LandingPad(clauses) = &mut self[landing].op
            {
                Arc::make_mut(clauses).cleanup = true;
            }
        }
    }

    /// Makes a pad that only catches test its selector, and rethrow what its own clauses do not match. It may then be
    /// given further clauses, or be made a cleanup. Returns the new blocks, if the pad was such a one.
    pub fn rethrow_unmatched(&mut self, pad: Block) -> Option<[Block; 2]> {
        let landing = self[pad].insts[0];
        let Op::LandingPad(own) = self[landing].op.clone() else { return None };
        let catches_all = |clause: &Clause| {
            matches!(clause, Clause::Catch(None)) || *clause == Clause::Filter(Vec::new())
        };
        if own.cleanup || own.clauses.iter().any(catches_all) {
            return None;
        }
        let (exception, loc) = (self[landing].results.clone(), self[landing].loc);
        let (handler, unmatched) = (self.split_block(pad, 1), self.add_block());
        let emit = |body: &mut Self, op: Op, args: &[Value], ty: Type| {
            let inst = body.append(pad, op, args, &[ty], loc);
            body.result(inst)
        };
        let mut matches = self.int(Type::I1, 0);
        for clause in &own.clauses {
            let (cond, bound) = match clause {
                Clause::Catch(Some(caught)) => {
                    let caught = self.symbol_address(*caught);
                    (
                        IntCond::Eq,
                        emit(self, Op::Intrinsic(Intrinsic::EhTypeId), &[caught], Type::I32),
                    )
                }
                // A filter's selector is negative.
                _ => (IntCond::Slt, self.int(Type::I32, 0)),
            };
            let is_this = emit(self, Op::ICmp(cond), &[exception[1], bound], Type::I1);
            matches = emit(self, Op::Binary(BinaryOp::Or), &[is_this, matches], Type::I1);
        }
        self.terminate(pad, Op::Branch, &[matches], vec![handler.into(), unmatched.into()], loc);
        self.terminate(unmatched, Op::Rethrow, &exception, Vec::new(), loc);
        Some([handler, unmatched])
    }

    /// Makes a call end its block, and unwind to `pad`.
    pub(crate) fn add_handler(&mut self, block: Block, position: usize, pad: Block) {
        let (call, rest) = (self[block].insts[position], self.split_block(block, position + 1));
        self[call].edges = vec![rest.into(), pad.into()];
    }

    /// Starts a block in which every exception lands, and gives the exception and its selector.
    pub(crate) fn add_cleanup_pad(&mut self, loc: Loc) -> (Block, [Value; 2]) {
        let op = Op::LandingPad(Arc::new(LandingPad { cleanup: true, clauses: Vec::new() }));
        let pad = self.add_block();
        let landing = self.append(pad, op, &[], &[Type::Ptr, Type::I32], loc);
        (pad, [0, 1].map(|position| self[landing].results[position]))
    }
}
