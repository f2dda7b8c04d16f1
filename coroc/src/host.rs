//! What surrounds a compiled module: the host's functions and shared libraries.

use std::path::PathBuf;

use coro_backend::Target;

use crate::typed::HostFunction;
use crate::{Error, Module, Options, Result};

/// What a module's declarations resolve to, beyond the runtime and the C and C++ libraries.
#[derive(Clone, Debug, Default)]
pub struct Host {
    /// Only the fields that say what to link with are set.
    links: coro_backend::Options,
    pub(crate) functions: Vec<HostFunction>,
}

impl Host {
    /// A host with nothing of its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Resolves the declaration `name` to a function or variable of this process, in a JIT.
    ///
    /// A function has the C calling convention, and the signature that the module declares.
    pub fn symbol(&mut self, name: &str, address: *const u8) -> &mut Self {
        self.links.host_symbols.push((name.to_owned(), address as usize));
        self
    }

    /// Adds a shared library, by its path or by the name that a linker's `-l` takes.
    ///
    /// # Safety
    ///
    /// Compiling a JIT or [a whole program](Module::internalize_program) with this host loads the library for the
    /// rest of the process. That runs its initialisers, which must be sound.
    pub unsafe fn library(&mut self, name: &str) -> &mut Self {
        self.links.libraries.push(name.to_owned());
        self
    }

    /// Adds a folder to look for libraries in, as a linker's `-L` does.
    pub fn library_path(&mut self, folder: impl Into<PathBuf>) -> &mut Self {
        self.links.library_paths.push(folder.into());
        self
    }

    /// Chooses the C++ library. The default is the one that the dynamic loader would find.
    ///
    /// # Safety
    ///
    /// As for [`library`](Self::library).
    pub unsafe fn cxx_library(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.links.cxx_library = Some(path.into());
        self
    }

    /// Chooses the C++ driver that links an executable. The default is `c++`, or the target's `g++`.
    pub fn linker(&mut self, driver: impl Into<PathBuf>) -> &mut Self {
        self.links.linker = Some(driver.into());
        self
    }

    /// Adds objects, archives and flags to the command that links an executable.
    #[cfg(feature = "cli")]
    pub(crate) fn link_with(&mut self, arguments: Vec<std::ffi::OsString>) {
        self.links.linker_arguments.extend(arguments);
    }

    /// Whether a JIT names its functions in `/tmp/perf-PID.map`, for `perf report`.
    pub fn perf_map(&mut self, write: bool) -> &mut Self {
        self.links.perf_map = write;
        self
    }

    /// The names of all the symbols, functions and tasks that the host supplies.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let symbols = self.links.host_symbols.iter().map(|(name, _)| name.as_str());
        symbols.chain(self.functions.iter().map(|function| function.name.as_str()))
    }

    pub(crate) fn for_backend(&self, options: &Options) -> Result<coro_backend::Options> {
        let target = options.target.as_deref().map(Target::from_triple).transpose();
        Ok(coro_backend::Options {
            target: target.map_err(Error::from_backend)?,
            unoptimized: !options.optimize,
            threads: options.threads,
            ..self.links.clone()
        })
    }
}

#[cfg(target_os = "linux")]
impl Module {
    /// Declares the module a whole program that starts at `main`.
    ///
    /// It [internalises](Self::internalize) all but `main` and the definitions that the host's
    /// libraries use, such as a replaced `operator new`.
    pub fn internalize_program(&mut self, options: &Options, host: &Host) -> Result<()> {
        let mut backend = host.for_backend(options)?;
        let target = Target::choose(backend.target, &self.ir).map_err(Error::from_backend)?;
        if Target::host().ok() != Some(target) {
            // Another target's libraries cannot be loaded and asked. Its C and C++ libraries use the
            // same names as ours; any other may use any name.
            if !backend.libraries.is_empty() {
                return Ok(());
            }
            backend = coro_backend::Options::default();
        }
        let triple = self.ir.triple.take();
        let kept = coro_backend::symbols_to_keep(&self.ir, &backend);
        self.ir.triple = triple;
        let kept = kept.map_err(Error::from_backend)?;
        coro_ir::link::internalize(&mut self.ir, |symbol| {
            &*symbol.name == "main" || kept.contains(&symbol.name)
        });
        Ok(())
    }
}
