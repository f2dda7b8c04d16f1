//! Tells an address of which only the low bits are used, as in a test of its alignment, from one that may become a pointer again.

use coro_ir::{BinaryOp, Body, CastOp, Inst, Op, Value};

/// No pointer can be made from this many of an address's lowest bits.
const HARMLESS_BITS: u32 = 16;
/// How many instructions deep the uses are followed, and how many each value may have.
const MAX_DEPTH: u32 = 4;
const MAX_USERS: usize = 4;

/// Whether only the lowest bits of an integer can have any effect. `users` gives the instructions that use a value.
pub(crate) fn only_low_bits_matter<Users: ExactSizeIterator<Item = Inst>>(
    body: &Body,
    value: Value,
    users: &impl Fn(Value) -> Users,
) -> bool {
    demanded(body, value, users, MAX_DEPTH) <= HARMLESS_BITS
}

/// How many of the value's lowest bits include all that matter.
fn demanded<Users: ExactSizeIterator<Item = Inst>>(
    body: &Body,
    value: Value,
    users: &impl Fn(Value) -> Users,
    depth: u32,
) -> u32 {
    let all = body.ty(value).bits();
    if depth == 0 || users(value).len() > MAX_USERS {
        return all;
    }
    let by_user = |inst: Inst| {
        let data = &body[inst];
        let by_result = || demanded(body, data.results[0], users, depth - 1);
        let constant = data.args.get(1).and_then(|&operand| body.as_bits(operand));
        let width = |bits: u128| u128::BITS - bits.leading_zeros();
        match (&data.op, constant) {
            (Op::Binary(BinaryOp::And), Some(mask)) => width(mask),
            (Op::Binary(BinaryOp::URem), Some(divisor)) if divisor.is_power_of_two() => {
                width(divisor - 1)
            }
            (Op::Binary(BinaryOp::LShr), Some(by @ ..64)) => by_result() + by as u32,
            (Op::Cast(CastOp::Trunc), _) => by_result(),
            _ => all,
        }
    };
    users(value).map(by_user).max().unwrap_or(0).min(all)
}
