//! Which calls can give up the stack without running a handler, as `pthread_exit` does in code that was compiled
//! without exceptions, and `longjmp` in any. The frames on that stack end, while other threads may still use them.
//!
//! There are two sources:
//! - unknown code that neither returns nor unwinds, unless it is known to end the whole process;
//! - a `nounwind` call of a body that unwinds all the same. Without exceptions, clang marks every definition so.
//!
//! Whatever calls a source is one too, directly or through a pointer, a handle or unknown code.

use coro_ir::{Body, Effects, Inst, Intrinsic, Module, Op, SecondaryMap, Symbol};

use super::unwinding::{Entry, Unwinding};
use crate::analysis::library;
use crate::analysis::walk::Point;

#[derive(Default)]
pub(super) struct ThreadExits {
    /// For a coroutine, in any of its code.
    in_function: SecondaryMap<Symbol, bool>,
    /// In some coroutine, or in some function whose address is taken.
    through_pointer: bool,
}

/// What decides whether one instruction can end the thread.
enum Cause {
    Itself,
    Function(Symbol),
    Pointer,
}

impl ThreadExits {
    pub fn new(module: &Module, unwinding: &Unwinding, address_taken: &[Symbol]) -> Self {
        let mut callers = SecondaryMap::<Symbol, Vec<Symbol>>::new();
        let (mut worklist, mut indirect_callers) = (Vec::new(), Vec::new());
        for (symbol, body) in module.bodies() {
            for block in body.live_blocks() {
                for (index, &inst) in body[block].insts.iter().enumerate() {
                    let callee = body.direct_callee(inst);
                    match cause(module, unwinding, body, Point { block, index }, callee) {
                        Some(Cause::Itself) => worklist.push(symbol),
                        Some(Cause::Function(callee)) => callers[callee].push(symbol),
                        Some(Cause::Pointer) => indirect_callers.push(symbol),
                        None => {}
                    }
                }
            }
        }
        let mut exits = Self::default();
        let mut is_address_taken = SecondaryMap::<Symbol, bool>::new();
        for &symbol in address_taken {
            is_address_taken[symbol] = true;
            if module.body(symbol).is_some() {
                let is_nounwind = module.function(symbol).is_some_and(|f| !f.effects.may_unwind());
                exits.through_pointer |= is_nounwind && unwinding.may_unwind(Entry::Call(symbol));
            } else {
                let stops = Effects::NO_UNWIND | Effects::NO_RETURN;
                exits.through_pointer |=
                    module.function(symbol).is_some_and(|f| f.effects.contains(stops))
                        && !library::ends_process(module, symbol);
            }
        }
        loop {
            if exits.through_pointer {
                worklist.append(&mut indirect_callers);
            }
            let Some(symbol) = worklist.pop() else { return exits };
            exits.in_function[symbol] = true;
            exits.through_pointer |=
                is_address_taken[symbol] || super::sites::is_coroutine(module, symbol);
            worklist.append(&mut callers[symbol]);
        }
    }

    pub fn may_happen_in(&self, entry: Entry) -> bool {
        match entry {
            Entry::Call(symbol) | Entry::Resume(symbol) | Entry::Destroy(symbol) => {
                self.in_function[symbol]
            }
            Entry::AnyCall | Entry::AnyHandle => self.through_pointer,
        }
    }

    /// For the call at `point`, whose callee may be known although the call does not name it.
    pub fn may_happen_at(
        &self,
        module: &Module,
        unwinding: &Unwinding,
        body: &Body,
        point: Point,
        callee: Option<Symbol>,
    ) -> bool {
        cause(module, unwinding, body, point, callee).is_some_and(|cause| match cause {
            Cause::Itself => true,
            Cause::Function(callee) => self.in_function[callee],
            Cause::Pointer => self.through_pointer,
        })
    }
}

fn cause(
    module: &Module,
    unwinding: &Unwinding,
    body: &Body,
    point: Point,
    callee: Option<Symbol>,
) -> Option<Cause> {
    let insts = &body[point.block].insts;
    let inst = insts[point.index];
    match body[inst].op {
        Op::Call(_) | Op::TailCall => {}
        Op::Intrinsic(Intrinsic::CoroResume | Intrinsic::CoroDestroy) => {
            return Some(Cause::Pointer);
        }
        Op::Suspend { .. } if body.as_bits(body[inst].args[1]) != Some(0) => {
            return Some(Cause::Pointer);
        }
        _ => return None,
    }
    if let Some(callee) = callee {
        if library::heap_role(module, callee).is_some() {
            return None;
        }
        if module.body(callee).is_some() && skips_handlers(module, unwinding, body, inst, callee) {
            return Some(Cause::Itself);
        }
        if module.trusted_body(callee).is_some() {
            return Some(Cause::Function(callee));
        }
        if library::ends_process(module, callee) {
            return None;
        }
    }
    let effects = module.effects(body, inst);
    let never_returns = effects.contains(Effects::NO_RETURN)
        || insts.get(point.index + 1).is_some_and(|&next| body[next].op == Op::Unreachable);
    if never_returns && !effects.may_unwind() {
        Some(Cause::Itself)
    } else if effects.contains(Effects::WILL_RETURN) || effects.contains(Effects::NO_CALLBACK) {
        None
    } else {
        Some(Cause::Pointer)
    }
}

/// Whether the callee's body can unwind although the call says that it cannot, so that no handler awaits it.
pub(super) fn skips_handlers(
    module: &Module,
    unwinding: &Unwinding,
    body: &Body,
    call: Inst,
    callee: Symbol,
) -> bool {
    !module.effects(body, call).may_unwind() && unwinding.may_unwind(Entry::Call(callee))
}
