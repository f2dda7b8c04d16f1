//! Placement: a proof says that a frame may take its slot, and this pass decides whether it should.
//!
//! It reads only the IR. Split has given each such slot its size and marked it `unplaced`. A frame that is over budget
//! goes back to the heap: its call gets null for storage, which makes the coroutine allocate.

mod budget;

use coro_ir::{Body, FrameFlags, Module, SecondaryMap, Slot, SlotData, Symbol};

pub(crate) use self::budget::Budgets;
use self::budget::Request;
use crate::analysis::operands::is_lifetime_marker;
use crate::edit::{rewrite_insts, with_body};
use crate::plan::{EntryId, Moved};
use crate::remark::Placement;

pub(crate) fn is_unplaced(slot: &SlotData) -> bool {
    slot.frame.is_some_and(|frame| frame.flags.contains(FrameFlags::UNPLACED))
}

/// Places one function's frames, smallest first. Its callees should be done. Returns whether it had any to place.
pub(crate) fn run(
    module: &mut Module,
    symbol: Symbol,
    budgets: &mut Budgets,
    moves: &mut Vec<(EntryId, Moved)>,
) -> bool {
    let is_coroutine = module.function(symbol).is_some_and(|function| function.is_coroutine);
    let slots = module.body(symbol).into_iter().flat_map(|body| body.slots.values());
    let placed = slots.filter(|slot| slot.frame.is_some() && !is_unplaced(slot));
    let mut account = budgets.open(module, symbol, placed.map(|slot| slot.size).sum());
    let had_any = with_body(module, symbol, |_, body| {
        let mut waiting: Vec<Slot> =
            body.slots.keys().filter(|&slot| is_unplaced(&body[slot])).collect();
        waiting.sort_by_key(|&slot| body[slot].size);
        let mut is_refused = SecondaryMap::<Slot, bool>::new();
        for &slot in &waiting {
            let data = &mut body[slot];
            let Some(frame) = &mut data.frame else { continue };
            frame.flags -= FrameFlags::UNPLACED;
            let is_in_parent =
                is_coroutine && !data.outside_frame && !frame.flags.contains(FrameFlags::ON_STACK);
            let request = Request {
                size: data.size,
                placement: if is_in_parent { Placement::Parent } else { Placement::Stack },
                is_likely: !frame.flags.contains(FrameFlags::RARE),
                has_many_parents: frame.flags.contains(FrameFlags::MANY_PARENTS),
                must_elide: frame.flags.contains(FrameFlags::MUST_ELIDE),
            };
            if let Err((budget, limit)) = budgets.grant(&mut account, &request) {
                moves.extend(frame.site.map(|id| (id, Moved::ToHeap { budget, limit })));
                (*data, is_refused[slot]) = (SlotData::new(0, 1), true);
            }
        }
        if waiting.iter().any(|&slot| is_refused[slot]) {
            withdraw(body, &is_refused);
        }
        !waiting.is_empty()
    });
    budgets.close(account);
    had_any.unwrap_or(false)
}

/// Passes null in place of these slots.
fn withdraw(body: &mut Body, is_refused: &SecondaryMap<Slot, bool>) {
    let null = body.null();
    let names_refused =
        |body: &Body, value| body.as_slot(value).is_some_and(|(slot, _)| is_refused[slot]);
    rewrite_insts(body, |out, inst| {
        if is_lifetime_marker(&out.body[inst]) && names_refused(out.body, out.body[inst].args[0]) {
            return;
        }
        for position in 0..out.body[inst].args.len() {
            if names_refused(out.body, out.body[inst].args[position]) {
                out.body[inst].args[position] = null;
            }
        }
        out.keep(inst);
    });
}
