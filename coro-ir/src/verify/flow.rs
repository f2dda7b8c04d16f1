//! The rules for where instructions stand, and for dominance.

use cranelift_entity::SecondaryMap;

use super::{Check, Verifier, require};
use crate::cfg::Cfg;
use crate::dominators::Dominators;
use crate::{Block, Edge, Inst, Op, SourceError, Type, Value, ValueDef, dense_map};

/// The block and position of each instruction that stands in one.
type Places = SecondaryMap<Inst, Option<(Block, u32)>>;

pub(super) struct Flow {
    pub cfg: Cfg,
    dominators: Dominators,
    places: Places,
}

impl Flow {
    /// Whether every path to the reachable instruction `later` runs `earlier` first.
    pub fn precedes(&self, earlier: Inst, later: Inst) -> bool {
        self.places[earlier].zip(self.places[later]).is_some_and(|(above, below)| {
            if above.0 == below.0 { above < below } else { self.dominates(above.0, below.0) }
        })
    }

    fn dominates(&self, above: Block, below: Block) -> bool {
        self.cfg.is_reachable(above) && self.dominators.dominates(above, below)
    }
}

impl Verifier<'_> {
    pub(super) fn check_layout(&self) -> Result<Places, SourceError> {
        let mut places = Places::with_capacity(self.body.insts.len());
        for (block, data) in &self.body.blocks {
            for (position, &inst) in data.insts.iter().enumerate() {
                let is_repeated = places[inst].replace((block, position as u32)).is_some();
                self.at(inst, self.check_place(inst, block, position, is_repeated))?;
            }
        }
        Ok(places)
    }

    fn check_place(&self, inst: Inst, block: Block, position: usize, is_repeated: bool) -> Check {
        let (body, data) = (self.body, &self.body[inst]);
        let word = data.op.word();
        require!(!is_repeated, "one `{word}` stands in two places");
        if position + 1 == body[block].insts.len() {
            require!(data.is_terminator(), "a block ends with `{word}`, which is no terminator");
        } else {
            require!(!data.is_terminator(), "`{word}` ends a block, but more follows it");
        }
        require!(
            !matches!(data.op, Op::LandingPad(_)) || (position == 0 && block != body.entry()),
            "`landingpad` must open a block other than the entry"
        );
        require!(
            data.results.iter().all(|&result| body.values[result].def == ValueDef::Result(inst)),
            "a result of `{word}` is defined elsewhere"
        );
        Ok(())
    }

    pub(super) fn check_flow(&self, places: Places) -> Result<Flow, SourceError> {
        let body = self.body;
        let cfg = Cfg::new(body);
        let flow = Flow { dominators: Dominators::new(body, &cfg), cfg, places };
        // Only a value that its definition still lists exists.
        let mut listed = dense_map::<Value, bool>(body.values.len());
        for block in body.live_blocks() {
            self.at(body[block].insts[0], self.check_params(block, &mut listed))?;
            let results = body[block].insts.iter().flat_map(|&inst| &body[inst].results);
            results.for_each(|&result| listed[result] = true);
        }
        for &block in flow.cfg.order() {
            for &inst in &body[block].insts {
                for value in body[inst].uses().filter(|&value| body.as_const(value).is_none()) {
                    let fault = self.dominance_fault(&flow, value, block, inst);
                    let fault = if listed[value] { fault } else { Some("which is not defined") };
                    if let Some(fault) = fault {
                        let name = body.names.get(&value).map(|name| format!("`%{name}`"));
                        let (name, word) = (name.unwrap_or("a value".into()), body[inst].op.word());
                        self.at(inst, Err(format!("`{word}` uses {name}, {fault}")))?;
                    }
                }
            }
        }
        Ok(flow)
    }

    fn check_params(&self, block: Block, listed: &mut SecondaryMap<Value, bool>) -> Check {
        for &param in &self.body[block].params {
            let is_own = self.body.values[param].def == ValueDef::Param(block);
            let is_repeated = std::mem::replace(&mut listed[param], true);
            require!(is_own && !is_repeated, "a parameter of this block is defined elsewhere");
            require!(self.body.ty(param) != Type::Token, "a block cannot take a token");
        }
        Ok(())
    }

    fn dominance_fault(&self, flow: &Flow, value: Value, block: Block, user: Inst) -> Option<&str> {
        let is_available = match self.body.values[value].def {
            ValueDef::Param(home) => flow.dominates(home, block),
            ValueDef::Result(inst) if self.body[inst].has_handler() => {
                let normal = self.body[inst].edges[Edge::NORMAL].block;
                if flow.cfg.incoming(normal).len() > 1 {
                    return Some("the result of a call whose `to` block has other ways in");
                }
                flow.precedes(inst, user) && flow.dominates(normal, block)
            }
            ValueDef::Result(inst) => flow.precedes(inst, user),
            ValueDef::Const(_) | ValueDef::Alias(_) => true,
        };
        (!is_available).then_some("which is not defined on every path to here")
    }
}
