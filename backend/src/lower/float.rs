//! Floating-point arithmetic, and casts. Cranelift computes with `f32` and `f64`; `f80` goes to x87 stubs and
//! `f128` to the compiler's support library.

use coro_ir::{BinaryOp, CastOp, FloatCond, Intrinsic, Type};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};

use super::{Lowered, Lowering};
use crate::abi::machine_type;
use crate::program::Referent;
use crate::target::{Stub, X87};

/// Picks from the names of one function for `f32`, `f64`, `f80` and `f128`.
fn name_for(ty: Type, [f32, f64, f80, f128]: [&'static str; 4]) -> &'static str {
    match ty {
        Type::F32 => f32,
        Type::F64 => f64,
        Type::F80 => f80,
        _ => f128,
    }
}

fn is_native(ty: Type) -> bool {
    matches!(ty, Type::F32 | Type::F64)
}

impl Lowering<'_> {
    fn x87(
        &mut self,
        op: X87,
        arguments: &[(Type, ir::Value)],
        result: Type,
    ) -> Lowered<ir::Value> {
        Ok(self.call_routine(Referent::Stub(Stub::X87(op)), arguments, &[result])?[0])
    }

    pub(super) fn float_binary(
        &mut self,
        op: BinaryOp,
        ty: Type,
        a: ir::Value,
        b: ir::Value,
    ) -> Lowered<ir::Value> {
        let arguments = [(ty, a), (ty, b)];
        let (x87, library) = match op {
            BinaryOp::FAdd => (X87::Add, "__addtf3"),
            BinaryOp::FSub => (X87::Sub, "__subtf3"),
            BinaryOp::FMul => (X87::Mul, "__multf3"),
            BinaryOp::FDiv => (X87::Div, "__divtf3"),
            _ => {
                let name = name_for(ty, ["fmodf", "fmod", "fmodl", "fmodf128"]);
                return self.call_library(name, &arguments, ty);
            }
        };
        Ok(match (ty, op) {
            (Type::F80, _) => self.x87(x87, &arguments, ty)?,
            (Type::F128, _) => self.call_library(library, &arguments, ty)?,
            (_, BinaryOp::FAdd) => self.ins().fadd(a, b),
            (_, BinaryOp::FSub) => self.ins().fsub(a, b),
            (_, BinaryOp::FMul) => self.ins().fmul(a, b),
            _ => self.ins().fdiv(a, b),
        })
    }

    /// Every condition is built from equal, less, less or equal and unordered, which each type has.
    pub(super) fn float_compare(
        &mut self,
        cond: FloatCond,
        ty: Type,
        a: ir::Value,
        b: ir::Value,
    ) -> Lowered<ir::Value> {
        use FloatCond::*;
        let opposite = match cond {
            Oeq => return self.basic_compare(FloatCC::Equal, ty, a, b),
            Olt => return self.basic_compare(FloatCC::LessThan, ty, a, b),
            Ole => return self.basic_compare(FloatCC::LessThanOrEqual, ty, a, b),
            Ogt => return self.float_compare(Olt, ty, b, a),
            Oge => return self.float_compare(Ole, ty, b, a),
            Uno => return self.basic_compare(FloatCC::Unordered, ty, a, b),
            One => {
                let less = self.float_compare(Olt, ty, a, b)?;
                let greater = self.float_compare(Ogt, ty, a, b)?;
                return Ok(self.ins().bor(less, greater));
            }
            Ord => Uno,
            Ueq => One,
            Une => Oeq,
            Ult => Oge,
            Ule => Ogt,
            Ugt => Ole,
            Uge => Olt,
        };
        let opposite = self.float_compare(opposite, ty, a, b)?;
        Ok(self.not(opposite))
    }

    fn basic_compare(
        &mut self,
        code: FloatCC,
        ty: Type,
        a: ir::Value,
        b: ir::Value,
    ) -> Lowered<ir::Value> {
        if is_native(ty) {
            return Ok(self.ins().fcmp(code, a, b));
        }
        if ty == Type::F128 {
            let (name, against_zero) = match code {
                FloatCC::Equal => ("__eqtf2", IntCC::Equal),
                FloatCC::LessThan => ("__lttf2", IntCC::SignedLessThan),
                FloatCC::LessThanOrEqual => ("__letf2", IntCC::SignedLessThanOrEqual),
                _ => ("__unordtf2", IntCC::NotEqual),
            };
            let order = self.call_library(name, &[(ty, a), (ty, b)], Type::I32)?;
            return Ok(self.ins().icmp_imm_s(against_zero, order, 0));
        }
        // With the operands exchanged, a NaN looks like "less", which fails both of the orderings.
        let flags = self.x87(X87::Compare, &[(ty, b), (ty, a)], Type::I32)?;
        let (mask, expected) = match code {
            FloatCC::Equal => (X87::EQUAL | X87::UNORDERED, X87::EQUAL),
            FloatCC::LessThan => (X87::LESS | X87::EQUAL, 0),
            FloatCC::LessThanOrEqual => (X87::LESS, 0),
            _ => (X87::UNORDERED, X87::UNORDERED),
        };
        let flags = self.ins().band_imm_u(flags, mask);
        Ok(self.ins().icmp_imm_u(IntCC::Equal, flags, expected))
    }

    /// `sqrt` and the roundings.
    pub(super) fn float_function(
        &mut self,
        intrinsic: Intrinsic,
        ty: Type,
        value: ir::Value,
    ) -> Lowered<ir::Value> {
        let (for_f80, for_f128) = match intrinsic {
            Intrinsic::Sqrt if is_native(ty) => return Ok(self.ins().sqrt(value)),
            Intrinsic::Floor if is_native(ty) => return Ok(self.ins().floor(value)),
            Intrinsic::Ceil if is_native(ty) => return Ok(self.ins().ceil(value)),
            _ if is_native(ty) => return Ok(self.ins().trunc(value)),
            Intrinsic::Sqrt => ("sqrtl", "sqrtf128"),
            Intrinsic::Floor => ("floorl", "floorf128"),
            Intrinsic::Ceil => ("ceill", "ceilf128"),
            _ => ("truncl", "truncf128"),
        };
        self.call_library(if ty == Type::F80 { for_f80 } else { for_f128 }, &[(ty, value)], ty)
    }

    /// `fneg`, `fabs` and `copysign`.
    pub(super) fn change_sign(
        &mut self,
        intrinsic: Intrinsic,
        ty: Type,
        operands: &[ir::Value],
    ) -> ir::Value {
        let value = operands[0];
        if is_native(ty) {
            return match intrinsic {
                Intrinsic::FNeg => self.ins().fneg(value),
                Intrinsic::FAbs => self.ins().fabs(value),
                _ => self.ins().fcopysign(value, operands[1]),
            };
        }
        let sign_bit = 1 << (ty.bits() - 1);
        let (sign, rest) = (self.constant(ty, sign_bit), self.constant(ty, sign_bit - 1));
        match intrinsic {
            Intrinsic::FNeg => self.ins().bxor(value, sign),
            Intrinsic::FAbs => self.ins().band(value, rest),
            _ => {
                let (magnitude, sign) =
                    (self.ins().band(value, rest), self.ins().band(operands[1], sign));
                self.ins().bor(magnitude, sign)
            }
        }
    }

    pub(super) fn cast(
        &mut self,
        op: CastOp,
        from: Type,
        to: Type,
        value: ir::Value,
    ) -> Lowered<ir::Value> {
        Ok(match op {
            CastOp::Trunc | CastOp::ZExt => self.resize_int(value, from, to, false),
            CastOp::SExt => self.resize_int(value, from, to, true),
            CastOp::FpTrunc | CastOp::FpExt => self.resize_float(from, to, value)?,
            CastOp::FpToUi | CastOp::FpToSi => {
                self.float_to_int(from, to, value, op == CastOp::FpToSi)?
            }
            CastOp::UiToFp | CastOp::SiToFp => {
                self.int_to_float(from, to, value, op == CastOp::SiToFp)?
            }
            CastOp::PtrToInt | CastOp::IntToPtr => value,
            CastOp::Bitcast => {
                let (_, bits) = self.float_to_bits(from, value);
                self.float_from_bits(to, bits)
            }
        })
    }

    /// The integer type that holds a float, and its bits. Any other value stays as it is.
    pub(super) fn float_to_bits(&mut self, ty: Type, value: ir::Value) -> (Type, ir::Value) {
        let bits = match ty {
            Type::F32 | Type::F64 => {
                self.ins().bitcast(machine_type(bits_type(ty)), MemFlagsData::new(), value)
            }
            Type::F128 => {
                let [low, high] = [0, 1].map(|lane| self.ins().extractlane(value, lane));
                self.ins().iconcat(low, high)
            }
            _ if ty.is_opaque() => self.reinterpret(value, machine_type(bits_type(ty))),
            _ => value,
        };
        (bits_type(ty), bits)
    }

    pub(super) fn float_from_bits(&mut self, ty: Type, bits: ir::Value) -> ir::Value {
        match ty {
            Type::F32 | Type::F64 => {
                self.ins().bitcast(machine_type(ty), MemFlagsData::new(), bits)
            }
            Type::F80 => {
                let mask = self.constant(Type::I128, ty.mask());
                self.ins().band(bits, mask)
            }
            Type::F128 => {
                let (low, high) = self.ins().isplit(bits);
                let vector = self.ins().scalar_to_vector(types::I64X2, low);
                self.ins().insertlane(vector, high, 1)
            }
            _ if ty.is_opaque() => self.reinterpret(bits, machine_type(ty)),
            _ => bits,
        }
    }

    fn resize_float(&mut self, from: Type, to: Type, value: ir::Value) -> Lowered<ir::Value> {
        use Type::*;
        let argument = [(from, value)];
        let name = match (from, to) {
            (F32, F64) => return Ok(self.ins().fpromote(types::F64, value)),
            (F64, F32) => return Ok(self.ins().fdemote(types::F32, value)),
            (F32, F80) => return self.x87(X87::FromF32, &argument, to),
            (F64, F80) => return self.x87(X87::FromF64, &argument, to),
            (F80, F32) => return self.x87(X87::ToF32, &argument, to),
            (F80, F64) => return self.x87(X87::ToF64, &argument, to),
            (F32, F128) => "__extendsftf2",
            (F64, F128) => "__extenddftf2",
            (F80, F128) => "__extendxftf2",
            (F128, F32) => "__trunctfsf2",
            (F128, F64) => "__trunctfdf2",
            (F128, F80) => "__trunctfxf2",
            _ => return Ok(value),
        };
        self.call_library(name, &argument, to)
    }

    /// A value out of range gives poison, which must not trap.
    fn float_to_int(
        &mut self,
        from: Type,
        to: Type,
        value: ir::Value,
        signed: bool,
    ) -> Lowered<ir::Value> {
        let (wide, converted) = if !is_native(from) || to == Type::I128 {
            let names = match signed {
                true => ["__fixsfti", "__fixdfti", "__fixxfti", "__fixtfti"],
                false => ["__fixunssfti", "__fixunsdfti", "__fixunsxfti", "__fixunstfti"],
            };
            (Type::I128, self.call_library(name_for(from, names), &[(from, value)], Type::I128)?)
        } else if to == Type::I64 && !signed {
            (Type::I64, self.ins().fcvt_to_uint_sat(types::I64, value))
        } else {
            (Type::I64, self.ins().fcvt_to_sint_sat(types::I64, value))
        };
        Ok(self.resize_int(converted, wide, to, false))
    }

    fn int_to_float(
        &mut self,
        from: Type,
        to: Type,
        value: ir::Value,
        signed: bool,
    ) -> Lowered<ir::Value> {
        if !is_native(to) || from == Type::I128 {
            let names = match signed {
                true => ["__floattisf", "__floattidf", "__floattixf", "__floattitf"],
                false => ["__floatuntisf", "__floatuntidf", "__floatuntixf", "__floatuntitf"],
            };
            let wide = self.resize_int(value, from, Type::I128, signed);
            return self.call_library(name_for(to, names), &[(Type::I128, wide)], to);
        }
        let wide = self.resize_int(value, from, Type::I64, signed);
        Ok(if from == Type::I64 && !signed {
            self.ins().fcvt_from_uint(machine_type(to), wide)
        } else {
            self.ins().fcvt_from_sint(machine_type(to), wide)
        })
    }
}

pub(super) fn bits_type(ty: Type) -> Type {
    match ty {
        Type::F32 => Type::I32,
        Type::F64 => Type::I64,
        Type::F80 | Type::F128 => Type::I128,
        _ if ty.is_opaque() => {
            Type::int_with_bits(ty.bits().into()).expect("each has such a width")
        }
        other => other,
    }
}
