//! Takes the user's functions, a batch at a time.

use coro_backend::cranelift_codegen::CodegenError;
use coro_backend::cranelift_codegen::ir::{Function, SourceLoc};
use coro_backend::cranelift_module::{FuncId, Module, ModuleError};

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
            settings: Settings { options, locate: None, rethrow: None },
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
        self.pending.push((id, function));
    }

    /// Ends the batch, and gives its functions back. One that uses no coroutine is the very one that was added.
    ///
    /// The private functions and the runtime's are declared in `module`, and only the routines' tables are defined. After an error the
    /// batch is gone, and its functions may be added again.
    pub fn lower(&mut self, module: &mut dyn Module) -> Result<Batch> {
        let pending = std::mem::take(&mut self.pending);
        let selection = self.known.select(pending, module)?;
        self.host.check(&selection, module)?;
        let (mut functions, report) =
            batch::lower(&selection, &self.known, &self.host, &self.settings, module)?;
        // The batch may just have declared the allocator.
        let supplied = self.host.check(&selection, module)?;
        functions.extend(self.host.define(supplied, module)?);
        functions.extend(self.known.remember(selection));
        Ok(Batch { functions, report })
    }

    /// Ends the batch, and defines its functions in the module.
    ///
    /// If coroc refuses the batch, nothing is defined. If Cranelift refuses a function, the error names it, the others
    /// are defined, and it may be added again.
    pub fn define_in(&mut self, module: &mut dyn Module) -> Result<Report> {
        let Batch { functions, report } = self.lower(module)?;
        let (mut context, mut first_error) = (module.make_context(), None);
        // It goes on after an error, because nobody could add the private functions or the host's again.
        for (id, function) in functions {
            context.func = function;
            match module.define_function(id, &mut context) {
                Ok(()) => self.known.mark_defined(id),
                Err(error) => {
                    self.known.forget(id);
                    first_error.get_or_insert_with(|| not_defined(module, id, error));
                }
            }
            context.clear();
        }
        first_error.map_or(Ok(report), Err)
    }
}

fn not_defined(module: &dyn Module, id: FuncId, error: ModuleError) -> Error {
    let name = module.declarations().get_function_decl(id).linkage_name(id);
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
