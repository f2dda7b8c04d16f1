//! Finds slots that are never in use together, and so can have the same bytes. Inlining brings many slots
//! into one function, and without this a recursion would need far more stack than it does natively.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Inst, Intrinsic, SecondaryMap, Slot};

/// A set of candidates. Only the largest slots are candidates, which keeps the time linear.
type Set = u128;

/// Groups of slots, the largest of each first. A slot that is in no group shares nothing.
pub(super) fn groups(body: &Body, cfg: &Cfg) -> Vec<Vec<Slot>> {
    let candidates = candidates(body, cfg);
    if candidates.len() < 2 {
        return Vec::new();
    }
    let conflicts = Lifetimes::new(body, &candidates).conflicts(cfg);
    // The members of each group, and what they conflict with.
    let mut groups: Vec<(Vec<Slot>, Set, Set)> = Vec::new();
    for (index, &slot) in candidates.iter().enumerate() {
        let (own, foes) = (1 << index, conflicts[index]);
        match groups.iter_mut().find(|(_, members, theirs)| (members & foes | theirs & own) == 0) {
            Some((slots, members, theirs)) => {
                slots.push(slot);
                (*members, *theirs) = (*members | own, *theirs | foes);
            }
            None => groups.push((vec![slot], own, foes)),
        }
    }
    groups.into_iter().map(|(slots, ..)| slots).collect()
}

fn candidates(body: &Body, cfg: &Cfg) -> Vec<Slot> {
    let insts = cfg.order().iter().flat_map(|&block| &body[block].insts).map(|&inst| &body[inst]);
    let starts = insts.filter(|data| data.is(Intrinsic::LifetimeStart));
    // A start on a computed pointer might be any slot's.
    let started: Option<Vec<Slot>> =
        starts.map(|data| Some(body.as_slot(data.args[0])?.0)).collect();
    let mut started = started.unwrap_or_default();
    started.sort_unstable_by_key(|&slot| (Reverse(body[slot].size), slot));
    started.dedup();
    started.truncate(Set::BITS as usize);
    started
}

struct Lifetimes<'a> {
    body: &'a Body,
    bits: SecondaryMap<Slot, Set>,
}

impl<'a> Lifetimes<'a> {
    fn new(body: &'a Body, candidates: &[Slot]) -> Self {
        let mut bits = SecondaryMap::with_capacity(body.slots.len());
        for (index, &slot) in candidates.iter().enumerate() {
            bits[slot] = 1 << index;
        }
        Self { body, bits }
    }

    /// What may be in use after an instruction. Any mention of a slot but its end counts as a start.
    fn step(&self, inst: Inst, in_use: Set) -> Set {
        let data = &self.body[inst];
        let slots = data.uses().filter_map(|value| self.body.as_slot(value));
        let named = slots.fold(0, |all, (slot, _)| all | self.bits[slot]);
        if data.is(Intrinsic::LifetimeEnd) { in_use & !named } else { in_use | named }
    }

    fn at_block_starts(&self, cfg: &Cfg) -> SecondaryMap<Block, Set> {
        let mut at_start = SecondaryMap::<Block, Set>::with_capacity(self.body.blocks.len());
        let mut pending: BTreeSet<usize> = (0..cfg.order().len()).collect();
        while let Some(position) = pending.pop_first() {
            let block = cfg.order()[position];
            let insts = self.body[block].insts.iter();
            let at_end = insts.fold(at_start[block], |in_use, &inst| self.step(inst, in_use));
            for edge in self.body.edges(block) {
                if at_end & !at_start[edge.block] != 0 {
                    at_start[edge.block] |= at_end;
                    pending.insert(cfg.position(edge.block));
                }
            }
        }
        at_start
    }

    /// For each candidate, what may be in use where it starts. Of two slots that are in use together, one
    /// has started while the other was.
    fn conflicts(&self, cfg: &Cfg) -> Vec<Set> {
        let at_start = self.at_block_starts(cfg);
        let mut conflicts = vec![0; Set::BITS as usize];
        for &block in cfg.order() {
            let mut in_use = at_start[block];
            for &inst in &self.body[block].insts {
                // That a slot may be in use already does not mean that it is.
                let mut started = self.step(inst, 0);
                in_use = self.step(inst, in_use);
                while started != 0 {
                    conflicts[started.trailing_zeros() as usize] |= in_use;
                    started &= started - 1;
                }
            }
        }
        conflicts
    }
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
