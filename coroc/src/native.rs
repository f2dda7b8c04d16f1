//! Compiled code as files.

use crate::{Error, Host, Lowered, Module, Options, Report, Result};

/// A module compiled to an ELF file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Object {
    /// The file's contents.
    pub bytes: Vec<u8>,
    /// What the compilation found out.
    pub report: Report,
}

impl Module {
    /// Compiles the module to a position-independent ELF object.
    pub fn object(self, options: &Options) -> Result<Object> {
        self.lower(options)?.object()
    }
}

type Emitter<T> = fn(coro_ir::Module, &coro_backend::Options) -> Result<T, coro_backend::Error>;

impl Lowered {
    /// Generates a position-independent ELF object.
    ///
    /// One that calls the runtime, as code from the builder or from `.coro` does, is to be linked with
    /// [`runtime_library`].
    pub fn object(self) -> Result<Object> {
        let (bytes, report) = self.generate(coro_backend::object, &Host::new())?;
        Ok(Object { bytes, report })
    }

    /// Generates an object, and has the system's C++ driver link it into an executable.
    pub fn executable(self, host: &Host) -> Result<Object> {
        let (bytes, report) = self.generate(coro_backend::executable, host)?;
        Ok(Object { bytes, report })
    }

    /// The Cranelift IR of each function, for people to read.
    pub fn clif(self) -> Result<String> {
        Ok(self.generate(coro_backend::clif, &Host::new())?.0)
    }

    /// The machine code of each function, for people to read.
    pub fn assembly(self) -> Result<String> {
        Ok(self.generate(coro_backend::assembly, &Host::new())?.0)
    }

    fn generate<T>(self, emit: Emitter<T>, host: &Host) -> Result<(T, Report)> {
        let made = emit(self.ir, &host.for_backend(&self.options)?);
        Ok((made.map_err(Error::from_backend)?, self.report))
    }
}

/// The runtime as a static library for [`Options::target`]: the frame allocator and the printing functions.
pub fn runtime_library(options: &Options) -> Result<Vec<u8>> {
    coro_backend::runtime_library(&Host::new().for_backend(options)?).map_err(Error::from_backend)
}
