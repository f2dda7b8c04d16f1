//! Makes runs of new instructions.

use std::sync::Arc;

use coro_ir::{
    Abi, Access, BinaryOp, Block, Body, Call, CastOp, Inst, IntCond, Intrinsic, Loc, Op, Signature,
    Slot, SlotData, Symbol, Type, Value,
};

/// Collects instructions that are then put into a block together.
pub(crate) struct Emitter<'a> {
    pub body: &'a mut Body,
    pub loc: Loc,
    insts: Vec<Inst>,
}

impl<'a> Emitter<'a> {
    pub fn new(body: &'a mut Body, loc: Loc) -> Self {
        Self { body, loc, insts: Vec::new() }
    }

    pub fn at_entry(body: &'a mut Body) -> Self {
        Self::new(body, body[body[body.entry()].insts[0]].loc)
    }

    pub fn with_capacity(body: &'a mut Body, capacity: usize) -> Self {
        Self { body, loc: Loc::default(), insts: Vec::with_capacity(capacity) }
    }

    pub fn finish(self) -> Vec<Inst> {
        self.insts
    }

    pub fn insert_at(self, block: Block, position: usize) {
        self.body[block].insts.splice(position..position, self.insts);
    }

    pub fn insert_at_entry(self) {
        let entry = self.body.entry();
        self.insert_at(entry, 0);
    }

    pub fn insert_before_terminator(self, block: Block) {
        let position = self.body[block].insts.len() - 1;
        self.insert_at(block, position);
    }

    /// Adds an instruction that exists already.
    pub fn keep(&mut self, inst: Inst) {
        self.insts.push(inst);
    }

    pub fn inst(&mut self, op: Op, args: &[Value], results: &[Type]) -> Inst {
        let inst = self.body.make_inst(op, args, results, self.loc);
        self.insts.push(inst);
        inst
    }

    pub fn value(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        let inst = self.inst(op, args, &[ty]);
        self.body.result(inst)
    }

    /// Makes the first result of `inst`, which is being dropped, mean `value`.
    pub fn stand_for(&mut self, inst: Inst, value: Value) {
        self.body.replace(self.body.result(inst), value);
    }

    pub fn int(&mut self, number: impl Into<i128>) -> Value {
        self.body.int(Type::I64, number)
    }

    pub fn binary(&mut self, op: BinaryOp, left: Value, right: impl Into<i128>) -> Value {
        let ty = self.body.ty(left);
        let right = self.body.int(ty, right);
        self.value(Op::Binary(op), &[left, right], ty)
    }

    pub fn cast(&mut self, op: CastOp, value: Value, ty: Type) -> Value {
        self.value(Op::Cast(op), &[value], ty)
    }

    pub fn is_null(&mut self, pointer: Value) -> Value {
        let null = self.body.null();
        self.value(Op::ICmp(IntCond::Eq), &[pointer, null], Type::I1)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.value(Op::Select, &[condition, if_true, if_false], self.body.ty(if_true))
    }

    pub fn offset(&mut self, pointer: Value, bytes: i64) -> Value {
        let bytes = self.int(bytes);
        self.value(Op::PtrAdd, &[pointer, bytes], Type::Ptr)
    }

    fn access(&mut self, pointer: Value, offset: i64) -> (Value, Access) {
        match i32::try_from(offset) {
            Ok(offset) => (pointer, Access::at(offset)),
            Err(_) => (self.offset(pointer, offset), Access::default()),
        }
    }

    pub fn load(&mut self, ty: Type, pointer: Value, offset: i64) -> Value {
        let (pointer, access) = self.access(pointer, offset);
        self.value(Op::Load(access), &[pointer], ty)
    }

    pub fn store(&mut self, value: Value, pointer: Value, offset: i64) {
        let (pointer, access) = self.access(pointer, offset);
        self.inst(Op::Store(access), &[value, pointer], &[]);
    }

    pub fn copy(&mut self, to: Value, from: Value, size: u64) {
        let size = self.int(size);
        self.inst(Op::Intrinsic(Intrinsic::Memcpy), &[to, from, size], &[]);
    }

    /// What a callee sees for an argument: for one passed by value, a copy in a new slot.
    pub fn own_copy(&mut self, abi: Abi, argument: Value) -> Value {
        let Abi::ByValue { size, align } = abi else { return argument };
        let slot = self.body.slots.push(SlotData::new(size, align.max(1).into()));
        let address = self.body.slot_address(slot);
        self.copy(address, argument, size);
        address
    }

    pub fn mark(&mut self, marker: Intrinsic, slot: Slot) {
        let address = self.body.slot_address(slot);
        self.inst(Op::Intrinsic(marker), &[address], &[]);
    }

    pub fn call(&mut self, callee: Symbol, signature: &Arc<Signature>, args: &[Value]) -> Inst {
        let operands: Vec<Value> =
            std::iter::once(self.body.symbol_address(callee)).chain(args.iter().copied()).collect();
        let results: Vec<Type> = signature.results.iter().map(|result| result.ty).collect();
        self.inst(Op::Call(Call::new(signature.clone())), &operands, &results)
    }

    /// The function in a frame's header: 0 is resume and 1 is destroy.
    pub fn subfn_addr(&mut self, handle: Value, index: i64) -> Value {
        let index = self.int(index);
        self.value(Op::Intrinsic(Intrinsic::CoroSubfnAddr), &[handle, index], Type::Ptr)
    }

    /// Records that `pointer` is a frame of `coroutine`.
    pub fn frame_of(&mut self, pointer: Value, coroutine: Symbol) -> Value {
        let coroutine = self.body.symbol_address(coroutine);
        self.value(Op::Intrinsic(Intrinsic::CoroFrame), &[pointer, coroutine], Type::Ptr)
    }

    /// The value's bits as an integer of the same size in memory.
    pub fn bits_of(&mut self, value: Value) -> Value {
        match self.body.ty(value) {
            Type::I1 => self.cast(CastOp::ZExt, value, Type::I8),
            Type::Ptr => self.cast(CastOp::PtrToInt, value, Type::I64),
            ty if ty.is_float_or_opaque() => self.cast(CastOp::Bitcast, value, bits_type(ty)),
            _ => value,
        }
    }

    /// The low bytes of an integer, read as `ty`.
    pub fn read_as(&mut self, bits: Value, ty: Type) -> Value {
        let narrow = if ty.is_int() { ty } else { bits_type(ty) };
        let bits = if self.body.ty(bits) == narrow {
            bits
        } else {
            self.cast(CastOp::Trunc, bits, narrow)
        };
        match ty {
            Type::Ptr => self.cast(CastOp::IntToPtr, bits, ty),
            _ if ty.is_float_or_opaque() => self.cast(CastOp::Bitcast, bits, ty),
            _ => bits,
        }
    }
}

/// The integer that holds the bytes of a type.
pub(crate) fn bits_type(ty: Type) -> Type {
    Type::int_with_bits(ty.align() * 8).unwrap_or(Type::I128)
}
