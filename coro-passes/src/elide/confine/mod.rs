//! The proof *confined*: no pointer to the frame can be reached from anything that outlives its slot.
//!
//! Each function gets a points-to graph, callees first, and leaves its callers the part that they can see.
//! None of it is done until a site fails the other proofs.

mod flow;
mod graph;

use coro_ir::dominators::Dominators;
use coro_ir::{Block, Intrinsic, SecondaryMap, Symbol, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use self::flow::{Flow, Summary};
use self::graph::{NodeId, Pointer, WORLD};
use super::facts::{AllFacts, Facts};
use super::sites::{Finding, Site, SiteId};
use crate::analysis::call_graph::Group;
use crate::analysis::loops::Loops;
use crate::analysis::operands::is_lifetime_marker;
use crate::analysis::slot_lives::SlotLives;
use crate::analysis::walk::{BlockSet, points, successors, successors_now};

/// A function whose summary would have more nodes lets all its arguments escape.
const MAX_SUMMARY_NODES: usize = 96;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Confined,
    /// The function's caller can reach the frame, but unknown code cannot.
    Caller,
    Further,
}

/// What elision has found so far, and the index of the group that it is working on.
#[derive(Clone, Copy)]
pub(super) struct Known<'k> {
    pub sites: &'k [Site],
    pub findings: &'k [Finding],
    pub group: usize,
}

struct Solved {
    symbol: Symbol,
    flow: Flow,
    /// What the function's parameters, results and own frame lead to.
    visible: FxHashSet<NodeId>,
    /// For each node, those that lead to it.
    sources: Vec<Vec<NodeId>>,
}

pub(super) struct Confinement<'a> {
    all: &'a AllFacts<'a>,
    groups: &'a [Group],
    /// How many groups have their summaries, and how many sites those hold.
    done: (usize, usize),
    summaries: SecondaryMap<Symbol, Option<Summary>>,
    outlives: FxHashMap<SiteId, bool>,
    current: Option<Solved>,
}

impl<'a> Confinement<'a> {
    pub fn new(all: &'a AllFacts<'a>, groups: &'a [Group]) -> Self {
        Self {
            all,
            groups,
            done: (0, 0),
            summaries: SecondaryMap::new(),
            outlives: FxHashMap::default(),
            current: None,
        }
    }

    /// Calls within a cycle have no summary, so their arguments escape whatever the order of its functions.
    fn catch_up(&mut self, known: Known) {
        while self.done.0 < known.group {
            let group = &self.groups[self.done.0].functions;
            let mut own = FxHashMap::<Symbol, Vec<SiteId>>::from_iter(
                group.iter().map(|&symbol| (symbol, Vec::new())),
            );
            while let Some(sites) =
                known.sites.get(self.done.1).and_then(|site| own.get_mut(&site.function))
            {
                sites.push(self.done.1);
                self.done.1 += 1;
            }
            let summaries: Vec<Summary> =
                group.iter().map(|symbol| self.summarize(known, *symbol, &own[symbol])).collect();
            group
                .iter()
                .zip(summaries)
                .for_each(|(&symbol, summary)| self.summaries[symbol] = Some(summary));
            self.done.0 += 1;
        }
    }

    fn summarize(&mut self, known: Known, symbol: Symbol, sites: &[SiteId]) -> Summary {
        let facts = self.all.of(symbol);
        let mut flow = flow::build(self.all.module, facts, &self.summaries);
        let frame_of = |flow: &Flow, site: SiteId| {
            flow.frames
                .get(&(known.sites[site].call, known.sites[site].inner))
                .copied()
                .unwrap_or(WORLD)
        };
        let mut frames: Vec<_> = sites
            .iter()
            .filter(|&&site| known.findings[site].is_offered)
            .map(|&site| (Some(site), frame_of(&flow, site)))
            .collect();
        if facts.is_coroutine {
            let visible = visible_nodes(&mut flow);
            let children: Vec<_> = sites
                .iter()
                .filter(|&&site| known.findings[site].outcome.is_ok())
                .map(|&site| (site, frame_of(&flow, site)))
                .collect();
            self.outlives.extend(
                children
                    .iter()
                    .map(|&(site, frame)| (site, visible.contains(&flow.graph.find(frame).node))),
            );
            // Its slots and its children are part of its frame, and the frame keeps what it was given.
            let slots = flow
                .slots
                .iter()
                .filter(|(slot, _)| !facts.body[*slot].outside_frame)
                .filter_map(|(_, pointer)| *pointer);
            for part in slots.chain(children.iter().map(|&(_, frame)| frame)).collect::<Vec<_>>() {
                flow.graph.hold(part, flow.own_frame);
            }
            flow.params.iter().for_each(|&param| flow.graph.hold(flow.own_frame, param));
            frames.push((None, flow.own_frame));
        }
        let mut roots: Vec<Pointer> = flow
            .params
            .iter()
            .chain(&flow.results)
            .copied()
            .chain(frames.iter().map(|&(_, frame)| frame))
            .collect();
        let graph = flow.graph.excerpt(&mut roots, MAX_SUMMARY_NODES);
        let mut roots = roots.into_iter();
        let (params, results) = (
            roots.by_ref().take(flow.params.len()).collect(),
            roots.by_ref().take(flow.results.len()).collect(),
        );
        Summary {
            graph,
            params,
            results,
            frames: frames.iter().map(|&(site, _)| site).zip(roots).collect(),
        }
    }

    /// Whether a child that lives in a finished coroutine's frame can be reached from outside that coroutine.
    pub fn outlives_function(&mut self, known: Known, child: SiteId) -> bool {
        self.catch_up(known);
        self.outlives.get(&child).copied().unwrap_or(true)
    }

    pub fn judge(&mut self, known: Known, id: SiteId) -> Reach {
        self.catch_up(known);
        let (site, module) = (&known.sites[id], self.all.module);
        let facts = self.all.of(site.function);
        self.current.take_if(|solved| solved.symbol != site.function);
        let solved = self.current.get_or_insert_with(|| {
            let mut flow = flow::build(module, facts, &self.summaries);
            let visible = visible_nodes(&mut flow);
            let mut sources = vec![Vec::new(); flow.graph.len()];
            (0..flow.graph.len()).for_each(|node| {
                flow.graph.successors(node).into_iter().for_each(|next| sources[next].push(node))
            });
            Solved { symbol: site.function, flow, visible, sources }
        });
        let frame = solved
            .flow
            .frames
            .get(&(site.call, site.inner))
            .map_or(WORLD, |&frame| solved.flow.graph.find(frame))
            .node;
        if solved.visible.contains(&frame) {
            return if frame == WORLD.node { Reach::Further } else { Reach::Caller };
        }
        let repeats = facts.cycle(site.point.block).is_some();
        if !repeats && !facts.is_coroutine {
            return Reach::Confined;
        }
        let holders = Holders::new(solved, facts, frame);
        let is_safe = !(facts.is_coroutine && holders.are_used_when_exposed())
            && (!repeats || holders.die_each_time_round(self.all, site.point.block));
        if is_safe { Reach::Confined } else { Reach::Further }
    }
}

fn visible_nodes(flow: &mut Flow) -> FxHashSet<NodeId> {
    let roots: Vec<Pointer> =
        flow.params.iter().chain(&flow.results).copied().chain([flow.own_frame]).collect();
    flow.graph.reach(&roots, usize::MAX).into_iter().flatten().collect()
}

/// The values and slots of a function that lead to one frame.
struct Holders<'f> {
    facts: &'f Facts<'f>,
    values: FxHashSet<Value>,
    slots: FxHashSet<coro_ir::Slot>,
}

impl<'f> Holders<'f> {
    fn new(solved: &mut Solved, facts: &'f Facts<'f>, frame: NodeId) -> Self {
        let mut nodes = FxHashSet::from_iter([frame]);
        let mut pending = vec![frame];
        while let Some(node) = pending.pop() {
            pending.extend(solved.sources[node].iter().filter(|&&source| nodes.insert(source)));
        }
        let Flow { graph, values, slots, .. } = &mut solved.flow;
        let mut leads_there = |pointer: &Option<Pointer>| {
            pointer.is_some_and(|pointer| nodes.contains(&graph.find(pointer).node))
        };
        let values = values
            .iter()
            .filter(|(_, pointer)| leads_there(pointer))
            .map(|(value, _)| value)
            .collect();
        Self {
            facts,
            values,
            slots: slots
                .iter()
                .filter(|(_, pointer)| leads_there(pointer))
                .map(|(slot, _)| slot)
                .collect(),
        }
    }

    /// Whether the frame may be used, or be running, when the coroutine that would hold it can be gone.
    fn are_used_when_exposed(&self) -> bool {
        let (facts, body) = (self.facts, self.facts.body);
        let is_holder = |value: Value| {
            self.values.contains(&value)
                || body.as_slot(value).is_some_and(|(slot, _)| self.slots.contains(&slot))
        };
        let ends = points(body, &facts.cfg).filter(|&(_, inst)| {
            body[inst].is(Intrinsic::CoroFree) || body[inst].is(Intrinsic::CoroEnd)
        });
        let ends: FxHashMap<Block, usize> = ends
            .map(|(point, _)| (point.block, point.index))
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .collect();
        let later = BlockSet::reached(
            ends.keys().flat_map(|&block| successors_now(body, block)),
            |block| successors_now(body, block),
        );
        points(body, &facts.cfg).filter(|&(_, inst)| !is_lifetime_marker(&body[inst])).any(
            |(point, inst)| {
                let is_late = later.contains(point.block)
                    || ends.get(&point.block).is_some_and(|&end| end < point.index);
                let is_transfer = matches!(body[inst].op, coro_ir::Op::Suspend { .. });
                (is_late || is_transfer || facts.shape.is_exposed(point))
                    && body[inst].args.iter().any(|&value| is_holder(value))
            },
        )
    }

    /// Whether nothing that leads to the frame is alive at the top of a loop that the site cannot repeat without.
    fn die_each_time_round(&self, all: &AllFacts, site: Block) -> bool {
        let (facts, body) = (self.facts, self.facts.body);
        let loops = Loops::new(&facts.cfg, &Dominators::new(body, &facts.cfg));
        let Some(header) = loops.innermost[site].map(|index| loops.loops[index].header) else {
            return false;
        };
        let onward = |block| successors(body, block).filter(move |&next| next != header);
        if BlockSet::reached(onward(site), onward).contains(site) {
            return false;
        }
        let mut lives = SlotLives::new(all.module, body, &facts.cfg, &[]);
        !self
            .values
            .iter()
            .any(|value| body[header].params.contains(value) || facts.is_live_into(*value, header))
            && !self.slots.iter().any(|&slot| {
                lives
                    .life(slot)
                    .stretches
                    .iter()
                    .any(|stretch| stretch.enters && stretch.block == header)
            })
    }
}
