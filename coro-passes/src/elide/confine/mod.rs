//! The proof *confined*: no pointer to the frame can be reached from anything that outlives its slot.
//!
//! Each function gets a points-to graph, callees first, and leaves its callers the part that they can see.
//! None of it is done until a site fails the other proofs.

mod flow;
mod graph;
mod holders;

use coro_ir::{SecondaryMap, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use self::flow::{Flow, Summary};
use self::graph::{NodeId, Pointer, WORLD};
use self::holders::Holders;
use super::facts::AllFacts;
use super::sites::{Finding, Site, SiteId};
use crate::analysis::call_graph::Group;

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

struct Solved<'a> {
    symbol: Symbol,
    flow: Flow,
    /// What the function's parameters, results and own frame lead to.
    visible: FxHashSet<NodeId>,
    holders: Option<Holders<'a>>,
}

pub(super) struct Confinement<'a> {
    all: &'a AllFacts<'a>,
    groups: &'a [Group],
    /// How many groups have their summaries, and how many sites those hold.
    done: (usize, usize),
    summaries: SecondaryMap<Symbol, Option<Summary>>,
    outlives: FxHashMap<SiteId, bool>,
    current: Option<Solved<'a>>,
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
                .filter(|&(&symbol, _)| !self.all.of(symbol).is_cut_short)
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
            // Its slots and its children are part of its frame.
            let slots = flow
                .slots
                .iter()
                .filter(|(slot, _)| !facts.body[*slot].outside_frame)
                .filter_map(|(_, pointer)| *pointer);
            for part in slots.chain(children.iter().map(|&(_, frame)| frame)).collect::<Vec<_>>() {
                flow.graph.hold(part, flow.own_frame);
            }
            // A resume may use any object that the caller shares with it.
            for &shared in flow.params.iter().chain(&flow.results) {
                flow.graph.hold(flow.own_frame, shared);
            }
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
            Solved { symbol: site.function, flow, visible, holders: None }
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
        let holders =
            solved.holders.get_or_insert_with(|| Holders::new(module, facts, &mut solved.flow));
        let is_safe = !holders.are_used_when_exposed(frame)
            && (!repeats || holders.die_each_time_round(frame, site.point.block));
        if is_safe { Reach::Confined } else { Reach::Further }
    }
}

fn visible_nodes(flow: &mut Flow) -> FxHashSet<NodeId> {
    let roots: Vec<Pointer> =
        flow.params.iter().chain(&flow.results).copied().chain([flow.own_frame]).collect();
    flow.graph.reach(&roots, usize::MAX).into_iter().flatten().collect()
}
