//! Checks a layout by another method than the one that made it.
//!
//! It is a forward data-flow analysis over all paths. Its state holds the fields that contain something, those
//! that another field has overwritten since, and those that other code may read at any moment. It is a fault to
//! read a field of the second kind, or to overwrite one of the third.
//!
//! A value is written at each fork that it crosses, and read by the resume that follows. That resume may start at
//! any moment after the fork, so the value has to stay intact up to the suspend and along the suspended edge.
//!
//! The checker follows pointers by itself, and not by the pointer analysis, so that a fault there cannot hide its own
//! effects. It runs only when the verifier does.

use std::collections::BTreeSet;

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Edge, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, Value, header};
use rustc_hash::{FxHashMap, FxHashSet};

use super::crossing::{Content, Resident};
use super::layout::Layout;
use crate::analysis::coroutine::Shape;
use crate::analysis::operands::{is_lifetime_marker, pointer_use};
use crate::analysis::walk::Point;

type Checked = Result<(), String>;

/// Sets of fields, by their positions among the residents.
#[derive(Clone, Default)]
struct State {
    /// The slots that are between a `lifetime.start` and a `lifetime.end`.
    started: BTreeSet<usize>,
    filled: BTreeSet<usize>,
    overwritten: BTreeSet<usize>,
    published: BTreeSet<usize>,
}

impl State {
    fn forget(&mut self, field: usize) {
        self.started.remove(&field);
        self.filled.remove(&field);
        self.overwritten.remove(&field);
        self.published.remove(&field);
    }

    /// Whether anything was added.
    fn join(&mut self, other: &Self) -> bool {
        let size = |Self { started, filled, overwritten, published }: &Self| {
            started.len() + filled.len() + overwritten.len() + published.len()
        };
        let before = size(self);
        self.started.extend(&other.started);
        self.filled.extend(&other.filled);
        self.overwritten.extend(&other.overwritten);
        self.published.extend(&other.published);
        size(self) != before
    }
}

pub(super) fn check(
    module: &Module,
    body: &Body,
    shape: &Shape,
    residents: &[Resident],
    layout: &Layout,
) -> Checked {
    let mut checker = Checker::new(module, body, shape, residents, layout);
    checker.check_places(shape)?;

    let cfg = Cfg::new(body);
    let mut on_entry = SecondaryMap::<Block, Option<State>>::new();
    let mut worklist = BTreeSet::from([0]);
    while let Some(position) = worklist.pop_first() {
        let block = cfg.order()[position];
        let mut state = on_entry[block].clone().unwrap_or_default();
        checker.run_block(block, &mut state)?;
        for (index, edge) in body.edges(block).iter().enumerate() {
            let passed = checker.along_edge(block, index, &state);
            let is_new = on_entry[edge.block].is_none();
            if on_entry[edge.block].get_or_insert_default().join(&passed) || is_new {
                worklist.insert(cfg.position(edge.block));
            }
        }
    }
    Ok(())
}

struct Checker<'a> {
    module: &'a Module,
    body: &'a Body,
    residents: &'a [Resident],
    layout: &'a Layout,
    /// The slots that have a `lifetime.start`.
    marked: FxHashSet<Slot>,
    value_fields: FxHashMap<Value, usize>,
    slot_fields: FxHashMap<Slot, usize>,
    /// The pointers that are computed from a slot's address, with that slot's field.
    derived: FxHashMap<Value, usize>,
    /// Each suspend's number, by its fork and by its block.
    forks: FxHashMap<Point, usize>,
    suspends: FxHashMap<Block, usize>,
    /// For each suspend, the fields that live across it, in order.
    crossing: Vec<Vec<usize>>,
}

impl<'a> Checker<'a> {
    fn new(
        module: &'a Module,
        body: &'a Body,
        shape: &Shape,
        residents: &'a [Resident],
        layout: &'a Layout,
    ) -> Self {
        let starts = body.live_insts().filter(|&inst| body[inst].is(Intrinsic::LifetimeStart));
        let mut this = Self {
            module,
            body,
            residents,
            layout,
            marked: starts.filter_map(|inst| Some(body.as_slot(body[inst].args[0])?.0)).collect(),
            value_fields: FxHashMap::default(),
            slot_fields: FxHashMap::default(),
            derived: FxHashMap::default(),
            forks: shape.suspends.iter().map(|suspend| suspend.fork).zip(0..).collect(),
            suspends: shape.suspends.iter().map(|suspend| suspend.block).zip(0..).collect(),
            crossing: vec![Vec::new(); shape.suspends.len()],
        };
        for (field, resident) in residents.iter().enumerate() {
            match resident.content {
                Content::Value(value) => this.value_fields.insert(value, field),
                Content::Slot(slot) => this.slot_fields.insert(slot, field),
            };
            for suspend in resident.across.iter() {
                this.crossing[suspend as usize].push(field);
            }
        }
        this
    }

    fn bytes(&self, field: usize) -> (u64, u64) {
        (self.layout.offsets[field], self.residents[field].size)
    }

    fn is_value(&self, field: usize) -> bool {
        matches!(self.residents[field].content, Content::Value(_))
    }

    fn is_marked(&self, field: usize) -> bool {
        matches!(self.residents[field].content, Content::Slot(slot) if self.marked.contains(&slot))
    }

    fn values_across(&self, suspend: usize) -> impl Iterator<Item = usize> {
        self.crossing[suspend].iter().copied().filter(|&field| self.is_value(field))
    }

    /// Each field is aligned, inside the frame, and clear of the header, the promise and the state.
    fn check_places(&self, shape: &Shape) -> Checked {
        let layout = self.layout;
        let promise = shape.promise(self.body).map(|slot| (layout.promise, self.body[slot].size));
        let state = layout.state.map(|(offset, ty)| (offset, ty.bytes()));
        let fixed = [Some((0, header::SIZE)), promise, state];
        for (field, resident) in self.residents.iter().enumerate() {
            let (offset, size) = self.bytes(field);
            let is_aligned = offset.is_multiple_of(resident.align)
                && layout.align.is_multiple_of(resident.align);
            let is_taken = fixed.iter().flatten().any(|&taken| overlap(taken, (offset, size)));
            if !is_aligned || is_taken || offset + size > layout.size {
                return Err(format!("{:?} is misplaced at {offset}", resident.content));
            }
        }
        Ok(())
    }

    fn run_block(&mut self, block: Block, state: &mut State) -> Checked {
        let body = self.body;
        self.define(&body[block].params, state);
        for (index, &inst) in body[block].insts.iter().enumerate() {
            if let Some(&suspend) = self.forks.get(&Point { block, index }) {
                for field in self.values_across(suspend) {
                    self.touch(state, field)?;
                }
            }
            if matches!(body[inst].op, Op::Suspend { .. }) {
                self.suspend(self.suspends[&block], state)?;
            }
            self.use_slots(inst, state)?;
            self.define(&body[inst].results, state);
        }
        Ok(())
    }

    /// These values are defined anew, so what their fields held no longer matters.
    fn define(&self, values: &[Value], state: &mut State) {
        for &field in values.iter().filter_map(|value| self.value_fields.get(value)) {
            state.forget(field);
        }
    }

    fn suspend(&self, suspend: usize, state: &mut State) -> Checked {
        // A value that was defined after the fork is written by now.
        for field in self.values_across(suspend) {
            self.touch(state, field)?;
        }
        for field in self.values_across(suspend) {
            self.read(state, field)?;
        }
        let is_spent = |field: &usize| {
            self.is_value(*field) && self.crossing[suspend].binary_search(field).is_err()
        };
        let spent: Vec<usize> = state.filled.iter().copied().filter(is_spent).collect();
        for field in spent {
            state.forget(field);
        }
        Ok(())
    }

    /// No edge leads from the suspended path to the resume, so what the resume needs counts as published there.
    fn along_edge(&self, from: Block, index: usize, state: &State) -> State {
        let mut state = state.clone();
        if let (Some(&suspend), Edge::SUSPENDED) = (self.suspends.get(&from), index) {
            state.published.extend(&self.crossing[suspend]);
        }
        state
    }

    fn use_slots(&mut self, inst: Inst, state: &mut State) -> Checked {
        let (body, data) = (self.body, &self.body[inst]);
        for (position, value) in data.uses().enumerate() {
            let own = body.as_slot(value).and_then(|(slot, _)| self.slot_fields.get(&slot));
            let Some(&field) = own.or(self.derived.get(&value)) else { continue };
            if is_lifetime_marker(data) {
                state.forget(field);
                state.started.extend(data.is(Intrinsic::LifetimeStart).then_some(field));
                continue;
            }
            // Outside its lifetime a slot has no bytes, although its address can still be passed around.
            if self.is_marked(field) && !state.started.contains(&field) {
                continue;
            }
            self.touch(state, field)?;
            let is_operand = position < data.args.len();
            match is_operand.then(|| pointer_use(self.module, body, inst, position)) {
                Some(usage) if usage.forwards => {
                    self.derived.extend(data.results.iter().map(|&result| (result, field)))
                }
                Some(usage) if !usage.captures => {}
                _ => _ = state.published.insert(field),
            }
        }
        Ok(())
    }

    fn read(&self, state: &State, field: usize) -> Checked {
        if state.overwritten.contains(&field) {
            let content = self.residents[field].content;
            return Err(format!("{content:?} is read after it was overwritten"));
        }
        Ok(())
    }

    /// Reads the field, and then writes it.
    fn touch(&self, state: &mut State, field: usize) -> Checked {
        self.read(state, field)?;
        let content = |field: usize| self.residents[field].content;
        // A slot with a `lifetime.start` claims its bytes only at its first use. A later use may follow a join with a
        // path on which another slot has those bytes, where the program tests a flag to tell the two paths apart.
        if self.is_marked(field) && state.filled.contains(&field) {
            return Ok(());
        }
        for &other in &state.filled {
            if other != field && overlap(self.bytes(field), self.bytes(other)) {
                if state.published.contains(&other) {
                    return Err(format!("{:?} overwrites {:?}", content(field), content(other)));
                }
                state.overwritten.insert(other);
            }
        }
        state.filled.insert(field);
        Ok(())
    }
}

fn overlap((a, a_size): (u64, u64), (b, b_size): (u64, u64)) -> bool {
    a < b + b_size && b < a + a_size
}

#[cfg(test)]
mod tests;
