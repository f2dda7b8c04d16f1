//! Solves one function's inclusion constraints with a worklist.
//!
//! A *variable* is a set of targets, each a node and a range of offsets in it. A *rule* hangs on a variable and is
//! applied once to each of its targets. Memory is made of variables too: a node has one for each range of bytes that
//! is stored to and one for each that is loaded from, and the first flows into the second where they overlap.
//!
//! Sets and flags only grow, so the order of the work does not decide whether the result is sound.

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::bytes::Bytes;
use crate::analysis::span::Span;

/// A variable with more offsets in one node is widened to a half-open range, so that a loop which steps a pointer
/// reaches a fixed point.
const MAX_OFFSETS: usize = 4;
/// A load that reads from more places lets one placeholder stand for the rest.
const MAX_PLACEHOLDERS: usize = 8;
/// Where widened ranges end. No object is this large.
const FAR: i64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::elide) struct Node(u32);
entity_impl!(Node);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variable(u32);
entity_impl!(Variable);

impl Node {
    /// Globals, and every object that has escaped.
    pub(super) const WORLD: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    World,
    /// A placeholder for whatever this parameter points to.
    Param(usize),
    /// A placeholder for whatever a caller may have stored where the function loads.
    Loaded,
    /// A slot or heap memory that the function or a callee makes.
    Data,
    /// A frame that the function or a callee makes. `transfers` says that resuming it may resume another.
    Frame {
        transfers: bool,
    },
}

impl Kind {
    pub fn is_placeholder(self) -> bool {
        matches!(self, Self::Param(_) | Self::Loaded)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Target {
    pub node: Node,
    pub offset: Span,
}

impl Target {
    pub const WORLD: Self = Self { node: Node::WORLD, offset: Span::ANY };

    pub fn start_of(node: Node) -> Self {
        Self { node, offset: Span::at(0) }
    }
}

/// Offsets and bytes count from the target that the rule is applied to.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    Copy {
        to: Variable,
        offset: Span,
    },
    Load {
        to: Variable,
        bytes: Span,
    },
    Store {
        from: Variable,
        bytes: Span,
    },
    /// Any pointer in these bytes escapes, because they are read as a number or by unknown code.
    Leak(Span),
    /// These bytes may come to hold a pointer to anything that has escaped.
    Clobber(Span),
    /// The address at this offset is resumed or destroyed.
    Resume(Span),
    Escape,
    /// The function's caller can reach the target.
    Reveal,
}

/// Bytes of a node that some instruction loads a pointer from.
pub(super) struct Read {
    pub bytes: Span,
    contents: Variable,
    /// The destination of the first load that read here.
    reader: Variable,
    pub placeholder: Option<Node>,
}

pub(super) struct NodeData {
    pub kind: Kind,
    pub is_escaped: bool,
    /// The function's caller can reach it through a parameter, a result or the function's own frame.
    pub is_visible: bool,
    pub stores: Vec<(Span, Variable)>,
    pub reads: Vec<Read>,
    pub leaked: Bytes,
    pub clobbered: Bytes,
    /// Of a placeholder, the offsets that are used as handles.
    pub resumed: Bytes,
}

#[derive(Default)]
struct VariableData {
    targets: Vec<Target>,
    rules: Vec<Rule>,
}

#[derive(Default)]
pub(super) struct Solver {
    pub nodes: PrimaryMap<Node, NodeData>,
    variables: PrimaryMap<Variable, VariableData>,
    offsets: FxHashMap<(Variable, Node), SmallVec<[Span; 1]>>,
    stores: FxHashMap<(Node, Span), Variable>,
    reads: FxHashMap<(Node, Span), Variable>,
    copies: FxHashSet<(Variable, Variable)>,
    /// The placeholders that each load has made.
    placeholders: FxHashMap<Variable, SmallVec<[Node; 1]>>,
    /// The node that each placeholder was first loaded from.
    sources: FxHashMap<Node, Node>,
    worklist: Vec<(Rule, Target)>,
    pub steps: usize,
}

impl Solver {
    pub fn new() -> Self {
        let mut solver = Self::default();
        let world = solver.node(Kind::World);
        solver.nodes[world].is_escaped = true;
        solver
    }

    pub fn node(&mut self, kind: Kind) -> Node {
        self.nodes.push(NodeData {
            kind,
            is_escaped: false,
            is_visible: kind.is_placeholder(),
            stores: Vec::new(),
            reads: Vec::new(),
            leaked: Bytes::default(),
            clobbered: Bytes::default(),
            resumed: Bytes::default(),
        })
    }

    pub fn variable(&mut self) -> Variable {
        self.variables.push(VariableData::default())
    }

    pub fn variable_for(&mut self, target: Target) -> Variable {
        let variable = self.variable();
        self.add(variable, target);
        variable
    }

    pub fn targets(&self, variable: Variable) -> &[Target] {
        &self.variables[variable].targets
    }

    pub fn rule(&mut self, variable: Variable, rule: Rule) {
        let data = &mut self.variables[variable];
        data.rules.push(rule);
        self.worklist.extend(data.targets.iter().map(|&target| (rule, target)));
        self.steps += 1 + data.targets.len();
    }

    /// Returns whether it reached the fixed point within this many steps.
    pub fn solve(&mut self, max_steps: usize) -> bool {
        while self.steps <= max_steps {
            let Some((rule, target)) = self.worklist.pop() else { return true };
            self.apply(rule, target);
        }
        false
    }

    pub fn add(&mut self, variable: Variable, target: Target) {
        let mut target = if self.nodes[target.node].is_escaped { Target::WORLD } else { target };
        let Span { low, high } = target.offset;
        // A pointer that is so far from its object may come back by any amount.
        let is_lost = low.max(-high) > FAR / 2;
        target.offset = if is_lost {
            Span { low: -FAR, high: FAR }
        } else {
            Span { low: low.max(-FAR), high: high.min(FAR) }
        };
        let known = self.offsets.entry((variable, target.node)).or_default();
        if known.iter().any(|offset| offset.contains(target.offset)) {
            return;
        }
        if known.len() >= MAX_OFFSETS {
            let hull = known.iter().copied().fold(known[0], Span::hull);
            target.offset = Span {
                low: if target.offset.low < hull.low { -FAR } else { hull.low },
                high: if target.offset.high > hull.high { FAR } else { hull.high },
            };
        }
        known.push(target.offset);
        let data = &mut self.variables[variable];
        data.targets.push(target);
        self.worklist.extend(data.rules.iter().map(|&rule| (rule, target)));
        self.steps += 1 + data.rules.len();
    }

    fn copy(&mut self, from: Variable, to: Variable) {
        if self.copies.insert((from, to)) {
            self.rule(from, Rule::Copy { to, offset: Span::at(0) });
        }
    }

    fn apply(&mut self, rule: Rule, Target { node, offset }: Target) {
        let (kind, is_escaped) = (self.nodes[node].kind, self.nodes[node].is_escaped);
        match rule {
            Rule::Copy { to, offset: by } => self.add(to, Target { node, offset: offset.plus(by) }),
            Rule::Load { to, .. } if is_escaped => self.add(to, Target::WORLD),
            Rule::Store { from, .. } if is_escaped => self.rule(from, Rule::Escape),
            _ if is_escaped => {}
            Rule::Load { to, bytes } => {
                let contents = self.read(node, offset.plus(bytes), to);
                self.copy(contents, to);
            }
            Rule::Store { from, bytes } => {
                let contents = self.store(node, offset.plus(bytes));
                self.copy(from, contents);
            }
            Rule::Leak(bytes) => self.leak(node, offset.plus(bytes)),
            Rule::Clobber(bytes) => self.clobber(node, offset.plus(bytes)),
            Rule::Resume(by) => match (kind, offset.plus(by)) {
                // The call that made the frame already stands for all that its code will do.
                (Kind::Frame { .. }, at) if at == Span::at(0) => {}
                (Kind::Param(_) | Kind::Loaded, at) => _ = self.nodes[node].resumed.insert(at),
                // Any other header is one that the program wrote, and may name any function.
                _ => self.escape(node),
            },
            Rule::Escape => self.escape(node),
            Rule::Reveal => self.reveal(node),
        }
    }

    /// The variable for what is stored to these bytes.
    fn store(&mut self, node: Node, bytes: Span) -> Variable {
        if let Some(&contents) = self.stores.get(&(node, bytes)) {
            return contents;
        }
        let contents = self.variable();
        self.stores.insert((node, bytes), contents);
        self.nodes[node].stores.push((bytes, contents));
        for read in self.reads_of(node, bytes) {
            self.copy(contents, read);
        }
        if self.nodes[node].leaked.overlaps(bytes) {
            self.rule(contents, Rule::Escape);
        }
        if self.nodes[node].is_visible {
            self.rule(contents, Rule::Reveal);
        }
        contents
    }

    /// The variable for what a load of these bytes may give.
    fn read(&mut self, node: Node, bytes: Span, reader: Variable) -> Variable {
        if let Some(&contents) = self.reads.get(&(node, bytes)) {
            return contents;
        }
        let contents = self.variable();
        self.reads.insert((node, bytes), contents);
        self.nodes[node].reads.push(Read { bytes, contents, reader, placeholder: None });
        for stored in self.stores_to(node, bytes) {
            self.copy(stored, contents);
        }
        if self.nodes[node].clobbered.overlaps(bytes) {
            self.add(contents, Target::WORLD);
        }
        if self.nodes[node].is_visible {
            self.add_placeholder(node, self.nodes[node].reads.len() - 1);
        }
        contents
    }

    fn stores_to(&mut self, node: Node, bytes: Span) -> Vec<Variable> {
        let stores = &self.nodes[node].stores;
        self.steps += stores.len() / super::SCANS_PER_STEP;
        stores.iter().filter(|store| store.0.overlaps(bytes)).map(|store| store.1).collect()
    }

    fn reads_of(&mut self, node: Node, bytes: Span) -> Vec<Variable> {
        let reads = &self.nodes[node].reads;
        self.steps += reads.len() / super::SCANS_PER_STEP;
        reads.iter().filter(|read| read.bytes.overlaps(bytes)).map(|read| read.contents).collect()
    }

    /// A load that comes back to what it has loaded makes no new placeholder, so a walk down a list is finite.
    fn add_placeholder(&mut self, node: Node, index: usize) {
        let Read { contents, reader, .. } = self.nodes[node].reads[index];
        let own = self.placeholders.get(&reader).map_or(&[][..], |own| own);
        let path = std::iter::successors(Some(node), |node| self.sources.get(node).copied());
        let known = match own.len() {
            0 => None,
            MAX_PLACEHOLDERS.. => own.last().copied(),
            _ => path.take(MAX_PLACEHOLDERS).find(|earlier| own.contains(earlier)),
        };
        let placeholder = known.unwrap_or_else(|| {
            let placeholder = self.node(Kind::Loaded);
            self.placeholders.entry(reader).or_default().push(placeholder);
            self.sources.insert(placeholder, node);
            placeholder
        });
        self.nodes[node].reads[index].placeholder = Some(placeholder);
        self.add(contents, Target::start_of(placeholder));
    }

    fn leak(&mut self, node: Node, bytes: Span) {
        // A full set grows by more than it is given.
        let before = self.nodes[node].leaked.clone();
        if self.nodes[node].leaked.insert(bytes) {
            for range in grown(&before, &self.nodes[node].leaked) {
                for stored in self.stores_to(node, range) {
                    self.rule(stored, Rule::Escape);
                }
            }
        }
    }

    fn clobber(&mut self, node: Node, bytes: Span) {
        let before = self.nodes[node].clobbered.clone();
        if self.nodes[node].clobbered.insert(bytes) {
            for range in grown(&before, &self.nodes[node].clobbered) {
                for read in self.reads_of(node, range) {
                    self.add(read, Target::WORLD);
                }
            }
        }
    }

    pub fn escape(&mut self, node: Node) {
        if !self.nodes[node].is_escaped {
            self.leak(node, Span::ANY);
            self.clobber(node, Span::ANY);
            self.nodes[node].is_escaped = true;
        }
    }

    pub fn reveal(&mut self, node: Node) {
        if !std::mem::replace(&mut self.nodes[node].is_visible, true) {
            for stored in self.stores_to(node, Span::ANY) {
                self.rule(stored, Rule::Reveal);
            }
            for index in 0..self.nodes[node].reads.len() {
                self.add_placeholder(node, index);
            }
        }
    }
}

/// The ranges of `after` that `before` does not have.
fn grown(before: &Bytes, after: &Bytes) -> SmallVec<[Span; 2]> {
    after.ranges().filter(|&range| !before.ranges().any(|old| old == range)).collect()
}
