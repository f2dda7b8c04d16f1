//! Finds the loop counters that are never negative, and makes their signed divisions by a constant unsigned. Those take
//! fewer instructions, and the IR has no flag by which a front end could say that a counter does not overflow.
//!
//! **Algorithm and state.** One scan of the blocks that close a cycle, and one of the instructions.
//!
//! **Invariant and soundness.** By induction, a parameter is not negative if each edge passes it such a constant, or itself
//! plus one under a test that it is less than something. That sum cannot wrap.
//!
//! **Bound.** Each edge is looked at once.

use coro_ir::cfg::EdgeId;
use coro_ir::{BinaryOp, Block, Body, IntCond, Op, SecondaryMap, Value};

use crate::analysis::kept_cfg::KeptCfg;

pub(super) fn run(body: &mut Body, cfg: &KeptCfg) {
    let mut is_counter = SecondaryMap::<Value, bool>::new();
    for &header in cfg.order().iter().filter(|&&block| cfg.closes_cycle(block)) {
        let Some((position, inside)) = tested_param(body, cfg, header) else { continue };
        let param = body[header].params[position];
        let keeps_sign = |&edge: &EdgeId| {
            let passed = body.edge(edge).args[position];
            let is_step = body.defining_inst(passed).is_some_and(|data| {
                data.op == Op::Binary(BinaryOp::Add)
                    && data.args[0] == param
                    && body.as_bits(data.args[1]) == Some(1)
            });
            is_non_negative_constant(body, passed)
                || (is_step && cfg.dominators(body).dominates(inside, edge.from))
        };
        is_counter[param] = cfg.incoming(header).iter().all(keeps_sign);
    }
    if !is_counter.values().any(|&it| it) {
        return;
    }
    for inst in body.live_insts().collect::<Vec<_>>() {
        let unsigned = match body[inst].op {
            Op::Binary(BinaryOp::SDiv) => BinaryOp::UDiv,
            Op::Binary(BinaryOp::SRem) => BinaryOp::URem,
            _ => continue,
        };
        if is_counter[body[inst].args[0]] && is_non_negative_constant(body, body[inst].args[1]) {
            body[inst].op = Op::Binary(unsigned);
        }
    }
}

/// The position of the parameter that the header tests for being less than something, and the block that is reached only if it is.
fn tested_param(body: &Body, cfg: &KeptCfg, header: Block) -> Option<(usize, Block)> {
    let branch = Some(&body[body.terminator(header)]).filter(|data| data.op == Op::Branch)?;
    let test =
        body.defining_inst(branch.args[0]).filter(|data| data.op == Op::ICmp(IntCond::Slt))?;
    let inside = branch.edges[0].block;
    let position = body[header].params.iter().position(|&param| param == test.args[0])?;
    (cfg.incoming(inside).len() == 1).then_some((position, inside))
}

fn is_non_negative_constant(body: &Body, value: Value) -> bool {
    body.as_bits(value).is_some_and(|bits| bits <= body.ty(value).mask() >> 1)
}
