//! Gives unwind edges to the calls that have none.

use std::sync::Arc;

use crate::{Block, Body, LandingPad, Loc, Module, Op, Type, Value};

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
