//! Symmetric transfer. Each transfer is a block on a suspended edge, and the handle to resume.

use coro_ir::cfg::Cfg;
use coro_ir::ssa::Variable;
use coro_ir::{Block, Body, Intrinsic, Op, Signature, Type, Value};

use crate::analysis::operands::is_lifetime_marker;
use crate::edit::emit::Emitter;

/// Bounds the search from each transfer for its return, which could otherwise go round a loop for ever.
const MAX_IDLE_BLOCKS: usize = 16;

/// In the ramp a transfer is a plain call, because the ramp still has to return its result afterwards.
pub(super) fn by_calls(body: &mut Body, transfers: &[(Block, Value)]) {
    for &(block, target) in transfers {
        let mut out = Emitter::new(body, body[body.terminator(block)].loc);
        out.inst(Op::Intrinsic(Intrinsic::CoroResume), &[target], &[]);
        out.insert_at(block, 0);
    }
}

/// In a resume or destroy a transfer is a tail call, so that a chain of them takes no stack.
pub(super) fn by_tail_calls(body: &mut Body, transfers: &[(Block, Value)]) {
    let (direct, delayed): (Vec<_>, Vec<_>) =
        transfers.iter().copied().partition(|&(block, _)| only_returns(body, block));
    for (block, target) in direct {
        end_with_tail_call(body, block, target);
    }
    let cfg = Cfg::new(body);
    body.remove_unreachable_blocks(&cfg);
    if delayed.is_empty() {
        return;
    }
    // The suspended path has work to do first, so the handle travels along it to each return.
    let mut next = Variable::new(Type::Ptr, None);
    next.assign(body.entry(), body.null());
    for (block, target) in delayed {
        next.assign(block, target);
    }
    let returns = cfg
        .order()
        .iter()
        .filter(|&&block| body[body.terminator(block)].op == Op::Return)
        .copied()
        .collect::<Vec<_>>();
    let returns: Vec<_> =
        returns.into_iter().map(|block| (block, next.on_entry(body, &cfg, block))).collect();
    for (block, target) in returns {
        let loc = body[body.terminator(block)].loc;
        let (stop, go_on) =
            (body.split_block(block, body[block].insts.len() - 1), body.add_block());
        let mut out = Emitter::new(body, loc);
        let is_none = out.is_null(target);
        let test = out.finish();
        body[block].insts.extend(test);
        body.terminate(block, Op::Branch, &[is_none], vec![stop.into(), go_on.into()], loc);
        body.terminate(go_on, Op::Return, &[], Vec::new(), loc);
        end_with_tail_call(body, go_on, target);
    }
}

fn only_returns(body: &Body, mut block: Block) -> bool {
    for _ in 0..MAX_IDLE_BLOCKS {
        match body[block]
            .insts
            .iter()
            .map(|&inst| &body[inst])
            .find(|data| !is_lifetime_marker(data))
        {
            Some(data) if data.op == Op::Jump => block = data.edges[0].block,
            found => return found.is_some_and(|data| data.op == Op::Return),
        }
    }
    false
}

fn end_with_tail_call(body: &mut Body, block: Block, target: Value) {
    let mut out = Emitter::new(body, body[body.terminator(block)].loc);
    let resume = out.subfn_addr(target, 0);
    out.inst(Op::TailCall(Signature::tail().into()), &[resume, target], &[]);
    body[block].insts = out.finish();
}
