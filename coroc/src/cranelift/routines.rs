//! The markers of routines.

use coro_backend::cranelift_codegen::ir::{
    Block, InstBuilder, StackSlotData, StackSlotKind, TrapCode, Type, Value, types,
};
use coro_clif::Marker;
use coro_ir::routine::Payload;

use super::{Cleanup, CoroBuilder, Markers};
use crate::routine::RoutineType;

/// The type of a stack map's entry that holds no reference, but the handle of a traced routine that the function
/// [owns](Markers::own). Give that handle to [`visit_references`](crate::routine::visit_references).
pub const OWNED_ROUTINE: Type = types::I8X8;

/// Inside a routine.
///
/// Where it waits, it can be thrown into or closed. Such an error, like a delegate's, goes to [`on_throw`](Self::on_throw).
/// Without that, the routine runs its cleanups and ends with it.
impl Markers<'_, '_> {
    /// Makes the function a routine, as [`generator`](Self::generator) makes it a generator. Its `return`s take the result.
    /// If its type has none, their operands are ignored.
    pub fn routine(mut self, ty: &RoutineType) {
        self.call_typed(Marker::Routine, ty, &[], &[]);
    }

    /// Makes the next marker branch to `handler` if it throws. That block's parameters take the error of `ty`. The builder
    /// goes on in a new block, which is sealed.
    ///
    /// Like any branch, this one runs only the cleanups that another way to `handler` lacks. To run all those of a `try`,
    /// open a [`scope`](Self::scope) before it, and run that in the handler.
    pub fn on_throw(self, handler: Block, ty: &RoutineType) -> Self {
        Self { on_throw: Some((handler, ty.clif_types(Payload::Error))), ..self }
    }

    /// Hands over an item, and gives what is sent next. `ty` is the routine's own type.
    pub fn yield_values(mut self, ty: &RoutineType, item: &[Value]) -> Vec<Value> {
        self.call(Marker::Yield, item, &ty.clif_types(Payload::Sent))
    }

    /// Ends the block by running the routine's cleanups, and ending it with this error.
    pub fn throw(mut self, error: &[Value]) {
        if let Some((handler, _)) = self.on_throw {
            let args: Vec<_> = error.iter().map(|&value| value.into()).collect();
            self.builder.ins().jump(handler, &args);
            return;
        }
        self.call(Marker::Throw, error, &[]);
        // Nothing gets here, and any terminator would do.
        self.builder.ins().trap(TrapCode::unwrap_user(1));
    }

    /// `yield from`, or `await`, of a routine that nothing else uses. Gives its result, and throws its error.
    ///
    /// It is destroyed on every path. So if it comes straight from a call, its frame can live inside this one.
    pub fn delegate(mut self, handle: Value, ty: &RoutineType) -> Vec<Value> {
        self.call_typed(Marker::Delegate, ty, &[handle], &ty.clif_types(Payload::Result))
    }

    /// The same for a routine that somebody else owns, and may step too. It is first sent `sent`.
    ///
    /// Gives a [`Status`](crate::routine::Status), and the result if that is `Returned`. It is `Running` if the routine was,
    /// `Finished` for a generator that was done before, and `Yielded` if it ignored a close. A task that was done before
    /// ends again as it did.
    pub fn delegate_shared(
        mut self,
        handle: Value,
        ty: &RoutineType,
        sent: &[Value],
    ) -> (Value, Vec<Value>) {
        let (args, results) = (
            [&[handle], sent].concat(),
            [vec![types::I8], ty.clif_types(Payload::Result)].concat(),
        );
        let mut result = self.call_typed(Marker::DelegateShared, ty, &args, &results);
        (result.remove(0), result)
    }

    /// Waits until all these async routines have returned, and leaves each with its [`result`](Self::result).
    ///
    /// If one throws, the others are closed with `reason` and waited for, and its error is thrown here. They have this
    /// routine's type of error. `handles` is the address of `count` of them, which are only borrowed.
    pub fn join(mut self, handles: Value, count: Value, reason: &[Value]) {
        self.call(Marker::Join, &[&[handles, count], reason].concat(), &[]);
    }

    /// Like [`join`](Self::join), but the first to end decides it. Gives that one's position, or -1 if there are none.
    pub fn race(mut self, handles: Value, count: Value, reason: &[Value]) -> Value {
        self.call(Marker::Race, &[&[handles, count], reason].concat(), &[types::I64])[0]
    }

    /// Puts handles into a new slot, and gives its address and their count, for a join or a race.
    pub fn handles(self, handles: &[Value]) -> (Value, Value) {
        let (b, size) = (self.builder, types::I64.bytes());
        let data = StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            handles.len() as u32 * size,
            size.ilog2() as u8,
        );
        let slot = b.create_sized_stack_slot(data);
        for (position, &handle) in handles.iter().enumerate() {
            b.ins().stack_store(types::I64, handle, slot, position as i32 * size as i32);
        }
        (b.ins().stack_addr(types::I64, slot, 0), b.ins().iconst(types::I64, handles.len() as i64))
    }
}

/// For whoever has a routine's handle.
///
/// A step gives its outcome, which is a [`Status`](crate::routine::Status) in an `I8`. In an async routine, each but
/// [`poll`](Self::poll) waits for as long as the outcome would be `Pending`.
impl Markers<'_, '_> {
    /// Like [`defer_destroy`](Self::defer_destroy). If the routine is traced, the stack maps list its handle meanwhile, as
    /// an [`OWNED_ROUTINE`].
    pub fn own(mut self, handle: Value, ty: &RoutineType) -> Cleanup {
        Cleanup(self.call_typed(Marker::Own, ty, &[handle], &[types::I32])[0])
    }

    /// Steps a routine, whose `yield` gives these values.
    pub fn send(self, handle: Value, ty: &RoutineType, sent: &[Value]) -> Value {
        self.step(Marker::Send, handle, ty, sent)
    }

    /// Steps a routine by throwing an error where it waits. A delegate gets it first.
    pub fn throw_into(self, handle: Value, ty: &RoutineType, error: &[Value]) -> Value {
        self.step(Marker::ThrowInto, handle, ty, error)
    }

    /// Steps a routine by throwing `reason` in each routine of its chain, innermost first, unless its delegate throws an
    /// error of its own. `Yielded` means that it has ignored this.
    pub fn close(self, handle: Value, ty: &RoutineType, reason: &[Value]) -> Value {
        self.step(Marker::Close, handle, ty, reason)
    }

    /// Steps a routine once with zeros, and never waits.
    pub fn poll(self, handle: Value, ty: &RoutineType) -> Value {
        self.step(Marker::Poll, handle, ty, &[])
    }

    /// One round of `for` or `async for`: gives the next item, branches to `done` if there is none, and throws the routine's
    /// error. If the routine is running, the program stops. The builder goes on in a new block, which is sealed.
    pub fn next_values(mut self, handle: Value, ty: &RoutineType, done: Block) -> Vec<Value> {
        let has_item = self.call_typed(Marker::NextValues, ty, &[handle], &[types::I8])[0];
        self.leave_unless(has_item, done);
        self.builder.coro().item_values(handle, ty)
    }

    /// Where a routine stands.
    pub fn status(mut self, handle: Value) -> Value {
        self.call(Marker::Status, &[handle], &[types::I8])[0]
    }

    /// The item of a routine that has just yielded. Take it before anything that can collect garbage.
    pub fn item_values(mut self, handle: Value, ty: &RoutineType) -> Vec<Value> {
        self.call_typed(Marker::ItemValues, ty, &[handle], &ty.clif_types(Payload::Item))
    }

    /// The result of a routine that has returned.
    pub fn result(mut self, handle: Value, ty: &RoutineType) -> Vec<Value> {
        self.call_typed(Marker::Result, ty, &[handle], &ty.clif_types(Payload::Result))
    }

    /// The error of a routine that has thrown.
    pub fn error(mut self, handle: Value, ty: &RoutineType) -> Vec<Value> {
        self.call_typed(Marker::Error, ty, &[handle], &ty.clif_types(Payload::Error))
    }

    fn step(mut self, marker: Marker, handle: Value, ty: &RoutineType, values: &[Value]) -> Value {
        self.call_typed(marker, ty, &[&[handle], values].concat(), &[types::I8])[0]
    }
}

#[test]
fn an_owned_routine_has_the_type_that_the_compiler_gives_it() {
    assert_eq!(OWNED_ROUTINE, coro_clif::clif_type(coro_ir::routine::FRAME_ROOT));
}
