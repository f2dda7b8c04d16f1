//! Builds one function's points-to graph, ignoring the order of its instructions.
//!
//! A call to a coroutine stands for all that its body will ever do, so a resume adds nothing.

use coro_ir::{
    Abi, Body, CallHints, Const, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, Symbol, Type,
    Value,
};
use rustc_hash::FxHashMap;

use super::graph::{Graph, Pointer, WORLD};
use crate::analysis::library::{self, HeapRole};
use crate::analysis::operands::{
    has_hint, is_lifetime_marker, known_callee, pointer_use, touched_size,
};
use crate::elide::facts::Facts;
use crate::elide::sites::SiteId;

const MAX_COPIED: u128 = 256;

/// What a function does to the graph of its caller.
#[derive(Clone)]
pub(super) struct Summary {
    pub graph: Graph,
    pub params: Vec<Pointer>,
    pub results: Vec<Pointer>,
    /// The frames that a call makes: the coroutine's own, or those of the sites that a factory offers.
    pub frames: Vec<(Option<SiteId>, Pointer)>,
}

pub(super) struct Flow {
    pub graph: Graph,
    pub values: SecondaryMap<Value, Option<Pointer>>,
    pub slots: SecondaryMap<Slot, Option<Pointer>>,
    pub params: Vec<Pointer>,
    pub results: Vec<Pointer>,
    pub own_frame: Pointer,
    /// The frame that each call makes, by the site in the callee.
    pub frames: FxHashMap<(Inst, Option<SiteId>), Pointer>,
}

struct Builder<'a> {
    module: &'a Module,
    body: &'a Body,
    has_alloc_guard: bool,
    summaries: &'a SecondaryMap<Symbol, Option<Summary>>,
    flow: Flow,
}

pub(super) fn build(
    module: &Module,
    facts: &Facts,
    summaries: &SecondaryMap<Symbol, Option<Summary>>,
) -> Flow {
    let (body, mut graph) = (facts.body, Graph::new());
    let own_frame = graph.add_frame();
    let (values, slots, params, frames) = Default::default();
    let results = module
        .function(facts.symbol)
        .iter()
        .flat_map(|function| &function.signature.results)
        .map(|_| graph.add())
        .collect();
    let mut builder = Builder {
        module,
        body,
        has_alloc_guard: facts.is_coroutine && facts.has_alloc_guard(),
        summaries,
        flow: Flow { graph, values, slots, params, results, own_frame, frames },
    };
    builder.flow.params =
        body[body.entry()].params.iter().map(|&param| builder.pointer(param)).collect();
    if let Some(promise) = facts.shape.promise(body) {
        builder.flow.slots[promise] =
            Some(own_frame.plus(coro_ir::header::promise_offset(body[promise].align) as i64));
    }
    facts
        .cfg
        .order()
        .iter()
        .flat_map(|&block| &body[block].insts)
        .for_each(|&inst| builder.visit(inst));
    builder.flow
}

impl Builder<'_> {
    fn slot(&mut self, slot: Slot) -> Pointer {
        *self.flow.slots[slot].get_or_insert_with(|| self.flow.graph.add_data())
    }

    fn pointer(&mut self, value: Value) -> Pointer {
        match self.body.as_const(value) {
            Some(Const::Slot(slot, offset)) => self.slot(slot).plus(offset),
            Some(Const::Symbol(symbol, _)) if !library::is_inert(self.module, symbol) => WORLD,
            Some(Const::Bits(bits)) if bits != 0 && self.body.ty(value) == Type::Ptr => WORLD,
            Some(_) => self.flow.graph.add(),
            None => *self.flow.values[value].get_or_insert_with(|| self.flow.graph.add()),
        }
    }

    fn assign(&mut self, value: Value, pointer: Pointer) {
        if self.body.ty(value) == Type::Ptr {
            let own = self.pointer(value);
            self.flow.graph.unify(own, pointer);
        }
    }

    fn access(&mut self, address: Value, offset: i32, value: Value) {
        let (address, ty) = (self.pointer(address).plus(offset.into()), self.body.ty(value));
        if ty == Type::Ptr {
            let target = self.flow.graph.target(address);
            self.assign(value, target);
        } else if self.body.as_const(value).is_none() {
            self.flow.graph.blur(address, Some(ty.bytes()));
        }
    }

    fn visit(&mut self, inst: Inst) {
        let (body, data) = (self.body, &self.body[inst]);
        for (&value, &param) in
            data.edges.iter().flat_map(|edge| edge.args.iter().zip(&body[edge.block].params))
        {
            self.copy_value(param, value);
        }
        match data.op {
            Op::Load(access) if !access.volatile => {
                self.access(data.args[0], access.offset, data.results[0])
            }
            Op::Store(access) if !access.volatile => {
                self.access(data.args[1], access.offset, data.args[0])
            }
            Op::Intrinsic(Intrinsic::CoroFree) => self.assign(data.results[0], WORLD),
            Op::AtomicRmw(..) | Op::CmpXchg(_) => data.args[1..]
                .iter()
                .chain(&data.results[..1])
                .for_each(|&value| self.access(data.args[0], 0, value)),
            Op::PtrAdd => {
                let base = if body.as_bits(data.args[0]).is_some() {
                    WORLD
                } else {
                    self.pointer(data.args[0])
                };
                let bytes = body.as_bits(data.args[1]);
                if bytes.is_none() {
                    self.flow.graph.collapse(base);
                }
                self.assign(data.results[0], base.plus(bytes.unwrap_or(0) as i64));
            }
            Op::Select => {
                data.args[1..].iter().for_each(|&arm| self.copy_value(data.results[0], arm))
            }
            Op::Annotate(..) | Op::Intrinsic(Intrinsic::Freeze | Intrinsic::CoroFrame) => {
                self.copy_value(data.results[0], data.args[0])
            }
            Op::Return => (0..data.args.len())
                .for_each(|position| self.assign(data.args[position], self.flow.results[position])),
            Op::Intrinsic(Intrinsic::CoroBegin) => {
                self.assign(data.results[0], self.flow.own_frame);
                // A program may count on such a frame being in the memory that it brought, and reach it through that.
                if !self.has_alloc_guard {
                    self.assign(data.args[1], self.flow.own_frame);
                }
            }
            Op::Intrinsic(Intrinsic::CoroResume | Intrinsic::CoroDestroy) | Op::Suspend { .. } => {
                let handle = self.pointer(data.args[data.args.len() - 1]);
                self.flow.graph.resume(handle);
            }
            Op::Intrinsic(
                Intrinsic::CoroId | Intrinsic::CoroDead | Intrinsic::CoroNoop | Intrinsic::Memset,
            )
            | Op::ICmp(_) => {}
            Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::Memmove) => {
                let (to, from) = (self.pointer(data.args[0]), self.pointer(data.args[1]));
                self.copy_bytes(to, from, body.as_bits(data.args[2]));
            }
            Op::Call(_) => self.call(inst),
            _ if is_lifetime_marker(data) => {}
            _ => self.opaque(inst),
        }
    }

    fn copy_value(&mut self, to: Value, from: Value) {
        if self.body.ty(to) == Type::Ptr {
            let from = self.pointer(from);
            self.assign(to, from);
        }
    }

    fn copy_bytes(&mut self, to: Pointer, from: Pointer, size: Option<u128>) {
        let graph = &mut self.flow.graph;
        let words = size.filter(|&size| size <= MAX_COPIED).unwrap_or_else(|| {
            [to, from].into_iter().for_each(|side| graph.collapse(side));
            8
        });
        for word in (0..words as i64).step_by(8) {
            if word + 8 > words as i64 {
                [to, from]
                    .into_iter()
                    .for_each(|side| graph.blur(side.plus(word), Some(words as u64 % 8)));
            } else {
                let (a, b) = (graph.target(to.plus(word)), graph.target(from.plus(word)));
                graph.unify(a, b);
            }
        }
    }

    fn opaque(&mut self, inst: Inst) {
        let (body, data) = (self.body, &self.body[inst]);

        for (position, &value) in
            data.args.iter().enumerate().filter(|(_, value)| body.ty(**value) == Type::Ptr)
        {
            let (usage, pointer) =
                (pointer_use(self.module, body, inst, position), self.pointer(value));
            if usage.captures || usage.forwards {
                self.flow.graph.unify(pointer, WORLD);
            } else if usage.reads || usage.writes {
                self.flow.graph.blur(pointer, touched_size(self.module, body, inst, position));
            }
        }
        data.results.iter().for_each(|&result| self.assign(result, WORLD));
    }

    fn call(&mut self, inst: Inst) {
        let (body, data) = (self.body, &self.body[inst]);
        match body.direct_callee(inst).and_then(|callee| library::heap_role(self.module, callee)) {
            Some(HeapRole::Releases) => return,
            Some(HeapRole::Allocates { .. }) => {
                let memory = self.flow.graph.add_data();
                return data.results.iter().for_each(|&result| self.assign(result, memory));
            }
            None => {}
        }
        let summary = known_callee(self.module, body, inst)
            .and_then(|callee| self.summaries[callee].as_ref());
        let (Some(summary), Op::Call(call)) =
            (summary.filter(|_| !has_hint(data, CallHints::IN_STORAGE)), &data.op)
        else {
            return self.opaque(inst);
        };
        let moved = self.flow.graph.include(&summary.graph);
        for ((&value, &formal), param) in
            data.args[1..].iter().zip(&summary.params).zip(&call.signature.params)
        {
            if let Abi::ByValue { size, .. } = param.abi {
                let from = self.pointer(value);
                self.copy_bytes(moved(formal), from, Some(size.into()));
            } else {
                self.assign(value, moved(formal));
            }
        }
        data.results
            .iter()
            .zip(&summary.results)
            .for_each(|(&value, &formal)| self.assign(value, moved(formal)));
        self.flow
            .frames
            .extend(summary.frames.iter().map(|&(site, frame)| ((inst, site), moved(frame))));
    }
}
