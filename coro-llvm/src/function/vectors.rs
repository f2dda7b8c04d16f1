//! The operations that work across the lanes of a vector.

use coro_ir::{BinaryOp, Const, IntCond, Intrinsic, Type, Value, Values};

use super::calls::Site;
use super::{Translator, Typed};
use crate::fault::Result;
use crate::types::{Kind, Scalar};

impl<'s> Translator<'_, 's> {
    fn vector(&mut self) -> Result<(Typed, Scalar)> {
        let vector = self.typed()?;
        match self.unit.types[vector.ty].kind {
            Kind::Vector(_, lane) => Ok((vector, lane)),
            _ => Err(self.wrong_type(vector.ty)),
        }
    }

    fn lane_index(&mut self) -> Result<Value> {
        self.cursor.expect(b',')?;
        let index = self.typed()?;
        self.word_from(&index, false)
    }

    /// `if_chosen` if the index is this position, and `otherwise` if not.
    fn if_lane(
        &mut self,
        index: Value,
        position: usize,
        if_chosen: Value,
        otherwise: Value,
    ) -> Value {
        match self.body.as_bits(index) {
            Some(known) if known == position as u128 => if_chosen,
            Some(_) => otherwise,
            None => {
                let is_chosen = self.compare_with(IntCond::Eq, index, position as u128);
                self.select(is_chosen, if_chosen, otherwise)
            }
        }
    }

    pub(super) fn extract_element(&mut self) -> Result<Typed> {
        let (vector, lane) = self.vector()?;
        let index = self.lane_index()?;
        let mut chosen = vector.values[0];
        for (position, &value) in vector.values.iter().enumerate().skip(1) {
            chosen = self.if_lane(index, position, value, chosen);
        }
        Ok(Typed { ty: self.unit.types.of_scalar(lane), values: [chosen][..].into() })
    }

    pub(super) fn insert_element(&mut self) -> Result<Typed> {
        let (mut vector, lane) = self.vector()?;
        self.cursor.expect(b',')?;
        let lane_type = self.unit.types.of_scalar(lane);
        self.unit.expect_type(&mut self.cursor, lane_type)?;
        let inserted = self.operand(lane_type)?.values[0];
        let index = self.lane_index()?;
        for (position, value) in vector.values.iter_mut().enumerate() {
            *value = self.if_lane(index, position, inserted, *value);
        }
        Ok(vector)
    }

    pub(super) fn shuffle_vector(&mut self) -> Result<Typed> {
        let (mut sources, lane) = self.vector()?;
        self.cursor.expect(b',')?;
        self.unit.expect_type(&mut self.cursor, sources.ty)?;
        sources.values.extend(self.operand(sources.ty)?.values);
        self.cursor.expect(b',')?;
        let (mask, _) = self.vector()?;
        let mut values = Values::new();
        for &index in &mask.values {
            values.push(match self.body.as_const(index) {
                Some(Const::Poison | Const::Undef) => self.body.constant(lane.ty, Const::Poison),
                Some(Const::Bits(index)) if index < sources.values.len() as u128 => {
                    sources.values[index as usize]
                }
                _ => return Err(self.fault("a shuffle's mask must be constants that name lanes")),
            });
        }
        Ok(Typed { ty: self.unit.types.with_lane(mask.ty, lane, self.at)?, values })
    }

    /// `name` is what follows `llvm.vector.reduce.`.
    pub(super) fn reduce(&mut self, name: &str, site: &Site<'s>) -> Result<Option<Typed>> {
        let ty = site.result.ty;
        let lane = self.lane(ty, |lane| lane.is_int() || lane.is_float())?;
        let is_fit =
            |arg: &Typed| self.unit.types.lanes(arg.ty).is_some_and(|(_, own)| own == lane);
        let mut values = site.args.iter().flat_map(|arg| arg.values.iter().copied());
        let first = values
            .next()
            .filter(|_| site.args.iter().all(is_fit))
            .ok_or_else(|| self.wrong_arguments())?;
        let total = values.try_fold(first, |total, next| match name {
            _ if lane.is_int() => self.int_reduction(name, lane, total, next),
            "fadd" => Some(self.lane_binary(BinaryOp::FAdd, lane, total, next)),
            "fmul" => Some(self.lane_binary(BinaryOp::FMul, lane, total, next)),
            "fmax" => self.float_intrinsic("maxnum", lane, &[total, next]),
            "fmin" => self.float_intrinsic("minnum", lane, &[total, next]),
            _ => self.float_intrinsic(name.strip_prefix('f')?, lane, &[total, next]),
        });
        Ok(total
            .map(|total| Typed { ty: self.unit.types.of_scalar(lane), values: [total][..].into() }))
    }

    /// `name` is what follows `llvm.masked.`.
    pub(super) fn masked_access(&mut self, name: &str, site: &Site<'s>) -> Result<Option<Typed>> {
        // Before LLVM 22 an alignment stands before the mask.
        let (data, pointers, mask, is_load) = match (name, &site.args[..]) {
            ("load" | "gather", [pointers, .., mask, fallback]) => (fallback, pointers, mask, true),
            ("store" | "scatter", [stored, pointers, .., mask]) => (stored, pointers, mask, false),
            _ => return Ok(None),
        };
        let lane = self.lane(data.ty, |_| true)?;
        if lane.is_odd() || lane.bits < 8 {
            return Ok(None);
        }
        self.lane(pointers.ty, |lane| lane.ty == Type::Ptr)?;
        self.lane(mask.ty, |lane| lane.ty == Type::I1)?;
        let (count, is_contiguous) = (data.values.len(), matches!(name, "load" | "store"));
        if mask.values.len() != count
            || pointers.values.len() != if is_contiguous { 1 } else { count }
        {
            return Err(self.wrong_arguments());
        }
        let mut loaded = Values::new();
        for (index, (&value, &is_set)) in data.values.iter().zip(&mask.values).enumerate() {
            let address = match is_contiguous {
                true => self.offset_by(pointers.values[0], index as i64 * lane.bytes() as i64),
                false => pointers.values[index],
            };
            if is_load {
                loaded.push(self.intrinsic(
                    Intrinsic::MaskedLoad,
                    &[address, is_set, value],
                    lane.ty,
                ));
            } else {
                self.perform(Intrinsic::MaskedStore, &[value, address, is_set]);
            }
        }
        Ok(Some(if is_load { Typed { ty: data.ty, values: loaded } } else { Typed::void() }))
    }
}
