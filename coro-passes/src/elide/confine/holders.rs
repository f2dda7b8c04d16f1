//! The values and slots of one function that lead to each frame, and whether they outlast its slot.

use coro_ir::dominators::Dominators;
use coro_ir::{Block, Module, Op, Slot, Value};
use rustc_hash::FxHashSet;

use super::flow::Flow;
use super::graph::NodeId;
use crate::analysis::coroutine::LateCode;
use crate::analysis::loops::Loops;
use crate::analysis::operands::is_lifetime_marker;
use crate::analysis::slot_lives::SlotLives;
use crate::analysis::walk::{BlockSet, points, successors};
use crate::elide::facts::Facts;

#[derive(Clone, Default)]
struct Node {
    /// The nodes that lead here.
    sources: Vec<NodeId>,
    /// What points into it.
    values: Vec<Value>,
    slots: Vec<Slot>,
    /// One of those is used where the coroutine can be gone.
    is_used_when_exposed: bool,
}

pub(super) struct Holders<'f> {
    facts: &'f Facts<'f>,
    nodes: Vec<Node>,
    loops: Loops,
    lives: SlotLives<'f>,
}

impl<'f> Holders<'f> {
    pub fn new(module: &Module, facts: &'f Facts<'f>, flow: &mut Flow) -> Self {
        let (body, cfg, Flow { graph, values, slots, .. }) = (facts.body, &facts.cfg, flow);
        let mut nodes = vec![Node::default(); graph.len()];
        for node in 0..graph.len() {
            graph.successors(node).into_iter().for_each(|next| nodes[next].sources.push(node));
        }
        for (value, pointer) in values.iter().filter_map(|(value, to)| Some((value, (*to)?))) {
            nodes[graph.find(pointer).node].values.push(value);
        }
        for (slot, pointer) in slots.iter().filter_map(|(slot, to)| Some((slot, (*to)?))) {
            nodes[graph.find(pointer).node].slots.push(slot);
        }
        let late = LateCode::new(body, cfg);
        let exposed = points(body, cfg).filter(|&(point, inst)| {
            let is_transfer = matches!(body[inst].op, Op::Suspend { .. });
            (late.contains(point) || is_transfer || facts.shape.is_exposed(point))
                && !is_lifetime_marker(&body[inst])
        });
        for &value in exposed.flat_map(|(_, inst)| &body[inst].args) {
            if let Some(pointer) =
                body.as_slot(value).map_or(values[value], |(slot, _)| slots[slot])
            {
                nodes[graph.find(pointer).node].is_used_when_exposed = true;
            }
        }
        Self {
            facts,
            nodes,
            loops: Loops::new(cfg, &Dominators::new(body, cfg)),
            lives: SlotLives::new(module, body, cfg, &[]),
        }
    }

    fn leading_to(&self, frame: NodeId) -> FxHashSet<NodeId> {
        let mut found = FxHashSet::from_iter([frame]);
        let mut pending = vec![frame];
        while let Some(node) = pending.pop() {
            pending.extend(self.nodes[node].sources.iter().filter(|&&source| found.insert(source)));
        }
        found
    }

    /// Whether the frame may be used, or be running, when the coroutine that would hold it can be gone.
    pub fn are_used_when_exposed(&self, frame: NodeId) -> bool {
        self.leading_to(frame).into_iter().any(|node| self.nodes[node].is_used_when_exposed)
    }

    /// Whether nothing that leads to the frame is alive at the top of a loop that the site cannot repeat without.
    pub fn die_each_time_round(&mut self, frame: NodeId, site: Block) -> bool {
        let (facts, body) = (self.facts, self.facts.body);
        let Some(index) = self.loops.innermost[site] else { return false };
        let header = self.loops.loops[index].header;
        let is_on_cycle = |next| next != header && facts.cycle(next) == facts.cycle(site);
        let onward = |block| successors(body, block).filter(move |&next| is_on_cycle(next));
        if BlockSet::reached(onward(site), onward).contains(site) {
            return false;
        }
        let is_carried = |value: &Value| {
            body[header].params.contains(value) || facts.is_live_into(*value, header)
        };
        self.leading_to(frame).into_iter().all(|node| {
            let Node { values, slots, .. } = &self.nodes[node];
            let mut stretches = slots.iter().flat_map(|&slot| self.lives.life(slot).stretches);
            !values.iter().any(is_carried)
                && !stretches.any(|stretch| stretch.enters && stretch.block == header)
        })
    }
}
