//! Conversions, the regrouping of bits, and 16-bit floats.

use coro_ir::{BinaryOp, CastOp, FloatCond, IntCond, Intrinsic, Op, Type, Value, Values};

use super::{Translator, Typed};
use crate::fault::Result;
use crate::types::{Scalar, ShortFloat};

impl Translator<'_, '_> {
    pub(super) fn cast_instruction(&mut self, op: CastOp) -> Result<Typed> {
        let operand = self.typed()?;
        self.cursor.expect_word("to")?;
        let ty = self.ty()?;
        let lanes = self.unit.types.scalars(ty, self.at)?;
        if self.is_wide(operand.ty) || self.is_wide(ty) {
            return self.wide_cast(op, &operand, ty);
        }
        let (from, to) = (self.lane(operand.ty, |_| true)?, self.lane(ty, |_| true)?);
        let (from_count, to_count) = (operand.values.len(), lanes.len());
        let is_valid = match op {
            CastOp::Bitcast => {
                from.bits > 0
                    && from_count * from.bits as usize == to_count * to.bits as usize
                    && (from.ty == Type::Ptr) == (to.ty == Type::Ptr)
            }
            _ => from_count == to_count && converts(op, from, to),
        };
        if !is_valid {
            let [from, to] = [operand.ty, ty].map(|ty| self.unit.types.describe(ty));
            return Err(self.fault(format!("`{op}` does not turn `{from}` into `{to}`")));
        }
        let values = match op {
            CastOp::Bitcast => self.regroup(&operand.values, from, to_count, to),
            _ => operand.values.iter().map(|&value| self.convert(op, value, from, to)).collect(),
        };
        Ok(Typed { ty, values })
    }

    pub(super) fn convert(&mut self, op: CastOp, value: Value, from: Scalar, to: Scalar) -> Value {
        match op {
            CastOp::Trunc | CastOp::ZExt | CastOp::SExt => {
                self.resize(value, from, to, op == CastOp::SExt)
            }
            CastOp::PtrToInt => {
                let word = self.cast(op, value, Type::I64);
                self.resize(word, Type::I64.into(), to, false)
            }
            CastOp::IntToPtr => {
                let word = self.resize(value, from, Type::I64.into(), false);
                self.cast(op, word, Type::Ptr)
            }
            CastOp::FpToSi | CastOp::FpToUi => {
                let float = self.widen_float(value, from);
                let number = self.cast(op, float, to.ty);
                self.wrap(number, to)
            }
            CastOp::SiToFp | CastOp::UiToFp => {
                let is_signed = op == CastOp::SiToFp;
                let mut number = if is_signed { self.spread_sign(value, from) } else { value };
                if to.short == Some(ShortFloat::Brain) {
                    number = self.shorten_for_double(number, from, is_signed);
                }
                let float =
                    self.cast(op, number, if to.short.is_some() { Type::F64 } else { to.ty });
                self.narrow_float(float, to)
            }
            CastOp::FpTrunc if to.short.is_some() => self.narrow_float(value, to),
            _ => {
                let float = self.widen_float(value, from);
                self.cast(op, float, to.ty)
            }
        }
    }

    /// Rounds an integer to an odd last bit, so that it fits an `f64` and rounding a second time does no harm.
    fn shorten_for_double(&mut self, mut number: Value, int: Scalar, is_signed: bool) -> Value {
        use BinaryOp::*;
        // Of a number that has more than `fitting` bits, each round drops 32 more from the end.
        for (fitting, dropped) in (f64::MANTISSA_DIGITS..int.bits).step_by(32).zip([32, 64, 96]) {
            let bias = u128::from(is_signed) << fitting;
            let biased = self.binary_with(Add, number, bias);
            let is_long = self.compare_with(IntCond::Uge, biased, (1 << fitting) + bias);
            let low_bits = (1 << dropped) - 1;
            let low = self.binary_with(And, number, low_bits);
            let carried = self.binary_with(Add, low, low_bits);
            let marked = self.binary(Or, number, carried);
            let rounded = self.binary_with(And, marked, !low_bits);
            number = self.select(is_long, rounded, number);
        }
        number
    }

    pub(super) fn bits_of(&mut self, value: Value, scalar: Scalar) -> Value {
        let op = if scalar.ty == Type::Ptr { CastOp::PtrToInt } else { CastOp::Bitcast };
        self.cast(op, value, Scalar::int(scalar.bits).ty)
    }

    pub(super) fn with_bits(&mut self, bits: Value, scalar: Scalar) -> Value {
        let op = if scalar.ty == Type::Ptr { CastOp::IntToPtr } else { CastOp::Bitcast };
        self.cast(op, bits, scalar.ty)
    }

    /// Reads the bits of a row of scalars as a row of others. Bits that are lacking are zero.
    pub(super) fn regroup(
        &mut self,
        values: &[Value],
        from: Scalar,
        count: usize,
        to: Scalar,
    ) -> Values {
        if from == to && values.len() == count {
            return values.into();
        }
        let (from_int, to_int) = (Scalar::int(from.bits), Scalar::int(to.bits));
        let bits_of_lane = |&lane: &Value| {
            if from.bits.is_multiple_of(to.bits) {
                return self.bits_of(lane, from);
            }
            // One lane that is poison must not spoil those beside it. Freezing before the bitcast lets the casts fold.
            let frozen = self.alike(Intrinsic::Freeze, &[lane]);
            let bits = self.bits_of(frozen, from);
            self.wrap(bits, from_int)
        };
        let sources: Values = values.iter().map(bits_of_lane).collect();
        let gather = |index: u32| {
            let (start, mut gathered) = (index * to.bits, None);
            let overlapping =
                start / from.bits..(start + to.bits).div_ceil(from.bits).min(sources.len() as u32);
            for source in overlapping {
                let position = source * from.bits;
                let lowered = self.binary_with(
                    BinaryOp::LShr,
                    sources[source as usize],
                    start.saturating_sub(position).into(),
                );
                let resized = self.resize(lowered, from_int, to_int, false);
                let mut part =
                    self.binary_with(BinaryOp::Shl, resized, position.saturating_sub(start).into());
                if position > start {
                    part = self.wrap(part, to_int);
                }
                gathered = Some(gathered.map_or(part, |low| self.binary(BinaryOp::Or, low, part)));
            }
            let bits = gathered.unwrap_or_else(|| self.bits(to_int.ty, 0));
            self.with_bits(bits, to)
        };
        (0..count as u32).map(gather).collect()
    }

    /// Turns a 16-bit float into an `f32`, and leaves the others alone.
    pub(super) fn widen_float(&mut self, value: Value, scalar: Scalar) -> Value {
        use BinaryOp::*;
        let Some(short) = scalar.short else { return value };
        let word = self.cast(CastOp::ZExt, value, Type::I32);
        let raised = self.binary_with(Shl, word, 16);
        let as_brain = self.cast(CastOp::Bitcast, raised, Type::F32);
        if short == ShortFloat::Brain {
            return as_brain;
        }
        let magnitude = self.binary_with(And, word, 0x7fff);
        let finite = self.binary_with(Shl, magnitude, 13);
        let special = self.binary_with(Or, finite, 0xff << 23);
        let is_special = self.compare_with(IntCond::Uge, magnitude, 0x7c00);
        let unscaled = self.select(is_special, special, finite);
        let unscaled = self.cast(CastOp::Bitcast, unscaled, Type::F32);
        // Scaling by the difference of the biases is exact, for subnormal numbers too, and makes a NaN quiet.
        let magnitude = self.binary_with(FMul, unscaled, (127 + 112) << 23);
        self.alike(Intrinsic::CopySign, &[magnitude, as_brain])
    }

    /// Rounds a float of any type to a 16-bit one, if that is what `scalar` is.
    pub(super) fn narrow_float(&mut self, value: Value, scalar: Scalar) -> Value {
        use BinaryOp::*;
        let Some(short) = scalar.short else { return value };
        let fraction_bits = u128::from(scalar.fraction_bits());
        let bias: u128 = if short == ShortFloat::Half { 15 } else { 127 };
        let infinity = (2 * bias + 1) << fraction_bits;
        let double = self.odd_double(value);
        let magnitude = self.alike(Intrinsic::FAbs, &[double]);
        let magnitude_bits = self.cast(CastOp::Bitcast, magnitude, Type::I64);

        // Adding a power of two whose last place is the result's lets the hardware round.
        let least = self.bits(Type::I64, 1024 - bias);
        let exponent = self.binary_with(LShr, magnitude_bits, 52);
        let exponent = self.alike(Intrinsic::UMax, &[exponent, least]);
        let scale = self.binary_with(Add, exponent, 52 - fraction_bits);
        let scale_bits = self.binary_with(Shl, scale, 52);
        let scale = self.cast(CastOp::Bitcast, scale_bits, Type::F64);
        let sum = self.binary(FAdd, magnitude, scale);
        let sum_bits = self.cast(CastOp::Bitcast, sum, Type::I64);
        let units = self.binary(Sub, sum_bits, scale_bits);
        let steps = self.binary(Sub, exponent, least);
        let base = self.binary_with(Shl, steps, fraction_bits);
        let finite = self.binary(Add, base, units);

        let overflows = self.compare_with(IntCond::Ugt, exponent, 1023 + bias);
        let is_nan = self.emit(Op::FCmp(FloatCond::Uno), &[double, double], Type::I1);
        // A NaN keeps the high bits of its payload.
        let shifted = self.binary_with(LShr, magnitude_bits, 52 - fraction_bits);
        let payload = self.binary_with(And, shifted, (1 << fraction_bits) - 1);
        let nan = self.binary_with(Or, payload, infinity | 1 << (fraction_bits - 1));
        let infinite = self.bits(Type::I64, infinity);
        let number = self.select(overflows, infinite, finite);
        let unsigned = self.select(is_nan, nan, number);
        let bits = self.cast(CastOp::Bitcast, double, Type::I64);
        let high = self.binary_with(LShr, bits, 48);
        let sign = self.binary_with(And, high, 0x8000);
        let signed = self.binary(Or, unsigned, sign);
        self.cast(CastOp::Trunc, signed, Type::I16)
    }

    /// Converts to `f64`, rounding to an odd last bit, so that rounding a second time does no harm.
    fn odd_double(&mut self, value: Value) -> Value {
        let ty = self.body.ty(value);
        if ty.bits() <= 64 {
            return self.cast(CastOp::FpExt, value, Type::F64);
        }
        let nearest = self.cast(CastOp::FpTrunc, value, Type::F64);
        let back = self.cast(CastOp::FpExt, nearest, ty);
        let sizes = [back, value].map(|number| self.alike(Intrinsic::FAbs, &[number]));
        self.round_to_odd(nearest, sizes)
    }

    /// Of the two `f64` around an exact result, gives the odd one. `sizes` compare as the magnitudes of `nearest` and
    /// of that result do.
    pub(super) fn round_to_odd(&mut self, nearest: Value, sizes: [Value; 2]) -> Value {
        let [went_up, is_inexact] = [FloatCond::Ogt, FloatCond::One].map(|cond| {
            let holds = self.emit(Op::FCmp(cond), &sizes, Type::I1);
            self.cast(CastOp::ZExt, holds, Type::I64)
        });
        let bits = self.cast(CastOp::Bitcast, nearest, Type::I64);
        let truncated = self.binary(BinaryOp::Sub, bits, went_up);
        let odd = self.binary(BinaryOp::Or, truncated, is_inexact);
        self.cast(CastOp::Bitcast, odd, Type::F64)
    }
}

fn converts(op: CastOp, from: Scalar, to: Scalar) -> bool {
    let (ints, floats) = (from.is_int() && to.is_int(), from.is_float() && to.is_float());
    match op {
        CastOp::Trunc => ints && from.bits > to.bits,
        CastOp::ZExt | CastOp::SExt => ints && from.bits < to.bits,
        CastOp::FpTrunc => floats && from.bits > to.bits,
        CastOp::FpExt => floats && from.bits < to.bits,
        CastOp::FpToUi | CastOp::FpToSi => from.is_float() && to.is_int(),
        CastOp::UiToFp | CastOp::SiToFp => from.is_int() && to.is_float(),
        CastOp::PtrToInt => from.ty == Type::Ptr && to.is_int(),
        CastOp::IntToPtr => from.is_int() && to.ty == Type::Ptr,
        CastOp::Bitcast => from.bits == to.bits,
    }
}
