//! A program before it is compiled.

use std::fmt;

use coro_ir::text::{self, PrintOptions};

use crate::{Error, Result};

/// Functions, coroutines and globals that have passed the verifier.
///
/// `Display` gives the `.coro` text form, which [`Module::parse`] reads back.
#[derive(Clone)]
pub struct Module {
    pub(crate) ir: coro_ir::Module,
}

impl Module {
    /// Reads the `.coro` text form. `file` is the name that errors and remarks give as their place.
    pub fn parse(source: &str, file: &str) -> Result<Self> {
        Self::verified(text::parse(without_mark(source), file).map_err(Error::from_source)?)
    }

    /// Reads textual LLVM IR whose coroutines have not been split, as
    /// `clang++ -O2 -Xclang -disable-llvm-passes -S -emit-llvm` writes it.
    pub fn import_llvm(source: &str, file: &str) -> Result<Self> {
        Self::verified(coro_llvm::import(without_mark(source), file).map_err(Error::from_source)?)
    }

    /// Reads `.clif` files, each given as its name and text.
    #[cfg(feature = "cli")]
    pub(crate) fn import_clif(files: &[(String, String)]) -> Result<Self> {
        let files: Vec<_> =
            files.iter().map(|(name, text)| (&**name, without_mark(text))).collect();
        Self::verified(coro_clif::text::read(&files).map_err(Error::from_source)?)
    }

    /// Joins modules as a linker would, so that frames can be elided across them.
    ///
    /// It is an error if a function is imported with another signature or protocol than it has. As in C, a
    /// module from LLVM IR, or one that names a triple, may declare a function in any way. So may any module, if
    /// none defines the function or gives it a protocol.
    pub fn link(modules: impl IntoIterator<Item = Self>) -> Result<Self> {
        let modules: Vec<_> = modules.into_iter().map(|module| module.ir).collect();
        match <[_; 1]>::try_from(modules) {
            Ok([ir]) => Ok(Self { ir }),
            Err(all) => Self::verified(coro_ir::link::link(all).map_err(Error::from_source)?),
        }
    }

    pub(crate) fn verified(ir: coro_ir::Module) -> Result<Self> {
        coro_ir::verify(&ir).map_err(Error::from_source)?;
        Ok(Self { ir })
    }

    /// Declares that nothing outside calls or replaces any definition but these.
    ///
    /// The compiler then knows every caller of the others, and drops those that are unused. They can
    /// no longer be looked up in a [`Jit`](crate::Jit), and an object does not export them.
    pub fn internalize(&mut self, exports: &[&str]) {
        coro_ir::link::internalize(&mut self.ir, |symbol| exports.contains(&&*symbol.name));
    }

    /// One message for each thing that clang was asked for and the code will not do, such as
    /// `-fstack-protector` or a sanitizer. The text form does not keep them.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.ir.warnings.iter().map(String::as_str)
    }

    /// Whether the module has the body of a function or coroutine of this name.
    pub fn defines(&self, function: &str) -> bool {
        self.ir.lookup(function).is_some_and(|symbol| self.ir.body(symbol).is_some())
    }
}

/// A byte-order mark survives `read_to_string`, and is no part of the text.
fn without_mark(source: &str) -> &str {
    source.strip_prefix('\u{feff}').unwrap_or(source)
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::print(&self.ir, &PrintOptions::default()))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").finish_non_exhaustive()
    }
}
