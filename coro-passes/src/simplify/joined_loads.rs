//! Moves a load through a block's parameter onto the edges into that block, where some pass the address of a slot.
//!
//! `std::min` and `std::max` choose between two addresses, and the caller loads from the winner. After this the choice is
//! between two values, and SROA can promote the slots.
//!
//! **Algorithm and state.** One scan of the joins. The load's result becomes a new parameter.
//!
//! **Invariant and soundness.** The load is the first thing that its block does, but for the ends of slots, which leave no
//! valid load another result. Each edge gets a block of its own, so exactly the same load runs on each path as before.
//!
//! **Bound.** A join gets at most [`MAX_EDGES`] copies of one load in a run.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Inst, Intrinsic, Op};

use crate::analysis::kept_cfg::KeptCfg;
use crate::edit::emit::Emitter;
use crate::edit::remove_unreachable;

/// `std::clamp` chooses among three.
const MAX_EDGES: usize = 3;

pub(super) fn run(body: &mut Body, cfg: &mut KeptCfg) -> bool {
    let mut changed = false;
    for &block in cfg.order() {
        let Some((load, position)) = joined_load(body, cfg, block) else { continue };
        let (op, result, loc) = (body[load].op.clone(), body.result(load), body[load].loc);
        for &edge in cfg.incoming(block) {
            let (middle, ty) = (body.split_edge(edge), body.ty(result));
            let address = body.edges(middle)[0].args[position];
            let mut out = Emitter::new(body, loc);
            let loaded = out.value(op.clone(), &[address], ty);
            out.insert_before_terminator(middle);
            body.edges_mut(middle)[0].args.push(loaded);
        }
        let param = body.add_param(block, body.ty(result));
        body.replace(result, param);
        body[block].insts.retain(|&inst| inst != load);
        changed = true;
    }
    if changed {
        body.resolve_aliases();
        *cfg = remove_unreachable(body);
    }
    changed
}

/// The load that opens a join, and the position of the parameter that it goes through.
fn joined_load(body: &Body, cfg: &Cfg, block: Block) -> Option<(Inst, usize)> {
    let edges = cfg.incoming(block);
    if !(2..=MAX_EDGES).contains(&edges.len()) || cfg.closes_cycle(block) {
        return None;
    }
    let &load = body[block].insts.iter().find(|&&inst| !body[inst].is(Intrinsic::LifetimeEnd))?;
    if !matches!(body[load].op, Op::Load(access) if access.is_silent()) {
        return None;
    }
    let position = body[block].params.iter().position(|&param| param == body[load].args[0])?;
    let is_plain = |from: Block| matches!(body[body.terminator(from)].op, Op::Jump | Op::Branch);
    let passes_slot =
        edges.iter().any(|&edge| body.as_slot(body.edge(edge).args[position]).is_some());
    (passes_slot && edges.iter().all(|edge| is_plain(edge.from))).then_some((load, position))
}
