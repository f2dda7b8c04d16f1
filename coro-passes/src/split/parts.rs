//! Makes the ramp, the resume function and the destroy function from copies of the coroutine.
//!
//! **Algorithm.** At a fork, each part spills the values that it has defined and that cross there, then stores the state.
//! A resume or destroy switches on the state, and at its start reloads the values that it uses before its next suspend.
//! SSA construction joins those reloads with the definitions. Resident slots become offsets from the handle.
//!
//! **Invariant.** From a fork until the next activation has done its reloads, the frame holds the state and the current
//! value of everything that crosses that suspend.
//!
//! **Soundness.** A value that this activation did not define was stored by the one that did, and `crossing` reserves its
//! bytes all the way from there, so it need not be stored again. Nothing is reloaded after a fork, when the frame may be
//! another thread's or be gone. The few values that stay in the frame are never used in such code.

use coro_ir::cfg::{Cfg, EdgeId};
use coro_ir::ssa::{Variable, defining_blocks};
use coro_ir::{
    Block, Body, Const, Edge, EntityRef, FrameInfo, FunctionHints, Inst, Intrinsic, Op,
    SecondaryMap, Slot, Symbol, Type, Value, ValueDef, header,
};
use rustc_hash::FxHashMap;

use super::crossing::{Content, Crossing, Resident, is_defined_after_fork, is_known_everywhere};
use super::layout::Layout;
use super::transfer;
use crate::analysis::coroutine::{Shape, ramp_blocks, transfer_target};
use crate::analysis::operands::is_lifetime_marker;
use crate::analysis::walk::{BlockSet, successors};
use crate::edit::duplicate::rewrite_uses;
use crate::edit::emit::Emitter;
use crate::edit::{make_jump, rewrite_insts};

pub(super) struct Plan<'a> {
    pub coroutine: Symbol,
    pub frame: FrameInfo,
    /// What `coro.size` gives.
    pub allocated_size: u64,
    pub whole: &'a Body,
    pub shape: &'a Shape,
    pub crossing: &'a Crossing,
    pub layout: &'a Layout,
    /// The instructions that can run before the frame exists.
    pub is_early: &'a SecondaryMap<Inst, bool>,
    pub hints: FunctionHints,
}

impl Plan<'_> {
    pub fn ramp(&self) -> Body {
        let mut body = self.whole.clone();
        self.end_activations(&mut body, true);
        if let Some((_, begin)) = self.shape.begin {
            let handle = body.result(begin);
            self.store_at_forks(&mut body, handle);
            store_result_last(&mut body, handle, self.whole.insts.len());
            self.use_frame_slots(&mut body, handle, true);
        }
        self.lower_operations(&mut body, true);
        body
    }

    /// `edge` says which of a suspend's continuations the function leads to.
    pub fn continuation(&self, resumed: &Body, edge: usize) -> Body {
        let mut body = resumed.clone();
        let entry = body.entry();
        let loc = body[body.terminator(entry)].loc;
        body[entry] = Default::default();
        let pointer = body.add_param(entry, Type::Ptr);
        let mut out = Emitter::new(&mut body, loc);
        let handle = out.frame_of(pointer, self.coroutine);
        let state = self.layout.state.map(|(offset, ty)| out.load(ty, handle, offset as i64));
        out.insert_at(entry, 0);
        let edge_of =
            |state: usize| self.whole.edges(self.shape.suspends[state].block)[edge].clone();
        let (mut states, edges): (Vec<u128>, Vec<Edge>) =
            self.states(edge).into_iter().map(|state| (state as u128, edge_of(state))).unzip();
        let starts = BlockSet::reached(edges.iter().map(|edge| edge.block), |_| None);
        match (states.pop(), state.filter(|_| !states.is_empty())) {
            (None, _) => body.terminate(entry, Op::Unreachable, &[], edges, loc),
            (_, None) => body.terminate(entry, Op::Jump, &[], edges, loc),
            (_, Some(state)) => {
                body.terminate(entry, Op::Switch(states.into()), &[state], edges, loc)
            }
        };
        if let Some((_, begin)) = self.shape.begin {
            body.replace(body.result(begin), handle);
            body.resolve_aliases();
        }
        self.end_activations(&mut body, false);
        self.store_at_forks(&mut body, handle);
        self.reload(&mut body, handle, &starts);
        self.use_frame_slots(&mut body, handle, false);
        self.lower_operations(&mut body, false);
        body
    }

    /// The suspends from which this edge can be taken. The last stands in for any other.
    fn states(&self, edge: usize) -> Vec<usize> {
        let suspends = &self.shape.suspends;
        let (mut states, finals): (Vec<usize>, Vec<usize>) =
            (0..suspends.len()).partition(|&state| !suspends[state].is_final);
        if edge != Edge::DESTROY {
            return states;
        }
        if !self.hints.contains(FunctionHints::DESTROYED_WHEN_DONE) || finals.is_empty() {
            return (0..suspends.len()).collect();
        }
        // A program that breaks the promise then gets a final suspend's clean-up, as it does from clang.
        let in_ramp = ramp_blocks(self.whole);
        states.retain(|&state| in_ramp.contains(suspends[state].block));
        [states, finals].concat()
    }

    /// Turns each suspend into a jump along its suspended edge. It stays the same `Inst`, by which its fork is found later.
    fn end_activations(&self, body: &mut Body, in_ramp: bool) {
        let mut transfers = Vec::new();
        for suspend in &self.shape.suspends {
            let last = self.whole.terminator(suspend.block);
            if body[suspend.block].insts.last() == Some(&last) {
                let (target, onward) = (
                    transfer_target(body, suspend.block),
                    body[last].edges[Edge::SUSPENDED].clone(),
                );
                make_jump(body, last, onward);
                if let Some(target) = target {
                    transfers
                        .push((body.split_edge(EdgeId { from: suspend.block, index: 0 }), target));
                }
            }
        }
        body.remove_unreachable_blocks(&Cfg::new(body));
        transfers.retain(|&(block, _)| !body[block].insts.is_empty());
        if in_ramp {
            transfer::by_calls(body, &transfers)
        } else {
            transfer::by_tail_calls(body, &transfers)
        }
    }

    fn spills(&self) -> impl Iterator<Item = (Value, &Resident, i64)> {
        self.crossing.residents.iter().zip(&self.layout.offsets).filter_map(
            |(resident, &offset)| match resident.content {
                Content::Value(value) => Some((value, resident, offset as i64)),
                Content::Slot(_) => None,
            },
        )
    }

    fn store_at_forks(&self, body: &mut Body, handle: Value) {
        let homes = defining_blocks(body);
        let mut stores: Vec<Vec<(Value, i64)>> = vec![Vec::new(); self.shape.suspends.len()];
        let mut late = Vec::new();
        let (mut crosses_later, mut changed) = (BlockSet::default(), BlockSet::default());
        for (value, resident, offset) in self.spills() {
            let Some(home) = homes[value] else { continue };
            if resident.stays_in_frame {
                late.push((home, value, offset));
                continue;
            }
            crosses_later.fill(resident.blocks.iter().copied(), |_| None);
            changed.fill([home], |block| {
                successors(body, block).filter(|&next| crosses_later.contains(next))
            });
            for index in resident.across.iter() {
                let suspend = &self.shape.suspends[index as usize];
                if is_defined_after_fork(self.whole, suspend, Some(home), value) {
                    late.push((home, value, offset));
                } else if changed.contains(suspend.fork.block) {
                    stores[index as usize].push((value, offset));
                }
            }
        }
        store_at_definitions(body, handle, late);
        let forks = self
            .shape
            .suspends
            .iter()
            .map(|suspend| self.whole[suspend.fork.block].insts[suspend.fork.index]);
        let forks: FxHashMap<Inst, usize> = forks.zip(0..).collect();
        rewrite_insts(body, |out, inst| {
            if let Some(&index) = forks.get(&inst) {
                for &(value, offset) in &stores[index] {
                    out.store(value, handle, offset);
                }
                if let Some((offset, ty)) = self.layout.state {
                    let state = out.body.int(ty, index as i128);
                    out.store(state, handle, offset as i64);
                }
                if self.shape.suspends[index].is_final {
                    let null = out.body.null();
                    out.store(null, handle, header::RESUME.into());
                }
            }
            out.keep(inst);
        });
    }

    fn reload(&self, body: &mut Body, handle: Value, starts: &BlockSet) {
        let cfg = Cfg::new(body);
        let homes = defining_blocks(body);
        let offsets = self.spills().map(|(value, _, offset)| (value, offset)).collect();
        let mut reloads = Reloads {
            whole: self.whole,
            handle,
            offsets,
            loaded: FxHashMap::default(),
            code: SecondaryMap::new(),
        };
        let mut crosses = SecondaryMap::<Value, bool>::new();
        for &value in reloads.offsets.keys().chain(&self.crossing.recomputed) {
            crosses[value] = true;
        }
        let mut variables = FxHashMap::<Value, Variable>::default();
        let mut stays_in_frame = SecondaryMap::<Value, bool>::new();
        for (value, resident, _) in self.spills() {
            stays_in_frame[value] = resident.stays_in_frame;
        }
        rewrite_uses(body, &cfg, &crosses, |body, block, value| {
            if homes[value] == Some(block) {
                return value;
            }
            if stays_in_frame[value] {
                return reloads.get(body, block, value);
            }
            let variable = variables.entry(value).or_insert_with(|| {
                let mut variable = Variable::new(body.ty(value), body.names.get(&value).cloned());
                if let Some(home) = homes[value] {
                    variable.assign(home, value);
                }
                variable
            });
            variable.on_entry_with(body, &cfg, block, |body, start| {
                starts.contains(start).then(|| reloads.get(body, start, value))
            })
        });
        for (block, code) in reloads.code.iter_mut().filter(|(_, code)| !code.is_empty()) {
            let first = usize::from(body.is_landing_pad(block));
            body[block].insts.splice(first..first, std::mem::take(code));
        }
        for tagged in &self.whole.annotations {
            let copies = starts
                .members()
                .iter()
                .filter_map(|&start| reloads.loaded.get(&(start, tagged.value)));
            body.annotations
                .extend(copies.map(|&value| coro_ir::Annotation { value, ..tagged.clone() }));
        }
    }

    fn slot_offsets(&self) -> SecondaryMap<Slot, Option<i64>> {
        let mut offsets = SecondaryMap::new();
        for (resident, &offset) in self.crossing.residents.iter().zip(&self.layout.offsets) {
            if let Content::Slot(slot) = resident.content {
                offsets[slot] = Some(offset as i64);
            }
        }
        if let Some(promise) = self.shape.promise(self.whole) {
            offsets[promise] = Some(self.layout.promise as i64);
        }
        offsets
    }

    /// Moves the slots that cross into the frame. One that is used before the frame exists is copied there.
    fn use_frame_slots(&self, body: &mut Body, handle: Value, in_ramp: bool) {
        let offsets = self.slot_offsets();
        let in_frame = |body: &Body, value| {
            body.as_slot(value).and_then(|(slot, inner)| Some((slot, offsets[slot]?, inner)))
        };
        let is_early = |inst: Inst| in_ramp && self.is_early[inst];
        let early = body.live_insts().filter(|&inst| {
            is_early(inst) && !is_lifetime_marker(&body[inst]) && !body[inst].is(Intrinsic::CoroId)
        });
        let mut copied: Vec<_> = early
            .flat_map(|inst| body[inst].uses())
            .filter_map(|value| in_frame(body, value))
            .map(|(slot, offset, _)| (slot, offset))
            .collect();
        copied.sort_unstable();
        copied.dedup();
        rewrite_insts(body, |out, inst| {
            let names_frame =
                out.body[inst].uses().any(|value| in_frame(out.body, value).is_some());
            if names_frame && is_lifetime_marker(&out.body[inst]) {
                return;
            }
            if names_frame && !is_early(inst) {
                let mut data = out.body[inst].clone();
                for value in data.uses_mut() {
                    let Some((slot, offset, inner)) = in_frame(out.body, *value) else { continue };
                    *value = out.offset(handle, offset.wrapping_add(inner));
                    if let Some(child) = out.body[slot].frame.filter(|_| inner == 0) {
                        *value = out.frame_of(*value, child.coroutine);
                    }
                }
                out.body[inst] = data;
            }
            out.keep(inst);
            if self.shape.begin.is_some_and(|(_, begin)| begin == inst) {
                for &(slot, offset) in &copied {
                    let (to, from) = (out.offset(handle, offset), out.body.slot_address(slot));
                    out.copy(to, from, out.body[slot].size);
                }
            }
        });
        for index in 0..body.annotations.len() {
            if in_frame(body, body.annotations[index].value).is_some() {
                body.annotations[index].value = handle;
            }
        }
    }

    fn lower_operations(&self, body: &mut Body, in_ramp: bool) {
        // A resume may use these without running the instruction that defines them.
        for inst in self.whole.live_insts() {
            let constant = match self.whole[inst].op {
                Op::Intrinsic(Intrinsic::CoroSize) => self.allocated_size,
                Op::Intrinsic(Intrinsic::CoroAlign) => self.frame.align,
                Op::Intrinsic(Intrinsic::CoroInRamp) => in_ramp.into(),
                _ => continue,
            };
            let result = body.result(inst);
            let constant = body.constant(body.ty(result), Const::Bits(constant.into()));
            body.replace(result, constant);
        }
        rewrite_insts(body, |out, inst| match out.body[inst].op {
            Op::Intrinsic(Intrinsic::CoroBegin) => {
                let handle = out.frame_of(out.body[inst].args[1], self.coroutine);
                for (function, offset) in
                    [(self.frame.resume, header::RESUME), (self.frame.destroy, header::DESTROY)]
                {
                    let function = out.body.symbol_address(function);
                    out.store(function, handle, offset.into());
                }
                out.stand_for(inst, handle);
            }
            Op::Intrinsic(intrinsic)
                if intrinsic.needs_coroutine() || intrinsic == Intrinsic::CoroDead => {}
            _ => out.keep(inst),
        });
        body.resolve_aliases();
        for slot in body.slots.values_mut() {
            slot.outside_frame = false;
        }
    }
}

/// Moves a store through a parameter behind the spills that follow it, which no parameter points to. Where the ramp is
/// inlined, the handle that it gives can then be forwarded to the caller's load, though nothing tells the two apart.
/// The spills are the stores from `first_new_inst` on.
fn store_result_last(body: &mut Body, handle: Value, first_new_inst: usize) {
    for block in body.blocks.keys() {
        for index in 1..body[block].insts.len() {
            let (first, second) = (body[block].insts[index - 1], body[block].insts[index]);
            let is_result = matches!(body[first].op, Op::Store(access) if access.is_plain())
                && body[first].args[0] == handle
                && body.values[body[first].args[1]].def == ValueDef::Param(body.entry());
            let is_spill =
                second.index() >= first_new_inst && matches!(body[second].op, Op::Store(_));
            if is_result && is_spill {
                body[block].insts.swap(index - 1, index);
            }
        }
    }
}

/// Stores each value at its offset as soon as it exists in its block. Each block is rebuilt once.
fn store_at_definitions(body: &mut Body, handle: Value, mut stores: Vec<(Block, Value, i64)>) {
    stores.sort_unstable();
    stores.dedup();
    for stores in stores.chunk_by(|a, b| a.0 == b.0) {
        let home = stores[0].0;
        let insts = std::mem::take(&mut body[home].insts);
        let positions: FxHashMap<Inst, usize> = insts.iter().copied().zip(0..).collect();
        // A parameter, or the result of a call that ends another block, exists from the start.
        let first = usize::from(matches!(body[insts[0]].op, Op::LandingPad(_)));
        let mut before = vec![Vec::new(); insts.len()];
        for &(_, value, offset) in stores {
            let position = match body.values[value].def {
                ValueDef::Result(inst) if let Some(position) = positions.get(&inst) => position + 1,
                _ => first,
            };
            before[position].push((value, offset));
        }
        let mut out = Emitter::with_capacity(body, insts.len() + stores.len());
        for (inst, stores) in insts.into_iter().zip(before) {
            out.loc = out.body[inst].loc;
            for (value, offset) in stores {
                out.store(value, handle, offset);
            }
            out.keep(inst);
        }
        body[home].insts = out.finish();
    }
}

/// The code at the start of each block that reloads or recomputes values.
struct Reloads<'a> {
    whole: &'a Body,
    handle: Value,
    offsets: FxHashMap<Value, i64>,
    loaded: FxHashMap<(Block, Value), Value>,
    code: SecondaryMap<Block, Vec<Inst>>,
}

impl Reloads<'_> {
    fn get(&mut self, body: &mut Body, start: Block, value: Value) -> Value {
        if let Some(&loaded) = self.loaded.get(&(start, value)) {
            return loaded;
        }
        let value = body.resolve(value);
        let (ty, loc) = (body.ty(value), body[body[start].insts[0]].loc);
        let (loaded, code) = match (self.offsets.get(&value), body.values[value].def) {
            (Some(&offset), _) => {
                let mut out = Emitter::new(body, loc);
                (out.load(ty, self.handle, offset), out.finish())
            }
            (None, ValueDef::Result(inst))
                if value != self.handle && !is_known_everywhere(body, value) =>
            {
                let data = self.whole[inst].clone();
                let args: Vec<Value> =
                    data.args.iter().map(|&operand| self.get(body, start, operand)).collect();
                let mut out = Emitter::new(body, data.loc);
                (out.value(data.op, &args, ty), out.finish())
            }
            _ => return value,
        };
        self.code[start].extend(code);
        self.loaded.insert((start, value), loaded);
        loaded
    }
}
