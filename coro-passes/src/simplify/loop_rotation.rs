//! Loop rotation: repeats an innermost loop's test at its bottom, so that going round takes one branch and no jump.

use coro_ir::{Block, Body, Op};

use super::Context;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::loops::Loops;
use crate::edit::duplicate::Duplicates;

/// Bounds the code that rotation adds to each loop.
const MAX_COPIED_INSTS: usize = 6;

pub(super) fn run(context: &Context, body: &mut Body, cfg: &mut KeptCfg) {
    if context.is_coroutine || !cfg.has_cycle() {
        return;
    }
    let Loops { loops, innermost } = Loops::new(cfg, cfg.dominators(body));
    let mut is_outer = vec![false; loops.len()];
    for parent in loops.iter().filter_map(|inner| inner.parent) {
        is_outer[parent] = true;
    }
    let mut duplicates = Duplicates::default();
    let mut changed = false;
    for (index, this) in loops.iter().enumerate().filter(|&(index, _)| !is_outer[index]) {
        let is_inside = |block: Block| innermost[block] == Some(index);
        let mut back_edges = cfg.incoming(this.header).iter().filter(|edge| is_inside(edge.from));
        let (Some(&back), None) = (back_edges.next(), back_edges.next()) else { continue };
        if body[body.terminator(back.from)].op == Op::Jump
            && is_short_test(body, this.header)
            && body.edges(this.header).iter().any(|edge| !is_inside(edge.block))
        {
            body.edge_mut(back).block = duplicates.duplicate(body, this.header);
            changed = true;
        }
    }
    if changed {
        *cfg = duplicates.finish(body);
    }
}

fn is_short_test(body: &Body, block: Block) -> bool {
    let is_plain = |op: &Op| {
        matches!(op, Op::Binary(_) | Op::Cast(_) | Op::ICmp(_) | Op::PtrAdd | Op::Load(_))
    };
    let Some((&last, work)) = body[block].insts.split_last() else { return false };
    body[last].op == Op::Branch
        && work.len() < MAX_COPIED_INSTS
        && work.iter().all(|&inst| is_plain(&body[inst].op))
}
