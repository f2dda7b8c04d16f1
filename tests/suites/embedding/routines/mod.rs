//! Routines from the builder, stepped by Rust and by compiled code.

mod collector;
mod delegation;
mod generators;
mod misuse;
mod tasks;
mod throwing;

use coroc::builder::Type::I64;
use coroc::builder::{Func, FunctionBuilder, Linkage, Signature, Value};
use coroc::routine::{Payload, Routine, RoutineType};
use coroc::{Arguments, RoutineFn};

use super::*;

/// Yields, receives, returns and throws one number each.
type Numbers<'a> = Routine<'a, i64, i64, i64, i64>;
type NumberTask<'a> = Routine<'a, (), (), i64, i64>;

fn numbers() -> RoutineType {
    RoutineType::new().yields([I64]).receives([I64]).returns([I64]).throws([I64])
}

fn number_task() -> RoutineType {
    RoutineType::new().asynchronous().returns([I64]).throws([I64])
}

impl Compiled {
    fn routine<A: Arguments, Y: Payload, S: Payload, R: Payload, E: Payload>(
        &self,
        name: &str,
    ) -> RoutineFn<'_, A, Y, S, R, E> {
        // SAFETY: no test's code has undefined behaviour.
        unsafe { self.jit.routine(name).unwrap() }
    }

    fn numbers(&self, name: &str, args: impl Arguments) -> Numbers<'_> {
        self.routine(name).call(args)
    }

    fn number_task(&self, name: &str, args: impl Arguments) -> NumberTask<'_> {
        self.routine(name).call(args)
    }
}

impl Fixture {
    /// Defines a routine of one number, which is given itself so that it can recurse.
    fn recursive(
        &mut self,
        name: &str,
        ty: &RoutineType,
        body: impl FnOnce(&mut FunctionBuilder, Func, Value),
    ) -> Func {
        let signature = Signature::routine(&[I64], ty);
        let own = self.module.declare(name, Linkage::Export, &signature).unwrap();
        self.define(name, signature, |b| {
            let n = b.param(0);
            body(b, own, n)
        })
    }

    /// Defines `echo(n)`, which yields `n`, then yields what it is sent, and returns the next. It notes 99 when it ends.
    fn echo(&mut self) -> Func {
        let note = self.note;
        self.recursive("echo", &numbers(), |b, _, n| {
            defer_note(b, note, 99);
            let sent = b.yield_values(&[n]);
            let sent = b.yield_values(&sent);
            b.return_(&sent);
        })
    }
}

fn plus(b: &mut FunctionBuilder, value: Value, number: i64) -> Value {
    let number = b.iconst(I64, number);
    b.iadd(value, number)
}

/// `try { body } catch (error) { handler }`, for an error of one number.
fn try_catch(
    b: &mut FunctionBuilder,
    body: impl FnOnce(&mut FunctionBuilder),
    handler: impl FnOnce(&mut FunctionBuilder, Value),
) {
    let (catch, join) = (b.create_block(), b.create_block());
    let error = b.append_block_param(catch, I64);
    b.begin_try(catch);
    body(b);
    b.end_try();
    if !b.is_terminated() {
        b.jump(join, &[]);
    }
    b.switch_to_block(catch);
    handler(b, error);
    if !b.is_terminated() {
        b.jump(join, &[]);
    }
    b.switch_to_block(join);
}

/// Calls a routine of one number and delegates to it.
fn delegate(b: &mut FunctionBuilder, callee: Func, ty: &RoutineType, argument: Value) -> Value {
    let child = b.call(callee, &[argument])[0];
    b.delegate(child, ty)[0]
}
