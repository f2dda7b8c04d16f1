//! Finds the proven sites that cannot be handed back, and makes their verdicts say so.

use coro_ir::edits::Origin;
use coro_ir::{EntityRef, FunctionHints, Linkage, Module, Name, SecondaryMap, Symbol};
use rustc_hash::FxHashMap;

use super::origin;
use super::sharing::{Conflicts, has_dead_hints};
use crate::analysis::allocator::Allocator;
use crate::analysis::call_graph::components;
use crate::analysis::operands::can_copy;
use crate::plan::{Failure, Plan, Site, SiteId, Success};
use crate::remark::{Obstacle, Proof, Reason};

/// What the text has, and the simplified module may have lost.
pub(crate) struct Imported {
    /// The number of each function's cycle in the call graph.
    cycles: FxHashMap<Name, usize>,
    /// The internal functions that each function names.
    internal_callees: SecondaryMap<Symbol, Vec<Symbol>>,
    /// The functions that other files can name.
    shared: Vec<Symbol>,
}

/// Symbols that name one another, directly or through the initialisers of globals, get one number. Whatever LLVM may
/// turn into a cycle of calls is such a cycle now.
fn number_cycles(module: &Module) -> FxHashMap<Name, usize> {
    let mut edges = Vec::new();
    for (symbol, _) in module.symbols() {
        module.for_each_reference(symbol, |to| edges.push((symbol.index(), to.index())));
    }
    let mut numbers = vec![0; module.symbol_count()];
    for (number, members) in components(numbers.len(), edges).into_iter().enumerate() {
        for member in members {
            numbers[member] = number;
        }
    }
    module
        .bodies()
        .map(|(symbol, _)| (module[symbol].name.clone(), numbers[symbol.index()]))
        .collect()
}

/// A holder hands its chain of blocks to one child at a time. With two alive, each frame would need a new block.
fn refuse_branching_chains(module: &Module, plan: &mut Plan) {
    let mut by_holder = FxHashMap::<Symbol, Vec<SiteId>>::default();
    for (id, (site, verdict)) in plan.sites.iter().zip(&plan.verdicts).enumerate() {
        if verdict.as_ref().is_ok_and(|success| success.is_recursive) {
            by_holder.entry(site.function).or_default().push(id);
        }
    }
    by_holder.retain(|_, sites| sites.len() > 1);
    if by_holder.is_empty() {
        return;
    }
    let conflicts = Conflicts::new(module, plan);
    let branches = |sites: &Vec<SiteId>| conflicts.colour(sites).iter().any(|&slot| slot > 0);
    for id in by_holder.into_values().filter(branches).flatten() {
        plan.verdicts[id] = Err(Failure::new(Reason::NotHandedBack(Obstacle::Branches)));
    }
}

impl Imported {
    pub fn new(module: &Module) -> Self {
        let (mut internal_callees, mut shared) = (SecondaryMap::<_, Vec<_>>::new(), Vec::new());
        for (symbol, _) in module.bodies() {
            shared.extend(module[symbol].is_seen_outside().then_some(symbol));
            module.for_each_reference(symbol, |to| {
                internal_callees[symbol]
                    .extend((module[to].linkage == Linkage::Internal).then_some(to));
            });
        }
        Self { cycles: number_cycles(module), internal_callees, shared }
    }

    /// Takes back the verdicts that cannot be handed back. `copies` has the original of each local copy.
    pub fn restrict(&self, module: &Module, copies: &[(Name, Name)], plan: &mut Plan) {
        let mut calls = FxHashMap::<(Symbol, Origin), u32>::default();
        for (symbol, body) in module.bodies() {
            for origin in body.live_insts().filter_map(|inst| origin(body, inst)) {
                *calls.entry((symbol, origin)).or_default() += 1;
            }
        }
        // The optimiser may have found the callee of a pointer, or copied a call and so made two sites of it.
        let has_place = |site: &Site| {
            let origin = module.body(site.function).and_then(|body| origin(body, site.call));
            origin.is_some_and(|origin| calls[&(site.function, origin)] == 1)
        };
        let (cycles, has_lost_callers) = (number_cycles(module), self.with_lost_callers(module));
        let originals: FxHashMap<&Name, &Name> = copies.iter().map(|(a, b)| (a, b)).collect();
        let cycles_of = |symbol: Symbol| {
            let name = &module[symbol].name;
            [cycles.get(name), self.cycles.get(*originals.get(name).unwrap_or(&name))]
        };
        let is_coroutine = |symbol| module.function(symbol).is_some_and(|it| it.is_coroutine);
        // LLVM splits a cycle's coroutines together, so the size of one is no constant to another.
        let is_in_cycle = |site: &Site| {
            let mut pairs = cycles_of(site.function).into_iter().zip(cycles_of(site.coroutine));
            let may_join_coroutine = module.function(site.function).is_some_and(|holder| {
                holder.is_coroutine || holder.hints.contains(FunctionHints::ALWAYS_INLINE)
            });
            may_join_coroutine && pairs.any(|(holder, child)| holder == child)
        };
        let has_side_stack =
            Allocator::of(module) == Some(Allocator::OperatorNew) && !has_dead_hints(module);
        let objection = |id: SiteId, success: &Success| {
            let site = &plan.sites[id];
            let (holder, child) = (site.function, site.coroutine);
            let mut callees = plan.chain(id).skip(1).map(|inner| inner.function).chain([child]);
            // A block is freed outright, which needs a frame that LLVM has seen end.
            let fits_side_stack = site.may_use_side_stack
                && has_side_stack
                && is_coroutine(site.function)
                && site.inner.is_none()
                && success.proof != Proof::Confined;
            let obstacle = match () {
                () if is_in_cycle(site) && !fits_side_stack => return Some(Reason::Recursive),
                () if !plan.chain(id).all(has_place) => Obstacle::NoPlace,
                () if site.cannot_use_frame => Obstacle::NoFrame,
                () if !callees.all(|callee| can_copy(module, callee)) => Obstacle::CannotCopy,
                () if has_lost_callers[holder] && !success.by_post_dominance => {
                    Obstacle::OtherCallers
                }
                () => return None,
            };
            Some(Reason::NotHandedBack(obstacle))
        };
        let objections: Vec<Option<Reason>> = (plan.verdicts.iter().enumerate())
            .map(|(id, verdict)| objection(id, verdict.as_ref().ok()?))
            .collect();
        for ((verdict, site), objection) in
            plan.verdicts.iter_mut().zip(&mut plan.sites).zip(objections)
        {
            // With no ends in the text, a large and rare frame could not give its block back early.
            site.may_use_side_stack = is_in_cycle(site);
            match (objection, &mut *verdict) {
                (Some(reason), _) => *verdict = Err(Failure::new(reason)),
                // A slot with no markers is in LLVM's frame whether or not it crosses a suspend.
                (None, Ok(success)) if is_coroutine(site.function) => {
                    (success.crosses_suspend, success.needs_frame) = (true, true);
                    success.is_recursive = site.may_use_side_stack;
                }
                _ => {}
            }
        }
        refuse_branching_chains(module, plan);
    }

    /// The internal functions that an inline function which we have dropped leads to. Clang may still emit it, and
    /// another file may then call it with pointers that the proofs never saw.
    fn with_lost_callers(&self, module: &Module) -> SecondaryMap<Symbol, bool> {
        let mut worklist = self.shared.clone();
        worklist.retain(|&symbol| module.body(symbol).is_none());
        let mut found = SecondaryMap::<Symbol, bool>::new();
        while let Some(symbol) = worklist.pop() {
            for &callee in &self.internal_callees[symbol] {
                if !std::mem::replace(&mut found[callee], true) {
                    worklist.push(callee);
                }
            }
        }
        found
    }
}
