//! Allocas, addresses, loads, stores and atomics.

use coro_ir::{
    Access, BinaryOp, Edge, IntCond, Intrinsic, Op, Ordering, RmwOp, SlotData, Type, Value, Values,
};
use smallvec::SmallVec;

use super::{Translator, Typed};
use crate::attributes::skip_flags;
use crate::constants::Walk;
use crate::cursor::Id;
use crate::fault::{Result, shown};
use crate::limits;
use crate::types::{Kind, Scalar, TypeId};

/// Lanes that lie side by side in memory.
struct Run {
    offset: i32,
    count: usize,
    lane: Scalar,
}

impl Run {
    /// For lanes that do not fill whole bytes, the number of bytes that they are packed into.
    fn packed_bytes(&self) -> Option<usize> {
        (self.count > 1 && !self.lane.bits.is_multiple_of(8))
            .then(|| (self.count * self.lane.bits as usize).div_ceil(8))
    }

    fn access(&self, access: Access, index: usize, bytes: u64) -> Access {
        Access { offset: self.offset + (index as u64 * bytes) as i32, ..access }
    }
}

impl<'s> Translator<'_, 's> {
    pub(super) fn alloca(&mut self, name: Option<Id<'s>>) -> Result<Typed> {
        if self.cursor.eat_word("inalloca") || self.cursor.eat_word("swifterror") {
            return Err(self.unsupported("this kind of `alloca`"));
        }
        let ty = self.ty()?;
        let (size, mut align) = (self.unit.types[ty].size, self.unit.types[ty].align);
        let mut count = None;
        while self.cursor.eat_operand_comma() {
            if self.cursor.eat_word("align") {
                align = self.cursor.alignment()?;
            } else if self.cursor.peek_word() == b"addrspace" {
                return Err(self.unsupported("a pointer into another address space"));
            } else {
                let number = self.typed()?;
                count = Some(self.word_from(&number, false)?);
            }
        }
        // LLVM gives an alloca of a fixed size one place in a frame, wherever it stands.
        let is_static = self.labelled == self.body.entry() || self.header.is_coroutine;
        if is_static && let Some(count) = count.map_or(Some(1), |count| self.body.as_bits(count)) {
            let size = size.saturating_mul(count as u64);
            if size > limits::TYPE_BYTES {
                return Err(self.fault(format!("this alloca is over {} bytes", limits::TYPE_BYTES)));
            }
            let slot = self
                .body
                .slots
                .push(SlotData { name: name.and_then(Id::name), ..SlotData::new(size, align) });
            return Ok(Typed::scalar(Type::Ptr, self.body.slot_address(slot)));
        }
        let bytes = match count {
            Some(count) => self.binary_with(BinaryOp::Mul, count, size.into()),
            None => self.body.int(Type::I64, size),
        };
        let align = self.body.int(Type::I64, align);
        Ok(Typed::scalar(
            Type::Ptr,
            self.intrinsic(Intrinsic::StackAlloc, &[bytes, align], Type::Ptr),
        ))
    }

    /// An integer as an `i64`.
    pub(super) fn word_from(&mut self, number: &Typed, is_signed: bool) -> Result<Value> {
        match self.unit.types[number.ty].kind {
            Kind::Scalar(scalar) if scalar.is_int() => {
                Ok(self.resize(number.values[0], scalar, Type::I64.into(), is_signed))
            }
            _ => Err(self.wrong_type(number.ty)),
        }
    }

    pub(super) fn getelementptr(&mut self) -> Result<Typed> {
        skip_flags(&mut self.cursor)?;
        let mut walk = Walk::new(self.ty()?);
        self.cursor.expect(b',')?;
        self.refuse_vector_address()?;
        let mut address = self.typed_as(Type::Ptr)?;
        let (mut known, mut varying) = (0u64, None);
        while self.cursor.eat_operand_comma() {
            self.refuse_vector_address()?;
            let (at, ty) = (self.cursor.position(), self.ty()?);
            let lane = self.lane(ty, Scalar::is_int)?;
            if self.cursor.peek().is_ascii_digit() && lane.bits <= 64 {
                let index = lane.signed(u128::from(self.cursor.number()?) & lane.mask()) as u64;
                known = known.wrapping_add(self.unit.step_by_constant(&mut walk, index, at)?);
                continue;
            }
            let index = self.operand(ty)?;
            let index = self.word_from(&index, true)?;
            if let Some(index) = self.body.as_bits(index) {
                known =
                    known.wrapping_add(self.unit.step_by_constant(&mut walk, index as u64, at)?);
                continue;
            }
            let bytes = match self.unit.step(&mut walk, at)? {
                1 => index,
                stride => self.binary_with(BinaryOp::Mul, index, stride.into()),
            };
            varying = Some(varying.map_or(bytes, |sum| self.binary(BinaryOp::Add, sum, bytes)));
        }
        if let Some(bytes) = varying {
            address = self.emit(Op::PtrAdd, &[address, bytes], Type::Ptr);
        }
        Ok(Typed::scalar(Type::Ptr, self.offset_by(address, known as i64)))
    }

    fn refuse_vector_address(&self) -> Result<()> {
        match self.cursor.peek() {
            b'<' => Err(self.unsupported("a `getelementptr` on vectors")),
            _ => Ok(()),
        }
    }

    fn ordering(&mut self) -> Result<Ordering> {
        if self.cursor.eat_word("syncscope") {
            self.cursor.skip_parentheses()?;
        }
        let start = self.cursor;
        match self.cursor.word() {
            b"unordered" | b"monotonic" => Ok(Ordering::Relaxed),
            word => Ordering::from_word(&shown(word))
                .ok_or_else(|| start.expected("an atomic ordering")),
        }
    }

    fn skip_alignment(&mut self) -> Result<()> {
        if self.cursor.eat_comma_and("align") { self.cursor.alignment().map(drop) } else { Ok(()) }
    }

    /// Reads `, ptr address` and what follows it in a load or a store.
    fn address_and_access(&mut self, is_atomic: bool, volatile: bool) -> Result<(Value, Access)> {
        self.cursor.expect(b',')?;
        let address = self.typed_as(Type::Ptr)?;
        let atomic = is_atomic.then(|| self.ordering()).transpose()?;
        self.skip_alignment()?;
        Ok((address, Access { offset: 0, volatile, atomic }))
    }

    fn runs(&mut self, ty: TypeId, access: Access) -> Result<SmallVec<[Run; 2]>> {
        let types = &mut self.unit.types;
        let mut runs = SmallVec::new();
        match types[ty].kind {
            Kind::Scalar(lane)
                if lane.bits > 0 && (access.atomic.is_none() || is_atomic_width(lane)) =>
            {
                runs.push(Run { offset: 0, count: 1, lane });
            }
            Kind::Void | Kind::Metadata => return Err(self.wrong_type(ty)),
            _ if access.atomic.is_some() => {
                return Err(self.unsupported("an atomic access of this type"));
            }
            _ if types[ty].size > i32::MAX as u64 => {
                return Err(self.unsupported("a value of this size"));
            }
            _ => {
                if types.scalars(ty, self.at)?.iter().any(|scalar| scalar.bits == 0) {
                    return Err(self.wrong_type(ty));
                }
                types.for_each_part(ty, 0, &mut |offset, part| {
                    runs.extend(types.lanes(part).map(|(count, lane)| Run {
                        offset: offset as i32,
                        count,
                        lane,
                    }));
                });
            }
        }
        Ok(runs)
    }

    pub(super) fn load(&mut self) -> Result<Typed> {
        let (is_atomic, volatile) =
            (self.cursor.eat_word("atomic"), self.cursor.eat_word("volatile"));
        let ty = self.ty()?;
        let (address, access) = self.address_and_access(is_atomic, volatile)?;
        let mut values = Values::new();
        for run in self.runs(ty, access)? {
            let (count, lane) =
                run.packed_bytes().map_or((run.count, run.lane), |count| (count, Type::I8.into()));
            let first = values.len();
            for index in 0..count {
                values.push(self.load_scalar(
                    lane,
                    address,
                    run.access(access, index, lane.bytes()),
                ));
            }
            if lane != run.lane {
                let lanes = self.regroup(&values[first..], lane, run.count, run.lane);
                values.truncate(first);
                values.extend(lanes);
            }
        }
        Ok(Typed { ty, values })
    }

    fn load_scalar(&mut self, scalar: Scalar, address: Value, access: Access) -> Value {
        if access.atomic.is_some() && scalar.ty.is_float() {
            let bits = self.emit(Op::Load(access), &[address], Scalar::int(scalar.bits).ty);
            return self.with_bits(bits, scalar);
        }
        if !scalar.is_odd() {
            return self.emit(Op::Load(access), &[address], scalar.ty);
        }
        let mut gathered = None;
        for (offset, ty) in chunks(scalar) {
            let chunk = self.emit(
                Op::Load(Access { offset: access.offset + offset, ..access }),
                &[address],
                ty,
            );
            let chunk = self.cast(coro_ir::CastOp::ZExt, chunk, scalar.ty);
            let chunk = self.binary_with(BinaryOp::Shl, chunk, offset as u128 * 8);
            gathered = Some(gathered.map_or(chunk, |low| self.binary(BinaryOp::Or, low, chunk)));
        }
        let value = gathered.expect("an integer has a byte");
        if scalar.bits.is_multiple_of(8) { value } else { self.wrap(value, scalar) }
    }

    pub(super) fn store(&mut self) -> Result<Typed> {
        let (is_atomic, volatile) =
            (self.cursor.eat_word("atomic"), self.cursor.eat_word("volatile"));
        let stored = self.typed()?;
        let (address, access) = self.address_and_access(is_atomic, volatile)?;
        let mut rest = &stored.values[..];
        for run in self.runs(stored.ty, access)? {
            let (packed, mut lanes, mut lane);
            ((lanes, rest), lane) = (rest.split_at(run.count), run.lane);
            if let Some(count) = run.packed_bytes() {
                packed = self.regroup(lanes, lane, count, Type::I8.into());
                (lanes, lane) = (&packed, Type::I8.into());
            }
            for (index, &value) in lanes.iter().enumerate() {
                self.store_scalar(lane, value, address, run.access(access, index, lane.bytes()));
            }
        }
        Ok(Typed::void())
    }

    fn store_scalar(&mut self, scalar: Scalar, mut value: Value, address: Value, access: Access) {
        if access.atomic.is_some() && scalar.ty.is_float() {
            value = self.bits_of(value, scalar);
        }
        if !scalar.is_odd() {
            self.body.append(self.block, Op::Store(access), &[value, address], &[], self.loc);
            return;
        }
        for (offset, ty) in chunks(scalar) {
            let chunk = self.binary_with(BinaryOp::LShr, value, offset as u128 * 8);
            let chunk = self.cast(coro_ir::CastOp::Trunc, chunk, ty);
            self.store_scalar(
                ty.into(),
                chunk,
                address,
                Access { offset: access.offset + offset, ..access },
            );
        }
    }

    /// Reads `, type value` for an atomic operation.
    fn atomic_operand(&mut self) -> Result<(TypeId, Scalar, Value)> {
        self.cursor.expect(b',')?;
        let operand = self.typed()?;
        match self.unit.types[operand.ty].kind {
            Kind::Scalar(scalar) if is_atomic_width(scalar) => {
                Ok((operand.ty, scalar, operand.values[0]))
            }
            _ => Err(self.unsupported("an atomic access of this type")),
        }
    }

    pub(super) fn cmpxchg(&mut self) -> Result<Typed> {
        self.cursor.eat_word("weak");
        self.cursor.eat_word("volatile");
        let address = self.typed_as(Type::Ptr)?;
        let (ty, scalar, expected) = self.atomic_operand()?;
        let (replacement_type, _, replacement) = self.atomic_operand()?;
        if ty != replacement_type || scalar.is_float() {
            return Err(self.wrong_type(replacement_type));
        }
        let ordering = match (self.ordering()?, self.ordering()?) {
            (Ordering::Release, Ordering::Acquire) => Ordering::AcqRel,
            (success, failure) => success.max(failure),
        };
        self.skip_alignment()?;
        let results = self.emit_pair(
            Op::CmpXchg(ordering),
            &[address, expected, replacement],
            [scalar.ty, Type::I1],
        );
        Ok(Typed {
            ty: self.unit.types.structure(&[ty, TypeId::of(Type::I1)], self.at)?,
            values: results[..].into(),
        })
    }

    pub(super) fn atomic_rmw(&mut self) -> Result<Typed> {
        self.cursor.eat_word("volatile");
        let name = shown(self.cursor.word());
        let address = self.typed_as(Type::Ptr)?;
        let (ty, scalar, operand) = self.atomic_operand()?;
        let ordering = self.ordering()?;
        self.skip_alignment()?;
        let op = match name.as_str() {
            "max" => Some(RmwOp::SMax),
            "min" => Some(RmwOp::SMin),
            other => RmwOp::from_word(other),
        };
        let old = match op {
            Some(op) if scalar.is_int() || op == RmwOp::Xchg && scalar.ty == Type::Ptr => {
                self.emit(Op::AtomicRmw(op, ordering), &[address, operand], scalar.ty)
            }
            Some(op) => {
                let bits = self.bits_of(operand, scalar);
                let old =
                    self.emit(Op::AtomicRmw(op, ordering), &[address, bits], self.body.ty(bits));
                self.with_bits(old, scalar)
            }
            None => self.update_loop(&name, ordering, address, scalar, operand)?,
        };
        Ok(Typed { ty, values: [old][..].into() })
    }

    /// A read-modify-write that the IR lacks, by compare-and-swap.
    fn update_loop(
        &mut self,
        name: &str,
        ordering: Ordering,
        address: Value,
        scalar: Scalar,
        operand: Value,
    ) -> Result<Value> {
        let int = Scalar::int(scalar.bits).ty;
        let relaxed = Access { atomic: Some(Ordering::Relaxed), ..Access::default() };
        let first = self.emit(Op::Load(relaxed), &[address], int);
        let retry = self.body.add_block();
        self.body.terminate(self.block, Op::Jump, &[], vec![Edge::new(retry, &[first])], self.loc);
        self.block = retry;
        let old_bits = self.body.add_param(retry, int);
        let old = self.with_bits(old_bits, scalar);
        let new = self.updated(name, scalar, old, operand);
        let new = new.ok_or_else(|| self.unsupported(format!("`atomicrmw {name}`")))?;
        let new_bits = self.bits_of(new, scalar);
        let [seen, is_done] =
            self.emit_pair(Op::CmpXchg(ordering), &[address, old_bits, new_bits], [int, Type::I1]);
        self.block = self.body.add_block();
        self.body.terminate(
            retry,
            Op::Branch,
            &[is_done],
            vec![self.block.into(), Edge::new(retry, &[seen])],
            self.loc,
        );
        Ok(old)
    }

    fn updated(&mut self, name: &str, scalar: Scalar, old: Value, operand: Value) -> Option<Value> {
        if scalar.is_float() {
            return match name {
                "fadd" => Some(self.lane_binary(BinaryOp::FAdd, scalar, old, operand)),
                "fsub" => Some(self.lane_binary(BinaryOp::FSub, scalar, old, operand)),
                "fmax" => self.float_intrinsic("maxnum", scalar, &[old, operand]),
                "fmin" => self.float_intrinsic("minnum", scalar, &[old, operand]),
                _ => self.float_intrinsic(name.strip_prefix('f')?, scalar, &[old, operand]),
            };
        }
        let zero = scalar.is_int().then(|| self.bits(scalar.ty, 0))?;
        let (wraps, wrapped, step) = match name {
            "uinc_wrap" => (self.compare(IntCond::Uge, old, operand), zero, BinaryOp::Add),
            "udec_wrap" => {
                let less = self.binary_with(BinaryOp::Sub, old, 1);
                (self.compare(IntCond::Uge, less, operand), operand, BinaryOp::Sub)
            }
            _ => return None,
        };
        let stepped = self.binary_with(step, old, 1);
        Some(self.select(wraps, wrapped, stepped))
    }

    pub(super) fn fence(&mut self) -> Result<Typed> {
        let ordering = self.ordering()?;
        self.body.append(self.block, Op::Fence(ordering), &[], &[], self.loc);
        Ok(Typed::void())
    }
}

fn is_atomic_width(scalar: Scalar) -> bool {
    scalar.bits >= 8 && scalar.bits.is_power_of_two()
}

/// The accesses that cover exactly the bytes of an odd width, each with its offset.
fn chunks(scalar: Scalar) -> impl Iterator<Item = (i32, Type)> {
    let bytes = scalar.bytes();
    let types = [Type::I128, Type::I64, Type::I32, Type::I16, Type::I8].into_iter();
    types
        .filter(move |ty| bytes & ty.bytes() != 0)
        .map(move |ty| ((bytes & !(2 * ty.bytes() - 1)) as i32, ty))
}
