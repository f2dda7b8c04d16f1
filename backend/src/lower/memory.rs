//! Loads, stores, atomics and block copies.

use coro_ir::{Access, Const, InstData, Ordering, RmwOp, Type, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AtomicRmwOp, InstBuilder, MemFlagsData, types};
use smallvec::SmallVec;

use super::float::bits_type;
use super::{Lowered, Lowering};
use crate::abi::machine_type;
use crate::insts::PLAIN;
use crate::program::Referent;

/// A base and an offset from it.
pub(super) type Address = (ir::Value, i32);

/// An access that may trap is made even if its result is unused.
const KEPT: MemFlagsData = MemFlagsData::new();
/// Longer copies and fills call the C library.
const MOST_BYTES_INLINE: u64 = 128;
/// The largest constant offset that is folded into an access. Cranelift's offsets have 32 bits, and a copy in
/// several pieces adds each piece's offset to it.
const MAX_FOLDED_OFFSET: i64 = 1 << 30;
/// Wider atomic operations call libatomic.
const MOST_NATIVE_ATOMIC_BITS: u32 = 64;
/// `__ATOMIC_SEQ_CST`.
const SEQ_CST: u128 = 5;

impl Lowering<'_> {
    /// All constant addresses in one object get the same base, so that Cranelift sees which are equal.
    pub(super) fn address(&mut self, pointer: Value, offset: i32) -> Address {
        let (base, extra) = match self.body.as_const(pointer) {
            Some(Const::Slot(slot, extra)) => (self.slot_address(slot, 0), extra),
            Some(Const::Symbol(symbol, extra)) => (self.symbol_address(symbol), extra),
            _ => (self.value(pointer), 0),
        };
        match extra.wrapping_add(offset.into()) {
            total if total.unsigned_abs() < MAX_FOLDED_OFFSET as u64 => (base, total as i32),
            total => (self.add_offset(base, total), 0),
        }
    }

    fn pointer(&mut self, (base, offset): Address) -> ir::Value {
        self.add_offset(base, offset.into())
    }

    pub(super) fn load(&mut self, ty: Type, address: Address) -> ir::Value {
        self.load_with(PLAIN, ty, address)
    }

    fn load_with(&mut self, flags: MemFlagsData, ty: Type, (base, offset): Address) -> ir::Value {
        if ty != Type::F80 {
            return self.ins().load(machine_type(ty), flags, base, offset);
        }
        let low = self.ins().load(types::I64, flags, base, offset);
        let high = self.ins().uload16(types::I64, flags, base, offset + 8);
        self.ins().iconcat(low, high)
    }

    pub(super) fn store(&mut self, ty: Type, value: ir::Value, address: Address) {
        self.store_with(PLAIN, ty, value, address);
    }

    fn store_with(
        &mut self,
        flags: MemFlagsData,
        ty: Type,
        value: ir::Value,
        (base, offset): Address,
    ) {
        if ty != Type::F80 {
            self.ins().store(flags, value, base, offset);
            return;
        }
        let (low, high) = self.ins().isplit(value);
        let high = self.ins().ireduce(types::I16, high);
        self.ins().store(flags, low, base, offset);
        self.ins().store(flags, high, base, offset + 8);
    }

    /// Stores every bit of a Cranelift value.
    pub(super) fn store_raw(&mut self, value: ir::Value, (base, offset): Address) {
        self.ins().store(PLAIN, value, base, offset);
    }

    /// No access is moved, merged or forwarded across this. It makes no code. Cranelift's own atomics need
    /// it too: it drops an atomic store of the value that it has just seen there.
    pub(super) fn barrier(&mut self) {
        self.ins().sequence_point();
    }

    pub(super) fn fence(&mut self, ordering: Ordering) {
        if self.is_free(ordering) {
            self.barrier();
        } else {
            self.ins().fence();
        }
    }

    /// Whether plain loads and stores already have this ordering on the processor. They are then cheaper than
    /// Cranelift's atomics, which are all sequentially consistent.
    fn is_free(&self, ordering: Ordering) -> bool {
        ordering == Ordering::Relaxed
            || self.machine.is_strongly_ordered && ordering != Ordering::SeqCst
    }

    pub(super) fn lower_load(&mut self, data: &InstData, access: Access) -> Lowered<ir::Value> {
        let ty = self.body.ty(data.results[0]);
        let address = self.address(data.args[0], access.offset);
        if access.is_plain() {
            let flags = self.flags(access);
            return Ok(self.load_with(flags, ty, address));
        }
        self.barrier();
        let value = match access.atomic {
            Some(ordering) if ty.bits() > MOST_NATIVE_ATOMIC_BITS || !self.is_free(ordering) => {
                let pointer = self.pointer(address);
                let bits = match ty.bits() {
                    ..=64 => self.ins().atomic_load(machine_type(bits_type(ty)), KEPT, pointer),
                    _ => self.wide_atomic("__atomic_load_16", pointer, None)?,
                };
                self.float_from_bits(ty, bits)
            }
            _ => self.load_with(KEPT, ty, address),
        };
        self.barrier();
        Ok(value)
    }

    pub(super) fn lower_store(&mut self, data: &InstData, access: Access) -> Lowered {
        let (ty, value) = (self.body.ty(data.args[0]), self.value(data.args[0]));
        let address = self.address(data.args[1], access.offset);
        if access.is_plain() {
            let flags = self.flags(access);
            self.store_with(flags, ty, value, address);
            return Ok(());
        }
        self.barrier();
        match access.atomic {
            Some(ordering) if ty.bits() > MOST_NATIVE_ATOMIC_BITS || !self.is_free(ordering) => {
                let ((_, bits), pointer) = (self.float_to_bits(ty, value), self.pointer(address));
                match ty.bits() {
                    ..=64 => _ = self.ins().atomic_store(KEPT, bits, pointer),
                    _ => _ = self.wide_atomic("__atomic_store_16", pointer, Some(bits))?,
                }
            }
            _ => self.store(ty, value, address),
        }
        self.barrier();
        Ok(())
    }

    /// Only libatomic knows whether this processor has 16-byte atomics.
    fn wide_atomic(
        &mut self,
        name: &'static str,
        pointer: ir::Value,
        operand: Option<ir::Value>,
    ) -> Lowered<ir::Value> {
        let mut arguments = vec![(Type::Ptr, pointer)];
        arguments.extend(operand.map(|operand| (Type::I128, operand)));
        arguments.push((Type::I32, self.constant(Type::I32, SEQ_CST)));
        self.call_library(name, &arguments, Type::I128)
    }

    pub(super) fn lower_atomic_rmw(&mut self, data: &InstData, op: RmwOp) -> Lowered<ir::Value> {
        let (ty, [pointer, value]) = (self.body.ty(data.args[1]), self.operands(data));
        let (native, wide) = match op {
            RmwOp::Xchg => (AtomicRmwOp::Xchg, Some("__atomic_exchange_16")),
            RmwOp::Add => (AtomicRmwOp::Add, Some("__atomic_fetch_add_16")),
            RmwOp::Sub => (AtomicRmwOp::Sub, Some("__atomic_fetch_sub_16")),
            RmwOp::And => (AtomicRmwOp::And, Some("__atomic_fetch_and_16")),
            RmwOp::Nand => (AtomicRmwOp::Nand, Some("__atomic_fetch_nand_16")),
            RmwOp::Or => (AtomicRmwOp::Or, Some("__atomic_fetch_or_16")),
            RmwOp::Xor => (AtomicRmwOp::Xor, Some("__atomic_fetch_xor_16")),
            RmwOp::SMax => (AtomicRmwOp::Smax, None),
            RmwOp::SMin => (AtomicRmwOp::Smin, None),
            RmwOp::UMax => (AtomicRmwOp::Umax, None),
            RmwOp::UMin => (AtomicRmwOp::Umin, None),
        };
        let keeps_a_bit = matches!(op, RmwOp::Xchg | RmwOp::And | RmwOp::Or | RmwOp::Xor);
        match (ty, wide) {
            (Type::I128, Some(name)) => self.wide_atomic(name, pointer, Some(value)),
            _ if ty == Type::I128 || ty == Type::I1 && !keeps_a_bit => {
                Err(self.error(format!("an atomic `{op}` of `{ty}` is not supported")))
            }
            _ => Ok(self.ins().atomic_rmw(machine_type(ty), KEPT, native, pointer, value)),
        }
    }

    pub(super) fn lower_compare_exchange(&mut self, data: &InstData) -> Lowered {
        let (ty, [pointer, expected, new]) = (self.body.ty(data.args[1]), self.operands(data));
        let [(_, expected), (_, new)] = [expected, new].map(|it| self.float_to_bits(ty, it));
        let old = if ty.bits() > MOST_NATIVE_ATOMIC_BITS {
            let (found, order) = (self.scratch(16, 16)?, self.constant(Type::I32, SEQ_CST));
            self.store_raw(expected, (found, 0));
            let order = (Type::I32, order);
            let arguments =
                [(Type::Ptr, pointer), (Type::Ptr, found), (Type::I128, new), order, order];
            self.call_routine(Referent::Library("__atomic_compare_exchange_16"), &arguments, &[])?;
            self.load(Type::I128, (found, 0))
        } else {
            self.ins().atomic_cas(KEPT, pointer, expected, new)
        };
        let replaced = self.ins().icmp(IntCC::Equal, old, expected);
        let old = self.float_from_bits(ty, old);
        self.define(&data.results, &[old, replaced]);
        Ok(())
    }

    /// `function` is `memcpy` or `memmove`.
    pub(super) fn lower_copy(&mut self, data: &InstData, function: &'static str) -> Lowered {
        if let Some(length) = self.body.as_bits(data.args[2]) {
            let (to, from) = (self.address(data.args[0], 0), self.address(data.args[1], 0));
            return self.copy_bytes(to, from, length as u64, function);
        }
        let operands = self.operands(data);
        self.call_memory_function(function, Type::Ptr, operands)
    }

    pub(super) fn copy_bytes(
        &mut self,
        to: Address,
        from: Address,
        length: u64,
        function: &'static str,
    ) -> Lowered {
        if length > MOST_BYTES_INLINE {
            let operands = [self.pointer(to), self.pointer(from), self.word(length as i64)];
            return self.call_memory_function(function, Type::Ptr, operands);
        }
        // Reading everything first makes this right for overlapping bytes too.
        let loaded: SmallVec<[_; 8]> = pieces(length)
            .map(|(ty, offset)| (self.load(ty, (from.0, from.1 + offset)), offset))
            .collect();
        for (value, offset) in loaded {
            self.store_raw(value, (to.0, to.1 + offset));
        }
        Ok(())
    }

    pub(super) fn copy_to_scratch(
        &mut self,
        from: ir::Value,
        size: u64,
        align: u32,
    ) -> Lowered<ir::Value> {
        let copy = self.scratch(size, align.into())?;
        self.copy_bytes((copy, 0), (from, 0), size, "memcpy")?;
        Ok(copy)
    }

    pub(super) fn lower_fill(&mut self, data: &InstData) -> Lowered {
        let (byte, length) = (self.body.as_bits(data.args[1]), self.body.as_bits(data.args[2]));
        if let (Some(byte), Some(length)) = (byte, length)
            && length <= MOST_BYTES_INLINE.into()
        {
            let (base, start) = self.address(data.args[0], 0);
            for (ty, offset) in pieces(length as u64) {
                let bytes = self.constant(ty, u128::from_le_bytes([byte as u8; 16]));
                self.store_raw(bytes, (base, start + offset));
            }
            return Ok(());
        }
        let [to, byte, length] = self.operands(data);
        let byte = self.ins().uextend(types::I32, byte);
        self.call_memory_function("memset", Type::I32, [to, byte, length])
    }

    fn call_memory_function(
        &mut self,
        name: &'static str,
        source_type: Type,
        [to, source, length]: [ir::Value; 3],
    ) -> Lowered {
        let arguments = [(Type::Ptr, to), (source_type, source), (Type::I64, length)];
        self.call_routine(Referent::Library(name), &arguments, &[]).map(drop)
    }
}

/// The types and offsets of accesses that cover this many bytes, widest first.
fn pieces(length: u64) -> impl Iterator<Item = (Type, i32)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let ty = [Type::F128, Type::I64, Type::I32, Type::I16, Type::I8]
            .into_iter()
            .find(|ty| offset + ty.bytes() <= length)?;
        offset += ty.bytes();
        Some((ty, (offset - ty.bytes()) as i32))
    })
}
