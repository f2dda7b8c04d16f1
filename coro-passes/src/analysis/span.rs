//! Ranges of byte offsets, and a small range analysis for the integers that are added to pointers or compared.
//!
//! The range of a value is computed from those of its operands. Whatever is not understood, or may wrap, has the whole
//! range of its type, so a range always contains every value that a run can give.

use coro_ir::{BinaryOp, Body, CastOp, IntCond, Op, Value};

use super::evaluate;

/// The offsets `low..=high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Span {
    pub low: i64,
    pub high: i64,
}

/// Beyond any object, and far from overflow.
const FAR: i64 = 1 << 60;
/// How many definitions deep a range is computed. The time is exponential in this.
const MAX_DEPTH: u32 = 6;

impl Span {
    pub const ANY: Self = Self { low: -FAR, high: FAR };

    fn new(low: i128, high: i128) -> Self {
        if low < (-FAR).into() || high > FAR.into() {
            Self::ANY
        } else {
            Self { low: low as i64, high: high as i64 }
        }
    }

    pub fn at(offset: i64) -> Self {
        Self::new(offset.into(), offset.into())
    }

    pub fn exact(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new((self.low + other.low).into(), (self.high + other.high).into())
    }

    /// The bytes that an access of this size touches, if it starts somewhere in the span.
    pub fn bytes(self, size: u64) -> Self {
        Self::new(self.low.into(), i128::from(self.high) + i128::from(size.max(1)) - 1)
    }

    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    pub fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// The values that an `i64` can have.
    pub fn of(body: &Body, value: Value) -> Self {
        match body.as_bits(value) {
            Some(bits) => Self::at(bits as i64),
            None => unsigned_range(body, value, MAX_DEPTH)
                .map_or(Self::ANY, |(low, high)| Self::new(low as i128, high as i128)),
        }
    }
}

/// The outcome of comparing an integer with a constant, if it is the same throughout the integer's range.
pub(crate) fn decide(body: &Body, cond: IntCond, value: Value, constant: u128) -> Option<bool> {
    let (ty, (low, high)) = (body.ty(value), unsigned_range(body, value, MAX_DEPTH)?);
    let outcome = |bits| evaluate::compare(cond, ty, bits, constant);
    // Within one half of the type, the outcome can change only at the constant.
    let is_in_one_half = high <= ty.mask() >> 1 || low > ty.mask() >> 1;
    let is_uniform = outcome(low) == outcome(high)
        && (!(low..=high).contains(&constant) || outcome(low) == outcome(constant));
    (is_in_one_half && is_uniform).then(|| outcome(low))
}

fn unsigned_range(body: &Body, value: Value, depth: u32) -> Option<(u128, u128)> {
    let ty = body.ty(value);
    if ty.bits() > 64 {
        return None;
    }
    if let Some(bits) = body.as_bits(value) {
        return Some((bits, bits));
    }
    let narrowed = || {
        let data = body.defining_inst(value).filter(|_| depth > 0)?;
        let of = |position: usize| unsigned_range(body, data.args[position], depth - 1);
        let non_negative = |position: usize| {
            of(position).filter(|(_, high)| *high <= body.ty(data.args[position]).mask() >> 1)
        };
        let by = || body.as_bits(data.args[1]).filter(|&by| by < 64);
        Some(match data.op {
            Op::Cast(CastOp::ZExt | CastOp::Trunc) => of(0)?,
            Op::Cast(CastOp::SExt) => non_negative(0)?,
            Op::Binary(BinaryOp::And) => (0, of(0)?.1.min(of(1)?.1)),
            Op::Binary(BinaryOp::URem) => (0, of(1)?.1.checked_sub(1)?),
            Op::Binary(BinaryOp::SRem) => {
                (0, non_negative(0).and(non_negative(1))?.1.checked_sub(1)?)
            }
            Op::Binary(BinaryOp::Add) => of(0).zip(of(1)).map(|(a, b)| (a.0 + b.0, a.1 + b.1))?,
            Op::Binary(BinaryOp::Mul) => of(0).zip(of(1)).map(|(a, b)| (a.0 * b.0, a.1 * b.1))?,
            Op::Binary(BinaryOp::Shl) => {
                of(0).zip(by()).map(|((low, high), by)| (low << by, high << by))?
            }
            Op::Binary(BinaryOp::LShr) => {
                of(0).zip(by()).map(|((low, high), by)| (low >> by, high >> by))?
            }
            Op::Select => of(1).zip(of(2)).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)))?,
            _ => return None,
        })
    };
    Some(narrowed().filter(|(_, high)| *high <= ty.mask()).unwrap_or((0, ty.mask())))
}
