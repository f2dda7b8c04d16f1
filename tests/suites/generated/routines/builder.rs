//! The language's second code generator: coroc's builder, and its JIT.

use std::error::Error;

use coroc::builder::Type::{I64, Ptr};
use coroc::builder::{
    Block, Cleanup, Func, FunctionBuilder, IntCond, Linkage, ModuleBuilder, Signature, Value,
    Variable,
};
use coroc::routine::{Member, visit_stack};
use coroc::{Host, Options, Report};

use crate::language::heap::{Roots, Visit};
use crate::language::jit::with_start;
use crate::language::lower::lower;
use crate::language::runtime::{self, Op, Trace};
use crate::language::syntax::Kind;
use crate::language::target::{Left, Step, Target, routine_type};

struct JitStack;

impl Roots for JitStack {
    unsafe fn on_stack(&self, _: *const usize, visit: Visit) {
        // SAFETY: the routines are this thread's, and the collector runs none.
        unsafe { visit_stack(visit) }
    }
}

/// # Safety
/// The program has no type errors.
pub unsafe fn run(source: &str, options: &Options) -> Result<(Trace, Report), Box<dyn Error>> {
    let (program, mut module) = (with_start(source)?, ModuleBuilder::new());
    let runtime =
        module.declare("call", Linkage::Import, &Signature::function(&[I64; 4], &[I64]))?;
    let mut functions = Vec::new();
    for function in &program.functions {
        let params = vec![I64; function.params.len()];
        let signature = match function.kind {
            Kind::Plain => Signature::function(&params, &[I64]).throws([Member::reference(I64)]),
            kind => Signature::routine(&params, &routine_type(kind)),
        };
        functions.push(module.declare(&function.name, Linkage::Local, &signature)?);
    }
    let kinds: Vec<Kind> = program.functions.iter().map(|function| function.kind).collect();
    for (function, &id) in program.functions.iter().zip(&functions) {
        let mut target =
            Built { b: module.define(id), functions: &functions, kinds: &kinds, runtime };
        let params: Vec<Value> = (0..function.params.len()).map(|at| target.b.param(at)).collect();
        lower(&mut target, &program, function, &params)?;
        target.b.finish()?;
    }
    // The host cannot call a function that throws.
    let entry = module.declare("entry", Linkage::Export, &Signature::function(&[], &[]))?;
    let mut target =
        Built { b: module.define(entry), functions: &functions, kinds: &kinds, runtime };
    target.call(functions.len() - 1, &[]);
    target.b.return_(&[]);
    target.b.finish()?;

    let mut host = Host::new();
    host.symbol("call", runtime::call as *const u8);
    let jit = module.finish()?.jit(options, &host)?;
    // SAFETY: the caller's promise.
    let entry = unsafe { jit.function::<(), ()>("entry")? };
    Ok((runtime::run(&program.texts, Box::new(JitStack), || entry.call(())), jit.report().clone()))
}

struct Built<'a> {
    b: FunctionBuilder<'a>,
    functions: &'a [Func],
    kinds: &'a [Kind],
    runtime: Func,
}

impl<'a> Built<'a> {
    fn catching<T>(
        &mut self,
        handler: Block,
        build: impl FnOnce(&mut FunctionBuilder<'a>) -> T,
    ) -> T {
        self.b.begin_try(handler);
        let result = build(&mut self.b);
        self.b.end_try();
        result
    }

    /// The language keeps addresses and handles as integers.
    fn pointer(&mut self, value: Value) -> Value {
        if self.b.value_type(value) == Ptr { value } else { self.b.bitcast(Ptr, value) }
    }
}

impl Target for Built<'_> {
    type Value = Value;
    type Block = Block;
    type Variable = Variable;
    type Cleanup = Cleanup;

    fn set_line(&mut self, line: u32) {
        self.b.set_location("program", line, 0);
    }

    fn constant(&mut self, number: i64) -> Value {
        self.b.iconst(I64, number)
    }

    fn variable(&mut self) -> Variable {
        self.b.declare_reference_var("variable", I64)
    }

    fn get(&mut self, variable: Variable) -> Value {
        self.b.use_var(variable)
    }

    fn set(&mut self, variable: Variable, value: Value) {
        self.b.def_var(variable, value);
    }

    fn element(&mut self, object: Value, index: Value) -> Value {
        let word = self.constant(I64.bytes() as i64);
        let offset = self.b.imul(index, word);
        self.b.iadd(object, offset)
    }

    fn load(&mut self, address: Value, offset: i32) -> Value {
        let address = self.pointer(address);
        self.b.load(I64, address, offset)
    }

    fn store(&mut self, value: Value, address: Value, offset: i32) {
        let address = self.pointer(address);
        self.b.store(value, address, offset);
    }

    fn declare_reference(&mut self, value: Value) {
        self.b.declare_reference(value);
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
        self.b.jump(block, args);
    }

    fn branch_if_equal(&mut self, value: Value, number: i64, yes: Block, no: Block) {
        let ty = self.b.value_type(value);
        let number = self.b.iconst(ty, number);
        let is_equal = self.b.icmp(IntCond::Eq, value, number);
        self.b.brif(is_equal, yes, &[], no, &[]);
    }

    fn runtime(&mut self, op: Op, a: Value, b: Value) -> Value {
        let args = [self.constant(0), self.constant(op as i64), a, b];
        self.b.call(self.runtime, &args)[0]
    }

    fn call(&mut self, function: usize, args: &[Value]) -> Vec<Value> {
        let callee = self.functions[function];
        if self.kinds[function] != Kind::Plain {
            return self.b.call(callee, args);
        }
        let (handler, done, none) = (self.block(), self.block(), self.constant(0));
        let (error, results) = (self.param(handler), vec![self.param(done), self.param(done)]);
        let result = self.catching(handler, |b| b.call(callee, args)[0]);
        self.jump(done, &[result, none]);
        self.switch_to(handler);
        self.jump(done, &[none, error]);
        self.switch_to(done);
        results
    }

    fn return_(&mut self, result: Value) {
        self.b.return_(&[result]);
    }

    fn throw(&mut self, error: Value) {
        self.b.throw(&[error]);
    }

    fn defer_runtime(&mut self, op: Op, b: Value) -> Cleanup {
        let args = [self.constant(0), self.constant(op as i64), self.constant(0), b];
        self.b.defer(self.runtime, &args)
    }

    fn own(&mut self, handle: Value, kind: Kind) -> Cleanup {
        self.b.own(handle, &routine_type(kind))
    }

    fn run_cleanup(&mut self, cleanup: Cleanup) {
        self.b.run_cleanup(cleanup);
    }

    fn destroy(&mut self, handle: Value) {
        let handle = self.pointer(handle);
        self.b.intrinsic("coro.destroy", &[handle]);
    }

    fn yield_(&mut self, item: Value, handler: Block) -> Value {
        self.catching(handler, |b| b.yield_values(&[item])[0])
    }

    fn pend(&mut self, handler: Block) {
        self.catching(handler, FunctionBuilder::pend);
    }

    fn delegate(&mut self, handle: Value, kind: Kind, handler: Block) -> Value {
        self.catching(handler, |b| b.delegate(handle, &routine_type(kind))[0])
    }

    fn delegate_shared(&mut self, handle: Value, handler: Block) -> [Value; 2] {
        let (handle, ty, none) =
            (self.pointer(handle), routine_type(Kind::Generator), self.constant(0));
        let (outcome, result) = self.catching(handler, |b| b.delegate_shared(handle, &ty, &[none]));
        [outcome, result[0]]
    }

    fn status(&mut self, handle: Value) -> Value {
        let handle = self.pointer(handle);
        self.b.status(handle)
    }

    fn step(&mut self, step: Step, handle: Value, kind: Kind, value: Value) -> Value {
        let (handle, ty) = (self.pointer(handle), routine_type(kind));
        match step {
            Step::Send if kind == Kind::Task => self.b.poll(handle, &ty),
            Step::Send => self.b.send(handle, &ty, &[value]),
            Step::Throw => self.b.throw_into(handle, &ty, &[value]),
            Step::Close => self.b.close(handle, &ty, &[value]),
        }
    }

    fn take(&mut self, left: Left, handle: Value, kind: Kind) -> Value {
        let (handle, ty) = (self.pointer(handle), routine_type(kind));
        match left {
            Left::Item => self.b.item_values(handle, &ty)[0],
            Left::Result => self.b.result(handle, &ty)[0],
            Left::Error => self.b.error(handle, &ty)[0],
        }
    }

    fn next(&mut self, handle: Value, kind: Kind, done: Block, handler: Block) -> Value {
        let handle = self.pointer(handle);
        self.catching(handler, |b| b.next_values(handle, &routine_type(kind), done)[0])
    }
}
