//! Waits for several routines at once.
//!
//! Each poll of the waiting routine polls every one that is not done, in order. Once the matter is decided, the others are
//! closed and then polled until they are done too, so that their handlers can await.

use super::Step;
use crate::builder::Builder;
use crate::routine::{Command, Payload, RoutineType, Status, field};
use crate::{BinaryOp, Edge, IntCond, Module, Op, Type, Value, Values};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Join {
    /// The first that throws decides it.
    All,
    /// The first that ends decides it.
    First,
}

/// An array of handles.
#[derive(Clone, Copy)]
struct Handles {
    address: Value,
    count: Value,
}

/// The position of the routine that decided the matter, while none has.
const NOBODY: i64 = -1;

impl Builder {
    /// Leaves all `count` routines whose handles lie at `address` done, and gives the position of the one that decided
    /// the matter, or -1. The others are closed with `reason`. An error of that one is raised here, as is one that is thrown
    /// at this routine while it waits, with which all are closed.
    pub fn join(
        &mut self,
        module: &mut Module,
        join: Join,
        [address, count]: [Value; 2],
        reason: &[Value],
    ) -> Value {
        let word = if join == Join::All { "join" } else { "race" };
        let nobody = self.body.int(Type::I64, NOBODY);
        let Some((own, _)) = self.own_routine(word) else { return nobody };
        let members = own.members(Payload::Error);
        if !self.check_members(word, members, reason) {
            return nobody;
        }
        self.declare_members(members, reason);
        let task = RoutineType::task_that_throws(members);
        let handles = Handles { address, count };
        let [round, decided, cancel] = self.blocks();
        let winner = self.body.add_param(decided, Type::I64);
        // Who decided it, whether this routine has an error to raise in the end, and what the others are closed with.
        let (position, is_interrupted) =
            (self.body.add_param(cancel, Type::I64), self.body.add_param(cancel, Type::I1));
        let error: Values = members.iter().map(|it| self.body.add_param(cancel, it.ty())).collect();
        self.declare_members(members, &error);
        let [no, yes] = [0, 1].map(|bit| self.body.int(Type::I1, bit));
        self.jump(round, &[]);

        self.switch_to(round);
        let waiting = self.poll_each(module, handles, &task, Step::Poll, |this, index, status| {
            let least = if join == Join::First { Status::Returned } else { Status::Threw };
            let decides = this.compare(IntCond::Uge, status, least as i64);
            this.leave_if(decides, Edge::new(decided, &[index]));
        });
        let are_done = self.compare(IntCond::Eq, waiting, 0);
        self.leave_if(are_done, Edge::new(decided, &[nobody]));
        let root = self.wait_for(module, waiting);
        let goes_on = self.byte_is(IntCond::Eq, root, field::COMMAND, Command::Send as u8);
        self.leave_if(goes_on, round.into());
        let thrown = self.read_payload(root, &task, Payload::Error);
        self.jump(cancel, &[&[nobody, yes], &thrown[..]].concat());

        self.switch_to(decided);
        self.jump(cancel, &[&[winner, no], reason].concat());

        self.switch_to(cancel);
        self.close_each(module, handles, &task, &error);
        self.when(is_interrupted, |this| this.raise(word, &error));
        let has_winner = self.compare(IntCond::Ne, position, NOBODY);
        self.when(has_winner, |this| {
            let winner = this.handle_at(handles, position);
            this.raise_if_threw(winner);
        });
        position
    }

    /// Closes the routines, and waits until all are done. If this routine is thrown at meanwhile, it closes them with that
    /// error again, and raises it in the end.
    fn close_each(
        &mut self,
        module: &mut Module,
        handles: Handles,
        task: &RoutineType,
        reason: &[Value],
    ) {
        let members = task.members(Payload::Error);
        let [close, test, done] = self.blocks();
        let is_interrupted = self.body.add_param(close, Type::I1);
        let error: Values = members.iter().map(|it| self.body.add_param(close, it.ty())).collect();
        self.declare_members(members, &error);
        let waiting = self.body.add_param(test, Type::Ptr);
        let [no, yes] = [0, 1].map(|bit| self.body.int(Type::I1, bit));
        self.jump(close, &[&[no], reason].concat());

        self.switch_to(close);
        let first = self.poll_each(module, handles, task, Step::Close(&error), |_, _, _| {});
        self.jump(test, &[first]);

        self.switch_to(test);
        let are_done = self.compare(IntCond::Eq, waiting, 0);
        self.leave_if(are_done, done.into());
        let root = self.wait_for(module, waiting);
        let is_thrown = self.byte_is(IntCond::Ne, root, field::COMMAND, Command::Send as u8);
        self.when(is_thrown, |this| {
            let thrown = this.read_payload(root, task, Payload::Error);
            this.jump(close, &[&[yes], &thrown[..]].concat());
        });
        let next = self.poll_each(module, handles, task, Step::Poll, |_, _, _| {});
        self.jump(test, &[next]);

        self.switch_to(done);
        self.when(is_interrupted, |this| this.raise("join", &error));
    }

    /// Steps each routine that is not done, and shows `visit` its position and its status afterwards. Gives the first
    /// that is still not done, or null. One that is running, or yields, could never be waited for, and stops the program.
    fn poll_each(
        &mut self,
        module: &mut Module,
        handles: Handles,
        task: &RoutineType,
        step: Step,
        mut visit: impl FnMut(&mut Self, Value, Value),
    ) -> Value {
        let [next, done] = self.blocks();
        let (index, waiting) =
            (self.body.add_param(next, Type::I64), self.body.add_param(next, Type::Ptr));
        let start = [self.zero(Type::I64), self.zero(Type::Ptr)];
        self.jump(next, &start);

        self.switch_to(next);
        let is_past = self.compute(Op::ICmp(IntCond::Sge), &[index, handles.count], None);
        self.leave_if(is_past, done.into());
        let handle = self.handle_at(handles, index);
        let outcome = self.step_once(module, handle, task, step);
        for refused in [Status::Running, Status::Yielded] {
            let is_so = self.compare(IntCond::Eq, outcome, refused as i64);
            self.when(is_so, Self::trap);
        }
        let status = self.load(Type::I8, handle, field::STATUS);
        visit(self, index, status);
        let is_suspended = self.compare(IntCond::Ult, status, Status::Running as i64);
        let is_first = self.compare(IntCond::Eq, waiting, 0);
        let takes_over = self.compute(Op::Binary(BinaryOp::And), &[is_suspended, is_first], None);
        let first = self.compute(Op::Select, &[takes_over, handle, waiting], None);
        let one = self.body.int(Type::I64, 1);
        let following = self.compute(Op::Binary(BinaryOp::Add), &[index, one], None);
        self.jump(next, &[following, first]);
        self.switch_to(done);
        waiting
    }

    fn handle_at(&mut self, handles: Handles, index: Value) -> Value {
        let size = self.body.int(Type::I64, Type::Ptr.bytes());
        let bytes = self.compute(Op::Binary(BinaryOp::Mul), &[index, size], None);
        let address = self.compute(Op::PtrAdd, &[handles.address, bytes], None);
        self.load(Type::Ptr, address, 0)
    }
}
