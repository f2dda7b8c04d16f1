//! Keeps a task that awaits new instances of itself inside its resume function on the way back, as `tail_recursion` does on the
//! way down.
//!
//! **Algorithm and state.** The step runs when a transfer to such a child has become direct, and guesses twice:
//!
//! - The final transfer leads to a parent of the same kind. Behind a test, `tail_recursion` makes that a jump too.
//! - A handle that is reloaded from where a child's was stored belongs to a finished child. Its destroy is inlined behind a test.
//!
//! ```text
//! %f = coro.subfn.addr %parent, 0      %f = coro.subfn.addr %parent, 0
//! tailcall %f(%parent)             ─►  branch %f == @fib.resume, same, other
//!                                      same: tailcall @fib.resume(%parent)
//! ```
//!
//! **Soundness.** A wrong guess is harmless, because each test decides at run time.
//!
//! **Bound.** One run takes a few scans, and adds at most [`MAX_GUARDS`] tests of each kind. The inliner's budget pays for
//! the destroys.

use coro_ir::cfg::Cfg;
use coro_ir::cold::cold_blocks;
use coro_ir::{
    Block, Body, CallHints, FrameInfo, Inst, IntCond, Op, Symbol, Type, Value, ValueDef,
};
use rustc_hash::FxHashSet;

use super::inline_policy::{GrowthBudget, Inliner};
use super::{Context, fold, inline};
use crate::analysis::alias::Address;
use crate::analysis::operands::{has_hint, header_lookup, is_transfer, looks_up_resume};
use crate::analysis::spills::StateField;
use crate::analysis::walk::{BlockSet, Point, points, successors};
use crate::edit::emit::Emitter;

/// Each test may have a copy of the switch on the state, or of the destroy function, behind it.
const MAX_GUARDS: usize = 8;

/// The frame that a resume function is given.
#[derive(Clone, Copy)]
pub(super) struct OwnFrame {
    pub address: Address,
    pub info: FrameInfo,
    pub state: StateField,
}

impl OwnFrame {
    /// Gives nothing unless this is the resume function of a coroutine that has a state.
    pub fn of(context: &Context, body: &Body, symbol: Symbol) -> Option<Self> {
        let (info, state) = context.spills.of_resume[symbol]?;
        Some(Self { address: Address::of(body, body[body.entry()].params[0], 0), info, state })
    }

    /// The state at which the instruction suspends this frame.
    pub fn state_stored_by(self, body: &Body, inst: Inst) -> Option<u128> {
        let field = (Address { offset: self.state.offset, ..self.address }, self.state.ty);
        let stores_state = matches!(body[inst].op, Op::Store(_))
            && Address::accessed_by(body, inst) == Some(field);
        stores_state.then(|| body.as_bits(body[inst].args[0]))?
    }

    /// Whether the handle is known to be of the same coroutine, and is not based on the function's parameter.
    pub fn is_child(self, context: &Context, body: &Body, handle: Value) -> bool {
        fold::coroutine_of(context.module, body, handle)
            .is_some_and(|(_, info)| info.resume == self.info.resume)
            && Address::of(body, handle, 0).base != self.address.base
    }
}

pub(super) fn run(
    context: &Context,
    body: &mut Body,
    symbol: Symbol,
    inliner: &Inliner,
    budget: &mut GrowthBudget,
) -> bool {
    let Some(own) = OwnFrame::of(context, body, symbol) else { return false };
    let descends = |block: Block| {
        let last = body.terminator(block);
        is_transfer(&body[last])
            && body.direct_callee(last) == Some(symbol)
            && own.is_child(context, body, body[last].args[1])
    };
    let Some(finished) = own.state.finished.filter(|_| body.live_blocks().any(descends)) else {
        return false;
    };
    let cfg = Cfg::new(body);
    let mut destroys = destroys_of_children(context, body, &cfg, own);
    destroys.retain(|_| {
        inliner.inlines_behind_state_test(own.info.destroy)
            && inliner.pay_for(own.info.destroy, budget)
    });
    let transfers = final_transfers(body, &cfg, own, finished);
    for &block in &transfers {
        guard_transfer(body, block, own);
    }
    // The last goes first, so that the points of the others stay right.
    for &point in destroys.iter().rev() {
        guard_destroy(context, body, point, own, finished);
    }
    body.resolve_aliases();
    !(transfers.is_empty() && destroys.is_empty())
}

/// The blocks that end with an indirect transfer, once the task has finished.
fn final_transfers(body: &Body, cfg: &Cfg, own: OwnFrame, finished: u128) -> Vec<Block> {
    let finishes = points(body, cfg)
        .filter(|&(_, inst)| own.state_stored_by(body, inst) == Some(finished))
        .map(|(point, _)| point.block);
    let afterwards = BlockSet::reached(finishes, |block| successors(body, block));
    let ends_so = |&block: &Block| {
        let last = body.terminator(block);
        is_transfer(&body[last])
            && header_lookup(body, last).is_some_and(|lookup| looks_up_resume(body, lookup))
    };
    afterwards.members().iter().copied().filter(ends_so).take(MAX_GUARDS).collect()
}

/// The indirect destroys, outside cold code, whose handle may be read from where a child's has been stored.
fn destroys_of_children(context: &Context, body: &Body, cfg: &Cfg, own: OwnFrame) -> Vec<Point> {
    let homes: FxHashSet<(Address, Type)> = points(body, cfg)
        .filter(|&(_, inst)| matches!(body[inst].op, Op::Store(_)))
        .filter(|&(_, inst)| own.is_child(context, body, body[inst].args[0]))
        .filter_map(|(_, inst)| Address::accessed_by(body, inst))
        .collect();
    let is_reloaded = |handle: Value| match body.values[handle].def {
        ValueDef::Result(load) => {
            Address::accessed_by(body, load).is_some_and(|it| homes.contains(&it))
        }
        _ => false,
    };
    // Where the child may be done without a suspend, the reloaded handle joins the original.
    let edges = cfg.order().iter().flat_map(|&block| body.edges(block));
    let joined: FxHashSet<Value> = edges
        .flat_map(|edge| edge.args.iter().zip(&body[edge.block].params))
        .filter_map(|(&passed, &param)| is_reloaded(passed).then_some(param))
        .collect();
    let is_chosen = |inst: Inst| {
        let data = &body[inst];
        matches!(data.op, Op::Call(_))
            && data.results.is_empty()
            && !has_hint(data, CallHints::NO_INLINE)
            && header_lookup(body, inst).is_some_and(|lookup| !looks_up_resume(body, lookup))
            && (is_reloaded(data.args[1]) || joined.contains(&data.args[1]))
    };
    let cold = cold_blocks(context.module, body, cfg);
    let chosen = points(body, cfg).filter(|&(point, inst)| !cold[point.block] && is_chosen(inst));
    chosen.map(|(point, _)| point).take(MAX_GUARDS).collect()
}

fn guard_transfer(body: &mut Body, block: Block, own: OwnFrame) {
    let transfer = body[body.terminator(block)].clone();
    let other = body.split_block(block, body[block].insts.len() - 1);
    let resume = body.symbol_address(own.info.resume);
    let same = branch_on_equality(body, block, [transfer.args[0], resume], other);
    body.terminate(same, transfer.op, &[resume, transfer.args[1]], Vec::new(), transfer.loc);
}

/// The test of the state lets GVN drop all the other cases of the inlined code.
fn guard_destroy(context: &Context, body: &mut Body, point: Point, own: OwnFrame, finished: u128) {
    let call = body[point.block].insts[point.index];
    let after = inline::continuation(body, point);
    let original = body[call].clone();
    let (function, handle) = (original.args[0], original.args[1]);
    let other = body.split_block(point.block, point.index);
    // The hint keeps a later run from guarding it again.
    if let Op::Call(left) = &mut body[call].op {
        left.hints |= CallHints::NO_INLINE;
    }
    let destroy = body.symbol_address(own.info.destroy);
    let is_same_kind = branch_on_equality(body, point.block, [function, destroy], other);

    let mut out = Emitter::new(body, original.loc);
    let state = out.load(own.state.ty, handle, own.state.offset);
    out.insert_at(is_same_kind, 0);
    let finished = body.int(own.state.ty, finished as i128);
    let is_finished = branch_on_equality(body, is_same_kind, [state, finished], other);
    inline::in_place_of(context, body, is_finished, &original, (own.info.destroy, handle), after);
}

/// Ends the block with a test. Unequal values go to `other`, and equal ones to a new block, which is returned.
fn branch_on_equality(body: &mut Body, block: Block, values: [Value; 2], other: Block) -> Block {
    let (equal, loc) = (body.add_block(), body[body[other].insts[0]].loc);
    // The back end lays out a branch's second destination first.
    let test = body.append(block, Op::ICmp(IntCond::Ne), &values, &[Type::I1], loc);
    body.terminate(block, Op::Branch, &[body.result(test)], vec![other.into(), equal.into()], loc);
    equal
}
