//! Store-to-load forwarding between a task and a new instance of the same coroutine, on the way to a transfer.
//!
//! Alias analysis cannot tell the two frames apart, so GVN forgets each one's fields at every store to the other. It then knows
//! neither where the transfer goes nor the child's state.
//!
//! ```text
//! store i8 0, %child+84                store i8 0, %child+84
//! store %child, %self+48               store %child, %self+48
//! store %self, %child+16          ─►   store %self, %child+16
//! %h = load ptr %self+48               store i8 1, %self+84
//! store i8 1, %self+84                 store i8 0, %child+84
//! tailcall @fib.resume(%h)             tailcall @fib.resume(%child)
//! ```
//!
//! **Algorithm and state.** One scan of the only path from the child's start to the transfer, with the stores whose values the
//! two frames still hold. Loads of those are replaced. Before a transfer that is about to become a jump, the store of the child's
//! state is repeated, so that GVN can fold the switch behind the jump.
//!
//! **Soundness.** The parent can be destroyed only once it has stored its state, and the step runs only where no such store
//! can come before the child's start. So both are alive at once. They are then disjoint, since a frame cannot hold another that
//! is as large. A write through any other pointer ends all that is known.
//!
//! The parent is the function's parameter. Once a transfer has become a jump, the later instances' frames, with their states,
//! are reached through block parameters, which count as other pointers.
//!
//! **Bound.** A few scans, and [`MAX_PATH_INSTS`] instructions for each transfer.

use std::ops::Range;

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Inst, Op, SecondaryMap, Symbol};

use super::Context;
use super::self_transfers::OwnFrame;
use crate::analysis::alias::Address;
use crate::analysis::operands::{is_lifetime_marker, is_transfer};
use crate::analysis::walk::{BlockSet, points, successors};
use crate::edit::emit::Emitter;

/// Keeps the time for each transfer constant.
const MAX_PATH_INSTS: usize = 128;

/// Some bytes of one of the two frames.
#[derive(PartialEq, Eq)]
struct Field {
    is_of_child: bool,
    bytes: Range<u64>,
}

impl Field {
    fn overlaps(&self, other: &Self) -> bool {
        self.is_of_child == other.is_of_child
            && self.bytes.start < other.bytes.end
            && other.bytes.start < self.bytes.end
    }
}

pub(super) fn run(context: &Context, body: &mut Body, symbol: Symbol) -> bool {
    let Some(own) = OwnFrame::of(context, body, symbol) else { return false };
    if !body.live_insts().any(|inst| child_begun_by(body, inst, own).is_some()) {
        return false;
    }
    let cfg = Cfg::new(body);
    let is_alive = before_any_suspend(body, &cfg, own);
    let mut changed = false;
    for &block in cfg.order() {
        if is_transfer(&body[body.terminator(block)])
            && let path = path_to_end_of(body, &cfg, block)
            && let Some((begin, child)) = last_child(context, body, &path, own)
            && is_alive[path[begin].1]
        {
            changed |= forward(context, body, &path[begin..], block, own, child);
        }
    }
    body.resolve_aliases();
    changed
}

/// Where the instruction stores this function's address, unless that is based on the parameter. A ramp begins a frame so.
fn child_begun_by(body: &Body, inst: Inst, own: OwnFrame) -> Option<Address> {
    let data = &body[inst];
    if !matches!(data.op, Op::Store(_)) || body.as_symbol(data.args[0]) != Some(own.info.resume) {
        return None;
    }
    let (address, _) = Address::accessed_by(body, inst)?;
    (address.base != own.address.base).then_some(address)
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

/// What a plain load or store touches, if that lies within one of the two frames.
fn field_of(body: &Body, inst: Inst, own: OwnFrame, child: Address) -> Option<Field> {
    if !matches!(body[inst].op, Op::Load(access) | Op::Store(access) if access.is_plain()) {
        return None;
    }
    let (address, ty) = Address::accessed_by(body, inst)?;
    let frame = [own.address, child].into_iter().find(|frame| frame.base == address.base)?;
    let start = u64::try_from(address.offset.checked_sub(frame.offset)?).ok()?;
    let bytes = start..start + ty.bytes();
    (bytes.end <= own.info.size).then_some(Field { is_of_child: frame == child, bytes })
}

/// The last instance that begins on the path, with the position where it does.
fn last_child(
    context: &Context,
    body: &Body,
    path: &[(Block, Inst)],
    own: OwnFrame,
) -> Option<(usize, Address)> {
    // The program may copy a resume pointer to anywhere, so only a `coro.frame` shows that a frame is there.
    let is_frame = |address: Address| {
        let mut results = path.iter().flat_map(|&(_, inst)| &body[inst].results);
        results.any(|&it| own.is_child(context, body, it) && Address::of(body, it, 0) == address)
    };
    (0..path.len())
        .rev()
        .find_map(|index| Some((index, child_begun_by(body, path[index].1, own)?)))
        .filter(|&(_, child)| is_frame(child))
}

/// The instructions that no store of the function's own state can come before.
fn before_any_suspend(body: &Body, cfg: &Cfg, own: OwnFrame) -> SecondaryMap<Inst, bool> {
    let suspends = |inst: Inst| own.state_stored_by(body, inst).is_some();
    let next_blocks = points(body, cfg)
        .filter(|&(_, inst)| suspends(inst))
        .flat_map(|(point, _)| successors(body, point.block));
    let later = BlockSet::reached(next_blocks, |block| successors(body, block));
    let mut is_before = SecondaryMap::new();
    for &block in cfg.order().iter().filter(|&&block| !later.contains(block)) {
        for &inst in body[block].insts.iter().take_while(|&&inst| !suspends(inst)) {
            is_before[inst] = true;
        }
    }
    is_before
}

/// The path leads from the child's start to the transfer that ends `block`.
fn forward(
    context: &Context,
    body: &mut Body,
    path: &[(Block, Inst)],
    block: Block,
    own: OwnFrame,
    child: Address,
) -> bool {
    let mut known: Vec<(Field, Inst)> = Vec::new();
    let mut changed = false;
    for &(home, inst) in path {
        body.resolve_uses(inst);
        match (&body[inst].op, field_of(body, inst, own, child)) {
            (Op::Store(_), Some(field)) => {
                known.retain(|(other, _)| !other.overlaps(&field));
                known.push((field, inst));
            }
            (Op::Load(_), Some(field)) => {
                let store = known.iter().find(|(other, _)| *other == field);
                let (stored, result) = (store.map(|&(_, it)| body[it].args[0]), body.result(inst));
                if let Some(stored) = stored.filter(|&it| body.ty(it) == body.ty(result)) {
                    body[home].insts.retain(|&other| other != inst);
                    body.replace(result, stored);
                    changed = true;
                }
            }
            _ if is_lifetime_marker(&body[inst]) => {}
            _ if context.module.effects(body, inst).may_write() => known.clear(),
            _ => {}
        }
    }

    let transfer = body.terminator(block);
    let holds_state =
        |field: &Field| field.is_of_child && field.bytes.start == own.state.offset as u64;
    if body.direct_callee(transfer) == Some(own.info.resume)
        && Address::of(body, body[transfer].args[1], 0) == child
        && let Some(&(_, store)) = known.iter().find(|(field, _)| holds_state(field))
    {
        let data = body[store].clone();
        let mut out = Emitter::new(body, data.loc);
        out.inst(data.op, &data.args, &[]);
        out.insert_before_terminator(block);
        changed = true;
    }
    changed
}
