//! Compiled code in this process.

use coro_ir::FunctionHints;

use crate::typed::{Exports, HostFunction};
use crate::{Error, Host, Lowered, Module, Options, Report, Result};

/// A module compiled into this process. Dropping it frees the code.
///
/// If the module can register a destructor for the end of a thread, its code and the host's closures are never freed.
pub struct Jit {
    pub(crate) code: coro_backend::Jit,
    pub(crate) report: Report,
    pub(crate) exports: Exports,
    /// The code calls these, also from its destructors, so they are dropped after it.
    _host_functions: Vec<HostFunction>,
}

impl Module {
    /// Compiles the module into this process. None of it runs yet.
    pub fn jit(mut self, options: &Options, host: &Host) -> Result<Jit> {
        // The passes must not take the host's functions for the C library's of the same names.
        for name in host.names() {
            if let Some(function) = self.ir.lookup(name).and_then(|it| self.ir.function_mut(it)) {
                function.hints |= FunctionHints::NO_BUILTIN;
            }
        }
        self.lower(options)?.jit(host)
    }
}

impl Lowered {
    /// Generates code into this process. None of it runs yet.
    pub fn jit(mut self, host: &Host) -> Result<Jit> {
        host.functions.iter().try_for_each(|function| function.define_in(&mut self.ir))?;
        let is_supplied = |name: &str| host.names().any(|supplied| supplied == name);
        coro_backend::refuse_c_library_namesakes(&self.ir, is_supplied).map_err(|error| {
            Error::from_source(error)
                .with_help("supply it with `Host::task`, or link the module that defines it")
        })?;
        let code = coro_backend::Jit::compile(self.ir, &host.for_backend(&self.options)?);
        let code = code.map_err(Error::from_backend)?;
        if code.outlives_drop() {
            std::mem::forget(host.functions.clone());
        }
        Ok(Jit {
            code,
            report: self.report,
            exports: self.exports,
            _host_functions: host.functions.clone(),
        })
    }
}

impl Jit {
    /// What the compilation found out.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The address of a function or global that is not internal. It is valid while `self` lives.
    pub fn address(&self, name: &str) -> Option<*const u8> {
        self.code.lookup(name)
    }

    /// Runs the module's global constructors, once. Its destructors then run when it is dropped.
    ///
    /// # Safety
    ///
    /// This runs the module's code, which can do whatever native code can. It must be free of
    /// undefined behaviour, and each of the host's symbols must be what the module declares.
    pub unsafe fn initialize(&self) {
        // SAFETY: the caller answers for the module's code.
        unsafe { self.code.initialize() }
    }
}

impl std::fmt::Debug for Jit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Jit").field("report", &self.report).finish_non_exhaustive()
    }
}
