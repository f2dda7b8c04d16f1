//! Constant folding and peephole rewrites: each looks at one instruction, its operands and their definitions.
//!
//! A rewrite may make a result more defined, as when `x - x` gives 0 for a poison `x`, but never less. Each step drops an
//! operation, puts a constant second or replaces a division, so the steps on one instruction end.

use coro_ir::{
    BinaryOp, Body, CastOp, Const, Guarantees, Inst, IntCond, Intrinsic, Linkage, Module, Op,
    Symbol, Type, Value,
};

use crate::analysis::alias::{Address, Base};
use crate::analysis::operands::frame_in;
use crate::analysis::{evaluate, library, span};

enum Folded {
    To(Value),
    /// The instruction was changed in place, and may fold further.
    Changed,
}
use Folded::{Changed, To};

/// How far the rules look through the definitions of operands. It keeps the time for each instruction constant.
const MAX_DEPTH: u32 = 4;
/// A longer string is not measured, which keeps the time for each call constant.
const MAX_FOLDED_STRING: i64 = 256;
/// Adding less than this to the address of an object cannot wrap round to null.
const MAX_NON_WRAPPING_OFFSET: u128 = 1 << 32;

/// Simplifies an instruction in place, or gives the value that its only result is equal to.
pub(crate) fn fold(module: &Module, body: &mut Body, inst: Inst) -> Option<Value> {
    let mut folder = Folder { module, body, inst };
    loop {
        if let To(value) = folder.step()? {
            return Some(value);
        }
    }
}

pub(crate) fn is_non_null(module: &Module, body: &Body, mut value: Value) -> bool {
    for _ in 0..MAX_DEPTH {
        let Some(data) = body.defining_inst(value) else {
            return match body.as_const(value) {
                Some(Const::Bits(bits)) => bits != 0,
                Some(Const::Symbol(symbol, _)) => {
                    module[symbol].linkage != Linkage::Weak || module[symbol].is_defined()
                }
                Some(Const::Slot(..)) => true,
                _ => false,
            };
        };
        match &data.op {
            Op::Intrinsic(Intrinsic::CoroBegin | Intrinsic::CoroFrame | Intrinsic::CoroNoop) => {
                return true;
            }
            Op::Call(call) => {
                return matches!(call.signature.results[..], [only] if only.attributes.guarantees.contains(Guarantees::NON_NULL));
            }
            Op::PtrAdd
                if body
                    .as_bits(data.args[1])
                    .is_some_and(|bits| bits < MAX_NON_WRAPPING_OFFSET) =>
            {
                value = data.args[0]
            }
            _ => return false,
        }
    }
    false
}

/// The outcome of a comparison, where the operands settle it.
pub(crate) fn decide(
    module: &Module,
    body: &Body,
    cond: IntCond,
    a: Value,
    b: Value,
) -> Option<bool> {
    let ty = body.ty(a);
    if let (Some(a), Some(b)) = (body.as_bits(a), body.as_bits(b)) {
        return Some(evaluate::compare(cond, ty, a, b));
    }
    if a == b {
        return Some(evaluate::compare(cond, ty, 0, 0));
    }
    if ty != Type::Ptr {
        return span::decide(body, cond, a, body.as_bits(b)?);
    }
    let is_equality = matches!(cond, IntCond::Eq | IntCond::Ne);
    let (left, right) = (Address::of(body, a, 0), Address::of(body, b, 0));
    if left.base == right.base && (is_equality || !matches!(left.base, Base::Value(_))) {
        return Some(evaluate::compare_offsets(cond, left.offset, right.offset));
    }
    let is_null = |value| body.as_bits(value) == Some(0);
    let differ = (is_null(a) && is_non_null(module, body, b))
        || (is_null(b) && is_non_null(module, body, a))
        || are_different_frames(module, body, left, right);
    (is_equality && differ).then_some(cond == IntCond::Ne)
}

/// Whether one address is the frame in a slot, and the other is another slot's frame or a symbol.
///
/// Slots with disjoint lifetimes may share an address. So may frames on the heap, so no program can rely on either outcome there.
fn are_different_frames(module: &Module, body: &Body, a: Address, b: Address) -> bool {
    let is_frame = |address: Address| matches!(address.base, Base::Slot(slot) if frame_in(module, body, slot).is_some());
    let is_object = |address: Address| {
        address.offset == 0 && (is_frame(address) || matches!(address.base, Base::Symbol(_)))
    };
    a.base != b.base && is_object(a) && is_object(b) && (is_frame(a) || is_frame(b))
}

/// The split coroutine whose frame this is known to be.
pub(crate) fn coroutine_of(
    module: &Module,
    body: &Body,
    handle: Value,
) -> Option<(Symbol, coro_ir::FrameInfo)> {
    let coroutine = match body.as_slot(handle) {
        Some((slot, offset)) => body[slot].frame.filter(|_| offset == 0)?.coroutine,
        None => body.as_symbol(
            body.defining_inst(handle).filter(|data| data.is(Intrinsic::CoroFrame))?.args[1],
        )?,
    };
    Some((coroutine, module.function(coroutine)?.frame?))
}

struct Folder<'a> {
    module: &'a Module,
    body: &'a mut Body,
    inst: Inst,
}

impl Folder<'_> {
    fn arg(&self, position: usize) -> Value {
        self.body[self.inst].args[position]
    }

    fn ty(&self) -> Type {
        self.body.ty(self.body.result(self.inst))
    }

    fn bits(&mut self, bits: u128) -> Option<Folded> {
        Some(To(self.body.constant(self.ty(), Const::Bits(bits))))
    }

    fn rewrite_to(&mut self, op: Op, args: &[Value]) -> Option<Folded> {
        let data = &mut self.body[self.inst];
        (data.op, data.args) = (op, args.into());
        Some(Changed)
    }

    fn with_constant(&mut self, op: Op, value: Value, bits: u128) -> Option<Folded> {
        let constant = self.body.constant(self.body.ty(value), Const::Bits(bits));
        self.rewrite_to(op, &[value, constant])
    }

    fn as_cast(&self, value: Value) -> Option<(CastOp, Value)> {
        let data = self.body.defining_inst(value)?;
        if let Op::Cast(op) = data.op { Some((op, data.args[0])) } else { None }
    }

    /// Whether all the value's bits come from a `freeze`. Those of an `i128` from an `f80` do not.
    fn is_frozen(&self, value: Value) -> bool {
        let source = match self.as_cast(value) {
            Some((CastOp::Bitcast, it))
                if self.body.ty(it).bits() == self.body.ty(value).bits() =>
            {
                it
            }
            _ => value,
        };
        self.body.defining_inst(source).is_some_and(|data| data.is(Intrinsic::Freeze))
    }

    /// The operands of an operation of this kind whose second operand is constant.
    fn as_constant_op(&self, value: Value, op: Op) -> Option<(Value, u128)> {
        let data = self.body.defining_inst(value).filter(|data| data.op == op)?;
        Some((data.args[0], self.body.as_bits(data.args[1])?))
    }

    fn step(&mut self) -> Option<Folded> {
        match self.body[self.inst].op {
            Op::Binary(op) if !op.is_float() => self.binary(op),
            Op::Binary(BinaryOp::FDiv) => self.multiply_by_reciprocal(),
            Op::ICmp(cond) => self.compare(cond),
            Op::Cast(op) => self.cast(op),
            Op::Select => self.select(),
            Op::PtrAdd => self.pointer_add(),
            Op::Load(_) => self.absorb_offset(0).or_else(|| self.constant_load()),
            Op::Store(_) => self.absorb_offset(1),
            Op::Intrinsic(intrinsic) => self.intrinsic(intrinsic),
            Op::Call(_) => self.string_length(),
            _ => None,
        }
    }

    fn binary(&mut self, op: BinaryOp) -> Option<Folded> {
        use BinaryOp::*;
        let (a, b, ty) = (self.arg(0), self.arg(1), self.ty());
        let is_commutative = matches!(op, Add | Mul | And | Or | Xor);
        let constant = match (self.body.as_bits(a), self.body.as_bits(b)) {
            (Some(a), Some(b)) => return self.bits(evaluate::binary(op, ty, a, b)?),
            (Some(_), None) if is_commutative => return self.rewrite_to(Op::Binary(op), &[b, a]),
            (_, Some(constant)) => constant,
            _ if a == b && matches!(op, And | Or) => return Some(To(a)),
            _ if a == b && matches!(op, Sub | Xor) => return self.bits(0),
            _ if op == Sub => return self.pointer_difference(a, b),
            _ => return None,
        };
        match (op, constant) {
            (Add | Sub | Or | Xor | Shl | LShr | AShr, 0) | (Mul | UDiv | SDiv, 1) => {
                return Some(To(a));
            }
            (Mul | And, 0) | (URem | SRem, 1) => return self.bits(0),
            (Or, _) if constant == ty.mask() => return Some(To(b)),
            (Sub, _) => return self.with_constant(Op::Binary(Add), a, constant.wrapping_neg()),
            (And, _) if self.maybe_ones(a, MAX_DEPTH) & !constant == 0 => return Some(To(a)),
            (And | LShr, _) if self.maybe_ones(self.body.result(self.inst), MAX_DEPTH) == 0 => {
                return self.bits(0);
            }
            _ => {}
        }
        if let Some((inner, other)) =
            self.as_constant_op(a, Op::Binary(op)).filter(|_| is_commutative)
        {
            return self.with_constant(
                Op::Binary(op),
                inner,
                evaluate::binary(op, ty, other, constant)?,
            );
        }
        match op {
            Xor if ty == Type::I1 => {
                let data = self.body.defining_inst(a)?;
                let (&Op::ICmp(cond), args) = (&data.op, data.args.clone()) else { return None };
                self.rewrite_to(Op::ICmp(evaluate::inverse(cond)), &args)
            }
            And => self.narrow_operand(constant),
            LShr => {
                let kept = evaluate::binary(Shl, ty, ty.mask(), constant)?;
                let shifted =
                    self.as_constant_op(a, Op::Binary(Shl)).filter(|&(_, by)| by == constant);
                match shifted.filter(|&(inner, _)| {
                    self.maybe_ones(inner, MAX_DEPTH) <= ty.mask() >> constant
                }) {
                    Some((inner, _)) => Some(To(inner)),
                    None => self.narrow_operand(kept),
                }
            }
            _ => None,
        }
    }

    /// The reciprocal of a power of two is exact, so the product rounds as the quotient does.
    fn multiply_by_reciprocal(&mut self) -> Option<Folded> {
        let (fraction_bits, bias) = match self.ty() {
            Type::F32 => (f32::MANTISSA_DIGITS - 1, f32::MAX_EXP as u128 - 1),
            Type::F64 => (f64::MANTISSA_DIGITS - 1, f64::MAX_EXP as u128 - 1),
            _ => return None,
        };
        let divisor = self.body.as_bits(self.arg(1))?;
        let exponent = divisor >> fraction_bits;
        // Both have to be normal numbers, and the sign bit clear.
        if divisor.trailing_zeros() < fraction_bits || !(1..2 * bias).contains(&exponent) {
            return None;
        }
        let reciprocal = (2 * bias - exponent) << fraction_bits;
        self.with_constant(Op::Binary(BinaryOp::FMul), self.arg(0), reciprocal)
    }

    fn pointer_difference(&mut self, a: Value, b: Value) -> Option<Folded> {
        let address = |value| match self.as_cast(value)? {
            (CastOp::PtrToInt, pointer) => Some(Address::of(self.body, pointer, 0)),
            _ => None,
        };
        let (a, b) = address(a).zip(address(b)).filter(|(a, b)| a.base == b.base)?;
        self.bits(a.offset.wrapping_sub(b.offset) as u128)
    }

    /// The bits of an integer that are not known to be zero.
    fn maybe_ones(&self, value: Value, depth: u32) -> u128 {
        let ty = self.body.ty(value);
        let Some(data) = self.body.defining_inst(value).filter(|_| depth > 0) else {
            return self.body.as_bits(value).unwrap_or(ty.mask());
        };
        let of = |position: usize| self.maybe_ones(data.args[position], depth - 1);
        match data.op {
            Op::Cast(CastOp::ZExt | CastOp::Trunc) => of(0) & ty.mask(),
            Op::Binary(BinaryOp::And) => of(0) & of(1),
            Op::Binary(BinaryOp::Or | BinaryOp::Xor) => of(0) | of(1),
            Op::Binary(op @ (BinaryOp::Shl | BinaryOp::LShr)) => self
                .body
                .as_bits(data.args[1])
                .and_then(|by| evaluate::binary(op, ty, of(0), by))
                .unwrap_or(ty.mask()),
            _ => ty.mask(),
        }
    }

    /// Demanded bits: bypasses an `and` or `or` in the first operand that changes none of the `used` bits.
    fn narrow_operand(&mut self, used: u128) -> Option<Folded> {
        let data = self.body.defining_inst(self.arg(0))?;
        let is_idle = |value| self.maybe_ones(value, MAX_DEPTH) & used == 0;
        self.body[self.inst].args[0] = match data.op {
            Op::Binary(BinaryOp::Or) if is_idle(data.args[0]) => data.args[1],
            Op::Binary(BinaryOp::Or) if is_idle(data.args[1]) => data.args[0],
            Op::Binary(BinaryOp::And) if self.body.as_bits(data.args[1])? & used == used => {
                data.args[0]
            }
            _ => return None,
        };
        Some(Changed)
    }

    fn compare(&mut self, cond: IntCond) -> Option<Folded> {
        let (a, b) = (self.arg(0), self.arg(1));
        if let Some(outcome) = decide(self.module, self.body, cond, a, b) {
            return self.bits(outcome.into());
        }
        if self.body.as_const(a).is_some() && self.body.as_const(b).is_none() {
            return self.rewrite_to(Op::ICmp(evaluate::mirror(cond)), &[b, a]);
        }
        let constant = self.body.as_bits(b)?;
        if let Some(select) = self.body.defining_inst(a).filter(|data| data.op == Op::Select) {
            let condition = select.args[0];
            let arm =
                |position: usize| decide(self.module, self.body, cond, select.args[position], b);
            return match (arm(1)?, arm(2)?) {
                (true, false) => Some(To(condition)),
                (false, true) => self.with_constant(Op::Binary(BinaryOp::Xor), condition, 1),
                (both, _) => self.bits(both.into()),
            };
        }
        if !matches!(cond, IntCond::Eq | IntCond::Ne) {
            return None;
        }
        if self.body.ty(a) == Type::I1 {
            return self.with_constant(
                Op::Binary(BinaryOp::Xor),
                a,
                u128::from((cond == IntCond::Eq) != (constant == 1)),
            );
        }
        match self.as_cast(a)? {
            (CastOp::ZExt, inner) if constant > self.body.ty(inner).mask() => {
                self.bits((cond == IntCond::Ne).into())
            }
            (CastOp::ZExt | CastOp::PtrToInt | CastOp::IntToPtr, inner) => {
                self.with_constant(Op::ICmp(cond), inner, constant)
            }
            _ => None,
        }
    }

    fn cast(&mut self, op: CastOp) -> Option<Folded> {
        use CastOp::*;
        let (value, to) = (self.arg(0), self.ty());
        match self.body.as_const(value) {
            Some(Const::Bits(bits)) => {
                return self.bits(evaluate::cast(op, self.body.ty(value), to, bits)?);
            }
            Some(Const::Undef) if matches!(op, Trunc | PtrToInt | IntToPtr | Bitcast) => {
                return Some(To(self.body.constant(to, Const::Undef)));
            }
            _ => {}
        }
        let Some((inner_op, inner)) = self.as_cast(value) else {
            return if op == Trunc { self.narrow_operand(to.mask()) } else { None };
        };
        let from = self.body.ty(inner);
        match (inner_op, op) {
            (ZExt | SExt, Trunc) | (PtrToInt, IntToPtr) | (IntToPtr, PtrToInt) if from == to => {
                Some(To(inner))
            }
            (Bitcast, Bitcast) if from == to && self.body.ty(value).bits() >= to.bits() => {
                Some(To(inner))
            }
            (ZExt | SExt | Trunc, Trunc) if from.bits() > to.bits() => {
                self.rewrite_to(Op::Cast(Trunc), &[inner])
            }
            (ZExt | SExt, Trunc | SExt) | (ZExt, ZExt) => {
                self.rewrite_to(Op::Cast(inner_op), &[inner])
            }
            (Trunc, ZExt)
                if from == to
                    && self.maybe_ones(inner, MAX_DEPTH) <= self.body.ty(value).mask() =>
            {
                Some(To(inner))
            }
            _ => None,
        }
    }

    fn select(&mut self) -> Option<Folded> {
        let (condition, a, b) = (self.arg(0), self.arg(1), self.arg(2));
        if let Some(bits) = self.body.as_bits(condition) {
            return Some(To(if bits != 0 { a } else { b }));
        }
        match (self.body.as_bits(a), self.body.as_bits(b)) {
            _ if a == b => Some(To(a)),
            (Some(1), Some(0)) if self.ty() == Type::I1 => Some(To(condition)),
            (Some(0), Some(1)) if self.ty() == Type::I1 => {
                self.with_constant(Op::Binary(BinaryOp::Xor), condition, 1)
            }
            _ => None,
        }
    }

    fn pointer_add(&mut self) -> Option<Folded> {
        let (pointer, bytes) = (self.arg(0), self.body.as_bits(self.arg(1))? as i64);
        let constant = match self.body.as_const(pointer) {
            _ if bytes == 0 => return Some(To(pointer)),
            Some(Const::Slot(slot, offset)) => Const::Slot(slot, offset.wrapping_add(bytes)),
            Some(Const::Symbol(symbol, offset)) => {
                Const::Symbol(symbol, offset.wrapping_add(bytes))
            }
            Some(Const::Bits(bits)) => Const::Bits(bits.wrapping_add(bytes as u128)),
            _ => {
                let (inner, offset) = self.as_constant_op(pointer, Op::PtrAdd)?;
                let total = self.body.int(Type::I64, bytes.wrapping_add(offset as i64));
                return self.rewrite_to(Op::PtrAdd, &[inner, total]);
            }
        };
        Some(To(self.body.constant(Type::Ptr, constant)))
    }

    fn absorb_offset(&mut self, position: usize) -> Option<Folded> {
        let data = self.body.defining_inst(self.arg(position))?;
        let (inner, bytes) = match data.op {
            Op::PtrAdd => {
                (data.args[0], i32::try_from(self.body.as_bits(data.args[1])? as i64).ok()?)
            }
            Op::Intrinsic(Intrinsic::CoroFrame) => (data.args[0], 0),
            _ => return None,
        };
        let data = &mut self.body[self.inst];
        let (Op::Load(access) | Op::Store(access)) = &mut data.op else { return None };
        access.offset = access.offset.checked_add(bytes)?;
        data.args[position] = inner;
        Some(Changed)
    }

    fn constant_load(&mut self) -> Option<Folded> {
        let Op::Load(access) = self.body[self.inst].op else { return None };
        let Const::Symbol(symbol, offset) =
            self.body.as_const(self.arg(0)).filter(|_| !access.volatile)?
        else {
            return None;
        };
        let constant = evaluate::constant_load(
            self.module,
            symbol,
            offset.checked_add(access.offset.into())?,
            self.ty(),
        )?;
        Some(To(self.body.constant(self.ty(), constant)))
    }

    /// `strlen` of a literal. Folding it decides whether `std::string`'s constructor allocates.
    fn string_length(&mut self) -> Option<Folded> {
        let (data, module) = (&self.body[self.inst], self.module);
        let (&[_, text], &[length], []) = (&data.args[..], &data.results[..], &data.edges[..])
        else {
            return None;
        };
        let Const::Symbol(symbol, start) = self.body.as_const(text)? else { return None };
        if !library::is_strlen(module, self.body.direct_callee(self.inst)?)
            || self.body.ty(length) != Type::I64
        {
            return None;
        }
        let byte = |at| evaluate::constant_load(module, symbol, start.checked_add(at)?, Type::I8);
        let mut bytes = (0..MAX_FOLDED_STRING).map_while(byte);
        self.bits(bytes.position(|byte| byte == Const::ZERO)? as u128)
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic) -> Option<Folded> {
        match intrinsic {
            Intrinsic::CoroSubfnAddr => {
                let (_, frame) = coroutine_of(self.module, self.body, self.arg(0))?;
                let function =
                    if self.body.as_bits(self.arg(1))? == 0 { frame.resume } else { frame.destroy };
                Some(To(self.body.symbol_address(function)))
            }
            Intrinsic::CoroFrame => {
                let (known, _) = coroutine_of(self.module, self.body, self.arg(0))?;
                (self.body.as_symbol(self.arg(1)) == Some(known)).then(|| To(self.arg(0)))
            }
            Intrinsic::Freeze if self.is_frozen(self.arg(0)) => Some(To(self.arg(0))),
            Intrinsic::Freeze => self.bits(self.body.as_bits(self.arg(0))?),
            Intrinsic::Ctlz => {
                let unused = u128::BITS - self.ty().bits();
                self.bits((self.body.as_bits(self.arg(0))?.leading_zeros() - unused).into())
            }
            Intrinsic::SMin | Intrinsic::SMax | Intrinsic::UMin | Intrinsic::UMax => {
                let cond = match intrinsic {
                    Intrinsic::SMin => IntCond::Slt,
                    Intrinsic::SMax => IntCond::Sgt,
                    Intrinsic::UMin => IntCond::Ult,
                    _ => IntCond::Ugt,
                };
                let is_first = decide(self.module, self.body, cond, self.arg(0), self.arg(1))?;
                Some(To(self.arg(usize::from(!is_first))))
            }
            _ => None,
        }
    }
}
