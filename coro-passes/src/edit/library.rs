//! Writes what is known of library functions into their declarations.

use std::sync::Arc;

use coro_ir::{FunctionHints, Guarantees, Module, Type};

use crate::analysis::library;

/// Adds the effects and attributes that the standards promise and the headers do not state, and marks the cold functions.
pub(crate) fn annotate_declarations(module: &mut Module) {
    let known: Vec<_> = module
        .symbols()
        .filter_map(|(symbol, _)| Some((symbol, library::promises_of(module, symbol)?)))
        .collect();
    for (symbol, (effects, captures_nothing)) in known {
        let is_cold = library::counts_exception_references(module, symbol);
        let Some(function) = module.function_mut(symbol) else { continue };
        if is_cold {
            function.hints |= FunctionHints::COLD;
        }
        function.effects |= effects;
        if captures_nothing {
            let params = &mut Arc::make_mut(&mut function.signature).params;
            for param in params.iter_mut().filter(|param| param.ty == Type::Ptr) {
                param.attributes.guarantees |= Guarantees::NO_CAPTURE;
            }
        }
    }
}
