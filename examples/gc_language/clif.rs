//! The code generator: cranelift-frontend, and coroc's markers.

use coroc::cranelift::{Cleanup, CoroBuilder, Markers};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, MemFlagsData, SourceLoc, Value};
use cranelift_frontend::{FunctionBuilder, Variable};
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Module};

use super::runtime::Op;
use super::syntax::Kind;
use super::target::{Left, Step, Target, routine_type};

pub struct Clif<'a> {
    pub b: FunctionBuilder<'a>,
    pub module: &'a mut JITModule,
    pub functions: &'a [FuncId],
    /// Takes an [`Op`] and its two operands.
    pub runtime: FuncId,
    /// Of the function that is being built.
    pub kind: Kind,
}

impl<'a> Clif<'a> {
    /// Starts the function, and gives its parameters.
    pub fn open(&mut self) -> Vec<Value> {
        let entry = self.b.create_block();
        self.b.append_block_params_for_function_params(entry);
        self.b.switch_to_block(entry);
        if self.kind != Kind::Plain {
            self.b.coro().routine(&routine_type(self.kind));
        }
        self.b.block_params(entry).to_vec()
    }

    fn call_id(&mut self, id: FuncId, args: &[Value]) -> Vec<Value> {
        let callee = self.module.declare_func_in_func(id, self.b.func);
        let call = self.b.ins().call(callee, args);
        self.b.inst_results(call).to_vec()
    }

    /// All the routines throw the same, so any of their types will do.
    fn catching(&mut self, handler: Block) -> Markers<'_, 'a> {
        self.b.coro().on_throw(handler, &routine_type(Kind::Generator))
    }
}

impl Target for Clif<'_> {
    type Value = Value;
    type Block = Block;
    type Variable = Variable;
    type Cleanup = Cleanup;

    fn set_line(&mut self, line: u32) {
        self.b.set_srcloc(SourceLoc::new(line));
    }

    fn constant(&mut self, number: i64) -> Value {
        self.b.ins().iconst(I64, number)
    }

    fn variable(&mut self) -> Variable {
        let variable = self.b.declare_var(I64);
        self.b.declare_var_needs_stack_map(variable);
        variable
    }

    fn get(&mut self, variable: Variable) -> Value {
        self.b.use_var(variable)
    }

    fn set(&mut self, variable: Variable, value: Value) {
        self.b.def_var(variable, value);
    }

    fn element(&mut self, object: Value, index: Value) -> Value {
        let word = self.constant(I64.bytes().into());
        let offset = self.b.ins().imul(index, word);
        self.b.ins().iadd(object, offset)
    }

    fn load(&mut self, address: Value, offset: i32) -> Value {
        self.b.ins().load(I64, MemFlagsData::trusted(), address, offset)
    }

    fn store(&mut self, value: Value, address: Value, offset: i32) {
        self.b.ins().store(MemFlagsData::trusted(), value, address, offset);
    }

    fn declare_reference(&mut self, value: Value) {
        self.b.declare_value_needs_stack_map(value);
    }

    fn block(&mut self) -> Block {
        self.b.create_block()
    }

    fn param(&mut self, block: Block) -> Value {
        self.b.append_block_param(block, I64)
    }

    fn switch_to(&mut self, block: Block) {
        self.b.switch_to_block(block);
    }

    fn jump(&mut self, block: Block, args: &[Value]) {
        let args: Vec<_> = args.iter().copied().map(BlockArg::Value).collect();
        self.b.ins().jump(block, &args);
    }

    fn branch_if_equal(&mut self, value: Value, number: i64, yes: Block, no: Block) {
        let ty = self.b.func.dfg.value_type(value);
        let number = self.b.ins().iconst(ty, number);
        let is_equal = self.b.ins().icmp(IntCC::Equal, value, number);
        self.b.ins().brif(is_equal, yes, &[], no, &[]);
    }

    fn runtime(&mut self, op: Op, a: Value, b: Value) -> Value {
        let op = self.constant(op as i64);
        self.call_id(self.runtime, &[op, a, b])[0]
    }

    fn call(&mut self, function: usize, args: &[Value]) -> Vec<Value> {
        self.call_id(self.functions[function], args)
    }

    fn return_(&mut self, result: Value) {
        let error = (self.kind == Kind::Plain).then(|| self.constant(0));
        self.b.ins().return_(&[&[result], error.as_slice()].concat());
    }

    fn throw(&mut self, error: Value) {
        if self.kind == Kind::Plain {
            let none = self.constant(0);
            self.b.ins().return_(&[none, error]);
        } else {
            self.b.coro().throw(&[error]);
        }
    }

    fn defer_runtime(&mut self, op: Op, b: Value) -> Cleanup {
        let args = [self.constant(op as i64), self.constant(0), b];
        let callee = self.module.declare_func_in_func(self.runtime, self.b.func);
        self.b.coro().defer(callee, &args)
    }

    fn own(&mut self, handle: Value, kind: Kind) -> Cleanup {
        self.b.coro().own(handle, &routine_type(kind))
    }

    fn run_cleanup(&mut self, cleanup: Cleanup) {
        self.b.coro().run_cleanup(cleanup);
    }

    fn destroy(&mut self, handle: Value) {
        self.b.coro().destroy(handle);
    }

    fn yield_(&mut self, item: Value, handler: Block) -> Value {
        let ty = routine_type(self.kind);
        self.catching(handler).yield_values(&ty, &[item])[0]
    }

    fn pend(&mut self, handler: Block) {
        self.catching(handler).suspend();
    }

    fn delegate(&mut self, handle: Value, kind: Kind, handler: Block) -> Value {
        self.catching(handler).delegate(handle, &routine_type(kind))[0]
    }

    fn delegate_shared(&mut self, handle: Value, handler: Block) -> [Value; 2] {
        let (ty, none) = (routine_type(Kind::Generator), self.constant(0));
        let (outcome, result) = self.catching(handler).delegate_shared(handle, &ty, &[none]);
        [outcome, result[0]]
    }

    fn status(&mut self, handle: Value) -> Value {
        self.b.coro().status(handle)
    }

    fn step(&mut self, step: Step, handle: Value, kind: Kind, value: Value) -> Value {
        let (markers, ty) = (self.b.coro(), routine_type(kind));
        match step {
            Step::Send if kind == Kind::Task => markers.poll(handle, &ty),
            Step::Send => markers.send(handle, &ty, &[value]),
            Step::Throw => markers.throw_into(handle, &ty, &[value]),
            Step::Close => markers.close(handle, &ty, &[value]),
        }
    }

    fn take(&mut self, left: Left, handle: Value, kind: Kind) -> Value {
        let (markers, ty) = (self.b.coro(), routine_type(kind));
        match left {
            Left::Item => markers.item_values(handle, &ty)[0],
            Left::Result => markers.result(handle, &ty)[0],
            Left::Error => markers.error(handle, &ty)[0],
        }
    }

    fn next(&mut self, handle: Value, kind: Kind, done: Block, handler: Block) -> Value {
        self.catching(handler).next_values(handle, &routine_type(kind), done)[0]
    }
}
