//! Removes each resume and destroy of the no-op coroutine. It is where a chain of transfers ends, and as a call of unknown
//! code it would hide what all memory holds.

use coro_ir::{Body, Edge, Inst, InstData, Intrinsic, Module, Op};

use crate::analysis::library;
use crate::analysis::operands::{header_lookup, is_transfer};
use crate::edit::make_jump;

pub(super) fn run(module: &Module, body: &mut Body) -> bool {
    let is_idle = |body: &Body, inst: Inst| {
        if header_lookup(body, inst).is_none() || !is_header_call(&body[inst]) {
            return false;
        }
        let handle = body[inst].args[1];
        body.as_symbol(handle).is_some_and(|symbol| library::is_noop_frame(module, symbol))
            || body.defining_inst(handle).is_some_and(|data| data.is(Intrinsic::CoroNoop))
    };
    let mut changed = false;
    for block in body.blocks.keys() {
        for index in (0..body[block].insts.len()).rev() {
            let inst = body[block].insts[index];
            if !is_idle(body, inst) {
                continue;
            }
            changed = true;
            if is_transfer(&body[inst]) {
                body[inst].op = Op::Return;
                body[inst].args.clear();
            } else if let Some(normal) = body[inst].edges.get(Edge::NORMAL).cloned() {
                make_jump(body, inst, normal);
            } else {
                body[block].insts.remove(index);
            }
        }
    }
    changed
}

fn is_header_call(data: &InstData) -> bool {
    is_transfer(data) || (matches!(data.op, Op::Call(_)) && data.results.is_empty())
}
