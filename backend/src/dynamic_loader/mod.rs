//! The JIT's dynamic loader: does for generated code what `ld.so` does for a linked program.
//!
//! The system's loader opens the shared libraries, but it does not know that generated code exists. So this module
//! binds symbols in both directions, and provides thread-local storage:
//!
//! - `libraries` finds the libraries that `-l` names, and resolves the module's imports in them.
//! - `images` reads the loaded ELF images, and makes their references go to the module's definitions.
//! - `thread_locals` gives each thread its instances of the module's thread-locals.

mod images;
mod libraries;
mod thread_locals;

use coro_ir::{Definition, Linkage, SymbolData};

pub(crate) use self::images::references_to;
pub(crate) use self::libraries::Libraries;

/// Whether this is one of several copies of a variable, of which the whole process must use the same.
pub(crate) fn is_shared_data(data: &SymbolData) -> bool {
    matches!(data.linkage, Linkage::LinkOnceOdr | Linkage::WeakOdr)
        && matches!(data.definition, Definition::Global(_))
        && !data.is_hidden()
}
