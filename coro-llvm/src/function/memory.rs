//! Allocas, addresses, loads and stores.

use coro_ir::{Access, BinaryOp, Intrinsic, Op, Ordering, SlotData, Type, Value, Values};
use smallvec::SmallVec;

use super::atomics::is_atomic_width;
use super::{Translator, Typed};
use crate::attributes::skip_flags;
use crate::constants::Walk;
use crate::cursor::Id;
use crate::fault::Result;
use crate::limits;
use crate::types::{Kind, Scalar, TypeId};

/// What a load or a store says of its memory.
#[derive(Clone, Copy)]
struct Place {
    address: Value,
    access: Access,
    is_underaligned: bool,
}

/// Lanes that lie side by side in memory.
struct Run {
    offset: i32,
    count: usize,
    lane: Scalar,
}

impl Run {
    /// The scalars in which the lanes are loaded and stored, and their number.
    fn units(&self, is_volatile: bool) -> (usize, Scalar) {
        let bytes = (self.count * self.lane.bits as usize).div_ceil(8);
        let unit = match self.count {
            1 => return (1, self.lane),
            // A volatile access is split no further than the processor needs. An `f128` is a vector register.
            _ if is_volatile && bytes.is_multiple_of(16) => Type::F128.into(),
            _ if is_volatile => Scalar::int(8 << bytes.trailing_zeros()),
            _ if self.lane.bits.is_multiple_of(8) => self.lane,
            _ => Type::I8.into(),
        };
        (bytes / unit.bytes() as usize, unit)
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
        let class = self.class_named_at(self.cursor);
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
            let name = name.and_then(Id::name);
            let slot = self.body.slots.push(SlotData { name, class, ..SlotData::new(size, align) });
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

    /// Reads `, ptr address` and what follows it in a load or a store.
    fn place(&mut self, ty: TypeId, is_atomic: bool, volatile: bool) -> Result<Place> {
        self.cursor.expect(b',')?;
        let address = self.typed_as(Type::Ptr)?;
        let atomic = is_atomic.then(|| self.ordering()).transpose()?;
        let access = Access { volatile, atomic, ..Access::default() };
        Ok(Place { address, access, is_underaligned: self.is_underaligned(ty)? })
    }

    /// The lanes of a value that is accessed atomically, and the one scalar that holds them all.
    fn atomic_unit(&self, ty: TypeId) -> Result<(usize, Scalar, Scalar)> {
        let bits = |(count, lane): (usize, Scalar)| count as u64 * u64::from(lane.bits);
        match self.unit.types.lanes(ty).filter(|&lanes| is_atomic_width(bits(lanes))) {
            Some((1, lane)) if lane.ty == Type::Ptr => Ok((1, lane, lane)),
            Some((count, lane)) => Ok((count, lane, Scalar::int(count as u32 * lane.bits))),
            None if matches!(ty, TypeId::VOID | TypeId::METADATA) => Err(self.wrong_type(ty)),
            None => Err(self.unsupported("an atomic access of this type")),
        }
    }

    fn atomic_load(&mut self, ty: TypeId, place: Place, ordering: Ordering) -> Result<Typed> {
        let (count, lane, unit) = self.atomic_unit(ty)?;
        let whole = match place.is_underaligned {
            true => self.generic_load(unit.ty, place.address, ordering),
            false => self.emit(Op::Load(place.access), &[place.address], unit.ty),
        };
        Ok(Typed { ty, values: self.regroup(&[whole], unit, count, lane) })
    }

    fn atomic_store(&mut self, stored: &Typed, place: Place, ordering: Ordering) -> Result<()> {
        let (_, lane, unit) = self.atomic_unit(stored.ty)?;
        let whole = self.regroup(&stored.values, lane, 1, unit)[0];
        match place.is_underaligned {
            true => self.generic_store(whole, place.address, ordering),
            false => self.store_scalar(unit, whole, place.address, place.access),
        }
        Ok(())
    }

    fn runs(&mut self, ty: TypeId) -> Result<SmallVec<[Run; 2]>> {
        let types = &mut self.unit.types;
        let mut runs = SmallVec::new();
        match types[ty].kind {
            Kind::Scalar(lane) if lane.bits > 0 => runs.push(Run { offset: 0, count: 1, lane }),
            Kind::Void | Kind::Metadata => return Err(self.wrong_type(ty)),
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
        let place @ Place { address, access, .. } = self.place(ty, is_atomic, volatile)?;
        if let Some(ordering) = access.atomic {
            return self.atomic_load(ty, place, ordering);
        }
        let mut values = Values::new();
        for run in self.runs(ty)? {
            let (count, lane) = run.units(volatile);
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
        let place @ Place { address, access, .. } = self.place(stored.ty, is_atomic, volatile)?;
        if let Some(ordering) = access.atomic {
            return self.atomic_store(&stored, place, ordering).map(|()| Typed::void());
        }
        self.store_value(&stored, address, access).map(|()| Typed::void())
    }

    /// A store that is not atomic.
    pub(super) fn store_value(
        &mut self,
        stored: &Typed,
        address: Value,
        access: Access,
    ) -> Result<()> {
        let mut rest = &stored.values[..];
        for run in self.runs(stored.ty)? {
            let (count, lane) = run.units(access.volatile);
            let units = self.regroup(&rest[..run.count], run.lane, count, lane);
            rest = &rest[run.count..];
            for (index, &value) in units.iter().enumerate() {
                self.store_scalar(lane, value, address, run.access(access, index, lane.bytes()));
            }
        }
        Ok(())
    }

    fn store_scalar(&mut self, scalar: Scalar, value: Value, address: Value, access: Access) {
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
}

/// The accesses that cover exactly the bytes of an odd width, each with its offset.
fn chunks(scalar: Scalar) -> impl Iterator<Item = (i32, Type)> {
    let bytes = scalar.bytes();
    let types = [Type::I128, Type::I64, Type::I32, Type::I16, Type::I8].into_iter();
    types
        .filter(move |ty| bytes & ty.bytes() != 0)
        .map(move |ty| ((bytes & !(2 * ty.bytes() - 1)) as i32, ty))
}
