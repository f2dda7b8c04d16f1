//! Loop-invariant code motion (LICM).
//!
//! **Algorithm.** Each loop with one way in gets a preheader. The loops are visited from the inside out, so an
//! instruction can leave several in one run.
//!
//! **State.** For each loop, a summary of what it and the loops inside it may write.
//!
//! **Invariant and soundness.** An instruction moves only if it has no effect, its operands are defined outside the
//! loop, and the summary overlaps nothing that it reads. It then gives the same result in every iteration. It must also
//! have been sure to run once the loop was entered, or be harmless where it would not have run.
//!
//! **Bound.** A summary lists at most [`MAX_WRITTEN_REGIONS`] regions, and an instruction is looked at only in its
//! innermost loop and in those that it is hoisted into.

use coro_ir::cfg::{Cfg, EdgeId};
use coro_ir::ssa::defining_blocks;
use coro_ir::{Block, Body, Effects, Inst, Op};

use super::{insert_before_terminator, is_movable, speculate};
use crate::analysis::alias::{AliasAnalysis, Base, Footprint, Region};
use crate::analysis::coroutine::Shape;
use crate::analysis::kept_cfg::KeptCfg;
use crate::analysis::loops::Loops;
use crate::edit::remove_unreachable;
use crate::simplify::Context;

/// A loop that writes more places than this counts as writing everything. It bounds the alias queries for each load.
const MAX_WRITTEN_REGIONS: usize = 32;

/// Whether the instruction cannot fault, even where the program would not have run it.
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
    /// A hoisted value would have to cross a suspend, and so cost room in the frame.
    suspends: bool,
    /// It writes too many regions to list.
    writes_anything: bool,
}

impl LoopEffects {
    fn add(&mut self, written: &Footprint) {
        self.written.shared |= written.shared;
        self.writes_anything |=
            self.written.regions.len() + written.regions.len() > MAX_WRITTEN_REGIONS;
        if !self.writes_anything {
            self.written.regions.extend_from_slice(&written.regions);
        }
    }

    fn disturbs(&self, aliases: &AliasAnalysis, read: &Footprint) -> bool {
        let writes = self.writes_anything || !self.written.is_empty();
        (read.shared && writes)
            || read
                .regions
                .iter()
                .any(|region| self.writes_anything || aliases.touches(&self.written, region))
    }
}

/// The only edge that enters a loop, if there is just one.
fn lone_entry(cfg: &Cfg, header: Block) -> Option<EdgeId> {
    let mut entries =
        cfg.incoming(header).iter().filter(|edge| cfg.position(edge.from) < cfg.position(header));
    entries.next().copied().filter(|_| entries.next().is_none())
}

pub(super) fn run(context: &Context, body: &mut Body, cfg: &mut KeptCfg) {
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
    let aliases = AliasAnalysis::new(context.module, context.pointers(body, cfg, &shape));
    let loops = Loops::new(cfg, dominators).loops;
    let mut homes = defining_blocks(body);
    let mut summaries: Vec<LoopEffects> = loops.iter().map(|_| LoopEffects::default()).collect();
    for (index, this) in loops.iter().enumerate() {
        let mut effects = std::mem::take(&mut summaries[index]);
        for &block in &this.own_blocks {
            effects.suspends |= shape.has_exposed_code(block)
                || matches!(body[body.terminator(block)].op, Op::Suspend { .. });
            for &inst in &body[block].insts {
                effects.add(&aliases.written_by(body, inst));
            }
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
            for inst in std::mem::take(&mut body[block].insts) {
                let is_invariant = |value| {
                    homes[value].is_none_or(|home| !dominators.dominates(this.header, home))
                };
                let moves = body[inst].args.iter().all(|&value| is_invariant(value))
                    && is_movable(context, body, inst)
                    && (is_sure_to_run || is_safe_anywhere(context, body, inst))
                    && !effects.disturbs(&aliases, &aliases.read_by(body, inst));
                if moves {
                    if !is_sure_to_run {
                        speculate(body, inst);
                    }
                    for &result in &body[inst].results {
                        homes[result] = Some(preheader);
                    }
                    hoisted.push(inst);
                } else {
                    body[block].insts.push(inst);
                }
                is_sure_to_run &= context
                    .module
                    .effects(body, inst)
                    .contains(Effects::NO_UNWIND | Effects::WILL_RETURN);
            }
        }
        insert_before_terminator(body, preheader, hoisted);
    }
}
