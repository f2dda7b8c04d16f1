//! Removes stores that are overwritten, or whose slot ends, before anything can read them.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Effects, Intrinsic, Op, SecondaryMap};

use super::Context;
use crate::analysis::address::{Address, Aliasing, Base, Object, Region};
use crate::analysis::coroutine::Shape;
use crate::analysis::walk::successors;

const MAX_REGIONS: usize = 32;

pub(crate) fn run(context: &Context, body: &mut Body, cfg: &Cfg) {
    let shape = Shape::of(body, cfg, context.is_coroutine);
    let aliasing = Aliasing::new(context.module, context.pointers(body, cfg, &shape));
    let whole = |body: &Body, slot| {
        Region::new(body, Address { base: Base::Slot(slot), offset: 0 }, Some(body[slot].size))
    };
    // What no path from a block's start reads before overwriting it. It is empty for a block not visited yet.
    let mut dead_on_entry = SecondaryMap::<Block, Vec<Region>>::new();
    for &block in cfg.order().iter().rev() {
        let mut next = successors(body, block);
        let mut dead: Vec<Region> =
            next.next().map(|first| dead_on_entry[first].clone()).unwrap_or_default();
        next.for_each(|other| {
            dead.retain(|region| dead_on_entry[other].iter().any(|theirs| theirs.covers(region)))
        });
        if body[body.terminator(block)].op == Op::Return && !context.is_coroutine {
            dead.extend(body.slots.keys().take(MAX_REGIONS / 2).map(|slot| whole(body, slot)));
        }
        let mut insts = std::mem::take(&mut body[block].insts);
        insts.reverse();
        insts.retain(|&inst| {
            let written = match body[inst].op {
                Op::Store(access) if access.is_plain() => Region::accessed_by(body, inst),
                Op::Intrinsic(Intrinsic::LifetimeEnd) => {
                    body.as_slot(body[inst].args[0]).map(|(slot, _)| whole(body, slot))
                }
                _ => None,
            };
            if let Some(written) = written {
                if dead.iter().any(|region| region.covers(&written)) {
                    return !matches!(body[inst].op, Op::Store(_));
                }
                dead.drain(..dead.len().saturating_sub(MAX_REGIONS));
                dead.push(written);
            } else if !dead.is_empty() {
                let read = aliasing.footprint(body, inst, true);
                let goes_on = context
                    .module
                    .effects(body, inst)
                    .contains(Effects::NO_UNWIND | Effects::WILL_RETURN);
                dead.retain(|region| {
                    !aliasing.touches(&read, region)
                        && (goes_on || matches!(region.object, Object::Slot(_)))
                });
            }
            true
        });
        insts.reverse();
        body[block].insts = insts;
        dead_on_entry[block] = dead;
    }
}
