//! Functions that take storage for frames as extra parameters.

use std::sync::Arc;

use coro_ir::{
    Body, Definition, Effects, Function, FunctionHints, Linkage, Module, Op, Signature, Symbol,
    Type, Value,
};

use super::emit::Emitter;

/// Moves a function's body to a new function `@name.in`, whose signature has `count` more pointers, and makes
/// the old one call that with nulls. The caller adds the new parameters to the body.
pub(crate) fn with_storage(module: &mut Module, symbol: Symbol, count: usize) -> Symbol {
    let loc = module[symbol].loc;
    let original = module.function_mut(symbol).expect("only functions have variants");
    let mut signature = Signature::clone(&original.signature);
    let mut wrapper = Body::default();
    let entry = wrapper.add_block();
    let mut args: Vec<Value> =
        signature.params.iter().map(|param| wrapper.add_param(entry, param.ty)).collect();
    args.resize(args.len() + count, wrapper.null());
    signature.params.resize(args.len(), Type::Ptr.into());
    let signature = Arc::new(signature);
    let effects = original.effects & Effects::NO_UNWIND;
    let moved = Function {
        signature: signature.clone(),
        effects,
        hints: original.hints,
        body: original.body.take(),
        ..Function::default()
    };
    original.hints -= FunctionHints::NO_INLINE;

    let variant = module.add(
        &format!("{}.in", module[symbol].name),
        Linkage::Internal,
        Definition::Function(moved),
    );
    module[variant].loc = loc;
    let mut out = Emitter::new(&mut wrapper, loc);
    let call = out.call(variant, &signature, &args);
    let results = out.body[call].results.clone();
    out.inst(Op::Return, &results, &[]);
    out.insert_at_entry();
    if let Some(original) = module.function_mut(symbol) {
        original.body = Some(wrapper.into());
    }
    variant
}
