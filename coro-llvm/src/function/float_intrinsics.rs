//! Intrinsics on floats. Most become calls of the C library.

use coro_ir::{
    Access, BinaryOp, CastOp, Effects, FloatCond, IntCond, Intrinsic, Op, Type, Value, Values,
};
use smallvec::smallvec;

use super::Translator;
use super::intrinsics::LaneCall;
use crate::floats;
use crate::types::Scalar;

/// The library's functions of one float that have their intrinsics' names.
const UNARY: [&str; 19] = [
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "rint",
    "nearbyint",
    "round",
    "roundeven",
];

/// Its bit among the classes of `llvm.is.fpclass`.
const SIGNALLING_NAN: u128 = 1;

impl Translator<'_, '_> {
    pub(super) fn float_call(&mut self, call: &LaneCall<'_>, args: &[Value]) -> Option<Values> {
        let (name, lane, result) = (call.name, call.lane, call.results[0]);
        let second = call.params.get(1).copied().filter(|second| second.is_int());
        Some(match (name, args, second) {
            ("is.fpclass", &[value, classes], Some(_)) => {
                smallvec![self.is_in_classes(lane, value, self.body.as_bits(classes)?)]
            }
            ("ldexp" | "powi", &[value, exponent], Some(int)) => {
                let exponent = self.clamp_to_i32(exponent, int);
                let value = self.widen_float(value, lane);
                let ty = self.body.ty(value);
                let scaled = match (name, ty) {
                    ("ldexp", _) => self.call_math(name, &[value, exponent], ty),
                    (_, Type::F32) => self.call_library("__powisf2", &[value, exponent], ty),
                    (_, Type::F64) => self.call_library("__powidf2", &[value, exponent], ty),
                    (_, Type::F80) => self.call_library("__powixf2", &[value, exponent], ty),
                    _ => self.call_library("__powitf2", &[value, exponent], ty),
                };
                smallvec![self.narrow_float(scaled, lane)]
            }
            ("lround" | "llround" | "lrint" | "llrint", &[value], _) if result.is_int() => {
                let value = self.widen_float(value, lane);
                let word = self.call_math(name, &[value], Type::I64);
                smallvec![self.resize(word, Type::I64.into(), result, true)]
            }
            ("fptosi.sat" | "fptoui.sat", &[value], _) if result.is_int() => {
                smallvec![self.saturate(name == "fptosi.sat", value, lane, result)?]
            }
            ("frexp" | "modf", &[value], _) => self.split_float(name, lane, value),
            ("sincos", [_], _) => smallvec![
                self.float_intrinsic("sin", lane, args)?,
                self.float_intrinsic("cos", lane, args)?
            ],
            _ if call.is_uniform() => smallvec![self.float_intrinsic(name, lane, args)?],
            _ => return None,
        })
    }

    /// Clang writes `c - a * b` and `a * b - c` with a negated operand, which becomes a subtraction again.
    fn multiply_add(&mut self, lane: Scalar, [left, right, addend]: [Value; 3]) -> Value {
        let negated = |value| {
            let negation = self.body.defining_inst(value).filter(|it| it.is(Intrinsic::FNeg));
            negation.map(|it| it.args[0])
        };
        let (factor, subtrahend) = (negated(left), negated(addend));
        let product = self.lane_binary(BinaryOp::FMul, lane, factor.unwrap_or(left), right);
        match (factor, subtrahend) {
            (Some(_), _) => self.lane_binary(BinaryOp::FSub, lane, addend, product),
            (None, Some(subtrahend)) => self.lane_binary(BinaryOp::FSub, lane, product, subtrahend),
            (None, None) => self.lane_binary(BinaryOp::FAdd, lane, product, addend),
        }
    }

    /// One whose operands and result all have the same type.
    pub(super) fn float_intrinsic(
        &mut self,
        name: &str,
        lane: Scalar,
        args: &[Value],
    ) -> Option<Value> {
        // These are not computed on widened operands, as the rest are. Widening a 16-bit NaN changes its bits, while
        // `fabs` and `copysign` may change only its sign, and `canonicalize` only its quiet bit. `fmuladd` rounds twice.
        match (name, args, lane.short) {
            ("canonicalize", &[value], _) => return Some(self.quieten(lane, value)),
            ("fabs", &[value], Some(_)) => {
                return Some(self.binary_with(BinaryOp::And, value, lane.sign_bit() - 1));
            }
            ("copysign", &[value, signed], Some(_)) => {
                let magnitude = self.binary_with(BinaryOp::And, value, lane.sign_bit() - 1);
                let sign = self.binary_with(BinaryOp::And, signed, lane.sign_bit());
                return Some(self.binary(BinaryOp::Or, magnitude, sign));
            }
            ("fmuladd", &[left, right, addend], _) => {
                return Some(self.multiply_add(lane, [left, right, addend]));
            }
            _ => {}
        }
        let args: Values = args.iter().map(|&arg| self.widen_float(arg, lane)).collect();
        let ty = self.body.ty(args[0]);
        let result = match (name, &args[..]) {
            ("fabs" | "sqrt" | "floor" | "ceil", [_]) | ("copysign", [_, _]) => {
                self.alike(Intrinsic::from_word(name)?, &args)
            }
            ("trunc", [_]) => self.alike(Intrinsic::FTrunc, &args),
            ("fma", &[left, right, addend]) if lane.short.is_some() => {
                self.short_fma([left, right, addend])
            }
            ("minnum", &[left, right]) => self.pick_number(FloatCond::Olt, left, right),
            ("maxnum", &[left, right]) => self.pick_number(FloatCond::Ogt, left, right),
            ("minimumnum" | "maximumnum", &[left, right]) => {
                let better = if name == "minimumnum" { FloatCond::Olt } else { FloatCond::Ogt };
                let picked = self.pick_number(better, left, right);
                self.quieten(ty.into(), picked)
            }
            ("minimum", &[left, right]) => self.pick_or_nan(FloatCond::Olt, left, right),
            ("maximum", &[left, right]) => self.pick_or_nan(FloatCond::Ogt, left, right),
            ("pow" | "atan2", [_, _]) | ("fma", [_, _, _]) => self.call_math(name, &args, ty),
            (_, [_]) if UNARY.contains(&name) => self.call_math(name, &args, ty),
            _ => return None,
        };
        Some(self.narrow_float(result, lane))
    }

    fn clamp_to_i32(&mut self, mut number: Value, int: Scalar) -> Value {
        if int.bits <= 32 {
            return self.resize(number, int, Type::I32.into(), true);
        }
        number = self.spread_sign(number, int);
        for (pick, bound) in [(Intrinsic::SMax, i32::MIN), (Intrinsic::SMin, i32::MAX)] {
            let bound = self.body.int(int.ty, bound);
            number = self.alike(pick, &[number, bound]);
        }
        self.cast(CastOp::Trunc, number, Type::I32)
    }

    fn math_name(&self, name: &str, ty: Type) -> String {
        let suffix = match ty {
            Type::F32 => "f",
            Type::F64 => "",
            Type::F128 if !self.unit.is_aarch64 => "f128",
            _ => "l",
        };
        format!("{name}{suffix}")
    }

    fn call_math(&mut self, name: &str, args: &[Value], result: Type) -> Value {
        self.call_library(&self.math_name(name, self.body.ty(args[0])), args, result)
    }

    fn float_compare(&mut self, cond: FloatCond, left: Value, right: Value) -> Value {
        self.emit(Op::FCmp(cond), &[left, right], Type::I1)
    }

    /// Makes a signalling NaN quiet, and changes nothing else.
    fn quieten(&mut self, lane: Scalar, value: Value) -> Value {
        let bits = self.bits_of(value, lane);
        let quiet = self.binary_with(BinaryOp::Or, bits, 1 << (lane.fraction_bits() - 1));
        let quiet = self.with_bits(quiet, lane);
        let is_signalling = self.is_in_classes(lane, value, SIGNALLING_NAN);
        self.select(is_signalling, quiet, value)
    }

    /// For 16-bit floats that have been widened. Gives an `f64` that is fit to be rounded again.
    fn short_fma(&mut self, operands: [Value; 3]) -> Value {
        use BinaryOp::{FAdd, FMul, FSub};
        let [left, right, addend] = operands.map(|it| self.cast(CastOp::FpExt, it, Type::F64));
        // The product is exact, and Knuth's two-sum finds just what the addition loses.
        let product = self.binary(FMul, left, right);
        let sum = self.binary(FAdd, product, addend);
        let added = self.binary(FSub, sum, product);
        let kept = self.binary(FSub, sum, added);
        let losses = [self.binary(FSub, product, kept), self.binary(FSub, addend, added)];
        let lost = self.binary(FAdd, losses[0], losses[1]);
        let (direction, zero) = (self.binary(FMul, lost, sum), self.bits(Type::F64, 0));
        self.round_to_odd(sum, [zero, direction])
    }

    /// The lesser or the greater, where a NaN counts as missing.
    fn pick_number(&mut self, better: FloatCond, left: Value, right: Value) -> Value {
        let picked = self.pick(better, left, right);
        let is_missing = self.float_compare(FloatCond::Uno, right, right);
        self.select(is_missing, left, picked)
    }

    /// The lesser or the greater, where a NaN wins.
    fn pick_or_nan(&mut self, better: FloatCond, left: Value, right: Value) -> Value {
        let picked = self.pick(better, left, right);
        let has_nan = self.float_compare(FloatCond::Uno, left, right);
        let nan = self.binary(BinaryOp::FAdd, left, right);
        self.select(has_nan, nan, picked)
    }

    /// The lesser or the greater, where -0 is less than +0. If either is a NaN, it gives `right`.
    fn pick(&mut self, better: FloatCond, left: Value, right: Value) -> Value {
        let scalar = Scalar::from(self.body.ty(left));
        let [left_bits, right_bits] = [left, right].map(|value| self.bits_of(value, scalar));
        let merge = if better == FloatCond::Olt { BinaryOp::Or } else { BinaryOp::And };
        let merged = self.binary(merge, left_bits, right_bits);
        let merged = self.with_bits(merged, scalar);
        let is_better = self.float_compare(better, left, right);
        let picked = self.select(is_better, left, right);
        let is_equal = self.float_compare(FloatCond::Oeq, left, right);
        self.select(is_equal, merged, picked)
    }

    /// `frexp` and `modf`, which the library gives a second result of through a pointer.
    fn split_float(&mut self, name: &str, lane: Scalar, value: Value) -> Values {
        let value = self.widen_float(value, lane);
        let ty = self.body.ty(value);
        let address = self.temporary();
        let effects = Effects::SIMPLE | Effects::ARG_MEMORY;
        let call =
            self.call_library_with(&self.math_name(name, ty), &[value, address], &[ty], effects);
        let first = self.narrow_float(self.body.result(call), lane);
        let second = self.emit(
            Op::Load(Access::default()),
            &[address],
            if name == "frexp" { Type::I32 } else { ty },
        );
        smallvec![first, if name == "frexp" { second } else { self.narrow_float(second, lane) }]
    }

    fn saturate(
        &mut self,
        is_signed: bool,
        value: Value,
        from: Scalar,
        to: Scalar,
    ) -> Option<Value> {
        let value = self.widen_float(value, from);
        let float = Scalar::from(self.body.ty(value));
        let magnitude = to.bits - u32::from(is_signed);
        let lowest = if is_signed { format!("-0x1p{magnitude}") } else { "0.0".into() };
        let (op, least) =
            if is_signed { (CastOp::FpToSi, to.sign_bit()) } else { (CastOp::FpToUi, 0) };
        let mut result = self.convert(op, value, float, to);
        let cases = [
            (FloatCond::Ole, lowest, least),
            (FloatCond::Oge, format!("0x1p{magnitude}"), to.mask() ^ least),
            (FloatCond::Uno, "0.0".into(), 0),
        ];
        for (cond, bound, clamped) in cases {
            let (bound, clamped) =
                (self.bits(float.ty, floats::bits_of(&bound, float)?), self.bits(to.ty, clamped));
            let is_beyond = self.float_compare(cond, value, bound);
            result = self.select(is_beyond, clamped, result);
        }
        Some(result)
    }

    /// Each class is a range of the bits, read as an unsigned number.
    fn is_in_classes(&mut self, lane: Scalar, value: Value, classes: u128) -> Value {
        let (sign, least_normal) = (lane.sign_bit(), 1u128 << lane.fraction_bits());
        let infinity = sign - least_normal;
        let quiet = infinity + least_normal / 2;
        let bits = self.bits_of(value, lane);
        let magnitude = self.binary_with(BinaryOp::And, bits, sign - 1);
        let mut ranges = vec![(0, magnitude, infinity + 1, quiet), (1, magnitude, quiet, sign)];
        // From zero outwards, LLVM's bits for the positive classes rise from 6, and for the negative fall from 5.
        for (rank, (start, end)) in
            [(0, 1), (1, least_normal), (least_normal, infinity), (infinity, infinity + 1)]
                .into_iter()
                .enumerate()
        {
            if classes >> (6 + rank) & classes >> (5 - rank) & 1 != 0 {
                ranges.push((6 + rank, magnitude, start, end));
            } else {
                ranges.extend([
                    (6 + rank, bits, start, end),
                    (5 - rank, bits, sign + start, sign + end),
                ]);
            }
        }
        let mut result = None;
        for (_, number, start, end) in
            ranges.into_iter().filter(|range| classes >> range.0 & 1 != 0)
        {
            let offset = self.binary_with(BinaryOp::Sub, number, start);
            let is_inside = self.compare_with(IntCond::Ult, offset, end - start);
            result = Some(
                result.map_or(is_inside, |earlier| self.binary(BinaryOp::Or, earlier, is_inside)),
            );
        }
        result.unwrap_or_else(|| self.bits(Type::I1, 0))
    }
}
