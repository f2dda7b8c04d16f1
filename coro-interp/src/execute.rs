//! Runs one instruction at a time.

use std::rc::Rc;

use coro_ir::{Access, BinaryOp, Const, EntityRef, InstData, IntCond, Op, Slot, Type, Value};

use crate::FaultCode;
use crate::arithmetic::{binary, cast, compare, float_compare, select, update};
use crate::code::Code;
use crate::machine::{Machine, Scalars, Step, defined, fault, not_modelled};
use crate::memory::{Kind, Status};
use crate::scalar::Scalar;

impl<'m> Machine<'m> {
    /// Runs until the outermost call is over.
    pub fn run_to_completion(&mut self) -> Step {
        while let Some(top) = self.stack.last() {
            let body = top.code.body;
            let data = &body[body[top.block].insts[top.position]];
            self.burn(1)?;
            self.execute(data)?;
        }
        Ok(())
    }

    fn execute(&mut self, data: &'m InstData) -> Step {
        let body = self.top().code.body;
        let args = data.args.as_slice();
        let result = match &data.op {
            &Op::Binary(op) => {
                binary(op, body.ty(args[0]), self.get(args[0])?, self.get(args[1])?)?
            }
            &Op::ICmp(cond) => {
                compare(cond, body.ty(args[0]), self.get(args[0])?, self.get(args[1])?)
            }
            &Op::FCmp(cond) => {
                float_compare(cond, body.ty(args[0]), self.get(args[0])?, self.get(args[1])?)?
            }
            &Op::Cast(op) => {
                cast(op, body.ty(args[0]), body.ty(data.results[0]), self.get(args[0])?)?
            }
            Op::Select => {
                select(body.ty(args[1]), self.get(args[0])?, self.get(args[1])?, self.get(args[2])?)
            }
            Op::PtrAdd => {
                let pointer = self.get(args[0])?;
                let sum = binary(BinaryOp::Add, Type::Ptr, pointer, self.get(args[1])?)?;
                Scalar { loan: pointer.loan, ..sum }
            }
            &Op::Load(access) => {
                let ty = body.ty(data.results[0]);
                let address = self.address_for(args[0], access, ty)?;
                self.load(address, ty)?
            }
            &Op::Store(access) => {
                let (value, ty) = (self.get(args[0])?, body.ty(args[0]));
                let address = self.address_for(args[1], access, ty)?;
                self.store(address, ty, value)?;
                return self.finish(data, &[]);
            }
            &Op::AtomicRmw(op, _) => {
                let (operand, ty) = (self.get(args[1])?, body.ty(args[1]));
                let address = aligned(self.get(args[0])?, ty)?;
                let old = self.load(address, ty)?;
                self.store(address, ty, update(op, ty, old, operand)?)?;
                old
            }
            Op::CmpXchg(_) => return self.compare_and_exchange(data, body.ty(args[1])),
            Op::Fence(_) => return self.finish(data, &[]),
            Op::Annotate(..) => self.get(args[0])?,
            Op::Call(call) => return self.execute_call(data, call),
            &Op::Intrinsic(intrinsic) => return self.execute_intrinsic(data, intrinsic),
            Op::LandingPad(_) => {
                unreachable!("unwinding steps over the landing pad that it fills in")
            }
            Op::Jump => return self.take_edge(data, 0),
            Op::Branch => {
                let condition = defined(self.get(args[0])?, "the condition of a branch")?;
                return self.take_edge(data, usize::from(condition == 0));
            }
            Op::Switch(cases) => {
                let value = defined(self.get(args[0])?, "the operand of a switch")?;
                let case = cases.iter().position(|&case| case == value);
                return self.take_edge(data, case.unwrap_or(cases.len()));
            }
            Op::Return => {
                let results = self.get_all(args)?;
                return self.return_from_call(results);
            }
            Op::Rethrow => {
                let exception = defined(self.get(args[0])?, "the exception")?;
                return self.go_on_unwinding(exception as u64);
            }
            Op::TailCall(signature) => return self.execute_tail_call(data, signature),
            Op::Suspend { .. } => return self.execute_suspend(data),
            Op::Unreachable => {
                return Err(fault(FaultCode::Unreachable, "control reaches `unreachable`"));
            }
            Op::Unsupported(what) => return Err(not_modelled(&**what)),
        };
        self.set(data.results[0], result);
        self.top_mut().position += 1;
        Ok(())
    }

    fn address_for(&mut self, base: Value, access: Access, ty: Type) -> Step<Scalar> {
        let address = self.get(base)?.offset(access.offset.into());
        if access.atomic.is_some() { aligned(address, ty) } else { Ok(address) }
    }

    fn compare_and_exchange(&mut self, data: &InstData, ty: Type) -> Step {
        let args = self.get_all(&data.args)?;
        let old = self.load(aligned(args[0], ty)?, ty)?;
        let same = compare(IntCond::Eq, ty, old, args[1]);
        if defined(same, "what `cmpxchg` compares")? != 0 {
            self.store(args[0], ty, args[2])?;
        }
        self.finish(data, &[old, same])
    }

    /// Gives the current instruction its results, and moves on to the next.
    pub fn finish(&mut self, data: &InstData, results: &[Scalar]) -> Step {
        for (&value, &result) in data.results.iter().zip(results) {
            self.set(value, result);
        }
        if data.edges.is_empty() {
            self.top_mut().position += 1;
            return Ok(());
        }
        self.take_edge(data, coro_ir::Edge::NORMAL)
    }

    pub fn take_edge(&mut self, data: &InstData, index: usize) -> Step {
        let edge = &data.edges[index];
        if self.top().run.is_some() {
            self.leave_window_for(edge.block)?;
        }
        if !edge.args.is_empty() {
            let args = self.get_all(&edge.args)?;
            for (&param, arg) in self.top().code.body[edge.block].params.iter().zip(args) {
                self.set(param, arg);
            }
        }
        let top = self.top_mut();
        (top.block, top.position) = (edge.block, 0);
        Ok(())
    }

    pub fn set(&mut self, value: Value, scalar: Scalar) {
        let top = self.top_mut();
        top.registers[top.code.register_of[value] as usize] = scalar;
    }

    pub fn get(&mut self, value: Value) -> Step<Scalar> {
        let top = self.top();
        let data = &top.code.body.values[value];
        let Some(constant) = top.code.body.as_const(value) else {
            return Ok(top.registers[top.code.register_of[value] as usize]);
        };
        let at = |address: u64, offset| Scalar::new(address.wrapping_add_signed(offset));
        Ok(match constant {
            Const::Bits(bits) => Scalar::new(bits),
            Const::Undef => Scalar::undef(data.ty),
            Const::Poison => Scalar::poison(data.ty),
            Const::Symbol(symbol, offset) => at(self.address_of(symbol)?, offset),
            Const::Slot(slot, offset) => match top.slots[slot.index()] {
                0 => at(self.bind_slot(slot)?, offset),
                address => at(address, offset),
            },
        })
    }

    pub fn get_all(&mut self, values: &[Value]) -> Step<Scalars> {
        let mut scalars = Scalars::new();
        for &value in values {
            scalars.push(self.get(value)?);
        }
        Ok(scalars)
    }

    /// Finds or makes the object of a slot that the innermost call names for the first time.
    fn bind_slot(&mut self, slot: Slot) -> Step<u64> {
        let top = self.top();
        let (code, run, birth) = (Rc::clone(&top.code), top.run, top.birth);
        let address = match run.filter(|_| !code.shape.on_stack[slot]) {
            Some(run) => self.frame_slot(run, slot)?,
            // The start of a slot that is not kept may have been passed before the last suspend.
            None => self.make_slot(&code, slot, birth, run.is_none_or(|run| run.in_ramp))?,
        };
        self.top_mut().slots[slot.index()] = address;
        Ok(address)
    }

    pub fn make_slot(&mut self, code: &Code, slot: Slot, birth: u64, scoped: bool) -> Step<u64> {
        let data = &code.body[slot];
        let coroutine = data.frame.and_then(|frame| self.code_of(frame.coroutine));
        let unsplit = coroutine.filter(|coroutine| coroutine.function.is_coroutine);
        let size = unsplit.map_or(data.size, |coroutine| coroutine.shape.frame_size);
        let address = self.memory.allocate(Kind::Slot(code.symbol, slot), size)?;
        let object = &mut self.memory[address];
        object.birth = birth;
        if scoped && code.has_start[slot] {
            object.status = Status::OutOfScope;
        }
        Ok(address)
    }
}

fn aligned(address: Scalar, ty: Type) -> Step<Scalar> {
    if address.word().is_multiple_of(ty.align()) {
        return Ok(address);
    }
    Err(fault(FaultCode::InvalidPointer, format!("an atomic access to {ty} is misaligned")))
}
