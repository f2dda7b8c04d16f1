//! The verifier. What it accepts, the passes and the back end may rely on.
//!
//! Symbols
//! - Sizes and alignments are within [`limits`](crate::limits), and alignments are powers of two.
//! - A declaration is `external` or `weak`. A name is not empty and has no zero byte.
//! - A global's contents fit in it, and its relocations are in order and do not overlap.
//! - An alias names a function or global that the module defines. Nothing else names an alias or a removed symbol.
//! - A thread-local is named only by `tls.addr`.
//! - A constructor or destructor is a function. Its key, if it has one, is defined in the module.
//! - A slot that is a frame names a coroutine, split or not.
//!
//! Signatures
//! - No token is passed. Attributes and ABI marks suit their types.
//! - The tail convention takes one pointer and returns nothing.
//! - A `speculatable` function has no attribute whose violation is undefined behaviour.
//!
//! Blocks
//! - The entry takes the function's parameters, and no edge leads to it.
//! - A block ends with its only terminator. An edge leads to a live block and passes what that takes.
//! - A landing pad opens every block that an unwind edge leads to, and no other edge leads there.
//!
//! Values
//! - Each has one definition, which dominates its uses in reachable blocks. No alias is in use.
//! - The results of a call with edges exist from its normal block on, to which no other edge then leads.
//! - A token is `none` or comes straight from `coro.id` or `coro.save`.
//!
//! Instructions
//! - Operands, results and edges are those that [`Op`](crate::Op) and [`Intrinsic`](crate::Intrinsic) list.
//! - Immediates are constants in range, a switch's cases are distinct, and orderings suit their accesses.
//! - `tailcall` stands only in a function of the tail convention, and `va.start` only in a variadic one.
//! - A direct call need not match its callee, as in C, unless it is `in_storage`: then it matches a coroutine.
//!
//! Coroutines
//! - Only a coroutine suspends or uses the operations that speak of the coroutine that they stand in.
//! - It has a body, and is neither variadic nor of the tail convention.
//! - It has at most one `coro.begin`, which is in no cycle and follows no suspend. The `coro.id` that this
//!   takes is the coroutine's own; any other counts for nothing.
//! - `coro.begin` dominates every `coro.save`, suspend and `coro.free`.
//! - At most one suspend takes the token of a `coro.save`.
//! - If a suspended edge may lead to a suspend, it may also reach `coro.end` or leave the function without one.
//!   Which way it goes may depend on values; to get to the suspend is undefined behaviour.

mod coroutine;
mod flow;
mod instruction;
mod symbol;

pub(crate) use instruction::check_counts;
pub(crate) use symbol::check_slot;

use crate::{Body, Function, Inst, Loc, Module, SourceError, Symbol};

/// A broken rule, which the caller gives a place.
type Check = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}
use require;

/// Checks every rule, in time linear in the size of the module.
pub fn verify(module: &Module) -> Result<(), SourceError> {
    for symbol in module.hooks().map(|hook| hook.function) {
        if module.function(symbol).is_none() {
            let (name, loc) = (&module[symbol].name, module[symbol].loc);
            let message = format!("`@{name}` is a constructor or destructor, but not a function");
            return Err(module.error_at(loc, message));
        }
    }
    for key in module.hooks().filter_map(|hook| hook.key) {
        if !module[key].is_defined() {
            let (name, loc) = (&module[key].name, module[key].loc);
            let message =
                format!("`@{name}` is the key of a constructor or destructor, but is not defined");
            return Err(module.error_at(loc, message));
        }
    }
    module.symbols().try_for_each(|(symbol, _)| verify_symbol(module, symbol))
}

/// Checks the definition of one symbol.
pub(crate) fn verify_symbol(module: &Module, symbol: Symbol) -> Result<(), SourceError> {
    let of_symbol = |fault| error(module, symbol, Loc::default(), fault);
    symbol::check_symbol(module, symbol).map_err(of_symbol)?;
    let Some((function, body)) = module.function(symbol).zip(module.body(symbol)) else {
        return Ok(());
    };
    let verifier = Verifier { module, symbol, function, body };
    verifier.check_declarations().map_err(of_symbol)?;
    let places = verifier.check_layout()?;
    check_instructions(module, symbol, body, body.live_insts())?;
    let flow = verifier.check_flow(places)?;
    if function.is_coroutine { verifier.check_coroutine(&flow) } else { Ok(()) }
}

/// Checks the rules that hold for these instructions wherever they stand, in a body meant for `symbol`.
pub(crate) fn check_instructions(
    module: &Module,
    symbol: Symbol,
    body: &Body,
    mut insts: impl Iterator<Item = Inst>,
) -> Result<(), SourceError> {
    let Some(function) = module.function(symbol) else { return Ok(()) };
    let verifier = Verifier { module, symbol, function, body };
    insts.try_for_each(|inst| verifier.at(inst, verifier.check_instruction(inst)))
}

/// An error in a symbol's definition. With no known place of its own, it has the symbol's.
pub(crate) fn error(module: &Module, symbol: Symbol, loc: Loc, fault: String) -> SourceError {
    let loc = if loc.is_known() { loc } else { module[symbol].loc };
    module.error_at(loc, format!("in `@{}`: {fault}", module[symbol].name))
}

struct Verifier<'a> {
    module: &'a Module,
    symbol: Symbol,
    function: &'a Function,
    body: &'a Body,
}

impl Verifier<'_> {
    fn at(&self, inst: Inst, check: Check) -> Result<(), SourceError> {
        check.map_err(|fault| error(self.module, self.symbol, self.body[inst].loc, fault))
    }
}
