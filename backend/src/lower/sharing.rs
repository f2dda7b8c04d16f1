//! Stack colouring: finds slots that are never live together, and so can have the same bytes. Inlining brings many
//! slots into one function, and without this a recursion would need far more stack than it does natively.
//!
//! Two slots interfere if one is live where the other is born; [`coro_ir::slot_liveness`] says why that is enough.
//! Each slot, largest first, joins the first group in which it interferes with no member.

use std::cmp::Reverse;

use coro_ir::block_masks::{BATCH, Mask};
use coro_ir::cfg::{Cfg, Point};
use coro_ir::slot_liveness::{Event, History, SlotLiveness};
use coro_ir::{Body, Intrinsic, SecondaryMap, Slot};

struct Group {
    slots: Vec<Slot>,
    members: Mask,
    /// What is live where some member is born.
    live_at_births: Mask,
}

/// Groups of slots, the largest of each first. A slot that is in no group shares nothing.
pub(super) fn groups(body: &Body, cfg: &Cfg) -> Vec<Vec<Slot>> {
    let candidates = candidates(body, cfg);
    if candidates.len() < 2 {
        return Vec::new();
    }
    let histories = histories(body, cfg, &candidates);
    let mut liveness = SlotLiveness::new(cfg);
    liveness.solve(&histories.iter().collect::<Vec<_>>());
    let mut live_at_births: Vec<Mask> = vec![0; candidates.len()];
    for &(point, position) in liveness.births() {
        live_at_births[position] |= liveness.at(point);
    }

    let mut groups: Vec<Group> = Vec::new();
    for (position, &slot) in candidates.iter().enumerate() {
        let (own, others) = (1 << position, live_at_births[position]);
        let fits =
            |group: &&mut Group| group.members & others == 0 && group.live_at_births & own == 0;
        match groups.iter_mut().find(fits) {
            Some(group) => {
                group.slots.push(slot);
                group.members |= own;
                group.live_at_births |= others;
            }
            None => groups.push(Group { slots: vec![slot], members: own, live_at_births: others }),
        }
    }
    groups.into_iter().map(|group| group.slots).collect()
}

/// The largest slots that have a `lifetime.start`. One batch of them keeps the time linear.
fn candidates(body: &Body, cfg: &Cfg) -> Vec<Slot> {
    let insts = cfg.order().iter().flat_map(|&block| &body[block].insts).map(|&inst| &body[inst]);
    let starts = insts.filter(|data| data.is(Intrinsic::LifetimeStart));
    // A start on a computed pointer might be any slot's.
    let started: Option<Vec<Slot>> =
        starts.map(|data| Some(body.as_slot(data.args[0])?.0)).collect();
    let mut started = started.unwrap_or_default();
    started.sort_unstable_by_key(|&slot| (Reverse(body[slot].size), slot));
    started.dedup();
    started.truncate(BATCH);
    started
}

/// No pointer is followed here, so every slot has hidden uses.
fn histories(body: &Body, cfg: &Cfg, candidates: &[Slot]) -> Vec<History> {
    let mut positions = SecondaryMap::<Slot, Option<usize>>::new();
    for (position, &slot) in candidates.iter().enumerate() {
        positions[slot] = Some(position);
    }
    let mut histories =
        vec![History { events: Vec::new(), has_hidden_uses: true }; candidates.len()];
    for &block in cfg.order() {
        for (index, &inst) in body[block].insts.iter().enumerate() {
            for position in body[inst].uses().filter_map(|value| positions[body.as_slot(value)?.0])
            {
                // Split can leave a slot's start in an earlier activation. With its starts given as plain uses, a
                // slot is born wherever it is named.
                let event = match Event::of(&body[inst]) {
                    Event::End => Event::End,
                    Event::Start | Event::Use => Event::Use,
                };
                histories[position].events.push((Point { block, index }, event));
            }
        }
    }
    histories
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `code` uses the slots `$a`, `$b` and `$c`, each smaller than the last.
    fn check(code: &str, expected: &[&str]) {
        let code = code.replace(" +", "\nlifetime.start $").replace(" -", "\nlifetime.end $");
        let slots = "$a = slot i64\n$b = slot i32\n$c = slot i8";
        let source = format!("fn @f(%x: i1, %p: ptr) {{\n{slots}\n{code}\nreturn\n}}");
        let module = coro_ir::text::parse(&source, "test").unwrap();
        let (_, body) = module.bodies().next().unwrap();
        let names = |group: Vec<Slot>| -> String {
            group.iter().map(|&slot| body[slot].name.as_deref().unwrap()).collect()
        };
        assert_eq!(
            groups(body, &Cfg::new(body)).into_iter().map(names).collect::<Vec<_>>(),
            expected
        );
    }

    #[test]
    fn slots_share_unless_they_overlap() {
        check(" +a -a +b +c -b -c", &["ab", "c"]);
        check(" +b +a -a +c -c -b", &["ac", "b"]);
    }

    #[test]
    fn a_slot_that_lasts_into_the_next_turn_overlaps() {
        check("jump top\ntop: +a -a +b -b\nbranch %x, top, out\nout:", &["ab"]);
        check("jump top\ntop: +a -a +b\nbranch %x, top, out\nout: -b", &["a", "b"]);
    }

    #[test]
    fn a_start_counts_where_the_slot_may_be_in_use_already() {
        check("branch %x, one, two\none: +a\njump both\ntwo: +b\njump both\nboth: +a", &["a", "b"]);
    }

    #[test]
    fn a_start_of_an_unknown_slot_stops_all_sharing() {
        check(" +a -a +b -b\nlifetime.start %p", &[]);
    }
}
