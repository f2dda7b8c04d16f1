//! What the inliner needs to know of a callee: its weight, which estimates its code size, and what inlining can gain.

use coro_ir::cfg::Cfg;
use coro_ir::cold::cold_blocks;
use coro_ir::{Body, Convention, FunctionHints, Inst, Intrinsic, Module, Op, Symbol};

use super::inline_transfers::is_quiet_resume;
use crate::analysis::alias::{Address, Base};
use crate::analysis::library;
use crate::analysis::operands::{is_cut_short, is_lifetime_marker, pointer_use};

/// Larger slots would weigh on the caller's stack whether or not the call is made.
const MAX_SLOT_BYTES: u64 = 2048;

#[derive(Clone, Copy)]
pub(super) struct Costs {
    pub weight: u32,
    /// That of the blocks which are not cold. It is exact only if the caller asked for that.
    pub warm_weight: u32,
    pub slot_bytes: u64,
    /// One bit for each of the first parameters that it hands to a call which may keep it. A slot that is given there
    /// stays in memory, inlined or not.
    handed_on: u32,
    pub is_quiet_resume: bool,
}

impl Costs {
    /// None if the function cannot be inlined. Cold blocks are looked for only if its weight is in `needs_warm_weight`.
    /// `follows_slot` says whether a callee will be inlined too once this parameter of it is given a slot.
    pub fn of(
        module: &Module,
        symbol: Symbol,
        needs_warm_weight: std::ops::RangeInclusive<u32>,
        follows_slot: impl Fn(Symbol, usize) -> bool,
    ) -> Option<Self> {
        let (function, body) = (module.function(symbol)?, module.trusted_body(symbol)?);
        let is_tied_to_activation = |inst: Inst| {
            matches!(body[inst].op, Op::Intrinsic(Intrinsic::StackAlloc | Intrinsic::VaStart))
                || body.direct_callee(inst) == Some(symbol)
        };
        let slot_bytes = body.slots.values().fold(0, |total, slot| slot.size.saturating_add(total));
        if function.is_coroutine
            || function.hints.contains(FunctionHints::NO_INLINE)
            || slot_bytes > MAX_SLOT_BYTES
            || body.live_insts().any(is_tied_to_activation)
            || is_cut_short(body)
        {
            return None;
        }
        let weight = weight(body);
        Some(Self {
            weight,
            warm_weight: if needs_warm_weight.contains(&weight) {
                warm_weight(module, body)
            } else {
                weight
            },
            slot_bytes,
            handed_on: params_handed_on(module, body, follows_slot),
            is_quiet_resume: function.signature.convention == Convention::Tail
                && is_quiet_resume(module, body),
        })
    }

    pub fn hands_on(&self, param: usize) -> bool {
        self.handed_on.checked_shr(param as u32).is_some_and(|bits| bits & 1 != 0)
    }
}

pub(super) fn weight(body: &Body) -> u32 {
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

fn warm_weight(module: &Module, body: &Body) -> u32 {
    let cfg = Cfg::new(body);
    let cold = cold_blocks(module, body, &cfg);
    let warm = cfg.order().iter().filter(|&&block| !cold[block]);
    weight_of(body, warm.flat_map(|&block| body[block].insts.iter().copied()))
}

/// A call that releases memory does not count, since it is not made for a slot, and nor does one that `frames` gives a copy.
fn params_handed_on(
    module: &Module,
    body: &Body,
    follows_slot: impl Fn(Symbol, usize) -> bool,
) -> u32 {
    let params = &body[body.entry()].params;
    let mut handed_on = 0;
    for inst in body.live_insts() {
        let is_harmless = |callee| {
            library::pointee_size(module, callee).is_some()
                || library::heap_role(module, callee).is_some()
        };
        let Some(callee) = body.direct_callee(inst).filter(|&it| !is_harmless(it)) else {
            continue;
        };
        for (position, &operand) in body[inst].args.iter().enumerate().skip(1) {
            if let Base::Value(base) = Address::of(body, operand, 0).base
                && let Some(param) =
                    params.iter().take(u32::BITS as usize).position(|&it| it == base)
                && body.ty(operand) == coro_ir::Type::Ptr
                && pointer_use(module, body, inst, position).captures
                && !follows_slot(callee, position - 1)
            {
                handed_on |= 1 << param;
            }
        }
    }
    handed_on
}
