//! Moves instructions up: out of loops, and out of the arms of branches.

mod branches;
mod licm;

use std::sync::Arc;

use coro_ir::{Abi, Block, Body, Effects, Inst, Intrinsic, Op};

use super::Context;
use crate::analysis::kept_cfg::KeptCfg;
use crate::edit::remove_unreachable;

pub(crate) fn run(context: &Context, body: &mut Body, cfg: &mut KeptCfg) {
    if body.blocks.len() > 1 {
        licm::run(context, body, cfg);
        branches::run(context, body, cfg);
        *cfg = remove_unreachable(body);
    }
}

/// Readies an instruction for a place where it was not sure to run. What made a call's attributes true may
/// not hold there, so those go that would make it undefined behaviour and not just poison.
fn speculate(body: &mut Body, inst: Inst) {
    if let Op::Call(call) = &mut body[inst].op {
        let signature = Arc::make_mut(&mut call.signature);
        for param in signature.params.iter_mut().chain(&mut signature.results) {
            param.attributes = param.attributes.poison_only();
        }
    }
}

/// Whether an instruction only computes its results, wherever it stands.
fn is_movable(context: &Context, body: &Body, inst: Inst) -> bool {
    let data = &body[inst];
    let effects = context.module.effects(body, inst);
    let is_tied = match &data.op {
        Op::Intrinsic(intrinsic) => {
            !effects.contains(Effects::SPECULATABLE) && *intrinsic != Intrinsic::TlsAddr
        }
        Op::Call(call) => {
            call.signature.params.iter().any(|param| matches!(param.abi, Abi::ByValue { .. }))
        }
        op => matches!(op, Op::LandingPad(_)),
    };
    effects.is_removable() && !is_tied && !data.is_terminator() && !data.results.is_empty()
}

fn insert_before_terminator(body: &mut Body, block: Block, insts: Vec<Inst>) {
    let end = body[block].insts.len() - 1;
    body[block].insts.splice(end..end, insts);
}
