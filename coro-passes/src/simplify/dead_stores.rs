//! Dead store elimination: removes stores that are overwritten, or whose slot ends, before anything can read them.
//!
//! **Algorithm.** A backward analysis in one pass, in postorder. A block starts from what is dead in all its successors.
//!
//! **State.** A list of dead regions. Stores, `lifetime.end` and a plain function's return add to it.
//!
//! **Invariant.** No path from the current point reads a listed region before it overwrites it or ends its slot.
//!
//! **Soundness.** An instruction drops each region that it may read. One that may unwind, trap or never return also drops
//! all but the slots that do not escape, since other code can then see that memory. Along a back edge nothing counts as
//! dead, so an address is never compared with that of another iteration.
//!
//! **Bound.** Each instruction is visited once, and the list is kept to about [`MAX_REGIONS`].

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Effects, Intrinsic, Op, SecondaryMap};

use super::Context;
use crate::analysis::alias::{Address, AliasAnalysis, Base, Region};
use crate::analysis::coroutine::Shape;
use crate::analysis::walk::successors;

/// Bounds the alias queries for each instruction. The oldest regions are dropped first.
const MAX_REGIONS: usize = 32;
/// How many slots a return makes dead. It leaves room in the list for the stores before it.
const MAX_SLOTS_AT_RETURN: usize = MAX_REGIONS / 2;

pub(crate) fn run(context: &Context, body: &mut Body, cfg: &Cfg) {
    let shape = Shape::of(body, cfg, context.is_coroutine);
    let aliases = AliasAnalysis::new(context.module, context.pointers(body, cfg, &shape));
    let whole = |body: &Body, slot| {
        Region::new(body, Address { base: Base::Slot(slot), offset: 0 }, Some(body[slot].size))
    };
    // What no path from a block's start reads before overwriting it. It is empty for a block not visited yet.
    let mut dead_on_entry = SecondaryMap::<Block, Vec<Region>>::new();
    for &block in cfg.order().iter().rev() {
        let mut next = successors(body, block);
        let mut dead: Vec<Region> =
            next.next().map(|first| dead_on_entry[first].clone()).unwrap_or_default();
        for other in next {
            dead.retain(|region| dead_on_entry[other].iter().any(|theirs| theirs.covers(region)));
        }
        if body[body.terminator(block)].op == Op::Return && !context.is_coroutine {
            dead.extend(body.slots.keys().take(MAX_SLOTS_AT_RETURN).map(|slot| whole(body, slot)));
        }
        let mut kept = Vec::with_capacity(body[block].insts.len());
        for &inst in body[block].insts.iter().rev() {
            let written = match body[inst].op {
                Op::Store(access) if access.is_silent() => Region::accessed_by(body, inst),
                Op::Intrinsic(Intrinsic::LifetimeEnd) => {
                    body.as_slot(body[inst].args[0]).map(|(slot, _)| whole(body, slot))
                }
                _ => None,
            };
            if let Some(written) = written {
                if !dead.iter().any(|region| region.covers(&written)) {
                    dead.drain(..dead.len().saturating_sub(MAX_REGIONS));
                    dead.push(written);
                } else if matches!(body[inst].op, Op::Store(_)) {
                    continue;
                }
            } else if !dead.is_empty() {
                let read = aliases.read_by(body, inst);
                let effects = context.module.effects(body, inst);
                let goes_on = effects.contains(Effects::NO_UNWIND | Effects::WILL_RETURN);
                dead.retain(|region| {
                    !aliases.touches(&read, region) && (goes_on || aliases.is_private(region))
                });
            }
            kept.push(inst);
        }
        kept.reverse();
        body[block].insts = kept;
        dead_on_entry[block] = dead;
    }
}
