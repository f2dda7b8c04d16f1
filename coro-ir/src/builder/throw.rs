//! `try`, `catch` and `throw` as plain control flow, with no unwinder.
//!
//! Inside a function a throw is a jump. A routine that nothing catches in ends with the status `Threw`. A function that
//! throws has more results than it states: the error, and then whether there is one.

use super::Builder;
use crate::routine::{Member, Payload};
use crate::{Block, Cleanup, Edge, Intrinsic, Op, SlotData, Type, Value, Values};

/// Where a throw goes.
#[derive(Clone, Copy)]
pub(super) struct Catch {
    /// Takes the error.
    handler: Block,
    /// The cleanups that were deferred since this one run on the way.
    scope: Cleanup,
}

impl Builder {
    /// A cleanup that does nothing. Running it runs those that were deferred since.
    pub fn scope(&mut self) -> Cleanup {
        let nothing = self.zero(Type::I1);
        self.defer(Op::Intrinsic(Intrinsic::Freeze), &[nothing])
    }

    /// Until the matching [`Self::end_try`], whatever is raised goes to `handler`, whose parameters take the error.
    pub fn begin_try(&mut self, handler: Block) {
        let scope = self.scope();
        self.catches.push(Catch { handler, scope });
    }

    /// Unless the block has ended, this runs the cleanups that were deferred in the `try`.
    pub fn end_try(&mut self) {
        match self.catches.pop() {
            Some(catch) if !self.is_terminated() => self.run_cleanup(catch.scope),
            Some(_) => {}
            None => self.fail("`end_try` has no `begin_try`"),
        }
    }

    /// Makes a plain function throw such errors. Its signature has the results for that.
    pub fn set_throws(&mut self, error: &[Member]) {
        self.throws = Some(error.to_vec());
    }

    /// The types that a throw takes here, if it can go anywhere.
    fn error_types(&self) -> Option<Vec<Type>> {
        match self.catches.last() {
            Some(catch) => {
                Some(self.body[catch.handler].params.iter().map(|&it| self.body.ty(it)).collect())
            }
            None => Some(self.throws.as_ref()?.iter().map(|member| member.ty()).collect()),
        }
    }

    pub(super) fn can_raise(&self, error: &[Value]) -> bool {
        self.error_types()
            .is_some_and(|types| types.into_iter().eq(error.iter().map(|&it| self.body.ty(it))))
    }

    /// Ends the block by throwing. `word` is the operation that does so.
    pub fn raise(&mut self, word: &str, error: &[Value]) {
        if !self.can_raise(error) {
            let given = listed(error.iter().map(|&value| self.body.ty(value)));
            self.fail(match self.error_types() {
                Some(wanted) => {
                    format!("`{word}` throws {given} where {} is caught", listed(wanted))
                }
                None => format!(
                    "`{word}` can throw, but is in no `try`, and its function does not throw"
                ),
            });
            return self.trap();
        }
        if let Some(&Catch { handler, scope }) = self.catches.last() {
            self.run_cleanup(scope);
            // The handler's parameters are references if these are.
            self.passed_on.extend(error.iter().copied().zip(self.body[handler].params.clone()));
            return self.jump(handler, error);
        }
        if self.routine.is_some() {
            return self.end_routine(word, Payload::Error, error);
        }
        let (signature, members) =
            (self.signature.clone(), self.throws.clone().unwrap_or_default());
        self.declare_members(&members, error);
        self.run_all_cleanups(word, &[]);
        let stated = &signature.results[..signature.results.len() - error.len() - 1];
        let mut results: Values = stated.iter().map(|result| self.zero(result.ty)).collect();
        results.extend(error.iter().copied().chain([self.body.int(Type::I1, 1)]));
        self.emit(Op::Return, &results, None, Vec::new());
    }

    /// Ends the block of a function that is no coroutine, or a raw one, by running its cleanups and returning.
    pub fn return_values(&mut self, values: &[Value]) {
        self.run_all_cleanups("return", values);
        let mut results = Values::from_slice(values);
        if let Some(members) = self.throws.clone() {
            results.extend(self.zeros(&members));
            results.push(self.zero(Type::I1));
        }
        self.emit(Op::Return, &results, None, Vec::new());
    }

    /// Takes all the results of a function that throws such errors, raises its error if it has one, and gives the rest.
    pub fn raise_if_thrown(&mut self, results: &[Value], error: &[Member]) -> Values {
        let (&has_thrown, rest) = results.split_last().expect("the last result is the flag");
        let (stated, thrown) = rest.split_at(rest.len() - error.len());
        self.declare_members(error, thrown);
        self.when(has_thrown, |this| this.raise("call", thrown));
        stated.into()
    }

    /// Runs `then` if the condition holds. Unless that ends its block, both ways go on here.
    pub(super) fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let (taken, rest) = (self.body.add_block(), self.body.add_block());
        self.emit(Op::Branch, &[condition], None, vec![taken.into(), Edge::from(rest)]);
        self.switch_to(taken);
        then(self);
        if !self.is_terminated() {
            self.jump(rest, &[]);
        }
        self.switch_to(rest);
    }

    pub(super) fn trap(&mut self) {
        self.emit(Op::Intrinsic(Intrinsic::Trap), &[], None, Vec::new());
        self.emit(Op::Unreachable, &[], None, Vec::new());
    }

    pub(super) fn check_members(
        &mut self,
        word: &str,
        members: &[Member],
        values: &[Value],
    ) -> bool {
        let wanted: Vec<Type> = members.iter().map(|member| member.ty()).collect();
        let given: Vec<Type> = values.iter().map(|&value| self.body.ty(value)).collect();
        let agree = wanted == given;
        if !agree {
            self.fail(format!("`{word}` needs {} where it has {}", listed(wanted), listed(given)));
        }
        agree
    }

    pub(super) fn declare_members(&mut self, members: &[Member], values: &[Value]) {
        for (member, &value) in members.iter().zip(values) {
            if let Member::Reference(_) = member {
                self.declare_reference(value);
            }
        }
    }

    /// A struct's zeros are in a new slot.
    pub(super) fn zeros(&mut self, members: &[Member]) -> Values {
        let zero = |&member: &Member| {
            let Member::Struct { size, align } = member else { return self.zero(member.ty()) };
            let slot = self.body.slots.push(SlotData::new(size.into(), align.into()));
            let operands =
                [self.body.slot_address(slot), self.zero(Type::I8), self.body.int(Type::I64, size)];
            self.emit(Op::Intrinsic(Intrinsic::Memset), &operands, None, Vec::new());
            operands[0]
        };
        members.iter().map(zero).collect()
    }
}

fn listed(types: impl IntoIterator<Item = Type>) -> String {
    format!("({})", types.into_iter().map(Type::word).collect::<Vec<_>>().join(", "))
}
