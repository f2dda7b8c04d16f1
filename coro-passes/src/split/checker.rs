//! Checks a layout by another method than the one that made it.
//!
//! It runs the coroutine forwards over all paths, keeping the set of fields that hold something and the set of
//! those that another field has overwritten since. A field that is overwritten must not be read.

use std::collections::BTreeSet;

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Intrinsic, Module, Op, SecondaryMap, Slot, Value, header};
use rustc_hash::{FxHashMap, FxHashSet};

use super::crossing::{Content, Resident};
use super::layout::Layout;
use crate::analysis::coroutine::Shape;
use crate::analysis::operands::{is_lifetime_marker, pointer_use};
use crate::analysis::walk::Point;

#[derive(Clone, Default, PartialEq)]
struct State {
    filled: BTreeSet<usize>,
    /// Slots that unknown code may read at any time.
    published: BTreeSet<usize>,
    overwritten: BTreeSet<usize>,
}

impl State {
    fn forget(&mut self, field: usize) {
        [&mut self.filled, &mut self.published, &mut self.overwritten]
            .into_iter()
            .for_each(|set| _ = set.remove(&field));
    }
}

struct Checker<'a> {
    residents: &'a [Resident],
    layout: &'a Layout,
    /// The slots that have a `lifetime.start`.
    marked: FxHashSet<Slot>,
}

impl Checker<'_> {
    fn bytes(&self, field: usize) -> (u64, u64) {
        (self.layout.offsets[field], self.residents[field].size)
    }

    fn touch(&self, state: &mut State, field: usize) -> Result<(), String> {
        let content = |field: usize| self.residents[field].content;
        if state.overwritten.contains(&field) {
            return Err(format!("{:?} is read after it was overwritten", content(field)));
        }
        // Such a slot takes its bytes at its first use. A later use may stand behind a join with a path on which
        // another slot has them, and a flag then keeps the two apart.
        if matches!(content(field), Content::Slot(slot) if self.marked.contains(&slot))
            && state.filled.contains(&field)
        {
            return Ok(());
        }
        for &other in state
            .filled
            .iter()
            .filter(|&&other| other != field && overlap(self.bytes(field), self.bytes(other)))
        {
            if state.published.contains(&other) {
                return Err(format!("{:?} overwrites {:?}", content(field), content(other)));
            }
            state.overwritten.insert(other);
        }
        state.filled.insert(field);
        Ok(())
    }
}

fn overlap((a, a_size): (u64, u64), (b, b_size): (u64, u64)) -> bool {
    a < b + b_size && b < a + a_size
}

pub(super) fn check(
    module: &Module,
    body: &Body,
    shape: &Shape,
    residents: &[Resident],
    layout: &Layout,
) -> Result<(), String> {
    let starts = body.live_insts().filter(|&inst| body[inst].is(Intrinsic::LifetimeStart));
    let marked = starts.filter_map(|inst| Some(body.as_slot(body[inst].args[0])?.0)).collect();
    let checker = Checker { residents, layout, marked };
    let promise = shape.promise(body).map(|slot| (layout.promise, body[slot].size));
    let fixed =
        [Some((0, header::SIZE)), promise, layout.state.map(|(offset, ty)| (offset, ty.bytes()))];
    let mut value_fields = FxHashMap::<Value, usize>::default();
    let mut slot_fields = FxHashMap::default();
    let mut crossing: Vec<Vec<usize>> = vec![Vec::new(); shape.suspends.len()];
    for (field, resident) in residents.iter().enumerate() {
        let (offset, size) = checker.bytes(field);
        let is_aligned =
            offset.is_multiple_of(resident.align) && layout.align.is_multiple_of(resident.align);
        if !is_aligned
            || offset + size > layout.size
            || fixed.iter().flatten().any(|&taken| overlap(taken, (offset, size)))
        {
            return Err(format!("{:?} is misplaced at {offset}", resident.content));
        }
        match resident.content {
            Content::Value(value) => {
                value_fields.insert(value, field);
                resident.across.iter().for_each(|&suspend| crossing[suspend as usize].push(field));
            }
            Content::Slot(slot) => _ = slot_fields.insert(slot, field),
        }
    }
    let forks: FxHashMap<Point, usize> =
        shape.suspends.iter().map(|suspend| suspend.fork).zip(0..).collect();

    let cfg = Cfg::new(body);
    let mut on_entry = SecondaryMap::<Block, Option<State>>::new();
    let mut pending = BTreeSet::from([0]);
    let mut derived = FxHashMap::<Value, usize>::default();
    while let Some(block) = pending.pop_first().map(|position| cfg.order()[position]) {
        let mut state = on_entry[block].clone().unwrap_or_default();
        body[block]
            .params
            .iter()
            .filter_map(|param| value_fields.get(param))
            .for_each(|&field| state.forget(field));
        for (index, &inst) in body[block].insts.iter().enumerate() {
            let data = &body[inst];
            if let Some(&suspend) = forks.get(&Point { block, index }) {
                // A value that is in the frame already is not stored again, so each has to be intact before and after.
                crossing[suspend]
                    .iter()
                    .chain(&crossing[suspend])
                    .try_for_each(|&field| checker.touch(&mut state, field))?;
                if matches!(data.op, Op::Suspend { .. }) {
                    let is_spent = |field: &usize| {
                        matches!(residents[*field].content, Content::Value(_))
                            && crossing[suspend].binary_search(field).is_err()
                    };
                    state
                        .filled
                        .clone()
                        .into_iter()
                        .filter(is_spent)
                        .for_each(|field| state.forget(field));
                }
            }
            for (position, value) in data.uses().enumerate() {
                let own = body.as_slot(value).and_then(|(slot, _)| slot_fields.get(&slot));
                let Some(&field) = own.or(derived.get(&value)) else { continue };
                if is_lifetime_marker(data) {
                    state.forget(field);
                    continue;
                }
                checker.touch(&mut state, field)?;
                match (position < data.args.len())
                    .then(|| pointer_use(module, body, inst, position))
                {
                    Some(usage) if usage.forwards => {
                        derived.extend(data.results.iter().map(|&result| (result, field)))
                    }
                    Some(usage) if !usage.captures => {}
                    _ => _ = state.published.insert(field),
                }
            }
            data.results
                .iter()
                .filter_map(|result| value_fields.get(result))
                .for_each(|&field| state.forget(field));
        }
        for edge in body.edges(block) {
            let size = |state: &State| {
                state.filled.len() + state.published.len() + state.overwritten.len()
            };
            let before = on_entry[edge.block].as_ref().map(size);
            let known = on_entry[edge.block].get_or_insert_default();
            known.filled.extend(&state.filled);
            known.published.extend(&state.published);
            known.overwritten.extend(&state.overwritten);
            if Some(size(known)) != before {
                pending.insert(cfg.position(edge.block));
            }
        }
    }
    Ok(())
}
