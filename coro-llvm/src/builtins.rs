//! Which declarations are not the C library's functions, whatever their names.
//!
//! LLVM says that of a call or of a caller, and the IR of the callee. So one such use marks the function for all.

use coro_ir::{FunctionHints, Linkage, Module, Symbol};
use rustc_hash::FxHashSet;

use crate::attributes::FunctionAttributes;

#[derive(Default)]
pub struct Builtins {
    /// Some function is compiled with `-fno-builtin`, or with `-fno-builtin-NAME` for any name. Its calls through
    /// pointers may become direct, so no declaration is known to be the library's.
    are_off: bool,
    disowned: FxHashSet<Symbol>,
}

impl Builtins {
    /// Takes the attributes of a function's header, or of a call to it or through a pointer.
    pub fn note_use(&mut self, function: Option<Symbol>, attributes: &FunctionAttributes) {
        self.are_off |= attributes.has_no_builtins;
        match function {
            _ if !attributes.is_nobuiltin => {}
            Some(function) => _ = self.disowned.insert(function),
            None => self.are_off = true,
        }
    }

    pub fn mark_declarations(&self, module: &mut Module) {
        let declared = module.symbols().filter(|&(symbol, data)| {
            let is_elsewhere = !data.is_defined() || data.linkage == Linkage::AvailableExternally;
            is_elsewhere
                && (self.are_off || self.disowned.contains(&symbol))
                && !is_cxx_runtime(&data.name)
        });
        for symbol in declared.map(|(symbol, _)| symbol).collect::<Vec<_>>() {
            if let Some(function) = module.function_mut(symbol) {
                function.hints |= FunctionHints::NO_BUILTIN;
            }
        }
    }
}

/// The language and its ABI bind these, with builtins or without. Clang marks every declaration of `operator new`
/// and `operator delete` `nobuiltin`, only to say that a call which no expression made must not be removed.
fn is_cxx_runtime(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("__cxa_")
}
