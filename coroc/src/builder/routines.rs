//! Routines, `try` and `throw`, and a collector's references.

use coro_ir::builder::{Join, Step};
use coro_ir::routine::Payload;

use super::{Block, Cleanup, FunctionBuilder, Slot, Type, Value, Variable};
use crate::routine::RoutineType;

/// Inside a [routine](super::Signature::routine).
///
/// Where it waits, it can be thrown into or closed. That error is [thrown](Self::throw) there.
impl FunctionBuilder<'_> {
    /// Hands over an item, and gives what is sent next.
    #[track_caller]
    pub fn yield_values(&mut self, item: &[Value]) -> Vec<Value> {
        self.start();
        let item = self.values(item);
        let sent = self.ir.yield_values(&mut self.module.ir, &item);
        self.wrap(&sent)
    }

    /// Ends the poll that is under way as not ready, and goes on at the next. It wakes nobody.
    #[track_caller]
    pub fn pend(&mut self) {
        self.start();
        self.ir.pend(&mut self.module.ir);
    }

    /// `yield from`, or `await`, of a routine that nothing else uses. Gives its result, and throws its error.
    ///
    /// It is destroyed on every path. So if it comes straight from a call, its frame can live inside this one.
    #[track_caller]
    pub fn delegate(&mut self, handle: Value, ty: &RoutineType) -> Vec<Value> {
        let (handle, ty) = self.routine(handle, ty);
        let result = self.ir.delegate_owned(&mut self.module.ir, handle, &ty);
        self.wrap(&result)
    }

    /// The same for a routine that somebody else owns, and may step too. It is first sent `sent`.
    ///
    /// Gives a [`Status`](crate::routine::Status), and the result if that is `Returned`. It is `Running` if the routine was,
    /// `Finished` for a generator that was done before, and `Yielded` if it ignored a close. A task that was done before
    /// ends again as it did.
    #[track_caller]
    pub fn delegate_shared(
        &mut self,
        handle: Value,
        ty: &RoutineType,
        sent: &[Value],
    ) -> (Value, Vec<Value>) {
        let ((handle, ty), sent) = (self.routine(handle, ty), self.values(sent));
        let (outcome, result) = self.ir.delegate_shared(&mut self.module.ir, handle, &ty, &sent);
        (Value(self.owner, outcome), self.wrap(&result))
    }

    /// Waits until all these async routines have returned, and leaves each with its [`result`](Self::result).
    ///
    /// If one throws, the others are closed with `reason` and waited for, and its error is thrown here. They have this
    /// routine's type of error. `handles` is the address of `count` of them, which are only borrowed.
    #[track_caller]
    pub fn join(&mut self, handles: Value, count: Value, reason: &[Value]) {
        self.wait_for_several(Join::All, [handles, count], reason);
    }

    /// Like [`join`](Self::join), but the first to end decides it. Gives that one's position, or -1 if there are none.
    #[track_caller]
    pub fn race(&mut self, handles: Value, count: Value, reason: &[Value]) -> Value {
        self.wait_for_several(Join::First, [handles, count], reason)
    }

    #[track_caller]
    fn wait_for_several(
        &mut self,
        join: Join,
        [handles, count]: [Value; 2],
        reason: &[Value],
    ) -> Value {
        self.start();
        let (array, reason) = ([self.value(handles), self.value(count)], self.values(reason));
        Value(self.owner, self.ir.join(&mut self.module.ir, join, array, &reason))
    }

    /// Puts handles into a new slot, and gives its address and their count, for a join or a race.
    #[track_caller]
    pub fn handles(&mut self, handles: &[Value]) -> (Value, Value) {
        let size = Type::Ptr.bytes();
        let slot = self.create_slot("handles", handles.len() as u64 * size, size);
        let address = self.slot_addr(slot);
        for (position, &handle) in handles.iter().enumerate() {
            self.store(handle, address, position as i32 * size as i32);
        }
        (address, self.iconst(Type::I64, handles.len() as i64))
    }
}

/// For whoever has a routine's handle.
///
/// A step gives its outcome, which is a [`Status`](crate::routine::Status). In an async routine, each but
/// [`poll`](Self::poll) waits for as long as the outcome would be `Pending`.
impl FunctionBuilder<'_> {
    /// Like [`defer_destroy`](Self::defer_destroy). If the routine is traced, the stack maps list its handle meanwhile.
    #[track_caller]
    pub fn own(&mut self, handle: Value, ty: &RoutineType) -> Cleanup {
        self.prepare_to_defer();
        let (handle, ty) = (self.value(handle), self.routine_type(ty));
        Cleanup(self.owner, self.ir.own(&self.module.ir, handle, &ty))
    }

    /// Steps a routine, whose `yield` gives these values.
    #[track_caller]
    pub fn send(&mut self, handle: Value, ty: &RoutineType, sent: &[Value]) -> Value {
        let sent = self.values(sent);
        self.step(handle, ty, Step::Send(&sent))
    }

    /// Steps a routine by throwing an error where it waits. A delegate gets it first.
    #[track_caller]
    pub fn throw_into(&mut self, handle: Value, ty: &RoutineType, error: &[Value]) -> Value {
        let error = self.values(error);
        self.step(handle, ty, Step::Throw(&error))
    }

    /// Steps a routine by throwing `reason` in each routine of its chain, innermost first, unless its delegate throws an
    /// error of its own. `Yielded` means that it has ignored this.
    #[track_caller]
    pub fn close(&mut self, handle: Value, ty: &RoutineType, reason: &[Value]) -> Value {
        let reason = self.values(reason);
        self.step(handle, ty, Step::Close(&reason))
    }

    /// Steps a routine once with zeros, and never waits.
    #[track_caller]
    pub fn poll(&mut self, handle: Value, ty: &RoutineType) -> Value {
        self.step(handle, ty, Step::Poll)
    }

    /// One round of `for` or `async for`: gives the next item, jumps to `done` if there is none, and throws the routine's
    /// error. If the routine is running, the program stops.
    #[track_caller]
    pub fn next_values(&mut self, handle: Value, ty: &RoutineType, done: Block) -> Vec<Value> {
        let ((handle, ty), done) = (self.routine(handle, ty), self.block(done));
        self.ir.advance_routine(&mut self.module.ir, handle, &ty, done.into());
        let item = self.ir.read_payload(handle, &ty, Payload::Item);
        self.wrap(&item)
    }

    /// Where a routine stands.
    #[track_caller]
    pub fn status(&mut self, handle: Value) -> Value {
        self.start();
        let handle = self.value(handle);
        Value(self.owner, self.ir.routine_status(&mut self.module.ir, handle))
    }

    /// The item of a routine that has just yielded. Take it before anything that can collect garbage.
    #[track_caller]
    pub fn item_values(&mut self, handle: Value, ty: &RoutineType) -> Vec<Value> {
        self.payload(handle, ty, Payload::Item)
    }

    /// The result of a routine that has returned.
    #[track_caller]
    pub fn result(&mut self, handle: Value, ty: &RoutineType) -> Vec<Value> {
        self.payload(handle, ty, Payload::Result)
    }

    /// The error of a routine that has thrown.
    #[track_caller]
    pub fn error(&mut self, handle: Value, ty: &RoutineType) -> Vec<Value> {
        self.payload(handle, ty, Payload::Error)
    }

    #[track_caller]
    fn step(&mut self, handle: Value, ty: &RoutineType, step: Step) -> Value {
        let (handle, ty) = self.routine(handle, ty);
        Value(self.owner, self.ir.step_routine(&mut self.module.ir, handle, &ty, step))
    }

    #[track_caller]
    fn payload(&mut self, handle: Value, ty: &RoutineType, payload: Payload) -> Vec<Value> {
        let (handle, ty) = self.routine(handle, ty);
        let values = self.ir.outcome_values(&self.module.ir, handle, &ty, payload);
        self.wrap(&values)
    }

    /// Starts an operation on a routine.
    #[track_caller]
    fn routine(
        &mut self,
        handle: Value,
        ty: &RoutineType,
    ) -> (coro_ir::Value, coro_ir::routine::RoutineType) {
        self.start();
        (self.value(handle), self.routine_type(ty))
    }

    #[track_caller]
    fn routine_type(&mut self, ty: &RoutineType) -> coro_ir::routine::RoutineType {
        ty.for_builder().unwrap_or_else(|fault| {
            self.ir.fail(fault);
            Default::default()
        })
    }
}

/// `try`, `catch` and `throw`. They are jumps and results, so they need no unwinder, and catch no panic.
impl FunctionBuilder<'_> {
    /// Sends whatever is thrown in the code that is built from here to the matching [`end_try`](Self::end_try) to
    /// `handler`, whose parameters take the error. The cleanups that were deferred in between run first.
    #[track_caller]
    pub fn begin_try(&mut self, handler: Block) {
        self.start();
        let handler = self.block(handler);
        self.ir.begin_try(handler);
    }

    /// Ends the innermost `try`, and its cleanups. It may follow the end of a block.
    #[track_caller]
    pub fn end_try(&mut self) {
        self.start();
        self.ir.end_try();
    }

    /// Ends the block by going to the innermost handler. With none, a routine or a function that
    /// [throws](super::Signature::throws) runs its cleanups and ends with the error.
    #[track_caller]
    pub fn throw(&mut self, error: &[Value]) {
        self.start();
        let error = self.values(error);
        self.ir.raise("throw", &error);
    }
}

/// A garbage collector's references. The collector may run, and move objects, in any call and while a routine is suspended.
impl FunctionBuilder<'_> {
    /// Declares a value a reference: wherever the collector may run while it is live, a stack map or its routine's frame
    /// has it, and its later uses see the update. What is computed from it, such as a field's address, is not updated.
    ///
    /// A constant cannot be updated. So a number is listed only where it is passed to a reference, and the address of a slot
    /// or symbol is refused.
    #[track_caller]
    pub fn declare_reference(&mut self, value: Value) {
        let (ty, value) = (self.value_type(value), self.value(value));
        self.check_reference(ty);
        if self.ir.body.as_const(value).is_some() && self.ir.body.as_bits(value).is_none() {
            self.refuse(
                "a constant address is no reference; keep it in a reference slot".to_owned(),
            );
        }
        self.ir.declare_reference(value);
    }

    /// Declares a variable of which every value is a reference.
    #[track_caller]
    pub fn declare_reference_var(&mut self, name: &str, ty: Type) -> Variable {
        self.check_reference(ty);
        Variable(self.owner, self.ir.declare_reference_variable(ty.in_ir(), name))
    }

    /// Creates a slot of `count` references, which start as zero and are live throughout the function. In a routine the slot
    /// moves at each suspend, so take its address anew.
    #[track_caller]
    pub fn create_reference_slot(&mut self, name: &str, ty: Type, count: u16) -> Slot {
        self.check_reference(ty);
        Slot(self.owner, self.ir.add_reference_slot(name, ty.in_ir(), count))
    }

    #[track_caller]
    fn check_reference(&mut self, ty: Type) {
        self.locate();
        if ty.bytes() != Type::Ptr.bytes() {
            self.refuse(format!("a reference has 64 bits, which `{}` has not", ty.in_ir()));
        }
    }
}
