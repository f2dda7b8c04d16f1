//! What the lowering needs of a code generator. `clif` has it for Cranelift's IR, and coroc's tests for the builder.

use coroc::routine::{Member, RoutineType};

use super::runtime::Op;
use super::syntax::Kind;

/// Whatever crosses between a routine and its user is one reference.
pub fn routine_type(kind: Kind) -> RoutineType {
    let object = || [Member::reference(coroc::builder::Type::I64)];
    let ends = RoutineType::new().returns(object()).throws(object());
    match kind {
        Kind::Plain => unreachable!("a plain function is no routine"),
        Kind::Generator => ends.yields(object()).receives(object()),
        Kind::Task => ends.asynchronous(),
        Kind::AsyncGenerator => ends.yields(object()).receives(object()).asynchronous(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Send,
    Throw,
    Close,
}

/// What a step can leave in a routine.
#[derive(Clone, Copy)]
pub enum Left {
    Item,
    Result,
    Error,
}

/// Builds one function. Values have 64 bits, but for a status. A `handler` is a block whose parameter takes an error.
pub trait Target {
    type Value: Copy;
    type Block: Copy;
    type Variable: Copy;
    type Cleanup: Copy;

    fn set_line(&mut self, line: u32);
    fn constant(&mut self, number: i64) -> Self::Value;
    /// A variable that holds references.
    fn variable(&mut self) -> Self::Variable;
    fn get(&mut self, variable: Self::Variable) -> Self::Value;
    fn set(&mut self, variable: Self::Variable, value: Self::Value);
    /// `object + 8 * index`, which is no reference, and so is stale after the next call.
    fn element(&mut self, object: Self::Value, index: Self::Value) -> Self::Value;
    fn load(&mut self, address: Self::Value, offset: i32) -> Self::Value;
    fn store(&mut self, value: Self::Value, address: Self::Value, offset: i32);
    fn declare_reference(&mut self, value: Self::Value);

    fn block(&mut self) -> Self::Block;
    fn param(&mut self, block: Self::Block) -> Self::Value;
    fn switch_to(&mut self, block: Self::Block);
    fn jump(&mut self, block: Self::Block, args: &[Self::Value]);
    fn branch_if_equal(
        &mut self,
        value: Self::Value,
        number: i64,
        yes: Self::Block,
        no: Self::Block,
    );

    fn runtime(&mut self, op: Op, a: Self::Value, b: Self::Value) -> Self::Value;
    /// Calls the program's function of this number. A routine gives its handle, and a plain function its result and its
    /// error, of which one is `None`.
    fn call(&mut self, function: usize, args: &[Self::Value]) -> Vec<Self::Value>;
    fn return_(&mut self, result: Self::Value);
    fn throw(&mut self, error: Self::Value);

    fn defer_runtime(&mut self, op: Op, b: Self::Value) -> Self::Cleanup;
    fn own(&mut self, handle: Self::Value, kind: Kind) -> Self::Cleanup;
    fn run_cleanup(&mut self, cleanup: Self::Cleanup);
    fn destroy(&mut self, handle: Self::Value);

    fn yield_(&mut self, item: Self::Value, handler: Self::Block) -> Self::Value;
    fn pend(&mut self, handler: Self::Block);
    fn delegate(&mut self, handle: Self::Value, kind: Kind, handler: Self::Block) -> Self::Value;
    /// Gives a generator's outcome and its result.
    fn delegate_shared(&mut self, handle: Self::Value, handler: Self::Block) -> [Self::Value; 2];
    fn status(&mut self, handle: Self::Value) -> Self::Value;
    /// Gives the outcome. A task is sent nothing.
    fn step(
        &mut self,
        step: Step,
        handle: Self::Value,
        kind: Kind,
        value: Self::Value,
    ) -> Self::Value;
    fn take(&mut self, left: Left, handle: Self::Value, kind: Kind) -> Self::Value;
    fn next(
        &mut self,
        handle: Self::Value,
        kind: Kind,
        done: Self::Block,
        handler: Self::Block,
    ) -> Self::Value;
}
