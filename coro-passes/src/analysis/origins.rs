//! Tells which coroutine a handle belongs to, where it comes straight from the call that made the coroutine.
//!
//! A call may return any handle, such as one from a queue. So its result counts only if the callee is a *maker*: a
//! coroutine that gives its caller no pointer but its own handle, either as a result or in its `sret` memory.

use coro_ir::{
    Abi, Body, Inst, Intrinsic, Module, Op, SecondaryMap, Signature, Slot, Symbol, Type, Value,
    ValueDef,
};
use rustc_hash::FxHashMap;

use super::operands::is_lifetime_marker;

pub(crate) struct Makers(SecondaryMap<Symbol, bool>);

impl Makers {
    pub fn new(module: &Module) -> Self {
        let mut makers = SecondaryMap::new();
        for (symbol, body) in module.bodies() {
            makers[symbol] = !module[symbol].is_replaceable()
                && module.function(symbol).is_some_and(|function| {
                    function.is_coroutine && gives_only_itself(&function.signature, body)
                });
        }
        Self(makers)
    }

    fn called_by(&self, body: &Body, inst: Inst) -> Option<Symbol> {
        body.direct_callee(inst).filter(|&callee| self.0[callee])
    }
}

fn result_position(signature: &Signature) -> Option<usize> {
    signature.params.iter().position(|param| param.abi == Abi::StructReturn)
}

fn gives_only_itself(signature: &Signature, body: &Body) -> bool {
    let result_memory = result_position(signature).map(|at| body[body.entry()].params[at]);
    let is_itself_or_number = |value: Value| {
        body.as_bits(value).is_some()
            || body.defining_inst(value).is_some_and(|data| data.is(Intrinsic::CoroBegin))
    };
    body.live_insts().map(|inst| &body[inst]).all(|data| match data.op {
        Op::Return => {
            data.args.iter().all(|&it| body.ty(it) != Type::Ptr || is_itself_or_number(it))
        }
        Op::Store(_) if Some(data.args[1]) == result_memory => is_itself_or_number(data.args[0]),
        Op::Load(_) => true,
        _ => !data.uses().any(|value| Some(value) == result_memory),
    })
}

pub(crate) struct Origins<'a> {
    body: &'a Body,
    makers: &'a Makers,
    /// For each slot that may be written, the one maker whose handles it holds, or none if it may hold others.
    in_slot: FxHashMap<Slot, Option<Symbol>>,
}

impl<'a> Origins<'a> {
    pub fn new(body: &'a Body, makers: &'a Makers) -> Self {
        let mut in_slot = FxHashMap::default();
        for inst in body.live_insts() {
            let data = &body[inst];
            let keeps_contents = match data.op {
                Op::Load(_) => true,
                Op::Store(_) => body.as_bits(data.args[0]).is_some(),
                _ => is_lifetime_marker(data),
            };
            if keeps_contents {
                continue;
            }
            let result_operand = match &data.op {
                Op::Call(call) => result_position(&call.signature).map(|at| at + 1),
                _ => None,
            };
            for (position, value) in data.uses().enumerate() {
                let Some((slot, _)) = body.as_slot(value) else { continue };
                let maker =
                    makers.called_by(body, inst).filter(|_| Some(position) == result_operand);
                let known = in_slot.entry(slot).or_insert(maker);
                *known = known.filter(|_| *known == maker);
            }
        }
        Self { body, makers, in_slot }
    }

    pub fn coroutine_of(&self, handle: Value) -> Option<Symbol> {
        let body = self.body;
        let ValueDef::Result(inst) = body.values[handle].def else { return None };
        match body[inst].op {
            Op::Call(_) => self.makers.called_by(body, inst),
            Op::Load(_) => *self.in_slot.get(&body.as_slot(body[inst].args[0])?.0)?,
            _ => None,
        }
    }
}
