//! Tail recursion elimination: turns a function's tail calls to itself into jumps. Such a call is a symmetric transfer
//! to an instance of the same coroutine.

use coro_ir::{Body, Edge, Intrinsic, Op, Symbol, Type, ValueDef};

use crate::analysis::operands::is_transfer;
use crate::edit::duplicate::Duplicates;
use crate::edit::make_jump;

/// Bounds the code that is added for each call.
const MAX_COPIED_INSTS: usize = 8;

/// Each jump gets its own copy of a short entry block. For a resume function that is the switch on the
/// state, which the caller has just stored, so the transfer ends up as a jump to the right place.
pub(super) fn run(body: &mut Body, symbol: Symbol) -> bool {
    let is_self_call =
        |inst: coro_ir::Inst| is_transfer(&body[inst]) && body.direct_callee(inst) == Some(symbol);
    let calls: Vec<_> = body
        .live_blocks()
        .map(|block| body.terminator(block))
        .filter(|&inst| is_self_call(inst))
        .collect();
    if calls.is_empty() || body.live_insts().any(|inst| body[inst].is(Intrinsic::StackAlloc)) {
        return false;
    }
    let entry = body.entry();
    let start = body.split_block(entry, 0);
    body[start].params = std::mem::take(&mut body[entry].params);
    let argument = body[start].params[0];
    body.values[argument].def = ValueDef::Param(start);
    let fresh = body.add_param(entry, Type::Ptr);
    body.terminate(entry, Op::Jump, &[], vec![Edge::new(start, &[fresh])], body[calls[0]].loc);

    let mut duplicates = Duplicates::default();
    let branches = matches!(body[body.terminator(start)].op, Op::Branch | Op::Switch(_));
    for call in calls {
        let frame = body[call].args[1];
        let frame = body
            .defining_inst(frame)
            .filter(|data| data.is(Intrinsic::CoroFrame))
            .map_or(frame, |data| data.args[0]);
        let target = if branches && body[start].insts.len() <= MAX_COPIED_INSTS {
            duplicates.duplicate(body, start)
        } else {
            start
        };
        make_jump(body, call, Edge::new(target, &[frame]));
    }
    duplicates.finish(body);
    true
}
