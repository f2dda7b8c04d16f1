//! Both sides of the protocols `generator` and `task`, for every front end that builds its own code.

use super::Builder;
use crate::routine::Payload;
use crate::{
    Block, Cleanup, Const, Edge, Intrinsic, Module, Op, Protocol, Slot, SlotData, Type, Value,
    ValueDef,
};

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

/// Inside a coroutine of the short form.
impl Builder {
    /// Makes the coroutine keep a protocol. [`Self::first_suspend`] has to follow.
    pub fn keep_protocol(&mut self, module: &mut Module, protocol: Protocol) {
        self.protocol = Some(protocol.clone());
        let (size, align) = match protocol {
            Protocol::Generator(item) => (item.bytes(), item.bytes()),
            Protocol::Task(result) => task_promise(result),
            Protocol::Routine(ty) => return self.open_routine(module, ty),
        };
        self.add_promise(size, align);
    }

    pub fn add_promise(&mut self, size: u64, align: u64) -> Slot {
        let data = SlotData { name: Some("promise".into()), ..SlotData::new(size, align) };
        let slot = self.body.slots.push(data);
        self.set_promise(slot);
        slot
    }

    pub fn set_promise(&mut self, slot: Slot) {
        if let Some(form) = &self.short_form {
            form.set_promise(&mut self.body, slot);
        }
        self.promise = Some(slot);
    }

    pub fn has_promise(&self) -> bool {
        self.promise.is_some()
    }

    fn own_promise(&mut self) -> Value {
        let address = self.promise.map_or(Const::Poison, |slot| Const::Slot(slot, 0));
        self.body.constant(Type::Ptr, address)
    }

    /// Where the call that makes the coroutine returns.
    pub fn first_suspend(&mut self, module: &mut Module) {
        if self.routine.is_some() {
            return self.start_routine(module);
        }
        if let Some(Protocol::Task(Some(ty))) = self.protocol {
            // What an await gives if a panic has left the task.
            let zero = self.zero(ty);
            self.publish("return", zero, ty, result_offset(ty));
        }
        self.suspend(false);
    }

    /// Suspends with the short form's own edges. A final suspend ends the block.
    pub fn suspend(&mut self, is_final: bool) {
        let Some(form) = &self.short_form else {
            return self.fail("`suspend` can stand only in a coroutine");
        };
        let exits = [form.release, form.suspended];
        let nothing = [self.zero(Type::Token), self.zero(Type::Ptr)];
        self.suspend_with(is_final, nothing, exits);
    }

    /// `operands` are the save and the transfer.
    pub fn suspend_with(
        &mut self,
        is_final: bool,
        operands: [Value; 2],
        [destroy, suspended]: [Block; 2],
    ) {
        let resumed = self.body.add_block();
        let edges = [resumed, destroy, suspended].map(Edge::from).into();
        self.emit(Op::Suspend { is_final }, &operands, None, edges);
        self.switch_to(resumed);
        if is_final {
            self.emit(Op::Unreachable, &[], None, Vec::new());
        }
    }

    /// The suspend of whatever protocol the coroutine keeps that hands nothing over.
    pub fn wait(&mut self, module: &mut Module) {
        if self.routine.is_some() { self.pend(module) } else { self.suspend(false) }
    }

    pub fn yield_(&mut self, module: &mut Module, value: Value) {
        match self.protocol {
            Some(Protocol::Routine(_)) => return drop(self.yield_values(module, &[value])),
            Some(Protocol::Generator(item)) => self.publish("yield", value, item, 0),
            _ => self.fail("`yield` can stand only in a generator"),
        }
        self.suspend(false);
    }

    /// Runs the pending cleanups, and leaves the coroutine done.
    pub fn complete(&mut self, values: &[Value]) {
        if self.routine.is_some() {
            return self.end_routine("return", Payload::Result, values);
        }
        self.run_all_cleanups("return", values);
        match (&self.protocol, values) {
            (&Some(Protocol::Task(Some(ty))), &[result]) => {
                self.publish("return", result, ty, result_offset(ty));
            }
            (Some(Protocol::Task(Some(_))), _) => {
                self.fail("`return` takes this task's one result")
            }
            (_, []) => {}
            _ => self.fail("`return` takes no value here"),
        }
        self.suspend(true);
    }

    fn publish(&mut self, word: &str, value: Value, wanted: Type, offset: i32) {
        let given = self.body.ty(value);
        if wanted != given {
            self.fail(format!("`{word}` needs `{wanted}` where it has `{given}`"));
        }
        let promise = self.own_promise();
        self.store(value, promise, offset);
    }
}

/// For whoever has the handle.
impl Builder {
    /// Has a generator make its next item. If there is none, takes `done`.
    pub fn advance(&mut self, generator: Value, done: &Edge) {
        self.leave_if_done(generator, done);
        self.resume(generator);
        self.leave_if_done(generator, done);
    }

    pub fn item(&mut self, generator: Value, ty: Type) -> Value {
        let promise = self.promise_of(generator, ty.bytes());
        self.load(ty, promise, 0)
    }

    /// Waits for a task that nobody else has, and destroys it on every path.
    pub fn await_owned(
        &mut self,
        module: &mut Module,
        task: Value,
        result: Option<Type>,
    ) -> Option<Value> {
        let cleanup = self.defer(Op::Intrinsic(Intrinsic::CoroDestroy), &[task]);
        let result = self.poll_until_done(module, task, result, false);
        self.run_cleanup(cleanup);
        result
    }

    /// Waits for a task that another may have finished, before the first poll or between two.
    pub fn await_shared(
        &mut self,
        module: &mut Module,
        task: Value,
        result: Option<Type>,
    ) -> Option<Value> {
        self.poll_until_done(module, task, result, true)
    }

    fn poll_until_done(
        &mut self,
        module: &mut Module,
        task: Value,
        result: Option<Type>,
        is_shared: bool,
    ) -> Option<Value> {
        if !matches!(self.protocol, Some(Protocol::Task(_))) && !self.is_async_routine() {
            self.fail("`await` can stand only in a task, or a routine that is `async`");
        }
        let (poll, done) = (self.body.add_block(), Edge::from(self.body.add_block()));
        let theirs = self.promise_of(task, task_promise(result).1);
        self.jump(poll, &[]);

        self.switch_to(poll);
        if is_shared {
            self.leave_if_done(task, &done);
        }
        let context = self.context();
        self.store(context, theirs, CONTEXT);
        self.resume(task);
        self.leave_if_done(task, &done);
        self.wait(module);
        self.jump(poll, &[]);

        self.switch_to(done.block);
        let ty = result?;
        Some(self.load(ty, theirs, result_offset(ty)))
    }

    fn leave_if_done(&mut self, handle: Value, done: &Edge) {
        let is_done = self.is_done(handle);
        self.leave_if(is_done, done.clone());
    }

    /// Puts off a destroy.
    pub fn defer_destroy(&mut self, module: &Module, handle: Value) -> Cleanup {
        if let Some((_, Protocol::Routine(ty))) = self.made_by(module, handle)
            && ty.is_traced
        {
            self.fail("a traced routine needs `own` and not `defer_destroy`, so that the stack maps list it");
        }
        self.defer(Op::Intrinsic(Intrinsic::CoroDestroy), &[handle])
    }

    /// A handle has no type of its own, but one that comes straight from a call is of a known protocol.
    pub fn check_protocol(
        &mut self,
        module: &Module,
        word: &str,
        handle: Value,
        suits: impl Fn(&Protocol) -> bool,
    ) {
        if let Some((name, protocol)) = self.made_by(module, handle).filter(|(_, it)| !suits(it)) {
            self.fail(format!("this `{word}` does not suit `@{name}`, which is a `{protocol}`"));
        }
    }

    pub(super) fn made_by<'m>(
        &self,
        module: &'m Module,
        handle: Value,
    ) -> Option<(&'m str, &'m Protocol)> {
        let ValueDef::Result(inst) = self.body.values[handle].def else { return None };
        let callee = self.body.direct_callee(inst)?;
        Some((&module[callee].name, module.function(callee)?.protocol.as_ref()?))
    }
}
