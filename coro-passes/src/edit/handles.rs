//! Converts between the operations on a handle and the loads and calls that they stand for.

use std::sync::Arc;

use coro_ir::{Body, Call, Inst, Intrinsic, Op, Signature, Type, header};

use super::rewrite_insts;
use crate::analysis::operands::{header_lookup, looks_up_resume};

/// Keeps the promise's offset from overflowing when the input gives a wild alignment.
const MAX_PROMISE_ALIGN: u128 = 1 << 32;

/// Turns `coro.promise` and `coro.from_promise` into pointer arithmetic, and `coro.done` into a load and a comparison.
pub(crate) fn lower_handle_operations(body: &mut Body) {
    if !body
        .live_insts()
        .any(|inst| matches!(body[inst].op, Op::Intrinsic(own) if own.is_coroutine_operation()))
    {
        return;
    }
    rewrite_insts(body, |out, inst| {
        let data = &out.body[inst];
        let (first, second) = (
            data.args.first().copied(),
            data.args.get(1).and_then(|&value| out.body.as_bits(value)),
        );
        let offset = || {
            header::promise_offset(second.map_or(1, |align| align.min(MAX_PROMISE_ALIGN) as u64))
                as i64
        };
        let lowered = match (&data.op, first) {
            (Op::Intrinsic(Intrinsic::CoroPromise), Some(handle)) => out.offset(handle, offset()),
            (Op::Intrinsic(Intrinsic::CoroFromPromise), Some(promise)) => {
                out.offset(promise, -offset())
            }
            (Op::Intrinsic(Intrinsic::CoroDone), Some(handle)) => {
                let resume = out.load(Type::Ptr, handle, header::RESUME.into());
                out.is_null(resume)
            }
            _ => return out.keep(inst),
        };
        out.stand_for(inst, lowered);
    });
    body.resolve_aliases();
}

/// Turns a call of what `coro.subfn.addr` gives into `coro.resume` or `coro.destroy`.
pub(crate) fn raise_call_through_header(body: &mut Body, inst: Inst) {
    let data = &body[inst];
    let is_plain_call = matches!(data.op, Op::Call(_)) && data.results.is_empty();
    let Some(lookup) = is_plain_call.then(|| header_lookup(body, inst)).flatten() else { return };
    let handle = lookup.args[0];
    let raised =
        if looks_up_resume(body, lookup) { Intrinsic::CoroResume } else { Intrinsic::CoroDestroy };
    (body[inst].op, body[inst].args) = (Op::Intrinsic(raised), [handle][..].into());
}

/// Spells out each resume and destroy as `coro.subfn.addr` and a call.
pub(crate) fn call_through_headers(body: &mut Body) -> bool {
    let index_of = |op: &Op| {
        [Intrinsic::CoroResume, Intrinsic::CoroDestroy]
            .iter()
            .position(|&own| *op == Op::Intrinsic(own))
    };
    if !body.live_insts().any(|inst| index_of(&body[inst].op).is_some()) {
        return false;
    }
    let signature = Arc::new(Signature::tail());
    rewrite_insts(body, |out, inst| {
        if let Some(index) = index_of(&out.body[inst].op) {
            let function = out.subfn_addr(out.body[inst].args[0], index as i64);
            out.body[inst].op = Op::Call(Call::new(signature.clone()));
            out.body[inst].args.insert(0, function);
        }
        out.keep(inst);
    });
    true
}
