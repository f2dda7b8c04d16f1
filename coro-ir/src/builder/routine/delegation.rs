//! `yield from`, and `await` of a routine.
//!
//! The parent puts its delegate's chain below its own, and suspends with the root still running. `run` then resumes the
//! new leaf, and does so directly at every later step. It resumes the parent again only once the link has changed.

use crate::builder::Builder;
use crate::routine::{Command, Link, Payload, RoutineType, Status, field};
use crate::{Block, Edge, IntCond, Module, Op, Type, Value, Values};

/// Where a delegation goes on, if its delegate has not thrown.
struct Exits {
    returned: Block,
    /// It was done before.
    finished: Edge,
    running: Edge,
    ignored_close: Edge,
}

impl Builder {
    /// Delegates to a routine that nothing else uses, destroys it on every path, and gives its result.
    ///
    /// If it ignores a close, the close goes on here all the same.
    pub fn delegate_owned(
        &mut self,
        module: &mut Module,
        child: Value,
        ty: &RoutineType,
    ) -> Values {
        let cleanup = self.own(module, child, ty);
        let [returned, finished, refused, ignored] = self.blocks();
        let exits = Exits {
            returned,
            finished: finished.into(),
            running: refused.into(),
            ignored_close: ignored.into(),
        };
        let sent = self.zeros(ty.members(Payload::Sent));
        let Some(own) = self.delegate(module, child, ty, Link::Owns, &sent, exits) else {
            return self.zeros(ty.members(Payload::Result));
        };
        self.switch_to(finished);
        self.repeat_ending(child, ty, returned, refused.into());
        self.switch_to(refused);
        self.trap();
        self.switch_to(ignored);
        self.raise_from(own);

        self.switch_to(returned);
        let results = self.read_payload(child, ty, Payload::Result);
        self.run_cleanup(cleanup);
        results
    }

    /// Delegates to a routine that somebody else owns, and may step too. It is first sent `sent`.
    ///
    /// Gives the outcome, and the result if that is `Returned`. A generator that was done before gives `Finished`, and any
    /// other routine ends again as it did. `Yielded` means that it ignored a close.
    pub fn delegate_shared(
        &mut self,
        module: &mut Module,
        child: Value,
        ty: &RoutineType,
        sent: &[Value],
    ) -> (Value, Values) {
        self.check_routine(module, "delegate", child, ty);
        let [returned, finished, done] = self.blocks();
        let outcome = self.body.add_param(done, Type::I8);
        let members = ty.members(Payload::Result);
        let results: Values = members.iter().map(|it| self.body.add_param(done, it.ty())).collect();
        self.declare_members(members, &results);
        let zeros = self.zeros(members);
        let [nothing, running, ignored_close] =
            [Status::Finished, Status::Running, Status::Yielded]
                .map(|status| Edge::new(done, &[&[self.byte(status as u8)], &zeros[..]].concat()));
        let exits = Exits { returned, finished: finished.into(), running, ignored_close };
        if self.delegate(module, child, ty, Link::Borrows, sent, exits).is_none() {
            return (self.byte(0), zeros);
        }
        self.switch_to(finished);
        if ty.is_generator {
            self.emit(Op::Jump, &[], None, vec![nothing]);
        } else {
            self.repeat_ending(child, ty, returned, nothing);
        }
        self.switch_to(returned);
        let mut values = self.read_payload(child, ty, Payload::Result);
        values.insert(0, self.byte(Status::Returned as u8));
        self.jump(done, &values);
        self.switch_to(done);
        (outcome, results)
    }

    /// Ends the block as a routine that is done has ended.
    fn repeat_ending(&mut self, child: Value, ty: &RoutineType, returned: Block, otherwise: Edge) {
        let ([threw], status) = (self.blocks(), self.load(Type::I8, child, field::STATUS));
        let cases =
            [(Status::Returned as u8, returned.into()), (Status::Threw as u8, threw.into())];
        self.switch_on(status, &cases, otherwise);
        self.switch_to(threw);
        let error = self.read_payload(child, ty, Payload::Error);
        self.raise("await", &error);
    }

    fn check_delegate(&mut self, own: &RoutineType, child: &RoutineType) {
        let agree = |payload| own.members(payload) == child.members(payload);
        let fault = if !agree(Payload::Error) {
            "throws other values"
        } else if child.is_generator
            && !(own.is_generator && agree(Payload::Item) && agree(Payload::Sent))
        {
            "yields or receives other values"
        } else if child.is_async && !own.is_async {
            "is `async`"
        } else {
            return;
        };
        self.fail(format!(
            "a `routine({own})` cannot delegate to a `routine({child})`, which {fault}"
        ));
    }

    /// Ends the block, and gives this routine's handle.
    fn delegate(
        &mut self,
        module: &mut Module,
        child: Value,
        ty: &RoutineType,
        link: Link,
        sent: &[Value],
        exits: Exits,
    ) -> Option<Value> {
        let (own_type, own) = self.own_routine("delegate")?;
        self.check_delegate(&own_type, ty);
        let [attach, is_running, was_done, ended, ignored, dropped] = self.blocks();
        let root = self.root();
        if ty.is_generator {
            self.write_payload("delegate", root, ty, Payload::Sent, sent);
        }
        self.set_byte(root, field::COMMAND, Command::Send as u8);
        self.jump(attach, &[]);

        self.switch_to(attach);
        self.claim(module, child, is_running.into(), was_done.into());
        self.attach(own, child, link);
        self.site(module, true);
        let why = self.load(Type::I8, own, field::LINK);
        let cases = [
            (Link::ChildEnded as u8, ended.into()),
            (Link::CloseIgnored as u8, ignored.into()),
            (Link::Dropped as u8, dropped.into()),
        ];
        // Otherwise somebody has stepped the delegate meanwhile. The command that came here is still meant for it, and
        // a close that is under way goes on.
        self.switch_on(why, &cases, attach.into());

        self.switch_to(is_running);
        self.end_closing(own);
        self.emit(Op::Jump, &[], None, vec![exits.running]);

        self.switch_to(was_done);
        let was_closing = self.end_closing(own);
        self.obey_command();
        self.when(was_closing, |this| {
            this.raise_if_threw(child);
            this.raise_from(own);
        });
        self.emit(Op::Jump, &[], None, vec![exits.finished]);

        self.switch_to(ignored);
        self.end_closing(own);
        self.emit(Op::Jump, &[], None, vec![exits.ignored_close]);

        self.switch_to(dropped);
        self.end_closing(own);
        self.run_all_cleanups("delegate", &[]);
        self.suspend(true);

        self.switch_to(ended);
        let was_closing = self.end_closing(own);
        self.raise_if_threw(child);
        self.when(was_closing, |this| this.raise_from(own));
        self.jump(exits.returned, &[]);
        Some(own)
    }

    /// Gives whether this frame's delegate was being closed. Its reason has to be read before the next safepoint.
    fn end_closing(&mut self, own: Value) -> Value {
        let was_closing = self.byte_is(IntCond::Ne, own, field::CLOSING, 0);
        self.set_byte(own, field::CLOSING, 0);
        was_closing
    }

    pub(super) fn raise_if_threw(&mut self, frame: Value) {
        let has_thrown = self.status_is(frame, Status::Threw);
        self.when(has_thrown, |this| this.raise_from(frame));
    }

    /// Puts the chain of `child`, which is a root, below this frame, which is a leaf.
    fn attach(&mut self, own: Value, child: Value, link: Link) {
        let root = self.root();
        let end = self.load(Type::Ptr, child, field::END);
        let leaf = self.other_end(child, end);
        self.store(leaf, root, field::END);
        self.store(root, leaf, field::END);
        self.store(own, child, field::PARENT);
        self.set_byte(child, field::STATUS, Status::Delegated as u8);
        self.store(child, own, field::CHILD);
        self.set_byte(own, field::LINK, link as u8);
    }
}
