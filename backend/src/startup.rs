//! Adds what a linker and its start files would: `__dso_handle`, the functions that the C library has only in
//! a static archive, and the calls to constructors and destructors.

use std::sync::Arc;

use coro_ir::{
    Body, Call, Definition, Function, Global, Hook, Initializer, Linkage, Loc, Module, Op,
    Signature, Symbol, Type, Value,
};

/// The functions that glibc has only in its static archive: the name, the number of pointer parameters, the shared
/// function that it calls, and the number of nulls that it passes between those pointers and `__dso_handle`.
const STATIC_WRAPPERS: [(&str, usize, &str, usize); 3] = [
    ("atexit", 1, "__cxa_atexit", 1),
    ("at_quick_exit", 1, "__cxa_at_quick_exit", 0),
    ("pthread_atfork", 3, "__register_atfork", 0),
];

/// `argc`, `argv` and `envp`, which the C library gives each constructor.
const PROCESS_ARGUMENTS: [Type; 3] = [Type::I32, Type::Ptr, Type::Ptr];

/// Who calls `start` and `finish`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// The JIT gives `start` the arguments of the process, and registers the unwind tables itself.
    Jit,
    /// The user's code does neither, so `start` registers the tables, and the constructors get empty lists.
    User,
}

pub(crate) struct Startup {
    /// Runs the constructors, and makes the destructors an exit handler.
    pub start: Symbol,
    /// Runs this module's exit handlers now.
    pub finish: Symbol,
    /// The global that the emitter fills with the `.eh_frame` tables, for `__register_frame`.
    pub unwind_tables: Symbol,
}

impl Startup {
    pub fn add(module: &mut Module, caller: Caller) -> Self {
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
                let mut wrapper = Calls::new(&vec![Type::Ptr; count]);
                let mut args = wrapper.params();
                args.extend(wrapper.addresses(&vec![None; nulls]));
                args.extend(wrapper.addresses(&[handle]));
                let status = wrapper.call_with(import(module, shared), &args, &[Type::I32]);
                give_definition(module, symbol, wrapper.finish(&status));
            }
        }

        let mut start = Calls::new(if caller == Caller::Jit { &PROCESS_ARGUMENTS } else { &[] });
        let (mut arguments, mut finish) = (start.params(), Calls::new(&[]));
        if caller == Caller::User {
            let empty = Some(module.add("coroc.empty_list", Linkage::Internal, word(false)));
            arguments.push(start.body.int(Type::I32, 0));
            arguments.extend(start.addresses(&[empty, empty]));
            start.call(import(module, "__register_frame"), &[Some(unwind_tables)]);
        }
        if !module.destructors.is_empty() {
            let mut destroy = Calls::new(&[]);
            for destructor in by_priority(&module.destructors).into_iter().rev() {
                destroy.call(destructor.function, &[]);
            }
            let destroy = module.add("coroc.destructors", Linkage::Internal, destroy.finish(&[]));
            start.call(import(module, "__cxa_atexit"), &[Some(destroy), None, handle]);
        }
        for constructor in by_priority(&module.constructors) {
            start.call_with(constructor.function, &arguments, &[]);
        }
        finish.call(import(module, "__cxa_finalize"), &[handle]);
        if caller == Caller::User {
            finish.call(import(module, "__deregister_frame"), &[Some(unwind_tables)]);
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
pub(crate) fn by_priority(hooks: &[Hook]) -> Vec<Hook> {
    let mut hooks = hooks.to_vec();
    hooks.sort_by_key(|hook| hook.priority);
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

/// Declares a function of the C library or the unwinder. An external function of that name is used as it is, and
/// any other symbol of that name is renamed.
fn import(module: &mut Module, name: &str) -> Symbol {
    if let Some(known) = module.lookup(name) {
        if module.function(known).is_some() && module[known].linkage != Linkage::Internal {
            return known;
        }
        module.rename(known, &format!("{name}.own"));
    }
    module.add(name, Linkage::External, Definition::Function(Function::default()))
}

/// A function that is one run of calls.
struct Calls {
    body: Body,
}

impl Calls {
    fn new(params: &[Type]) -> Self {
        let mut body = Body::default();
        let entry = body.add_block();
        for &ty in params {
            body.add_param(entry, ty);
        }
        Self { body }
    }

    fn params(&self) -> Vec<Value> {
        self.body[self.body.entry()].params.to_vec()
    }

    /// Null stands for each symbol that is missing.
    fn addresses(&mut self, symbols: &[Option<Symbol>]) -> Vec<Value> {
        let address = |&symbol| match symbol {
            Some(symbol) => self.body.symbol_address(symbol),
            None => self.body.null(),
        };
        symbols.iter().map(address).collect()
    }

    fn call(&mut self, callee: Symbol, symbols: &[Option<Symbol>]) {
        let args = self.addresses(symbols);
        self.call_with(callee, &args, &[]);
    }

    fn call_with(&mut self, callee: Symbol, args: &[Value], results: &[Type]) -> Vec<Value> {
        let body = &mut self.body;
        let params: Vec<Type> = args.iter().map(|&arg| body.ty(arg)).collect();
        let signature = Arc::new(Signature::new(&params, results));
        let args = [&[body.symbol_address(callee)], args].concat();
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
