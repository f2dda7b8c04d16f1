//! Divides by a constant with a multiplication, by Granlund and Montgomery's method.
//!
//! Cranelift does so too, but each step of its sequences waits for the last. Here the sign comes from the dividend, beside the
//! multiplication, and 32 bits take an ordinary product. What would need a further correction is left to Cranelift.

use coro_ir::{BinaryOp, Type};
use cranelift_codegen::ir::{self, InstBuilder, types};

use super::Lowering;

/// For a magnitude below `2^bits`, the quotient is the product with `factor`, shifted right by `shift`.
#[derive(Clone, Copy)]
struct Reciprocal {
    factor: u128,
    shift: u32,
}

impl Reciprocal {
    /// The factor is `2^shift / divisor` rounded up. It is exact enough once its error, times any dividend, is at most `2^shift`.
    fn of(divisor: u128, bits: u32, least_shift: u32) -> Option<Self> {
        (least_shift..u128::BITS).find_map(|shift| {
            let factor = (1 << shift) / divisor + 1;
            let error = factor * divisor - (1 << shift);
            (error <= 1 << (shift - bits)).then_some(Self { factor, shift })
        })
    }
}

impl Lowering<'_> {
    /// Gives nothing, and makes no code, unless it has a better sequence than Cranelift's.
    pub(super) fn divide_by_constant(
        &mut self,
        op: BinaryOp,
        ty: Type,
        dividend: ir::Value,
        divisor: u128,
    ) -> Option<ir::Value> {
        let is_signed = matches!(op, BinaryOp::SDiv | BinaryOp::SRem);
        if !op.is_division() || divisor.count_ones() < 2 || divisor > ty.mask() >> 1 {
            return None;
        }
        let Reciprocal { factor, shift } = match (ty, is_signed) {
            (Type::I32, _) => Reciprocal::of(divisor, 32 - u32::from(is_signed), 32)
                .filter(|it| it.factor < 1 << 32)?,
            (Type::I64, true) => {
                Reciprocal::of(divisor, 63, 64).filter(|it| it.factor < 1 << 63)?
            }
            _ => return None,
        };
        let factor = self.word(factor as i64);
        let mut quotient = if ty == Type::I64 {
            let high = self.ins().smulhi(dividend, factor);
            self.ins().sshr_imm_u(high, i64::from(shift - 64))
        } else {
            let wide = self.resize_int(dividend, ty, Type::I64, is_signed);
            let product = self.ins().imul(wide, factor);
            let shifted = match is_signed {
                true => self.ins().sshr_imm_u(product, i64::from(shift)),
                false => self.ins().ushr_imm_u(product, i64::from(shift)),
            };
            self.ins().ireduce(types::I32, shifted)
        };
        if is_signed {
            // The shift has rounded down, and a negative quotient rounds up.
            let sign = self.ins().sshr_imm_u(dividend, i64::from(ty.bits() - 1));
            quotient = self.ins().isub(quotient, sign);
        }
        if matches!(op, BinaryOp::SDiv | BinaryOp::UDiv) {
            return Some(quotient);
        }
        let multiple = self.multiply(ty, quotient, divisor);
        Some(self.ins().isub(dividend, multiple))
    }

    /// A shifted addition and a shift are quicker than a multiplication, and leave its unit to the next division.
    fn multiply(&mut self, ty: Type, value: ir::Value, factor: u128) -> ir::Value {
        let twos = factor.trailing_zeros();
        let odd @ (3 | 5 | 9) = factor >> twos else {
            let factor = self.constant(ty, factor);
            return self.ins().imul(value, factor);
        };
        let shifted = self.ins().ishl_imm_u(value, i64::from((odd - 1).trailing_zeros()));
        let sum = self.ins().iadd(value, shifted);
        self.ins().ishl_imm_u(sum, i64::from(twos))
    }
}

#[test]
fn a_reciprocal_is_exact_beside_the_largest_multiples() {
    for bits in [31, 32, 63] {
        let limit = 1u128 << bits;
        for divisor in (3..2000).chain([limit / 3, limit / 2 + 1, limit - 1]) {
            let Reciprocal { factor, shift } = Reciprocal::of(divisor, bits, bits).unwrap();
            let multiple = (limit - 1) / divisor * divisor;
            for dividend in [0, divisor - 1, divisor, multiple - 1, multiple, limit - 1] {
                assert_eq!(
                    (dividend * factor) >> shift,
                    dividend / divisor,
                    "{dividend} / {divisor}"
                );
            }
        }
    }
}
