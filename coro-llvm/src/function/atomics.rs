//! Read-modify-write atomics, and fences.

use coro_ir::{Access, BinaryOp, Edge, IntCond, Op, Ordering, RmwOp, Type, Value};

use super::{Translator, Typed};
use crate::fault::{Result, shown};
use crate::types::{Kind, Scalar, TypeId};

/// Where an atomic operation works, and how.
#[derive(Clone, Copy)]
struct Cell {
    address: Value,
    ordering: Ordering,
    is_underaligned: bool,
}

impl Translator<'_, '_> {
    pub(super) fn ordering(&mut self) -> Result<Ordering> {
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

    /// Reads `, align N` if it is there, and says whether that is below the size of this type.
    pub(super) fn is_underaligned(&mut self, ty: TypeId) -> Result<bool> {
        Ok(self.cursor.eat_comma_and("align")
            && self.cursor.alignment()? < self.unit.types[ty].size)
    }

    /// Reads `, type value`.
    fn atomic_operand(&mut self) -> Result<(TypeId, Scalar, Value)> {
        self.cursor.expect(b',')?;
        let operand = self.typed()?;
        match self.unit.types[operand.ty].kind {
            Kind::Scalar(scalar) if is_atomic_width(scalar.bits.into()) => {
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
        let cell = Cell { address, ordering, is_underaligned: self.is_underaligned(ty)? };
        let results = self.compare_exchange(cell, expected, replacement);
        Ok(Typed {
            ty: self.unit.types.structure(&[ty, TypeId::of(Type::I1)], self.at)?,
            values: results[..].into(),
        })
    }

    fn compare_exchange(&mut self, cell: Cell, expected: Value, replacement: Value) -> [Value; 2] {
        let args = [cell.address, expected, replacement];
        if cell.is_underaligned {
            return self.generic_compare_exchange(args, cell.ordering);
        }
        self.emit_pair(Op::CmpXchg(cell.ordering), &args, [self.body.ty(expected), Type::I1])
    }

    pub(super) fn atomic_rmw(&mut self) -> Result<Typed> {
        self.cursor.eat_word("volatile");
        let name = shown(self.cursor.word());
        let address = self.typed_as(Type::Ptr)?;
        let (ty, scalar, operand) = self.atomic_operand()?;
        let ordering = self.ordering()?;
        let cell = Cell { address, ordering, is_underaligned: self.is_underaligned(ty)? };
        let old = match rmw_op(&name).filter(|_| !cell.is_underaligned) {
            Some(op) if scalar.is_int() || op == RmwOp::Xchg && scalar.ty == Type::Ptr => {
                self.emit(Op::AtomicRmw(op, ordering), &[address, operand], scalar.ty)
            }
            Some(op) => {
                let bits = self.bits_of(operand, scalar);
                let old =
                    self.emit(Op::AtomicRmw(op, ordering), &[address, bits], self.body.ty(bits));
                self.with_bits(old, scalar)
            }
            None => self.update_loop(&name, cell, scalar, operand)?,
        };
        Ok(Typed { ty, values: [old][..].into() })
    }

    /// A read-modify-write that the IR lacks, by compare-and-swap.
    fn update_loop(
        &mut self,
        name: &str,
        cell: Cell,
        scalar: Scalar,
        operand: Value,
    ) -> Result<Value> {
        let int = Scalar::int(scalar.bits).ty;
        let first = if cell.is_underaligned {
            self.generic_load(int, cell.address, Ordering::Relaxed)
        } else {
            let relaxed = Access { atomic: Some(Ordering::Relaxed), ..Access::default() };
            self.emit(Op::Load(relaxed), &[cell.address], int)
        };
        let retry = self.body.add_block();
        self.body.terminate(self.block, Op::Jump, &[], vec![Edge::new(retry, &[first])], self.loc);
        self.block = retry;
        let old_bits = self.body.add_param(retry, int);
        let old = self.with_bits(old_bits, scalar);
        let new_bits = match rmw_op(name) {
            Some(op) => {
                let bits = self.bits_of(operand, scalar);
                self.updated_bits(op, old_bits, bits)
            }
            None => {
                let new = self.updated(name, scalar, old, operand);
                let new = new.ok_or_else(|| self.unsupported(format!("`atomicrmw {name}`")))?;
                self.bits_of(new, scalar)
            }
        };
        let [seen, is_done] = self.compare_exchange(cell, old_bits, new_bits);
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

    fn updated_bits(&mut self, op: RmwOp, old: Value, operand: Value) -> Value {
        use coro_ir::Intrinsic::{SMax, SMin, UMax, UMin};
        match op {
            RmwOp::Xchg => operand,
            RmwOp::Add => self.binary(BinaryOp::Add, old, operand),
            RmwOp::Sub => self.binary(BinaryOp::Sub, old, operand),
            RmwOp::And => self.binary(BinaryOp::And, old, operand),
            RmwOp::Or => self.binary(BinaryOp::Or, old, operand),
            RmwOp::Xor => self.binary(BinaryOp::Xor, old, operand),
            RmwOp::Nand => {
                let both = self.binary(BinaryOp::And, old, operand);
                self.binary_with(BinaryOp::Xor, both, u128::MAX)
            }
            RmwOp::SMax => self.alike(SMax, &[old, operand]),
            RmwOp::SMin => self.alike(SMin, &[old, operand]),
            RmwOp::UMax => self.alike(UMax, &[old, operand]),
            RmwOp::UMin => self.alike(UMin, &[old, operand]),
        }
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

fn rmw_op(name: &str) -> Option<RmwOp> {
    match name {
        "max" => Some(RmwOp::SMax),
        "min" => Some(RmwOp::SMin),
        other => RmwOp::from_word(other),
    }
}

pub fn is_atomic_width(bits: u64) -> bool {
    (8..=128).contains(&bits) && bits.is_power_of_two()
}
