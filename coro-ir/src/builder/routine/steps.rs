//! Steps a routine from outside: send, throw, close and poll.

use crate::builder::Builder;
use crate::routine::{Command, Link, Payload, RoutineType, Status, field};
use crate::{Cleanup, Edge, IntCond, Intrinsic, Module, Op, Type, Value, Values};

/// What a step asks of a routine.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Send(&'a [Value]),
    /// Sends zeros.
    Next,
    Throw(&'a [Value]),
    Close(&'a [Value]),
    /// Sends zeros, and never waits.
    Poll,
}

impl Step<'_> {
    fn word(self) -> &'static str {
        match self {
            Self::Send(_) => "send",
            Self::Next => "next",
            Self::Throw(_) => "throw_into",
            Self::Close(_) => "close",
            Self::Poll => "poll",
        }
    }
}

impl Builder {
    /// Puts off the destruction of a routine. If it has references, the stack maps list its handle meanwhile.
    pub fn own(&mut self, module: &Module, handle: Value, ty: &RoutineType) -> Cleanup {
        self.check_routine(module, "own", handle, ty);
        let cleanup = self.defer(Op::Intrinsic(Intrinsic::CoroDestroy), &[handle]);
        if ty.is_traced {
            self.frames.extend(self.block.map(|start| (handle, start)));
        }
        cleanup
    }

    /// Steps a routine, and gives the outcome. An async routine waits out every step but a poll that is pending.
    pub fn step_routine(
        &mut self,
        module: &mut Module,
        handle: Value,
        ty: &RoutineType,
        step: Step,
    ) -> Value {
        self.check_routine(module, step.word(), handle, ty);
        let first = self.step_once(module, handle, ty, step);
        if !ty.is_async || !self.is_async_routine() || matches!(step, Step::Poll) {
            return first;
        }
        let [test, done] = self.blocks();
        let outcome = self.body.add_param(test, Type::I8);
        self.jump(test, &[first]);

        self.switch_to(test);
        let is_ready = self.compare(IntCond::Ne, outcome, Status::Pending as i64);
        self.leave_if(is_ready, done.into());
        let root = self.wait_for(module, handle);
        // What is thrown at the waiting routine is meant for the one that it waits for.
        let is_thrown = self.byte_is(IntCond::Ne, root, field::COMMAND, Command::Send as u8);
        self.when(is_thrown, |this| {
            if this.throws.as_deref() != Some(ty.members(Payload::Error)) {
                return this.raise_from(root);
            }
            let error = this.read_payload(root, ty, Payload::Error);
            let outcome = this.step_once(module, handle, ty, Step::Throw(&error));
            this.jump(test, &[outcome]);
        });
        let again = self.step_once(module, handle, ty, Step::Poll);
        self.jump(test, &[again]);
        self.switch_to(done);
        outcome
    }

    /// Is pending once, with a child for a backtrace to follow. Gives the root.
    pub(super) fn wait_for(&mut self, module: &mut Module, child: Value) -> Value {
        let Some((_, own)) = self.own_routine("await") else { return child };
        self.store(child, own, field::CHILD);
        self.set_byte(own, field::LINK, Link::Polls as u8);
        self.pend_quietly(module);
        self.set_byte(own, field::LINK, Link::None as u8);
        self.root()
    }

    /// `ty` has to be right only about `async`, and about what the step passes.
    pub(super) fn step_once(
        &mut self,
        module: &mut Module,
        handle: Value,
        ty: &RoutineType,
        step: Step,
    ) -> Value {
        let done = self.body.add_block();
        let outcome = self.body.add_param(done, Type::I8);
        let (command, payload, values): (_, _, Values) = match step {
            Step::Send(sent) => (Command::Send, Payload::Sent, sent.into()),
            Step::Next | Step::Poll => {
                (Command::Send, Payload::Sent, self.zeros(ty.members(Payload::Sent)))
            }
            Step::Throw(error) => (Command::Throw, Payload::Error, error.into()),
            Step::Close(error) => (Command::Close, Payload::Error, error.into()),
        };
        let [running, finished] = [Status::Running, Status::Finished].map(|status| {
            let status = self.byte(status as u8);
            Edge::new(done, &[status])
        });
        self.claim(module, handle, running, finished);
        self.declare_members(ty.members(payload), &values);
        self.write_payload(step.word(), handle, ty, payload, &values);
        if ty.is_async {
            let context = self.context();
            self.store(context, handle, field::CONTEXT);
        }
        self.set_byte(handle, field::COMMAND, command as u8);
        self.set_byte(handle, field::STATUS, Status::Running as u8);

        let is_alone = {
            let end = self.load(Type::Ptr, handle, field::END);
            self.compare(IntCond::Eq, end, 0)
        };
        self.when(is_alone, |this| this.resume(handle));
        let has_delegate = self.status_is(handle, Status::Running);
        self.when(has_delegate, |this| {
            // This is the handle again. Taken by way of the leaf, it does not escape from a frame that never has one.
            let leaf = this.load(Type::Ptr, handle, field::END);
            let root = this.load(Type::Ptr, leaf, field::END);
            this.call_runtime(module, "run", root);
        });
        let status = self.load(Type::I8, handle, field::STATUS);
        self.jump(done, &[status]);
        self.switch_to(done);
        outcome
    }

    /// Goes on if the routine is a suspended root, or could be made one. Otherwise takes one of the edges.
    pub(super) fn claim(&mut self, module: &mut Module, handle: Value, running: Edge, done: Edge) {
        let status = self.load(Type::I8, handle, field::STATUS);
        let needs_more = self.compare(IntCond::Ugt, status, Status::Unstarted as i64);
        self.when(needs_more, |this| {
            let [delegated] = this.blocks();
            let cases = [
                (Status::Delegated as u8, delegated.into()),
                (Status::Running as u8, running.clone()),
            ];
            this.switch_on(status, &cases, done);
            this.switch_to(delegated);
            let parent = this.load(Type::Ptr, handle, field::PARENT);
            let is_detached = this.call_runtime(module, "detach", parent).expect("it has a result");
            let is_running = this.compare(IntCond::Eq, is_detached, 0);
            this.leave_if(is_running, running);
        });
    }

    /// The status that a step would find, with that of its root for a delegate.
    pub fn routine_status(&mut self, module: &mut Module, handle: Value) -> Value {
        let done = self.body.add_block();
        let status = self.load(Type::I8, handle, field::STATUS);
        let is_root = self.compare(IntCond::Ne, status, Status::Delegated as i64);
        self.leave_if(is_root, Edge::new(done, &[status]));
        let parent = self.load(Type::Ptr, handle, field::PARENT);
        let of_root = self.call_runtime(module, "status_below", parent).expect("it has a result");
        self.jump(done, &[of_root]);
        self.switch_to(done);
        self.body.add_param(done, Type::I8)
    }

    /// Gives what a routine's last step has left.
    pub fn outcome_values(
        &mut self,
        module: &Module,
        handle: Value,
        ty: &RoutineType,
        payload: Payload,
    ) -> Values {
        self.check_routine(module, payload.word(), handle, ty);
        self.read_payload(handle, ty, payload)
    }

    /// One round of a `for` loop: goes on if the routine has yielded, and takes `done` if it has ended. Its error is
    /// raised. A routine that is running stops the program.
    pub fn advance_routine(
        &mut self,
        module: &mut Module,
        handle: Value,
        ty: &RoutineType,
        done: Edge,
    ) {
        if !ty.is_generator || (ty.is_async && !self.is_async_routine()) {
            self.fail(
                "`next` needs a routine that yields, and that is not `async` unless this one is",
            );
        }
        let outcome = self.step_routine(module, handle, ty, Step::Next);
        let [yielded, other, threw, refused] = self.blocks();
        let has_yielded = self.compare(IntCond::Eq, outcome, Status::Yielded as i64);
        self.emit(Op::Branch, &[has_yielded], None, vec![yielded.into(), other.into()]);
        self.switch_to(other);
        let cases = [(Status::Threw as u8, threw.into()), (Status::Running as u8, refused.into())];
        self.switch_on(outcome, &cases, done);

        self.switch_to(threw);
        let members = ty.members(Payload::Error);
        if members.is_empty() && !self.can_raise(&[]) {
            // It has no error to tell of, and nothing here could take one.
            self.trap();
        } else {
            let error = self.read_payload(handle, ty, Payload::Error);
            self.raise("next", &error);
        }
        self.switch_to(refused);
        self.trap();
        self.switch_to(yielded);
    }

    /// The context of the poll that is under way, or null outside one.
    pub(in crate::builder) fn context(&mut self) -> Value {
        let frame = match (&self.protocol, &self.short_form) {
            _ if self.is_async_routine() => self.root(),
            (Some(crate::Protocol::Task(_)), Some(form)) => form.handle,
            _ => return self.zero(Type::Ptr),
        };
        self.load(Type::Ptr, frame, field::CONTEXT)
    }
}
