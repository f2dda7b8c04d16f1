//! Yield, await, return and cleanups, by the protocols of [`coro_ir::Protocol`].

use coro_ir::{Intrinsic, Op, Protocol};

use super::signature::Kind;
use super::{Block, Cleanup, Func, FunctionBuilder, Slot, Type, Value};

/// The parts of a raw [`suspend`](FunctionBuilder::suspend). By default it goes on at the next instruction
/// when it is resumed, and runs the pending cleanups and frees the frame when it is destroyed.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Suspend {
    is_final: bool,
    save: Option<Value>,
    transfer: Option<Value>,
    on_destroy: Option<Block>,
    on_suspended: Option<Block>,
}

impl Suspend {
    /// A suspend that may be resumed.
    pub fn new() -> Self {
        Self::default()
    }

    /// A suspend at which the coroutine is done. It ends its block.
    pub fn last() -> Self {
        Self { is_final: true, ..Self::default() }
    }

    /// The coroutine counts as suspended from the `coro.save` that gave this token.
    pub fn saved_at(self, token: Value) -> Self {
        Self { save: Some(token), ..self }
    }

    /// Resumes this coroutine next, by a tail call.
    pub fn transfer_to(self, handle: Value) -> Self {
        Self { transfer: Some(handle), ..self }
    }

    /// Where a destroy goes on. That code ends with [`FunctionBuilder::release`]. A raw coroutine must say.
    pub fn on_destroy(self, block: Block) -> Self {
        Self { on_destroy: Some(block), ..self }
    }

    /// What a raw coroutine does once it is suspended: `coro.end`, and a return.
    pub fn on_suspended(self, block: Block) -> Self {
        Self { on_suspended: Some(block), ..self }
    }
}

/// Generators and tasks.
impl FunctionBuilder<'_> {
    /// In a generator, hands a value to the consumer, and goes on when that asks for the next.
    #[track_caller]
    pub fn yield_(&mut self, value: Value) {
        self.start();
        let value = self.value(value);
        self.ir.yield_(&mut self.module.ir, value);
    }

    /// Asks a generator for its next value, which must be of type `item`. If there is none, jumps to `done`.
    ///
    /// This only borrows the handle.
    #[track_caller]
    pub fn next(&mut self, generator: Value, item: Type, done: Block) -> Value {
        self.start();
        let (generator, item, done) = (self.value(generator), item.in_ir(), self.block(done));
        self.ir.check_protocol(&self.module.ir, "next", generator, |it| {
            *it == Protocol::Generator(item)
        });
        self.ir.advance(generator, &done.into());
        Value(self.owner, self.ir.item(generator, item))
    }

    /// In a task, calls another task, waits until it is done, and gives its result if it has one.
    ///
    /// The callee may be a [`Host::task`](crate::Host::task). It is destroyed on every path, so its frame can
    /// live inside this one.
    #[track_caller]
    pub fn await_(&mut self, task: Func, args: &[Value]) -> Option<Value> {
        let symbol = self.symbol(task.0, task.1);
        let Some(Kind::Task(result)) = symbol.map(|it| self.module.declared[&it].1.kind) else {
            return Some(Value(
                self.owner,
                self.refuse("`await` is given a function that is no task"),
            ));
        };
        let handle = self.call(task, args)[0];
        let result = self.ir.await_owned(&mut self.module.ir, handle.1, result.map(Type::in_ir));
        result.map(|result| Value(self.owner, result))
    }

    /// In a task, waits for a task whose result must be of this type.
    ///
    /// This only borrows the handle. A task that is done gives its result again, at once. If a panic has left it,
    /// that is zero.
    #[track_caller]
    pub fn await_handle(&mut self, task: Value, result: Option<Type>) -> Option<Value> {
        self.start();
        let (task, result) = (self.value(task), result.map(Type::in_ir));
        self.ir.check_protocol(&self.module.ir, "await", task, |it| *it == Protocol::Task(result));
        self.ir
            .await_shared(&mut self.module.ir, task, result)
            .map(|result| Value(self.owner, result))
    }

    /// Ends the block by running the pending cleanups and returning.
    ///
    /// A function returns its results and a task its result. Any coroutine but a raw one is then done, and waits
    /// for its owner to destroy it.
    #[track_caller]
    pub fn return_(&mut self, values: &[Value]) {
        self.start();
        let values = self.values(values);
        if let Kind::Function | Kind::RawCoroutine = self.kind {
            self.ir.return_values(&values);
        } else {
            self.ir.complete(&values);
        }
    }

    pub(super) fn open_protocol(&mut self, function: coro_ir::Symbol) {
        let module = &mut *self.module;
        if let Some(error) = module.declared[&function].1.error() {
            self.ir.set_throws(&error);
        }
        if let Some(protocol) = module.ir.function(function).and_then(|it| it.protocol.clone()) {
            self.ir.keep_protocol(&mut module.ir, protocol);
            self.owes_first_suspend = true;
        }
    }

    /// Comes before every instruction.
    #[track_caller]
    pub(super) fn start(&mut self) {
        self.locate();
        if std::mem::take(&mut self.owes_first_suspend) {
            self.ir.first_suspend(&mut self.module.ir);
        }
    }
}

/// Cleanups.
impl FunctionBuilder<'_> {
    /// Puts a call off until control leaves the code that follows: by a return, by the coroutine being destroyed
    /// while it is suspended there, by a panic or exception, or by a jump to a block that can also be reached
    /// without this cleanup pending. Cleanups run last first, and once. One that unwinds stops the process.
    ///
    /// The arguments are taken now. What a generator or task defers before its first instruction runs even if
    /// it is destroyed unstarted, which suits an argument that it owns.
    ///
    /// The function cannot be a generator or task: a call runs none of its body, and a cleanup cannot await.
    #[track_caller]
    pub fn defer(&mut self, function: Func, args: &[Value]) -> Cleanup {
        let symbol = self.symbol(function.0, function.1);
        if let Some(symbol) = symbol
            && let Some(protocol) =
                self.module.ir.function(symbol).and_then(|it| it.protocol.as_ref())
        {
            let name = &self.module.ir[symbol].name;
            self.refuse(format!("`defer` would never run `@{name}`, which is a `{protocol}`"));
        }
        if symbol.is_some_and(|it| self.module.declared[&it].1.error().is_some()) {
            self.refuse("`defer` is given a function that throws, and nothing could catch that");
        }
        match self.prepare_call(function, args) {
            Some((call, operands)) => self.put_off(Op::Call(call), &operands),
            None => self.put_off(Op::Intrinsic(Intrinsic::Trap), &[]),
        }
    }

    /// Makes this code the owner of a coroutine: its destruction is [deferred](Self::defer).
    ///
    /// Right after the call that made it, this is the proof that lets its frame leave the heap.
    #[track_caller]
    pub fn defer_destroy(&mut self, handle: Value) -> Cleanup {
        self.prepare_to_defer();
        let handle = self.value(handle);
        Cleanup(self.owner, self.ir.defer_destroy(&self.module.ir, handle))
    }

    /// Runs a pending cleanup now, after any that were deferred since: the end of its scope.
    #[track_caller]
    pub fn run_cleanup(&mut self, cleanup: Cleanup) {
        self.start();
        if self.owns(cleanup.0, "cleanup") {
            self.ir.run_cleanup(cleanup.1);
        }
    }

    #[track_caller]
    pub(super) fn prepare_to_defer(&mut self) {
        self.locate();
        if self.kind == Kind::RawCoroutine {
            self.refuse("`defer` cannot stand in a raw coroutine");
        }
    }

    #[track_caller]
    fn put_off(&mut self, op: Op, operands: &[Value]) -> Cleanup {
        self.prepare_to_defer();
        let operands = self.values(operands);
        Cleanup(self.owner, self.ir.defer(op, &operands))
    }
}

/// Raw operations, for protocols of your own. The others, such as `coro.resume`, `coro.destroy`, `coro.done`,
/// `coro.promise`, `coro.save` and `coro.dead`, are [intrinsics](Self::intrinsic).
impl FunctionBuilder<'_> {
    /// The handle of the coroutine that is being built.
    #[track_caller]
    pub fn own_handle(&mut self) -> Value {
        let handle = self.ir.short_form.as_ref().map(|form| form.handle);
        let fault = "`own_handle` can stand only in a coroutine that is not raw";
        Value(self.owner, if let Some(handle) = handle { handle } else { self.refuse(fault) })
    }

    /// Gives a [`Signature::coroutine`](super::Signature::coroutine) its promise: a slot that the holder of
    /// the handle finds with `coro.promise` and this alignment.
    #[track_caller]
    pub fn create_promise(&mut self, size: u64, align: u64) -> Slot {
        if self.kind != Kind::Coroutine || self.ir.has_promise() {
            self.refuse("`create_promise` can stand only once, in a `Signature::coroutine`");
        }
        Slot(self.owner, self.ir.add_promise(size, align))
    }

    /// Suspends the coroutine. Unless it is the [last](Suspend::last), the next instruction runs when it is resumed.
    #[track_caller]
    pub fn suspend(&mut self, suspend: Suspend) {
        if self.kind == Kind::Routine {
            self.refuse("a routine suspends only by `yield`, `pend` and the operations that wait");
        }
        let defaults = self.ir.short_form.as_ref().map(|form| (form.release, form.suspended));
        let (destroy, suspended) = match (defaults, suspend.on_destroy, suspend.on_suspended) {
            (Some(defaults), None, None) => defaults,
            (Some((_, suspended)), Some(destroy), None) => (self.block(destroy), suspended),
            (None, Some(destroy), Some(suspended)) => (self.block(destroy), self.block(suspended)),
            _ => {
                self.refuse(match self.kind {
                    Kind::Function => "`suspend` can stand only in a coroutine",
                    Kind::RawCoroutine => "a raw `suspend` needs `on_destroy` and `on_suspended`",
                    _ => "only a raw coroutine's `suspend` has `on_suspended`",
                });
                return;
            }
        };
        self.start();
        let [none, null] =
            [Type::Token, Type::Ptr].map(|ty| Value(self.owner, self.ir.zero(ty.in_ir())));
        let (save, transfer) = (suspend.save.unwrap_or(none), suspend.transfer.unwrap_or(null));
        let operands = [self.value(save), self.value(transfer)];
        self.ir.suspend_with(suspend.is_final, operands, [destroy, suspended]);
    }

    /// Ends the block by running the pending cleanups, freeing the frame and ending the coroutine.
    ///
    /// Nobody may use the handle afterwards. So it ends the code of a destroy, or a coroutine that has no owner.
    #[track_caller]
    pub fn release(&mut self) {
        match &self.ir.short_form {
            Some(form) => self.jump(Block(self.owner, form.release), &[]),
            None => _ = self.refuse("`release` can stand only in a coroutine that is not raw"),
        }
    }
}
