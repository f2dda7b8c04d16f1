//! Which bytes of each slot can be written through a pointer that was loaded from memory, anywhere in the module.
//!
//! A `when_all` publishes the address of its latch, which lies next to the handles that it owns. This shows that
//! whoever finds that address writes only the latch. It is an inclusion-based points-to analysis by eight-byte
//! words, ignoring order and calling context, and it runs only if a proof has lost track of an owner.

use coro_ir::{Body, Const, Inst, Intrinsic, Module, Op, SecondaryMap, Slot, Symbol, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sites::References;
use crate::analysis::library::{self, HeapRole};
use crate::analysis::operands::{is_lifetime_marker, known_callee, pointer_use};
use crate::analysis::span::Span;

/// Bounds that keep the work linear. A pointer with more targets may point to anything that has escaped.
const MAX_TARGETS: usize = 48;
const MAX_OFFSETS: usize = 6;
const MAX_COPIED: u128 = 128;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Object {
    /// Any object that has escaped.
    World,
    Slot(Symbol, Slot),
    Global(Symbol),
    Heap(Symbol, Inst),
    Frame(Symbol),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Target {
    object: Object,
    offset: Option<i64>,
    /// With an unknown offset, the least that it can be: a pointer that steps through an array only goes up.
    floor: Option<i64>,
    was_loaded: bool,
}

const WORLD: Target = Target { object: Object::World, offset: None, floor: None, was_loaded: true };

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Value(Symbol, Value),
    Result(Symbol, usize),
    Word(Object, i64),
    /// What may be stored to any word of the object, and what any of its words may hold.
    IntoAny(Object),
    OutOfAny(Object),
    /// What any word from this offset on may hold.
    OutOfTail(Object, i64),
    Copied(Symbol, Inst, i64),
    Escaped,
}

/// What follows for each target of a pointer. An offset of none is unknown.
#[derive(Clone, Copy)]
enum Rule {
    Flows {
        to: usize,
        by: Option<i64>,
        loads: bool,
    },
    Load {
        to: usize,
        at: Option<i64>,
    },
    Store {
        from: usize,
        at: Option<i64>,
    },
    /// The bytes are used as something other than a pointer.
    Raw {
        bytes: Span,
        reads: bool,
        writes: bool,
    },
    Write(Span),
    Escape,
    Resume,
}

#[derive(Default)]
struct Node {
    targets: Vec<Target>,
    rules: Vec<Rule>,
}

#[derive(Default)]
pub(super) struct Writers {
    index: FxHashMap<Key, usize>,
    nodes: Vec<Node>,
    links: FxHashSet<(usize, usize)>,
    pending: Vec<(Rule, Target)>,
    /// The keys of each object's words and tails.
    parts: FxHashMap<Object, Vec<Key>>,
    escaped: FxHashSet<Object>,
    written: FxHashMap<Object, Span>,
}

impl Writers {
    pub fn new(all: &super::facts::AllFacts, references: &References) -> Self {
        let module = all.module;
        let mut this = Self::default();
        this.rule(Key::Escaped, Rule::Escape);
        this.escape(Object::World);
        for (symbol, data) in module.symbols() {
            let is_open = data.linkage != coro_ir::Linkage::Internal || !data.is_defined();
            if let Some(global) = module.global(symbol) {
                let relocations =
                    global.initializer.iter().flat_map(|initializer| &initializer.relocations);
                let targets = relocations
                    .flat_map(|relocation| [symbol, relocation.symbol])
                    .chain(is_open.then_some(symbol));
                targets.for_each(|symbol| this.escape(Object::Global(symbol)));
            }
            let Some(body) = module.body(symbol) else { continue };
            let is_open =
                is_open || references.is_address_taken[symbol] || references.has_odd_calls[symbol];
            if is_open {
                body[body.entry()]
                    .params
                    .iter()
                    .for_each(|&param| this.add_to(Key::Value(symbol, param), WORLD));
                let results =
                    module.function(symbol).map_or(0, |function| function.signature.results.len());
                (0..results)
                    .for_each(|position| this.rule(Key::Result(symbol, position), Rule::Escape));
            }
            let facts = all.of(symbol);
            if let Some(promise) = facts.shape.promise(body).filter(|_| facts.names_promise_slot())
            {
                [Object::Slot(symbol, promise), Object::Frame(symbol)]
                    .into_iter()
                    .for_each(|object| this.escape(object));
            }
            let mut reader =
                Reader { writers: &mut this, module, symbol, body, constants: SecondaryMap::new() };
            body.live_insts().for_each(|inst| reader.visit(inst));
        }
        while let Some((rule, target)) = this.pending.pop() {
            this.apply(rule, target);
        }
        this
    }

    /// None if no byte can be.
    pub fn written(&self, function: Symbol, slot: Slot) -> Option<Span> {
        let object = Object::Slot(function, slot);
        if self.escaped.contains(&object) {
            Some(Span::ANY)
        } else {
            self.written.get(&object).copied()
        }
    }

    fn node(&mut self, key: Key) -> usize {
        if let Some(&node) = self.index.get(&key) {
            return node;
        }
        let node = self.nodes.len();
        self.index.insert(key, node);
        self.nodes.push(Node::default());
        match key {
            Key::Word(object, _) => {
                let (from, to) =
                    (self.node(Key::IntoAny(object)), self.node(Key::OutOfAny(object)));
                self.link(from, node);
                self.link(node, to);
            }
            Key::OutOfTail(object, _) => {
                let from = self.node(Key::IntoAny(object));
                self.link(from, node);
            }
            Key::IntoAny(object) => {
                let to = self.node(Key::OutOfAny(object));
                self.link(node, to);
            }
            _ => {}
        }
        if let Key::Word(object, _) | Key::OutOfTail(object, _) = key {
            let parts = self.parts.entry(object).or_default();
            let in_tail = |&other: &Key| match (key, other) {
                (word @ Key::Word(_, offset), tail @ Key::OutOfTail(_, floor))
                | (tail @ Key::OutOfTail(_, floor), word @ Key::Word(_, offset)) => {
                    (offset + 8 > floor).then_some((word, tail))
                }
                _ => None,
            };
            let pairs: Vec<_> = parts.iter().filter_map(in_tail).collect();
            parts.push(key);
            pairs
                .into_iter()
                .for_each(|(word, tail)| self.link(self.index[&word], self.index[&tail]));
        }
        node
    }

    fn rule(&mut self, key: Key, rule: Rule) {
        let node = self.node(key);
        self.attach(node, rule);
    }

    fn attach(&mut self, node: usize, rule: Rule) {
        self.nodes[node].rules.push(rule);
        self.pending.extend(self.nodes[node].targets.iter().map(|&target| (rule, target)));
    }

    /// Every link starts or ends in memory.
    fn link(&mut self, from: usize, to: usize) {
        if self.links.insert((from, to)) {
            self.attach(from, Rule::Flows { to, by: Some(0), loads: true });
        }
    }

    fn add_to(&mut self, key: Key, target: Target) {
        let node = self.node(key);
        self.add(node, target);
    }

    fn add(&mut self, node: usize, mut target: Target) {
        let targets = &self.nodes[node].targets;
        if targets.contains(&target) {
            return;
        }
        if targets.len() >= MAX_TARGETS || self.escaped.contains(&target.object) {
            self.escape(target.object);
            target = WORLD;
        } else if targets.iter().filter(|known| known.object == target.object).count()
            >= MAX_OFFSETS
        {
            let least = targets
                .iter()
                .filter(|known| known.object == target.object)
                .filter_map(|known| known.offset)
                .min();
            target.floor = target
                .floor
                .or(least.filter(|&least| target.offset.is_some_and(|offset| offset >= least)));
            target.offset = None;
        }
        let node = &mut self.nodes[node];
        if !node.targets.contains(&target) {
            node.targets.push(target);
            self.pending.extend(node.rules.iter().map(|&rule| (rule, target)));
        }
    }

    fn escape(&mut self, object: Object) {
        if self.escaped.insert(object) {
            self.rule(Key::OutOfAny(object), Rule::Escape);
            self.add_to(Key::IntoAny(object), WORLD);
        }
    }

    fn apply(&mut self, rule: Rule, target: Target) {
        let object = target.object;
        let floor = |by: Option<i64>| target.floor.filter(|_| by.is_some_and(|by| by >= 0));
        let moved = |by: Option<i64>| target.offset?.checked_add(by?);
        let word = |at: Option<i64>, any: Key| {
            moved(at)
                .filter(|offset| offset % 8 == 0)
                .map_or(any, |offset| Key::Word(object, offset))
        };
        let within =
            |bytes: Span| target.offset.map_or(Span::ANY, |offset| bytes.plus(Span::at(offset)));
        match rule {
            Rule::Flows { to, by, loads } => self.add(
                to,
                Target {
                    object,
                    offset: moved(by),
                    floor: floor(by),
                    was_loaded: target.was_loaded || loads,
                },
            ),
            Rule::Load { to, at } => {
                let from = self.node(word(
                    at,
                    floor(at).map_or(Key::OutOfAny(object), |floor| Key::OutOfTail(object, floor)),
                ));
                self.link(from, to);
            }
            Rule::Store { from, at } => {
                let to = self.node(word(at, Key::IntoAny(object)));
                self.link(from, to);
            }
            Rule::Raw { bytes, reads, writes } => {
                let Span { low, high } = within(bytes);
                let words: Vec<Option<i64>> = if high - low > MAX_COPIED as i64 {
                    vec![None]
                } else {
                    (low.div_euclid(8)..=high.div_euclid(8)).map(|word| Some(word * 8)).collect()
                };
                for offset in words {
                    if reads {
                        let (from, to) =
                            (
                                self.node(offset.map_or(Key::OutOfAny(object), |offset| {
                                    Key::Word(object, offset)
                                })),
                                self.node(Key::Escaped),
                            );
                        self.link(from, to);
                    }
                    if writes {
                        self.add_to(
                            offset.map_or(Key::IntoAny(object), |offset| Key::Word(object, offset)),
                            WORLD,
                        );
                    }
                }
            }
            Rule::Write(bytes) if target.was_loaded => {
                self.written
                    .entry(object)
                    .and_modify(|known| *known = known.hull(within(bytes)))
                    .or_insert(within(bytes));
            }
            Rule::Resume if matches!(object, Object::Frame(_)) => {}
            Rule::Escape | Rule::Resume => self.escape(object),
            Rule::Write(_) => {}
        }
    }
}

/// Turns one function's instructions into rules.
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
        let size = match data.op {
            Op::Intrinsic(Intrinsic::Memset) => body.as_bits(data.args[2]).map(|size| size as u64),
            _ => body
                .direct_callee(inst)
                .and_then(|callee| library::pointee_size(self.module, callee)),
        };
        let bytes = size.map_or(Span::ANY, |size| Span::at(0).bytes(size));
        for (position, &value) in
            data.args.iter().enumerate().filter(|(_, value)| body.ty(**value) == Type::Ptr)
        {
            let usage = pointer_use(self.module, body, inst, position);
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
