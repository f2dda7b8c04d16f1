//! Follows the addresses of a body's slots through its values and through other slots, ignoring control flow.
//!
//! A generator's frame points into itself, and a pipeline's frames point to one another. Treating a stored
//! address as escaped would keep all of those in memory.

use std::collections::BTreeMap;

use coro_ir::cfg::Cfg;
use coro_ir::{Body, Const, Inst, Intrinsic, Op, SecondaryMap, Slot, Type, Value, ValueDef};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Context;
use crate::analysis::operands::{is_lifetime_marker, pointer_use, touched_bytes};
use crate::analysis::span::Span;

const MAX_PLACES: usize = 8;
const MAX_SWEEPS: usize = 16;

/// Where a pointer may point. Null and undef are left out, since nothing is reached through them.
#[derive(Clone, Default, PartialEq)]
struct Targets {
    places: SmallVec<[(Slot, Span); 1]>,
    /// Into something that is not listed: other memory, or a slot that has escaped.
    elsewhere: bool,
}

impl Targets {
    fn elsewhere() -> Self {
        Self { elsewhere: true, ..Self::default() }
    }
}

#[derive(Clone, Default)]
pub(super) struct SlotFacts {
    pub escapes: bool,
    /// Bytes that something other than a plain load or store at a constant address may touch.
    pub in_memory: Vec<Span>,
    /// Bytes that are read or written as something other than a pointer at a known offset.
    read_raw: Vec<Span>,
    written_raw: Vec<Span>,
}

pub(super) struct SlotPointers<'a> {
    context: &'a Context<'a>,
    body: &'a Body,
    /// Whether addresses are followed. If not, each one that is not used at once escapes.
    follows: bool,
    values: FxHashMap<Value, Targets>,
    cells: BTreeMap<(Slot, i64), Targets>,
    pub slots: SecondaryMap<Slot, SlotFacts>,
    changed: bool,
}

/// Keeps the list short by widening its last entry.
fn add_span(spans: &mut Vec<Span>, span: Span) -> bool {
    if spans.iter().any(|known| known.contains(span)) {
        return false;
    }
    match spans.len() {
        32 => spans[31] = spans[31].hull(span),
        _ => spans.push(span),
    }
    true
}

impl<'a> SlotPointers<'a> {
    pub fn new(context: &'a Context<'a>, body: &'a Body, cfg: &Cfg, pinned: &[Slot]) -> Self {
        let fresh = |follows| {
            let (values, cells, slots) = Default::default();
            let mut this = Self { context, body, follows, values, cells, slots, changed: false };
            pinned.iter().for_each(|&slot| this.slots[slot].escapes = true);
            this
        };
        if body.live_insts().any(|inst| passes_on_slot_address(body, inst)) {
            let mut this = fresh(true);
            if (0..MAX_SWEEPS).any(|_| !this.sweep(cfg)) {
                return this;
            }
        }
        let mut plain = fresh(false);
        plain.sweep(cfg);
        plain
    }

    /// The only place that a pointer which is not a constant can point to.
    pub fn only_place(&self, pointer: Value) -> Option<(Slot, i64)> {
        let targets = self.values.get(&pointer).filter(|targets| !targets.elsewhere)?;
        let [(slot, span)] = targets.places[..] else { return None };
        Some((slot, span.exact()?))
    }

    fn targets(&self, value: Value) -> Targets {
        match self.body.as_const(value) {
            Some(Const::Slot(slot, offset)) => {
                return Targets { places: [(slot, Span::at(offset))].into(), elsewhere: false };
            }
            Some(Const::Bits(0) | Const::Undef | Const::Poison) => return Targets::default(),
            _ => {}
        }
        let is_followed = match self.body.values[value].def {
            ValueDef::Param(block) => block != self.body.entry(),
            ValueDef::Result(inst) => matches!(
                self.body[inst].op,
                Op::PtrAdd | Op::Select | Op::Load(_) | Op::Intrinsic(Intrinsic::CoroFrame)
            ),
            _ => false,
        };
        if is_followed && self.follows {
            self.values.get(&value).cloned().unwrap_or_default()
        } else {
            Targets::elsewhere()
        }
    }

    fn escape(&mut self, targets: &Targets) {
        for &(slot, _) in &targets.places {
            self.changed |= !std::mem::replace(&mut self.slots[slot].escapes, true);
        }
    }

    fn join(&mut self, mut into: Targets, more: &Targets) -> Targets {
        let before = (into.places.len(), into.elsewhere);
        into.elsewhere |= more.elsewhere;
        for &(slot, span) in &more.places {
            if into.places.iter().any(|known| known.0 == slot && known.1.contains(span)) {
                continue;
            }
            if into.places.len() < MAX_PLACES {
                into.places.push((slot, span));
            } else {
                self.escape(more);
                into.elsewhere = true;
            }
        }
        self.changed |= before != (into.places.len(), into.elsewhere);
        into
    }

    fn flow(&mut self, value: Value, targets: &Targets) {
        if !self.follows {
            return self.escape(targets);
        }
        let known = self.values.remove(&value).unwrap_or_default();
        let joined = self.join(known, targets);
        self.values.insert(value, joined);
    }

    fn sweep(&mut self, cfg: &Cfg) -> bool {
        let body = self.body;
        self.changed = false;
        for &inst in cfg.order().iter().flat_map(|&block| &body[block].insts) {
            if self.follows || body[inst].uses().any(|value| body.as_slot(value).is_some()) {
                self.visit(inst);
            }
        }
        for (slot, offset) in self.cells.keys().copied().collect::<Vec<_>>() {
            let bytes = Span::at(offset).bytes(8);
            let facts = &self.slots[slot];
            let is_torn = self.cells.range((slot, offset - 7)..(slot, offset + 8)).nth(1).is_some();
            let is_open = |spans: &[Span]| {
                facts.escapes || is_torn || spans.iter().any(|span| span.overlaps(bytes))
            };
            let (is_read, is_written) = (is_open(&facts.read_raw), is_open(&facts.written_raw));
            let held = self.cells[&(slot, offset)].clone();
            if is_read {
                self.escape(&held);
            }
            let held = self.join(held, &Targets { elsewhere: is_written, ..Targets::default() });
            self.cells.insert((slot, offset), held);
        }
        self.changed
    }

    fn touch_raw(&mut self, slot: Slot, bytes: Span, reads: bool, writes: bool) {
        let facts = &mut self.slots[slot];
        self.changed |= self.follows && reads && add_span(&mut facts.read_raw, bytes);
        self.changed |= self.follows && writes && add_span(&mut facts.written_raw, bytes);
    }

    fn visit(&mut self, inst: Inst) {
        let (body, data) = (self.body, &self.body[inst]);
        for edge in &data.edges {
            for (&value, &param) in edge
                .args
                .iter()
                .zip(&body[edge.block].params)
                .filter(|(value, _)| body.ty(**value) == Type::Ptr)
            {
                self.flow(param, &self.targets(value));
            }
        }
        match data.op {
            Op::Load(access) if access.is_plain() => {
                self.access(data.args[0], access.offset, data.results[0], false)
            }
            Op::Store(access) if access.is_plain() => {
                self.access(data.args[1], access.offset, data.args[0], true)
            }
            Op::PtrAdd => {
                let mut targets = self.targets(data.args[0]);
                // A pointer with several offsets that moves on is stepping through an array.
                let step =
                    if targets.places.len() > 1 { Span::ANY } else { Span::of(body, data.args[1]) };
                targets.places.iter_mut().for_each(|(_, span)| *span = span.plus(step));
                targets.elsewhere |= body.as_bits(data.args[0]).is_some();
                self.flow(data.results[0], &targets);
            }
            Op::Intrinsic(Intrinsic::CoroFrame) => {
                self.flow(data.results[0], &self.targets(data.args[0]))
            }
            Op::Select if body.ty(data.results[0]) == Type::Ptr => {
                data.args[1..]
                    .iter()
                    .for_each(|&arm| self.flow(data.results[0], &self.targets(arm)));
            }
            _ if is_lifetime_marker(data) => {}
            _ => self.visit_other(inst),
        }
    }

    fn visit_other(&mut self, inst: Inst) {
        let (body, data) = (self.body, &self.body[inst]);
        if matches!(data.op, Op::Load(_)) && body.ty(data.results[0]) == Type::Ptr {
            self.flow(data.results[0], &Targets::elsewhere());
        }
        for (position, &value) in
            data.args.iter().enumerate().filter(|(_, value)| body.ty(**value) == Type::Ptr)
        {
            let targets = self.targets(value);
            if targets.places.is_empty() {
                continue;
            }
            let usage = pointer_use(self.context.module, body, inst, position);
            if usage.captures || usage.forwards {
                self.escape(&targets);
            }
            for &(slot, span) in targets.places.iter().filter(|_| usage.reads || usage.writes) {
                let bytes = span.plus(touched_bytes(self.context.module, body, inst, position));
                add_span(&mut self.slots[slot].in_memory, bytes);
                self.touch_raw(slot, bytes, usage.reads || usage.writes, usage.writes);
            }
        }
    }

    fn access(&mut self, pointer: Value, offset: i32, value: Value, is_store: bool) {
        let (targets, ty) = (self.targets(pointer), self.body.ty(value));
        let is_pointer = ty == Type::Ptr;
        let stored = if is_store && is_pointer { self.targets(value) } else { Targets::default() };
        let is_direct = self.body.as_slot(pointer).is_some();
        let mut is_lost = targets.elsewhere || !self.follows;
        for &(slot, span) in &targets.places {
            let start = span.plus(Span::at(offset.into()));
            if !is_direct {
                add_span(&mut self.slots[slot].in_memory, start.bytes(ty.bytes()));
            }
            if !is_pointer
                && start
                    .exact()
                    .is_some_and(|start| self.context.spills.contains(self.body, slot, start, ty))
            {
                continue;
            }
            let Some(start) = start.exact().filter(|_| is_pointer && self.follows) else {
                self.touch_raw(slot, start.bytes(ty.bytes()), !is_store, is_store);
                is_lost = true;
                continue;
            };
            let held = self.cells.remove(&(slot, start)).unwrap_or_default();
            let held = self.join(held, &stored);
            if !is_store {
                self.flow(value, &held);
            }
            self.cells.insert((slot, start), held);
        }
        match (is_lost && is_pointer, is_store) {
            (true, true) => self.escape(&stored),
            (true, false) => self.flow(value, &Targets::elsewhere()),
            (false, _) => {}
        }
    }
}

/// Whether a slot's address is stored, selected, offset or passed along an edge here.
fn passes_on_slot_address(body: &Body, inst: Inst) -> bool {
    let data = &body[inst];
    let passed = match data.op {
        Op::Store(_) | Op::PtrAdd | Op::Intrinsic(Intrinsic::CoroFrame) => &data.args[..1],
        Op::Select => &data.args[1..],
        _ => &[],
    };
    passed
        .iter()
        .chain(data.edges.iter().flat_map(|edge| &edge.args))
        .any(|&value| body.as_slot(value).is_some())
}
