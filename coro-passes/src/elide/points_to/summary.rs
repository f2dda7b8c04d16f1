//! What a call does to its caller's graph, as constraints over the callee's visible nodes.
//!
//! In the caller, each placeholder becomes a variable and so stands for the caller's own objects, and each object
//! that the callee makes becomes a new node. Two calls of one function therefore share nothing.

use coro_ir::{Abi, Body, CallHints, Inst, Module, Op, SecondaryMap, Symbol};
use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use super::constraints::{Builder, Constraints, Effect, Pointer, Timing};
use super::graph::Graph;
use super::solver::{Kind, Node, Rule, Target, Variable};
use crate::analysis::library;
use crate::analysis::operands::{has_hint, known_callee};
use crate::analysis::span::Span;

/// What happens to a node during a call, or after it has returned.
#[derive(Clone, Default)]
pub(super) struct Effects {
    pub written: Bytes,
    pub is_resumed: bool,
    pub is_destroyed: bool,
}

impl Effects {
    fn list(&self) -> impl Iterator<Item = Effect> + '_ {
        let resume = self.is_resumed.then_some(Effect::Resume);
        let destroy = self.is_destroyed.then_some(Effect::Destroy);
        self.written.ranges().map(Effect::Write).chain(resume).chain(destroy)
    }
}

struct SummaryNode {
    node: Node,
    kind: Kind,
    leaked: Bytes,
    clobbered: Bytes,
    resumed: Bytes,
    now: Effects,
    later: Effects,
}

/// A node that it names but does not list is the world.
#[derive(Default)]
pub(super) struct Summary {
    nodes: Vec<SummaryNode>,
    escaped_params: Vec<usize>,
    loads: Vec<(Node, Span, Node)>,
    stores: Vec<(Node, Span, Target)>,
    holds: Vec<(Node, Node)>,
    results: Vec<Vec<Target>>,
}

#[derive(Default)]
pub(super) struct Summaries(pub SecondaryMap<Symbol, Option<std::rc::Rc<Summary>>>);

impl Summaries {
    pub fn of_call(&self, module: &Module, body: &Body, inst: Inst) -> Option<&Summary> {
        let is_plain_call =
            matches!(body[inst].op, Op::Call(_)) && !has_hint(&body[inst], CallHints::IN_STORAGE);
        let callee = known_callee(module, body, inst).filter(|_| is_plain_call)?;
        self.0[callee].as_deref().filter(|_| library::heap_role(module, callee).is_none())
    }
}

impl Summary {
    pub fn size(&self) -> usize {
        self.nodes.len() + self.loads.len() + self.stores.len() + self.holds.len()
    }

    /// None if it would be larger than `max_size`.
    pub fn new(constraints: &Constraints, graph: &Graph, max_size: usize) -> Option<Self> {
        let solver = &constraints.solver;
        let mut summary = Self::default();
        for (node, data) in solver
            .nodes
            .iter()
            .filter(|&(node, data)| data.is_visible || graph.nodes[node].is_held_from_outside)
        {
            if data.is_escaped {
                if let Kind::Param(position) = data.kind {
                    summary.escaped_params.push(position);
                }
                continue;
            }
            let mut leaked = data.leaked.clone();
            for read in &data.reads {
                match read.placeholder {
                    Some(loaded) if solver.nodes[loaded].is_escaped => {
                        _ = leaked.insert(read.bytes)
                    }
                    Some(loaded) => summary.loads.push((node, read.bytes, loaded)),
                    None => {}
                }
            }
            for &(bytes, contents) in data.stores.iter().filter(|_| data.is_visible) {
                let stored = solver.targets(contents).iter().map(|&target| (node, bytes, target));
                summary.stores.extend(stored);
            }
            summary.nodes.push(SummaryNode {
                node,
                kind: data.kind,
                leaked,
                clobbered: data.clobbered.clone(),
                resumed: data.resumed.clone(),
                now: graph.nodes[node].now.clone(),
                later: graph.nodes[node].later.clone(),
            });
        }
        summary.results =
            constraints.results.iter().map(|&result| solver.targets(result).to_vec()).collect();
        summary.holds = graph.holds_among_visible(max_size)?;
        summary.drop_idle_placeholders();
        (summary.size() <= max_size).then_some(summary)
    }

    /// A function that only reads through a pointer need not say so.
    fn drop_idle_placeholders(&mut self) {
        let is_affected = |node: &&SummaryNode| {
            let bytes = [&node.leaked, &node.clobbered, &node.resumed];
            node.kind != Kind::Loaded
                || bytes.iter().any(|bytes| !bytes.is_empty())
                || node.now.list().chain(node.later.list()).next().is_some()
        };
        let mut worklist: Vec<Node> =
            self.nodes.iter().filter(is_affected).map(|node| node.node).collect();
        worklist.extend(self.stores.iter().flat_map(|&(node, _, target)| [node, target.node]));
        worklist.extend(self.holds.iter().flat_map(|&(holder, held)| [holder, held]));
        worklist.extend(self.results.iter().flatten().map(|target| target.node));
        let mut sources = SecondaryMap::<Node, Vec<Node>>::new();
        for &(source, _, loaded) in &self.loads {
            sources[loaded].push(source);
        }
        let mut is_needed = SecondaryMap::<Node, bool>::new();
        while let Some(node) = worklist.pop() {
            is_needed[node] = true;
            worklist.append(&mut sources[node]);
        }
        self.nodes.retain(|node| is_needed[node.node]);
        self.loads.retain(|&(_, _, loaded)| is_needed[loaded]);
    }
}

impl Builder<'_> {
    /// Adds the summary's constraints for the call that is being read.
    pub fn instantiate(&mut self, summary: &Summary) {
        let call = self.timing.inst;
        self.constraints.summarized.push(call);
        let args = self.arguments(call);
        for &position in &summary.escaped_params {
            self.escape(args[position]);
        }
        let mut variables = FxHashMap::<Node, Variable>::default();
        for formal in &summary.nodes {
            let variable = self.actual(formal, &args);
            variables.insert(formal.node, variable);
            self.add_effects(formal, variable);
        }
        let world = self.constraints.world;
        let variable = |node: Node| variables.get(&node).copied().unwrap_or(world);
        let pointer =
            |target: Target| Pointer { variable: variable(target.node), offset: target.offset };
        for &(source, bytes, loaded) in &summary.loads {
            let rule = Rule::Load { to: variable(loaded), bytes };
            self.constraints.solver.rule(variable(source), rule);
        }
        for &(node, bytes, target) in &summary.stores {
            self.store(Some(variable(node).into()), bytes, Some(pointer(target)));
        }
        let holds = summary.holds.iter().map(|&(holder, held)| (variable(holder), variable(held)));
        self.constraints.holds.extend(holds);
        for (&result, targets) in self.body[call].results.iter().zip(&summary.results) {
            for &target in targets {
                self.assign(result, Some(pointer(target)));
            }
        }
    }

    /// What the callee's parameters point to. An argument that is passed by value is a copy.
    fn arguments(&mut self, inst: Inst) -> Vec<Option<Pointer>> {
        let data = &self.body[inst];
        let Op::Call(call) = &data.op else { return Vec::new() };
        let mut args = Vec::new();
        for (&value, param) in data.args[1..].iter().zip(&call.signature.params) {
            let mut pointer = self.pointer(value);
            if let Abi::ByValue { size, .. } = param.abi {
                let copy = Some(self.object(Kind::Data).1.into());
                self.copy_bytes(copy, pointer, Some(size));
                pointer = copy;
            }
            args.push(pointer);
        }
        args
    }

    /// The caller's variable for one of the callee's nodes.
    fn actual(&mut self, formal: &SummaryNode, args: &[Option<Pointer>]) -> Variable {
        if !formal.kind.is_placeholder() {
            let (node, variable) = self.object(formal.kind);
            self.constraints.made.insert((self.timing.inst, Some(formal.node)), node);
            return variable;
        }
        let variable = self.constraints.solver.variable();
        if let Kind::Param(position) = formal.kind
            && let Some(argument) = args[position]
        {
            self.copy(argument, variable);
        }
        variable
    }

    fn add_effects(&mut self, formal: &SummaryNode, variable: Variable) {
        let rules = (formal.leaked.ranges().map(Rule::Leak))
            .chain(formal.clobbered.ranges().map(Rule::Clobber))
            .chain(formal.resumed.ranges().map(Rule::Resume));
        for rule in rules {
            self.constraints.solver.rule(variable, rule);
        }
        // What the callee does to its own objects is in its graph, where `Graph::new` finds it.
        if formal.kind.is_placeholder() {
            let later = Timing { is_later: true, is_async: true, ..self.timing };
            for (effects, timing) in [(&formal.now, self.timing), (&formal.later, later)] {
                let effects = effects.list().map(|effect| (variable.into(), effect, timing));
                self.constraints.effects.extend(effects);
            }
        }
    }
}
