//! The optimiser. It runs on plain functions and on unsplit coroutines alike.
//!
//! Functions are visited callees first. Each is inlined into and simplified in turns, because each enables the other.

mod annotations;
mod block_params;
mod child_fields;
mod congruent_params;
mod constant_fields;
pub(crate) mod control_flow;
mod counters;
pub(crate) mod dead_code;
pub(crate) mod dead_stores;
mod devirtualize;
mod fold;
mod frames;
pub(crate) mod gvn;
pub(crate) mod hoist;
pub(crate) mod infer;
mod inline;
mod inline_costs;
mod inline_policy;
mod inline_transfers;
mod joined_loads;
pub(crate) mod jump_threading;
mod long_lived;
mod loop_rotation;
mod noop_resumes;
mod saves;
mod self_transfers;
mod sink;
mod split_copies;
pub(crate) mod sroa;
mod store_forwarding;
mod strength_reduction;
mod tail_recursion;
mod unroll;

use coro_ir::cfg::Cfg;
use coro_ir::{
    Body, Convention, Inst, Intrinsic, Module, Op, SecondaryMap, Signature, Slot, Symbol, Value,
};

pub(crate) use inline_policy::Inliner;

use crate::analysis::call_graph;
use crate::analysis::coroutine::Shape;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::pointers::Pointers;
use crate::analysis::spills::Spills;
use crate::edit::copy::compact;
use crate::edit::{remove_unreachable, with_body};

/// Each round of simplification, or of inlining, can enable the next. These bound the work.
const MAX_SIMPLIFY_ROUNDS: usize = 6;
const MAX_INLINE_ROUNDS: usize = 24;
/// How often the optimistic steps run, each time that the others are done. The code that devirtualisation inlines can hold
/// more resumes, and coroutines that resume one another would never end that.
const MAX_SPECULATIONS: usize = 4;
/// With this many blocks a body outgrows the caches, so it is compacted whenever it is sparse, and only then. A smaller
/// one is compacted once, at the end.
const LARGE_BODY: usize = 256;
/// A body is sparse when its arenas hold more than one unused entry for this many used ones. Passes size their tables
/// by the arenas, so they would pay for the unused entries.
const BLOCKS_PER_UNUSED: usize = 8;
const INSTS_PER_UNUSED: usize = 4;

/// The function that a pass is working on.
pub(crate) struct Context<'a> {
    pub module: &'a Module,
    pub is_coroutine: bool,
    signature: &'a Signature,
    spills: &'a Spills,
}

impl Context<'_> {
    fn pointers(&self, body: &Body, cfg: &Cfg, shape: &Shape) -> Pointers {
        Pointers::of_slots(self.module, body, cfg, shape, self.spills)
    }

    /// Whether this is a resume or destroy function.
    fn is_continuation(&self) -> bool {
        self.signature.convention == Convention::Tail
    }

    /// Whether a coroutine's slot is on the stack of whoever runs it. It has another address after each suspend, so an
    /// address that was saved earlier cannot be replaced by the slot's constant.
    fn is_on_stack(&self, body: &Body, slot: Slot) -> bool {
        self.is_coroutine && body[slot].outside_frame
    }

    fn is_stack_address(&self, body: &Body, value: Value) -> bool {
        body.as_slot(value).is_some_and(|(slot, _)| self.is_on_stack(body, slot))
    }

    /// Whether an instruction that touches no memory may still give another result once the coroutine has been
    /// resumed, on another stack or thread.
    fn varies_across_suspends(&self, body: &Body, inst: Inst) -> bool {
        let data = &body[inst];
        let asks_thread = matches!(data.op, Op::Call(_) | Op::Intrinsic(Intrinsic::TlsAddr));
        self.is_coroutine
            && (asks_thread || data.args.iter().any(|&value| self.is_stack_address(body, value)))
    }
}

/// Runs a pass on one function.
pub(crate) fn apply<R>(
    module: &mut Module,
    symbol: Symbol,
    pass: impl FnOnce(&Context, &mut Body) -> R,
) -> Option<R> {
    let function = module.function(symbol)?;
    let (is_coroutine, signature) = (function.is_coroutine, &function.signature.clone());
    with_body(module, symbol, |module, body| {
        pass(&Context { module, is_coroutine, signature, spills: &Spills::default() }, body)
    })
}

/// Simplifies every function, callees first.
pub(crate) fn run(module: &mut Module) {
    let mut inliner = Inliner::new(module);
    // A function that makes coroutines is inlined only after elision, so that the calling contexts are the source's.
    let mut creates = SecondaryMap::<Symbol, bool>::new();
    for (symbol, _) in module.bodies() {
        creates[symbol] = module.function(symbol).is_some_and(|function| function.is_coroutine);
    }
    for group in call_graph::bottom_up(module) {
        for &symbol in &group.functions {
            optimize(module, symbol, &inliner, u64::MAX);
        }
        infer::run(module, &group);
        let calls_creator = |body: &Body| {
            body.live_insts()
                .filter_map(|inst| body.direct_callee(inst))
                .any(|callee| creates[callee])
        };
        let group_creates =
            group.functions.iter().filter_map(|&symbol| module.body(symbol)).any(calls_creator);
        for &symbol in &group.functions {
            creates[symbol] |= group_creates;
            if !creates[symbol] {
                inliner.offer(module, symbol);
            }
        }
    }
    module.remove_unreachable_symbols();
}

/// Inlines into one function and simplifies it, until neither finds more to do. The callees' slots may add
/// `stack_bytes` to its stack.
pub(crate) fn optimize(module: &mut Module, symbol: Symbol, inliner: &Inliner, stack_bytes: u64) {
    apply(module, symbol, |context, body| {
        let context = &Context { spills: &inliner.spills, ..*context };
        let mut budget = inline_policy::GrowthBudget::new(body, stack_bytes);
        let mut cfg = remove_unreachable(body);
        // Clang keeps every variable in a slot, which hides the arguments from the inliner.
        sroa::run(context, body, &cfg);
        // A destroy function starts as a copy of the whole coroutine, and only a flag keeps it from the loops there.
        if context.is_continuation()
            && cfg.has_cycle()
            && constant_fields::run_on_values(context, body, &cfg)
        {
            cfg = remove_unreachable(body);
        }
        let mut speculations_left = MAX_SPECULATIONS;
        for round in 0..MAX_INLINE_ROUNDS {
            // A transfer that is left pins its frame, so those that can go are inlined first.
            let mut changed = inline_transfers::run(context, body, inliner, &mut budget)
                || inliner.run(context, body, &cfg, &mut budget);
            changed |= noop_resumes::run(context.module, body);
            changed |= child_fields::run(context, body, symbol);
            changed |= self_transfers::run(context, body, symbol, inliner, &mut budget);
            changed |= tail_recursion::run(context, body, symbol);
            let is_stuck = !changed && round > 0;
            if is_stuck {
                if speculations_left == 0 || !speculate(context, body, &cfg, inliner, &mut budget) {
                    break;
                }
                speculations_left -= 1;
            }
            if changed || is_stuck {
                cfg = remove_unreachable(body);
            }
            simplify(context, body, &mut cfg);
        }
        if cfg.order().len() < LARGE_BODY || is_sparse(body, &cfg) {
            compact(body, &cfg);
        }
    });
}

/// The optimistic steps, which are dearer than the others.
fn speculate(
    context: &Context,
    body: &mut Body,
    cfg: &Cfg,
    inliner: &Inliner,
    budget: &mut inline_policy::GrowthBudget,
) -> bool {
    constant_fields::run(context, body, cfg)
        || devirtualize::run(context, body, cfg, inliner, budget)
}

/// Whether inlining and merging have left much in the arenas that no block uses.
fn is_sparse(body: &Body, cfg: &KeptCfg) -> bool {
    let blocks = cfg.order().len();
    let insts: usize = cfg.order().iter().map(|&block| body[block].insts.len()).sum();
    body.blocks.len() > blocks + blocks / BLOCKS_PER_UNUSED
        || body.insts.len() > insts + insts / INSTS_PER_UNUSED
}

fn simplify(context: &Context, body: &mut Body, cfg: &mut KeptCfg) {
    let module = context.module;
    for _ in 0..MAX_SIMPLIFY_ROUNDS {
        control_flow::run(module, body, cfg);
        if body.blocks.len() >= LARGE_BODY && is_sparse(body, cfg) {
            compact(body, cfg);
            *cfg = remove_unreachable(body);
        }
        let mut again = context.is_coroutine && saves::run(module, body, cfg);
        again |= gvn::run(context, body, cfg) && control_flow::run(module, body, cfg);
        dead_code::run(module, body, cfg);
        again |= sroa::run(context, body, cfg)
            || joined_loads::run(body, cfg)
            || jump_threading::run(context, body, cfg);
        if !again {
            break;
        }
    }
    control_flow::run(module, body, cfg);
}

/// The least simplification that split needs, even at `-O0`. Clang's flags and clean-up switches make paths that no
/// run takes from a suspended edge back into the body, and their slots would take room in the frame.
pub(crate) fn tidy(context: &Context, body: &mut Body) {
    let cfg = &mut remove_unreachable(body);
    control_flow::run(context.module, body, cfg);
    sroa::run(context, body, cfg);
    control_flow::run(context.module, body, cfg);
    dead_code::run(context.module, body, cfg);
    compact(body, cfg);
}

/// The passes that enable no others, run once on the functions that are left in the end.
pub(crate) fn polish(context: &Context, body: &mut Body, cfg: &mut KeptCfg) {
    congruent_params::run(body, cfg);
    dead_stores::run(context, body, cfg);
    sink::run(context, body, cfg);
    hoist::run(context, body, cfg);
    counters::run(body, cfg);
    loop_rotation::run(context, body, cfg);
    strength_reduction::run(body);
    dead_code::run(context.module, body, cfg);
    control_flow::run(context.module, body, cfg);
    if unroll::run(context, body, cfg) {
        // The copies' parameters go first, which makes their counters constants.
        control_flow::run(context.module, body, cfg);
        gvn::run(context, body, cfg);
        control_flow::run(context.module, body, cfg);
        // The loop around it may be innermost now.
        loop_rotation::run(context, body, cfg);
        dead_code::run(context.module, body, cfg);
    }
}
