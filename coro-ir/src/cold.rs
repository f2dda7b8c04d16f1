//! Finds the blocks that rarely run.

use crate::cfg::Cfg;
use crate::{Block, Body, FunctionHints, Module, Op, SecondaryMap, dense_map};

/// A block is cold if it is a landing pad, calls a cold function, cannot end well, or is reached only from
/// cold blocks.
pub fn cold_blocks(module: &Module, body: &Body, cfg: &Cfg) -> SecondaryMap<Block, bool> {
    let mut cold = dense_map(body.blocks.len());
    let calls_cold_function = |inst| {
        let callee = body.direct_callee(inst).and_then(|callee| module.function(callee));
        callee.is_some_and(|callee| callee.hints.contains(FunctionHints::COLD))
    };
    for &block in cfg.order()[1..].iter().rev() {
        let end = &body[body.terminator(block)];
        cold[block] = matches!(end.op, Op::Unreachable | Op::Rethrow)
            || !end.edges.is_empty() && end.edges.iter().all(|edge| cold[edge.block])
            || body.is_landing_pad(block)
            || body[block].insts.iter().copied().any(calls_cold_function);
    }
    for &block in &cfg.order()[1..] {
        let mut earlier =
            cfg.incoming(block).iter().filter(|edge| cfg.position(edge.from) < cfg.position(block));
        cold[block] = cold[block] || earlier.all(|edge| cold[edge.from]);
    }
    cold
}
