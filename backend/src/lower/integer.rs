//! Integer arithmetic. An `i1` is a byte that holds 0 or 1.

use coro_ir::{BinaryOp, IntCond, Intrinsic, Type};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};

use super::{Lowered, Lowering};
use crate::abi::machine_type;
use crate::insts::negation;

impl Lowering<'_> {
    pub(super) fn int_binary(
        &mut self,
        op: BinaryOp,
        ty: Type,
        a: ir::Value,
        mut b: ir::Value,
    ) -> Lowered<ir::Value> {
        use BinaryOp::*;
        if ty == Type::I128 && op.is_division() {
            let name = match op {
                UDiv => "__udivti3",
                SDiv => "__divti3",
                URem => "__umodti3",
                _ => "__modti3",
            };
            return self.call_library(name, &[(ty, a), (ty, b)], ty);
        }
        if ty == Type::I128 && matches!(op, Shl | LShr | AShr) {
            b = self.ins().ireduce(types::I64, b);
        }
        let ins = self.ins();
        let result = match op {
            Add => ins.iadd(a, b),
            Sub => ins.isub(a, b),
            Mul => ins.imul(a, b),
            UDiv => ins.udiv(a, b),
            SDiv => ins.sdiv(a, b),
            URem => ins.urem(a, b),
            SRem => ins.srem(a, b),
            And => return Ok(ins.band(a, b)),
            Or => return Ok(ins.bor(a, b)),
            Xor => return Ok(ins.bxor(a, b)),
            Shl => ins.ishl(a, b),
            LShr => ins.ushr(a, b),
            AShr => ins.sshr(a, b),
            FAdd | FSub | FMul | FDiv | FRem => unreachable!("`{op}` takes floats"),
        };
        Ok(self.wrap(ty, result))
    }

    /// Drops what arithmetic on a byte has left above an `i1`.
    pub(super) fn wrap(&mut self, ty: Type, value: ir::Value) -> ir::Value {
        if ty == Type::I1 { self.ins().band_imm_u(value, 1) } else { value }
    }

    pub(super) fn not(&mut self, condition: ir::Value) -> ir::Value {
        negation(&mut self.cursor, condition)
    }

    pub(super) fn int_compare(
        &mut self,
        cond: IntCond,
        ty: Type,
        a: ir::Value,
        b: ir::Value,
    ) -> ir::Value {
        let code = match cond {
            IntCond::Eq => IntCC::Equal,
            IntCond::Ne => IntCC::NotEqual,
            IntCond::Ult => IntCC::UnsignedLessThan,
            IntCond::Ule => IntCC::UnsignedLessThanOrEqual,
            IntCond::Ugt => IntCC::UnsignedGreaterThan,
            IntCond::Uge => IntCC::UnsignedGreaterThanOrEqual,
            IntCond::Slt => IntCC::SignedLessThan,
            IntCond::Sle => IntCC::SignedLessThanOrEqual,
            IntCond::Sgt => IntCC::SignedGreaterThan,
            IntCond::Sge => IntCC::SignedGreaterThanOrEqual,
        };
        // A signed `i1` is 0 or -1, which reverses its order.
        let is_reversed = ty == Type::I1 && code.unsigned() != code;
        let (a, b) = if is_reversed { (b, a) } else { (a, b) };
        self.ins().icmp(code, a, b)
    }

    pub(super) fn resize_int(
        &mut self,
        mut value: ir::Value,
        from: Type,
        to: Type,
        signed: bool,
    ) -> ir::Value {
        if from == to {
            return value;
        }
        if from == Type::I1 && signed {
            value = self.ins().ineg(value);
        }
        let (held, wanted) = (machine_type(from), machine_type(to));
        let resized = match wanted.bits().cmp(&held.bits()) {
            std::cmp::Ordering::Less => self.ins().ireduce(wanted, value),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater if signed => self.ins().sextend(wanted, value),
            std::cmp::Ordering::Greater => self.ins().uextend(wanted, value),
        };
        self.wrap(to, resized)
    }

    pub(super) fn count_or_permute_bits(
        &mut self,
        intrinsic: Intrinsic,
        ty: Type,
        value: ir::Value,
    ) -> ir::Value {
        match (intrinsic, ty) {
            (Intrinsic::Ctlz | Intrinsic::Cttz, Type::I1) => self.not(value),
            (_, Type::I1) | (Intrinsic::Bswap, Type::I8) => value,
            (Intrinsic::Ctlz, _) => self.ins().clz(value),
            (Intrinsic::Cttz, _) => self.ins().ctz(value),
            (Intrinsic::Ctpop, _) => self.ins().popcnt(value),
            (Intrinsic::Bswap, _) => self.ins().bswap(value),
            _ => self.ins().bitrev(value),
        }
    }

    pub(super) fn rotate_left(&mut self, ty: Type, value: ir::Value, by: ir::Value) -> ir::Value {
        if ty == Type::I1 { value } else { self.ins().rotl(value, by) }
    }

    /// `a` if it stands in this relation to `b`, and otherwise `b`.
    pub(super) fn pick(
        &mut self,
        cond: IntCond,
        ty: Type,
        a: ir::Value,
        b: ir::Value,
    ) -> ir::Value {
        let holds = self.int_compare(cond, ty, a, b);
        self.select(ty, holds, [a, b])
    }

    /// Cranelift's optimiser would make some selects of `i128` into a minimum or a maximum that it cannot lower.
    pub(super) fn select(
        &mut self,
        ty: Type,
        condition: ir::Value,
        [a, b]: [ir::Value; 2],
    ) -> ir::Value {
        if machine_type(ty) != types::I128 {
            return self.ins().select(condition, a, b);
        }
        let (a, b) = (self.ins().isplit(a), self.ins().isplit(b));
        let (low, high) =
            (self.ins().select(condition, a.0, b.0), self.ins().select(condition, a.1, b.1));
        self.ins().iconcat(low, high)
    }

    /// The wrapped result of `add`, `sub` or `mul`, and whether it overflowed.
    pub(super) fn with_overflow(
        &mut self,
        op: BinaryOp,
        signed: bool,
        ty: Type,
        [a, b]: [ir::Value; 2],
    ) -> Lowered<(ir::Value, ir::Value)> {
        Ok(match (op, signed) {
            _ if ty == Type::I1 => {
                let [a, b] = [a, b].map(|value| self.resize_int(value, ty, Type::I8, signed));
                let exact = self.int_binary(op, Type::I8, a, b)?;
                let wrapped = self.wrap(ty, exact);
                let back = self.resize_int(wrapped, ty, Type::I8, signed);
                (wrapped, self.ins().icmp(IntCC::NotEqual, exact, back))
            }
            (BinaryOp::Add, true) => self.ins().sadd_overflow(a, b),
            (BinaryOp::Add, false) => self.ins().uadd_overflow(a, b),
            (BinaryOp::Sub, true) => self.ins().ssub_overflow(a, b),
            (BinaryOp::Sub, false) => self.ins().usub_overflow(a, b),
            _ if ty == Type::I128 => self.multiply_wide(signed, a, b),
            (_, true) => self.ins().smul_overflow(a, b),
            (_, false) => self.ins().umul_overflow(a, b),
        })
    }

    /// The product fits if the upper half of all its 256 bits only extends the lower.
    fn multiply_wide(
        &mut self,
        signed: bool,
        a: ir::Value,
        b: ir::Value,
    ) -> (ir::Value, ir::Value) {
        let [[a0, a1], [b0, b1]] = [a, b].map(|value| self.widened_halves(value));
        let [lowest, first, second, mut upper] =
            [(a0, b0), (a0, b1), (a1, b0), (a1, b1)].map(|(x, y)| self.ins().imul(x, y));
        let mut carry = self.widened_halves(lowest)[1];
        for middle in [first, second] {
            let [low, high] = self.widened_halves(middle);
            carry = self.ins().iadd(carry, low);
            upper = self.ins().iadd(upper, high);
        }
        let carry = self.widened_halves(carry)[1];
        upper = self.ins().iadd(upper, carry);
        let product = self.ins().imul(a, b);
        let mut extension = self.constant(Type::I128, 0);
        if signed {
            let top_bit = self.word(127);
            for (factor, other) in [(a, b), (b, a)] {
                let sign = self.ins().sshr(factor, top_bit);
                let excess = self.ins().band(sign, other);
                upper = self.ins().isub(upper, excess);
            }
            extension = self.ins().sshr(product, top_bit);
        }
        (product, self.ins().icmp(IntCC::NotEqual, upper, extension))
    }

    fn widened_halves(&mut self, value: ir::Value) -> [ir::Value; 2] {
        let (low, high) = self.ins().isplit(value);
        [low, high].map(|half| self.ins().uextend(types::I128, half))
    }
}
