//! Inlines a symmetric transfer to a child whose frame is in a slot, before the parent is split.
//!
//! If the child runs to its end and transfers back, the parent then never suspends there. The child's frame lives across
//! no suspend, SROA promotes it, and an await of a task that does not wait costs what an inlined call does.
//!
//! ```text
//! suspend transfer $child resume r  ─►  the code of @child.resume($child), up to its return or its transfer to %next
//!                                       branch %next == %self, r, other
//!                                       other: suspend transfer %next resume r
//! ```
//!
//! **Algorithm and state.** One scan of the suspends. A new slot carries `%next` from each end of the inlined code.
//!
//! **Invariant and soundness.** The child's code now runs before the parent counts as suspended, and not after. It must be
//! *quiet*: it does not synchronise, run other code or unwind, so nothing can resume or destroy the parent meanwhile. The
//! suspended edge must do nothing, since it is now taken later or never. The ramp must not get there, since it would go on
//! after the transfer. To suspend and at once be resumed is then the same as to take the resume edge.
//!
//! **Bound.** Each suspend is looked at for a constant time, and the inliner's budget pays for every copy.

use coro_ir::{
    Block, Body, Call, Edge, Effects, Inst, IntCond, Intrinsic, Module, Op, Signature, SlotData,
    Symbol, Type, Value,
};

use super::inline_policy::{GrowthBudget, Inliner};
use super::{Context, fold, inline};
use crate::analysis::coroutine::ramp_blocks;
use crate::analysis::operands::{
    frame_in, header_lookup, is_lifetime_marker, is_transfer, looks_up_resume,
};
use crate::edit::emit::Emitter;

/// A suspended edge that passes through more blocks counts as doing something.
const MAX_IDLE_BLOCKS: usize = 4;

pub(super) fn run(
    context: &Context,
    body: &mut Body,
    inliner: &Inliner,
    budget: &mut GrowthBudget,
) -> bool {
    if !context.is_coroutine || body.slots.values().all(|slot| slot.frame.is_none()) {
        return false;
    }
    let mut chosen: Vec<(Block, Symbol)> = body
        .live_blocks()
        .filter_map(|block| Some((block, resume_of_target(context, body, block)?)))
        .filter(|&(_, resume)| inliner.inlines_before_split(resume))
        .collect();
    let begin = body.live_insts().find(|&inst| body[inst].is(Intrinsic::CoroBegin));
    let Some(begin) = begin.filter(|_| !chosen.is_empty()) else { return false };
    let in_ramp = ramp_blocks(body);
    chosen.retain(|&(block, resume)| !in_ramp.contains(block) && inliner.pay_for(resume, budget));
    for &(block, resume) in &chosen {
        inline_transfer(context, body, block, resume, body.result(begin));
    }
    body.resolve_aliases();
    !chosen.is_empty()
}

/// Whether a function is quiet but for its transfers, and each of those resumes its operand.
pub(super) fn is_quiet_resume(module: &Module, body: &Body) -> bool {
    const QUIET: Effects = Effects::NO_SYNC.union(Effects::NO_CALLBACK).union(Effects::NO_UNWIND);
    let resumes_operand = |inst: Inst| match body.direct_callee(inst) {
        Some(callee) => fold::coroutine_of(module, body, body[inst].args[1])
            .is_some_and(|(_, frame)| frame.resume == callee),
        None => header_lookup(body, inst).is_some_and(|it| looks_up_resume(body, it)),
    };
    body.live_insts().all(|inst| match body[inst].op {
        Op::TailCall(_) => is_transfer(&body[inst]) && resumes_operand(inst),
        Op::Rethrow => false,
        _ => module.effects(body, inst).contains(QUIET),
    })
}

/// The resume function of the frame in a slot that this block transfers to, if the suspend does nothing else.
fn resume_of_target(context: &Context, body: &Body, block: Block) -> Option<Symbol> {
    let suspend = &body[body.terminator(block)];
    if suspend.op != (Op::Suspend { is_final: false }) || body.as_const(suspend.args[0]).is_none() {
        return None;
    }
    let (slot, 0) = body.as_slot(suspend.args[1])? else { return None };
    let resume = frame_in(context.module, body, slot)?.resume;
    only_ends(body, suspend.edges[Edge::SUSPENDED].block).then_some(resume)
}

/// Whether a resume that gets to this block returns without doing anything.
fn only_ends(body: &Body, mut block: Block) -> bool {
    for _ in 0..MAX_IDLE_BLOCKS {
        let mut insts = body[block].insts.iter().map(|&inst| &body[inst]);
        match insts.find(|data| !is_lifetime_marker(data)) {
            Some(data) if data.op == Op::Jump => block = data.edges[0].block,
            found => {
                return found.is_some_and(|it| it.is(Intrinsic::CoroEnd) || it.op == Op::Return);
            }
        }
    }
    false
}

fn inline_transfer(context: &Context, body: &mut Body, block: Block, resume: Symbol, own: Value) {
    let suspend = body.terminator(block);
    let (child, resumed, loc) =
        (body[suspend].args[1], body[suspend].edges[Edge::RESUME].clone(), body[suspend].loc);
    let other = body.split_block(block, body[block].insts.len() - 1);
    let next = body.slots.push(SlotData { outside_frame: true, ..SlotData::new(8, 8) });
    let (next, null, callee) = (body.slot_address(next), body.null(), body.symbol_address(resume));

    let mut out = Emitter::new(body, loc);
    out.store(null, next, 0);
    let call = out.inst(Op::Call(Call::new(Signature::tail().into())), &[callee, child], &[]);
    let target = out.load(Type::Ptr, next, 0);
    let is_own = out.value(Op::ICmp(IntCond::Eq), &[target, own], Type::I1);
    let code = out.finish();
    body[block].insts.extend(code);
    body.terminate(block, Op::Branch, &[is_own], vec![resumed, other.into()], loc);

    let mut out = Emitter::new(body, loc);
    let (is_none, noop) =
        (out.is_null(target), out.value(Op::Intrinsic(Intrinsic::CoroNoop), &[], Type::Ptr));
    let transfer = out.select(is_none, noop, target);
    out.insert_at(other, 0);
    body[suspend].args[1] = transfer;

    let index =
        body[block].insts.iter().rposition(|&inst| inst == call).expect("it was just added");
    for transfer in inline::inline(context, body, block, index, resume) {
        let data = &mut body[transfer];
        (data.op, data.args) = (Op::Store(Default::default()), [data.args[1], next][..].into());
    }
}
