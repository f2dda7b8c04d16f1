//! Which bytes of each slot can be written through a pointer that was loaded from memory, anywhere in the module.
//!
//! A `when_all` publishes the address of its latch, which lies next to the handles that it owns. This shows that
//! whoever finds that address writes only the latch. It is an inclusion-based points-to analysis by eight-byte
//! words, ignoring order and calling context, and it runs only if a proof has lost track of an owner.

mod reader;

use coro_ir::{Definition, Inst, Slot, Symbol, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sites::References;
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
            let is_open = data.is_seen_outside() || !data.is_defined();
            if let Definition::Alias(target) = data.definition {
                this.escape(Object::Global(target));
            }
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
            reader::read(&mut this, module, symbol, body);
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
            // Any other header is one that the program wrote, and may name any function.
            Rule::Resume if matches!(object, Object::Frame(_)) && target.offset == Some(0) => {}
            Rule::Escape | Rule::Resume => self.escape(object),
            Rule::Write(_) => {}
        }
    }
}
