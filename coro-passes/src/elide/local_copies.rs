//! Gives exported functions internal copies, where that lets frames be elided which otherwise could not be.
//!
//! Another file may call an exported function with pointers that anyone can reach, and may destroy an exported
//! coroutine at any time. The module's own calls often do neither. A copy that only they use is proven for them alone.
//! A copy behaves as its original does, so nothing here bears on soundness: the proofs run on the result.

use coro_ir::{
    Body, CallHints, Definition, Inst, Linkage, Module, Name, Op, SecondaryMap, Symbol, Type,
};

use super::sites::is_coroutine;
use crate::analysis::call_graph::{self, Group, References};
use crate::analysis::coroutine::branch_outside_ramp;
use crate::analysis::operands::{can_copy, has_hint, known_callee};
use crate::analysis::walk::{BlockSet, successors};
use crate::edit::emit::Emitter;
use crate::edit::{defined_functions, with_body};
use crate::hand_back;
use crate::plan::Plan;

/// A coroutine that never suspends needs no heap, whoever calls it. If it has callers that are out of sight, it becomes
/// a plain function that calls its copy, and so is the caller whose stack holds the frame.
pub(super) fn wrap_those_that_never_suspend(module: &mut Module) -> Vec<(Name, Name)> {
    let references = References::new(module);
    let mut symbols = defined_functions(module);
    let mut gets_storage = SecondaryMap::<Symbol, bool>::new();
    for (_, body) in module.bodies() {
        let calls = body.live_insts().filter(|&inst| passes_storage(body, inst));
        for callee in calls.filter_map(|inst| body.direct_callee(inst)) {
            gets_storage[callee] = true;
        }
    }
    symbols.retain(|&symbol| {
        let has_unseen_callers =
            references.is_address_taken[symbol] || !module[symbol].is_discardable();
        has_unseen_callers
            && is_coroutine(module, symbol)
            && !gets_storage[symbol]
            && can_copy(module, symbol)
            && module.body(symbol).is_some_and(never_suspends)
    });
    let copies = add_copies(module, &symbols);
    for symbol in defined_functions(module) {
        redirect_calls(module, symbol, &copies, false);
    }
    for symbol in symbols {
        let loc = module[symbol].loc;
        let (Some(function), Some(copy)) = (module.function_mut(symbol), copies[symbol]) else {
            continue;
        };
        let mut body = Body::default();
        let entry = body.add_block();
        let args: Vec<_> =
            function.signature.params.iter().map(|param| body.add_param(entry, param.ty)).collect();
        let mut out = Emitter::new(&mut body, loc);
        let call = out.call(copy, &function.signature, &args);
        let results = out.body[call].results.clone();
        out.inst(Op::Return, &results, &[]);
        out.insert_at_entry();
        (function.is_coroutine, function.body) = (false, Some(body.into()));
    }
    names(module, &copies)
}

/// Each copy's name, with its original's.
fn names(module: &Module, copies: &SecondaryMap<Symbol, Option<Symbol>>) -> Vec<(Name, Name)> {
    let pairs = copies.iter().filter_map(|(original, copy)| Some(((*copy)?, original)));
    pairs
        .map(|(copy, original)| (module[copy].name.clone(), module[original].name.clone()))
        .collect()
}

fn never_suspends(body: &Body) -> bool {
    let in_ramp = |block| {
        let untaken = branch_outside_ramp(body, block);
        successors(body, block)
            .enumerate()
            .filter(move |&(index, _)| Some(index) != untaken)
            .map(|(_, next)| next)
    };
    let ramp = BlockSet::reached([body.entry()], in_ramp);
    !ramp
        .members()
        .iter()
        .any(|&block| matches!(body[body.terminator(block)].op, Op::Suspend { .. }))
}

/// A question to the prover: would more frames be elided if these functions had no callers out of sight?
pub(super) struct Trial {
    pub candidates: Vec<Symbol>,
    /// The functions whose verdicts could improve, and the factories that offer them sites.
    pub functions: SecondaryMap<Symbol, bool>,
    groups: Vec<Group>,
}

impl Trial {
    /// None if nothing could be gained.
    pub fn new(module: &Module, references: &References, plan: &Plan) -> Option<Self> {
        let failures = plan.sites.iter().zip(&plan.verdicts);
        let mut has_failure = SecondaryMap::<Symbol, bool>::new();
        for (site, _) in failures
            .filter(|(_, verdict)| verdict.as_ref().is_err_and(|failure| !failure.is_returned))
        {
            has_failure[site.function] = true;
        }
        let groups = call_graph::bottom_up(module);
        let leads_to_failure = with_callers(module, &groups, |symbol| has_failure[symbol]);
        let is_candidate = |&symbol: &Symbol| {
            let shares_memory = module.function(symbol).is_some_and(|function| {
                let mut values =
                    function.signature.params.iter().chain(&function.signature.results);
                function.is_coroutine
                    || values.any(|value| matches!(value.ty, Type::Ptr | Type::I64))
            });
            leads_to_failure[symbol]
                && references.has_unseen_callers[symbol]
                && references.calls[symbol] > 0
                && shares_memory
                && can_copy(module, symbol)
        };
        let candidates: Vec<Symbol> = groups
            .iter()
            .flat_map(|group| &group.functions)
            .copied()
            .filter(is_candidate)
            .collect();

        let mut is_affected = SecondaryMap::<Symbol, bool>::new();
        let mut worklist = candidates.clone();
        while let Some(symbol) = worklist.pop() {
            if !std::mem::replace(&mut is_affected[symbol], true) {
                worklist.extend(callees(module, symbol));
            }
        }
        let mut functions = SecondaryMap::<Symbol, bool>::new();
        for (id, site) in plan.sites.iter().enumerate() {
            if is_affected[site.function] && has_failure[site.function] {
                for site in plan.chain(id) {
                    functions[site.function] = true;
                }
            }
        }
        (!candidates.is_empty()).then_some(Self { candidates, functions, groups })
    }

    /// Copies the candidates that hold more frames as internal functions, or call a function that does.
    pub fn copy_those_that_gain(
        self,
        module: &mut Module,
        as_exported: &Plan,
        as_internal: &Plan,
        is_handed_back: bool,
    ) -> Vec<(Name, Name)> {
        let mut gain = SecondaryMap::<Symbol, isize>::new();
        for (plan, sign) in [(as_internal, 1), (as_exported, -1)] {
            for (entry, _) in plan.elisions() {
                gain[plan.sites[entry.site].function] += sign;
            }
        }
        let leads_to_gain = with_callers(module, &self.groups, |symbol| gain[symbol] > 0);
        let chosen: Vec<Symbol> =
            self.candidates.into_iter().filter(|&symbol| leads_to_gain[symbol]).collect();
        if chosen.is_empty() {
            return Vec::new();
        }
        let copies = add_copies(module, &chosen);
        // An original must not call a copy, or outside callers would reach that copy.
        for symbol in
            defined_functions(module).into_iter().filter(|&symbol| copies[symbol].is_none())
        {
            redirect_calls(module, symbol, &copies, is_handed_back);
        }
        let names = names(module, &copies);
        module.remove_unreachable_symbols();
        names
    }
}

fn callees(module: &Module, caller: Symbol) -> impl Iterator<Item = Symbol> {
    module
        .body(caller)
        .into_iter()
        .flat_map(|body| body.live_insts().filter_map(|inst| body.direct_callee(inst)))
}

/// The functions that are chosen, or call one that is, directly or not.
fn with_callers(
    module: &Module,
    groups: &[Group],
    is_chosen: impl Fn(Symbol) -> bool,
) -> SecondaryMap<Symbol, bool> {
    let mut found = SecondaryMap::new();
    for group in groups {
        let leads_there = |&symbol: &Symbol| {
            is_chosen(symbol) || callees(module, symbol).any(|callee| found[callee])
        };
        let is_found = group.functions.iter().any(leads_there);
        for &symbol in &group.functions {
            found[symbol] = is_found;
        }
    }
    found
}

fn add_copies(module: &mut Module, originals: &[Symbol]) -> SecondaryMap<Symbol, Option<Symbol>> {
    let mut copies = SecondaryMap::new();
    for &original in originals {
        let Some(function) = module.function(original).cloned() else { continue };
        let name = format!("{}.local", module[original].name);
        let copy = module.add(&name, Linkage::Internal, Definition::Function(function));
        (module[copy].loc, copies[original]) = (module[original].loc, Some(copy));
    }
    copies
}

/// Such storage is sized for the original's frame, and a copy's may be larger.
fn passes_storage(body: &Body, inst: Inst) -> bool {
    has_hint(&body[inst], CallHints::IN_STORAGE)
}

/// Only calls go to a copy. An address stays the original's, so that it compares equal with other files'.
fn redirect_calls(
    module: &mut Module,
    caller: Symbol,
    copies: &SecondaryMap<Symbol, Option<Symbol>>,
    is_handed_back: bool,
) {
    let Some(body) = module.body(caller) else { return };
    let copy_for = |inst: Inst| Some((inst, copies[known_callee(module, body, inst)?]?));
    let can_change = |&inst: &Inst| {
        !passes_storage(body, inst) && (!is_handed_back || hand_back::origin(body, inst).is_some())
    };
    let calls: Vec<(Inst, Symbol)> =
        body.live_insts().filter(can_change).filter_map(copy_for).collect();
    with_body(module, caller, |_, body| {
        for (call, copy) in calls {
            body[call].args[0] = body.symbol_address(copy);
        }
    });
}
