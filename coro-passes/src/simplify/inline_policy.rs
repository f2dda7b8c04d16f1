//! Decides which calls are inlined.
//!
//! A callee's *weight* estimates its code size. A call is inlined if that weight is within the limit for its kind of call
//! site, and the caller's growth budget is not used up. The budget is linear in the caller's own weight, which bounds the
//! time and the code that inlining can cost.

use coro_ir::cold::cold_blocks;
use coro_ir::{
    Block, Body, CallHints, Effects, FunctionHints, InlineSite, Inst, Module, Op, SecondaryMap,
    Slot, SlotData, Symbol,
};

use super::inline_costs::{Costs, weight};
use super::{Context, inline};
use crate::analysis::coroutine::Shape;
use crate::analysis::guards::resumed_handle;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::loops::Loops;
use crate::analysis::operands::{frame_in, has_hint, known_callee};
use crate::analysis::spills::Spills;
use crate::analysis::walk::Point;
use crate::split::Parts;

// The heaviest callee that is inlined at each kind of call site. The limits rise with what inlining is likely to save.
/// It is in a cold block. Such a callee is no larger than the call.
const COLD: u32 = 6;
/// Any other call: such a callee is hardly larger.
const ANYWHERE: u32 = 14;
/// It is cold, and passes a frame or a slot of at most [`MAX_OWNER_BYTES`].
const COLD_WITH_OWNER: u32 = 22;
/// It passes a slot, which SROA may then promote.
const GIVEN_A_SLOT: u32 = 30;
/// It does so in a loop or a coroutine, or it passes storage that becomes a known frame.
const OFTEN_GIVEN_A_SLOT: u32 = 45;
/// It is a symmetric transfer, which may become a jump. The callee stays, so each level of a chain of tasks copies this much.
const TRANSFER: u32 = 90;
/// It is in a loop or a coroutine, and the callee's usual path is short.
const CALLED_OFTEN: u32 = 120;
/// It is a transfer to a quiet child, whose frame may then leave its parent's.
const QUIET_CHILD: u32 = 200;
/// It resumes, in a loop or a coroutine, a frame that stays in memory.
const RESUMED_OFTEN: u32 = 250;
/// It is the only reference to the callee, which can then be dropped.
const ONLY_CALL: u32 = 250;
/// It passes an elided frame, which may then leave memory altogether.
const GIVEN_A_FRAME: u32 = 1200;
/// The callee is marked to be always inlined.
const ASKED_FOR: u32 = 5000;

/// A usual path is short if the blocks that are not cold weigh no more than this.
const WARM_PART: u32 = 25;
/// The same for a call in a coroutine. Such callees are mostly the awaiters' methods, which run at every suspend.
const WARM_PART_IN_COROUTINE: u32 = 45;
/// A cold call is inlined for the sake of a slot only if that is a frame, or as small as a handle's owner or a guard. Its
/// destructor in a landing pad would otherwise keep it in memory on the hot path too.
const MAX_OWNER_BYTES: u64 = 32;
/// A function may grow by this much, plus `GROWTH_FACTOR` times its own weight.
const GROWTH: u32 = 3000;
const GROWTH_FACTOR: u32 = 4;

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
    costs: SecondaryMap<Symbol, Option<Costs>>,
    is_ramp_with_storage: SecondaryMap<Symbol, bool>,
    references: SecondaryMap<Symbol, u32>,
    pub spills: Spills,
}

/// Whether the call came here with a copy of its own callee, so that inlining it would unroll a recursion.
pub(super) fn is_inside_copy_of(module: &Module, body: &Body, call: Inst, callee: Symbol) -> bool {
    let outer = |site: &InlineSite| body.inlined_calls[*site].loc.inlined_at.expand();
    std::iter::successors(body[call].loc.inlined_at.expand(), outer)
        .any(|site| body.inlined_calls[site].callee == module[callee].name)
}

/// The frames in slots that a call or a suspend is given after its first operand, each with its position among those.
fn frames_given(module: &Module, body: &Body, inst: Inst) -> impl Iterator<Item = (usize, Slot)> {
    body[inst].args[1..].iter().enumerate().filter_map(move |(position, &value)| {
        let (slot, 0) = body.as_slot(value)? else { return None };
        frame_in(module, body, slot).map(|_| (position, slot))
    })
}

/// Whether the call resumes a frame that has no twin in another slot. Inside a copy of the same resume function, it is
/// then that very frame again.
fn resumes_only_instance(module: &Module, body: &Body, call: Inst) -> bool {
    let coroutine_in = |slot: &SlotData| slot.frame.map(|frame| frame.coroutine);
    let handle = resumed_handle(module, body, call);
    let Some((own, _)) = handle.and_then(|handle| body.as_slot(handle)) else { return false };
    let is_alike = |slot: &&SlotData| coroutine_in(slot) == coroutine_in(&body[own]);
    body.slots.values().filter(is_alike).count() == 1
}

/// How often a block is likely to run.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Heat {
    Cold,
    #[default]
    Usual,
    /// It is in a loop or a coroutine.
    Hot,
}

fn heat_of_blocks(context: &Context, body: &Body, cfg: &KeptCfg) -> SecondaryMap<Block, Heat> {
    let mut heat = SecondaryMap::new();
    if cfg.order().len() == 1 {
        return heat;
    }
    let cold = cold_blocks(context.module, body, cfg);
    let loops = cfg.has_cycle().then(|| Loops::new(cfg, cfg.dominators(body)));
    for &block in cfg.order() {
        if cold[block] {
            heat[block] = Heat::Cold;
        } else if context.is_coroutine
            || loops.as_ref().is_some_and(|it| it.innermost[block].is_some())
        {
            heat[block] = Heat::Hot;
        }
    }
    heat
}

impl Inliner {
    pub fn new(module: &Module) -> Self {
        let mut references = SecondaryMap::<Symbol, u32>::new();
        for (symbol, _) in module.symbols() {
            module.for_each_reference(symbol, |to| references[to] += 1);
        }
        let (costs, is_ramp_with_storage, spills) = Default::default();
        Self { costs, is_ramp_with_storage, references, spills }
    }

    /// Takes note of the functions that a coroutine has been split into.
    pub fn learn(&mut self, parts: &Parts) {
        // Frames' headers refer to the resume and destroy functions, so no call of theirs is the only one.
        for &part in parts.functions.iter().filter(|&&part| part != parts.ramp) {
            self.references[part] = u32::MAX;
        }
        if let Some(ramp) = parts.in_storage {
            self.references[ramp] = self.references[parts.ramp];
            self.is_ramp_with_storage[ramp] = true;
        }
    }

    /// Lets later functions inline this one as it is now.
    pub fn offer(&mut self, module: &Module, symbol: Symbol) {
        let follows_slot = |callee: Symbol, param: usize| {
            self.costs[callee]
                .is_some_and(|it| it.weight <= OFTEN_GIVEN_A_SLOT && !it.hands_on(param))
        };
        self.costs[symbol] = Costs::of(module, symbol, WARM_PART + 1..=CALLED_OFTEN, follows_slot);
    }

    /// Whether the function is inlined where it is given an elided frame that nothing else keeps in memory.
    pub(super) fn inlines_with_frame(&self, symbol: Symbol) -> bool {
        self.costs[symbol].is_some_and(|it| it.weight <= GIVEN_A_FRAME && !it.hands_on(0))
    }

    /// Whether this resume function is inlined into an unsplit parent that transfers to it.
    pub(super) fn inlines_before_split(&self, resume: Symbol) -> bool {
        self.costs[resume].is_some_and(|it| it.is_quiet_resume && it.weight <= QUIET_CHILD)
    }

    /// Whether a destroy function is small enough to inline behind a test of its state, which leaves one case of it.
    pub(super) fn inlines_behind_state_test(&self, symbol: Symbol) -> bool {
        self.costs[symbol].is_some_and(|it| it.weight <= GIVEN_A_FRAME)
    }

    /// Takes one copy of the callee out of the budget, if it can be inlined and there is enough left.
    pub(super) fn pay_for(&self, callee: Symbol, budget: &mut GrowthBudget) -> bool {
        self.costs[callee].is_some_and(|it| budget.spend(it.weight, it.slot_bytes).is_some())
    }

    pub(super) fn run(
        &self,
        context: &Context,
        body: &mut Body,
        cfg: &KeptCfg,
        budget: &mut GrowthBudget,
    ) -> bool {
        let module = context.module;
        if !body
            .live_insts()
            .any(|inst| body.direct_callee(inst).is_some_and(|callee| self.costs[callee].is_some()))
        {
            return false;
        }
        let shape = Shape::of(body, cfg, context.is_coroutine);
        let heat = heat_of_blocks(context, body, cfg);
        let pinned = self.pinned_frames(module, body);
        let changed = inline::run(context, body, |body, block, index| {
            let inst = body[block].insts[index];
            let callee = known_callee(module, body, inst)
                .filter(|_| !has_hint(&body[inst], CallHints::NO_INLINE))?;
            let costs = self.costs[callee]?;
            let site = CallSite { body, inst, callee, costs, heat: heat[block], pinned: &pinned };
            if costs.weight > self.limit(context, &site) {
                return None;
            }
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
                && (frames_given(module, body, inst).next().is_none()
                    || resumes_only_instance(module, body, inst))
            {
                return None;
            }
            self.pay_for(callee, budget).then_some(callee)
        });
        budget.is_first_round = false;
        changed
    }

    /// The frames in slots that are sure to stay in memory: a suspend transfers to them, or a call that will stay has them.
    fn pinned_frames(&self, module: &Module, body: &Body) -> SecondaryMap<Slot, bool> {
        let mut pinned = SecondaryMap::new();
        if body.slots.values().all(|slot| slot.frame.is_none()) {
            return pinned;
        }
        for inst in body.live_insts() {
            let callee = body.direct_callee(inst);
            if callee.is_none() && !matches!(body[inst].op, Op::Suspend { .. }) {
                continue;
            }
            let costs = callee
                .and_then(|callee| self.costs[callee])
                .filter(|it| it.weight <= GIVEN_A_FRAME);
            for (param, slot) in frames_given(module, body, inst) {
                pinned[slot] |= costs.is_none_or(|costs| costs.hands_on(param));
            }
        }
        pinned
    }

    fn limit(&self, context: &Context, site: &CallSite) -> u32 {
        let module = context.module;
        let short_path = if context.is_coroutine { WARM_PART_IN_COROUTINE } else { WARM_PART };
        let &CallSite { body, inst, callee, costs, heat, pinned } = site;
        let args = &body[inst].args[1..];
        let hints = module.function(callee).map(|function| function.hints).unwrap_or_default();
        let frees_slot = |most_bytes: u64| {
            args.iter().enumerate().any(|(param, &value)| {
                let slot = body.as_slot(value).filter(|_| !costs.hands_on(param));
                slot.is_some_and(|(slot, _)| {
                    !pinned[slot] && (body[slot].size <= most_bytes || body[slot].frame.is_some())
                })
            })
        };
        if hints.contains(FunctionHints::ALWAYS_INLINE) {
            ASKED_FOR
        } else if matches!(body[inst].op, Op::TailCall(_)) {
            TRANSFER
        } else if frames_given(module, body, inst).any(|(_, slot)| !pinned[slot]) {
            GIVEN_A_FRAME
        } else if hints.contains(FunctionHints::COLD) {
            ANYWHERE
        } else if self.references[callee] <= 1 && module[callee].is_discardable() {
            ONLY_CALL
        } else if heat == Heat::Cold {
            if frees_slot(MAX_OWNER_BYTES) { COLD_WITH_OWNER } else { COLD }
        } else if heat == Heat::Hot && resumed_handle(module, body, inst).is_some() {
            RESUMED_OFTEN
        } else if heat == Heat::Hot && costs.warm_weight <= short_path {
            CALLED_OFTEN
        } else if self.is_ramp_with_storage[callee] || (heat == Heat::Hot && frees_slot(u64::MAX)) {
            OFTEN_GIVEN_A_SLOT
        } else if frees_slot(u64::MAX) {
            GIVEN_A_SLOT
        } else {
            ANYWHERE
        }
    }
}

struct CallSite<'a> {
    body: &'a Body,
    inst: Inst,
    callee: Symbol,
    costs: Costs,
    heat: Heat,
    pinned: &'a SecondaryMap<Slot, bool>,
}
