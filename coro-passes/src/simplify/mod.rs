//! The optimiser. It runs on plain functions and on unsplit coroutines alike.
//!
//! Functions are visited callees first. Each is inlined into and simplified in turns, because each enables the other.

mod annotations;
mod block_params;
pub(crate) mod control_flow;
pub(crate) mod dead_code;
pub(crate) mod dead_stores;
mod fold;
mod frames;
pub(crate) mod gvn;
pub(crate) mod hoist;
pub(crate) mod infer;
mod inline;
mod inline_policy;
pub(crate) mod jump_threading;
mod long_lived;
mod loop_rotation;
mod saves;
mod sink;
mod split_copies;
pub(crate) mod sroa;
mod store_forwarding;
mod strength_reduction;
mod tail_recursion;

use coro_ir::cfg::Cfg;
use coro_ir::{Body, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, Symbol, Value};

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
    spills: &'a Spills,
}

impl Context<'_> {
    fn pointers(&self, body: &Body, cfg: &Cfg, shape: &Shape) -> Pointers {
        Pointers::of_slots(self.module, body, cfg, shape, self.spills)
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
    let is_coroutine = module.function(symbol)?.is_coroutine;
    with_body(module, symbol, |module, body| {
        pass(&Context { module, is_coroutine, spills: &Spills::default() }, body)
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
        for round in 0..MAX_INLINE_ROUNDS {
            let inlined = inliner.run(context, body, &cfg, &mut budget);
            if tail_recursion::run(body, symbol) || inlined {
                cfg = remove_unreachable(body);
            } else if round > 0 {
                break;
            }
            simplify(context, body, &mut cfg);
        }
        if cfg.order().len() < LARGE_BODY || is_sparse(body, &cfg) {
            compact(body, &cfg);
        }
    });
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
        again |= sroa::run(context, body, cfg) || jump_threading::run(context, body, cfg);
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
    dead_stores::run(context, body, cfg);
    sink::run(context, body, cfg);
    hoist::run(context, body, cfg);
    loop_rotation::run(context, body, cfg);
    strength_reduction::run(body);
    dead_code::run(context.module, body, cfg);
    control_flow::run(context.module, body, cfg);
}
