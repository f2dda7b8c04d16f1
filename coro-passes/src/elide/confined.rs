//! The proof *confined*: nothing that outlives the slot leads to the frame, so it need never be destroyed.
//!
//! **Algorithm.** It is reachability in the function's points-to graph. The frame's node must not be reachable from
//! 1. unknown code, or the function's caller;
//! 2. in a coroutine, the operands of code that can run when the coroutine's own frame is gone;
//! 3. for a site in a loop, the values and slots that are live at the loop's header.
//!
//! **Why it is sound.** Only code that has a way to a frame can touch it. After the function has ended, that is code of
//! the first two kinds. After the site has been reached again, it is also the function's own, but control has passed
//! the header in between, and no way to the old frame was kept there.
//!
//! ```text
//! %h = call @counter(3)     ; %h is stored nowhere, and @counter publishes no pointer to its frame
//! coro.resume %h
//! return                    ; the coroutine is still suspended, and nobody can ever tell
//! ```

use std::cell::OnceCell;

use coro_ir::block_masks::{BATCH, bits};
use coro_ir::{Block, Module, Op, Slot, Value};
use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::Facts;
use super::points_to::{Graph, Node};
use crate::analysis::coroutine::LateCode;
use crate::analysis::operands::is_lifetime_marker;
use crate::analysis::walk::{Point, points, successors};

/// Each loop takes time in the size of the function, so only this many are looked into.
const MAX_LOOPS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Confined,
    /// The function's caller can reach the frame, but unknown code cannot.
    Caller,
    Further,
}

/// Who can reach the frames that one function makes.
pub(super) struct Confinement<'a> {
    module: &'a Module,
    facts: &'a Facts<'a>,
    graph: &'a Graph,
    from_unknown_code: EntitySet<Node>,
    from_caller: EntitySet<Node>,
    from_late_code: OnceCell<EntitySet<Node>>,
    loops: Option<LoopFacts>,
}

struct LoopFacts {
    /// The cycles that can be entered at more than one block, by [`Facts::cycle`].
    irreducible: FxHashSet<Option<u32>>,
    /// The values that lead to some frame, and for each loop header, the slots that do and are live there.
    values: Vec<(Value, Node)>,
    slots: FxHashMap<Block, Vec<Node>>,
    /// For each header that has been asked about, what the next round can reach.
    carried: FxHashMap<Block, EntitySet<Node>>,
}

impl<'a> Confinement<'a> {
    pub fn new(module: &'a Module, facts: &'a Facts<'a>, graph: &'a Graph) -> Self {
        Self {
            module,
            facts,
            graph,
            from_unknown_code: graph.closure(graph.escaped()),
            from_caller: graph.closure(graph.visible()),
            from_late_code: OnceCell::new(),
            loops: None,
        }
    }

    /// Whether code outside this function and its callees can reach the frame.
    pub fn is_reached_from_outside(&self, frame: Node) -> bool {
        self.from_unknown_code.contains(frame) || self.from_caller.contains(frame)
    }

    /// For a frame that is made in the block `site`.
    pub fn reach(&mut self, frame: Node, site: Block) -> Reach {
        if self.from_unknown_code.contains(frame) {
            return Reach::Further;
        }
        if self.from_caller.contains(frame) {
            return Reach::Caller;
        }
        let is_used_late = self.facts.is_coroutine
            && self.from_late_code.get_or_init(|| self.reached_from_late_code()).contains(frame);
        if is_used_late || (self.facts.cycle(site).is_some() && self.may_be_carried(frame, site)) {
            return Reach::Further;
        }
        Reach::Confined
    }

    /// What exposed code, and code after the frame's release, can reach. A child that is transferred to runs while its
    /// parent is suspended, so it counts too, unless nothing can end the parent meanwhile.
    fn reached_from_late_code(&self) -> EntitySet<Node> {
        let (facts, body) = (self.facts, self.facts.body);
        let late = LateCode::new(body, &facts.cfg);
        let mut operands = FxHashSet::<Value>::default();
        for (point, inst) in points(body, &facts.cfg) {
            let is_late = match body[inst].op {
                Op::Suspend { .. } => self.graph.may_end_under_child(),
                _ => late.contains(point) || facts.shape.is_exposed(point),
            };
            if is_late && !is_lifetime_marker(&body[inst]) {
                operands.extend(&body[inst].args);
            }
        }
        let slots = operands.iter().filter_map(|&value| self.graph.slot(body.as_slot(value)?.0));
        let values = self.graph.values().iter().filter(|(value, _)| operands.contains(value));
        self.graph.closure(slots.chain(values.map(|&(_, node)| node)))
    }

    /// Whether a way to the frame may still exist when its site is reached again.
    fn may_be_carried(&mut self, frame: Node, site: Block) -> bool {
        let (facts, graph) = (self.facts, self.graph);
        let found = self.loops.get_or_insert_with(|| LoopFacts::new(self.module, facts, graph));
        let is_reducible = !found.irreducible.contains(&facts.cycle(site));
        let Some(index) = facts.loops().innermost[site].filter(|_| is_reducible) else {
            return true;
        };
        let header = facts.loops().loops[index].header;
        if found.carried.len() >= MAX_LOOPS && !found.carried.contains_key(&header) {
            return true;
        }
        let carried = found.carried.entry(header).or_insert_with(|| {
            let top = Point { block: header, index: 0 };
            let values = found.values.iter().filter(|&&(value, _)| facts.is_live_at(value, top));
            let slots = found.slots.get(&header).into_iter().flatten();
            graph.closure(values.map(|(_, node)| node).chain(slots).copied())
        });
        carried.contains(frame)
    }
}

impl LoopFacts {
    fn new(module: &Module, facts: &Facts, graph: &Graph) -> Self {
        let (body, cfg, dominators) = (facts.body, &facts.cfg, facts.dominators());
        let loops = facts.loops();
        let enters_sideways = |&&from: &&Block| {
            let is_retreating = |&to: &Block| cfg.position(to) <= cfg.position(from);
            successors(body, from).filter(is_retreating).any(|to| !dominators.dominates(to, from))
        };
        let irreducible =
            cfg.order().iter().filter(enters_sideways).map(|&block| facts.cycle(block)).collect();

        let holders = graph.leading_to_frames();
        let values =
            graph.values().iter().copied().filter(|&(_, node)| holders.contains(node)).collect();
        let holds = |&slot: &Slot| graph.slot(slot).is_some_and(|node| holders.contains(node));
        let holding: Vec<Slot> = body.slots.keys().filter(holds).collect();
        let (mut lives, mut slots) =
            (facts.slot_lives(module), FxHashMap::<Block, Vec<Node>>::default());
        for batch in holding.chunks(BATCH) {
            let liveness = lives.solve(batch);
            for header in loops.loops.iter().map(|this| this.header) {
                let live = bits(liveness.entering(header))
                    .filter_map(|position| graph.slot(batch[position]));
                slots.entry(header).or_default().extend(live);
            }
        }
        Self { irreducible, values, slots, carried: FxHashMap::default() }
    }
}
