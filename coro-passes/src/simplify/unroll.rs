//! Unrolls a short counted loop that lies inside another, such as the loop over a generator of a few items.
//!
//! **Algorithm and state.** The counter of a one-block loop is stepped from its constant start until the range of the limit
//! shows that the loop must have ended. The block is then peeled that many times.
//!
//! **Invariant and soundness.** Each copy keeps its test, and the last leads to the loop itself. So the count is only a guess.
//! GVN removes the tests that the range decides, and with the last one the loop.
//!
//! **Bound.** At most [`MAX_LOOPS`] loops gain [`MAX_COPIED_INSTS`] instructions each.

use coro_ir::{BinaryOp, Block, Body, Op, Value};

use super::Context;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::loops::Loops;
use crate::analysis::{evaluate, span};
use crate::edit::duplicate::Duplicates;

/// A longer loop runs long enough to pay for its branches.
const MAX_TRIPS: usize = 8;
const MAX_COPIED_INSTS: usize = 96;
/// Restoring SSA form searches the function for each loop, so this keeps the time linear.
const MAX_LOOPS: usize = 16;

pub(super) fn run(context: &Context, body: &mut Body, cfg: &mut KeptCfg) -> bool {
    let is_own_successor = |&block: &Block| cfg.incoming(block).iter().any(|it| it.from == block);
    if context.is_coroutine || !cfg.order().iter().any(is_own_successor) {
        return false;
    }
    let loops = Loops::new(cfg, cfg.dominators(body)).loops;
    let nested = loops.iter().filter(|it| it.parent.is_some()).map(|it| it.header);
    let plans: Vec<Plan> =
        nested.filter_map(|header| plan(body, cfg, header)).take(MAX_LOOPS).collect();
    let mut duplicates = Duplicates::default();
    // Later loops are unrolled first, so the copies of an earlier one inherit its redirected exit edge.
    for plan in &plans {
        let mut next = plan.block;
        for _ in 0..plan.trips {
            let copy = duplicates.duplicate(body, plan.block);
            body.edges_mut(copy)[plan.back_edge].block = std::mem::replace(&mut next, copy);
        }
        body.edge_mut(plan.entry).block = next;
    }
    if !plans.is_empty() {
        *cfg = duplicates.finish(body);
    }
    !plans.is_empty()
}

struct Plan {
    block: Block,
    entry: coro_ir::cfg::EdgeId,
    /// Its position among the branch's two.
    back_edge: usize,
    trips: usize,
}

fn plan(body: &Body, cfg: &KeptCfg, block: Block) -> Option<Plan> {
    let &[first, second] = cfg.incoming(block) else { return None };
    let (entry, back) = if first.from == block { (second, first) } else { (first, second) };
    let branch = &body[body.terminator(block)];
    let has_call = body[block].insts.iter().any(|&inst| matches!(body[inst].op, Op::Call(_)));
    if back.from != block || branch.op != Op::Branch || has_call {
        return None;
    }
    let test = body.defining_inst(branch.args[0])?;
    let Op::ICmp(cond) = test.op else { return None };
    let counted = |counter: Value, cond, limit: Value| {
        let step = body.defining_inst(counter).filter(|it| it.op == Op::Binary(BinaryOp::Add))?;
        let position = body[block].params.iter().position(|&param| param == step.args[0])?;
        let stride =
            body.as_bits(step.args[1]).filter(|_| body.edge(back).args[position] == counter)?;
        let mut count = body.as_bits(body.edge(entry).args[position])?;
        (1..=MAX_TRIPS).find(|_| {
            count = count.wrapping_add(stride) & body.ty(counter).mask();
            span::decide(body, cond, limit, count) == Some(back.index != 0)
        })
    };
    let trips = counted(test.args[0], evaluate::mirror(cond), test.args[1])
        .or_else(|| counted(test.args[1], cond, test.args[0]))?;
    (trips * body[block].insts.len() <= MAX_COPIED_INSTS).then_some(Plan {
        block,
        entry,
        back_edge: back.index,
        trips,
    })
}
