//! Short ways to append the IR's instructions, and arithmetic on integers of any width.

use coro_ir::{BinaryOp, CastOp, Const, IntCond, Intrinsic, Op, Type, Value};

use super::Translator;
use crate::types::Scalar;

impl Translator<'_, '_> {
    #[inline]
    pub(super) fn emit(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        let inst = self.body.append(self.block, op, args, &[ty], self.loc);
        self.body.result(inst)
    }

    pub(super) fn emit_pair(&mut self, op: Op, args: &[Value], types: [Type; 2]) -> [Value; 2] {
        let inst = self.body.append(self.block, op, args, &types, self.loc);
        [0, 1].map(|index| self.body[inst].results[index])
    }

    pub(super) fn intrinsic(&mut self, intrinsic: Intrinsic, args: &[Value], ty: Type) -> Value {
        self.emit(Op::Intrinsic(intrinsic), args, ty)
    }

    /// An intrinsic whose result has the type of its first operand.
    pub(super) fn alike(&mut self, intrinsic: Intrinsic, args: &[Value]) -> Value {
        self.intrinsic(intrinsic, args, self.body.ty(args[0]))
    }

    /// An intrinsic that has no result.
    pub(super) fn perform(&mut self, intrinsic: Intrinsic, args: &[Value]) -> coro_ir::Inst {
        self.body.append(self.block, Op::Intrinsic(intrinsic), args, &[], self.loc)
    }

    pub(super) fn bits(&mut self, ty: Type, bits: u128) -> Value {
        self.body.constant(ty, Const::Bits(bits))
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.emit(Op::Binary(op), &[left, right], self.body.ty(left))
    }

    pub(super) fn binary_with(&mut self, op: BinaryOp, left: Value, right: u128) -> Value {
        if right == 0
            && matches!(op, BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr | BinaryOp::Sub)
        {
            return left;
        }
        let right = self.bits(self.body.ty(left), right);
        self.binary(op, left, right)
    }

    pub(super) fn compare(&mut self, cond: IntCond, left: Value, right: Value) -> Value {
        self.emit(Op::ICmp(cond), &[left, right], Type::I1)
    }

    pub(super) fn compare_with(&mut self, cond: IntCond, left: Value, right: u128) -> Value {
        let right = self.bits(self.body.ty(left), right);
        self.compare(cond, left, right)
    }

    pub(super) fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit(Op::Select, &[condition, if_true, if_false], self.body.ty(if_true))
    }

    pub(super) fn cast(&mut self, op: CastOp, value: Value, to: Type) -> Value {
        let from = self.body.ty(value);
        match (op, self.body.as_bits(value)) {
            _ if from == to => value,
            (CastOp::SExt, Some(bits)) => self.body.int(to, from.signed(bits)),
            (CastOp::ZExt | CastOp::Trunc | CastOp::Bitcast, Some(bits)) => self.bits(to, bits),
            _ => self.emit(Op::Cast(op), &[value], to),
        }
    }

    pub(super) fn offset_by(&mut self, address: Value, bytes: i64) -> Value {
        let moved = match self.body.as_const(address) {
            _ if bytes == 0 => return address,
            Some(Const::Slot(slot, offset)) => Const::Slot(slot, offset.wrapping_add(bytes)),
            Some(Const::Symbol(symbol, offset)) => {
                Const::Symbol(symbol, offset.wrapping_add(bytes))
            }
            Some(Const::Bits(bits)) => Const::Bits(bits.wrapping_add(bytes as u128)),
            _ => {
                let bytes = self.body.int(Type::I64, bytes);
                return self.emit(Op::PtrAdd, &[address, bytes], Type::Ptr);
            }
        };
        self.body.constant(Type::Ptr, moved)
    }

    /// Clears the spare bits of an odd width.
    pub(super) fn wrap(&mut self, value: Value, scalar: Scalar) -> Value {
        if scalar.is_odd() { self.binary_with(BinaryOp::And, value, scalar.mask()) } else { value }
    }

    /// Copies the sign of an odd width into its spare bits.
    pub(super) fn spread_sign(&mut self, value: Value, scalar: Scalar) -> Value {
        let spare = (scalar.ty.bits() - scalar.bits).into();
        let raised = self.binary_with(BinaryOp::Shl, value, spare);
        self.binary_with(BinaryOp::AShr, raised, spare)
    }

    /// Truncates or extends an integer.
    pub(super) fn resize(
        &mut self,
        value: Value,
        from: Scalar,
        to: Scalar,
        is_signed: bool,
    ) -> Value {
        let (op, value) = match (to.bits > from.bits, is_signed) {
            _ if from.bits == to.bits => return value,
            (true, false) => return self.cast(CastOp::ZExt, value, to.ty),
            (true, true) => (CastOp::SExt, self.spread_sign(value, from)),
            (false, _) => (CastOp::Trunc, value),
        };
        let value = self.cast(op, value, to.ty);
        self.wrap(value, to)
    }

    pub(super) fn int_binary(
        &mut self,
        op: BinaryOp,
        scalar: Scalar,
        mut left: Value,
        mut right: Value,
    ) -> Value {
        use BinaryOp::*;
        if matches!(op, SDiv | SRem | AShr) {
            left = self.spread_sign(left, scalar);
        }
        if matches!(op, SDiv | SRem) {
            right = self.spread_sign(right, scalar);
        }
        let result = self.binary(op, left, right);
        if matches!(op, And | Or | Xor | LShr | UDiv | URem) {
            result
        } else {
            self.wrap(result, scalar)
        }
    }

    pub(super) fn int_compare(
        &mut self,
        cond: IntCond,
        scalar: Scalar,
        left: Value,
        right: Value,
    ) -> Value {
        let is_signed = matches!(cond, IntCond::Slt | IntCond::Sle | IntCond::Sgt | IntCond::Sge);
        let [left, right] = [left, right]
            .map(|value| if is_signed { self.spread_sign(value, scalar) } else { value });
        self.compare(cond, left, right)
    }
}
