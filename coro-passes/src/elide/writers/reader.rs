//! Turns one function's instructions into rules.

use coro_ir::{Body, Const, Inst, Intrinsic, Module, Op, SecondaryMap, Symbol, Type, Value};

use super::{Key, MAX_COPIED, Object, Rule, Target, Writers};
use crate::analysis::library::{self, HeapRole};
use crate::analysis::operands::{is_lifetime_marker, known_callee, pointer_use, touched_bytes};
use crate::analysis::span::Span;

pub(super) fn read(writers: &mut Writers, module: &Module, symbol: Symbol, body: &Body) {
    let mut reader = Reader { writers, module, symbol, body, constants: SecondaryMap::new() };
    body.live_insts().for_each(|inst| reader.visit(inst));
}

struct Reader<'a> {
    writers: &'a mut Writers,
    module: &'a Module,
    symbol: Symbol,
    body: &'a Body,
    constants: SecondaryMap<Value, bool>,
}

impl Reader<'_> {
    fn key(&mut self, value: Value) -> Key {
        let key = Key::Value(self.symbol, value);
        let (object, offset) = match self.body.as_const(value) {
            Some(Const::Slot(slot, offset)) => (Object::Slot(self.symbol, slot), offset),
            Some(Const::Symbol(symbol, offset)) if self.module.global(symbol).is_some() => {
                (Object::Global(symbol), offset)
            }
            Some(Const::Bits(1..)) => (Object::World, 0),
            _ => return key,
        };
        if !std::mem::replace(&mut self.constants[value], true) {
            self.writers.add_to(
                key,
                Target { object, offset: Some(offset), floor: None, was_loaded: false },
            );
        }
        key
    }

    fn rule(&mut self, pointer: Value, rule: Rule) {
        if self.body.ty(pointer) == Type::Ptr {
            let key = self.key(pointer);
            self.writers.rule(key, rule);
        }
    }

    fn flow(&mut self, from: Value, to: Key, by: Option<i64>) {
        if self.body.ty(from) == Type::Ptr {
            let to = self.writers.node(to);
            self.rule(from, Rule::Flows { to, by, loads: false });
        }
    }

    fn give(&mut self, inst: Inst, object: Object) {
        for &result in
            self.body[inst].results.iter().filter(|&&result| self.body.ty(result) == Type::Ptr)
        {
            self.writers.add_to(
                Key::Value(self.symbol, result),
                Target { object, offset: Some(0), floor: None, was_loaded: false },
            );
        }
    }

    fn access(&mut self, address: Value, offset: i32, value: Value, is_store: bool) {
        let bytes = Span::at(offset.into()).bytes(self.body.ty(value).bytes());
        if is_store {
            self.rule(address, Rule::Write(bytes));
        }
        if self.body.ty(value) != Type::Ptr {
            return self.rule(
                address,
                Rule::Raw {
                    bytes,
                    reads: !is_store,
                    writes: is_store && self.body.as_const(value).is_none(),
                },
            );
        }
        let (key, at) = (self.key(value), Some(offset.into()));
        let node = self.writers.node(key);
        self.rule(
            address,
            if is_store { Rule::Store { from: node, at } } else { Rule::Load { to: node, at } },
        );
    }

    fn visit(&mut self, inst: Inst) {
        let (body, data, symbol) = (self.body, &self.body[inst], self.symbol);
        for (&value, &param) in
            data.edges.iter().flat_map(|edge| edge.args.iter().zip(&body[edge.block].params))
        {
            self.flow(value, Key::Value(symbol, param), Some(0));
        }
        let result = || Key::Value(symbol, data.results[0]);
        match data.op {
            Op::Load(access) if !access.volatile => {
                self.access(data.args[0], access.offset, data.results[0], false)
            }
            Op::Store(access) if !access.volatile => {
                self.access(data.args[1], access.offset, data.args[0], true)
            }
            Op::AtomicRmw(..) | Op::CmpXchg(_) => {
                self.access(data.args[0], 0, data.args[data.args.len() - 1], true);
                self.access(data.args[0], 0, data.results[0], false);
            }
            Op::PtrAdd if body.as_bits(data.args[0]).is_none() => self.flow(
                data.args[0],
                result(),
                body.as_bits(data.args[1]).map(|bits| bits as i64),
            ),
            Op::Select | Op::Annotate(..) | Op::Intrinsic(Intrinsic::Freeze) => {
                data.args.iter().for_each(|&value| self.flow(value, result(), Some(0)))
            }
            Op::Return => data.args.iter().enumerate().for_each(|(position, &value)| {
                self.flow(value, Key::Result(symbol, position), Some(0))
            }),
            Op::Intrinsic(Intrinsic::CoroBegin) => self.give(inst, Object::Frame(symbol)),
            Op::Intrinsic(Intrinsic::CoroResume | Intrinsic::CoroDestroy) | Op::Suspend { .. } => {
                self.rule(data.args[data.args.len() - 1], Rule::Resume)
            }
            Op::Intrinsic(
                Intrinsic::CoroId | Intrinsic::CoroFree | Intrinsic::CoroDead | Intrinsic::CoroNoop,
            )
            | Op::ICmp(_) => {}
            Op::Intrinsic(Intrinsic::Memcpy | Intrinsic::Memmove) => self.copy(inst),
            Op::Call(_)
                if let Some(role) = body
                    .direct_callee(inst)
                    .and_then(|callee| library::heap_role(self.module, callee)) =>
            {
                if role != HeapRole::Releases {
                    self.give(inst, Object::Heap(symbol, inst));
                }
            }
            Op::Call(_) | Op::TailCall
                if let Some(callee) = known_callee(self.module, body, inst) =>
            {
                let params = self
                    .module
                    .body(callee)
                    .map_or(&[][..], |callee| &callee[callee.entry()].params);
                data.args[1..].iter().zip(params).for_each(|(&value, &param)| {
                    self.flow(value, Key::Value(callee, param), Some(0))
                });
                for (position, &value) in data
                    .results
                    .iter()
                    .enumerate()
                    .filter(|(_, value)| body.ty(**value) == Type::Ptr)
                {
                    let to = self.writers.node(Key::Value(symbol, value));
                    self.writers.rule(
                        Key::Result(callee, position),
                        Rule::Flows { to, by: Some(0), loads: false },
                    );
                }
            }
            _ if is_lifetime_marker(data) => {}
            _ => self.opaque(inst),
        }
    }

    fn copy(&mut self, inst: Inst) {
        let [to, from, size] = self.body[inst].args[..] else { return };
        let size = self.body.as_bits(size);
        self.rule(to, Rule::Write(size.map_or(Span::ANY, |size| Span::at(0).bytes(size as u64))));
        let words: Vec<Option<i64>> = match size.filter(|&size| size <= MAX_COPIED && size % 8 == 0)
        {
            Some(size) => (0..size as i64).step_by(8).map(Some).collect(),
            None => vec![None],
        };
        for at in words {
            let node = self.writers.node(Key::Copied(self.symbol, inst, at.unwrap_or(0)));
            self.rule(from, Rule::Load { to: node, at });
            self.rule(to, Rule::Store { from: node, at });
        }
    }

    fn opaque(&mut self, inst: Inst) {
        let (body, data) = (self.body, &self.body[inst]);
        for (position, &value) in
            data.args.iter().enumerate().filter(|(_, value)| body.ty(**value) == Type::Ptr)
        {
            let usage = pointer_use(self.module, body, inst, position);
            let bytes = touched_bytes(self.module, body, inst, position);
            if usage.captures || usage.forwards {
                self.rule(value, Rule::Escape);
            } else if usage.reads || usage.writes {
                let is_opaque = !data.is(Intrinsic::Memset);
                self.rule(
                    value,
                    Rule::Raw { bytes, reads: is_opaque, writes: is_opaque && usage.writes },
                );
            }
            if usage.writes {
                self.rule(value, Rule::Write(bytes));
            }
        }
        self.give(inst, Object::World);
    }
}
