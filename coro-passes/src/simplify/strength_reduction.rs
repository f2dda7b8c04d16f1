//! Strength reduction, where Cranelift does not find it.
//!
//! - A multiplication by 3, 5 or 9 becomes a shifted addition, which both targets do in one quicker instruction.
//! - A test whether a constant divides a number needs no remainder. For a power of two, the low bits tell. An odd divisor
//!   has an inverse modulo the type's range, and multiplying by that maps exactly its multiples onto their quotients.

use coro_ir::{BinaryOp, Body, Const, Inst, IntCond, Op, Type, Value};

use crate::edit::emit::Emitter;
use crate::edit::rewrite_insts;

pub(super) fn run(body: &mut Body) {
    let applies = |inst| shift_of(body, inst).is_some() || divisibility_test(body, inst).is_some();
    if !body.live_insts().any(applies) {
        return;
    }
    rewrite_insts(body, |out, inst| {
        if let Some(shift) = shift_of(out.body, inst) {
            let shifted = out.binary(BinaryOp::Shl, out.body[inst].args[0], shift);
            (out.body[inst].op, out.body[inst].args[1]) = (Op::Binary(BinaryOp::Add), shifted);
        } else if let Some(test) = divisibility_test(out.body, inst) {
            test_without_remainder(out, inst, &test);
        }
        out.keep(inst);
    });
}

fn is_word(body: &Body, value: Value) -> bool {
    matches!(body.ty(value), Type::I32 | Type::I64)
}

fn shift_of(body: &Body, inst: Inst) -> Option<u32> {
    let data = Some(&body[inst]).filter(|data| data.op == Op::Binary(BinaryOp::Mul))?;
    let factor = body.as_bits(data.args[1]).filter(|_| is_word(body, data.args[0]))?;
    matches!(factor, 3 | 5 | 9).then(|| (factor - 1).trailing_zeros())
}

/// A comparison of a remainder with zero.
struct DivisibilityTest {
    dividend: Value,
    /// It is positive, and odd or a power of two.
    divisor: u128,
    is_signed: bool,
    holds_for_multiples: bool,
}

fn divisibility_test(body: &Body, inst: Inst) -> Option<DivisibilityTest> {
    let test = &body[inst];
    let Op::ICmp(cond @ (IntCond::Eq | IntCond::Ne)) = test.op else { return None };
    let remainder =
        body.defining_inst(test.args[0]).filter(|_| body.as_bits(test.args[1]) == Some(0))?;
    let Op::Binary(op @ (BinaryOp::SRem | BinaryOp::URem)) = remainder.op else { return None };
    let (dividend, divisor) = (remainder.args[0], body.as_bits(remainder.args[1])?);
    let is_suitable = is_word(body, dividend)
        && divisor <= body.ty(dividend).mask() >> 1
        && (divisor.is_power_of_two() || divisor % 2 == 1);
    is_suitable.then_some(DivisibilityTest {
        dividend,
        divisor,
        is_signed: op == BinaryOp::SRem,
        holds_for_multiples: cond == IntCond::Eq,
    })
}

fn test_without_remainder(out: &mut Emitter, inst: Inst, test: &DivisibilityTest) {
    let ty = out.body.ty(test.dividend);
    let with = |out: &mut Emitter, op, value, bits: u128| {
        let constant = out.body.constant(ty, Const::Bits(bits));
        out.value(Op::Binary(op), &[value, constant], ty)
    };
    if test.divisor.is_power_of_two() {
        out.body[inst].args[0] = with(out, BinaryOp::And, test.dividend, test.divisor - 1);
        return;
    }
    let mut quotient = with(out, BinaryOp::Mul, test.dividend, inverse(test.divisor) & ty.mask());
    let mut largest = ty.mask() / test.divisor;
    if test.is_signed {
        // The quotients lie on both sides of zero, so they are moved up to start there.
        let reach = (ty.mask() >> 1) / test.divisor;
        (quotient, largest) = (with(out, BinaryOp::Add, quotient, reach), 2 * reach);
    }
    let cond = if test.holds_for_multiples { IntCond::Ule } else { IntCond::Ugt };
    let largest = out.body.constant(ty, Const::Bits(largest));
    (out.body[inst].op, out.body[inst].args) = (Op::ICmp(cond), [quotient, largest][..].into());
}

/// Modulo 2^64, by Newton's method. An odd number is its own inverse in three bits, and each step doubles those.
fn inverse(odd: u128) -> u128 {
    let mut inverse = odd;
    for _ in 0..5 {
        inverse = inverse.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(inverse)));
    }
    inverse
}
