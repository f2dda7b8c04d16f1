//! Keeps a task that awaits new instances of itself inside its resume function, on the way down and on the way back.
//!
//! `tail_recursion` turns the transfer to a child into a jump. Before that, this step does three things:
//!
//! - It forwards the child's fields from the inlined ramp, past the parent's spills, which may alias them for all that alias
//!   analysis knows. The jump then goes straight to the child's first block.
//! - It tests whether any other transfer also leads to this function, as the one back to a parent does. That is a jump too.
//! - It tests whether a destroy is of a finished instance, and inlines it for that case.
//!
//! ```text
//! %f = coro.subfn.addr %parent, 0      %f = coro.subfn.addr %parent, 0
//! tailcall %f(%parent)             ─►  branch %f == @fib.resume, same, other
//!                                      same: tailcall @fib.resume(%parent)
//! ```
//!
//! **Soundness.** The tests decide at run time, so they are only guesses. The forwarding needs the two frames to be disjoint.
//! The parent stores its state after the child has begun, so both are alive at once. And a frame cannot hold another of the
//! same coroutine, which would be as large.
//!
//! **Bound.** Each transfer is searched back for [`MAX_PATH_INSTS`] instructions. At most [`MAX_DESTROYS`] destroys are
//! inlined, and the inliner's budget pays for them.

use coro_ir::cfg::Cfg;
use coro_ir::cold::cold_blocks;
use coro_ir::{
    Block, Body, CallHints, Edge, FrameInfo, Inst, IntCond, Loc, Op, Symbol, Type, Value, header,
};

use super::inline_policy::{GrowthBudget, Inliner};
use super::{Context, fold, inline};
use crate::analysis::alias::{Address, Base};
use crate::analysis::operands::{
    has_hint, header_lookup, is_lifetime_marker, is_transfer, looks_up_resume,
};
use crate::analysis::spills::StateField;
use crate::analysis::walk::{Point, points};
use crate::edit::emit::Emitter;

const MAX_PATH_INSTS: usize = 128;
const MAX_DESTROYS: usize = 8;

/// The coroutine whose resume function this is.
#[derive(Clone, Copy)]
struct Own {
    frame: FrameInfo,
    state: StateField,
}

pub(super) fn run(
    context: &Context,
    body: &mut Body,
    symbol: Symbol,
    inliner: &Inliner,
    budget: &mut GrowthBudget,
) -> bool {
    if !context.is_continuation() {
        return false;
    }
    let descents: Vec<(Block, Own)> = body
        .live_blocks()
        .filter_map(|block| Some((block, transfer_to_child(context, body, block, symbol)?)))
        .collect();
    let Some(&(_, own)) = descents.first() else { return false };

    let cfg = Cfg::new(body);
    for &(block, _) in &descents {
        if let Some(child) = new_child(context, body, &cfg, block, own) {
            forward_fields(body, block, child, own);
        }
    }
    let cold = cold_blocks(context.module, body, &cfg);
    let indirect: Vec<(Point, Inst)> = points(body, &cfg)
        .filter(|&(point, inst)| !cold[point.block] && is_call_through_header(body, inst))
        .collect();
    let mut destroys_left = MAX_DESTROYS;
    // The last goes first, so that the points of the others stay right.
    for &(point, inst) in indirect.iter().rev() {
        let resumes = header_lookup(body, inst).is_some_and(|it| looks_up_resume(body, it));
        if is_transfer(&body[inst]) && resumes {
            guard_transfer(body, point, own);
        } else if matches!(body[inst].op, Op::Call(_))
            && !resumes
            && destroys_left > 0
            && let Some(finished) = own.state.finished
            && inliner.inlines_one_case(own.frame.destroy)
            && inliner.pay_for(own.frame.destroy, budget)
        {
            destroys_left -= 1;
            guard_destroy(context, body, point, own, finished);
        }
    }
    body.resolve_aliases();
    true
}

/// Recognises a block that ends by transferring to another instance of the function's own coroutine.
fn transfer_to_child(context: &Context, body: &Body, block: Block, symbol: Symbol) -> Option<Own> {
    let last = body.terminator(block);
    if !is_transfer(&body[last]) || body.direct_callee(last) != Some(symbol) {
        return None;
    }
    let handle = body[last].args[1];
    let (coroutine, frame) = fold::coroutine_of(context.module, body, handle)?;
    let is_child = frame.resume == symbol && Address::of(body, handle, 0).base != own_base(body);
    is_child.then_some(Own { frame, state: context.spills.state[coroutine]? })
}

fn own_base(body: &Body) -> Base {
    Base::Value(body[body.entry()].params[0])
}

fn is_call_through_header(body: &Body, inst: Inst) -> bool {
    matches!(body[inst].op, Op::Call(_) | Op::TailCall(_))
        && body[inst].results.is_empty()
        && !has_hint(&body[inst], CallHints::NO_INLINE)
        && header_lookup(body, inst).is_some()
}

/// The instructions that are sure to run just before the block's terminator, in order.
fn path_to_end_of(body: &Body, cfg: &Cfg, block: Block) -> Vec<(Block, Inst)> {
    let only_predecessor = |&block: &Block| match cfg.incoming(block) {
        [edge] => Some(edge.from),
        _ => None,
    };
    let mut path: Vec<(Block, Inst)> = std::iter::successors(Some(block), only_predecessor)
        .flat_map(|block| body[block].insts.iter().rev().map(move |&inst| (block, inst)))
        .skip(1)
        .take(MAX_PATH_INSTS)
        .collect();
    path.reverse();
    path
}

/// What the path to a transfer does with the child, since it began.
#[derive(Default)]
struct NewChild {
    /// The stores to its frame, in order.
    stores: Vec<Inst>,
    /// The loads of its resume pointer, which tell whether it is done.
    done_tests: Vec<(Block, Inst)>,
    parent_suspends: bool,
}

/// Gives nothing unless the child begins on the path, and from there on only the two frames are written.
fn new_child(
    context: &Context,
    body: &Body,
    cfg: &Cfg,
    block: Block,
    own: Own,
) -> Option<NewChild> {
    let child = Address::of(body, body[body.terminator(block)].args[1], 0);
    let parent = Address { base: own_base(body), offset: 0 };
    let offset_in = |frame: Address, inst: Inst| {
        let (address, ty) = Address::accessed_by(body, inst)?;
        let offset = u64::try_from(address.offset.checked_sub(frame.offset)?).ok()?;
        (address.base == frame.base && offset + ty.bytes() <= own.frame.size)
            .then_some(offset as i64)
    };
    let is_resume_pointer = |inst| offset_in(child, inst) == Some(header::RESUME.into());
    let is_plain_store = |inst: Inst| matches!(body[inst].op, Op::Store(it) if it.is_plain());
    let begins = |inst: Inst| {
        is_plain_store(inst)
            && is_resume_pointer(inst)
            && body.as_symbol(body[inst].args[0]) == Some(own.frame.resume)
    };

    let path = path_to_end_of(body, cfg, block);
    let begin = path.iter().rposition(|&(_, inst)| begins(inst))?;
    let mut found = NewChild { stores: vec![path[begin].1], ..NewChild::default() };
    for &(home, inst) in &path[begin + 1..] {
        if is_plain_store(inst) {
            match (offset_in(child, inst), offset_in(parent, inst)) {
                (Some(offset), _) if offset >= header::DESTROY.into() => found.stores.push(inst),
                (None, Some(offset)) => found.parent_suspends |= offset == own.state.offset,
                _ => return None,
            }
        } else if matches!(body[inst].op, Op::Load(it) if it.is_plain()) {
            if is_resume_pointer(inst) && body.ty(body.result(inst)) == Type::Ptr {
                found.done_tests.push((home, inst));
            }
        } else if context.module.effects(body, inst).may_write() && !is_lifetime_marker(&body[inst])
        {
            return None;
        }
    }
    found.parent_suspends.then_some(found)
}

/// Answers the tests of whether the child is done, and repeats its stores just before the transfer. GVN forwards those past the
/// jump, and the first ones are then dead.
fn forward_fields(body: &mut Body, block: Block, child: NewChild, own: Own) {
    let resume = body.symbol_address(own.frame.resume);
    for (home, load) in child.done_tests {
        body[home].insts.retain(|&inst| inst != load);
        body.replace(body.result(load), resume);
    }
    let mut out = Emitter::new(body, Loc::default());
    for store in child.stores {
        let data = out.body[store].clone();
        out.loc = data.loc;
        out.inst(data.op, &data.args, &[]);
    }
    out.insert_before_terminator(block);
}

fn guard_transfer(body: &mut Body, point: Point, own: Own) {
    let transfer = body[body.terminator(point.block)].clone();
    let (other, resume) =
        (body.split_block(point.block, point.index), body.symbol_address(own.frame.resume));
    let same = leave_unless_equal(body, point.block, [transfer.args[0], resume], other);
    body.terminate(same, transfer.op, &[resume, transfer.args[1]], Vec::new(), transfer.loc);
}

/// The test of the state lets GVN drop all the other cases of the inlined code.
fn guard_destroy(context: &Context, body: &mut Body, point: Point, own: Own, finished: usize) {
    let call = body[point.block].insts[point.index];
    let after = inline::continuation(body, point);
    let original = body[call].clone();
    let (function, handle) = (original.args[0], original.args[1]);
    let (other, destroy) =
        (body.split_block(point.block, point.index), body.symbol_address(own.frame.destroy));
    if let Op::Call(left) = &mut body[call].op {
        left.hints |= CallHints::NO_INLINE;
    }
    let is_own = leave_unless_equal(body, point.block, [function, destroy], other);

    let mut out = Emitter::new(body, original.loc);
    let state = out.load(own.state.ty, handle, own.state.offset);
    out.insert_at(is_own, 0);
    let finished = body.int(own.state.ty, finished as i128);
    let is_finished = leave_unless_equal(body, is_own, [state, finished], other);

    let has_handler = original.edges.len() > Edge::UNWIND;
    body.terminate(is_finished, original.op, &[destroy, handle], original.edges, original.loc);
    if !has_handler {
        body.terminate(is_finished, Op::Jump, &[], vec![after.into()], original.loc);
    }
    inline::inline(context, body, is_finished, 0, own.frame.destroy);
}

/// Ends the block with a branch to `other`, or to the new block that it gives if the values are equal.
fn leave_unless_equal(body: &mut Body, block: Block, values: [Value; 2], other: Block) -> Block {
    let (equal, loc) = (body.add_block(), body[body[other].insts[0]].loc);
    // The back end lays out a branch's second destination first.
    let test = body.append(block, Op::ICmp(IntCond::Ne), &values, &[Type::I1], loc);
    body.terminate(block, Op::Branch, &[body.result(test)], vec![other.into(), equal.into()], loc);
    equal
}
