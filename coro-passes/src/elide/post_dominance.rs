//! The first proof of *destroyed*: the handle is an SSA value, and its destroys post-dominate the creation.
//!
//! **Algorithm.** One flow graph of the function's instructions serves all its sites. Its exits are those of
//! `exits.rs`. It leaves out the edges that no run takes: unwind edges of code that cannot unwind, and those on which a
//! known handle would be null. A site is proven if the `coro.destroy` and `coro.dead` of its handle (`handles.rs`)
//! together post-dominate the return from the call, with the call itself as one more exit.
//!
//! **Why it is sound.** An instance exists only from the call's return, and is dead at each of those instructions. Every
//! path passes one before the slot ends or is used again. Others may have copies of the handle, but may not use them
//! once it is dead. A destroy in exposed code does not count, since the parent may be gone by the time that it runs.
//!
//! ```text
//!     %h = call @counter(3)
//!     call @consume(%h) to done unwind failed
//! done:   coro.destroy %h ; return      ; neither destroy post-dominates the call alone,
//! failed: coro.destroy %h ; rethrow     ; but the two do together
//! ```

use coro_ir::{Block, Edge, Inst, IntCond, Intrinsic, Op, SecondaryMap, Symbol, Value};
use rustc_hash::FxHashMap;

use super::exits::Exits;
use super::facts::Facts;
use super::handles::Origin;
use crate::analysis::post_dominators::{Answer, Node, NodeId, Parent, PostDominators, Question};
use crate::analysis::walk::{Point, points};
use crate::plan::{End, Note, Site, Success};
use crate::remark::{BlockSummary, Event, Exit, PostDominator, Proof};

/// A function's flow graph, with what it does to the handles that each call makes.
pub(super) struct PostDominance<'a> {
    facts: &'a Facts<'a>,
    graph: PostDominators,
    /// The node of each block's first instruction. Those of the others follow it.
    first_nodes: SecondaryMap<Block, NodeId>,
    exits: SecondaryMap<Block, Option<Exit>>,
    deaths: FxHashMap<Inst, Vec<(Point, Event)>>,
    null_edges: FxHashMap<Inst, Vec<End>>,
    has_thread_exit: bool,
}

impl<'a> PostDominance<'a> {
    /// `trusts_dead` says for which coroutines `coro.dead` counts.
    pub fn new(
        facts: &'a Facts<'a>,
        exits: &Exits,
        handles: &FxHashMap<Value, Origin>,
        trusts_dead: impl Fn(Symbol) -> bool,
    ) -> Self {
        let body = facts.body;
        let (mut first_nodes, mut count) = (SecondaryMap::new(), 0);
        for &block in facts.cfg.order() {
            first_nodes[block] = count;
            count += body[block].insts.len();
        }
        let mut has_thread_exit = false;
        let mut deaths = FxHashMap::<Inst, Vec<_>>::default();
        let mut null_edges = FxHashMap::<Inst, Vec<End>>::default();
        let (mut nodes, mut block_exits) = (Vec::with_capacity(count), SecondaryMap::new());
        for (point, inst) in points(body, &facts.cfg) {
            let data = &body[inst];
            let origin = data.args.first().and_then(|handle| handles.get(handle));
            let coroutine = origin.map(|origin| origin.coroutine);
            let exit = exits.at(facts, point, coroutine);
            // A thread that ends takes its stack with it, but not a coroutine's frame.
            let ends_thread = exits.may_end_thread(facts, point, coroutine);
            let is_exit = exit.is_some_and(|exit| exit != Exit::EndOfThread || !facts.is_coroutine);
            has_thread_exit |= ends_thread;
            let death = match data.op {
                _ if facts.shape.is_exposed(point) || (ends_thread && !facts.is_coroutine) => None,
                Op::Intrinsic(Intrinsic::CoroDestroy) => Some(Event::Destroyed),
                Op::Intrinsic(Intrinsic::CoroDead) if coroutine.is_some_and(&trusts_dead) => {
                    Some(Event::DeclaredDead)
                }
                _ => None,
            };
            if let Some((origin, event)) = origin.zip(death) {
                deaths.entry(origin.call).or_default().push((point, event));
            }

            let mut null_edge = None;
            if data.op == Op::Branch
                && let Some((tested, cond)) = facts.null_test(data.args[0])
                && let Some(origin) = handles.get(&tested)
            {
                null_edge = Some(usize::from(cond == IntCond::Ne));
                null_edges.entry(origin.call).or_default().push((inst, null_edge));
            }
            let taken = (0..data.edges.len()).filter(|&edge| {
                Some(edge) != null_edge && exits.can_take(facts, inst, edge, coroutine)
            });
            let next = (!data.is_terminator()).then_some(nodes.len() + 1);
            block_exits[point.block] = exit.filter(|_| is_exit).or(block_exits[point.block]);
            nodes.push(Node {
                successors: taken
                    .map(|edge| first_nodes[data.edges[edge].block])
                    .chain(next)
                    .collect(),
                is_exit,
                is_marked: ends_thread || matches!(data.op, Op::Suspend { .. }),
            });
        }
        Self {
            facts,
            graph: PostDominators::new(nodes),
            first_nodes,
            exits: block_exits,
            deaths,
            null_edges,
            has_thread_exit,
        }
    }

    fn node(&self, point: Point) -> NodeId {
        self.first_nodes[point.block] + point.index
    }

    /// One outcome for each site. None of them may be `cannot_use_frame`.
    pub fn prove(&self, sites: &[&Site]) -> Vec<Option<Success>> {
        let mut answers = vec![Answer::Unproven; sites.len()];
        let (mut asked, mut questions) = (Vec::new(), Vec::new());
        for (position, site) in sites.iter().enumerate() {
            let Some(question) = self.question(site) else { continue };
            // The tree knows nothing of suspends, nor of coming back to the call.
            let block = site.point.block;
            let tree_suffices = self.facts.cycle(block).is_none() && !self.facts.is_coroutine;
            let suffices = |&death: &NodeId| self.graph.post_dominates(death, question.start);
            if tree_suffices && question.members.iter().any(suffices) {
                answers[position] = Answer::Yes { passes_mark: false };
            } else {
                asked.push(position);
                questions.push(question);
            }
        }
        for (position, answer) in asked.into_iter().zip(self.graph.search(&questions)) {
            answers[position] = answer;
        }
        let outcome = |(site, answer): (&&Site, Answer)| match answer {
            Answer::Yes { passes_mark } => Some(self.success(site, passes_mark)),
            Answer::Unproven => None,
        };
        sites.iter().zip(answers).map(outcome).collect()
    }

    fn question(&self, site: &Site) -> Option<Question> {
        let members =
            self.deaths.get(&site.call)?.iter().map(|&(point, _)| self.node(point)).collect();
        let origin = self.node(site.point);
        let normal = self.facts.body[site.call].edges.get(Edge::NORMAL);
        let start = normal.map_or(origin + 1, |edge| self.first_nodes[edge.block]);
        Some(Question { origin, start, members })
    }

    fn success(&self, site: &Site, crosses_suspend: bool) -> Success {
        let (body, deaths) = (self.facts.body, &self.deaths[&site.call]);
        let mut ends: Vec<End> = self.null_edges.get(&site.call).cloned().unwrap_or_default();
        ends.extend(body[site.call].has_handler().then_some((site.call, Some(Edge::UNWIND))));
        for (point, _) in deaths {
            let inst = body[point.block].insts[point.index];
            match body[inst].has_handler() {
                true => ends.extend([Edge::NORMAL, Edge::UNWIND].map(|edge| (inst, Some(edge)))),
                false => ends.push((inst, None)),
            }
        }
        let note =
            |(point, event): &(Point, Event)| Note::new(site.function, *point, event.clone());
        let notes = deaths.iter().map(note).collect();
        // A destroy that may end the thread is marked too, but the search stops before it.
        let may_end_thread = |(point, _): &(Point, Event)| self.graph.is_marked(self.node(*point));
        let needs_frame = self.facts.is_coroutine
            && self.has_thread_exit
            && (crosses_suspend || deaths.iter().any(may_end_thread));
        let plain = Success::new(Proof::Destroyed, crosses_suspend || needs_frame);
        Success { by_post_dominance: true, ends, needs_frame, notes, ..plain }
    }

    /// The graph's exits and its tree, by blocks.
    pub fn by_blocks(&self) -> Vec<BlockSummary> {
        let order = self.facts.cfg.order();
        let block_of =
            |node| order[order.partition_point(|&block| self.first_nodes[block] <= node) - 1];
        let summary = |&block: &Block| {
            let mut node = self.first_nodes[block];
            let parent = loop {
                match self.graph.parent(node) {
                    Parent::Node(above) if block_of(above) == block => node = above,
                    Parent::Node(above) => break PostDominator::Block(block_of(above)),
                    Parent::Exit => break PostDominator::Exit,
                    Parent::None => break PostDominator::None,
                }
            };
            BlockSummary { block, exit: self.exits[block], parent }
        };
        order.iter().map(summary).collect()
    }
}
