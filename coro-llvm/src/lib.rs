//! Reads clang's textual IR for the coroc coroutine compiler.
//!
//! One pass indexes the top-level items of a file. Types, debug metadata, initialisers and function bodies are
//! then parsed on demand, straight into the IR and with no tree in between.
//!
//! This crate is a part of `coroc`, which holds the stable interface.

mod aliases;
mod attributes;
mod builtins;
mod constants;
mod cursor;
mod debug;
mod edit;
mod fault;
mod floats;
mod function;
mod globals;
mod index;
mod limits;
mod lines;
mod lists;
mod module_flags;
mod opaque_global;
mod requests;
mod sections;
mod signatures;
mod symbols;
mod table;
mod types;
mod unit;

use coro_ir::{Module, SourceError};
pub use edit::edit;
pub use fault::CLANG_HELP;

/// Reads one file of LLVM IR whose coroutines have not been split. `file` names it in locations and errors.
///
/// A construct that cannot be compiled becomes a call of what [`Module::declare_unsupported`] gives. Types are
/// checked here, but dominance and the rules of the coroutine operations are left to the verifier.
pub fn import(source: &str, file: &str) -> Result<Module, SourceError> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source).as_bytes();
    unit::Unit::import(source, file, false).map_err(|fault| fault.locate(source, file))
}

/// Reads IR as clang has printed it, for a plan that is to be handed back with [`edit`].
///
/// Calls keep their origins, and a value that clang's passes may yet choose is unknown.
pub fn import_for_editing(source: &str, file: &str) -> Result<Module, SourceError> {
    let source = source.as_bytes();
    unit::Unit::import(source, file, true).map_err(|fault| fault.locate(source, file))
}
