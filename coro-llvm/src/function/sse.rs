//! The SSE2 intrinsics that portable libraries reach for on x86-64. Clang writes most others as plain IR.

use coro_ir::{BinaryOp, FloatCond, IntCond, Intrinsic, Op, Type, Values};

use super::calls::Site;
use super::{Translator, Typed};
use crate::fault::Result;
use crate::types::Scalar;

impl<'s> Translator<'_, 's> {
    /// `name` is what follows `llvm.x86.`. None if the intrinsic is not known.
    pub(super) fn sse_intrinsic(&mut self, name: &str, site: &Site<'s>) -> Result<Option<Typed>> {
        let (Some(op), Some(first)) = (name.split('.').nth(1), site.args.first()) else {
            return Ok(None);
        };
        let Some((count, lane)) = self.unit.types.lanes(first.ty) else { return Ok(None) };
        if !name.starts_with("sse") || lane.is_odd() || lane.bits as usize * count != 128 {
            return Ok(None);
        }
        let (ty, second) =
            (site.result.ty, site.args.get(1).filter(|second| second.ty == first.ty));
        let is_packed = name.ends_with(".ps") || name.ends_with(".pd");
        Ok(Some(match (op, second) {
            ("pmovmskb" | "movmsk", _) => {
                let sign = |&value| {
                    let bits = self.bits_of(value, lane);
                    self.compare_with(IntCond::Slt, bits, 0)
                };
                let signs: Values = first.values.iter().map(sign).collect();
                Typed::scalar(
                    Type::I32,
                    self.regroup(&signs, Type::I1.into(), 1, Type::I32.into())[0],
                )
            }
            ("pslli" | "psrli" | "psrai", _) if lane.is_int() => {
                let amount = self.argument_of(site, 1, Type::I32)?;
                Typed { ty: first.ty, values: self.shift_lanes(op, lane, &first.values, amount) }
            }
            ("min" | "max", Some(second)) if is_packed && lane.ty.is_float() => {
                let cond = if op == "min" { FloatCond::Olt } else { FloatCond::Ogt };
                let values = self.zip(first, second, |this, left, right| {
                    let is_left = this.emit(Op::FCmp(cond), &[left, right], Type::I1);
                    this.select(is_left, left, right)
                });
                Typed { ty: first.ty, values }
            }
            ("packsswb" | "packssdw" | "packuswb", Some(second))
                if lane.is_int() && lane.bits >= 16 =>
            {
                let narrow = Scalar::int(lane.bits / 2);
                if self.unit.types.lanes(ty) != Some((2 * count, narrow)) {
                    return Err(self.wrong_arguments());
                }
                let most = if op == "packuswb" { narrow.mask() } else { narrow.mask() >> 1 };
                let [least, most] = [if op == "packuswb" { 0 } else { !most }, most]
                    .map(|bits| self.bits(lane.ty, bits));
                let clamp = |&value| {
                    let raised = self.alike(Intrinsic::SMax, &[value, least]);
                    let clamped = self.alike(Intrinsic::SMin, &[raised, most]);
                    self.resize(clamped, lane, narrow, false)
                };
                Typed { ty, values: first.values.iter().chain(&second.values).map(clamp).collect() }
            }
            _ => return Ok(None),
        }))
    }

    /// Here a shift by the width or more pushes every bit out.
    fn shift_lanes(
        &mut self,
        op: &str,
        lane: Scalar,
        lanes: &[coro_ir::Value],
        amount: coro_ir::Value,
    ) -> Values {
        let most = self.bits(Type::I32, (lane.bits - 1).into());
        let is_too_far = self.compare(IntCond::Ugt, amount, most);
        let amount = self.select(is_too_far, most, amount);
        let (amount, zero) =
            (self.resize(amount, Type::I32.into(), lane, false), self.bits(lane.ty, 0));
        let shift = |&value| {
            if op == "psrai" {
                return self.binary(BinaryOp::AShr, value, amount);
            }
            let shifted = self.binary(
                if op == "pslli" { BinaryOp::Shl } else { BinaryOp::LShr },
                value,
                amount,
            );
            self.select(is_too_far, zero, shifted)
        };
        lanes.iter().map(shift).collect()
    }
}
