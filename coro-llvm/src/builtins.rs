//! Which declarations are not the C library's functions, whatever their names.
//!
//! LLVM says that of a call or of a caller, and the IR of the callee. So one such use marks the function for all.

use coro_ir::{FunctionHints, Linkage, Module, Symbol};
use rustc_hash::FxHashSet;

use crate::attributes::FunctionAttributes;

#[derive(Default)]
pub struct Builtins {
    /// Any callee may be meant: a caller has `"no-builtins"`, or a call through a pointer is `nobuiltin`.
    are_all_off: bool,
    /// A caller has `"no-builtin-NAME"`.
    are_some_named: bool,
    marked: FxHashSet<Symbol>,
}

impl Builtins {
    /// Takes the attributes of a function's header, or of a call to it or through a pointer.
    pub fn note_use(&mut self, function: Option<Symbol>, attributes: &FunctionAttributes) {
        self.are_all_off |= attributes.has_no_builtins;
        self.are_some_named |= attributes.names_no_builtins;
        match function {
            _ if !attributes.is_nobuiltin => {}
            Some(function) => _ = self.marked.insert(function),
            None => self.are_all_off = true,
        }
    }

    pub fn mark_declarations(mut self, module: &mut Module, source: &[u8]) {
        if self.are_some_named {
            self.marked.extend(named_in(source).filter_map(|name| module.lookup(name)));
        }
        let declared = module.symbols().filter(|&(symbol, data)| {
            let is_elsewhere = !data.is_defined() || data.linkage == Linkage::AvailableExternally;
            is_elsewhere
                && (self.are_all_off || self.marked.contains(&symbol))
                && !is_cxx_runtime(&data.name)
        });
        for symbol in declared.map(|(symbol, _)| symbol).collect::<Vec<_>>() {
            if let Some(function) = module.function_mut(symbol) {
                function.hints |= FunctionHints::NO_BUILTIN;
            }
        }
    }
}

/// The name in each `"no-builtin-NAME"`. A string constant that looks like one only costs an optimisation.
fn named_in(source: &[u8]) -> impl Iterator<Item = &str> {
    const START: &[u8] = b"\"no-builtin-";
    memchr::memmem::find_iter(source, START).filter_map(|at| {
        let name = source[at + START.len()..].split(|&byte| byte == b'"').next()?;
        str::from_utf8(name).ok()
    })
}

/// The language and its ABI bind these, with builtins or without. Clang marks every declaration of `operator new`
/// and `operator delete` `nobuiltin`, only to say that a call which no expression made must not be removed.
fn is_cxx_runtime(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("__cxa_")
}
