//! Integers of more than 128 bits, which long runs of packed bit-fields and `_BitInt` bring.
//!
//! The work is done on limbs: `i64` values, lowest first, with the last one extended to its full width.

use coro_ir::BinaryOp::{self, AShr, Add, And, LShr, Mul, Or, Shl, Sub, Xor};
use coro_ir::{CastOp, IntCond, Intrinsic, Op, Type, Value, Values};

use super::{Translator, Typed};
use crate::fault::Result;
use crate::types::{Kind, Scalar, TypeId};

impl Translator<'_, '_> {
    pub(super) fn is_wide(&self, ty: TypeId) -> bool {
        matches!(self.unit.types[ty].kind, Kind::Wide { .. })
    }

    fn width(&self, ty: TypeId) -> Option<u32> {
        match self.unit.types[ty].kind {
            Kind::Wide { bits, .. } => Some(bits),
            Kind::Scalar(scalar) if scalar.is_int() => Some(scalar.bits),
            _ => None,
        }
    }

    fn limbs(&mut self, number: &Typed, is_signed: bool) -> Result<Values> {
        let scalars = self.unit.types.scalars(number.ty, self.at)?;
        let mut limbs = number.values.clone();
        let (top, scalar) = (limbs.pop().expect("an integer has a scalar"), scalars[limbs.len()]);
        let whole = Scalar::int(scalar.bits.next_multiple_of(64));
        let top = self.resize(top, scalar, whole, is_signed);
        limbs.extend(self.regroup(&[top], whole, whole.bits as usize / 64, Type::I64.into()));
        Ok(limbs)
    }

    /// The integer that the low bits of at least as many limbs make.
    fn join_limbs(&mut self, limbs: &[Value], ty: TypeId) -> Result<Typed> {
        let scalars = self.unit.types.scalars(ty, self.at)?;
        let (low, top) = limbs.split_at(scalars.len() - 1);
        let mut values = Values::from_slice(low);
        values.extend(self.regroup(top, Type::I64.into(), 1, scalars[low.len()]));
        Ok(Typed { ty, values })
    }

    /// What lies above the last limb.
    fn fill(&mut self, limbs: &[Value], is_signed: bool) -> Value {
        if is_signed {
            self.binary_with(AShr, limbs[limbs.len() - 1], 63)
        } else {
            self.bits(Type::I64, 0)
        }
    }

    pub(super) fn wide_cast(&mut self, op: CastOp, operand: &Typed, ty: TypeId) -> Result<Typed> {
        let vector_bits = |ty| {
            self.unit.types.lanes(ty).map(|(count, lane)| (count, lane, count as u32 * lane.bits))
        };
        match (op, self.width(operand.ty), self.width(ty)) {
            (CastOp::Trunc | CastOp::ZExt | CastOp::SExt, Some(from), Some(to))
                if (from > to) == (op == CastOp::Trunc) =>
            {
                let mut limbs = self.limbs(operand, op == CastOp::SExt)?;
                let fill = self.fill(&limbs, op == CastOp::SExt);
                limbs.resize(to.div_ceil(64) as usize, fill);
                self.join_limbs(&limbs, ty)
            }
            (CastOp::Bitcast, Some(from), None)
                if let Some((count, lane, bits)) = vector_bits(ty)
                    && bits == from =>
            {
                let limbs = self.limbs(operand, false)?;
                Ok(Typed { ty, values: self.regroup(&limbs, Type::I64.into(), count, lane) })
            }
            (CastOp::Bitcast, None, Some(to))
                if let Some((_, lane, bits)) = vector_bits(operand.ty)
                    && bits == to =>
            {
                let limbs =
                    self.regroup(&operand.values, lane, to.div_ceil(64) as usize, Type::I64.into());
                self.join_limbs(&limbs, ty)
            }
            _ => Err(self.unsupported(format!("this `{op}` of an integer of more than 128 bits"))),
        }
    }

    pub(super) fn wide_binary(
        &mut self,
        op: BinaryOp,
        left: &Typed,
        right: &Typed,
    ) -> Result<Typed> {
        let (a, b) = (self.limbs(left, op == AShr)?, self.limbs(right, false)?);
        let limbs = match op {
            And | Or | Xor => a.iter().zip(&b).map(|(&a, &b)| self.binary(op, a, b)).collect(),
            Add | Sub => self.add_limbs(op == Add, &a, &b).0,
            Mul => self.multiply_limbs(&a, &b),
            Shl | LShr | AShr => self.shift_limbs(op, a, b[0]),
            _ => {
                return Err(self.unsupported(format!("`{op}` on an integer of more than 128 bits")));
            }
        };
        self.join_limbs(&limbs, left.ty)
    }

    pub(super) fn wide_compare(
        &mut self,
        cond: IntCond,
        left: &Typed,
        right: &Typed,
    ) -> Result<Typed> {
        let is_signed = cond >= IntCond::Slt;
        let (mut a, mut b) = (self.limbs(left, is_signed)?, self.limbs(right, is_signed)?);
        // The highest limbs that differ decide. Below the top one they are unsigned.
        let top = [&mut a, &mut b].map(|limbs| limbs.pop().expect("a wide integer has limbs"));
        let (difference, borrow) = self.add_limbs(false, &a, &b);
        let any = difference
            .into_iter()
            .reduce(|any, limb| self.binary(Or, any, limb))
            .expect("and more");
        let differs = self.compare_with(IntCond::Ne, any, 0);
        let [is_less, differs] =
            [borrow, differs].map(|flag| self.cast(CastOp::ZExt, flag, Type::I8));
        let is_greater = self.binary(Xor, differs, is_less);
        let (low, high) =
            (self.compare(cond, is_greater, is_less), self.compare(cond, top[0], top[1]));
        let is_tie = self.compare(IntCond::Eq, top[0], top[1]);
        Ok(Typed::scalar(Type::I1, self.select(is_tie, low, high)))
    }

    /// The sum or the difference, and the carry or borrow out of it.
    fn add_limbs(&mut self, adds: bool, left: &[Value], right: &[Value]) -> (Values, Value) {
        let op =
            Op::Intrinsic(if adds { Intrinsic::UAddOverflow } else { Intrinsic::USubOverflow });
        let (mut limbs, mut carry) = (Values::new(), self.bits(Type::I1, 0));
        for (&left, &right) in left.iter().zip(right) {
            let carried = self.cast(CastOp::ZExt, carry, Type::I64);
            let [partial, first] =
                self.emit_pair(op.clone(), &[left, right], [Type::I64, Type::I1]);
            let [limb, second] =
                self.emit_pair(op.clone(), &[partial, carried], [Type::I64, Type::I1]);
            limbs.push(limb);
            carry = self.binary(Or, first, second);
        }
        (limbs, carry)
    }

    fn multiply_limbs(&mut self, left: &[Value], right: &[Value]) -> Values {
        let zero = self.bits(Type::I64, 0);
        let mut product = Values::from_elem(zero, left.len());
        for (position, &factor) in right.iter().enumerate() {
            let mut carry = zero;
            for (limb, &other) in product[position..].iter_mut().zip(left) {
                let [factor, other, earlier, carried] = [factor, other, *limb, carry]
                    .map(|word| self.cast(CastOp::ZExt, word, Type::I128));
                let term = self.binary(Mul, factor, other);
                let sum = [earlier, carried]
                    .into_iter()
                    .fold(term, |sum, more| self.binary(Add, sum, more));
                let halves = self.regroup(&[sum], Type::I128.into(), 2, Type::I64.into());
                (*limb, carry) = (halves[0], halves[1]);
            }
        }
        product
    }

    /// An amount that is not known is taken one bit at a time.
    fn shift_limbs(&mut self, op: BinaryOp, mut limbs: Values, amount: Value) -> Values {
        let width = limbs.len() as u128 * 64;
        if let Some(known) = self.body.as_bits(amount) {
            return self.shift_limbs_by(op, &limbs, known.min(width) as usize);
        }
        for step in (0..).map(|bit| 1 << bit).take_while(|&step| step < width) {
            let shifted = self.shift_limbs_by(op, &limbs, step as usize);
            let bit = self.binary_with(And, amount, step);
            let is_set = self.compare_with(IntCond::Ne, bit, 0);
            limbs = shifted
                .iter()
                .zip(&limbs)
                .map(|(&new, &old)| self.select(is_set, new, old))
                .collect();
        }
        limbs
    }

    fn shift_limbs_by(&mut self, op: BinaryOp, limbs: &[Value], amount: usize) -> Values {
        let fill = self.fill(limbs, op == AShr);
        let amount = if op == Shl { -(amount as isize) } else { amount as isize };
        let (whole, rest) = (amount.div_euclid(64), amount.rem_euclid(64) as u128);
        let source =
            |index: usize| limbs.get(index.wrapping_add_signed(whole)).copied().unwrap_or(fill);
        let shifted = |index| {
            let low = self.binary_with(LShr, source(index), rest);
            if rest == 0 {
                return low;
            }
            let high = self.binary_with(Shl, source(index + 1), 64 - rest);
            self.binary(Or, low, high)
        };
        (0..limbs.len()).map(shifted).collect()
    }
}
