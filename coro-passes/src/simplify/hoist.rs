//! Moves instructions out of loops and out of the arms of branches.

use std::sync::Arc;

use coro_ir::cfg::{Cfg, EdgeId};
use coro_ir::ssa::defining_blocks;
use coro_ir::{Abi, Block, Body, Edge, Effects, Inst, Intrinsic, Op, Type};

use super::Context;
use crate::analysis::address::{Aliasing, Base, Footprint, Region};
use crate::analysis::coroutine::Shape;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::loops::Loops;
use crate::edit::emit::Emitter;
use crate::edit::{make_jump, remove_unreachable};

/// A loop that writes more places than this counts as writing everything.
const MAX_WRITTEN_REGIONS: usize = 32;
/// What the arms of a branch may cost together, to be run whichever way it goes.
const MAX_SPECULATED: usize = 3;

pub(crate) fn run(context: &Context, body: &mut Body, cfg: &mut KeptCfg) {
    if body.blocks.len() > 1 {
        out_of_loops(context, body, cfg);
        out_of_branches(context, body, cfg);
        *cfg = remove_unreachable(body);
    }
}

/// Readies an instruction for a place where it was not sure to run. What made a call's attributes true may
/// not hold there, so those go that would make it undefined behaviour and not just poison.
fn speculate(body: &mut Body, inst: Inst) {
    if let Op::Call(call) = &mut body[inst].op {
        let signature = Arc::make_mut(&mut call.signature);
        for param in signature.params.iter_mut().chain(&mut signature.results) {
            param.attributes = param.attributes.poison_only();
        }
    }
}

/// Whether an instruction only computes its results, wherever it stands.
fn is_movable(context: &Context, body: &Body, inst: Inst) -> bool {
    let data = &body[inst];
    let effects = context.module.effects(body, inst);
    let is_tied = match &data.op {
        Op::Intrinsic(intrinsic) => {
            !effects.contains(Effects::SPECULATABLE) && *intrinsic != Intrinsic::TlsAddr
        }
        Op::Call(call) => {
            call.signature.params.iter().any(|param| matches!(param.abi, Abi::ByValue { .. }))
        }
        op => matches!(op, Op::LandingPad(_)),
    };
    effects.is_removable() && !is_tied && !data.is_terminator() && !data.results.is_empty()
}

fn is_safe_anywhere(context: &Context, body: &Body, inst: Inst) -> bool {
    let inside_global = |region: Region| {
        let Base::Symbol(symbol) = region.address.base else { return None };
        let global = context.module.global(symbol).filter(|global| global.initializer.is_some())?;
        Some(u64::try_from(region.address.offset).ok()?.checked_add(region.size?)? <= global.size)
    };
    context.module.effects(body, inst).contains(Effects::SPECULATABLE)
        || Region::accessed_by(body, inst).and_then(inside_global) == Some(true)
}

/// What a loop and those inside it do.
#[derive(Default)]
struct LoopEffects {
    written: Footprint,
    /// It suspends, so that a hoisted value would cost room in the frame, or it writes too much to track.
    suspends: bool,
    writes_anything: bool,
}

impl LoopEffects {
    fn add(&mut self, written: &Footprint) {
        self.written.shared |= written.shared;
        self.writes_anything |=
            self.written.regions.len() + written.regions.len() > MAX_WRITTEN_REGIONS;
        self.written
            .regions
            .extend(written.regions.iter().copied().filter(|_| !self.writes_anything));
    }

    fn disturbs(&self, aliasing: &Aliasing, read: &Footprint) -> bool {
        let writes = self.writes_anything || !self.written.is_empty();
        (read.shared && writes)
            || read
                .regions
                .iter()
                .any(|region| self.writes_anything || aliasing.touches(&self.written, region))
    }
}

fn lone_entry(cfg: &Cfg, header: Block) -> Option<EdgeId> {
    let mut entries =
        cfg.incoming(header).iter().filter(|edge| cfg.position(edge.from) < cfg.position(header));
    entries.next().copied().filter(|_| entries.next().is_none())
}

fn out_of_loops(context: &Context, body: &mut Body, cfg: &mut KeptCfg) {
    let entries: Vec<EdgeId> = cfg
        .order()
        .iter()
        .filter(|&&block| cfg.closes_cycle(block))
        .filter_map(|&block| lone_entry(cfg, block))
        .collect();
    if entries.is_empty() {
        return;
    }
    for edge in entries {
        if body[body.terminator(edge.from)].op != Op::Jump
            && !body.is_landing_pad(body.edge(edge).block)
        {
            body.split_edge(edge);
        }
    }
    *cfg = remove_unreachable(body);
    let dominators = cfg.dominators(body);
    let shape = Shape::of(body, cfg, context.is_coroutine);
    let aliasing = Aliasing::new(context.module, context.pointers(body, cfg, &shape));
    let loops = Loops::new(cfg, dominators).loops;
    let mut homes = defining_blocks(body);
    let mut summaries: Vec<LoopEffects> = loops.iter().map(|_| LoopEffects::default()).collect();
    for (index, this) in loops.iter().enumerate() {
        let mut effects = std::mem::take(&mut summaries[index]);
        for &block in &this.own_blocks {
            effects.suspends |= shape.has_exposed_code(block)
                || matches!(body[body.terminator(block)].op, Op::Suspend { .. });
            body[block]
                .insts
                .iter()
                .for_each(|&inst| effects.add(&aliasing.footprint(body, inst, false)));
        }
        if let Some(parent) = this.parent.map(|parent| &mut summaries[parent]) {
            parent.add(&effects.written);
            parent.suspends |= effects.suspends;
            parent.writes_anything |= effects.writes_anything;
        }
        let entry = lone_entry(cfg, this.header)
            .filter(|edge| !effects.suspends && body[body.terminator(edge.from)].op == Op::Jump);
        // In irreducible code, an edge that runs against the order can be a second way in.
        let entry = entry.filter(|edge| dominators.dominates(edge.from, this.header));
        let Some(EdgeId { from: preheader, .. }) = entry else { continue };
        let mut hoisted = Vec::new();
        for &block in &this.own_blocks {
            let mut is_sure_to_run = block == this.header;
            let mut insts = std::mem::take(&mut body[block].insts);
            insts.retain(|&inst| {
                let is_invariant = |value| {
                    homes[value].is_none_or(|home| !dominators.dominates(this.header, home))
                };
                let moves = body[inst].args.iter().all(|&value| is_invariant(value))
                    && is_movable(context, body, inst)
                    && (is_sure_to_run || is_safe_anywhere(context, body, inst))
                    && !effects.disturbs(&aliasing, &aliasing.footprint(body, inst, true));
                if moves {
                    if !is_sure_to_run {
                        speculate(body, inst);
                    }
                    body[inst].results.iter().for_each(|&result| homes[result] = Some(preheader));
                    hoisted.push(inst);
                }
                is_sure_to_run &= context
                    .module
                    .effects(body, inst)
                    .contains(Effects::NO_UNWIND | Effects::WILL_RETURN);
                !moves
            });
            body[block].insts = insts;
        }
        insert_before_terminator(body, preheader, hoisted);
    }
}

fn insert_before_terminator(body: &mut Body, block: Block, insts: Vec<Inst>) {
    let end = body[block].insts.len() - 1;
    body[block].insts.splice(end..end, insts);
}

fn out_of_branches(context: &Context, body: &mut Body, cfg: &Cfg) {
    let shape = Shape::of(body, cfg, context.is_coroutine);
    for &block in cfg.order().iter().rev() {
        if body[body.terminator(block)].op != Op::Branch || shape.has_exposed_code(block) {
            continue;
        }
        let own_arm = |edge: &Edge| {
            (cfg.incoming(edge.block).len() == 1
                && edge.args.is_empty()
                && !shape.has_exposed_code(edge.block))
            .then_some(edge.block)
        };
        let arms = [own_arm(&body.edges(block)[0]), own_arm(&body.edges(block)[1])];
        if let [Some(first), Some(second)] = arms {
            hoist_common_start(context, body, block, first, second);
        }
        turn_into_selects(context, body, block, arms);
    }
    body.resolve_aliases();
}

/// What both arms start with was sure to run, so it keeps all that it promises.
fn hoist_common_start(
    context: &Context,
    body: &mut Body,
    block: Block,
    first: Block,
    second: Block,
) {
    let mut count = 0;
    loop {
        let (a, b) = (body[first].insts[count], body[second].insts[count]);
        body.resolve_uses(a);
        body.resolve_uses(b);
        let types = |inst: Inst| body[inst].results.iter().map(|&result| body.ty(result));
        let is_same =
            body[a].op == body[b].op && body[a].args == body[b].args && types(a).eq(types(b));
        if !is_same || body[b].is_terminator() || !is_movable(context, body, a) {
            break;
        }
        for position in 0..body[a].results.len() {
            body.replace(body[b].results[position], body[a].results[position]);
        }
        count += 1;
    }
    body[second].insts.drain(..count);
    let hoisted = body[first].insts.drain(..count).collect();
    insert_before_terminator(body, block, hoisted);
}

/// Runs two short arms that meet again one after the other, and selects what they pass on.
fn turn_into_selects(context: &Context, body: &mut Body, block: Block, arms: [Option<Block>; 2]) {
    let branch = body.terminator(block);
    let is_free = |&inst: &Inst| {
        let is_slow = matches!(body[inst].op, Op::Binary(op) if op.is_division() || op.is_float());
        !is_slow
            && is_movable(context, body, inst)
            && context.module.effects(body, inst).contains(Effects::SPECULATABLE)
    };
    let is_short = |arm: &Block| match &body[*arm].insts[..] {
        [work @ .., last] => {
            work.len() <= MAX_SPECULATED && body[*last].op == Op::Jump && work.iter().all(is_free)
        }
        [] => false,
    };
    let arms = arms.map(|arm| arm.filter(is_short));
    let [if_true, if_false] = [0, 1].map(|side| {
        arms[side].map_or(&body[branch].edges[side], |arm| &body.edges(arm)[0]).clone()
    });
    let work: Vec<Inst> = arms
        .iter()
        .flatten()
        .flat_map(|&arm| body[arm].insts.iter().copied())
        .filter(|&inst| !body[inst].is_terminator())
        .collect();
    let differing: Vec<Type> = if_true
        .args
        .iter()
        .zip(&if_false.args)
        .filter(|(a, b)| a != b)
        .map(|(&a, _)| body.ty(a))
        .collect();
    let fits_register = |ty: &Type| ty.bits() <= 64 && !ty.is_float();
    if if_true.block != if_false.block
        || work.len() + differing.len() > MAX_SPECULATED + 1
        || !differing.iter().all(fits_register)
    {
        return;
    }
    let condition = body[branch].args[0];
    let mut out = Emitter::new(body, body[branch].loc);
    for inst in work {
        speculate(out.body, inst);
        out.keep(inst);
    }
    let args = if_true
        .args
        .iter()
        .zip(&if_false.args)
        .map(|(&a, &b)| if a == b { a } else { out.select(condition, a, b) })
        .collect();
    out.insert_before_terminator(block);
    arms.iter().flatten().for_each(|&arm| body[arm] = Default::default());
    make_jump(body, branch, Edge { block: if_true.block, args });
}
