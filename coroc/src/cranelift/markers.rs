//! Emits the calls that mark coroutine operations.

use coro_backend::cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, BlockCall, ExceptionTableData, ExceptionTableItem, ExtFuncData,
    ExternalName, FuncRef, InstBuilder, Signature, StackSlot, Type, Value, types,
};
use coro_backend::cranelift_codegen::isa::CallConv;
use coro_clif::{Marker, MarkerCall};
use cranelift_frontend::FunctionBuilder;

use crate::routine::RoutineType;

/// Gives cranelift-frontend's builder the method [`coro`](Self::coro).
pub trait CoroBuilder<'f>: sealed::Sealed {
    /// Marks one coroutine operation, as `ins` emits one instruction.
    fn coro(&mut self) -> Markers<'_, 'f>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for cranelift_frontend::FunctionBuilder<'_> {}
}

impl<'f> CoroBuilder<'f> for FunctionBuilder<'f> {
    fn coro(&mut self) -> Markers<'_, 'f> {
        Markers { builder: self, handlers: None, on_throw: None }
    }
}

/// Emits one marker, at the builder's source location. A handle is an `I64`.
///
/// Nothing is checked here. A marker that is misused is an error when its batch is lowered.
#[must_use]
pub struct Markers<'a, 'f> {
    pub(super) builder: &'a mut FunctionBuilder<'f>,
    pub(super) handlers: Option<&'a [ExceptionTableItem]>,
    /// With the types of the error.
    pub(super) on_throw: Option<(Block, Vec<Type>)>,
}

/// A call that has been put off.
#[derive(Clone, Copy, Debug)]
pub struct Cleanup(pub(super) Value);

/// Making a function a coroutine.
///
/// One of these stands in its first block. The module declares the function with its parameters, its convention and one
/// `I64` result, which is the handle. The function's own signature says only what its `return`s take.
impl Markers<'_, '_> {
    /// Makes the function a generator of such items. A call of it runs up to here, and the first
    /// [`next`](Self::next) goes on. A `return` ends it, and its operands are ignored.
    pub fn generator(mut self, item: Type) {
        self.call(Marker::Generator, &[], &[item]);
    }

    /// Makes the function a task. A call of it runs up to here, and the first poll goes on. What it returns, one value
    /// or none, is its result.
    pub fn task(mut self) {
        self.call(Marker::Task, &[], &[]);
    }

    /// Makes the function a coroutine with a protocol of your own. A call of it runs up to its first
    /// [`suspend`](Self::suspend), and a `return` leaves it done. Whoever has its handle finds the slot `promise` through
    /// [`promise`](Self::promise).
    pub fn coroutine(mut self, promise: Option<StackSlot>) {
        let address = promise.map(|slot| self.builder.ins().stack_addr(types::I64, slot, 0));
        self.call(Marker::Coroutine, address.as_slice(), &[]);
    }
}

/// Inside a coroutine.
impl Markers<'_, '_> {
    /// In a generator, hands an item to the consumer, and goes on when that asks for the next.
    pub fn yield_(mut self, item: Value) {
        self.call(Marker::Yield, &[item], &[]);
    }

    /// In a task, waits for another that nothing else uses, and gives its result, which must be of this type.
    ///
    /// The other task is destroyed on every path. So if it comes straight from a call, its frame can live inside this one.
    pub fn await_(mut self, task: Value, result: Option<Type>) -> Option<Value> {
        self.call(Marker::Await, &[task], result.as_slice()).pop()
    }

    /// In a task, waits for one that somebody else owns. A task that is done gives its result again, at once.
    pub fn await_shared(mut self, task: Value, result: Option<Type>) -> Option<Value> {
        self.call(Marker::AwaitShared, &[task], result.as_slice()).pop()
    }

    /// Suspends until the next resume. In a task or an async routine this is a poll that is not ready.
    pub fn suspend(mut self) {
        self.call(Marker::Suspend, &[], &[]);
    }

    /// The handle of the coroutine that is running.
    pub fn own_handle(mut self) -> Value {
        self.call(Marker::OwnHandle, &[], &[types::I64])[0]
    }
}

/// For whoever has a handle.
impl<'a> Markers<'a, '_> {
    /// Asks a generator for its next item, which must be of this type. If there is none, branches to `done`, which
    /// takes no parameters. The builder goes on in a new block, which is sealed.
    pub fn next(mut self, generator: Value, item: Type, done: Block) -> Value {
        let has_item = self.call(Marker::Next, &[generator], &[types::I8])[0];
        self.leave_unless(has_item, done);
        self.builder.coro().item(generator, item)
    }

    /// The item that a generator has just yielded.
    pub fn item(mut self, generator: Value, item: Type) -> Value {
        self.call(Marker::Item, &[generator], &[item])[0]
    }

    /// Runs a coroutine, which must be suspended and not done, to its next suspend.
    pub fn resume(mut self, handle: Value) {
        self.call(Marker::Resume, &[handle], &[]);
    }

    /// An `I8` that is 1 if the coroutine has returned, and otherwise 0.
    pub fn is_done(mut self, handle: Value) -> Value {
        self.call(Marker::Done, &[handle], &[types::I8])[0]
    }

    /// Runs the pending cleanups of a coroutine that is not running, and frees its frame.
    pub fn destroy(mut self, handle: Value) {
        self.call(Marker::Destroy, &[handle], &[]);
    }

    /// The address of the promise of a [`coroutine`](Self::coroutine), whose slot has this alignment in bytes.
    pub fn promise(mut self, handle: Value, align: u32) -> Value {
        let align = self.builder.ins().iconst(types::I32, i64::from(align));
        self.call(Marker::Promise, &[handle, align], &[types::I64])[0]
    }

    /// Makes it an error if the frame stays on the heap. `handle` is the result of a `call`.
    pub fn must_elide(mut self, handle: Value) {
        self.call(Marker::MustElide, &[handle], &[]);
    }

    /// Makes the next marker a `try_call` with these handlers, for the exceptions that leave the coroutine which it
    /// runs. That needs [`Coroutines::rethrow_with`](super::Coroutines::rethrow_with). The builder goes on in a new
    /// block, which is sealed.
    pub fn catching(self, handlers: &'a [ExceptionTableItem]) -> Self {
        Self { handlers: Some(handlers), ..self }
    }
}

/// Cleanups.
///
/// A cleanup runs once, last first, on whichever of these comes first: [`run_cleanup`](Self::run_cleanup); a return; a
/// destroy of the suspended coroutine; a branch to a block that is also reached without it, such as the top of the loop
/// that it was deferred in. One that is deferred before [`generator`](Self::generator) or [`task`](Self::task) runs even
/// if the coroutine is destroyed unstarted.
impl Markers<'_, '_> {
    /// Makes this code the owner of a coroutine, and puts off its destruction.
    ///
    /// Right after the call that made it, this is the proof that lets its frame leave the heap.
    pub fn defer_destroy(mut self, handle: Value) -> Cleanup {
        Cleanup(self.call(Marker::DeferDestroy, &[handle], &[types::I32])[0])
    }

    /// Puts off a call. The arguments are taken now.
    pub fn defer(mut self, function: FuncRef, args: &[Value]) -> Cleanup {
        let address = self.builder.ins().func_addr(types::I64, function);
        let token = self.call(Marker::Defer, &[&[address], args].concat(), &[types::I32])[0];
        // A use after the marker puts each reference into its stack map, which is how coroc learns that it is one.
        for &arg in args {
            self.builder.ins().select(token, arg, arg);
        }
        Cleanup(token)
    }

    /// A cleanup that does nothing. Running it runs those that were deferred since.
    pub fn scope(mut self) -> Cleanup {
        Cleanup(self.call(Marker::Scope, &[], &[types::I32])[0])
    }

    /// Runs a pending cleanup now, after any that were deferred since: the end of its scope.
    pub fn run_cleanup(mut self, cleanup: Cleanup) {
        self.call(Marker::RunCleanup, &[cleanup.0], &[]);
    }
}

impl Markers<'_, '_> {
    pub(super) fn call(&mut self, marker: Marker, args: &[Value], results: &[Type]) -> Vec<Value> {
        self.call_typed(marker, &RoutineType::new(), args, results)
    }

    pub(super) fn call_typed(
        &mut self,
        marker: Marker,
        ty: &RoutineType,
        args: &[Value],
        results: &[Type],
    ) -> Vec<Value> {
        let name =
            MarkerCall { marker, catches: self.on_throw.is_some(), words: ty.words().collect() }
                .name();
        let Some((handler, error)) = self.on_throw.take() else {
            return self.emit(name, args, results);
        };
        let mut values = self.emit(name, args, &[results, &error, &[types::I8]].concat());
        let (has_thrown, rest) =
            (values.pop().expect("it has a flag"), self.builder.create_block());
        let error: Vec<BlockArg> = values.drain(results.len()..).map(BlockArg::Value).collect();
        self.builder.ins().brif(has_thrown, handler, &error, rest, &[]);
        self.go_on_in(rest);
        values
    }

    pub(super) fn leave_unless(&mut self, condition: Value, exit: Block) {
        let rest = self.builder.create_block();
        self.builder.ins().brif(condition, rest, &[], exit, &[]);
        self.go_on_in(rest);
    }

    fn emit(&mut self, name: ExternalName, args: &[Value], results: &[Type]) -> Vec<Value> {
        let b = &mut *self.builder;
        // No marker is ever compiled, so any convention that has exceptions will do.
        let mut signature = Signature::new(CallConv::SystemV);
        signature.params.extend(args.iter().map(|&arg| AbiParam::new(b.func.dfg.value_type(arg))));
        signature.returns.extend(results.iter().copied().map(AbiParam::new));
        let signature = b.import_signature(signature);
        let callee =
            b.import_function(ExtFuncData { name, signature, colocated: false, patchable: false });
        let Some(handlers) = self.handlers else {
            let call = b.ins().call(callee, args);
            return b.inst_results(call).to_vec();
        };
        let rest = b.create_block();
        let values = results.iter().map(|&ty| b.append_block_param(rest, ty)).collect();
        let dfg = &mut b.func.dfg;
        let returned = (0..results.len() as u32).map(BlockArg::TryCallRet);
        let normal = BlockCall::new(rest, returned, &mut dfg.value_lists);
        // The front end adds arguments to each edge in place, so no two tables may share one.
        let table = ExceptionTableData::new(signature, normal, handlers.iter().cloned());
        let table = table.deep_clone(&mut dfg.value_lists);
        let table = dfg.exception_tables.push(table);
        b.ins().try_call(callee, args, table);
        self.go_on_in(rest);
        values
    }

    fn go_on_in(&mut self, block: Block) {
        self.builder.seal_block(block);
        self.builder.switch_to_block(block);
    }
}

impl std::fmt::Debug for Markers<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Markers").finish_non_exhaustive()
    }
}
