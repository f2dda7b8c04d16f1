//! Infers the effects of defined functions, and which pointer parameters they neither capture nor write through.
//!
//! **Algorithm.** Bottom-up over the call graph, with one scan of each body. A function starts with every promise that
//! can be inferred, and each instruction takes away those that it breaks. The functions of a cycle share one result.
//! Unwinding is left to its own analysis, and parameters to the local pointer analysis.
//!
//! **Invariant and soundness.** A promise is added only if every instruction of the cycle keeps it, calls within the
//! cycle apart. By induction on the depth of calls, those keep it too. That argument does not show that a recursion
//! ends, or which memory its arguments reach, so a cycle gets neither promise. Only a body that is sure to be the one
//! that runs is read.

use std::sync::Arc;

use coro_ir::cfg::Cfg;
use coro_ir::{Body, Effects, Guarantees, Inst, Linkage, Module, Op, Symbol, Type, Value};

use crate::analysis::alias::{Object, Region};
use crate::analysis::call_graph::Group;
use crate::analysis::operands::{is_cut_short, is_lifetime_marker, pointer_use};
use crate::analysis::pointers::{ParamFacts, Pointers};
use crate::analysis::unwinding;

const INFERRED: Effects = Effects::SIMPLE.union(Effects::NO_MEMORY);

/// The functions of a cycle share their effects, so that the result does not depend on their order.
pub(crate) fn run(module: &mut Module, group: &Group) {
    let members: Vec<Symbol> =
        group.functions.iter().copied().filter(|&symbol| is_exact(module, symbol)).collect();
    let in_group: rustc_hash::FxHashSet<Symbol> = members.iter().copied().collect();
    let mut effects = if group.is_recursive {
        INFERRED - Effects::WILL_RETURN - Effects::ARG_MEMORY
    } else {
        INFERRED
    };
    let mut guarantees = Vec::new();
    for &symbol in &members {
        let (Some(function), Some(body)) = (module.function(symbol), module.body(symbol)) else {
            continue;
        };
        let cfg = Cfg::new(body);
        let in_group =
            |inst| body.direct_callee(inst).is_some_and(|callee| in_group.contains(&callee));
        if function.is_coroutine {
            // A call of a coroutine sets up what later resumes do, so all that can be said is whether it unwinds.
            effects &= Effects::NO_UNWIND;
        } else {
            effects &= body_effects(module, body, &cfg, in_group);
            guarantees.push((symbol, param_guarantees(module, body, &cfg)));
        }
    }
    effects.set(Effects::NO_UNWIND, !unwinding::can_leave(module, &in_group));
    for function in members {
        if let Some(function) = module.function_mut(function) {
            function.effects |= effects;
        }
    }
    for (symbol, found) in guarantees {
        let Some(function) = module.function_mut(symbol) else { continue };
        if function
            .signature
            .params
            .iter()
            .zip(&found)
            .any(|(param, found)| !param.attributes.guarantees.contains(*found))
        {
            let params = &mut Arc::make_mut(&mut function.signature).params;
            for (param, found) in params.iter_mut().zip(found) {
                param.attributes.guarantees |= found;
            }
        }
    }
}

/// Whether a call is sure to run this very body. The linker may choose another module's copy of an inline
/// function, which still does the loads and stores that were optimised out of this one.
fn is_exact(module: &Module, symbol: Symbol) -> bool {
    matches!(module[symbol].linkage, Linkage::Internal | Linkage::External)
        && !module[symbol].is_replaceable()
        && module.trusted_body(symbol).is_some_and(|body| !is_cut_short(body))
}

fn body_effects(
    module: &Module,
    body: &Body,
    cfg: &Cfg,
    in_group: impl Fn(Inst) -> bool,
) -> Effects {
    let mut effects = INFERRED;
    for &block in cfg.order() {
        if cfg.closes_cycle(block) {
            effects -= Effects::WILL_RETURN;
        }
        for &inst in body[block]
            .insts
            .iter()
            .filter(|&&inst| !in_group(inst) && !is_lifetime_marker(&body[inst]))
        {
            let own = module.effects(body, inst);
            effects &= if own.contains(Effects::NO_MEMORY) && !matches!(body[inst].op, Op::Call(_))
            {
                own
            } else {
                seen_from_outside(module, body, inst, own)
            };
        }
    }
    effects
}

/// An instruction's effects, less those on the function's own slots, and with "argument" meaning the function's.
fn seen_from_outside(module: &Module, body: &Body, inst: Inst, mut effects: Effects) -> Effects {
    let data = &body[inst];
    let mut touched = Effects::NO_MEMORY;
    let mut has_operand = false;
    for position in
        (0..data.args.len()).filter(|&position| body.ty(data.args[position]) == Type::Ptr)
    {
        let usage = pointer_use(module, body, inst, position);
        if !(usage.reads || usage.writes) || (position == 0 && matches!(data.op, Op::Store(_))) {
            continue;
        }
        has_operand = true;
        match Region::behind_operand(module, body, inst, position).object {
            Object::Slot(_) => continue,
            Object::Symbol(symbol)
                if module.global(symbol).is_some_and(|global| global.constant) =>
            {
                continue;
            }
            Object::Argument => {}
            _ => touched -= Effects::ARG_MEMORY,
        }
        if usage.reads {
            touched -= Effects::NO_READ;
        }
        if usage.writes {
            touched -= Effects::NO_WRITE | Effects::NO_READ;
        }
    }
    // A load, store or intrinsic touches only what `touched` covers. A call that writes may also do so out of sight,
    // by printing for instance, so it keeps its own effects.
    if has_operand
        && effects.contains(Effects::ARG_MEMORY)
        && !matches!(data.op, Op::Call(_) | Op::TailCall(_))
    {
        effects |= Effects::NO_MEMORY;
    }
    effects & (touched | !Effects::NO_MEMORY)
}

fn param_guarantees(module: &Module, body: &Body, cfg: &Cfg) -> Vec<Guarantees> {
    let params = &body[body.entry()].params;
    if params.iter().all(|&param| body.ty(param) != Type::Ptr) {
        return Vec::new();
    }
    let guarantees = |(&param, facts): (&Value, ParamFacts)| match facts {
        _ if body.ty(param) != Type::Ptr => Guarantees::empty(),
        ParamFacts { escapes: true, .. } => Guarantees::empty(),
        ParamFacts { is_written: true, .. } => Guarantees::NO_CAPTURE,
        _ => Guarantees::NO_CAPTURE | Guarantees::READ_ONLY,
    };
    params.iter().zip(Pointers::of_params(module, body, cfg)).map(guarantees).collect()
}
