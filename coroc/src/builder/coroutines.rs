//! Yield, await, return and cleanups, by the protocols of [`coro_ir::Protocol`].

use coro_ir::{Const, Edge, Intrinsic, Op};

use super::signature::Kind;
use super::{Block, Cleanup, Func, FunctionBuilder, Slot, Type, Value};

/// Where a task's promise holds the context of the poll that is under way.
const CONTEXT: i32 = 0;

/// Where a task's promise holds a result of this type.
fn result_offset(ty: Type) -> i32 {
    Type::Ptr.bytes().max(ty.bytes()) as i32
}

/// The size and alignment of the promise of a task with this result.
fn task_promise(result: Option<Type>) -> (u64, u64) {
    let align = result.map_or(0, Type::bytes).max(Type::Ptr.bytes());
    (result.map_or(align, |ty| result_offset(ty) as u64 + ty.bytes()), align)
}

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
        match self.kind {
            Kind::Generator(item) => self.publish("yield", value, item, 0),
            _ => _ = self.refuse("`yield` can stand only in a generator"),
        }
        self.suspend(Suspend::new());
    }

    /// Asks a generator for its next value, which must be of type `item`. If there is none, jumps to `done`.
    ///
    /// This only borrows the handle.
    #[track_caller]
    pub fn next(&mut self, generator: Value, item: Type, done: Block) -> Value {
        self.check_protocol("next", generator, Kind::Generator(item));
        self.leave_if_done(generator, done);
        self.intrinsic(Intrinsic::CoroResume.word(), &[generator]);
        self.leave_if_done(generator, done);
        let promise = self.promise_of(generator, item.bytes());
        self.load(item, promise, 0)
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
        let cleanup = self.defer_destroy(handle);
        let result = self.poll_until_done(handle, result, false);
        self.run_cleanup(cleanup);
        result
    }

    /// In a task, waits for a task whose result must be of this type.
    ///
    /// This only borrows the handle. A task that is done gives its result again, at once. If a panic has left it,
    /// that is zero.
    #[track_caller]
    pub fn await_handle(&mut self, task: Value, result: Option<Type>) -> Option<Value> {
        self.poll_until_done(task, result, true)
    }

    /// If the task `is_shared`, another may have finished it, before the first poll or between two.
    #[track_caller]
    fn poll_until_done(
        &mut self,
        task: Value,
        result: Option<Type>,
        is_shared: bool,
    ) -> Option<Value> {
        if !matches!(self.kind, Kind::Task(_)) {
            self.refuse("`await` can stand only in a task");
        }
        self.check_protocol("await", task, Kind::Task(result));
        let (poll, done) = (self.create_block(), self.create_block());
        let (own, theirs) = (self.own_promise(), self.promise_of(task, task_promise(result).1));
        self.jump(poll, &[]);

        self.switch_to_block(poll);
        if is_shared {
            self.leave_if_done(task, done);
        }
        let context = self.load(Type::Ptr, own, CONTEXT);
        self.store(context, theirs, CONTEXT);
        self.intrinsic(Intrinsic::CoroResume.word(), &[task]);
        self.leave_if_done(task, done);
        self.suspend(Suspend::new());
        self.jump(poll, &[]);

        self.switch_to_block(done);
        let ty = result?;
        Some(self.load(ty, theirs, result_offset(ty)))
    }

    /// Ends the block by running the pending cleanups and returning.
    ///
    /// A function returns its results and a task its result. Any coroutine but a raw one is then done, and waits
    /// for its owner to destroy it.
    #[track_caller]
    pub fn return_(&mut self, values: &[Value]) {
        self.start();
        self.ir.run_all_cleanups("return");
        match (self.kind, values) {
            (Kind::Function | Kind::RawCoroutine, _) => {
                self.emit(Op::Return, values, None, Vec::new());
                return;
            }
            (Kind::Task(Some(ty)), &[result]) => {
                self.publish("return", result, ty, result_offset(ty));
            }
            (Kind::Task(Some(_)), _) => _ = self.refuse("`return` takes this task's one result"),
            (_, []) => {}
            _ => _ = self.refuse("`return` takes no value here"),
        }
        self.suspend(Suspend::last());
    }

    pub(super) fn open_protocol(&mut self) {
        let (size, align) = match self.kind {
            Kind::Generator(item) => (item.bytes(), item.bytes()),
            Kind::Task(result) => task_promise(result),
            _ => return,
        };
        self.add_promise(size, align);
        self.owes_first_suspend = true;
    }

    /// Comes before every instruction.
    #[track_caller]
    pub(super) fn start(&mut self) {
        self.locate();
        if std::mem::take(&mut self.owes_first_suspend) {
            if let Kind::Task(Some(ty)) = self.kind {
                // What an await gives if a panic has left the task.
                let zero = Value(self.owner, self.ir.body.constant(ty.in_ir(), Const::ZERO));
                self.publish("return", zero, ty, result_offset(ty));
            }
            self.suspend(Suspend::new());
        }
    }

    fn add_promise(&mut self, size: u64, align: u64) -> Slot {
        let slot = self.create_slot("promise", size, align);
        self.ir.short_form.iter().for_each(|form| form.set_promise(&mut self.ir.body, slot.1));
        self.promise = Some(slot.1);
        slot
    }

    fn own_promise(&mut self) -> Value {
        let address = self.promise.map_or(Const::Poison, |slot| Const::Slot(slot, 0));
        Value(self.owner, self.ir.body.constant(coro_ir::Type::Ptr, address))
    }

    #[track_caller]
    fn promise_of(&mut self, handle: Value, align: u64) -> Value {
        let align = self.iconst(Type::I64, align as i64);
        self.compute(Op::Intrinsic(Intrinsic::CoroPromise), &[handle, align], None)
    }

    #[track_caller]
    fn publish(&mut self, word: &str, value: Value, ty: Type, offset: i32) {
        let (wanted, given) = (ty.in_ir(), self.value_type(value).in_ir());
        if wanted != given {
            self.refuse(format!("`{word}` needs `{wanted}` where it has `{given}`"));
        }
        let promise = self.own_promise();
        self.store(value, promise, offset);
    }

    #[track_caller]
    fn leave_if_done(&mut self, handle: Value, done: Block) {
        let (is_done, rest) =
            (self.intrinsic(Intrinsic::CoroDone.word(), &[handle])[0], self.create_block());
        self.brif(is_done, done, &[], rest, &[]);
        self.switch_to_block(rest);
    }

    /// A handle has no type of its own, but one that comes straight from a call is of a known kind.
    #[track_caller]
    fn check_protocol(&mut self, word: &str, handle: Value, expected: Kind) {
        let (handle, body) = (self.value(handle), &self.ir.body);
        let coro_ir::ValueDef::Result(inst) = body.values[handle].def else { return };
        let Some(callee) = body.direct_callee(inst) else { return };
        let Some(kind) = self.module.declared.get(&callee).map(|it| it.1.kind) else { return };
        let protocol = self.module.ir.function(callee).and_then(|function| function.protocol);
        if let Some(protocol) = protocol.filter(|_| kind != expected) {
            let name = &self.module.ir[callee].name;
            self.refuse(format!("this `{word}` does not suit `@{name}`, which is a `{protocol}`"));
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
            && let Some(protocol) = self.module.ir.function(symbol).and_then(|it| it.protocol)
        {
            let name = &self.module.ir[symbol].name;
            self.refuse(format!("`defer` would never run `@{name}`, which is a `{protocol}`"));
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
        self.put_off(Op::Intrinsic(Intrinsic::CoroDestroy), &[handle])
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
    fn put_off(&mut self, op: Op, operands: &[Value]) -> Cleanup {
        self.locate();
        if self.kind == Kind::RawCoroutine {
            self.refuse("`defer` cannot stand in a raw coroutine");
        }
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
        if self.kind != Kind::Coroutine || self.promise.is_some() {
            self.refuse("`create_promise` can stand only once, in a `Signature::coroutine`");
        }
        self.add_promise(size, align)
    }

    /// Suspends the coroutine. Unless it is the [last](Suspend::last), the next instruction runs when it is resumed.
    #[track_caller]
    pub fn suspend(&mut self, suspend: Suspend) {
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
        let [none, null] = [Type::Token, Type::Ptr]
            .map(|ty| Value(self.owner, self.ir.body.constant(ty.in_ir(), Const::ZERO)));
        let operands = [suspend.save.unwrap_or(none), suspend.transfer.unwrap_or(null)];
        let resumed = self.create_block();
        let edges = [resumed.1, destroy, suspended].map(Edge::from).into();
        self.emit(Op::Suspend { is_final: suspend.is_final }, &operands, None, edges);
        self.switch_to_block(resumed);
        if suspend.is_final {
            self.unreachable();
        }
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
