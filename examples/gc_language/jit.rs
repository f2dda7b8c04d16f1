//! Compiles a program into a `JITModule`, and reads its stack maps.

use std::collections::HashMap;
use std::error::Error;
use std::ops::Range;

use coroc::cranelift::{Coroutines, OWNED_ROUTINE};
use coroc::{Options, Report};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, Signature, Type};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};

use super::clif::Clif;
use super::heap::{Roots, Visit};
use super::lower::lower;
use super::runtime::{self, Trace};
use super::syntax::{self, Kind, Program};
use super::target::Target;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Parses a program, and adds the function `start`. That calls its `main`, and then finalises what is left.
pub fn with_start(source: &str) -> syntax::Result<Program> {
    const START: &str = r#"
def start():
    try:
        main()
    except BaseException as error:
        print("uncaught", error)
    collect()"#;
    syntax::parse(&format!("{source}{START}"))
}

/// The stack maps of a module.
#[derive(Clone, Default)]
pub struct StackMaps {
    code: Vec<Range<usize>>,
    /// For a return address, the entries' types and their offsets from the stack pointer.
    calls: HashMap<usize, Vec<(Type, u32)>>,
}

impl Roots for StackMaps {
    unsafe fn on_stack(&self, mut frame_pointer: *const usize, visit: Visit) {
        // SAFETY: every compiled function keeps a frame pointer. On x86-64 and AArch64 alike, that points at the caller's,
        // the return address follows, and there the caller's frame starts. The maps are right about what is in it.
        unsafe {
            loop {
                let (return_address, stack_pointer) = (*frame_pointer.add(1), frame_pointer.add(2));
                if !self.code.iter().any(|code| code.contains(&return_address)) {
                    return;
                }
                for &(ty, offset) in self.calls.get(&return_address).into_iter().flatten() {
                    let place = stack_pointer.byte_add(offset as usize).cast_mut().cast::<u64>();
                    if ty == OWNED_ROUTINE {
                        self.in_routine(*place as *mut u8, visit);
                    } else {
                        visit(place);
                    }
                }
                frame_pointer = *frame_pointer as *const usize;
            }
        }
    }
}

pub struct Compiled {
    module: JITModule,
    start: FuncId,
    texts: Vec<String>,
    pub stack_maps: StackMaps,
    pub report: Report,
}

impl Compiled {
    pub fn new(file: &'static str, source: &str, options: &Options) -> Result<Self> {
        let program = with_start(source)?;
        let level = if options.optimize { "speed" } else { "none" };
        let flags = [("preserve_frame_pointers", "true"), ("opt_level", level)];
        let mut builder = JITBuilder::with_flags(&flags, default_libcall_names())?;
        builder.symbols(coroc::runtime::symbols()).symbol("call", runtime::call as *const u8);
        let mut module = JITModule::new(builder);
        let mut coroutines = Coroutines::new(options);
        coroutines.with_collector().locate_with(move |place| (file.into(), place.bits(), 0));

        let runtime = add_trampoline(&mut module, &mut coroutines)?;
        let mut functions = Vec::new();
        for function in &program.functions {
            // A routine gives its handle, and a plain function its result and its error.
            let results = if function.kind == Kind::Plain { 2 } else { 1 };
            let signature = signature(&module, function.params.len(), results);
            let linkage = if function.name == "start" { Linkage::Export } else { Linkage::Local };
            functions.push(module.declare_function(&function.name, linkage, &signature)?);
        }
        for (function, &id) in program.functions.iter().zip(&functions) {
            let (mut code, mut scratch) = (Function::new(), FunctionBuilderContext::new());
            code.signature = module.declarations().get_function_decl(id).signature.clone();
            let (b, config) =
                (FunctionBuilder::new(&mut code, &mut scratch), module.target_config());
            let mut clif = Clif {
                b,
                module: &mut module,
                functions: &functions,
                runtime,
                kind: function.kind,
            };
            clif.set_line(function.line);
            let params = clif.open();
            lower(&mut clif, &program, function, &params)?;
            clif.b.seal_all_blocks();
            clif.b.finalize(config);
            coroutines.add(id, code);
        }

        // `define_in` would keep the stack maps to itself.
        let batch = coroutines.lower(&mut module)?;
        let stack_maps = define(&mut module, batch.functions)?;
        let start = *functions.last().expect("`start` was added");
        Ok(Self { module, start, texts: program.texts, stack_maps, report: batch.report })
    }

    /// Runs the program, and frees its code.
    ///
    /// # Safety
    /// The program uses each value as what it is, and no index is out of range: the language checks neither. `roots` are
    /// its stack maps.
    pub unsafe fn run(self, roots: Box<dyn Roots>) -> Trace {
        let start = self.module.get_finalized_function(self.start);
        // SAFETY: the caller's promise. `start` gives its results in registers, so they can be ignored. It destroys every
        // routine, so nothing uses the code afterwards.
        unsafe {
            let start = std::mem::transmute::<*const u8, extern "C" fn()>(start);
            let trace = runtime::run(&self.texts, roots, || start());
            self.module.free_memory();
            trace
        }
    }
}

fn signature(module: &JITModule, params: usize, results: usize) -> Signature {
    let [params, returns] = [params, results].map(|count| vec![AbiParam::new(I64); count]);
    Signature { params, returns, ..module.make_signature() }
}

/// Adds the function through which all code calls the runtime. It passes its frame pointer, where a walk of the stack
/// starts, because Rust's own frames may have none.
fn add_trampoline(module: &mut JITModule, coroutines: &mut Coroutines) -> Result<FuncId> {
    let callee = module.declare_function("call", Linkage::Import, &signature(module, 4, 1))?;
    let (mut code, mut scratch) = (Function::new(), FunctionBuilderContext::new());
    code.signature = signature(module, 3, 1);
    let id = module.declare_anonymous_function(&code.signature)?;
    let mut b = FunctionBuilder::new(&mut code, &mut scratch);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let args = [&[b.ins().get_frame_pointer(I64)], b.block_params(entry)].concat();
    let callee = module.declare_func_in_func(callee, b.func);
    let call = b.ins().call(callee, &args);
    let result = b.inst_results(call)[0];
    b.ins().return_(&[result]);
    b.seal_all_blocks();
    b.finalize(module.target_config());
    coroutines.add(id, code);
    Ok(id)
}

fn define(module: &mut JITModule, functions: Vec<(FuncId, Function)>) -> Result<StackMaps> {
    let (mut context, mut defined) = (module.make_context(), Vec::new());
    for (id, function) in functions {
        context.func = function;
        module.define_function(id, &mut context)?;
        let buffer = &context.compiled_code().expect("it was just compiled").buffer;
        let maps = buffer.user_stack_maps().iter();
        let calls: Vec<_> =
            maps.map(|(at, _, map)| (*at as usize, map.entries().collect())).collect();
        defined.push((id, buffer.total_size() as usize, calls));
        context.clear();
    }
    module.finalize_definitions()?;
    let mut maps = StackMaps::default();
    for (id, size, calls) in defined {
        let start = module.get_finalized_function(id) as usize;
        maps.code.push(start..start + size);
        maps.calls.extend(calls.into_iter().map(|(offset, entries)| (start + offset, entries)));
    }
    Ok(maps)
}
