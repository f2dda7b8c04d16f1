//! Intrinsics on integers of any width.

use coro_ir::BinaryOp::{self, AShr, Add, And, LShr, Mul, Or, Shl, Sub, URem, Xor};
use coro_ir::{IntCond, Intrinsic, Op, Type, Value, Values};
use smallvec::smallvec;

use super::Translator;
use super::intrinsics::LaneCall;
use crate::types::Scalar;

impl Translator<'_, '_> {
    pub(super) fn int_call(&mut self, call: &LaneCall<'_>, args: &[Value]) -> Option<Values> {
        let (name, lane) = (call.name, call.lane);
        // The second operand of these only allows poison.
        if matches!(name, "abs" | "ctlz" | "cttz") {
            return Some(smallvec![self.int_intrinsic(name, lane, &args[..1])?]);
        }
        let args = call.is_uniform().then_some(args)?;
        Some(match (name, args) {
            (_, &[left, right]) if let Some(op) = name.strip_suffix(".with.overflow") => {
                self.with_overflow(op, lane, left, right)?[..].into()
            }
            ("scmp" | "ucmp", &[left, right]) if call.results[0].is_int() => {
                let conds = if name == "scmp" {
                    [IntCond::Sgt, IntCond::Slt]
                } else {
                    [IntCond::Ugt, IntCond::Ult]
                };
                let [above, below] = conds.map(|cond| {
                    let holds = self.int_compare(cond, lane, left, right);
                    self.resize(holds, Type::I1.into(), call.results[0], false)
                });
                smallvec![self.int_binary(Sub, call.results[0], above, below)]
            }
            _ => smallvec![self.int_intrinsic(name, lane, args)?],
        })
    }

    /// One whose operands and result all have the same type.
    pub(super) fn int_intrinsic(
        &mut self,
        name: &str,
        lane: Scalar,
        args: &[Value],
    ) -> Option<Value> {
        let spare = u128::from(lane.ty.bits() - lane.bits);
        Some(match (name, args) {
            ("ctpop", [_]) => self.alike(Intrinsic::Ctpop, args),
            ("ctlz", [_]) => {
                let count = self.alike(Intrinsic::Ctlz, args);
                self.binary_with(Sub, count, spare)
            }
            ("cttz", &[value]) if lane.is_odd() => {
                let stopped = self.binary_with(Or, value, 1 << lane.bits);
                self.alike(Intrinsic::Cttz, &[stopped])
            }
            ("cttz", [_]) => self.alike(Intrinsic::Cttz, args),
            ("bswap" | "bitreverse", [_]) => {
                let reversed = self.alike(Intrinsic::from_word(name)?, args);
                self.binary_with(LShr, reversed, spare)
            }
            ("abs", &[value]) => {
                let zero = self.bits(lane.ty, 0);
                let negated = self.int_binary(Sub, lane, zero, value);
                self.int_intrinsic("smax", lane, &[value, negated])?
            }
            ("umin" | "umax", [_, _]) => self.alike(Intrinsic::from_word(name)?, args),
            ("smin" | "smax", &[left, right]) => {
                let args = [left, right].map(|value| self.spread_sign(value, lane));
                let chosen = self.alike(Intrinsic::from_word(name)?, &args);
                self.wrap(chosen, lane)
            }
            ("fshl" | "fshr", &[high, low, amount]) => {
                self.funnel_shift(name == "fshl", lane, [high, low], amount)
            }
            (_, &[left, right]) => {
                self.saturating(name.strip_suffix(".sat")?, lane, left, right)?
            }
            _ => return None,
        })
    }

    fn funnel_shift(
        &mut self,
        is_left: bool,
        lane: Scalar,
        [high, low]: [Value; 2],
        amount: Value,
    ) -> Value {
        if lane.bits == 1 {
            return if is_left { high } else { low };
        }
        if high == low && !lane.is_odd() {
            let zero = self.bits(lane.ty, 0);
            let amount = if is_left { amount } else { self.binary(Sub, zero, amount) };
            return self.alike(Intrinsic::Rotl, &[high, amount]);
        }
        let width = u128::from(lane.bits);
        let amount = if lane.is_odd() {
            self.binary_with(URem, amount, width)
        } else {
            self.binary_with(And, amount, width - 1)
        };
        let ((near, toward), (far, away)) =
            if is_left { ((high, Shl), (low, LShr)) } else { ((low, LShr), (high, Shl)) };
        // The far half moves in two steps, since one by the whole width would be poison.
        let most = self.bits(lane.ty, width - 1);
        let rest = self.binary(Sub, most, amount);
        let far = self.binary_with(away, far, 1);
        let (near, far) = (self.binary(toward, near, amount), self.binary(away, far, rest));
        let joined = self.binary(Or, near, far);
        self.wrap(joined, lane)
    }

    fn with_overflow(
        &mut self,
        op: &str,
        lane: Scalar,
        left: Value,
        right: Value,
    ) -> Option<[Value; 2]> {
        let intrinsic = Intrinsic::from_word(&format!("{op}.overflow"))?;
        // With the sign at the top, an odd width overflows just when its type does.
        let spare = u128::from(lane.ty.bits() - lane.bits);
        let left = self.binary_with(Shl, left, spare);
        let right = match op {
            "smul" => self.spread_sign(right, lane),
            "umul" => right,
            _ => self.binary_with(Shl, right, spare),
        };
        let [result, overflows] =
            self.emit_pair(Op::Intrinsic(intrinsic), &[left, right], [lane.ty, Type::I1]);
        Some([self.binary_with(LShr, result, spare), overflows])
    }

    fn saturating(&mut self, op: &str, lane: Scalar, left: Value, right: Value) -> Option<Value> {
        let [result, overflows] = match op {
            "sadd" | "ssub" | "uadd" | "usub" => self.with_overflow(op, lane, left, right)?,
            "sshl" | "ushl" => {
                let shifted = self.int_binary(Shl, lane, left, right);
                let back =
                    self.int_binary(if op == "sshl" { AShr } else { LShr }, lane, shifted, right);
                [shifted, self.compare(IntCond::Ne, back, left)]
            }
            _ => return None,
        };
        let bound = match op {
            "usub" => self.bits(lane.ty, 0),
            "uadd" | "ushl" => self.bits(lane.ty, lane.mask()),
            _ => {
                let is_negative = self.binary_with(LShr, left, (lane.bits - 1).into());
                self.binary_with(Add, is_negative, lane.mask() >> 1)
            }
        };
        Some(self.select(overflows, bound, result))
    }

    /// One step of `llvm.vector.reduce.*` on integers.
    pub(super) fn int_reduction(
        &mut self,
        name: &str,
        lane: Scalar,
        left: Value,
        right: Value,
    ) -> Option<Value> {
        match BinaryOp::from_word(name) {
            Some(op @ (Add | Mul | And | Or | Xor)) => Some(self.int_binary(op, lane, left, right)),
            _ => self.int_intrinsic(name, lane, &[left, right]),
        }
    }
}
