//! One function's solved points-to graph, and the questions that the proofs ask of it.

use coro_ir::{Inst, Module, SecondaryMap, Slot, Symbol, Value};
use cranelift_entity::{EntitySet, PrimaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::bytes::Bytes;
use super::constraints::{Constraints, Effect, Timing};
use super::solver::{Kind, Node, Solver, Variable};
use super::summary::Effects;
use crate::analysis::span::Span;
use crate::elide::facts::Facts;

pub(super) struct NodeFacts {
    pub kind: Kind,
    slot: Option<Slot>,
    pub is_visible: bool,
    /// It is a frame that the caller cannot point to, but that can be used after the call, and may end up in the caller.
    pub is_held_from_outside: bool,
    /// Unknown code that this function calls can reach it.
    pub is_escaped: bool,
    /// The nodes that it points to or *holds*. To hold a node is to be able to cause its use without a pointer to it, as
    /// a frame holds its arguments. Those of an escaped node are listed under the world.
    pub successors: Vec<Node>,
    /// How many of `successors` it points to. It only holds the rest.
    pointees: usize,
    pub now: Effects,
    pub later: Effects,
    /// What the function and its callees write through pointers to it, apart from the callee that made it.
    pub written: Bytes,
    /// What may be written while the function is at an instruction that does not write it.
    pub written_async: Bytes,
    /// Unknown code can reach it, or something that holds it, in some calling context.
    pub is_shared: bool,
}

/// What one instruction may write before the next one starts.
#[derive(Default)]
pub(in crate::elide) struct Writes {
    objects: FxHashMap<Node, Bytes>,
    /// Those of the objects that are slots of the function.
    slots: Vec<Slot>,
    /// It may also write objects that the function did not make.
    pub reaches_caller: bool,
}

impl Writes {
    pub fn to(&self, node: Node) -> Bytes {
        self.objects.get(&node).cloned().unwrap_or_default()
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + '_ {
        self.slots.iter().copied()
    }

    pub fn are_all_to_slots(&self) -> bool {
        !self.reaches_caller && self.slots.len() == self.objects.len()
    }
}

pub(in crate::elide) struct Graph {
    pub(super) nodes: PrimaryMap<Node, NodeFacts>,
    pub(super) made: FxHashMap<(Inst, Option<Node>), Node>,
    slots: SecondaryMap<Slot, Option<Node>>,
    own_frame: Option<Node>,
    writes: FxHashMap<Inst, Writes>,
    summarized: FxHashSet<Inst>,
    /// What each value points to. It is kept only for a function that makes frames.
    values: Vec<(Value, Node)>,
    /// Some call makes a frame that has escaped, or that has no node here because the callee has no summary.
    has_untracked_frames: bool,
    /// Some code here or in a callee resumes, by a call, a coroutine that may transfer to any other.
    calls_transfers: bool,
    /// Some child or exposed code resumes or destroys, by a call, a coroutine that this function did not make.
    child_may_run_others: bool,
}

impl Graph {
    /// `callee` gives the graph of a summarised call. None if it takes more than `max_steps`.
    pub(super) fn new<'g>(
        module: &Module,
        facts: &Facts,
        constraints: &Constraints,
        callee: impl Fn(Inst) -> Option<&'g Self>,
        makes_frames: impl Fn(Symbol) -> bool,
        max_steps: usize,
    ) -> Option<Self> {
        let solver = &constraints.solver;
        let count = |variable: Variable| solver.targets(variable).len();
        let effects = constraints.effects.iter().map(|(pointer, ..)| count(pointer.variable));
        let holds = constraints.holds.iter().map(|&(holder, held)| count(holder) * count(held));
        if effects.chain(holds).sum::<usize>() > max_steps {
            return None;
        }
        let mut graph = Self {
            nodes: solver.nodes.keys().map(|node| NodeFacts::new(solver, node)).collect(),
            made: constraints.made.clone(),
            slots: constraints.slots.clone(),
            own_frame: constraints.own_frame,
            writes: FxHashMap::default(),
            summarized: constraints.summarized.iter().copied().collect(),
            values: Vec::new(),
            has_untracked_frames: false,
            calls_transfers: false,
            child_may_run_others: false,
        };
        for (slot, node) in
            constraints.slots.iter().filter_map(|(slot, node)| Some((slot, (*node)?)))
        {
            graph.nodes[node].slot = Some(slot);
        }
        let mut callees = constraints.summarized.iter().filter_map(|&call| callee(call));
        graph.calls_transfers = callees.any(|callee| callee.calls_transfers);
        graph.child_may_run_others = graph.calls_transfers;
        graph.has_untracked_frames = facts.body.live_insts().any(|inst| match callee(inst) {
            Some(graph) => graph.hides_frames(),
            None => facts.body.direct_callee(inst).is_some_and(&makes_frames),
        });
        for (&(call, origin), &node) in &constraints.made {
            if let Some((callee, origin)) = callee(call).zip(origin) {
                graph.nodes[node].later.written = callee.nodes[origin].later.written.clone();
                graph.nodes[node].written_async = callee.nodes[origin].later.written.clone();
            }
        }
        for &(pointer, effect, timing) in &constraints.effects {
            for target in solver.targets(pointer.variable) {
                graph.add_effect(target.node, target.offset.plus(pointer.offset), effect, timing);
            }
        }
        let has_escaped_frame = graph.made_frames().any(|frame| graph.nodes[frame].is_escaped);
        graph.has_untracked_frames |= has_escaped_frame;
        graph.add_holds(module, facts, constraints);
        if graph.made_frames().next().is_some() {
            let reached = graph.closure(graph.visible().chain(graph.escaped()));
            for frame in graph.made_frames().filter(|_| !facts.is_coroutine).collect::<Vec<_>>() {
                let data = &mut graph.nodes[frame];
                data.is_held_from_outside =
                    reached.contains(frame) && !data.is_visible && !data.is_escaped;
            }
            if constraints
                .values
                .values()
                .flatten()
                .map(|pointer| count(pointer.variable))
                .sum::<usize>()
                > max_steps
            {
                return None;
            }
            for (value, pointer) in constraints.values.iter() {
                let targets = pointer.iter().flat_map(|pointer| solver.targets(pointer.variable));
                graph.values.extend(targets.map(|target| (value, target.node)));
            }
        }
        Some(graph)
    }

    fn add_effect(&mut self, node: Node, offset: Span, effect: Effect, timing: Timing) {
        let data = &mut self.nodes[node];
        if data.is_escaped && !data.kind.is_placeholder() {
            return;
        }
        // To a caller, what may happen later may happen at any time, and so during the call too.
        let effects = if timing.is_later { &mut data.later } else { &mut data.now };
        match effect {
            Effect::Write(bytes) => _ = effects.written.insert(offset.plus(bytes)),
            Effect::Resume => effects.is_resumed = true,
            Effect::Destroy => effects.is_destroyed = true,
        }
        let Effect::Write(bytes) = effect else {
            let may_transfer =
                matches!((effect, data.kind), (Effect::Resume, Kind::Frame { transfers: true }));
            let is_foreign = data.kind.is_placeholder() || Some(node) == self.own_frame;
            self.calls_transfers |= may_transfer;
            self.child_may_run_others |= timing.is_async && (may_transfer || is_foreign);
            return;
        };
        let bytes = offset.plus(bytes);
        data.written.insert(bytes);
        if timing.is_async {
            data.written_async.insert(bytes);
        }
        let writes = self.writes.entry(timing.inst).or_default();
        if data.kind.is_placeholder() {
            writes.reaches_caller = true;
        } else {
            writes.slots.extend(data.slot.filter(|_| !writes.objects.contains_key(&node)));
            writes.objects.entry(node).or_default().insert(bytes);
        }
    }

    fn add_holds(&mut self, module: &Module, facts: &Facts, constraints: &Constraints) {
        let nodes_of =
            |variable| constraints.solver.targets(variable).iter().map(|target| target.node);
        let mut holds = Vec::new();
        for &(holder, held) in &constraints.holds {
            for holder in nodes_of(holder) {
                holds.extend(nodes_of(held).map(|held| (holder, held)));
            }
        }
        if let Some(frame) = self.own_frame {
            // A resume may use any object that the caller shares with the coroutine.
            let results = constraints.results.iter().flat_map(|&result| nodes_of(result));
            holds.extend(
                constraints.params.iter().copied().chain(results).map(|node| (frame, node)),
            );
            // To reach a child that may be elided into the frame is to reach the frame.
            holds.extend(self.made_frames().map(|child| (child, frame)));
            holds.extend(self.has_untracked_frames.then_some((Node::WORLD, frame)));
        }
        for (holder, held) in holds {
            self.add_hold(holder, held);
        }
        // The same goes for a slot that lives across a suspend. It matters only for those that others can reach.
        let Some(frame) = self.own_frame else { return };
        let reached = self.closure(self.visible().chain(self.escaped()));
        let is_reached = |&slot: &Slot| self.slots[slot].is_some_and(|node| reached.contains(node));
        let reached_slots: Vec<Slot> = facts.body.slots.keys().filter(is_reached).collect();
        for slot in facts.slots_across_suspends(module, &reached_slots) {
            if let Some(node) = self.slots[slot] {
                self.add_hold(node, frame);
            }
        }
    }

    fn add_hold(&mut self, holder: Node, held: Node) {
        let holder = if self.nodes[holder].is_escaped { Node::WORLD } else { holder };
        self.nodes[holder].successors.push(held);
    }

    /// Whether a call of this function makes a frame that its caller could be given to hold, and that has escaped.
    fn hides_frames(&self) -> bool {
        match self.own_frame {
            Some(frame) => self.nodes[frame].is_escaped,
            None => self.has_untracked_frames,
        }
    }

    pub(super) fn made_frames(&self) -> impl Iterator<Item = Node> + '_ {
        let is_frame = |node: &Node| matches!(self.nodes[*node].kind, Kind::Frame { .. });
        self.nodes.keys().filter(is_frame).filter(|&node| Some(node) != self.own_frame)
    }

    /// The holds that a caller has to know, with the paths through hidden nodes cut short.
    pub(super) fn holds_among_visible(&self, max_size: usize) -> Option<Vec<(Node, Node)>> {
        let (mut holds, mut steps) = (Vec::new(), 0);
        let is_source = |node: Node, data: &NodeFacts| {
            node == Node::WORLD
                || (data.is_visible && !data.is_escaped)
                || data.is_held_from_outside
        };
        for (holder, data) in self.nodes.iter().filter(|&(node, data)| is_source(node, data)) {
            // The summary has the stores to a visible node.
            let mut worklist = data.successors
                [if data.is_held_from_outside { 0 } else { data.pointees }..]
                .to_vec();
            let mut seen = FxHashSet::from_iter([holder]);
            while let Some(node) = worklist.pop() {
                steps += 1;
                match &self.nodes[node] {
                    data if data.is_escaped || !seen.insert(node) => {}
                    data if data.is_visible || data.is_held_from_outside => {
                        holds.push((holder, node))
                    }
                    data => worklist.extend(&data.successors),
                }
            }
            if steps > max_size * super::SCANS_PER_STEP {
                return None;
            }
        }
        Some(holds)
    }

    /// The nodes that the roots point to or hold, directly or not, and the roots themselves.
    pub fn closure(&self, roots: impl IntoIterator<Item = Node>) -> EntitySet<Node> {
        let mut reached = EntitySet::new();
        let mut worklist: Vec<Node> = roots.into_iter().collect();
        while let Some(node) = worklist.pop() {
            if reached.insert(node) {
                worklist.extend(&self.nodes[node].successors);
            }
        }
        reached
    }

    /// The nodes from which a frame that the function makes can be reached.
    pub fn leading_to_frames(&self) -> EntitySet<Node> {
        let mut predecessors = SecondaryMap::<Node, Vec<Node>>::new();
        for (node, data) in &self.nodes {
            for &next in &data.successors {
                predecessors[next].push(node);
            }
        }
        let mut reached = EntitySet::new();
        let mut worklist: Vec<Node> = self.made_frames().collect();
        while let Some(node) = worklist.pop() {
            reached.insert(node);
            worklist.append(&mut predecessors[node]);
        }
        reached
    }

    pub fn escaped(&self) -> impl Iterator<Item = Node> + '_ {
        self.nodes.keys().filter(|&node| self.nodes[node].is_escaped)
    }

    pub fn visible(&self) -> impl Iterator<Item = Node> + '_ {
        self.nodes.keys().filter(|&node| self.nodes[node].is_visible)
    }

    /// Each value with each node that it may point to, in the order of the values.
    pub fn values(&self) -> &[(Value, Node)] {
        &self.values
    }

    pub fn slot(&self, slot: Slot) -> Option<Node> {
        self.slots[slot]
    }

    pub fn own_frame(&self) -> Option<Node> {
        self.own_frame
    }

    /// The node for an object that a call makes: an allocation, or the one that is `origin` in the callee's graph.
    pub fn made_by(&self, call: Inst, origin: Option<Node>) -> Option<Node> {
        self.made.get(&(call, origin)).copied()
    }

    /// Whether the call was read from its callee's summary, and not from its attributes alone.
    pub fn is_summarized(&self, call: Inst) -> bool {
        self.summarized.contains(&call)
    }

    pub fn writes(&self, inst: Inst) -> Option<&Writes> {
        self.writes.get(&inst)
    }

    /// The bytes that may change between any two instructions of the function.
    pub fn written_async(&self, node: Node) -> &Bytes {
        &self.nodes[node].written_async
    }

    /// The bytes that the function's own resumes and destroys may write.
    pub fn written_later(&self, node: Node) -> &Bytes {
        &self.nodes[node].later.written
    }

    /// Whether this coroutine can be resumed or destroyed while a child that it transferred to is still running.
    ///
    /// Another thread or unknown code needs a way to the frame for that. The children's own code needs a call of
    /// some other coroutine, since a child that transfers has stopped running.
    pub fn may_end_under_child(&self) -> bool {
        self.child_may_run_others || self.own_frame.is_none_or(|frame| self.nodes[frame].is_shared)
    }
}

impl NodeFacts {
    fn new(solver: &Solver, node: Node) -> Self {
        let data = &solver.nodes[node];
        let stored = data.stores.iter().flat_map(|&(_, contents)| solver.targets(contents));
        let successors: Vec<Node> = stored.map(|target| target.node).collect();
        Self {
            kind: data.kind,
            slot: None,
            is_visible: data.is_visible,
            is_held_from_outside: false,
            is_escaped: data.is_escaped,
            pointees: successors.len(),
            successors,
            now: Effects::default(),
            later: Effects::default(),
            written: Bytes::default(),
            written_async: Bytes::default(),
            is_shared: false,
        }
    }
}
