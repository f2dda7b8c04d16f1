//! Puts a lowered module into a Cranelift module of the user's.

use coro_backend::cranelift_module::{FuncId, Module};

use crate::{Error, Host, Lowered, Report, Result};

/// What [`Lowered::define_in`] has added besides the module's own symbols.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Defined {
    /// An `extern "C" fn()` that registers the unwind tables and runs the constructors. Call it once, before
    /// the other functions.
    pub start: FuncId,
    /// An `extern "C" fn()` that runs the destructors and withdraws the unwind tables. After `start`, call it
    /// before the code is freed.
    pub finish: FuncId,
    /// What the compilation found out.
    pub report: Report,
}

impl Lowered {
    /// Defines the functions and globals into a `JITModule`, an `ObjectModule` or any other.
    ///
    /// Exports keep their names there and imports are resolved by name, all with the C calling convention, so
    /// each side can call the other. A `JITBuilder` needs the [runtime's symbols](crate::runtime::symbols), and
    /// an object the [`runtime_library`](crate::runtime_library).
    ///
    /// It is an error if `module` already declares one of those names as another kind of thing, or with another
    /// signature or calling convention.
    ///
    /// `module` resolves the imports by its own rules, which coroc cannot see. If nothing supplies an imported
    /// generator or task that has the name of a C library function, such as `sleep`, it binds to that function.
    pub fn define_in(self, module: &mut dyn Module) -> Result<Defined> {
        let defined =
            coro_backend::define(self.ir, &Host::new().for_backend(&self.options)?, module);
        let coro_backend::Defined { start, finish } = defined.map_err(Error::from_backend)?;
        Ok(Defined { start, finish, report: self.report })
    }
}
