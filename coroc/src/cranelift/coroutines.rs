//! Takes the user's functions, a batch at a time.

use std::collections::HashSet;

use coro_backend::cranelift_codegen::CodegenError;
use coro_backend::cranelift_codegen::ir::{
    Function, InstBuilder, SourceLoc, TrapCode, UserFuncName,
};
use coro_backend::cranelift_module::{FuncId, Module, ModuleError};
use coro_clif::has_stack_maps;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use super::batch::{self, Settings};
use super::host::HostFunctions;
use super::selection::Known;
use crate::{Error, Host, Options, Report, Result};

/// Splits the coroutines of one Cranelift module, and elides their frames.
///
/// [`add`](Self::add) every function in place of defining it, and then call [`define_in`](Self::define_in). That can be
/// repeated, as in a REPL. A later batch elides the coroutines of an earlier one by compiling a private copy, so the
/// functions that use coroutines are kept for as long as this lives.
pub struct Coroutines {
    settings: Settings,
    pending: Vec<(FuncId, Function)>,
    known: Known,
    host: HostFunctions,
}

/// Functions that are ready for Cranelift.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch {
    /// Each has to be defined in the module. They are those that were added, and the private ones that those need.
    pub functions: Vec<(FuncId, Function)>,
    /// What the compilation found out.
    pub report: Report,
}

impl Coroutines {
    /// The target is the module's, so [`Options::target`] and [`Options::threads`] play no part.
    pub fn new(options: &Options) -> Self {
        let options = Options { is_guest: true, ..options.clone() };
        Self {
            settings: Settings { options, locate: None, rethrow: None, has_collector: false },
            pending: Vec::new(),
            known: Known::default(),
            host: HostFunctions::default(),
        }
    }

    /// Says which file, line and column a `SourceLoc` of yours stands for, in remarks and errors. Without this, the file
    /// is the function's name and the line is the `SourceLoc`'s number.
    pub fn locate_with(
        &mut self,
        locate: impl Fn(SourceLoc) -> (String, u32, u32) + Send + Sync + 'static,
    ) -> &mut Self {
        self.settings.locate = Some(Box::new(locate));
        self
    }

    /// Lets exceptions from a `try_call`'s callee run cleanups, and leave the coroutines that they pass done.
    ///
    /// Such code catches an exception with a `default` handler. It then calls `function` with the two `I64` payloads,
    /// which has to throw it on. Set this before the first batch.
    pub fn rethrow_with(&mut self, function: FuncId) -> &mut Self {
        self.settings.rethrow = Some(function);
        self
    }

    /// Says that the program has a garbage collector. It is then an error if a branch, or a return with a value, would run
    /// a cleanup, because cranelift-frontend sees no call there at which to list the references.
    ///
    /// The first function with a stack map says the same, but a function may hold a reference before any has one.
    pub fn with_collector(&mut self) -> &mut Self {
        self.settings.has_collector = true;
        self
    }

    /// Has each batch define those of the host's [functions](Host::function) and [tasks](Host::task) that the module has
    /// declared by then. A task is declared as a function that gives a handle.
    ///
    /// Their code holds addresses in this process, so the module has to be a JIT. The closures are never freed, since
    /// nothing tells when the module is. A panic in one stops the process. A name that has been defined keeps its closure.
    pub fn host(&mut self, host: &Host) -> &mut Self {
        self.host.add(host);
        self
    }

    /// Adds the body of a declared function to the batch.
    pub fn add(&mut self, id: FuncId, function: Function) {
        self.settings.has_collector = self.settings.has_collector || has_stack_maps(&function);
        self.pending.push((id, function));
    }

    /// Ends the batch, and gives its functions back. One that uses no coroutine is the very one that was added.
    ///
    /// The private functions and the runtime's are declared in `module`, and only the routines' tables are defined. After an error the
    /// batch is gone, and its functions may be added again.
    pub fn lower(&mut self, module: &mut dyn Module) -> Result<Batch> {
        self.lower_batch(module).map(|lowered| lowered.batch)
    }

    /// Ends the batch, and defines its functions in the module.
    ///
    /// If coroc refuses the batch, nothing is defined. If Cranelift refuses a function, the error names it, the others
    /// are defined, and it may be added again. If it refuses a private one, such as a coroutine's resume function, then
    /// all those of the batch that use coroutines are left to be added again.
    pub fn define_in(&mut self, module: &mut dyn Module) -> Result<Report> {
        let LoweredBatch { batch: Batch { mut functions, report }, compiled, private } =
            self.lower_batch(module)?;
        functions.sort_by_key(|(id, _)| !private.contains(id));
        let (mut context, mut first_error, mut lacks_part) = (module.make_context(), None, false);
        // It goes on after an error, because nobody could add the private functions or the host's again.
        for (id, function) in functions {
            if lacks_part && compiled.contains(&id) {
                self.known.forget(id);
                continue;
            }
            context.clear();
            context.func = function;
            let Err(error) = module.define_function(id, &mut context) else {
                self.known.mark_defined(id);
                continue;
            };
            self.known.forget(id);
            let name = match &context.func.name {
                UserFuncName::Testcase(name) if private.contains(&id) => {
                    lacks_part = true;
                    define_as_trap(module, id);
                    String::from_utf8_lossy(name.raw())
                }
                _ => module.declarations().get_function_decl(id).linkage_name(id),
            };
            first_error.get_or_insert_with(|| not_defined(&name, error));
        }
        first_error.map_or(Ok(report), Err)
    }

    fn lower_batch(&mut self, module: &mut dyn Module) -> Result<LoweredBatch> {
        let pending = std::mem::take(&mut self.pending);
        let selection = self.known.select(pending, module)?;
        self.host.check(&selection, module)?;
        let declared_before = module.declarations().get_functions().count();
        let lowered = batch::lower(&selection, &self.known, &self.host, &self.settings, module);
        let new = module.declarations().get_functions().skip(declared_before);
        let private: HashSet<FuncId> =
            new.filter(|(_, declaration)| declaration.name.is_none()).map(|(id, _)| id).collect();
        // The batch may just have declared the allocator, so the host's functions are checked again.
        let checked = lowered.and_then(|it| Ok((it, self.host.check(&selection, module)?)));
        let ((mut functions, report), supplied) = checked.inspect_err(|_| {
            for &id in &private {
                define_as_trap(module, id);
            }
        })?;
        let compiled = selection.compiled.iter().copied().collect();
        functions.extend(self.host.define(supplied, module)?);
        functions.extend(self.known.remember(selection));
        Ok(LoweredBatch { batch: Batch { functions, report }, compiled, private })
    }
}

struct LoweredBatch {
    batch: Batch,
    /// The user's functions that went through coroc.
    compiled: HashSet<FuncId>,
    /// The functions that coroc has added.
    private: HashSet<FuncId>,
}

/// A module cannot take a declaration back, and panics in the end if a private function has no body.
fn define_as_trap(module: &mut dyn Module, id: FuncId) {
    let mut context = module.make_context();
    context.func.signature = module.declarations().get_function_decl(id).signature.clone();
    let mut scratch = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    b.ins().trap(TrapCode::unwrap_user(1));
    b.seal_all_blocks();
    b.finalize(module.target_config());
    // The caller already has an error to report, and that one has the cause.
    _ = module.define_function(id, &mut context);
}

fn not_defined(name: &str, error: ModuleError) -> Error {
    Error::new(match error {
        ModuleError::Compilation(CodegenError::Verifier(errors)) => {
            format!("Cranelift cannot compile `{name}`: {}", errors.to_string().trim())
        }
        ModuleError::Compilation(error) => format!("Cranelift cannot compile `{name}`: {error}"),
        other => format!("`{name}` cannot be defined: {other}"),
    })
}

impl std::fmt::Debug for Coroutines {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Coroutines")
            .field("options", &self.settings.options)
            .finish_non_exhaustive()
    }
}
