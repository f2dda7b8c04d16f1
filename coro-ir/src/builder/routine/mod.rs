//! Writes the `routine` protocol, for every front end that builds its own code. This file has a routine's own suspends.
//!
//! The protocol is ordinary code on the promise, so no pass knows of it. Two habits keep that code from hindering them:
//!
//! - A frame that is alone has null for the other end of its chain, and never its own handle.
//! - A slow path is given only what was loaded from the frame, such as its parent.
//!
//! So the frame of a routine that never delegates does not escape. Once it is elided its fields become values, the slow
//! paths fold away, and what is left is the code of a plain generator.

mod delegation;
mod joins;
mod runtime;
mod steps;
mod table;

use std::sync::Arc;

pub use self::joins::Join;
pub use self::steps::Step;
use super::Builder;
use crate::routine::{Command, Member, Payload, RoutineType, Status, field};
use crate::{
    Block, Edge, Inst, IntCond, Intrinsic, Loc, Module, Op, Protocol, SlotData, Symbol, Type,
    Value, Values, header,
};

/// The routine that is being built.
pub(super) struct Routine {
    ty: Arc<RoutineType>,
    handle: Value,
    /// It is filled in when the body is finished.
    table: Symbol,
    /// Site `n` is entry `n - 1`.
    sites: Vec<Site>,
}

/// A suspend that may be resumed.
struct Site {
    suspend: Inst,
    loc: Loc,
}

impl Builder {
    /// Makes the coroutine a routine. [`Self::first_suspend`] has to follow.
    pub(super) fn open_routine(&mut self, module: &mut Module, ty: Arc<RoutineType>) {
        let Some(handle) = self.short_form.as_ref().map(|form| form.handle) else { return };
        self.add_promise(ty.end() - header::SIZE, ty.align());
        self.throws = Some(ty.members(Payload::Error).to_vec());
        let table = self.declare_table(module);
        self.routine = Some(Routine { ty, handle, table, sites: Vec::new() });
    }

    /// The routine's type and handle. Anywhere else, `word` is a fault.
    fn own_routine(&mut self, word: &str) -> Option<(Arc<RoutineType>, Value)> {
        let own = self.routine.as_ref().map(|routine| (routine.ty.clone(), routine.handle));
        if own.is_none() {
            self.fail(format!("`{word}` can stand only in a routine"));
        }
        own
    }

    pub(super) fn is_async_routine(&self) -> bool {
        self.routine.as_ref().is_some_and(|routine| routine.ty.is_async)
    }

    pub(super) fn start_routine(&mut self, module: &mut Module) {
        let Some(&Routine { handle, table, .. }) = self.routine.as_ref() else { return };
        let (null, table) = (self.zero(Type::Ptr), self.body.symbol_address(table));
        if self.is_async_routine() {
            self.store(null, handle, field::CONTEXT);
        }
        self.store(table, handle, field::TABLE);
        self.store(null, handle, field::END);
        for (offset, byte) in
            [(field::STATUS, Status::Unstarted as u8), (field::LINK, 0), (field::CLOSING, 0)]
        {
            self.set_byte(handle, offset, byte);
        }
        self.site(module, false);
        self.obey_command();
    }

    /// Hands items to whoever steps the chain, and gives what they send next. If they throw or close, that is raised here.
    pub fn yield_values(&mut self, module: &mut Module, items: &[Value]) -> Values {
        let Some((ty, _)) = self.own_routine("yield") else { return Values::new() };
        if !ty.is_generator {
            self.fail("`yield` can stand only in a routine whose type yields");
        }
        let root = self.root();
        self.write_payload("yield", root, &ty, Payload::Item, items);
        self.set_byte(root, field::STATUS, Status::Yielded as u8);
        self.site(module, false);
        let root = self.obey_command();
        self.read_payload(root, &ty, Payload::Sent)
    }

    /// Ends the poll that is under way as not ready. If the next step throws or closes, that is raised here.
    pub fn pend(&mut self, module: &mut Module) {
        self.pend_quietly(module);
        self.obey_command();
    }

    /// The same, but it leaves the command to the caller.
    fn pend_quietly(&mut self, module: &mut Module) {
        if !self.is_async_routine() {
            return self.fail("a routine can wait only if its type is `async`");
        }
        let root = self.root();
        self.set_byte(root, field::STATUS, Status::Pending as u8);
        self.site(module, false);
    }

    /// Runs the pending cleanups, and ends the routine with a result or an error.
    pub(super) fn end_routine(&mut self, word: &str, payload: Payload, values: &[Value]) {
        let Some((ty, handle)) = self.own_routine(word) else { return };
        self.declare_members(ty.members(payload), values);
        // A cleanup may write to the struct that is being returned.
        let values = self.own_copies(ty.members(payload), values);
        // The members say which of the values are references, so the cleanups hide none from the stack maps.
        self.run_all_cleanups(word, &[]);
        self.write_payload(word, handle, &ty, payload, &values);
        let status = if payload == Payload::Error { Status::Threw } else { Status::Returned };
        self.set_byte(handle, field::STATUS, status as u8);
        self.suspend(true);
    }

    /// The frame that has the command and the values of this step. It can be another after each suspend.
    pub(super) fn root(&mut self) -> Value {
        let Some(&Routine { handle, .. }) = self.routine.as_ref() else {
            return self.zero(Type::Ptr);
        };
        let end = self.load(Type::Ptr, handle, field::END);
        self.other_end(handle, end)
    }

    fn other_end(&mut self, frame: Value, end: Value) -> Value {
        let is_alone = self.compare(IntCond::Eq, end, 0);
        self.compute(Op::Select, &[is_alone, frame, end], None)
    }

    /// Raises the error unless the command is to send. Gives the root.
    fn obey_command(&mut self) -> Value {
        let root = self.root();
        let is_thrown = self.byte_is(IntCond::Ne, root, field::COMMAND, Command::Send as u8);
        self.when(is_thrown, |this| this.raise_from(root));
        root
    }

    /// Raises the error that a frame of this routine's error type holds.
    fn raise_from(&mut self, frame: Value) {
        let Some((ty, _)) = self.own_routine("throw") else { return };
        let error = self.read_payload(frame, &ty, Payload::Error);
        self.raise("throw", &error);
    }

    /// Suspends at a new site. Its destroy edge takes the frame out of its chain first, in whatever order a collector
    /// destroys that.
    fn site(&mut self, module: &mut Module, delegates: bool) {
        let (Some(routine), Some(form)) = (&self.routine, &self.short_form) else { return };
        let (handle, number) = (routine.handle, routine.sites.len() as i64 + 1);
        let (release, suspended) = (form.release, form.suspended);
        let number = self.body.int(Type::I32, number);
        self.store(number, handle, field::SITE);
        let [resumed, destroyed] = [(); 2].map(|()| self.body.add_block());
        let nothing = [self.zero(Type::Token), self.zero(Type::Ptr)];
        let edges = [resumed, destroyed, suspended].map(Edge::from).into();
        let suspend = self.emit(Op::Suspend { is_final: false }, &nothing, None, edges);
        if let Some(routine) = &mut self.routine {
            routine.sites.push(Site { suspend, loc: self.loc });
        }

        self.switch_to(destroyed);
        self.leave_chain(module, handle);
        if delegates {
            self.call_runtime(module, "drop_delegates", handle);
        }
        self.set_byte(handle, field::STATUS, Status::Running as u8);
        self.jump(release, &[]);
        self.switch_to(resumed);
    }

    /// A routine that an exception has left stays in its chain. So the final suspend for that case leaves it as a site does.
    pub(super) fn leave_chain_after_unwinding(&mut self, module: &mut Module, suspend: Inst) {
        let Some(&Routine { handle, .. }) = self.routine.as_ref() else { return };
        let destroyed = self.body.add_block();
        let release =
            std::mem::replace(&mut self.body[suspend].edges[Edge::DESTROY].block, destroyed);
        self.switch_to(destroyed);
        self.leave_chain(module, handle);
        self.jump(release, &[]);
    }

    fn leave_chain(&mut self, module: &mut Module, handle: Value) {
        let is_delegate = self.status_is(handle, Status::Delegated);
        self.when(is_delegate, |this| {
            let parent = this.load(Type::Ptr, handle, field::PARENT);
            this.call_runtime(module, "cut", parent);
        });
    }

    fn write_payload(
        &mut self,
        word: &str,
        frame: Value,
        ty: &RoutineType,
        payload: Payload,
        values: &[Value],
    ) {
        if !self.check_members(word, ty.members(payload), values) {
            return;
        }
        for ((member, offset), &value) in ty.fields(payload).into_iter().zip(values) {
            match member {
                Member::Struct { size, .. } => {
                    let field = self.offset(frame, offset);
                    self.copy(field, value, size);
                }
                _ => self.store(value, frame, offset),
            }
        }
    }

    /// A struct is copied into a new slot, because the frame may be gone before it is used.
    pub fn read_payload(&mut self, frame: Value, ty: &RoutineType, payload: Payload) -> Values {
        let read = |(member, offset)| match member {
            Member::Struct { .. } => self.offset(frame, offset),
            _ => self.load(member.ty(), frame, offset),
        };
        let values: Values = ty.fields(payload).into_iter().map(read).collect();
        self.declare_members(ty.members(payload), &values);
        self.own_copies(ty.members(payload), &values)
    }

    fn own_copies(&mut self, members: &[Member], values: &[Value]) -> Values {
        let mut copies = Values::from_slice(values);
        for (member, value) in members.iter().zip(&mut copies) {
            if let Member::Struct { size, align } = *member {
                let slot = self.body.slots.push(SlotData::new(size.into(), align.into()));
                let from = std::mem::replace(value, self.body.slot_address(slot));
                self.copy(*value, from, size);
            }
        }
        copies
    }

    fn copy(&mut self, to: Value, from: Value, size: u32) {
        let size = self.body.int(Type::I64, size);
        self.emit(Op::Intrinsic(Intrinsic::Memcpy), &[to, from, size], None, Vec::new());
    }

    fn offset(&mut self, address: Value, bytes: i32) -> Value {
        let bytes = self.body.int(Type::I64, bytes);
        self.compute(Op::PtrAdd, &[address, bytes], None)
    }

    fn byte(&mut self, number: u8) -> Value {
        self.body.int(Type::I8, number)
    }

    fn set_byte(&mut self, frame: Value, offset: i32, number: u8) {
        let number = self.byte(number);
        self.store(number, frame, offset);
    }

    fn byte_is(&mut self, cond: IntCond, frame: Value, offset: i32, number: u8) -> Value {
        let byte = self.load(Type::I8, frame, offset);
        self.compare(cond, byte, number.into())
    }

    fn status_is(&mut self, frame: Value, status: Status) -> Value {
        self.byte_is(IntCond::Eq, frame, field::STATUS, status as u8)
    }

    /// Ends the block with a choice by a byte.
    fn switch_on(&mut self, byte: Value, cases: &[(u8, Edge)], default: Edge) {
        let numbers = cases.iter().map(|(number, _)| u128::from(*number)).collect();
        let edges = cases.iter().map(|(_, edge)| edge.clone()).chain([default]).collect();
        self.emit(Op::Switch(numbers), &[byte], None, edges);
    }

    fn blocks<const N: usize>(&mut self) -> [Block; N] {
        [(); N].map(|()| self.body.add_block())
    }

    fn check_routine(&mut self, module: &Module, word: &str, handle: Value, ty: &RoutineType) {
        self.check_protocol(
            module,
            word,
            handle,
            |it| matches!(it, Protocol::Routine(own) if **own == *ty),
        );
    }
}
