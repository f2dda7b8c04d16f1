//! Jump threading: an edge that settles the branch of the block it leads to gets a copy of that block without the branch.
//!
//! This takes apart clang's `cleanup.dest` switches, and the state switch of an inlined resume.
//!
//! **Algorithm.** For each short block that ends in a branch or switch, the condition is evaluated once for each incoming
//! edge, from that edge's arguments and the branches just before it. Edges with the same outcome share one copy.
//!
//! **State.** The copies that were made of each value. `edit::duplicate` restores SSA form from them at the end.
//!
//! **Invariant and soundness.** A copy runs the same instructions as the original, and takes the edge that the original
//! would have taken, so every run does what it did. Calls, landing pads, a coroutine's own operations and exposed code
//! are never copied.
//!
//! **Bound.** One run makes at most one copy of bounded size for each edge.

use coro_ir::cfg::{Cfg, EdgeId};
use coro_ir::dominators::Dominators;
use coro_ir::{Block, Body, IntCond, Module, Op, Value, ValueDef};

use super::{Context, fold};
use crate::analysis::coroutine::Shape;
use crate::analysis::evaluate;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::operands::is_lifetime_marker;
use crate::edit::duplicate::Duplicates;
use crate::edit::make_jump;

/// These bound the growth for each edge: without the lifetime markers, which cost no code, and with them.
const MAX_COPIED_INSTS: usize = 12;
const MAX_COPIED_WITH_MARKERS: usize = 64;
/// How many instructions deep a condition is evaluated. The time is exponential in this.
const MAX_EVALUATION_DEPTH: u32 = 4;
/// How far back the branches before an edge are searched for the same comparison.
const MAX_EARLIER_EDGES: usize = 4;
/// A smaller function rarely has a join that branches again. Skipping it saves analysing the many tiny ones.
const MIN_BLOCKS: usize = 4;

pub(crate) fn run(context: &Context, body: &mut Body, cfg: &mut KeptCfg) -> bool {
    debug_assert!(cfg.describes(body));
    if body.blocks.len() < MIN_BLOCKS {
        return false;
    }

    let shape = Shape::of(body, cfg, context.is_coroutine);
    let dominators = cfg.has_cycle().then(|| cfg.dominators(body));
    let mut duplicates = Duplicates::default();
    let mut changed = false;
    // Later blocks go first, so that a copy inherits the edges that were threaded already.
    for &block in cfg.order().iter().rev() {
        let incoming = cfg.incoming(block);
        if incoming.len() < 2 || shape.has_exposed_code(block) || !is_cheap_branch(body, block) {
            continue;
        }
        let outcome = |&edge: &EdgeId| {
            Some((Arrival { module: context.module, body, cfg, block, edge }.outcome()?, edge))
        };
        let again =
            |&edge: &EdgeId| Some((repeated_outcome(body, cfg, dominators?, block, edge)?, edge));
        let mut settled: Vec<(usize, EdgeId)> =
            incoming.iter().filter_map(|edge| outcome(edge).or_else(|| again(edge))).collect();
        // Threading only the way into a loop would peel it, once in each round.
        if cfg.closes_cycle(block) && settled.len() != incoming.len() {
            settled.retain(|(_, edge)| cfg.position(edge.from) >= cfg.position(block));
        }
        settled.sort_unstable();
        for group in settled.chunk_by(|a, b| a.0 == b.0) {
            let copy = duplicates.duplicate(body, block);
            let taken = body.edges(copy)[group[0].0].clone();
            make_jump(body, body.terminator(copy), taken);
            for &(_, edge) in group {
                body.edge_mut(edge).block = copy;
            }
            changed = true;
        }
    }
    if changed {
        *cfg = duplicates.finish(body);
    }
    changed
}

/// If a loop header's condition is loop-invariant, and the back edge is reached only through one of the header's
/// edges, then the header takes that same edge again.
fn repeated_outcome(
    body: &Body,
    cfg: &Cfg,
    dominators: &Dominators,
    header: Block,
    back: EdgeId,
) -> Option<usize> {
    let is_taken = |edge: &coro_ir::Edge| {
        cfg.is_reachable(edge.block)
            && cfg.incoming(edge.block).len() == 1
            && dominators.dominates(edge.block, back.from)
    };
    let taken = body.edges(header).iter().position(is_taken)?;
    let is_outside = |value: Value| match body.values[value].def {
        ValueDef::Result(inst) => !body[header].insts.contains(&inst),
        def => def != ValueDef::Param(header),
    };
    let tested = body[body.terminator(header)].args[0];
    let is_invariant_test = |data: &coro_ir::InstData| {
        matches!(data.op, Op::ICmp(_)) && data.args.iter().all(|&value| is_outside(value))
    };
    (is_outside(tested) || body.defining_inst(tested).is_some_and(is_invariant_test))
        .then_some(taken)
}

fn is_cheap_branch(body: &Body, block: Block) -> bool {
    let insts = &body[block].insts;
    if !matches!(body[body.terminator(block)].op, Op::Branch | Op::Switch(_))
        || insts.len() > MAX_COPIED_WITH_MARKERS
    {
        return false;
    }
    let can_copy = |op: &Op| match op {
        Op::Call(_) | Op::LandingPad(_) => false,
        Op::Intrinsic(intrinsic) => !intrinsic.needs_coroutine(),
        _ => true,
    };
    let work = insts.iter().filter(|&&inst| !is_lifetime_marker(&body[inst])).count();
    work <= MAX_COPIED_INSTS && insts.iter().all(|&inst| can_copy(&body[inst].op))
}

/// A block, entered along one edge.
struct Arrival<'a> {
    module: &'a Module,
    body: &'a Body,
    cfg: &'a Cfg,
    block: Block,
    edge: EdgeId,
}

impl Arrival<'_> {
    fn outcome(&self) -> Option<usize> {
        let branch = &self.body[self.body.terminator(self.block)];
        Some(evaluate::taken_edge(&branch.op, self.bits(branch.args[0], MAX_EVALUATION_DEPTH)?))
    }

    /// The value before the edge that this one equals, unless the block computes it.
    fn before(&self, value: Value) -> Option<Value> {
        let data = &self.body[self.block];
        match self.body.values[value].def {
            ValueDef::Result(inst) if data.insts.contains(&inst) => None,
            ValueDef::Param(home) if home == self.block => Some(
                self.body.edge(self.edge).args
                    [data.params.iter().position(|&param| param == value)?],
            ),
            _ => Some(value),
        }
    }

    /// The outcome of the same comparison, or its inverse, in a branch on the only way to the edge.
    fn compared_earlier(&self, cond: IntCond, operands: [Value; 2]) -> Option<bool> {
        let before = |edge: &EdgeId| match self.cfg.incoming(edge.from) {
            &[only] => Some(only),
            _ => None,
        };
        std::iter::successors(Some(self.edge), before).take(MAX_EARLIER_EDGES).find_map(|edge| {
            let branch = Some(&self.body[self.body.terminator(edge.from)]);
            let test = self.body.defining_inst(branch.filter(|it| it.op == Op::Branch)?.args[0])?;
            match test.op {
                Op::ICmp(_) if test.args[..] != operands => None,
                Op::ICmp(own) if own == cond => Some(edge.index == 0),
                Op::ICmp(own) if own == evaluate::inverse(cond) => Some(edge.index != 0),
                _ => None,
            }
        })
    }

    fn bits(&self, value: Value, depth: u32) -> Option<u128> {
        let body = self.body;
        if let Some(before) = self.before(value) {
            let source = &body[body.terminator(self.edge.from)];
            let was_tested = source.op == Op::Branch && source.args[0] == before;
            return body.as_bits(before).or(was_tested.then_some(u128::from(self.edge.index == 0)));
        }
        let data = body.defining_inst(value).filter(|_| depth > 0)?;
        let operand = |position: usize| self.bits(data.args[position], depth - 1);
        match data.op {
            Op::Cast(op) => evaluate::cast(op, body.ty(data.args[0]), body.ty(value), operand(0)?),
            Op::Binary(op) => evaluate::binary(op, body.ty(value), operand(0)?, operand(1)?),
            Op::ICmp(cond) => match self.before(data.args[0]).zip(self.before(data.args[1])) {
                Some((a, b)) => fold::decide(self.module, body, cond, a, b)
                    .or_else(|| self.compared_earlier(cond, [a, b])),
                None => {
                    Some(evaluate::compare(cond, body.ty(data.args[0]), operand(0)?, operand(1)?))
                }
            }
            .map(u128::from),
            _ => None,
        }
    }
}
