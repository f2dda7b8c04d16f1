//! Strength reduction: replaces multiplications that one shifted addition can do. Both targets have such an instruction,
//! which is quicker than a multiplication, and Cranelift does not choose it.

use coro_ir::{BinaryOp, Body, Inst, Op, Type};

use crate::edit::rewrite_insts;

pub(super) fn run(body: &mut Body) {
    let shift_of = |body: &Body, inst: Inst| {
        let data = Some(&body[inst]).filter(|data| data.op == Op::Binary(BinaryOp::Mul))?;
        let factor = body
            .as_bits(data.args[1])
            .filter(|_| matches!(body.ty(data.args[0]), Type::I32 | Type::I64))?;
        matches!(factor, 3 | 5 | 9).then(|| (factor - 1).trailing_zeros())
    };
    if !body.live_insts().any(|inst| shift_of(body, inst).is_some()) {
        return;
    }
    rewrite_insts(body, |out, inst| {
        if let Some(shift) = shift_of(out.body, inst) {
            let shifted = out.binary(BinaryOp::Shl, out.body[inst].args[0], shift);
            (out.body[inst].op, out.body[inst].args[1]) = (Op::Binary(BinaryOp::Add), shifted);
        }
        out.keep(inst);
    });
}
