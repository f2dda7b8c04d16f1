//! Integer operations on constants.

use coro_ir::{BinaryOp, CastOp, IntCond, Type};

/// None where the result is poison, the operation is undefined, or it is one on floats.
pub(crate) fn binary(op: BinaryOp, ty: Type, a: u128, b: u128) -> Option<u128> {
    let (signed_a, signed_b) = (ty.signed(a), ty.signed(b));
    let shift = (b < ty.bits().into()).then_some(b as u32);
    let bits = match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::UDiv => a.checked_div(b)?,
        BinaryOp::URem => a.checked_rem(b)?,
        BinaryOp::SDiv => signed_a.checked_div(signed_b)? as u128,
        BinaryOp::SRem => signed_a.checked_rem(signed_b)? as u128,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => a << shift?,
        BinaryOp::LShr => a >> shift?,
        BinaryOp::AShr => (signed_a >> shift?) as u128,
        BinaryOp::FAdd | BinaryOp::FSub | BinaryOp::FMul | BinaryOp::FDiv | BinaryOp::FRem => {
            return None;
        }
    };
    Some(bits & ty.mask())
}

pub(crate) fn compare(cond: IntCond, ty: Type, a: u128, b: u128) -> bool {
    match cond {
        IntCond::Eq => a == b,
        IntCond::Ne => a != b,
        IntCond::Ult => a < b,
        IntCond::Ule => a <= b,
        IntCond::Ugt => a > b,
        IntCond::Uge => a >= b,
        IntCond::Slt => ty.signed(a) < ty.signed(b),
        IntCond::Sle => ty.signed(a) <= ty.signed(b),
        IntCond::Sgt => ty.signed(a) > ty.signed(b),
        IntCond::Sge => ty.signed(a) >= ty.signed(b),
    }
}

/// Compares two addresses in one object by their offsets.
pub(crate) fn compare_offsets(cond: IntCond, a: i64, b: i64) -> bool {
    let biased = |offset: i64| (i128::from(offset) + (1 << 64)) as u128;
    compare(cond, Type::I128, biased(a), biased(b))
}

pub(crate) fn cast(op: CastOp, from: Type, to: Type, bits: u128) -> Option<u128> {
    match op {
        CastOp::Trunc | CastOp::ZExt | CastOp::PtrToInt | CastOp::IntToPtr | CastOp::Bitcast => {
            Some(bits & to.mask())
        }
        CastOp::SExt => Some(from.signed(bits) as u128 & to.mask()),
        _ => None,
    }
}

/// The condition that holds when this one does not.
pub(crate) fn inverse(cond: IntCond) -> IntCond {
    use IntCond::*;
    opposite(cond, &[(Eq, Ne), (Ult, Uge), (Ule, Ugt), (Slt, Sge), (Sle, Sgt)])
}

/// The same condition for swapped operands.
pub(crate) fn mirror(cond: IntCond) -> IntCond {
    use IntCond::*;
    opposite(cond, &[(Ult, Ugt), (Ule, Uge), (Slt, Sgt), (Sle, Sge)])
}

fn opposite(cond: IntCond, pairs: &[(IntCond, IntCond)]) -> IntCond {
    pairs
        .iter()
        .find_map(|&(a, b)| (cond == a).then_some(b).or((cond == b).then_some(a)))
        .unwrap_or(cond)
}

/// The position of the edge that a branch or switch takes for this operand.
pub(crate) fn taken_edge(op: &coro_ir::Op, bits: u128) -> usize {
    match op {
        coro_ir::Op::Switch(cases) => {
            cases.iter().position(|&case| case == bits).unwrap_or(cases.len())
        }
        _ => usize::from(bits == 0),
    }
}

/// What a load from a constant global gives.
pub(crate) fn constant_load(
    module: &coro_ir::Module,
    symbol: coro_ir::Symbol,
    offset: i64,
    ty: Type,
) -> Option<coro_ir::Const> {
    let global = module
        .global(symbol)
        .filter(|global| global.constant && !module[symbol].is_replaceable())?;
    let initializer = global.initializer.as_ref()?;
    let start = u64::try_from(offset).ok()?;
    let end = start.checked_add(ty.bytes()).filter(|&end| end <= global.size)?;
    let next = initializer
        .relocations
        .partition_point(|relocation| relocation.offset + Type::Ptr.bytes() <= start);
    if let Some(relocation) =
        initializer.relocations.get(next).filter(|relocation| relocation.offset < end)
    {
        return (relocation.offset == start && ty == Type::Ptr)
            .then_some(coro_ir::Const::Symbol(relocation.symbol, relocation.addend));
    }
    let byte = |at: u64| initializer.bytes.get(at as usize).copied().map_or(0, u128::from);
    Some(coro_ir::Const::Bits(
        (start..end).rev().fold(0, |bits, at| bits << 8 | byte(at)) & ty.mask(),
    ))
}
