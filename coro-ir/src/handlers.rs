//! Gives unwind edges to the calls that have none.

use std::sync::Arc;

use crate::{Block, Body, Clause, Edge, IntCond, LandingPad, Loc, Module, Op, Type, Value};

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
        for &block in blocks {
            let last = self.terminator(block);
            if self[last].has_handler() {
                self.land_unmatched(self[last].edges[Edge::UNWIND].block);
            }
            for position in module.unhandled_calls(self, block) {
                let pad = *shared_pad.get_or_insert_with(|| {
                    let (pad, exception) = self.add_cleanup_pad(self[last].loc);
                    self.terminate(pad, Op::Rethrow, &exception, Vec::new(), self[last].loc);
                    pad
                });
                self.add_handler(block, position, pad);
            }
        }
    }

    /// Makes a pad that only catches a cleanup too, which rethrows what it does not match.
    fn land_unmatched(&mut self, pad: Block) {
        let Op::LandingPad(clauses) = &self[self[pad].insts[0]].op else { return };
        if clauses.cleanup || clauses.clauses.contains(&Clause::Catch(None)) {
            return;
        }
        let op = Op::LandingPad(Arc::new(LandingPad {
            cleanup: true,
            clauses: clauses.clauses.clone(),
        }));
        let (landing, handler) = (self[pad].insts[0], self.split_block(pad, 1));
        self[landing].op = op;
        let (exception, loc) = (self[landing].results.clone(), self[landing].loc);
        let (zero, unmatched) = (self.int(Type::I32, 0), self.add_block());
        let test = self.append(pad, Op::ICmp(IntCond::Eq), &[exception[1], zero], &[Type::I1], loc);
        self.terminate(
            pad,
            Op::Branch,
            &[self.result(test)],
            vec![unmatched.into(), handler.into()],
            loc,
        );
        self.terminate(unmatched, Op::Rethrow, &exception, Vec::new(), loc);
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
