//! Replaces one call with a copy of its callee. `inline_policy` says which.

use std::sync::Arc;

use coro_ir::cfg::Cfg;
use coro_ir::{
    Block, Body, Call, Edge, EntityRef, InlinedCall, Inst, InstData, Intrinsic, LandingPad, Op,
    Slot, Symbol, Value,
};

use super::Context;
use crate::analysis::operands::catches_all;
use crate::analysis::walk::Point;
use crate::edit::copy::Copier;
use crate::edit::emit::Emitter;
use crate::edit::make_jump;

/// Splicing moves the rest of the block, so a long block is split instead. That keeps the time linear.
const MAX_SHIFTED_INSTS: usize = 256;

/// Inlines the calls for which `choose` names the callee. The calls that this brings in are left alone.
pub(super) fn run(
    context: &Context,
    body: &mut Body,
    mut choose: impl FnMut(&Body, Block, usize) -> Option<Symbol>,
) -> bool {
    let mut changed = false;
    for block in body.blocks.keys() {
        let chosen: Vec<_> = (0..body[block].insts.len())
            .filter_map(|index| Some((index, choose(body, block, index)?)))
            .collect();
        // The last goes first, so that each instruction moves to a new block only once.
        for &(index, callee) in chosen.iter().rev() {
            if !splice(context, body, block, index, callee) {
                inline(context, body, block, index, callee);
            }
            changed = true;
        }
    }
    if changed {
        body.resolve_aliases();
    }
    changed
}

/// Puts a callee of one block in the place of a call that has no edges. Most callees are like that, and this spares
/// splitting the block and merging it again.
fn splice(context: &Context, body: &mut Body, block: Block, index: usize, symbol: Symbol) -> bool {
    let Some(callee) = context.module.body(symbol) else { return false };
    let call = body[block].insts[index];
    if callee[callee.terminator(callee.entry())].op != Op::Return
        || body[call].is_terminator()
        || body[block].insts.len() - index > MAX_SHIFTED_INSTS
    {
        return false;
    }
    let call = body[call].clone();
    let CalleeCopy { mut before, after, .. } = copy_callee(context, body, &call, symbol);
    let mut code = body.pop_block().insts;
    let exit = code.pop().expect("the block ends with a return");
    for (position, &result) in call.results.iter().enumerate() {
        body.replace(result, body[exit].args[position]);
    }
    before.extend(code.into_iter().chain(after));
    body[block].insts.splice(index..=index, before);
    true
}

/// A copy that nothing leads to yet.
struct CalleeCopy {
    /// The entry first. It has no parameters.
    blocks: Vec<Block>,
    /// What has to run before it, and once it has returned.
    before: Vec<Inst>,
    after: Vec<Inst>,
}

fn copy_callee(context: &Context, body: &mut Body, call: &InstData, symbol: Symbol) -> CalleeCopy {
    let (function, callee) = (context.module.function(symbol).zip(context.module.body(symbol)))
        .expect("the callee has a body");
    let (first_slot, loc) = (body.slots.len(), call.loc);
    let site =
        body.inlined_calls.push(InlinedCall { callee: context.module[symbol].name.clone(), loc });
    let mut copier = Copier::new(callee, Some(site));
    let mut out = Emitter::new(body, loc);
    for ((param, &formal), &actual) in
        function.signature.params.iter().zip(&callee[callee.entry()].params).zip(&call.args[1..])
    {
        copier.bind(formal, out.own_copy(param.abi, actual));
    }
    if let Some(&frame) = call.args.get(1) {
        super::frames::store_known_fields(context, &mut out, symbol, frame);
    }
    let copies = out.finish();
    let blocks = copier.copy(&Cfg::new(callee), body);

    // A slot without markers would otherwise be alive throughout the caller.
    let mut unmarked: Vec<Slot> = (first_slot..body.slots.len()).map(Slot::new).collect();
    for &slot in &unmarked {
        // The callee cannot suspend, so its slots never need the frame.
        body[slot].outside_frame = context.is_coroutine;
    }
    let starts = blocks
        .iter()
        .flat_map(|&block| &body[block].insts)
        .filter(|&&inst| body[inst].is(Intrinsic::LifetimeStart));
    let marked: rustc_hash::FxHashSet<Slot> =
        starts.filter_map(|&inst| Some(body.as_slot(body[inst].args[0])?.0)).collect();
    unmarked.retain(|slot| !marked.contains(slot));
    let mut out = Emitter::new(body, loc);
    for &slot in &unmarked {
        out.mark(Intrinsic::LifetimeStart, slot);
    }
    for inst in copies {
        out.keep(inst);
    }
    let before = out.finish();
    let mut out = Emitter::new(body, loc);
    for &slot in &unmarked {
        out.mark(Intrinsic::LifetimeEnd, slot);
    }
    CalleeCopy { blocks, before, after: out.finish() }
}

/// Gives the callee's tail calls, which have become plain calls. The caller resolves the aliases.
pub(super) fn inline(
    context: &Context,
    body: &mut Body,
    block: Block,
    index: usize,
    symbol: Symbol,
) -> Vec<Inst> {
    if context.module.body(symbol).is_none() {
        return Vec::new();
    }
    let call = body[body[block].insts[index]].clone();
    let after = (!matches!(call.op, Op::TailCall(_))).then(|| body.split_block(block, index + 1));
    body[block].insts.pop();
    let CalleeCopy { blocks, before, after: ends } = copy_callee(context, body, &call, symbol);
    body[block].insts.extend(before);
    body.terminate(block, Op::Jump, &[], vec![blocks[0].into()], call.loc);

    let Some(after) = after else { return Vec::new() };
    for &result in &call.results {
        let param = body.add_param(after, body.ty(result));
        body.replace(result, param);
    }
    if let Some(normal) = call.edges.first() {
        body.terminate(after, Op::Jump, &[], vec![normal.clone()], call.loc);
    }
    body[after].insts.splice(..0, ends);
    let tail_calls = blocks.iter().filter_map(|&block| return_to(body, block, after)).collect();
    if let Some(unwind) = call.edges.get(Edge::UNWIND) {
        // A pad is about to get the caller's clauses, and its code may not expect what those match.
        let guards: Vec<Block> =
            blocks.iter().filter_map(|&block| body.rethrow_unmatched(block)).flatten().collect();
        for &block in blocks.iter().chain(&guards) {
            unwind_to(context, body, block, unwind);
        }
    }
    tail_calls
}

/// Gives what follows the call a block of its own, with no parameters.
pub(super) fn continuation(body: &mut Body, point: Point) -> Block {
    let call = body[point.block].insts[point.index];
    let loc = body[call].loc;
    if body[call].has_handler() {
        let after = body.add_block();
        let normal = std::mem::replace(&mut body[call].edges[Edge::NORMAL], after.into());
        body.terminate(after, Op::Jump, &[], vec![normal], loc);
        return after;
    }
    let after = body.split_block(point.block, point.index + 1);
    body.terminate(point.block, Op::Jump, &[], vec![after.into()], loc);
    after
}

/// Fills an empty block with a resume or destroy function's code for this handle. That code goes on as `call` would, whose
/// [`continuation`] is `after`. The result is that of [`inline`].
pub(super) fn in_place_of(
    context: &Context,
    body: &mut Body,
    block: Block,
    call: &InstData,
    (function, handle): (Symbol, Value),
    after: Block,
) -> Vec<Inst> {
    let args = [body.symbol_address(function), handle];
    body.terminate(block, call.op.clone(), &args, call.edges.clone(), call.loc);
    if !call.has_handler() {
        body.terminate(block, Op::Jump, &[], vec![after.into()], call.loc);
    }
    inline(context, body, block, 0, function)
}

/// Gives the plain call that a tail call becomes.
fn return_to(body: &mut Body, block: Block, after: Block) -> Option<Inst> {
    let last = body.terminator(block);
    match &body[last].op {
        Op::Return => make_jump(body, last, Edge::new(after, &body[last].args)),
        Op::TailCall(signature) => {
            let types: Vec<_> = signature.results.iter().map(|result| result.ty).collect();
            let (op, data) = (Op::Call(Call::new(signature.clone())), body[last].clone());
            body[block].insts.pop();
            let call = body.append(block, op, &data.args, &types, data.loc);
            let onward = Edge::new(after, &body[call].results);
            body.terminate(block, Op::Jump, &[], vec![onward], data.loc);
            return Some(call);
        }
        _ => {}
    }
    None
}

/// Sends the exceptions that would have left the callee to the call's handler.
fn unwind_to(context: &Context, body: &mut Body, block: Block, unwind: &Edge) {
    let (first, last) = (body[block].insts[0], body.terminator(block));
    let Op::LandingPad(outer) = body[body[unwind.block].insts[0]].op.clone() else { return };
    if let Op::LandingPad(inner) = &mut body[first].op
        && !catches_all(inner)
    {
        let inner: &mut LandingPad = Arc::make_mut(inner);
        inner.cleanup |= outer.cleanup;
        inner.clauses.extend(
            outer
                .clauses
                .iter()
                .filter(|clause| !inner.clauses.contains(clause))
                .cloned()
                .collect::<Vec<_>>(),
        );
    }
    if body[last].op == Op::Rethrow {
        let args = unwind.args.iter().chain(&body[last].args).copied().collect();
        let code = body.open_landing_pad(unwind.block);
        make_jump(body, last, Edge { block: code, args });
    }
    for index in (0..body[block].insts.len()).rev() {
        let inst: Inst = body[block].insts[index];
        if !body[inst].is_terminator() && context.module.effects(body, inst).may_unwind() {
            let rest = body.split_block(block, index + 1);
            body[inst].edges = vec![rest.into(), unwind.clone()];
        }
    }
}
