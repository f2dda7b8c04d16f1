//! Dispatches on the opcode, and translates arithmetic, comparisons and aggregates.

use coro_ir::{BinaryOp, CastOp, FloatCond, IntCond, Intrinsic, Op, Type, Value, Values};

use super::calls::CallForm;
use super::{Translator, Typed};
use crate::attributes::skip_flags;
use crate::cursor::Id;
use crate::fault::{Fault, Result, shown};
use crate::types::{Kind, Scalar, TypeId};

impl<'s> Translator<'_, 's> {
    pub(super) fn instruction(&mut self, name: Option<Id<'s>>) -> Result<Typed> {
        let start = self.cursor;
        let opcode = self.cursor.word();
        if self.has_tail_call && opcode != b"ret" {
            return Err(start.expected("`ret` after a `musttail` call"));
        }
        match opcode {
            b"load" => self.load(),
            b"store" => self.store(),
            b"alloca" => self.alloca(name),
            b"getelementptr" => self.getelementptr(),
            b"call" => self.call(CallForm::Plain),
            b"invoke" => self.call(CallForm::Invoke),
            b"tail" | b"notail" | b"musttail" => {
                self.cursor.expect_word("call")?;
                self.call(if opcode == b"musttail" { CallForm::MustTail } else { CallForm::Plain })
            }
            b"br" => self.branch().map(|()| Typed::void()),
            b"ret" => self.ret().map(|()| Typed::void()),
            b"switch" => self.switch().map(|()| Typed::void()),
            b"indirectbr" => self.indirect_branch().map(|()| Typed::void()),
            b"resume" => self.resume().map(|()| Typed::void()),
            b"unreachable" => {
                self.end(Op::Unreachable, &[]);
                Ok(Typed::void())
            }
            b"landingpad" => self.landing_pad(),
            b"atomicrmw" => self.atomic_rmw(),
            b"cmpxchg" => self.cmpxchg(),
            b"fence" => self.fence(),
            b"extractvalue" => self.extract_value(),
            b"insertvalue" => self.insert_value(),
            b"extractelement" => self.extract_element(),
            b"insertelement" => self.insert_element(),
            b"shufflevector" => self.shuffle_vector(),
            b"catchswitch" | b"catchpad" | b"cleanuppad" | b"catchret" | b"cleanupret" => {
                Err(self.unsupported(format!("Windows exception handling (`{}`)", shown(opcode))))
            }
            b"callbr" => Err(self.unsupported("inline assembly that jumps (`callbr`)")),
            b"va_arg" => Err(self.unsupported("the `va_arg` instruction")),
            _ => {
                let is_exact = opcode == b"sdiv" && self.cursor.peek_word() == b"exact";
                skip_flags(&mut self.cursor)?;
                let word = str::from_utf8(opcode).unwrap_or_default();
                match word {
                    "icmp" => self.icmp(),
                    "fcmp" => self.fcmp(),
                    "phi" => self.phi(),
                    "select" => self.select_instruction(),
                    "fneg" => self.fneg(),
                    "freeze" => self.freeze(),
                    "ptrtoaddr" => self.cast_instruction(CastOp::PtrToInt),
                    "addrspacecast" => {
                        Err(self.unsupported("a pointer into another address space"))
                    }
                    _ if let Some(op) = BinaryOp::from_word(word) => {
                        self.binary_instruction(op, is_exact)
                    }
                    _ if let Some(op) = CastOp::from_word(word) => self.cast_instruction(op),
                    _ => Err(start.expected("an instruction")),
                }
            }
        }
    }

    /// The lane of a scalar or a vector, which must be of the kind that `fits`.
    pub(super) fn lane(&self, ty: TypeId, fits: impl Fn(Scalar) -> bool) -> Result<Scalar> {
        let lane = self.unit.types.lanes(ty).map(|(_, lane)| lane).filter(|&lane| fits(lane));
        lane.ok_or_else(|| self.wrong_type(ty))
    }

    pub(super) fn wrong_type(&self, ty: TypeId) -> Box<Fault> {
        if self.is_wide(ty) {
            return self.unsupported("this use of an integer of more than 128 bits");
        }
        self.fault(format!("this instruction does not work on `{}`", self.unit.types.describe(ty)))
    }

    /// Reads `type a, b`.
    fn operand_pair(&mut self) -> Result<(Typed, Typed)> {
        let left = self.typed()?;
        self.cursor.expect(b',')?;
        let right = self.operand(left.ty)?;
        Ok((left, right))
    }

    pub(super) fn zip(
        &mut self,
        left: &Typed,
        right: &Typed,
        mut lane: impl FnMut(&mut Self, Value, Value) -> Value,
    ) -> Values {
        left.values
            .iter()
            .zip(&right.values)
            .map(|(&left, &right)| lane(self, left, right))
            .collect()
    }

    fn binary_instruction(&mut self, op: BinaryOp, is_exact_division: bool) -> Result<Typed> {
        let (left, right) = self.operand_pair()?;
        if self.is_wide(left.ty) {
            return self.wide_binary(op, &left, &right);
        }
        let lane =
            self.lane(left.ty, |lane| if op.is_float() { lane.is_float() } else { lane.is_int() })?;
        let values = self.zip(&left, &right, |this, left, right| {
            let quotient = is_exact_division.then(|| this.divide_exactly(lane, left, right));
            quotient.flatten().unwrap_or_else(|| this.lane_binary(op, lane, left, right))
        });
        Ok(Typed { ty: left.ty, values })
    }

    /// Clang divides each difference of pointers by the element's size. With no remainder, a shift undoes the
    /// even part of a divisor, and multiplying by its inverse the odd part.
    fn divide_exactly(&mut self, lane: Scalar, left: Value, right: Value) -> Option<Value> {
        let divisor =
            self.body.as_bits(right).filter(|&bits| lane == Scalar::int(64) && bits as i64 > 0)?
                as u64;
        let odd = divisor >> divisor.trailing_zeros();
        // Each of Newton's steps doubles the number of bits that are right, from three.
        let inverse = (0..5)
            .fold(odd, |near, _| near.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(near))));
        let [shift, inverse] = [divisor.trailing_zeros().into(), inverse]
            .map(|number: u64| self.body.int(Type::I64, number));
        let shifted = self.binary(BinaryOp::AShr, left, shift);
        Some(if odd == 1 { shifted } else { self.binary(BinaryOp::Mul, shifted, inverse) })
    }

    pub(super) fn lane_binary(
        &mut self,
        op: BinaryOp,
        lane: Scalar,
        left: Value,
        right: Value,
    ) -> Value {
        if !op.is_float() {
            return self.int_binary(op, lane, left, right);
        }
        let [left, right] = [left, right].map(|value| self.widen_float(value, lane));
        let result = self.binary(op, left, right);
        self.narrow_float(result, lane)
    }

    fn icmp(&mut self) -> Result<Typed> {
        let start = self.cursor;
        let cond = str::from_utf8(self.cursor.word()).ok().and_then(IntCond::from_word);
        let cond = cond.ok_or_else(|| start.expected("a condition"))?;
        let (left, right) = self.operand_pair()?;
        if self.is_wide(left.ty) {
            return self.wide_compare(cond, &left, &right);
        }
        let lane = self.lane(left.ty, |lane| lane.is_int() || lane.ty == Type::Ptr)?;
        let values =
            self.zip(&left, &right, |this, left, right| this.int_compare(cond, lane, left, right));
        Ok(Typed { ty: self.unit.types.with_lane(left.ty, Type::I1.into(), self.at)?, values })
    }

    fn fcmp(&mut self) -> Result<Typed> {
        let start = self.cursor;
        let word = str::from_utf8(self.cursor.word()).unwrap_or_default();
        let cond = FloatCond::from_word(word);
        if cond.is_none() && !matches!(word, "true" | "false") {
            return Err(start.expected("a condition"));
        }
        let (left, right) = self.operand_pair()?;
        let lane = self.lane(left.ty, Scalar::is_float)?;
        // Clang may fuse or reorder the arithmetic before it, and so round otherwise than we would.
        if self.unit.is_for_editing {
            let ty = self.unit.types.with_lane(left.ty, Type::I1.into(), self.at)?;
            return self.chosen_by_clang(ty);
        }
        let values = self.zip(&left, &right, |this, left, right| match cond {
            Some(cond) => {
                let operands = [left, right].map(|value| this.widen_float(value, lane));
                this.emit(Op::FCmp(cond), &operands, Type::I1)
            }
            None => this.body.int(Type::I1, word == "true"),
        });
        Ok(Typed { ty: self.unit.types.with_lane(left.ty, Type::I1.into(), self.at)?, values })
    }

    fn fneg(&mut self) -> Result<Typed> {
        let mut operand = self.typed()?;
        let lane = self.lane(operand.ty, Scalar::is_float)?;
        for value in &mut operand.values {
            *value = match lane.short {
                Some(_) => self.binary_with(BinaryOp::Xor, *value, lane.sign_bit()),
                None => self.alike(Intrinsic::FNeg, &[*value]),
            };
        }
        Ok(operand)
    }

    fn freeze(&mut self) -> Result<Typed> {
        let mut operand = self.typed()?;
        let scalars = self.unit.types.scalars(operand.ty, self.at)?;
        for (value, &scalar) in operand.values.iter_mut().zip(scalars.iter()) {
            let frozen = self.alike(Intrinsic::Freeze, &[*value]);
            *value = self.wrap(frozen, scalar);
        }
        Ok(operand)
    }

    fn select_instruction(&mut self) -> Result<Typed> {
        let condition = self.typed()?;
        self.lane(condition.ty, |lane| lane.ty == Type::I1)?;
        self.cursor.expect(b',')?;
        let if_true = self.typed()?;
        self.cursor.expect(b',')?;
        self.unit.expect_type(&mut self.cursor, if_true.ty)?;
        let if_false = self.operand(if_true.ty)?;
        if ![1, if_true.values.len()].contains(&condition.values.len()) {
            return Err(self.fault("the condition and the values have different numbers of lanes"));
        }
        let mut index = 0;
        let values = self.zip(&if_true, &if_false, |this, if_true, if_false| {
            index += 1;
            this.select(condition.values[(index - 1) % condition.values.len()], if_true, if_false)
        });
        Ok(Typed { ty: if_true.ty, values })
    }

    /// Reads the indices of `extractvalue` or `insertvalue`, and gives the member's type and its scalars.
    fn member_path(&mut self, mut ty: TypeId) -> Result<(TypeId, std::ops::Range<usize>)> {
        let mut first = 0;
        self.cursor.expect(b',')?;
        loop {
            let (start, index) = (self.cursor, self.cursor.number()?);
            let is_vector = matches!(self.unit.types[ty].kind, Kind::Vector(..));
            let member = self.unit.types.member(ty, index).filter(|_| !is_vector);
            let (member, place) =
                member.ok_or_else(|| start.fault("the value has no such member"))?;
            (ty, first) = (member, first + place.first_scalar as usize);
            if !self.cursor.eat_operand_comma() {
                return Ok((ty, first..first + self.unit.types[ty].scalar_count as usize));
            }
        }
    }

    fn extract_value(&mut self) -> Result<Typed> {
        let aggregate = self.typed()?;
        let (ty, scalars) = self.member_path(aggregate.ty)?;
        Ok(Typed { ty, values: aggregate.values[scalars].into() })
    }

    fn insert_value(&mut self) -> Result<Typed> {
        let mut aggregate = self.typed()?;
        self.cursor.expect(b',')?;
        let member = self.typed()?;
        let (ty, scalars) = self.member_path(aggregate.ty)?;
        if ty != member.ty {
            return Err(self.fault("the inserted value does not have the member's type"));
        }
        aggregate.values[scalars].copy_from_slice(&member.values);
        Ok(aggregate)
    }
}
