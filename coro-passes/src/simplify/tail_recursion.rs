//! Tail recursion elimination: a function's calls to itself, after which it only returns their results, become jumps.
//!
//! A `tailcall` of that kind is a symmetric transfer to an instance of the same coroutine. A plain call is taken only in a
//! function that calls nothing else. That is an accessor which can then be inlined, and it makes no frame, whose verdict
//! should speak of the recursion in the source.
//!
//! **Soundness.** The activations come to share their slots. A `tailcall` ends those anyway, and with a plain call the
//! function must use none. A slot that is ended but never started would stay dead, so that rules the step out. A call has no
//! handler, so an exception leaves the function as it did.

use coro_ir::{Abi, Block, Body, Edge, Inst, Intrinsic, Op, Slot, Symbol, Value, ValueDef, Values};
use rustc_hash::FxHashSet;

use super::Context;
use crate::analysis::operands::{has_hint, is_transfer};
use crate::edit::duplicate::Duplicates;
use crate::edit::make_jump;

/// Bounds the code that is added for each call.
const MAX_COPIED_INSTS: usize = 8;
/// Bounds the edges of all the copies together. With a transfer at every suspend, their number would be quadratic.
const MAX_COPIED_EDGES: usize = 256;

/// Within those bounds, each transfer gets its own copy of the entry block. For a resume function that is the switch on the
/// state, which the caller has just stored, so the transfer ends up as a jump to the right place.
pub(super) fn run(context: &Context, body: &mut Body, symbol: Symbol) -> bool {
    let mut calls: Vec<(Block, Inst)> = body
        .live_blocks()
        .filter_map(|block| Some((block, final_call(body, block)?)))
        .filter(|&(_, call)| body.direct_callee(call) == Some(symbol))
        .collect();
    if calls.is_empty()
        || body.live_insts().any(|inst| body[inst].is(Intrinsic::StackAlloc))
        || ends_unstarted_slot(body)
    {
        return false;
    }
    let uses_slots =
        body.live_insts().flat_map(|inst| body[inst].uses()).any(|it| body.as_slot(it).is_some());
    let is_leaf = body.live_insts().all(|inst| {
        !matches!(body[inst].op, Op::Call(_) | Op::TailCall(_))
            || body.direct_callee(inst) == Some(symbol)
    });
    calls.retain(|&(_, call)| {
        is_transfer(&body[call])
            || (is_leaf && !uses_slots && can_jump(context, body, call, symbol))
    });
    if calls.is_empty() {
        return false;
    }
    for &(block, call) in &calls {
        if !is_transfer(&body[call]) {
            body[block].insts.pop();
            body[call].results.clear();
        }
    }
    let start = open_entry(body, calls[0].1);

    let mut duplicates = Duplicates::default();
    let branches = matches!(body[body.terminator(start)].op, Op::Branch | Op::Switch(_));
    let is_short = body[start].insts.len() <= MAX_COPIED_INSTS
        && body.edges(start).len() * calls.len() <= MAX_COPIED_EDGES;
    for (_, call) in calls {
        let without_tag = |&value: &Value| {
            let tag = body.defining_inst(value).filter(|data| data.is(Intrinsic::CoroFrame));
            tag.map_or(value, |data| data.args[0])
        };
        let args: Values = body[call].args[1..].iter().map(without_tag).collect();
        let target = if is_transfer(&body[call]) && branches && is_short {
            duplicates.duplicate(body, start)
        } else {
            start
        };
        make_jump(body, call, Edge::new(target, &args));
    }
    duplicates.finish(body);
    true
}

fn ends_unstarted_slot(body: &Body) -> bool {
    let marked_by = |marker: Intrinsic| {
        let markers = body.live_insts().filter(move |&inst| body[inst].is(marker));
        markers.filter_map(|inst| Some(body.as_slot(body[inst].args[0])?.0))
    };
    let started: FxHashSet<Slot> = marked_by(Intrinsic::LifetimeStart).collect();
    marked_by(Intrinsic::LifetimeEnd).any(|slot| !started.contains(&slot))
}

/// The block's tail call, or the call at its end whose results the function returns at once.
fn final_call(body: &Body, block: Block) -> Option<Inst> {
    let (&last, before) = body[block].insts.split_last()?;
    let returned: Values = match body[last].op {
        Op::TailCall(_) => return Some(last),
        Op::Return => body[last].args.clone(),
        Op::Jump => {
            let edge = &body[last].edges[0];
            let next = &body[edge.block];
            let only = &body[next.insts[0]];
            (only.op == Op::Return && only.args == next.params).then(|| edge.args.clone())?
        }
        _ => return None,
    };
    before.last().copied().filter(|&call| body[call].results[..] == returned[..])
}

/// Whether a plain call is sure to run this very body, with nothing but its operands for parameters.
fn can_jump(context: &Context, body: &Body, call: Inst, symbol: Symbol) -> bool {
    let module = context.module;
    let (Op::Call(own), Some(function)) = (&body[call].op, module.function(symbol)) else {
        return false;
    };
    let signature = &function.signature;
    !context.is_coroutine
        && function.frame.is_none()
        && !module[symbol].is_replaceable()
        && !has_hint(&body[call], coro_ir::CallHints::IN_STORAGE)
        && own.signature.passes_like(signature)
        && signature.fixed.is_none()
        && signature.params.iter().all(|param| !matches!(param.abi, Abi::ByValue { .. }))
}

/// Moves the entry's code and parameters to a block that edges may lead to, and gives that block.
fn open_entry(body: &mut Body, place: Inst) -> Block {
    let entry = body.entry();
    let start = body.split_block(entry, 0);
    body[start].params = std::mem::take(&mut body[entry].params);
    let mut arguments = Values::new();
    for param in body[start].params.clone() {
        body.values[param].def = ValueDef::Param(start);
        arguments.push(body.add_param(entry, body.ty(param)));
    }
    body.terminate(entry, Op::Jump, &[], vec![Edge::new(start, &arguments)], body[place].loc);
    start
}
