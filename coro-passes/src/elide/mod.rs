//! Elision: proves for each creation site that nothing touches the frame once a slot of the caller has ended.
//!
//! [`plan`] reads the whole module before any coroutine is split. [`rewrite`] then gives each proven frame its slot.
//! Whether the frame should stay there is left to `place`, which knows the sizes.
//!
//! Some words for a coroutine's code, from `analysis/coroutine.rs`:
//! - An *activation* is one call, resume or destroy of it, up to its return. The first is the *ramp*.
//! - A suspend's *fork* is its `coro.save`, or else the suspend itself. From there on others may resume the coroutine.
//!   The *window* is the code from the fork to the suspend.
//! - Code in a window, or after a suspended edge, is *exposed*: the coroutine may be running elsewhere, or be gone.
//! - Code after `coro.free` or `coro.end` is *late*.

mod confined;
mod cycles;
mod entries;
mod exits;
mod facts;
mod handles;
mod local_copies;
mod paths;
mod points_to;
mod post_dominance;
mod prover;
mod rewrite;
mod sites;
mod thread_exits;

use coro_ir::{CallHints, InstData, Intrinsic, Module, Name, SecondaryMap, Symbol};

use self::exits::Exits;
use self::facts::AllFacts;
use self::handles::Handles;
use self::post_dominance::PostDominance;
use self::prover::Scope;
pub(crate) use self::rewrite::rewrite;
use self::sites::is_coroutine;
use crate::Options;
use crate::analysis::allocator::Allocator;
use crate::analysis::call_graph::{self, References};
use crate::analysis::operands::has_hint;
use crate::hand_back::Imported;
use crate::plan::{EntryId, Failure, Plan};
use crate::remark::{BlockSummary, Reason};

/// Adds the local copies that pay, and proves the module that results. The plan's ids count from `first_id`. With
/// `imported`, it has only what can be handed back to that text.
pub(crate) fn plan(
    module: &mut Module,
    options: &Options,
    first_id: EntryId,
    imported: Option<&Imported>,
) -> Plan {
    if !module.bodies().any(|(symbol, _)| is_coroutine(module, symbol)) {
        return Plan::default();
    }
    let whole = Scope { explains: options.explain, only: None };
    let mut task = Task { options, first_id, imported, copies: Vec::new() };
    if !(options.elide && options.optimize) || handles_storage(module) {
        return prove(module, &References::new(module), whole, &task);
    }
    if imported.is_none() {
        task.copies = local_copies::wrap_those_that_never_suspend(module);
    }
    let mut references = References::new(module);
    let mut plan = prove(module, &references, whole, &task);
    if let Some(trial) = local_copies::Trial::new(module, &references, &plan) {
        for &symbol in &trial.candidates {
            references.has_unseen_callers[symbol] = false;
        }
        let scope = Scope { explains: false, only: Some(&trial.functions) };
        let as_internal = prove(module, &references, scope, &task);
        let more = trial.copy_those_that_gain(module, &plan, &as_internal, imported.is_some());
        if !more.is_empty() {
            task.copies.extend(more);
            plan = prove(module, &References::new(module), whole, &task);
        }
    }
    Plan { copies: task.copies, ..plan }
}

/// What each round of proving is asked.
struct Task<'a> {
    options: &'a Options,
    first_id: EntryId,
    imported: Option<&'a Imported>,
    /// The name of each local copy so far, with that of its original.
    copies: Vec<(Name, Name)>,
}

/// Whether the input already passes storage that may hold anything, or asks how much a frame needs.
fn handles_storage(module: &Module) -> bool {
    let does = |data: &InstData| {
        (has_hint(data, CallHints::IN_STORAGE) && !has_hint(data, CallHints::UNLINKED))
            || data.is(Intrinsic::CoroSizeOf)
            || data.is(Intrinsic::CoroAlignOf)
    };
    module.bodies().any(|(_, body)| body.live_insts().any(|inst| does(&body[inst])))
}

/// Changes nothing.
fn prove(module: &Module, references: &References, scope: Scope, task: &Task) -> Plan {
    let Task { options, first_id, .. } = *task;
    let mut plan = Plan { first_id, ..Plan::default() };
    let (all, groups) = (AllFacts::new(module), call_graph::bottom_up(module));
    let is_offered = if options.elide && options.optimize {
        prover::prove_all(&all, references, &groups, scope, &mut plan)
    } else {
        let no_offers = SecondaryMap::new();
        for &symbol in groups.iter().flat_map(|group| &group.functions) {
            plan.sites.extend(sites::in_function(module, all.of(symbol), &[], &no_offers));
        }
        plan.verdicts.resize_with(plan.sites.len(), || Err(Failure::new(Reason::Disabled)));
        vec![false; plan.sites.len()]
    };
    // Storage that the input brings holds no link to a side stack.
    if let Some(allocator) =
        Allocator::of(module).filter(|_| options.side_stack && !handles_storage(module))
    {
        for site in &mut plan.sites {
            let facts = all.of(site.coroutine);
            site.may_use_side_stack =
                allocator.makes_frame(module, facts.body, &facts.cfg, &facts.shape);
        }
    }
    if let Some(imported) = task.imported {
        imported.restrict(module, &task.copies, &mut plan);
    }
    cycles::cut(module, &mut plan);
    plan.given = sites::given(module, &groups, first_id);
    plan.entries = entries::list(&all, references, &groups, &plan, &is_offered);
    plan.indirect = sites::indirect(module, references);
    entries::find_many_parents(module, &mut plan);
    plan
}

/// The exits and the post-dominator tree that the first proof uses for a function, which has a body.
pub fn post_dominator_tree(module: &Module, function: Symbol) -> Vec<BlockSummary> {
    let all = AllFacts::new(module);
    let (facts, exits) = (all.of(function), Exits::new(&all, &References::new(module)));
    let handles = Handles::new(&all, &exits).in_function(facts);
    PostDominance::new(facts, &exits, &handles, |_| true).by_blocks()
}
