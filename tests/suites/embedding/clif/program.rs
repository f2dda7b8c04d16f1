//! A user's module, with its functions written as text.
//!
//! The text is Cranelift's, but `call %f(…)` and `func_addr.i64 %f` need no declaration if `%f` is in [`DECLARED`] or is a
//! function of this batch or an earlier one.

use std::cell::RefCell;
use std::collections::HashMap;

use coroc::cranelift::{Batch, Coroutines};
use coroc::runtime::allocations;
use coroc::{Error, Options, Report};
use cranelift_codegen::ir::{
    AbiParam, ExternalName, Function, GlobalValueData, UserExternalName, UserFuncName, types,
};
use cranelift_codegen::isa::{self, CallConv};
use cranelift_codegen::settings::{self, Flags};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use cranelift_reader::{ParseOptions, parse_test};

/// The markers, with `i64` for any type, and [`note`].
const DECLARED: [(&str, &str); 19] = [
    ("coro_generator", "() -> i64"),
    ("coro_task", "()"),
    ("coro_coroutine", "()"),
    ("coro_yield", "(i64)"),
    ("coro_suspend", "()"),
    ("coro_own_handle", "() -> i64"),
    ("coro_next", "(i64) -> i8"),
    ("coro_item", "(i64) -> i64"),
    ("coro_await", "(i64) -> i64"),
    ("coro_await_shared", "(i64) -> i64"),
    ("coro_resume", "(i64)"),
    ("coro_destroy", "(i64)"),
    ("coro_done", "(i64) -> i8"),
    ("coro_promise", "(i64, i32) -> i64"),
    ("coro_must_elide", "(i64)"),
    ("coro_defer_destroy", "(i64) -> i32"),
    ("coro_defer", "(i64, i64) -> i32"),
    ("coro_run_cleanup", "(i32)"),
    ("note", "(i64)"),
];

thread_local!(static NOTES: RefCell<Vec<i64>> = RefCell::default());

pub extern "C" fn note(number: i64) {
    NOTES.with_borrow_mut(|notes| notes.push(number));
}

/// Takes what this thread has passed to `%note`.
pub fn notes() -> Vec<i64> {
    NOTES.take()
}

/// The default options, those without elision and those without optimisation.
pub fn modes() -> [Options; 3] {
    [(true, true), (false, true), (true, false)].map(|(elide, optimize)| {
        let mut options = Options::default();
        (options.elide, options.optimize, options.remarks) = (elide, optimize, true);
        options
    })
}

/// The result and the notes of `%main(argument)`. They have to be the same in each mode, and no frame may leak.
#[track_caller]
pub fn run(text: &str, argument: i64) -> (i64, Vec<i64>) {
    let [first, others @ ..] = modes().map(|options| {
        let mut program = Program::with(&options, &[]);
        program.define(text);
        (program.call("main", argument), notes())
    });
    assert_eq!(others, [first.clone(), first.clone()]);
    assert_eq!(allocations().allocated, allocations().freed);
    first
}

pub struct Program<M = JITModule> {
    pub module: M,
    pub coroutines: Coroutines,
    /// As text, by name.
    signatures: HashMap<String, String>,
}

impl Program {
    pub fn new() -> Self {
        Self::with(&modes()[0], &[])
    }

    pub fn with(options: &Options, symbols: &[(&str, *const u8)]) -> Self {
        // Cranelift's tail calls need frame pointers, and so does a walk of the stack.
        let flags = [("opt_level", "speed"), ("preserve_frame_pointers", "true")];
        let mut builder = JITBuilder::with_flags(&flags, default_libcall_names()).unwrap();
        builder.symbols(coroc::runtime::symbols()).symbols(symbols.iter().copied());
        builder.symbol("note", note as *const u8);
        Self::around(JITModule::new(builder), options)
    }

    /// Compiles a batch, with whatever has been added to it, ready to be called.
    #[track_caller]
    pub fn define(&mut self, text: &str) -> Report {
        let report = self.try_define(text).unwrap_or_else(|error| panic!("{error}"));
        self.module.finalize_definitions().unwrap();
        report
    }

    pub fn call(&self, name: &str, argument: i64) -> i64 {
        let (id, mut expected) = (self.id(name), self.module.make_signature());
        expected.params.push(AbiParam::new(types::I64));
        expected.returns.push(AbiParam::new(types::I64));
        assert_eq!(self.module.declarations().get_function_decl(id).signature, expected);
        // SAFETY: the signature has just been checked, and the code is never freed.
        let function: extern "C" fn(i64) -> i64 =
            unsafe { std::mem::transmute(self.module.get_finalized_function(id)) };
        function(argument)
    }

    /// Also gives the number of allocations that the call made.
    pub fn count(&self, name: &str, argument: i64) -> (i64, u64) {
        let before = allocations().allocated;
        (self.call(name, argument), allocations().allocated - before)
    }
}

impl Program<ObjectModule> {
    pub fn object(triple: &str, flags: &[(&str, &str)]) -> Self {
        let mut builder = settings::builder();
        for (name, value) in flags {
            settings::Configurable::set(&mut builder, name, value).unwrap();
        }
        let isa = isa::lookup_by_name(triple).unwrap().finish(Flags::new(builder)).unwrap();
        let builder = ObjectBuilder::new(isa, "test", default_libcall_names()).unwrap();
        Self::around(ObjectModule::new(builder), &modes()[0])
    }
}

impl<M: Module> Program<M> {
    fn around(module: M, options: &Options) -> Self {
        let signatures = DECLARED.map(|(name, it)| (name.to_owned(), it.to_owned())).into();
        Self { module, coroutines: Coroutines::new(options), signatures }
    }

    pub fn id(&self, name: &str) -> FuncId {
        let Some(FuncOrDataId::Func(id)) = self.module.get_name(name) else { panic!("no {name}") };
        id
    }

    /// Imports a function, which the text can then call.
    pub fn import(&mut self, name: &str, signature: &str) -> FuncId {
        self.signatures.insert(name.into(), signature.into());
        let signature =
            self.read(&format!("function %f{signature} {{}}")).remove(0).signature.clone();
        self.module.declare_function(name, Linkage::Import, &signature).unwrap()
    }

    pub fn try_define(&mut self, text: &str) -> Result<Report, Error> {
        self.add(text);
        self.coroutines.define_in(&mut self.module)
    }

    pub fn lower(&mut self, text: &str) -> Result<Batch, Error> {
        self.add(text);
        self.coroutines.lower(&mut self.module)
    }

    pub fn add(&mut self, text: &str) {
        for (id, function) in self.parse(text) {
            self.coroutines.add(id, function);
        }
    }

    /// Declares the functions and what they refer to, and gives their bodies with the module's names.
    pub fn parse(&mut self, text: &str) -> Vec<(FuncId, Function)> {
        let sources: Vec<&str> = text.split("function %").skip(1).collect();
        let mut ids = Vec::new();
        for source in &sources {
            let (name, signature) = outward_signature(source);
            let id = self.import(name, &signature);
            let declaration = self.module.declarations().get_function_decl(id);
            if declaration.linkage == Linkage::Import {
                let signature = declaration.signature.clone();
                self.module.declare_function(name, Linkage::Export, &signature).unwrap();
            }
            ids.push(id);
        }
        let text: String = sources.iter().map(|source| self.declare_callees(source)).collect();
        let mut functions = self.read(&text);
        for function in &mut functions {
            self.rename(function);
        }
        ids.into_iter().zip(functions).collect()
    }

    fn read(&self, text: &str) -> Vec<Function> {
        let default_calling_convention = self.module.isa().default_call_conv();
        let options = ParseOptions { default_calling_convention, ..Default::default() };
        let file = parse_test(text, options).unwrap_or_else(|error| panic!("{error}\n{text}"));
        file.functions.into_iter().map(|(function, _)| function).collect()
    }

    fn declare_callees(&self, source: &str) -> String {
        let (preamble, body) = source.split_at(source.find("block0").unwrap_or(source.len()));
        let mut pieces = body.split('%');
        let (mut preamble, mut body) = (preamble.to_owned(), pieces.next().unwrap().to_owned());
        let declared = preamble.lines().filter(|line| line.trim_start().starts_with("fn")).count();
        for (piece, number) in pieces.zip(declared..) {
            let (name, rest) = piece.split_at(piece.find(['(', '\n']).unwrap());
            let signature = self.signatures.get(name).unwrap_or_else(|| panic!("no %{name}"));
            preamble += &format!("fn{number} = %{name}{signature}\n");
            body += &format!("fn{number}{rest}");
        }
        format!("function %{preamble}{body}\n")
    }

    fn rename(&mut self, function: &mut Function) {
        let word = |name: &ExternalName| match name {
            ExternalName::TestCase(name) => String::from_utf8(name.raw().to_vec()).ok(),
            _ => None,
        };
        function.name = UserFuncName::default();
        for callee in function.dfg.ext_funcs.keys() {
            let data = &function.dfg.ext_funcs[callee];
            let Some(name) = word(&data.name).filter(|it| !it.starts_with("coro_")) else {
                continue;
            };
            if self.module.get_name(&name).is_none() {
                let signature = &function.dfg.signatures[data.signature];
                self.module.declare_function(&name, Linkage::Import, signature).unwrap();
            }
            let name = UserExternalName::new(0, self.id(&name).as_u32());
            function.dfg.ext_funcs[callee].name =
                ExternalName::User(function.declare_imported_user_function(name));
        }
        for global in function.global_values.keys() {
            let mut data = function.global_values[global].clone();
            if let GlobalValueData::Symbol { name, tls, .. } = &mut data {
                let id =
                    self.module.declare_data(&word(name).unwrap(), Linkage::Import, true, *tls);
                let user = UserExternalName::new(1, id.unwrap().as_u32());
                *name = ExternalName::User(function.declare_imported_user_function(user));
            }
            function.global_values[global] = data;
        }
    }
}

/// The name of a function, and the signature that its callers see.
fn outward_signature(source: &str) -> (&str, String) {
    let header = source[..source.find('{').unwrap()].trim_end();
    let (name, signature) = header.split_at(header.find('(').unwrap());
    if !["%coro_generator", "%coro_task", "%coro_coroutine"].iter().any(|it| source.contains(it)) {
        return (name, signature.into());
    }
    let (params, rest) = signature.rsplit_once(')').unwrap();
    let convention = rest.rsplit(' ').next().filter(|word| word.parse::<CallConv>().is_ok());
    (name, format!("{params}) -> i64 {}", convention.unwrap_or_default()))
}
