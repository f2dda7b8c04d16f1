//! The operations that only compute. A result's bit is undef only if undef operands could change it,
//! or where telling would cost too much.

use std::cmp::Ordering;

use coro_ir::{BinaryOp, CastOp, FloatCond, IntCond, Intrinsic, RmwOp, Type};

use crate::FaultCode;
use crate::machine::{Step, fault, not_modelled};
use crate::scalar::Scalar;

/// The result of an operation that needs every bit of its operands, if some are missing.
pub(crate) fn spoiled(ty: Type, operands: &[Scalar]) -> Option<Scalar> {
    if operands.iter().any(|operand| operand.poison) {
        return Some(Scalar::poison(ty));
    }
    operands.iter().any(|operand| !operand.is_defined()).then(|| Scalar::undef(ty))
}

pub(crate) fn binary(op: BinaryOp, ty: Type, a: Scalar, b: Scalar) -> Step<Scalar> {
    if op.is_float() {
        return float_binary(op, ty, a, b);
    }
    if op.is_division() {
        return divide(op, ty, a, b);
    }
    if a.poison || b.poison {
        return Ok(Scalar::poison(ty));
    }
    let either = a.undef | b.undef;
    let carried = either | either.wrapping_neg();
    let (bits, undef) = match op {
        BinaryOp::Add => (a.bits.wrapping_add(b.bits), carried),
        BinaryOp::Sub => (a.bits.wrapping_sub(b.bits), carried),
        BinaryOp::Mul => {
            let zeros = |x: Scalar| (x.bits | x.undef).trailing_zeros();
            let open = u128::MAX.checked_shl(zeros(a) + zeros(b)).unwrap_or(0);
            (a.bits.wrapping_mul(b.bits), carried & open)
        }
        BinaryOp::And => (a.bits & b.bits, either & (a.bits | a.undef) & (b.bits | b.undef)),
        BinaryOp::Or => (a.bits | b.bits, either & !(a.bits | b.bits)),
        BinaryOp::Xor => (a.bits ^ b.bits, either),
        _ if b.bits | b.undef >= ty.bits().into() => return Ok(Scalar::poison(ty)),
        _ if !b.is_defined() => return Ok(Scalar::undef(ty)),
        BinaryOp::Shl => (a.bits << b.bits, a.undef << b.bits),
        BinaryOp::LShr => (a.bits >> b.bits, a.undef >> b.bits),
        _ => ((ty.signed(a.bits) >> b.bits) as u128, (ty.signed(a.undef) >> b.bits) as u128),
    };
    Ok(Scalar::partial(ty, bits, undef))
}

fn divide(op: BinaryOp, ty: Type, a: Scalar, b: Scalar) -> Step<Scalar> {
    if b.bits == 0 {
        return Err(match b.is_defined() {
            true => fault(FaultCode::InvalidDivision, "division by zero"),
            false => fault(FaultCode::NoundefViolated, format!("the divisor is {}", b.defect())),
        });
    }
    if let Some(result) = spoiled(ty, &[a, b]) {
        return Ok(result);
    }
    let (x, y) = (ty.signed(a.bits), ty.signed(b.bits));
    Ok(match op {
        BinaryOp::UDiv => Scalar::new(a.bits / b.bits),
        BinaryOp::URem => Scalar::new(a.bits % b.bits),
        _ if y == -1 && a.bits == sign_bit(ty) => {
            return Err(fault(FaultCode::InvalidDivision, format!("{x} / -1 overflows {ty}")));
        }
        BinaryOp::SDiv => Scalar::signed(ty, x / y),
        _ => Scalar::signed(ty, x % y),
    })
}

fn sign_bit(ty: Type) -> u128 {
    1 << (ty.bits() - 1)
}

pub(crate) fn compare(cond: IntCond, ty: Type, a: Scalar, b: Scalar) -> Scalar {
    use IntCond::*;
    if a.poison || b.poison {
        return Scalar::poison(Type::I1);
    }
    let flip = if matches!(cond, Slt | Sle | Sgt | Sge) { sign_bit(ty) } else { 0 };
    let range = |x: Scalar| ((x.bits ^ flip) & !x.undef, (x.bits ^ flip) | x.undef);
    let less = |a, b| {
        let ((a_least, a_most), (b_least, b_most)) = (range(a), range(b));
        (a_most < b_least || a_least >= b_most).then_some(a_most < b_least)
    };
    let equal = || {
        let differ = (a.bits ^ b.bits) & !(a.undef | b.undef) != 0;
        (differ || a.undef | b.undef == 0).then_some(!differ)
    };
    let answer = match cond {
        Eq => equal(),
        Ne => equal().map(|is| !is),
        Ult | Slt => less(a, b),
        Ugt | Sgt => less(b, a),
        Uge | Sge => less(a, b).map(|is| !is),
        Ule | Sle => less(b, a).map(|is| !is),
    };
    answer.map_or(Scalar::undef(Type::I1), Scalar::new)
}

pub(crate) fn select(ty: Type, condition: Scalar, a: Scalar, b: Scalar) -> Scalar {
    match condition {
        Scalar { poison: true, .. } => Scalar::poison(ty),
        Scalar { undef: 1.., .. } => {
            Scalar::partial(ty, a.bits, a.undef | b.undef | a.bits ^ b.bits)
        }
        Scalar { bits: 0, .. } => b,
        _ => a,
    }
}

/// What an atomic update leaves in memory.
pub(crate) fn update(op: RmwOp, ty: Type, old: Scalar, operand: Scalar) -> Step<Scalar> {
    let with = |op| binary(op, ty, old, operand);
    let keep_if = |cond| Ok(select(ty, compare(cond, ty, old, operand), old, operand));
    match op {
        RmwOp::Xchg => Ok(operand),
        RmwOp::Add => with(BinaryOp::Add),
        RmwOp::Sub => with(BinaryOp::Sub),
        RmwOp::And => with(BinaryOp::And),
        RmwOp::Nand => binary(BinaryOp::Xor, ty, with(BinaryOp::And)?, Scalar::new(ty.mask())),
        RmwOp::Or => with(BinaryOp::Or),
        RmwOp::Xor => with(BinaryOp::Xor),
        RmwOp::SMax => keep_if(IntCond::Sgt),
        RmwOp::SMin => keep_if(IntCond::Slt),
        RmwOp::UMax => keep_if(IntCond::Ugt),
        RmwOp::UMin => keep_if(IntCond::Ult),
    }
}

/// An `f64` holds every `f32`, and rounding twice is harmless for the basic operations.
pub(crate) fn to_float(ty: Type, value: Scalar) -> Step<f64> {
    match ty {
        Type::F32 => Ok(f32::from_bits(value.bits as u32).into()),
        Type::F64 => Ok(f64::from_bits(value.word())),
        _ => Err(not_modelled(format!("arithmetic on {ty}"))),
    }
}

pub(crate) fn from_float(ty: Type, number: f64) -> Step<Scalar> {
    match ty {
        Type::F32 => Ok(Scalar::new((number as f32).to_bits())),
        Type::F64 => Ok(Scalar::new(number.to_bits())),
        _ => Err(not_modelled(format!("arithmetic on {ty}"))),
    }
}

fn float_binary(op: BinaryOp, ty: Type, a: Scalar, b: Scalar) -> Step<Scalar> {
    let (x, y) = (to_float(ty, a)?, to_float(ty, b)?);
    let result = match op {
        BinaryOp::FAdd => x + y,
        BinaryOp::FSub => x - y,
        BinaryOp::FMul => x * y,
        BinaryOp::FDiv => x / y,
        _ => x % y,
    };
    spoiled(ty, &[a, b]).map_or_else(|| from_float(ty, result), Ok)
}

pub(crate) fn float_compare(cond: FloatCond, ty: Type, a: Scalar, b: Scalar) -> Step<Scalar> {
    use FloatCond::*;
    let answer = match to_float(ty, a)?.partial_cmp(&to_float(ty, b)?) {
        None => matches!(cond, Ueq | Une | Ult | Ule | Ugt | Uge | Uno),
        Some(Ordering::Less) => matches!(cond, One | Olt | Ole | Ord | Une | Ult | Ule),
        Some(Ordering::Equal) => matches!(cond, Oeq | Ole | Oge | Ord | Ueq | Ule | Uge),
        Some(Ordering::Greater) => matches!(cond, One | Ogt | Oge | Ord | Une | Ugt | Uge),
    };
    Ok(spoiled(Type::I1, &[a, b]).unwrap_or(Scalar::new(answer)))
}

pub(crate) fn cast(op: CastOp, from: Type, to: Type, value: Scalar) -> Step<Scalar> {
    use CastOp::*;
    Ok(match op {
        _ if value.poison => Scalar::poison(to),
        PtrToInt | IntToPtr => value,
        Trunc | ZExt | Bitcast => Scalar::partial(to, value.bits, value.undef),
        SExt => {
            Scalar::partial(to, from.signed(value.bits) as u128, from.signed(value.undef) as u128)
        }
        _ if !value.is_defined() => Scalar::undef(to),
        FpTrunc | FpExt => from_float(to, to_float(from, value)?)?,
        FpToUi | FpToSi => {
            let number = to_float(from, value)?.trunc();
            let span = 2f64.powi(to.bits() as i32);
            match op {
                FpToUi if (0.0..span).contains(&number) => Scalar::new(number as u128),
                FpToSi if (-span / 2.0..span / 2.0).contains(&number) => {
                    Scalar::signed(to, number as i128)
                }
                _ => Scalar::poison(to),
            }
        }
        UiToFp if to == Type::F32 => Scalar::new((value.bits as f32).to_bits()),
        SiToFp if to == Type::F32 => Scalar::new((from.signed(value.bits) as f32).to_bits()),
        UiToFp => from_float(to, value.bits as f64)?,
        SiToFp => from_float(to, from.signed(value.bits) as f64)?,
    })
}

/// The wrapped result of an overflow intrinsic, and whether it overflowed.
pub(crate) fn with_overflow(op: Intrinsic, ty: Type, a: Scalar, b: Scalar) -> [Scalar; 2] {
    let (x, y) = (ty.signed(a.bits), ty.signed(b.bits));
    let signed = |(n, wrapped): (i128, bool)| (n as u128, wrapped || ty.signed(n as u128) != n);
    let unsigned = |(n, wrapped): (u128, bool)| (n, wrapped || n > ty.mask());
    let (bits, overflowed) = match op {
        Intrinsic::SAddOverflow => signed(x.overflowing_add(y)),
        Intrinsic::SSubOverflow => signed(x.overflowing_sub(y)),
        Intrinsic::SMulOverflow => signed(x.overflowing_mul(y)),
        Intrinsic::UAddOverflow => unsigned(a.bits.overflowing_add(b.bits)),
        Intrinsic::USubOverflow => unsigned(a.bits.overflowing_sub(b.bits)),
        _ => unsigned(a.bits.overflowing_mul(b.bits)),
    };
    [(ty, bits), (Type::I1, overflowed.into())]
        .map(|(ty, bits)| spoiled(ty, &[a, b]).unwrap_or(Scalar::partial(ty, bits, 0)))
}

/// An intrinsic that computes one number from others of the same type.
pub(crate) fn numeric(op: Intrinsic, ty: Type, args: &[Scalar]) -> Step<Scalar> {
    use Intrinsic::*;
    let (a, b) = (args[0], args[args.len() - 1]);
    let (width, unused) = (ty.bits(), 128 - ty.bits());
    let permute = |f: &dyn Fn(u128) -> u128| Ok(Scalar::partial(ty, f(a.bits), f(a.undef)));
    let float = |f: fn(f64) -> f64| from_float(ty, f(to_float(ty, a)?));
    match op {
        _ if a.poison || b.poison => Ok(Scalar::poison(ty)),
        Bswap => permute(&|bits| bits.swap_bytes() >> (unused & !7)),
        BitReverse => permute(&|bits| bits.reverse_bits() >> unused),
        Rotl if b.is_defined() => {
            let by = (b.bits % u128::from(width)) as u32;
            permute(&|bits| bits << by | bits.checked_shr(width - by).unwrap_or(0))
        }
        SMin => update(RmwOp::SMin, ty, a, b),
        SMax => update(RmwOp::SMax, ty, a, b),
        UMin => update(RmwOp::UMin, ty, a, b),
        UMax => update(RmwOp::UMax, ty, a, b),
        _ if !a.is_defined() || !b.is_defined() => Ok(Scalar::undef(ty)),
        Ctlz => Ok(Scalar::new(a.bits.leading_zeros() - unused)),
        Cttz => Ok(Scalar::new(a.bits.trailing_zeros().min(width))),
        Ctpop => Ok(Scalar::new(a.bits.count_ones())),
        FNeg => Ok(Scalar::new(a.bits ^ sign_bit(ty))),
        FAbs => Ok(Scalar::new(a.bits & !sign_bit(ty))),
        CopySign => Ok(Scalar::new(a.bits & !sign_bit(ty) | b.bits & sign_bit(ty))),
        Sqrt => float(f64::sqrt),
        Floor => float(f64::floor),
        Ceil => float(f64::ceil),
        FTrunc => float(f64::trunc),
        _ => Err(not_modelled(format!("the intrinsic `{op}`"))),
    }
}
