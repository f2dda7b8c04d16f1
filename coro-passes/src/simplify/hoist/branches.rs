//! Hoists the instructions that both arms of a branch start with, and if-converts short arms into selects.
//!
//! Exposed code is left alone, as is any arm that another edge leads to.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Edge, Effects, Inst, Op, Type};

use super::{insert_before_terminator, is_movable, speculate};
use crate::analysis::coroutine::Shape;
use crate::edit::emit::Emitter;
use crate::edit::make_jump;
use crate::simplify::Context;

/// If-conversion runs both arms. These keep that cheaper than the branch: the instructions of one arm, and those of
/// both with the selects.
const MAX_ARM_INSTS: usize = 3;
const MAX_CONVERTED_INSTS: usize = 4;

pub(super) fn run(context: &Context, body: &mut Body, cfg: &Cfg) {
    let shape = Shape::of(body, cfg, context.is_coroutine);
    for &block in cfg.order().iter().rev() {
        if body[body.terminator(block)].op != Op::Branch || shape.has_exposed_code(block) {
            continue;
        }
        let own_arm = |edge: &Edge| {
            (cfg.incoming(edge.block).len() == 1
                && edge.args.is_empty()
                && !shape.has_exposed_code(edge.block))
            .then_some(edge.block)
        };
        let arms = [own_arm(&body.edges(block)[0]), own_arm(&body.edges(block)[1])];
        if let [Some(first), Some(second)] = arms {
            hoist_common_start(context, body, block, first, second);
        }
        if_convert(context, body, block, arms);
    }
    body.resolve_aliases();
}

/// What both arms start with was sure to run, so it is not speculated, and calls keep their attributes.
fn hoist_common_start(
    context: &Context,
    body: &mut Body,
    block: Block,
    first: Block,
    second: Block,
) {
    let mut count = 0;
    loop {
        let (a, b) = (body[first].insts[count], body[second].insts[count]);
        body.resolve_uses(a);
        body.resolve_uses(b);
        let types = |inst: Inst| body[inst].results.iter().map(|&result| body.ty(result));
        let is_same =
            body[a].op == body[b].op && body[a].args == body[b].args && types(a).eq(types(b));
        if !is_same || body[b].is_terminator() || !is_movable(context, body, a) {
            break;
        }
        for position in 0..body[a].results.len() {
            body.replace(body[b].results[position], body[a].results[position]);
        }
        count += 1;
    }
    body[second].insts.drain(..count);
    let hoisted = body[first].insts.drain(..count).collect();
    insert_before_terminator(body, block, hoisted);
}

/// Where two short arms lead to the same block, runs both and selects between the arguments that they pass to it.
fn if_convert(context: &Context, body: &mut Body, block: Block, arms: [Option<Block>; 2]) {
    let branch = body.terminator(block);
    let is_free = |&inst: &Inst| {
        let is_slow = matches!(body[inst].op, Op::Binary(op) if op.is_division() || op.is_float());
        !is_slow
            && is_movable(context, body, inst)
            && context.module.effects(body, inst).contains(Effects::SPECULATABLE)
    };
    let is_short = |arm: &Block| match &body[*arm].insts[..] {
        [work @ .., last] => {
            work.len() <= MAX_ARM_INSTS && body[*last].op == Op::Jump && work.iter().all(is_free)
        }
        [] => false,
    };
    let arms = arms.map(|arm| arm.filter(is_short));
    let [if_true, if_false] = [0, 1].map(|side| {
        arms[side].map_or(&body[branch].edges[side], |arm| &body.edges(arm)[0]).clone()
    });
    let work: Vec<Inst> = arms
        .iter()
        .flatten()
        .flat_map(|&arm| body[arm].insts.iter().copied())
        .filter(|&inst| !body[inst].is_terminator())
        .collect();
    let differing: Vec<Type> = if_true
        .args
        .iter()
        .zip(&if_false.args)
        .filter(|(a, b)| a != b)
        .map(|(&a, _)| body.ty(a))
        .collect();
    let fits_register = |ty: &Type| ty.bits() <= 64 && !ty.is_float_or_opaque();
    if if_true.block != if_false.block
        || work.len() + differing.len() > MAX_CONVERTED_INSTS
        || !differing.iter().all(fits_register)
    {
        return;
    }
    let condition = body[branch].args[0];
    let mut out = Emitter::new(body, body[branch].loc);
    for inst in work {
        speculate(out.body, inst);
        out.keep(inst);
    }
    let args = if_true
        .args
        .iter()
        .zip(&if_false.args)
        .map(|(&a, &b)| if a == b { a } else { out.select(condition, a, b) })
        .collect();
    out.insert_before_terminator(block);
    for arm in arms.into_iter().flatten() {
        body[arm] = Default::default();
    }
    make_jump(body, branch, Edge { block: if_true.block, args });
}
