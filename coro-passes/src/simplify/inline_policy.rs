//! Decides which calls are inlined.
//!
//! A callee's *weight* estimates its code size. A call is inlined if that weight is within the limit for its kind of call
//! site, and the caller's growth budget is not used up. The budget is linear in the caller's own weight, which bounds the
//! time and the code that inlining can cost.

use coro_ir::cfg::Cfg;
use coro_ir::cold::cold_blocks;
use coro_ir::{
    Block, Body, CallHints, Effects, FunctionHints, InlineSite, Inst, Intrinsic, Module, Op,
    SecondaryMap, Symbol,
};

use super::{Context, fold, inline};
use crate::analysis::coroutine::Shape;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::loops::Loops;
use crate::analysis::operands::{has_hint, is_cut_short, is_lifetime_marker, known_callee};
use crate::analysis::spills::Spills;
use crate::analysis::walk::Point;

// The heaviest callee that is inlined at each kind of call site. The limits rise with what inlining is likely to save.
/// Any call: such a callee is hardly larger than the call.
const ANYWHERE: u32 = 14;
/// It passes a slot, which SROA may then promote, or a known frame.
const GIVEN_A_SLOT: u32 = 45;
/// It is in a loop or a coroutine.
const CALLED_OFTEN: u32 = 120;
/// It is the only reference to the callee, which can then be dropped.
const ONLY_CALL: u32 = 250;
/// It is a symmetric transfer, which may become a jump.
const TRANSFER: u32 = 400;
/// It passes an elided frame, which may then leave memory altogether.
const GIVEN_A_FRAME: u32 = 1200;
/// The callee is marked to be always inlined.
const ASKED_FOR: u32 = 5000;

/// A callee that is called often is inlined only if its blocks that are not cold weigh no more than this.
const WARM_PART: u32 = 40;
/// A function may grow by this much, plus `GROWTH_FACTOR` times its own weight.
const GROWTH: u32 = 3000;
const GROWTH_FACTOR: u32 = 4;
/// Larger slots would weigh on the caller's stack whether or not the call is made.
const MAX_SLOT_BYTES: u64 = 2048;

/// What inlining may still add to one function.
pub(super) struct GrowthBudget {
    weight: u32,
    stack_bytes: u64,
    /// In the first round the smallest callees are free. Later ones pay, as they came in with other inlined code.
    is_first_round: bool,
}

impl GrowthBudget {
    pub fn new(body: &Body, stack_bytes: u64) -> Self {
        let weight = GROWTH.saturating_add(weight(body).saturating_mul(GROWTH_FACTOR));
        Self { weight, stack_bytes, is_first_round: true }
    }

    fn spend(&mut self, weight: u32, stack_bytes: u64) -> Option<()> {
        let weight = if self.is_first_round && weight <= ANYWHERE { 0 } else { weight };
        (self.weight, self.stack_bytes) =
            (self.weight.checked_sub(weight)?, self.stack_bytes.checked_sub(stack_bytes)?);
        Some(())
    }
}

pub(crate) struct Inliner {
    /// Set for the functions that are finished and can be inlined.
    weights: SecondaryMap<Symbol, Option<u32>>,
    has_short_warm_part: SecondaryMap<Symbol, bool>,
    references: SecondaryMap<Symbol, u32>,
    pub spills: Spills,
}

fn weight(body: &Body) -> u32 {
    weight_of(body, body.live_insts())
}

fn weight_of(body: &Body, insts: impl Iterator<Item = Inst>) -> u32 {
    let cost = |inst: Inst| match &body[inst].op {
        Op::Jump | Op::Return | Op::Unreachable | Op::Intrinsic(Intrinsic::CoroFrame) => 0,
        Op::Call(_) => 2 + body[inst].args.len() as u32 / 2,
        Op::Switch(cases) => 1 + cases.len() as u32,
        _ => u32::from(!is_lifetime_marker(&body[inst])),
    };
    insts.map(cost).sum()
}

fn slot_bytes(body: &Body) -> u64 {
    body.slots.values().fold(0, |total, slot| total.saturating_add(slot.size))
}

/// Whether the call came here with a copy of its own callee, so that inlining it would unroll a recursion.
fn is_inside_copy_of(module: &Module, body: &Body, call: Inst, callee: Symbol) -> bool {
    let outer = |site: &InlineSite| body.inlined_calls[*site].loc.inlined_at.expand();
    std::iter::successors(body[call].loc.inlined_at.expand(), outer)
        .any(|site| body.inlined_calls[site].callee == module[callee].name)
}

fn is_given_a_frame(module: &Module, body: &Body, call: Inst) -> bool {
    body[call].args[1..].iter().any(|&value| {
        body.as_slot(value).is_some() && fold::coroutine_of(module, body, value).is_some()
    })
}

fn warm_weight(module: &Module, body: &Body) -> u32 {
    let cfg = Cfg::new(body);
    let cold = cold_blocks(module, body, &cfg);
    let warm = cfg.order().iter().filter(|&&block| !cold[block]);
    weight_of(body, warm.flat_map(|&block| body[block].insts.iter().copied()))
}

/// The blocks that are likely to run many times: those of a loop or a coroutine that are not cold.
fn hot_blocks(context: &Context, body: &Body, cfg: &KeptCfg) -> SecondaryMap<Block, bool> {
    let mut hot = SecondaryMap::new();
    if context.is_coroutine || cfg.has_cycle() {
        let cold = cold_blocks(context.module, body, cfg);
        let loops = Loops::new(cfg, cfg.dominators(body));
        for &block in cfg.order().iter().filter(|&&block| !cold[block]) {
            hot[block] = context.is_coroutine || loops.innermost[block].is_some();
        }
    }
    hot
}

impl Inliner {
    pub fn new(module: &Module) -> Self {
        let mut references = SecondaryMap::<Symbol, u32>::new();
        for (symbol, _) in module.symbols() {
            module.for_each_reference(symbol, |to| references[to] += 1);
        }
        let (weights, has_short_warm_part, spills) = Default::default();
        Self { weights, has_short_warm_part, references, spills }
    }

    /// Lets later functions inline this one as it is now.
    pub fn offer(&mut self, module: &Module, symbol: Symbol) {
        let (Some(function), Some(body)) = (module.function(symbol), module.trusted_body(symbol))
        else {
            return;
        };
        let is_tied_to_activation = |inst: Inst| {
            matches!(body[inst].op, Op::Intrinsic(Intrinsic::StackAlloc | Intrinsic::VaStart))
        };
        let can_inline = !function.is_coroutine
            && !function.hints.contains(FunctionHints::NO_INLINE)
            && slot_bytes(body) <= MAX_SLOT_BYTES
            && !body.live_insts().any(|inst| {
                is_tied_to_activation(inst) || body.direct_callee(inst) == Some(symbol)
            })
            && !is_cut_short(body);
        self.weights[symbol] = can_inline.then(|| weight(body));
        self.has_short_warm_part[symbol] = self.weights[symbol].is_some_and(|weight| {
            weight <= WARM_PART
                || (weight <= CALLED_OFTEN && warm_weight(module, body) <= WARM_PART)
        });
    }

    pub(super) fn run(
        &self,
        context: &Context,
        body: &mut Body,
        cfg: &KeptCfg,
        budget: &mut GrowthBudget,
    ) -> bool {
        let module = context.module;
        if !body.live_insts().any(|inst| {
            body.direct_callee(inst).is_some_and(|callee| self.weights[callee].is_some())
        }) {
            return false;
        }
        let shape = Shape::of(body, cfg, context.is_coroutine);
        let hot = hot_blocks(context, body, cfg);
        let changed = inline::run(context, body, |body, block, index| {
            let inst = body[block].insts[index];
            let callee = known_callee(module, body, inst)
                .filter(|_| !has_hint(&body[inst], CallHints::NO_INLINE))?;
            let weight = self.weights[callee]
                .filter(|&weight| weight <= self.limit(module, body, inst, callee, hot[block]))?;
            // After a save, a callee that synchronises or runs other code may have the coroutine resumed. It stays a call,
            // so that no pass moves its values or slots into a frame that may be gone.
            let is_quiet =
                module.effects(body, inst).contains(Effects::NO_SYNC | Effects::NO_CALLBACK);
            if !is_quiet && shape.is_exposed(Point { block, index }) {
                return None;
            }
            // Recursion is not unrolled. But the stages of a pipeline may be instances of one coroutine, each with its
            // own elided frame, and that nesting ends.
            if is_inside_copy_of(module, body, inst, callee)
                && !is_given_a_frame(module, body, inst)
            {
                return None;
            }
            budget.spend(weight, slot_bytes(module.body(callee)?))?;
            Some(callee)
        });
        budget.is_first_round = false;
        changed
    }

    fn limit(&self, module: &Module, body: &Body, call: Inst, callee: Symbol, is_hot: bool) -> u32 {
        let args = &body[call].args[1..];
        let hints = module.function(callee).map(|function| function.hints).unwrap_or_default();
        if hints.contains(FunctionHints::ALWAYS_INLINE) {
            ASKED_FOR
        } else if matches!(body[call].op, Op::TailCall(_)) {
            TRANSFER
        } else if is_given_a_frame(module, body, call) {
            GIVEN_A_FRAME
        } else if hints.contains(FunctionHints::COLD) {
            ANYWHERE
        } else if self.references[callee] <= 1 && module[callee].is_discardable() {
            ONLY_CALL
        } else if is_hot && self.has_short_warm_part[callee] {
            CALLED_OFTEN
        } else if args.iter().any(|&value| {
            body.as_slot(value).is_some() || fold::coroutine_of(module, body, value).is_some()
        }) {
            GIVEN_A_SLOT
        } else {
            ANYWHERE
        }
    }
}
