//! Adds what a linker and its start files would: `__dso_handle`, the functions that the C library has only in
//! a static archive, and the calls to constructors and destructors.

use std::sync::Arc;

use coro_ir::{
    Body, Call, Definition, Function, Global, Initializer, Linkage, Loc, Module, Op, Signature,
    Symbol, Type, Value,
};

/// Each of these passes its pointers on to a shared function, then so many nulls, then `__dso_handle`.
const STATIC_WRAPPERS: [(&str, usize, &str, usize); 3] = [
    ("atexit", 1, "__cxa_atexit", 1),
    ("at_quick_exit", 1, "__cxa_at_quick_exit", 0),
    ("pthread_atfork", 3, "__register_atfork", 0),
];

pub(crate) struct Startup {
    /// Runs the constructors, and makes the destructors an exit handler.
    pub start: Symbol,
    /// Runs this module's exit handlers now.
    pub finish: Symbol,
    /// Is to be defined as what `__register_frame` takes.
    pub unwind_tables: Symbol,
}

impl Startup {
    /// With `registers_tables`, `start` and `finish` also tell the unwinder of the module.
    pub fn add(module: &mut Module, registers_tables: bool) -> Self {
        let unwind_tables = module.add("coroc.unwind_tables", Linkage::Internal, word(true));
        let dso_handle = match module.lookup("__dso_handle") {
            Some(own) if module[own].is_defined() => own,
            Some(declared) if module.global(declared).is_some() => {
                give_definition(module, declared, word(false));
                declared
            }
            _ => module.add("__dso_handle", Linkage::Internal, word(false)),
        };
        let handle = Some(dso_handle);
        for (name, count, shared, nulls) in STATIC_WRAPPERS {
            let is_wanted =
                |&symbol: &Symbol| module.function(symbol).is_some_and(|it| it.body.is_none());
            if let Some(symbol) = module.lookup(name).filter(is_wanted) {
                let mut wrapper = Calls::new(count);
                let mut extra = vec![None; nulls];
                extra.push(handle);
                let status = wrapper.call(import(module, shared), &extra, &[Type::I32]);
                give_definition(module, symbol, wrapper.finish(&status));
            }
        }

        let (mut start, mut finish) = (Calls::new(0), Calls::new(0));
        if registers_tables {
            start.call(import(module, "__register_frame"), &[Some(unwind_tables)], &[]);
        }
        if !module.destructors.is_empty() {
            let mut destroy = Calls::new(0);
            for (_, destructor) in by_priority(&module.destructors).into_iter().rev() {
                destroy.call(destructor, &[], &[]);
            }
            let destroy = module.add("coroc.destructors", Linkage::Internal, destroy.finish(&[]));
            start.call(import(module, "__cxa_atexit"), &[Some(destroy), None, handle], &[]);
        }
        for (_, constructor) in by_priority(&module.constructors) {
            start.call(constructor, &[], &[]);
        }
        finish.call(import(module, "__cxa_finalize"), &[handle], &[]);
        if registers_tables {
            finish.call(import(module, "__deregister_frame"), &[Some(unwind_tables)], &[]);
        }
        Self {
            start: module.add("coroc.start", Linkage::Internal, start.finish(&[])),
            finish: module.add("coroc.finish", Linkage::Internal, finish.finish(&[])),
            unwind_tables,
        }
    }

    pub fn roots(&self) -> [Symbol; 3] {
        [self.start, self.finish, self.unwind_tables]
    }
}

/// Constructors or destructors, lowest priority first and otherwise in their order.
pub(crate) fn by_priority(hooks: &[(u32, Symbol)]) -> Vec<(u32, Symbol)> {
    let mut hooks = hooks.to_vec();
    hooks.sort_by_key(|&(priority, _)| priority);
    hooks
}

fn word(constant: bool) -> Definition {
    let initializer = Some(Initializer::default());
    Definition::Global(Global { size: 8, align: 8, constant, thread_local: false, initializer })
}

fn give_definition(module: &mut Module, symbol: Symbol, definition: Definition) {
    module[symbol].linkage = Linkage::Internal;
    module[symbol].definition = definition;
}

/// A function of the C library or the unwinder, unless the module has its own for all to use.
fn import(module: &mut Module, name: &str) -> Symbol {
    if let Some(known) = module.lookup(name) {
        if module.function(known).is_some() && module[known].linkage != Linkage::Internal {
            return known;
        }
        module.rename(known, &format!("{name}.own"));
    }
    module.add(name, Linkage::External, Definition::Function(Function::default()))
}

/// A function that takes pointers, and is one run of calls.
struct Calls {
    body: Body,
}

impl Calls {
    fn new(pointers: usize) -> Self {
        let mut body = Body::default();
        let entry = body.add_block();
        for _ in 0..pointers {
            body.add_param(entry, Type::Ptr);
        }
        Self { body }
    }

    /// Passes the function's own parameters, and then these addresses or nulls.
    fn call(&mut self, callee: Symbol, extra: &[Option<Symbol>], results: &[Type]) -> Vec<Value> {
        let body = &mut self.body;
        let mut args = vec![body.symbol_address(callee)];
        args.extend(&body[body.entry()].params);
        for &symbol in extra {
            args.push(match symbol {
                Some(symbol) => body.symbol_address(symbol),
                None => body.null(),
            });
        }
        let signature = Arc::new(Signature::new(&vec![Type::Ptr; args.len() - 1], results));
        let op = Op::Call(Call::new(signature));
        let call = body.append(body.entry(), op, &args, results, Loc::default());
        body[call].results.to_vec()
    }

    fn finish(mut self, results: &[Value]) -> Definition {
        let body = &mut self.body;
        body.terminate(body.entry(), Op::Return, results, Vec::new(), Loc::default());
        let types = |values: &[Value]| values.iter().map(|&it| body.ty(it)).collect::<Vec<_>>();
        let signature = Signature::new(&types(&body[body.entry()].params), &types(results));
        let body = Some(Box::new(self.body));
        Definition::Function(Function { body, ..Function::declared(signature) })
    }
}
