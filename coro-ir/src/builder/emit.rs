//! Shorthands for the instructions that protocols and importers emit most.

use super::Builder;
use crate::{Access, Block, CastOp, Const, Edge, IntCond, Intrinsic, Op, Type, Value};

impl Builder {
    /// Emits an operation that has one result.
    pub fn compute(&mut self, op: Op, args: &[Value], stated: Option<Type>) -> Value {
        let inst = self.emit(op, args, stated, Vec::new());
        self.body.result(inst)
    }

    pub fn zero(&mut self, ty: Type) -> Value {
        self.body.constant(ty, Const::ZERO)
    }

    pub fn cast(&mut self, op: CastOp, value: Value, to: Type) -> Value {
        self.compute(Op::Cast(op), &[value], Some(to))
    }

    /// Compares a value with a number.
    pub fn compare(&mut self, cond: IntCond, value: Value, number: i64) -> Value {
        let number = self.body.int(self.body.ty(value), number);
        self.compute(Op::ICmp(cond), &[value, number], None)
    }

    pub fn load(&mut self, ty: Type, address: Value, offset: i32) -> Value {
        self.compute(Op::Load(Access::at(offset)), &[address], Some(ty))
    }

    pub fn store(&mut self, value: Value, address: Value, offset: i32) {
        self.emit(Op::Store(Access::at(offset)), &[value, address], None, Vec::new());
    }

    pub fn jump(&mut self, block: Block, args: &[Value]) {
        self.emit(Op::Jump, &[], None, vec![Edge::new(block, args)]);
    }

    /// Takes `exit` if the condition holds, and otherwise goes on in a new block.
    pub fn leave_if(&mut self, condition: Value, exit: Edge) {
        let rest = self.body.add_block();
        self.emit(Op::Branch, &[condition], None, vec![exit, rest.into()]);
        self.switch_to(rest);
    }

    pub fn promise_of(&mut self, handle: Value, align: u64) -> Value {
        let align = self.body.int(Type::I64, align);
        self.compute(Op::Intrinsic(Intrinsic::CoroPromise), &[handle, align], None)
    }

    pub fn is_done(&mut self, handle: Value) -> Value {
        self.compute(Op::Intrinsic(Intrinsic::CoroDone), &[handle], None)
    }

    /// Emits a call, a resume or a destroy, whose exceptions land in [`Self::handler`] if that is set.
    pub fn invoke(&mut self, op: Op, args: &[Value]) -> crate::Inst {
        let Some(pad) = self.handler else { return self.emit(op, args, None, Vec::new()) };
        let rest = self.body.add_block();
        let inst = self.emit(op, args, None, vec![rest.into(), pad.into()]);
        self.switch_to(rest);
        inst
    }

    pub fn resume(&mut self, handle: Value) {
        self.invoke(Op::Intrinsic(Intrinsic::CoroResume), &[handle]);
    }
}
