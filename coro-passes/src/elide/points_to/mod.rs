//! The module-wide points-to analysis: who can reach a frame, and who can write a byte.
//!
//! **Algorithm.** It is inclusion-based (Andersen's), field-sensitive by byte ranges, flow-insensitive, and
//! context-sensitive by summaries, after Whaley and Rinard's compositional escape analysis.
//!
//! 1. Callees first, each function's constraints are solved on their own. What a caller may pass, or may have stored
//!    where the function loads, is a *placeholder* node. The nodes that a caller can reach are *visible*, and make up
//!    the function's summary, which each call copies. So two frames of one coroutine that are made by different
//!    calls are different nodes, and code that cannot reach a frame has no say in its verdict.
//! 2. Callers first, what each caller does to its copy of a visible node is handed down to the node that it copied.
//!
//! A call of a coroutine stands for all that its code will ever do, so a resume adds nothing. The writes of code that
//! a resume or destroy can run are marked as happening *later*, that is, at any time.
//!
//! **Invariant.** If a value or a byte of memory can hold a pointer into an object that the function or its callees
//! made, then the graph has that edge, or the object's node has escaped, or the pointer came from a placeholder and
//! the node is visible.
//!
//! **Why it is sound.** Only the function and its callees can have a pointer to a node that is neither visible nor
//! escaped, and all their instructions are constraints. A visible node is copied into every caller, with all that the
//! function does through placeholders, so by induction the callers' graphs show every other access. Where a caller
//! is unknown, or did not use the summary, every visible node counts as escaped.
//!
//! ```text
//! %child = call @leg()              ; a new frame node
//! store $latch, %child + 16         ; frame[16..24] -> latch
//! coro.resume %child                ; nothing: the summary of @leg said that it later writes *frame[16..24], 0..4
//! ```
//!
//! Here bytes 0..4 of `$latch` may change at any time, and a handle that is kept beside them may not.
//!
//! **Bounds.** The steps for a function, and the size of its summary, are linear in its size. A function that needs
//! more has no graph or no summary, and then is unknown code. So are calls through pointers, and within a cycle of
//! the call graph.

mod bytes;
mod constraints;
mod graph;
mod solver;
mod summary;

use std::cell::OnceCell;
use std::rc::Rc;

use coro_ir::{Inst, Op, SecondaryMap, Symbol};
use rustc_hash::FxHashSet;

pub(super) use self::bytes::Bytes;
pub(super) use self::graph::Graph;
pub(super) use self::solver::Node;
use self::summary::{Summaries, Summary};
use super::facts::AllFacts;
use super::sites::is_coroutine;
use crate::analysis::call_graph::Group;
use crate::analysis::call_graph::References;

/// The budgets grow with a function's size, counted in instructions and operands. The least size is added to it,
/// since a small function may call large ones.
const LEAST_SIZE: usize = 64;
const STEPS_PER_SIZE: usize = 256;
const SUMMARY_PER_SIZE: usize = 16;
/// Building the constraints may take this part of the steps, so that there are enough left to solve them.
const STEPS_PER_BUILDING_STEP: usize = 4;
/// Comparing two ranges is this much cheaper than a step of the solver.
const SCANS_PER_STEP: usize = 16;

/// The analysis runs when it is first asked, which is never if post-dominance proves every site.
pub(super) struct LazyPointsTo<'a> {
    all: &'a AllFacts<'a>,
    groups: &'a [Group],
    references: &'a References,
    solved: OnceCell<PointsTo>,
}

impl<'a> LazyPointsTo<'a> {
    pub fn new(all: &'a AllFacts<'a>, groups: &'a [Group], references: &'a References) -> Self {
        Self { all, groups, references, solved: OnceCell::new() }
    }

    /// None if the function was too much for the analysis.
    pub fn graph(&self, function: Symbol) -> Option<&Graph> {
        self.solved
            .get_or_init(|| PointsTo::new(self.all, self.groups, self.references))
            .graphs
            .get(&function)
    }
}

#[derive(Default)]
struct PointsTo {
    graphs: rustc_hash::FxHashMap<Symbol, Graph>,
    summaries: Summaries,
    /// The functions that have a caller which is unknown or did not use their summary.
    is_open: SecondaryMap<Symbol, bool>,
    /// The coroutines, and the functions that call one, directly or not.
    makes_frames: SecondaryMap<Symbol, bool>,
}

impl PointsTo {
    fn new(all: &AllFacts, groups: &[Group], references: &References) -> Self {
        let mut analysis = Self::default();
        for group in groups {
            analysis.find_makers(all, group);
            // No function of a cycle sees another's summary, so their order does not matter.
            let summaries: Vec<_> =
                group.functions.iter().map(|&symbol| analysis.solve(all, symbol)).collect();
            for (&symbol, summary) in group.functions.iter().zip(summaries) {
                analysis.summaries.0[symbol] = summary.map(Rc::new);
            }
        }
        for &symbol in groups.iter().rev().flat_map(|group| &group.functions) {
            analysis.is_open[symbol] |= references.has_unseen_callers[symbol];
            analysis.hand_down(all, symbol);
        }
        analysis
    }

    fn find_makers(&mut self, all: &AllFacts, group: &Group) {
        let makes_frames = group.functions.iter().any(|&symbol| {
            let body = all.of(symbol).body;
            let mut callees = body.live_insts().filter_map(|inst| body.direct_callee(inst));
            is_coroutine(all.module, symbol) || callees.any(|callee| self.makes_frames[callee])
        });
        for &symbol in &group.functions {
            self.makes_frames[symbol] = makes_frames;
        }
    }

    /// Finds the function's graph, and gives its summary.
    fn solve(&mut self, all: &AllFacts, symbol: Symbol) -> Option<Summary> {
        let (module, facts) = (all.module, all.of(symbol));
        let (body, size) = (facts.body, LEAST_SIZE + facts.size);
        let max_steps = size * STEPS_PER_SIZE;
        let mut constraints =
            constraints::build(module, facts, &self.summaries, max_steps / STEPS_PER_BUILDING_STEP);
        let mut summarized: FxHashSet<Inst> = constraints.summarized.iter().copied().collect();
        let mut graph = None;
        if !facts.is_cut_short && constraints.solver.solve(max_steps) {
            let callee = |call: Inst| {
                self.graphs.get(&body.direct_callee(call).filter(|_| summarized.contains(&call))?)
            };
            let makes_frames = |callee: Symbol| self.makes_frames[callee];
            graph = Graph::new(module, facts, &constraints, callee, makes_frames, max_steps);
        }
        if graph.is_none() {
            summarized.clear();
        }
        for inst in body.live_insts().filter(|inst| !summarized.contains(inst)) {
            if let (Op::Call(_) | Op::TailCall(_), Some(callee)) =
                (&body[inst].op, body.direct_callee(inst))
            {
                self.is_open[callee] = true;
            }
        }
        let graph = self.graphs.entry(symbol).insert_entry(graph?).into_mut();
        Summary::new(&constraints, graph, size * SUMMARY_PER_SIZE)
    }

    /// Completes the graph of a function whose callers are done, and tells its callees what becomes of their objects.
    fn hand_down(&mut self, all: &AllFacts, symbol: Symbol) {
        let Some(mut graph) = self.graphs.remove(&symbol) else { return };
        for data in graph.nodes.values_mut() {
            if data.is_escaped || (data.is_visible && self.is_open[symbol]) {
                (data.written, data.written_async) = (Bytes::all(), Bytes::all());
                data.is_shared = true;
            }
        }
        let mut shared =
            graph.closure(graph.nodes.keys().filter(|&node| graph.nodes[node].is_shared));
        // Whoever can destroy a coroutine can make it destroy its children, although no edge leads to them.
        if graph.own_frame().is_some_and(|frame| shared.contains(frame)) {
            shared = graph.closure(shared.iter().chain(graph.made_frames()));
        }
        for (node, data) in graph.nodes.iter_mut() {
            data.is_shared = shared.contains(node);
        }
        let body = all.of(symbol).body;
        for (&(call, origin), &node) in &graph.made {
            let callee = body.direct_callee(call).and_then(|callee| self.graphs.get_mut(&callee));
            if let Some((callee, origin)) = callee.zip(origin) {
                let (copy, original) = (&graph.nodes[node], &mut callee.nodes[origin]);
                original.written.union(&copy.written);
                original.written_async.union(&copy.written);
                original.is_shared |= copy.is_shared;
            }
        }
        self.graphs.insert(symbol, graph);
    }
}
