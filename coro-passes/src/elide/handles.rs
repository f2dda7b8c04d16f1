//! Finds the SSA values that are sure to be the handle which the latest run of a call made.
//!
//! The coroutine has to give its handle back on every return, as a result or at a fixed offset in its result's memory,
//! and must not leave its ramp in any other way while the frame exists. Then the caller has a live instance exactly
//! when the call has returned, and the handle is
//! - that result, or
//! - a load from that offset which the call's return dominates, if the memory is a slot that no one else can write.
//!
//! Such a value cannot be left over from an earlier run. The call dominates its definition and the definition dominates
//! its uses, so every path from the call to a use passes the definition again.

use coro_ir::{Abi, Edge, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, Symbol, Type, Value};
use rustc_hash::FxHashMap;

use super::exits::Exits;
use super::facts::{AllFacts, Facts};
use crate::analysis::operands::{has_hint, is_lifetime_marker, known_callee, touched_bytes};
use crate::analysis::span::Span;
use crate::analysis::walk::{BlockSet, Point, points, successors_now};
use crate::remark::Exit;

/// Where a call of a coroutine leaves the handle.
#[derive(Clone, Copy)]
enum Delivery {
    Result(usize),
    /// At this offset from the first parameter.
    Memory(i64),
}

/// The call that made a handle, and the coroutine that it calls.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub call: Inst,
    pub coroutine: Symbol,
}

/// How a function uses one of its slots.
#[derive(Clone, Default)]
struct SlotUses {
    /// With their offsets.
    pointer_loads: Vec<(i64, Point, Value)>,
    stores: Vec<Span>,
    /// The uses that are neither a load, nor a store to it, nor a marker.
    others: usize,
}

pub(super) struct Handles<'a> {
    all: &'a AllFacts<'a>,
    exits: &'a Exits<'a>,
    deliveries: FxHashMap<Symbol, Option<Delivery>>,
}

impl<'a> Handles<'a> {
    pub fn new(all: &'a AllFacts<'a>, exits: &'a Exits<'a>) -> Self {
        Self { all, exits, deliveries: FxHashMap::default() }
    }

    pub fn in_function(&mut self, facts: &Facts) -> FxHashMap<Value, Origin> {
        let (module, body) = (self.all.module, facts.body);
        let slots = std::cell::LazyCell::new(|| slot_uses(module, facts));
        let mut handles = FxHashMap::default();
        for (point, call) in points(body, &facts.cfg) {
            let data = &body[call];
            let Some(coroutine) = known_callee(module, body, call).filter(|&callee| {
                super::sites::is_coroutine(module, callee)
                    && matches!(data.op, Op::Call(_))
                    && !has_hint(data, coro_ir::CallHints::IN_STORAGE)
            }) else {
                continue;
            };
            // If the call's edge enters an endless loop, the new instance is alive at that exit.
            if self.exits.enters_endless_loop(facts, call) {
                continue;
            }
            let (callee, exits) = (self.all.of(coroutine), self.exits);
            let origin = Origin { call, coroutine };
            match *self
                .deliveries
                .entry(coroutine)
                .or_insert_with(|| delivery(module, exits, callee))
            {
                Some(Delivery::Result(position)) => {
                    _ = handles.insert(data.results[position], origin)
                }
                Some(Delivery::Memory(offset)) if !facts.shape.is_exposed(point) => {
                    let Some((slot, start)) = body.as_slot(data.args[1]) else { continue };
                    let (uses, offset) = (&slots[slot], start.wrapping_add(offset));
                    let bytes = Span::at(offset).bytes(Type::Ptr.bytes());
                    // The one other use is the call itself.
                    if uses.others > 1
                        || body[slot].outside_frame
                        || uses.stores.iter().any(|store| store.overlaps(bytes))
                    {
                        continue;
                    }
                    for &(at, load, value) in &uses.pointer_loads {
                        if at == offset
                            && !facts.shape.is_exposed(load)
                            && has_returned(facts, point, load)
                        {
                            handles.insert(value, origin);
                        }
                    }
                }
                _ => {}
            }
        }
        handles
    }
}

/// Whether the latest run of the call has returned, and not unwound, whenever control is at `later`.
fn has_returned(facts: &Facts, call: Point, later: Point) -> bool {
    let data = &facts.body[facts.body[call.block].insts[call.index]];
    if !data.has_handler() {
        return facts.dominates(call, later);
    }
    let normal = data.edges[Edge::NORMAL].block;
    facts.cfg.incoming(normal).len() == 1 && facts.dominators().dominates(normal, later.block)
}

fn slot_uses(module: &Module, facts: &Facts) -> SecondaryMap<Slot, SlotUses> {
    let body = facts.body;
    let mut slots = SecondaryMap::<Slot, SlotUses>::new();
    for (point, inst) in points(body, &facts.cfg) {
        let data = &body[inst];
        for (position, value) in data.uses().enumerate() {
            let Some((slot, start)) = body.as_slot(value) else { continue };
            let bytes = || Span::at(start).plus(touched_bytes(module, body, inst, position));
            match (&data.op, position) {
                (Op::Load(access), 0) if !access.volatile => {
                    if body.ty(data.results[0]) == Type::Ptr {
                        slots[slot].pointer_loads.push((bytes().low, point, data.results[0]));
                    }
                }
                (Op::Store(access), 1) if !access.volatile => slots[slot].stores.push(bytes()),
                _ if is_lifetime_marker(data) => {}
                _ => slots[slot].others += 1,
            }
        }
    }
    slots
}

fn delivery(module: &Module, exits: &Exits, facts: &Facts) -> Option<Delivery> {
    let (body, (begin, begin_inst)) = (facts.body, facts.shape.begin?);
    if facts.is_cut_short || !ramp_only_returns(exits, facts, begin) {
        return None;
    }
    let handle = body.result(begin_inst);
    let returns: Vec<(Point, Inst)> =
        points(body, &facts.cfg).filter(|&(_, inst)| body[inst].op == Op::Return).collect();
    let signature = &module.function(facts.symbol)?.signature;
    let is_handle =
        |&position: &usize| returns.iter().all(|&(_, inst)| body[inst].args[position] == handle);
    if let Some(position) = (0..signature.results.len()).find(is_handle) {
        return Some(Delivery::Result(position));
    }

    // The coroutine may only load from and store to that memory, and only in its ramp.
    signature.params.first().filter(|param| param.abi == Abi::StructReturn)?;
    let mut stores = Vec::new();
    for found in facts.uses(body[body.entry()].params[0]) {
        match (&body[found.inst].op, found.position) {
            _ if facts.is_resumed(found.point) => return None,
            (Op::Load(access), 0) if !access.volatile => {}
            (Op::Store(access), 1) if !access.volatile => {
                stores.push((found, touched_bytes(module, body, found.inst, 1)));
            }
            _ => return None,
        }
    }
    let &(store, bytes) = stores.iter().find(|(store, _)| body[store.inst].args[0] == handle)?;
    let is_only = stores.iter().filter(|(_, other)| other.overlaps(bytes)).count() == 1;
    let is_always = returns.iter().all(|&(point, _)| facts.dominates(store.point, point));
    (is_only && is_always).then_some(Delivery::Memory(bytes.low))
}

/// Whether the ramp, from `coro.begin` until it frees the frame, can only end by returning.
fn ramp_only_returns(exits: &Exits, facts: &Facts, begin: Point) -> bool {
    let body = facts.body;
    let free_in = |block: coro_ir::Block| {
        body[block].insts.iter().position(|&inst| body[inst].is(Intrinsic::CoroFree))
    };
    let onward = |block| successors_now(body, block).filter(move |_| free_in(block).is_none());
    let ramp = BlockSet::reached([begin.block], onward);
    facts.cycle(begin.block).is_none()
        && ramp.members().iter().all(|&block| {
            let first = if block == begin.block { begin.index } else { 0 };
            let end = free_in(block).unwrap_or(body[block].insts.len());
            let mut ways_out =
                (first..end).filter_map(|index| exits.at(facts, Point { block, index }, None));
            !facts.transfers(block)
                && ways_out.all(|exit| matches!(exit, Exit::Return | Exit::FrameEnds))
        })
}
