//! Elision: proves for each creation site that nothing touches the frame once a slot of the caller has ended.
//!
//! [`prove`] reads the whole module before any coroutine is split, and changes nothing. [`rewrite`] then gives each
//! proven frame its slot. Whether the frame should stay there is left to `place`, which knows the sizes.

mod confined;
mod cycles;
mod entries;
mod exits;
mod facts;
mod handles;
mod paths;
mod points_to;
mod post_dominance;
mod prover;
mod rewrite;
mod sites;
mod thread_exits;

use crate::analysis::operands::has_hint;
use coro_ir::{Body, CallHints, Module, SecondaryMap, Symbol};

use self::exits::Exits;
use self::facts::AllFacts;
use self::handles::Handles;
use self::post_dominance::PostDominance;
pub(crate) use self::rewrite::rewrite;
use self::sites::is_coroutine;
use crate::Options;
use crate::analysis::call_graph;
use crate::analysis::call_graph::References;
use crate::plan::{EntryId, Failure, Plan};
use crate::remark::{BlockSummary, Reason};

/// The entries get their ids from `first_id` on.
pub(crate) fn prove(module: &Module, options: &Options, first_id: EntryId) -> Plan {
    let mut plan = Plan::default();
    if !module.bodies().any(|(symbol, _)| is_coroutine(module, symbol)) {
        return plan;
    }
    let (all, references) = (AllFacts::new(module), References::new(module));
    let groups = call_graph::bottom_up(module);
    let is_offered = if options.elide && options.optimize {
        prover::prove_all(&all, &references, &groups, &mut plan)
    } else {
        for &symbol in groups.iter().flat_map(|group| &group.functions) {
            plan.sites.extend(sites::in_function(
                module,
                all.of(symbol),
                &[],
                &SecondaryMap::new(),
            ));
        }
        plan.verdicts.resize_with(plan.sites.len(), || Err(Failure::new(Reason::Disabled)));
        vec![false; plan.sites.len()]
    };
    // Storage that the input brings itself holds no link to a side stack.
    let brings_storage =
        |body: &Body| body.live_insts().any(|inst| has_hint(&body[inst], CallHints::IN_STORAGE));
    plan.has_side_stack =
        options.side_stack && !module.bodies().any(|(_, body)| brings_storage(body));
    cycles::cut(module, &mut plan);
    plan.entries = entries::list(&all, &references, &groups, &plan, &is_offered, first_id);
    plan.indirect = sites::indirect(module, &references);
    plan
}

/// The exits and the post-dominator tree that the first proof uses for a function, which has a body.
pub fn post_dominator_tree(module: &Module, function: Symbol) -> Vec<BlockSummary> {
    let all = AllFacts::new(module);
    let (facts, exits) = (all.of(function), Exits::new(&all, &References::new(module)));
    let handles = Handles::new(&all, &exits).in_function(facts);
    PostDominance::new(facts, &exits, &handles, |_| true).by_blocks()
}
